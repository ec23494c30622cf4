"""Induced rules have the properties that define their kind, whatever the order and the weights of the rows."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import gran_gpu as gg
from gran_gpu.prediction.rules import covering, decision_list
from gran_gpu.prediction.rules.growth import RuleGrower
from gran_gpu.prediction.rules.induction import induce_rules
from gran_gpu.prediction.rules.predicates import Predicate
from gran_gpu.prediction.rules.samples import TrainingRows
from gran_gpu.prediction.rules.selection import ListSelector
from tests.rules import naive

KINDS = ["pruned", "certain", "possible"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["certain", "possible"])
def test_rules_are_a_minimal_covering_of_each_approximation(kind, seed):
    frame, labels = naive.create_mixed_frame(seed)
    rows, rule_set = frame.to_dict("records"), induce_rules(frame, labels, kind=kind)
    for label in set(labels):
        expected = naive.find_approximation(rows, labels, label, kind)
        rules = [rule for rule in rule_set if rule.label == label]
        covers = [naive.find_covered_rows(rule.conditions, rows) for rule in rules]
        assert set().union(*covers) == expected
        for index, rule in enumerate(rules):
            assert covers[index] - set().union(*covers[:index], *covers[index + 1 :])
            assert rule.support == sum(labels[row] == label for row in covers[index])
            assert rule.confidence == rule.support / len(covers[index])
            for condition in rule.conditions:
                assert naive.find_covered_rows(set(rule.conditions) - {condition}, rows) - expected


def test_certain_rules_cover_parity_where_no_condition_has_a_gain():
    X = np.array(list(product([0, 1], repeat=4)))
    rule_set = induce_rules(X, X.sum(axis=1) % 2, kind="certain")
    assert len(rule_set) == 16
    assert rule_set.predict(X).tolist() == (X.sum(axis=1) % 2).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_first_predicate_has_the_least_entropy_of_those_that_raise_the_share(seed):
    rng = np.random.default_rng(seed)
    columns = np.where(rng.random((4, 40)) < 0.2, np.nan, rng.integers(6, size=(4, 40)))
    is_member, weights = rng.random(40) < 0.4, rng.random(40) + 0.1
    grower = RuleGrower(columns, np.arange(4) < 2, weights)
    step = next(grower.grow_rule(np.flatnonzero(is_member), np.flatnonzero(~is_member)))
    masks = [
        Predicate(column, operator, value).evaluate(columns[column])
        for column, value in product(range(4), range(6))
        for operator in (*(("<=", ">") if column < 2 else ("==", "!=")), "is missing", "is not missing")
    ]
    share = np.average(is_member, weights=weights)
    masks = [mask for mask in masks if mask.any() and np.average(is_member[mask], weights=weights[mask]) > share]
    expected = min(naive.compute_split_entropy(mask, is_member, weights) for mask in masks)
    is_covered = step.predicate.evaluate(columns[step.predicate.column])
    assert naive.compute_split_entropy(is_covered, is_member, weights) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_no_addition_removal_or_swap_improves_the_selected_list(seed):
    rng = np.random.default_rng(seed)
    rows = TrainingRows(np.empty((0, 80)), np.empty(0, bool), rng.integers(3, size=80), rng.random(80) + 0.5, 3)
    covered_rows = [np.flatnonzero(rng.random(80) < 0.15) for _ in range(25)]
    class_ids = np.array([rows.sum_class_weights(covered).argmax() for covered in covered_rows])
    costs = rng.random(25)

    def compute_objective(selected):
        predictions = np.zeros(80)
        for index in sorted(selected, reverse=True):
            predictions[covered_rows[index]] = class_ids[index]
        return rows.weights[predictions != rows.class_ids].sum() + costs[list(selected)].sum()

    indices, objective = ListSelector(rows, covered_rows, class_ids, costs).select_rules(0)
    selected = set(indices.tolist())
    assert objective == pytest.approx(compute_objective(selected))
    for removed, added in product([None, *selected], [None, *range(25)]):
        assert compute_objective((selected - {removed} | {added}) - {None}) >= objective - 1e-9


def test_pruned_rules_recover_a_planted_rule_despite_noise():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((3000, 4)), columns=list("abcd")).assign(color=rng.choice(list("rgb"), 3000))
    labels = ((frame["a"] > 0.3137) & (frame["color"] == "r")) ^ (rng.random(3000) < 0.03)
    (rule,) = induce_rules(frame, labels)
    values = {(condition.attribute, condition.operator): condition.value for condition in rule.conditions}
    assert values == {("color", "=="): "r", ("a", ">"): pytest.approx(0.3137, abs=0.004)}


def test_statistics_of_pruned_rules_count_the_rows_that_each_decides():
    frame, labels = naive.create_mixed_frame(0, 200)
    rule_set, rows, remaining = induce_rules(frame, labels), frame.to_dict("records"), set(range(200))
    for rule in (*rule_set, rule_set.default):
        covered = naive.find_covered_rows(rule.conditions, rows) & remaining
        remaining -= covered
        support, class_size = sum(labels[row] == rule.label for row in covered), sum(labels == rule.label)
        expected = support, support / len(covered), support / class_size, support / len(covered) / (class_size / 200)
        assert (rule.support, rule.confidence, rule.coverage, rule.lift) == pytest.approx(expected)


def test_a_sample_yields_a_rare_exception_and_exact_thresholds(monkeypatch):
    monkeypatch.setattr(decision_list, "SAMPLE_SIZE", 500)
    X = np.random.default_rng(0).random((20_000, 3))
    labels = np.where(X[:, 1] > 0.998, 2, X[:, 0] > 0.4321)
    rule_set = induce_rules(X, labels)
    assert len(rule_set) == 2
    assert rule_set.predict(X).tolist() == labels.tolist()


@pytest.mark.parametrize(("kind", "sample_size"), [*product(KINDS, [1000]), ("pruned", 60)])
def test_row_order_has_no_effect_and_weights_equal_repeated_rows(kind, sample_size, monkeypatch):
    monkeypatch.setattr(decision_list, "SAMPLE_SIZE", sample_size)
    frame, labels = naive.create_mixed_frame(1, 150)
    rng = np.random.default_rng(0)
    frame["noise"], weights = rng.normal(size=150), rng.integers(1, 4, size=150)
    rows = rng.permutation(np.arange(150).repeat(weights))
    expected = induce_rules(frame.iloc[rows], labels[rows], kind=kind).to_json()
    assert induce_rules(frame, labels, kind=kind, weights=weights).to_json() == expected
    weights, order = rng.random(len(rows)), rng.permutation(len(rows))
    expected = induce_rules(frame.iloc[rows], labels[rows], kind=kind, weights=weights).to_json()
    rows = rows[order]
    assert induce_rules(frame.iloc[rows], labels[rows], kind=kind, weights=weights[order]).to_json() == expected


def test_rows_with_no_class_or_zero_weight_are_excluded():
    X = [[1], [2], [3], [4], [5], [6], [7]]
    rule_set = induce_rules(X, ["a", "a", "c", None, "b", "b", "b"], weights=[1, 1, 0, 1, 1, 1, 1])
    assert (rule_set.classes.tolist(), rule_set.rules[0].conditions[0].value) == (["a", "b"], 4)


def test_weights_that_sum_to_one_give_the_rules_of_no_weights():
    frame, labels = naive.create_mixed_frame(2, 128)
    rule_sets = (induce_rules(frame, labels, weights=weights) for weights in (None, np.full(128, 1 / 128)))
    unweighted, weighted = (rule_set.to_frame()["conditions"].tolist() for rule_set in rule_sets)
    assert weighted == unweighted


def test_a_larger_penalty_gives_fewer_rules():
    frame, labels = naive.create_mixed_frame(0, 300)
    counts = [len(induce_rules(frame, labels, penalty=penalty)) for penalty in (0.1, 10, 1000)]
    assert counts[0] > counts[1] > counts[2] == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("X", "labels"),
    [([[1.0]], ["a"]), ([[1], [2]], ["a", "a"]), ([[1], [1], [1]], ["a", "a", "b"]), ([[np.nan]] * 3, ["a", "a", "b"])],
    ids=["one row", "one class", "constant", "all missing"],
)
def test_a_table_with_no_information_predicts_the_largest_class(X, labels, kind):
    rule_set = induce_rules(X, labels, kind=kind)
    assert rule_set.predict([[0], [np.nan]]).tolist() == ["a", "a"]
    assert type(rule_set).from_json(rule_set.to_json()).explain([[0]])["prediction"].tolist() == ["a"]


def test_identifiers_and_sets_are_excluded_with_a_warning():
    frame = pd.DataFrame({"id": range(30), "tags": [{"a"}, {"b"}] * 15, "x": np.arange(30) // 10})
    with pytest.warns(gg.DataWarning, match="'id'"), pytest.warns(gg.DataWarning, match="'tags'"):
        assert induce_rules(frame, np.arange(30) >= 10).names == ("x",)
    with pytest.raises(gg.InputError, match="sets or distributions: 'tags'"):
        induce_rules(frame, np.arange(30) >= 10, attributes=["tags", "x"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "sure"}, "kind is 'sure'"),
        ({"penalty": 0}, "penalty is 0"),
        ({"penalty": 1, "kind": "certain"}, "penalty has no effect"),
        ({"y": [0.5, 1.5]}, "y is continuous"),
        ({"y": None}, "needs a target"),
        ({"y": [[0, 1], [1, 0]]}, "single target"),
        ({"data": np.zeros((1001, 1)), "y": np.arange(1001).astype(str)}, "1,001 classes"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(gg.InputError, match=message):
        induce_rules(**{"data": [[1], [2]], "y": [0, 1]} | options)


def test_too_many_certain_rules_are_refused_after_a_few(monkeypatch):
    monkeypatch.setattr(covering, "MAX_RULE_CELLS", 100 * 2000 * 3)
    rng = np.random.default_rng(0)
    with pytest.raises(gg.TooLargeError, match=r"limit at this size is 100 rules. Use kind='pruned'"):
        induce_rules(rng.random((2000, 3)), rng.integers(2, size=2000), kind="certain")
