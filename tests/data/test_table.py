"""Tables from arrays: validation, immutability, notes and row selection."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gran_gpu as gg
from gran_gpu.data.table import as_table
from gran_gpu.messages import Message, Parameter

NAN = np.nan


def test_arrays_stay_on_their_device(backend):
    X = backend.array([[1.5, 30.0], [NAN, 10.0], [2.5, NAN]])
    table = gg.Table(X, backend.array([0, 1, 0]), weights=[1, 2, 3], nominal=[-1])
    assert (table.shape, table.names, table.kinds) == ((3, 2), ("x0", "x1"), ("numeric", "nominal"))
    assert_array_equal(backend.host(table._values), [[1.5, NAN, 2.5], [1, 0, NAN]])
    assert backend.host(X)[0, 1] == 30
    subset = table.take(np.array([2, 1]))
    assert (backend.host(subset.y).tolist(), backend.host(subset.weights).tolist()) == ([0, 1], [3, 2])


def test_array_dtype_decides_kind_and_precision(backend):
    assert gg.Table(backend.array([[True], [False]])).kinds == ("nominal",)
    assert backend.host(gg.Table(backend.array(np.ones((2, 1), np.float32)))._values).dtype == np.float32


@pytest.mark.parametrize("sign", [1, -1])
def test_long_integers_keep_their_differences(backend, sign):
    table = gg.Table(backend.array([[7, sign * 2**62], [9, sign * (2**62 + 1)]]))
    assert backend.host(table._values).tolist() == [[7, 9], [0, sign]]
    assert table.schema.decode(1, sign) == sign * (2**62 + 1)


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame])
def test_one_long_integer_does_not_merge_the_small_ones(convert):
    assert np.diff(gg.Table(convert([[-(2**62)], [1], [2]]))._values[0, 1:]) == 1


def test_rows_may_mix_numbers_and_text():
    table = gg.Table([[1.5, "b"], [None, "a"], [2, None]])
    assert table.kinds == ("numeric", "nominal")
    assert_array_equal(table._values, [[1.5, NAN, 2], [1, 0, NAN]])


def test_masked_values_are_missing():
    X = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    for data in (X, list(X)):
        assert_array_equal(gg.Table(data)._values, [[1, 3], [NAN, 4]])


def test_later_changes_to_the_inputs_do_not_reach_the_table(backend):
    X, y, weights = backend.array([[1.0], [2.0]]), backend.array([0, 1]), backend.array([1.0, 2.0])
    tables = gg.Table(X, y, weights=weights), as_table(gg.Table(X), y, weights=weights)
    X[0, 0], y[0], weights[0] = 9.0, 9, 9.0
    for table in tables:
        stored = [backend.host(array).tolist() for array in (table._values, table.y, table.weights)]
        assert stored == [[[1, 2]], [0, 1], [1, 2]]


def test_later_changes_to_a_series_do_not_reach_the_table():
    frame = pd.DataFrame({"x": [1.0, 2.0], "y": [0, 1], "weight": [1.0, 2.0]})
    table = gg.Table(frame[["x"]], frame["y"], weights=frame["weight"])
    frame.iloc[0] = 9
    assert (table._values.tolist(), table.y.tolist(), table.weights.tolist()) == ([[1, 2]], [0, 1], [1, 2])


@pytest.mark.parametrize("name", ["kinds", "y", "weights", "notes"])
def test_table_is_frozen(name):
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(gg.Table([[1]]), name, None)


def test_replacing_the_target_does_not_modify_the_original():
    table = gg.Table([[1], [2]], [0, 1], weights=[1, 2])
    assert table.y.tolist() == [0, 1]
    replaced = as_table(table, [5, 6])
    assert (table.y.tolist(), replaced.y.tolist(), replaced.weights.tolist()) == ([0, 1], [5, 6], [1, 2])


def test_notes_survive_take_and_pickling():
    note = Message("Pass ", Parameter("header", False), ".")
    table = pickle.loads(pickle.dumps(gg.Table([[1], [2]], notes=[note]).take([1])))
    assert table.notes[0].parts == note.parts
    assert repr(table) == "Table(1 objects × 1 attributes: 1 numeric)\nNote: Pass header=False."


@pytest.mark.parametrize(("rows", "message"), [([True, False], "integer"), ([0.5], "integer"), ([2], "outside")])
def test_take_rejects_invalid_indices(rows, message):
    with pytest.raises(gg.InputError, match=message):
        gg.Table([[1], [2]]).take(rows)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([1, 2], {}, "shape"),
        (np.empty((0, 2)), {}, "no rows"),
        (pd.DataFrame(index=[0]), {}, "no columns"),
        ([[1], [2, 3]], {}, "differ in length"),
        ("data.csv", {}, "read_table"),
        (gg.Table([[1]]), {}, "already a Table"),
        ([[1, np.inf]], {}, "'x1' is infinite"),
        (sparse.csr_array([[1, 0], [0, 0], [0, np.inf]]), {}, "'x1' is infinite in row 2"),
        (pd.DataFrame({"a": [np.inf] + [1.0] * 20}), {}, "'a' is infinite"),
        ([[1j]], {}, "Complex"),
        (sparse.csr_array([[1j]]), {}, "Complex"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "'a' is repeated"),
        (pd.DataFrame({"size": [1]}), {"nominal": "sise"}, "Did you mean 'size'"),
        ([[1]], {"names": ["a", "b"]}, "names has 2 entries"),
        ([[1]], {"y": [1, 2]}, "y has 2 values"),
        ([[1]], {"y": "class"}, "y is the text"),
        ([[1]], {"weights": [-1]}, "weights is -1 in row 0"),
        ([[1]], {"weights": [0]}, "zero"),
        ([[1]], {"weights": [1, 1]}, "weights has shape"),
        ([[1]], {"weights": ["a"]}, "must be numbers"),
        ([[1], [2]], {"weights": np.ma.array([1, 2], mask=[0, 1])}, "weights is masked in row 1"),
        ([[1]], {"nominal": [0], "schema": gg.Table([[1]]).schema}, "nominal cannot be combined with schema"),
    ],
)
def test_invalid_input_raises_input_error(X, options, message):
    with pytest.raises(gg.InputError, match=message):
        gg.Table(X, **options)
