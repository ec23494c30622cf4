"""Targets: the task, excluded objects, and several columns."""

import numpy as np
import pandas as pd
import pytest

import gran_gpu as gg
from gran_gpu.data.target import encode_targets

NAN = np.nan


def encode_single_target(y, weights=None, **options):
    (target,) = encode_targets(gg.Table(np.zeros((len(y), 1)), y, weights=weights), **options)
    return target


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b"], "classification"),
        ([1.0, 2.0], "classification"),
        ([1.0, 2.5], "regression"),
        ([[1.0], [2.5]], "regression"),
        (np.arange(30) * 100, "regression"),
        (np.arange(60) % 30, "classification"),
        (pd.Series([1.0, 2.5], dtype="category"), "classification"),
        (pd.DataFrame({"y": [1.0, 2.5]}, dtype="category"), "classification"),
    ],
)
def test_values_and_dtype_decide_the_task(y, task):
    assert encode_single_target(y).task == task
    assert encode_single_target(y, task="classification").task == "classification"


@pytest.mark.parametrize(
    "y",
    [
        ["b", None, "a", "c"],
        ["b", NAN, "a", "c"],
        [2, NAN, 1, 3],
        pd.Series([2, None, 1, 3], dtype="Int64"),
        np.ma.array([2, 0, 1, 3], mask=[0, 1, 0, 0]),
    ],
)
def test_objects_without_target_or_weight_are_excluded(y):
    target = encode_single_target(y, weights=[1, 1, 1, 0])
    assert (target.row_indices.tolist(), target.codes.tolist(), target.missing_count) == ([0, 2], [1, 0], 1)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, NAN, np.inf], {}, "infinite in row 2"),
        ([1, None, np.inf], {}, "infinite in row 2"),
        ([NAN, NAN], {}, "missing everywhere"),
        ([1j, 2j], {}, "Complex"),
        (["a", "b"], {"task": "regression"}, "not a number"),
    ],
)
def test_invalid_target_raises_input_error(y, options, message):
    with pytest.raises(gg.InputError, match=message):
        encode_single_target(y, **options)


def test_frame_of_targets_keeps_each_name_and_type(make_frame):
    y = make_frame({"grade": ["b", "a", None], "price": [0.5, None, 2.5]})
    table = gg.Table([[1], [2], [3]], y).take([2, 1, 0])
    grade, price = encode_targets(table)
    assert (table.target_names, table.y.shape, table.y[2].tolist()) == (("grade", "price"), (3, 2), ["b", 0.5])
    assert (grade.name, grade.task, grade.row_indices.tolist(), grade.codes.tolist()) == (
        "grade",
        "classification",
        [1, 2],
        [0, 1],
    )
    assert (price.name, price.row_indices.tolist(), price.values.tolist()) == ("price", [0, 2], [2.5, 0.5])
    assert "2 targets" in repr(table)


def test_array_of_targets_stays_on_its_device(backend):
    table = gg.Table(backend.array([[1.0], [2.0]]), backend.array([[7, 3], [5, 4]]))
    assert backend.host(table.y).tolist() == [[7, 3], [5, 4]]
    assert [backend.host(target.codes).tolist() for target in encode_targets(table)] == [[1, 0], [0, 1]]


def test_analysis_of_a_single_target_rejects_several():
    with pytest.raises(gg.InputError, match="y has 2 columns, but this analysis needs a single target"):
        gg.conditional_entropy([[1], [2]], [[0, 1], [1, 0]])
