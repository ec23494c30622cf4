"""Encoding new rows with a table's schema, and decoding stored values."""

import dataclasses
import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gran_gpu as gg

NAN = np.nan
LEVELS = ["low", "middle", "high"]
FRAME = pd.DataFrame(
    {
        "size": [1.5, NAN, 4.0, 2.0],
        "color": ["red", "blue", None, "red"],
        "code": [70, 5, 70, 9],
        "grade": pd.Categorical(["high", "low", "high", None], LEVELS, ordered=True),
        "day": pd.to_datetime(["2024-01-01", "2024-01-03", None, "2024-02-01"]),
        "serial": np.array([0, 3, 5, 1]) + 2**60,
        "tags": [{"a"}, {"b", "c"}, None, {"a", "c"}],
        "vector": [[0.5, 0.5], [1.0, 0.0], None, [0.25, 0.75]],
        "yes": [1, 0, 3, 2],
        "no": [1, 0, 1, 2],
        "flag": [True, True, False, True],
    }
)
OPTIONS = {"histograms": {"vote": ["yes", "no"]}}
TABLE = gg.Table(FRAME, nominal="code", **OPTIONS)
FORMS = {
    "frame": lambda rows: rows,
    "reordered": lambda rows: rows.assign(extra=np.inf).iloc[:, ::-1],
    "unnamed": lambda rows: rows.to_numpy(object),
    "table": lambda rows: gg.Table(rows, **OPTIONS),
}


@pytest.mark.parametrize("convert", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("row_indices", [[0, 1, 2, 3], [3, 1], [2]], ids=str)
def test_original_rows_get_their_original_values(convert, row_indices):
    schema = pickle.loads(pickle.dumps(TABLE.schema))
    table = gg.Table(convert(FRAME.iloc[row_indices]), schema=schema)
    assert (table.names, table.kinds) == (TABLE.names, TABLE.kinds)
    assert_array_equal(table._values, TABLE._values[:, row_indices])


def test_schema_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        TABLE.schema.names = ()


def test_unseen_categories_and_sets_get_new_codes():
    rows = FRAME.assign(color=["teal", "blue", "amber", "teal"], tags=["z", "a", {"a", "b"}, "z"])
    table = gg.Table(rows, schema=TABLE.schema)
    colors, tags = table._get_columns([1, 6])
    assert colors.tolist() == [3, 0, 2, 3]
    assert [table.schema.decode("color", code) for code in colors] == rows["color"].tolist()
    assert [table.schema.decode("tags", code) for code in tags] == [{"z"}, {"a"}, {"a", "b"}, {"z"}]
    assert np.isin(tags, TABLE._values[6]).tolist() == [False, True, False, False]
    assert TABLE.schema.types[1].labels == ("blue", "red")


def test_unseen_level_is_missing_with_a_warning():
    with pytest.warns(gg.DataWarning, match="'grade' has levels with no rank.*'top'"):
        table = gg.Table(FRAME.assign(grade=["middle", "top", "low", None]), schema=TABLE.schema)
    assert_array_equal(table._values[3], [1, NAN, 0, NAN])


@pytest.mark.parametrize("missing_cell", [None, NAN])
def test_columns_with_only_missing_cells_fit_every_type(missing_cell):
    table = gg.Table(
        pd.DataFrame(missing_cell, index=[0], columns=FRAME.columns).assign(yes=0, no=0), schema=TABLE.schema
    )
    assert [table.schema.decode(index, value) for index, value in enumerate(table._values[:, 0])] == [None] * 10


def test_lists_follow_the_original_kind():
    schema = gg.Table(pd.DataFrame({"tags": [[0, 1], [2, 3], [4, 5]]})).schema
    table = gg.Table(pd.DataFrame({"tags": [[0, 1]]}), schema=schema)
    assert table.schema.decode(0, table._values[0, 0]) == {0, 1}


def test_new_rows_stay_on_their_device(backend):
    schema = gg.Table(backend.array([[10, 1], [30, 2]]), nominal=0).schema
    table = gg.Table(backend.array([[30.0, 5.5], [20.0, NAN], [NAN, 0.0]]), schema=schema)
    assert_array_equal(backend.host(table._values), [[1, 2, NAN], [5.5, NAN, 0]])


def test_selected_attributes_need_only_their_columns():
    schema = TABLE.schema.select_attributes([8, 1])
    for rows in (FRAME[["color", "no", "yes"]], FRAME.to_numpy(object), TABLE):
        assert_array_equal(gg.Table(rows, schema=schema)._values, TABLE._values[[8, 1]])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (FRAME.drop(columns="day"), "lacks columns .* 'day'"),
        (gg.Table(FRAME), "lacks columns .* 'vote'"),
        (np.zeros((1, 3)), "has 3 columns, but the original data had 11"),
        (FRAME.assign(size="big"), "'size' holds 'big', but held numbers"),
        (FRAME.assign(color=1), "'color' holds 1, but held categories"),
        (FRAME.assign(code="70"), "'code' holds '70', but held categories"),
        (FRAME.assign(day=1.5), "'day' holds 1.5, but held dates"),
        (FRAME.assign(day=FRAME["day"].dt.tz_localize("UTC")), "'day' holds .* but held dates in"),
        (FRAME.assign(color=FRAME["tags"]), "'color' holds frozenset"),
        (FRAME.assign(vector=[[0.2, 0.3, 0.5]] * 4), "'vector' has the outcomes 0, 1, 2, but had 0, 1"),
    ],
)
def test_missing_or_different_column_raises_input_error(rows, message):
    with pytest.raises(gg.InputError, match=message):
        gg.Table(rows, schema=TABLE.schema)


@pytest.mark.parametrize(
    ("attribute", "threshold", "expected"),
    [
        ("size", 1.75, 1.75),
        ("grade", 1.5, "middle"),
        ("day", 1.5 * 86400, datetime.datetime(2024, 1, 2, 12)),
        ("serial", 1.5, 2**60 + 1),
    ],
)
def test_thresholds_decode_to_the_original_terms(attribute, threshold, expected):
    assert TABLE.schema.decode(attribute, threshold) == expected


def test_dates_decode_in_their_time_zone():
    times = pd.to_datetime(["2024-01-01 10:00", "2024-07-01 10:00"]).tz_localize("Europe/Paris")
    table = gg.Table(pd.DataFrame({"time": times}))
    assert str(table.schema.decode(0, table._values[0, 1])) == "2024-07-01 10:00:00+02:00"


def test_code_out_of_range_raises_input_error():
    with pytest.raises(gg.InputError, match="codes run from 0 to 1"):
        TABLE.schema.decode("color", -1)
