"""Masked, labeled, modified and pickled inputs of the functions on relations."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg
from gran_gpu.engine import devices
from tests import naive

RNG = np.random.default_rng(0)
NAMES = ["Salem", "Boston", "New York", "Troy", "Utica"]
ORDER = [2, 0, 4, 1, 3]
X = RNG.random((5, 2))
Y = np.array([0, 0, 1, 1, 1])
WEIGHTS = np.array([1.0, 2, 3, 4, 5])
DIRECTED = RNG.random((5, 5))
SIMILARITY = np.maximum(np.minimum(DIRECTED, DIRECTED.T), np.eye(5))

MATRIX_FUNCTIONS = {
    "uncertainty": lambda R: gg.uncertainty(R, weights=WEIGHTS).entropy,
    "approximations": lambda R: gg.approximations(R, Y).lower,
    "inclusion_degree": lambda R: gg.inclusion_degree(R, SIMILARITY),
    "compose, left": lambda R: gg.compose(R, DIRECTED),
    "compose, right": lambda R: gg.compose(DIRECTED, R),
    "transitive_closure": gg.transitive_closure,
    "is_transitive": lambda R: gg.is_transitive(R, tnorm="lukasiewicz"),
    "hierarchy": lambda R: gg.hierarchy(R).to_dense(),
    "compare_hierarchies": lambda R: gg.compare_hierarchies(R, SIMILARITY).equal_closure,
    "and": lambda R: (gg.kernel_relation(X) & R).to_dense(),
    "reflected and": lambda R: (R & gg.kernel_relation(X)).to_dense(),
    "system": lambda R: gg.RelationSystem([R, DIRECTED]).intersection().to_dense(),
}
for_each_function = pytest.mark.parametrize("function", MATRIX_FUNCTIONS.values(), ids=MATRIX_FUNCTIONS)


@pytest.fixture(autouse=True)
def _use_portable_engine():
    with gg.config(engine="portable"):
        yield


def label_matrix(matrix, labels=NAMES):
    return pd.DataFrame(matrix, index=labels, columns=labels)


@for_each_function
def test_masked_cell_raises_input_error(function):
    matrix = np.ma.array(SIMILARITY, mask=False)
    assert_array_equal(function(matrix), function(SIMILARITY))
    matrix[3, 1] = np.ma.masked
    for masked in (matrix, list(matrix)):
        with pytest.raises(gg.InputError, match="is masked in row 3"):
            function(masked)


@pytest.mark.parametrize(
    "call",
    [
        lambda mask: gg.RelationSystem(mask([SIMILARITY, DIRECTED])),
        lambda mask: gg.approximations(SIMILARITY, memberships=mask(X)),
        lambda mask: gg.uncertainty(SIMILARITY, weights=mask(WEIGHTS)),
        lambda mask: gg.hierarchy(SIMILARITY, weights=mask(WEIGHTS)),
        lambda mask: gg.kernel_relation(X).granules(mask([0, 1])),
        lambda mask: gg.uncertainty_profile(X, widths=mask([1, 2])),
        lambda mask: gg.Hierarchy.from_partitions(mask([Y])),
        lambda mask: gg.Hierarchy.from_partitions([mask(Y)]),
    ],
)
def test_other_masked_arguments_raise_input_error(call):
    def mask_first_element(values):
        array = np.ma.array(values)
        array[(0,) * array.ndim] = np.ma.masked
        return array

    with pytest.raises(gg.InputError, match="is masked"):
        call(mask_first_element)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (pd.DataFrame([[1, None], [0, 1]], dtype="Float64"), r"relation\[0, 1\] is nan"),
        ([[1, None], [0, 1]], r"relation\[0, 1\] is nan"),
        ([[1, 0], [1]], "differ in length"),
        (np.eye(2) * 1j, "has dtype complex128"),
        (None, "is of type NoneType"),
    ],
)
def test_unusable_matrix_raises_input_error_that_names_the_cause(matrix, message):
    with pytest.raises(gg.InputError, match=message):
        gg.uncertainty(matrix)


@for_each_function
@pytest.mark.parametrize("labels", [NAMES, range(5), [30, 10, 20, 50, 40]], ids=["text", "default", "integers"])
def test_frame_columns_are_aligned_to_its_rows(function, labels):
    assert_array_equal(function(label_matrix(SIMILARITY, labels).iloc[:, ORDER]), function(SIMILARITY))


@pytest.mark.parametrize(
    ("rows", "columns"),
    [(NAMES, [name.replace(" ", ".").upper() for name in NAMES]), ([1, 2, 3, 4, 5], list("12345"))],
)
def test_labels_match_regardless_of_case_punctuation_and_type(rows, columns):
    frame = pd.DataFrame(DIRECTED, index=rows, columns=columns).iloc[:, ORDER]
    assert_array_equal(gg.transitive_closure(frame), naive.closure(DIRECTED))


@pytest.mark.parametrize(
    ("rows", "columns"),
    [(None, NAMES), (NAMES, None), (range(1, 6), None), (NAMES, list("abcde")), (NAMES, [*NAMES[:4], "Utica, NY"])],
)
def test_labels_that_do_not_contradict_the_positions_pair_by_position(rows, columns):
    frame = pd.DataFrame(DIRECTED, index=rows, columns=columns)
    assert_array_equal(gg.transitive_closure(frame), naive.closure(DIRECTED))


@pytest.mark.parametrize("columns", [["Boston", "Salem", "NYC", "Troy", "Utica"], ["Boston", "Salem", *["Troy"] * 3]])
def test_labels_that_contradict_the_positions_raise_input_error(columns):
    frame = pd.DataFrame(DIRECTED, index=NAMES, columns=columns)
    for call in (gg.transitive_closure, lambda R: gg.compose(R, R), lambda R: gg.compose(R, DIRECTED)):
        with pytest.raises(gg.InputError, match="the label 'Salem' has the indices 0 and 1"):
            call(frame)


@pytest.mark.parametrize(
    "function",
    [
        gg.compose,
        lambda R, S: dataclasses.astuple(gg.compare_relations(R, S)),
        lambda R, S: dataclasses.astuple(gg.compare_hierarchies(R, S)),
        lambda R, S: gg.RelationSystem([R, S]).intersection([1]).to_dense(),
        lambda R, S: (gg.RelationSystem([R]).intersection() & S).to_dense(),
        lambda R, S: gg.compose(R, gg.RelationSystem([S]).intersection().cut(0.1)),
    ],
)
def test_second_operand_is_aligned_to_the_first(function):
    shuffled = label_matrix(SIMILARITY**0.5).iloc[ORDER, ORDER[::-1]]
    assert_array_equal(function(label_matrix(SIMILARITY), shuffled), function(SIMILARITY, SIMILARITY**0.5))


def test_rectangular_factors_are_aligned_on_the_inner_axis():
    left, right = pd.DataFrame(DIRECTED[:2], list("ab"), NAMES), pd.DataFrame(DIRECTED[:, :3], NAMES, list("uvw"))
    assert_array_equal(gg.compose(left, right.iloc[ORDER]), naive.compose(left.to_numpy(), right.to_numpy()))


@pytest.mark.parametrize("create_relation", [gg.kernel_relation, lambda frame: gg.partition(frame > 0.5)])
def test_relations_of_labeled_frames_are_aligned(create_relation):
    frame = pd.DataFrame(X, index=NAMES)
    relation, shuffled = create_relation(frame), create_relation(frame.iloc[ORDER])
    assert gg.compare_relations(relation, shuffled).equal
    assert_allclose((relation & shuffled).to_dense(), relation.to_dense())
    assert_allclose((label_matrix(DIRECTED) & shuffled).to_dense(), np.minimum(DIRECTED, relation.to_dense()))


def test_labeled_targets_weights_and_memberships_are_aligned():
    y, weights = (pd.Series(values, index=NAMES).iloc[ORDER] for values in (Y, WEIGHTS))
    frame, memberships = label_matrix(SIMILARITY), pd.DataFrame(X, index=NAMES).iloc[ORDER]
    expected = gg.approximations(SIMILARITY, Y, weights=WEIGHTS)
    assert gg.approximations(frame, y, weights=weights).combination == expected.combination
    assert_array_equal(
        gg.approximations(frame, memberships=memberships).upper, gg.approximations(SIMILARITY, memberships=X).upper
    )
    assert_array_equal(gg.RelationSystem([frame], weights=weights).weights, WEIGHTS)
    assert_array_equal(gg.hierarchy(frame, weights=weights).entropies, gg.hierarchy(frame, weights=WEIGHTS).entropies)


def test_shuffled_integer_index_does_not_reorder_an_unlabeled_matrix():
    frame, y = pd.DataFrame(X, index=ORDER), pd.Series(Y, index=ORDER)
    relation = gg.kernel_relation(frame)
    assert gg.compare_relations(relation, pd.DataFrame(relation.to_dense())).equal
    assert_array_equal(gg.approximations(pd.DataFrame(SIMILARITY), y).lower, gg.approximations(SIMILARITY, Y).lower)


def test_object_labeled_weights_is_not_taken_for_the_weights():
    frame = label_matrix(SIMILARITY, ["weights", *NAMES[1:]])
    assert_array_equal(gg.hierarchy(frame).entropies, gg.hierarchy(SIMILARITY).entropies)


# Each factory takes a table and a matrix.
RELATIONS = {
    "kernel": lambda table, matrix: gg.kernel_relation(table),
    "radius": lambda table, matrix: gg.kernel_relation(table).cut(0.2),
    "all ones": lambda table, matrix: gg.kernel_relation(table, threshold=0),
    "partition": lambda table, matrix: gg.partition(table),
    "intersection": lambda table, matrix: gg.kernel_relation(table) & matrix,
    "cut": lambda table, matrix: (matrix & gg.kernel_relation(table)).cut(0.2),
    "matrix system": lambda table, matrix: gg.RelationSystem([matrix, gg.partition(table)]).intersection([0]),
    "stacked system": lambda table, matrix: gg.RelationSystem(matrix[None]).intersection() & gg.kernel_relation(table),
    "table system": lambda table, matrix: gg.RelationSystem(table).intersection([0]),
    "reordered": lambda table, matrix: (
        gg.kernel_relation(table) & label_matrix(matrix) & label_matrix(matrix).iloc[ORDER, ORDER]
    ),
}
for_each_relation = pytest.mark.parametrize("create_relation", RELATIONS.values(), ids=RELATIONS)


def compute_results(relation):
    with gg.config(dtype="float32"):
        converted = relation.to_dense()
    return np.column_stack(
        [relation.to_dense(), converted, relation.cardinalities(), gg.approximations(relation).upper]
    )


@for_each_relation
def test_modifying_inputs_or_results_does_not_change_relation(create_relation):
    data, y, weights, matrix = (array.copy() for array in (X, Y, WEIGHTS, DIRECTED))
    table = gg.Table(data, y, weights=weights)
    relation = create_relation(table, matrix)
    expected = compute_results(relation)
    results = [relation.to_dense(), relation.granules(0), relation.weights, getattr(relation, "labels", y)]
    for array in (data, y, weights, matrix, table.y, table.weights, *results):
        array[...] = 0
    assert_array_equal(compute_results(relation), expected)


def test_modifying_inputs_does_not_change_system():
    matrices, weights = [SIMILARITY.copy(), DIRECTED.copy()], WEIGHTS.copy()
    system = gg.RelationSystem(matrices, weights=weights)
    for array in (*matrices, weights, system.weights):
        array[...] = 1
    assert_allclose(system.intersection().cardinalities(), np.minimum(SIMILARITY, DIRECTED) @ WEIGHTS)


@pytest.mark.parametrize(("memory_per_matrix", "is_view"), [(8, False), (7, True)])
def test_matrices_above_a_quarter_of_memory_are_views(monkeypatch, memory_per_matrix, is_view):
    monkeypatch.setattr(devices, "_get_host_memory", lambda: memory_per_matrix * DIRECTED.nbytes)
    matrix = DIRECTED.copy()
    system = gg.RelationSystem([matrix, SIMILARITY])
    matrix[0, 0] = 0
    assert (system.intersection([0]).granules(0)[0] == 0) == is_view


@pytest.mark.parametrize(
    ("create", "name"),
    [(gg.kernel_relation, "width"), (gg.partition, "weights"), (gg.RelationSystem, "names")],
)
def test_attributes_cannot_be_assigned(create, name):
    with pytest.raises(AttributeError):
        setattr(create(X), name, None)


class UnusableClient:
    """Has the method by which `config` recognizes a Dask client, and cannot be pickled."""

    scatter = None

    def __reduce__(self):
        raise TypeError("a client cannot be pickled")


@for_each_relation
def test_relation_pickles_without_its_executor_and_progress_callback(create_relation):
    relation = create_relation(gg.Table(X, Y, weights=WEIGHTS), DIRECTED)
    with gg.config(executor=UnusableClient(), progress=lambda *report: None, dtype="float64"):
        stored = relation & np.ones((5, 5))
    for original in (relation, stored):
        assert_allclose(compute_results(pickle.loads(pickle.dumps(original))), compute_results(relation), atol=1e-6)


@pytest.mark.parametrize("relations", [X, [SIMILARITY, DIRECTED]], ids=["table", "matrices"])
def test_system_pickles_after_use(relations):
    with gg.config(progress=lambda *report: None):
        system = gg.RelationSystem(relations)
    expected = gg.reduct(system).attributes
    assert gg.reduct(pickle.loads(pickle.dumps(system))).attributes == expected


def test_hierarchy_loads_from_the_first_pickle_format():
    original, restored = gg.hierarchy(SIMILARITY), gg.Hierarchy.__new__(gg.Hierarchy)
    restored.__setstate__({name.lstrip("_"): value for name, value in vars(original).items()})
    assert_array_equal(restored.to_dense(), original.to_dense())


def test_long_chain_of_intersections_does_not_recurse():
    relation = gg.RelationSystem([SIMILARITY] * 1100).intersection()
    assert_array_equal(relation.to_dense(), SIMILARITY)


@pytest.mark.parametrize("function", [gg.kernel_relation, gg.distances, gg.partition, gg.uncertainty_profile])
def test_excluded_identifier_warns(function):
    frame = pd.DataFrame({"id": range(30), "size": np.arange(30) % 4})
    with pytest.warns(gg.DataWarning, match="'id'"):
        function(frame)
