"""Sets, distributions, histograms and long format."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gran_gpu as gg
from gran_gpu.engine.types import ColumnType
from gran_gpu.preprocessing.encoder import encode_features
from tests.data.probabilities import get_probabilities

NAN = np.nan


def decode_column(table, attribute):
    return [table.schema.decode(attribute, code) for code in table._get_columns([attribute])[0]]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        ([{"b": 0.8, "a": 0.2}, {"b": 0.0, "a": 1.0}], "distribution", [[0.2, 0.8], [1, 0]]),
        ([[0.2, 0.8], [1.0, 0.0]], "distribution", [[0.2, 0.8], [1, 0]]),
        ([["a", "b"], ["b"]], "set", [[0.5, 0.5], [0, 1]]),
        ([[3, 4], [4, 5]], "set", [[0.5, 0.5, 0], [0, 0.5, 0.5]]),
        ([["a"], [], None], "set", np.eye(3)),
    ],
    ids=str,
)
def test_collections_become_probabilities(make_frame, cells, kind, expected):
    table = gg.Table(make_frame({"a": cells}))
    assert table.kinds == (kind,)
    assert_allclose(get_probabilities(table, 0), expected)


def test_equal_sets_have_equal_codes_and_decode():
    table = gg.Table(pd.DataFrame({"a": [{"x", "y"}, "x", ("y", "x"), {"x"}, set(), None]}))
    codes = table._values[0]
    assert codes[0] == codes[2] != codes[1] == codes[3]
    assert decode_column(table, 0) == [{"x", "y"}, {"x"}, {"x", "y"}, {"x"}, set(), None]


def test_from_distributions_normalizes_and_marks_missing_rows(backend):
    probabilities = backend.array([[0.33, 0.33, 0.33], [NAN, NAN, NAN], [1.0, 0.0, 0.0]])
    table = gg.Table.from_distributions({"vote": probabilities}, [0, 1, 1])
    assert (table.shape, table.kinds) == ((3, 1), ("distribution",))
    assert_allclose(backend.host(get_probabilities(table, 0)), [[1 / 3, 1 / 3, 1 / 3, 0], [0, 0, 0, 1], [1, 0, 0, 0]])
    assert_allclose(backend.host(get_probabilities(table.take([2]), 0)), [[1, 0, 0, 0]])


def test_probabilities_that_differ_below_rounding_stay_distinct():
    assert len(set(gg.Table.from_distributions({"a": [[1, 0], [1, 1e-20]]})._values[0])) == 2


def test_from_long_sums_counts(make_frame):
    columns = {"state": list("bbaab"), "year": [1, 1, 1, 1, 2], "party": list("xyyyx"), "votes": [1, 3, 2, 2, 5]}
    roles = {"objects": "state", "attributes": "year", "values": "party"}
    table = gg.Table.from_long(make_frame(columns), **roles, counts="votes")
    assert (table.objects, table.names, table.take([1]).objects) == (("a", "b"), ("1", "2"), ("b",))
    assert decode_column(table, 0) == [{"y": 1}, {"x": 0.25, "y": 0.75}]
    assert decode_column(table, 1) == [None, {"x": 1}]
    assert decode_column(gg.Table.from_long(make_frame(columns), **roles), 0) == [{"y": 1}, {"x": 0.5, "y": 0.5}]
    for change, message in [({"votes": [1, -3, 2, 2, 5]}, "count -3"), ({"state": [None, *"baab"]}, "empty in row 0")]:
        with pytest.raises(gg.InputError, match=message):
            gg.Table.from_long(make_frame(columns | change), **roles, counts="votes")


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, sparse.csr_array])
def test_histogram_takes_the_position_of_its_first_column(convert):
    counts = convert([[5, 3, 7, 1], [6, 0, 8, NAN], [7, NAN, 7, 2]])
    table = gg.Table(counts, names=["size", "yes", "code", "no"], nominal="code", histograms={"vote": ["yes", "no"]})
    assert (table.names, table.kinds) == (("size", "vote", "code"), ("numeric", "distribution", "nominal"))
    assert decode_column(table, 1) == [{"yes": 0.75, "no": 0.25}, None, {"no": 1}]
    assert decode_column(table, 2) == [7, 8, 7]


def test_histograms_stay_on_their_device(backend):
    table = gg.Table(backend.array([[1, 3], [2, 2]]), histograms={"vote": [0, 1]})
    assert_array_equal(backend.host(get_probabilities(table, 0)), [[0.25, 0.75], [0.5, 0.5]])


def test_histogram_counts_are_not_identifiers():
    table = gg.Table(pd.DataFrame({"yes": range(20), "no": 1}), histograms={"vote": ["yes", "no"]})
    assert (table.kinds, table.notes) == (("distribution",), ())


@pytest.mark.parametrize(
    ("histograms", "message"),
    [
        ({"h": ["a"]}, "two or more"),
        ({"h": ["a", "b"], "k": ["b", "c"]}, "'b' twice"),
        ({"h": ["a", "text"]}, "'text', which does not hold numbers"),
        ({"h": ["a", "c"]}, "'c' is -1 in row 0"),
        ({"c": ["a", "b"]}, "'c' is repeated"),
    ],
)
def test_invalid_histograms_raise_input_error(histograms, message):
    with pytest.raises(gg.InputError, match=message):
        gg.Table(pd.DataFrame({"a": [1], "b": [2], "c": [-1], "text": ["x"]}), histograms=histograms)


@pytest.mark.parametrize(
    ("distributions", "message"),
    [
        ({}, "must map"),
        ({"a": [0.5, 0.5]}, "shape"),
        ({"a": np.empty((0, 2))}, "no rows"),
        ({"a": [[1.5, -0.5]]}, "probability -0.5"),
        ({"a": sparse.csr_array([[1, 0], [1.5, -0.5]])}, "row 1 has the probability -0.5"),
        ({"a": sparse.csr_array([[1, 0], [0, 0]])}, "row 1 sums to 0"),
        ({"a": [[1.0]], "b": [[1.0], [1.0]]}, "'b' has 2 objects"),
        ({"a": [[1.0], [0.5, 0.5]]}, "'a'"),
        ({"a": np.ma.array(np.eye(2), mask=[[0, 0], [1, 0]])}, "'a' is masked in row 1"),
        ({"a": list(np.ma.array(np.eye(2), mask=[[0, 0], [1, 0]]))}, "'a' is masked in row 1"),
    ],
)
def test_invalid_distributions_raise_input_error(distributions, message):
    with pytest.raises(gg.InputError, match=message):
        gg.Table.from_distributions(distributions)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"x": 2, "y": 3}, "sums to 5"),
        ({"x": "much"}, "Attribute 'a' in row 0"),
        (np.ma.array([0.5, 0.5], mask=[0, 1]), "masked in row 0"),
    ],
)
def test_invalid_cells_raise_input_error(cell, message):
    with pytest.raises(gg.InputError, match=message):
        gg.Table(pd.DataFrame({"a": [cell]}))


def test_sets_of_many_outcomes_use_memory_for_the_present_members():
    tags = np.random.default_rng(0).integers(4000, size=(4000, 3)).tolist()
    frame = pd.DataFrame({"tags": list(map(set, tags))})
    tracemalloc.start()
    try:
        features = encode_features(gg.Table(frame), [0])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert features.column_types.tolist() == [ColumnType.SPARSE_ROW]
    assert peak_bytes < 8_000_000  # one dense copy has 120 MB
