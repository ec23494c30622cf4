"""The searches, on objectives that are simple enough to follow, and the arguments of ``reduct``."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import gran_gpu as gg
from gran_gpu.criteria.objective import Criterion, Objective
from gran_gpu.engine.dispatch import should_compile
from gran_gpu.reduction.problem import prepare_problem
from gran_gpu.reduction.search import Search
from tests.reduction import naive


@dataclass(frozen=True)
class FunctionCriterion(Criterion):
    """Scores by a plain function, and records the subsets that it scores."""

    name, needs_target = "scripted", False
    loss: object
    scored_subsets: list

    def bind(self, problem):
        criterion = self

        class FunctionObjective(Objective):
            attributes = problem.attributes

            def scores(self, subsets):
                criterion.scored_subsets.extend(map(frozenset, subsets))
                return np.array([criterion.loss(list(subset)) for subset in subsets], float)

        return FunctionObjective()


def run_reduct(loss, attribute_count, scored_subsets=None, **options):
    return gg.reduct(
        np.zeros((2, attribute_count)),
        criterion=FunctionCriterion(loss, [] if scored_subsets is None else scored_subsets),
        **options,
    )


def make_coverage_loss(seed, attribute_count=9):
    """How many of 16 items no chosen attribute covers: monotone, and full of ties."""
    covers = np.random.default_rng(seed).random((attribute_count, 16)) < 0.25
    return lambda subset: int((~covers[subset].any(axis=0)).sum())


@pytest.mark.parametrize("tol", [0, 0.25])
@pytest.mark.parametrize(
    ("search", "prune"), [("forward", True), ("forward", False), ("backward", True), ("scan", True)]
)
def test_each_search_follows_its_definition(search, prune, tol):
    for loss in map(make_coverage_loss, range(25)):
        result = run_reduct(loss, 9, search=search, prune=prune, tol=tol)
        subset = list(naive.run_search(loss, 9, search, prune, tol))
        assert result.attributes == tuple(subset)
        assert (result.baseline, result.full_score) == (16, loss(list(range(9))))
        assert result.scores.tolist() == [loss(subset[: index + 1]) for index in range(len(subset))]
        assert result.importances.tolist() == [
            loss([other for other in subset if other != removed]) - loss(subset) for removed in subset
        ]


@pytest.mark.parametrize("search", ["forward", "backward", "scan"])
def test_size_limits_bound_the_subset(search):
    capped = run_reduct(make_coverage_loss(0), 9, search=search, max_attributes=2)
    assert (len(capped.attributes), capped.stop_reason) == (2, "reached max_attributes=2")
    padded = run_reduct(lambda subset: 4 not in subset, 9, search=search, min_attributes=3)
    assert (len(padded.attributes), padded.stop_reason) == (3, "reached min_attributes=3")
    assert 4 in padded.attributes
    assert len(run_reduct(make_coverage_loss(0), 9, search=search, min_attributes=50).attributes) == 9


@pytest.mark.parametrize("search", ["forward", "backward", "scan"])
def test_required_attributes_are_never_removed(search):
    def loss(subset):
        return 2 - (4 in subset) - bool({1, 5} & set(subset))

    assert run_reduct(loss, 7, search=search, required=[5, 2]).attributes == (5, 2, 4)
    assert run_reduct(loss, 7, search=search, required=[2], max_attributes=1).attributes == (2,)


def test_large_search_compiles_although_each_call_is_small():
    X = np.random.default_rng(0).random((150, 60))
    objective = (setup := prepare_problem(X, X[:, 0] > 0.5, criterion="fuzzy_dependency")).criterion.bind(setup.problem)
    assert should_compile(X, Search(objective).estimate_work("forward"))
    assert not should_compile(X, Search(objective, max_count=1).estimate_work("forward"))


def test_repr_escapes_control_characters():
    frame = pd.DataFrame({"\x1b[2Jflag": [0, 1, 0, 1], "\x07 id": ["k1", "k2", "k3", "k4"]})
    text = repr(gg.reduct(gg.Table(frame, [0, 1, 0, 1], identifiers=[1]), criterion="dependency"))
    assert r"\x1b[2Jflag" in text
    assert text.replace("\n", "").isprintable()


def test_forward_continues_through_steps_with_no_gain():
    def loss(subset):
        return not {2, 4} <= set(subset)

    assert run_reduct(loss, 6, prune=False).attributes == (0, 1, 2, 4)
    assert run_reduct(loss, 6).attributes == (2, 4)


def test_rounding_does_not_break_ties():
    def loss(subset):
        return 0.3 * (1 - 1e-15 * max(subset)) if subset else 1

    assert run_reduct(loss, 4).attributes == (0,)
    assert run_reduct(loss, 4, attributes=[2, 1, 3]).attributes == (2,)


@pytest.mark.parametrize("search", ["forward", "backward", "scan"])
def test_infinite_scores_give_infinite_importances(search):
    result = run_reduct(lambda subset: -math.inf if {1, 3} <= set(subset) else -len(subset), 5, search=search, tol=0.5)
    assert result.attributes == (1, 3)
    assert result.importances.tolist() == [math.inf, math.inf]


@pytest.mark.parametrize("search", ["backward", "scan"])
def test_a_wide_table_takes_few_scores(search):
    scored_subsets = []
    result = run_reduct(lambda subset: len({7, 1500, 1999} - set(subset)), 2000, scored_subsets, search=search)
    assert result.attributes == (7, 1500, 1999)
    assert len(scored_subsets) < 100


def test_the_result_reports_what_was_left_out():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(100), "noise": rng.normal(size=100), "x": np.linspace(0, 1, 100)})
    y = np.where(frame["x"] > 0.5, "high", "low").astype(object)
    y[:3] = None
    result = gg.reduct(gg.Table(frame, y, weights=np.r_[np.ones(98), 0, 0]))
    assert (result.attributes, result.names, result.task) == ((2,), ("x",), "classification")
    assert (result.n_objects, result.n_attributes, result.identifiers) == (100, 3, ("id",))
    assert (result.n_missing_target, result.n_zero_weight, result.sample_size) == (3, 2, None)
    assert all(text in repr(result) for text in ("1 of 2", "kernel_relevance", "identifiers: id", "missing target: 3"))
    named = gg.reduct(frame, y, attributes=["id", "noise"], criterion="dependency")
    assert (named.names, named.identifiers) == (("id",), ())


def test_without_a_target_the_default_is_relation_entropy():
    result = gg.reduct(pd.DataFrame({"a": list("xxyy"), "b": list("ppqq"), "c": list("uvuv")}))
    assert (result.criterion, result.names, result.task) == ("relation_entropy", ("a", "c"), None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1, 1, 1, 1]}, "only one class"),
        ({"y": [0, 1]}, "y has 2 values"),
        ({"y": None, "criterion": "kernel_loss"}, "needs a target"),
        ({"y": [0.5, 1, 2, 3], "criterion": "fuzzy_dependency"}, "y is continuous"),
        ({"data": np.empty((0, 2)), "y": []}, "no rows"),
        ({"data": np.diag([1, 2, np.inf, 4])}, "infinite"),
        ({"data": gg.RelationSystem([np.eye(4)])}, "has no target"),
        ({"attributes": ["x9"]}, "no such column"),
        ({"criterion": "best"}, "'kernel_loss'"),
        ({"criterion": gg.criteria.KernelLoss}, "must be one of"),
        ({"search": "sideways"}, "search is 'sideways'"),
        ({"task": "ranking"}, "task is 'ranking'"),
        ({"tol": 1.5}, "tol is 1.5"),
        ({"min_attributes": 3, "max_attributes": 2}, "cannot exceed"),
        ({"max_attributes": -1}, "max_attributes is -1"),
        ({"required": [0, 1], "max_attributes": 1}, "required has 2 attributes, but cannot exceed"),
        ({"required": ["x9"]}, "no such column"),
        ({"groups": [0, 1]}, "one label for each of the 4 rows"),
        ({"groups": [0, 1, None, 1]}, "groups is missing in row 2"),
        ({"groups": ["a"] * 4}, "only one group"),
        ({"groups": "x0", "required": "x0"}, "named in both"),
        ({"groups": [0, 0, 1, 1], "criterion": "dependency"}, "groups does not apply"),
        ({"y": np.eye(4, 2), "criterion": "kernel_loss"}, "needs a single target"),
        ({"y": np.c_[[0, 1, 0, 1], np.ones(4)]}, "only one class .* in 'y1'"),
        ({"y": [[0, None], [1, None], [None, 0], [None, 1]]}, "No row has a value in every column"),
        ({"rng": "seed"}, "rng is 'seed'"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(gg.InputError, match=message):
        gg.reduct(**{"data": np.eye(4), "y": [0, 1, 0, 1], **options})
