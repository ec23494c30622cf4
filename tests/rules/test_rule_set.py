"""A rule set predicts as it prints, explains each row, and survives a round trip through JSON."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import gran_gpu as gg
from gran_gpu.prediction.rules.induction import induce_rules
from gran_gpu.prediction.rules.results import RuleSet
from tests.rules import naive

KINDS = ["pruned", "certain", "possible"]
TIMES = ["2024-03-01 08:00", "2024-03-02 09:10", "2024-03-09 10:20", "2024-03-11 11:30"]


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_for_new_rows_equal_the_reference(kind):
    rule_set = induce_rules(*naive.create_mixed_frame(0), kind=kind)
    queries = naive.create_mixed_frame(1, 150)[0].replace({"color": {"blue": "unseen"}}).set_axis(range(7, 157))
    rows = queries.to_dict("records")
    expected = [naive.predict_row(rule_set, row) for row in rows]
    assert rule_set.predict(queries.iloc[:, ::-1]).tolist() == expected
    assert rule_set.classes[rule_set.predict_proba(queries).argmax(axis=1)].tolist() == expected
    explanation = rule_set.explain(queries)
    assert explanation["prediction"].tolist() == expected
    assert explanation.index.equals(queries.index)
    for row, decision in zip(rows, explanation.itertuples(), strict=True):
        rule = (*rule_set, rule_set.default)[decision.rule - 1]
        assert (rule.label, rule.support) == (decision.prediction, decision.support)
        assert bool(naive.find_covered_rows(rule.conditions, [row])) == (decision.match != "partial")
    loaded = RuleSet.from_json(rule_set.to_json())
    pd.testing.assert_frame_equal(loaded.explain(queries), explanation)
    assert repr(loaded) == repr(rule_set)


@pytest.mark.parametrize("kind", ["pruned", "certain"])
def test_each_array_library_gives_the_same_rules_and_keeps_its_device(backend, kind):
    X = np.random.default_rng(0).random((80, 3)).astype(np.float32)
    X[::9, 0], labels = np.nan, (X[:, 0] + X[:, 1] > 1).astype(int)
    expected = induce_rules(X, labels, kind=kind, weights=np.full(80, 2.0))
    rule_set = induce_rules(backend.array(X), backend.array(labels), kind=kind, weights=backend.array([2.0] * 80))
    assert rule_set.to_json() == expected.to_json()
    queries = backend.array(1 - X)
    np.testing.assert_array_equal(backend.host(rule_set.predict(queries)), expected.predict(1 - X))
    np.testing.assert_allclose(backend.host(rule_set.predict_proba(queries)), expected.predict_proba(1 - X))
    pd.testing.assert_frame_equal(rule_set.explain(queries), expected.explain(1 - X))


def test_sparse_input_equals_dense_input():
    X = np.random.default_rng(0).integers(3, size=(50, 4))
    rule_set = induce_rules(csr_array(X), X[:, 2] > 0)
    assert rule_set.to_json() == induce_rules(X, X[:, 2] > 0).to_json()
    assert rule_set.predict(csr_array(X)).tolist() == (X[:, 2] > 0).tolist()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([0.0, 0.1, 0.2, 0.3], "x ≤ 0.15"),
        ([20, 39, 62, 70], "x ≤ 50"),
        (np.array([1, 2, 3, 4]) + 2**60, f"x ≤ {2**60 + 2}"),
        (pd.to_datetime(TIMES), "x ≤ 2024-03-05"),
        (pd.to_datetime(TIMES).tz_localize("Asia/Tokyo"), "x ≤ 2024-03-05 00:00:00+09:00"),
        (pd.to_datetime([0, 1, 2, 3]), "x ≤ 1970-01-01 00:00:00.000000001"),
        (pd.to_datetime(TIMES).date, "x ≤ 2024-03-05"),
        (pd.to_datetime(TIMES).time, "x ≤ 09:45:00"),
        (pd.to_timedelta([1, 2, 7, 9], "h"), "x ≤ 0 days 04:00:00"),
        (pd.Categorical(["S", "M", "L", "XL"], ["S", "M", "L", "XL"], ordered=True), "x ≤ M"),
        (pd.cut([1, 2, 7, 9], [-np.inf, 5, np.inf]), "x ≤ (-inf, 5.0]"),
        ([True, True, False, False], "x = True"),
        (["", "", "a and b", "c"], "x = ''"),
        ([None, None, 1, 2], "x is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_conditions_have_the_units_of_the_input_before_and_after_saving(column, expected):
    frame = pd.DataFrame({"x": column})
    rule_set = induce_rules(frame, [0, 0, 1, 1], kind="certain")
    for rules in (rule_set, RuleSet.from_json(rule_set.to_json())):
        assert str(rules.rules[0].conditions[0]) == expected
        assert rules.predict(frame).tolist() == [0, 0, 1, 1]
        assert rules.predict(frame.iloc[2:]).tolist() == [1, 1]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=6, unique=True), st.booleans())
def test_thresholds_separate_any_distinct_floats(values, is_adjacent):
    X = np.unique([*values, np.nextafter(values[0], 0)] if is_adjacent else values)[:, None]
    labels = np.arange(len(X)) % 2
    explanation = induce_rules(X, labels, kind="certain").explain(X)
    assert explanation[["prediction", "match"]].to_numpy().tolist() == [[label, "full"] for label in labels]


@pytest.mark.parametrize(
    "labels",
    [[False, True], [1, "a"], [2.0, 3.0], [Decimal("1.10"), Decimal(2)], [b"\xff", b"a"], [datetime.date.min, "b"]],
    ids=str,
)
def test_class_labels_keep_their_type_in_json(labels):
    rule_set = induce_rules([[0], [1]], pd.Series(labels), kind="certain")
    predictions = RuleSet.from_json(rule_set.to_json()).predict([[0], [1]]).tolist()
    assert list(map(repr, predictions)) == list(map(repr, labels))


def test_reports_merge_bounds_and_escape_text():
    frame = pd.DataFrame({"<b>\x1b": [1, 2, 3, 4, 5, 6, 7, 8, 9]})
    rule_set = induce_rules(frame, pd.Series(list("aaabbbaaa"), name="<i>"))
    assert "1 3.5 < <b>\\x1b ≤ 6.5 b 3 100% 2 otherwise a 6 100%" in " ".join(repr(rule_set).split())
    html = rule_set._repr_html_()
    assert "&lt;b&gt;\\x1b" in html
    assert not any(text in html for text in ("<b>", "<i>", "\x1b"))


def test_only_the_columns_that_rules_use_are_required():
    rule_set = induce_rules(pd.DataFrame({"age": [1, 2, 3, 7, 8], "other": 0}), list("aaabb"))
    assert rule_set.predict(pd.DataFrame({"age": [9, None]})).tolist() == ["b", "a"]
    with pytest.raises(gg.InputError, match=r"lacks columns .*'age'"):
        rule_set.predict(pd.DataFrame({"other": [9]}))


@pytest.fixture(scope="module")
def saved_text():
    frame = pd.DataFrame(
        {"age": [1, 9, 1, 1], "color": list("rrgr"), "day": pd.to_datetime([TIMES[0]] * 3 + [TIMES[3]])}
    )
    return induce_rules(frame, list("abbb"), kind="certain").to_json()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "format version 2"),
        ('"gran-rules"', '"other"', "holds no rules"),
        ('"default"', "default", "not valid JSON"),
        ('"operator": "<="', '"operator": "=="', r'rules\[0\].conditions\[0\].operator is "=="'),
        ('"attribute": "age"', '"attribute": "size"', r'conditions\[0\].attribute is "size"'),
        ('"value": 5.0', '"value": NaN', r"conditions\[0\].value is NaN"),
        ('"value": 5.0', '"value": "5"', "must be a value of the attribute 'age'"),
        ('"value": "r"', '"value": "z"', "must be a value of the attribute 'color'"),
        ('"label": "a"', '"label": "z"', r'rules\[0\].label is "z", but must be one of the classes'),
        ("[1.0, 3.0]", "[1.0, -3.0]", r"class_weights\[1\] is -3.0"),
        ('["a", "b"]', '["a", "a"]', "classes has a repeated entry"),
    ],
)
def test_damage_raises_an_error_that_names_the_file_and_the_field(saved_text, old, new, message, tmp_path):
    (path := tmp_path / "rules.json").write_text(saved_text.replace(old, new, 1))
    with pytest.raises(gg.InputError, match=f"rules.json: .*{message}"):
        RuleSet.from_json(path)


def test_any_replaced_field_either_raises_input_error_or_loads_usable_rules(saved_text):
    def iterate_damaged(node):
        yield from (None, "x", -1, 10**400, [], {"datetime": "2024-13"})
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            for value in iterate_damaged(node[key]):
                yield node | {key: value} if isinstance(node, dict) else [*node[:key], value, *node[key + 1 :]]

    record, error_count = json.loads(saved_text), 0
    for damaged in iterate_damaged(record | {"rules": record["rules"][:1]}):
        try:
            rule_set = RuleSet.from_json(json.dumps(damaged))
        except gg.InputError:
            error_count += 1
        else:
            assert len(rule_set._encoded_rules) == len(rule_set.to_frame()) - 1
    assert error_count > 300
