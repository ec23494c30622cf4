"""Tables from frames: the kind of each column, identifiers, and numbers with invalid cells."""

import datetime
import decimal
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gran_gpu as gg
from gran_gpu.data.table import as_table

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        ([2.5, None, 1.0], "numeric", [2.5, NAN, 1]),
        ([2, None, 1], "numeric", [2, NAN, 1]),
        ([2**62 + 1, 2**62, 2**62], "numeric", [1, 0, 0]),
        ([1.5e308, None, -1.5e308], "numeric", [1.5e308, NAN, -1.5e308]),
        ([decimal.Decimal("1.5"), None, decimal.Decimal("2.0")], "numeric", [1.5, NAN, 2]),
        ([datetime.date(2024, 1, 2), None, datetime.date(2024, 1, 1)], "numeric", [86400, NAN, 0]),
        ([datetime.datetime(2024, 1, 1, 1), None, datetime.datetime(2024, 1, 1)], "numeric", [3600, NAN, 0]),
        ([datetime.timedelta(seconds=5), None, datetime.timedelta(0)], "numeric", [5, NAN, 0]),
        ([datetime.time(1), None, datetime.time(0)], "numeric", [3600, NAN, 0]),
        ([True, None, False], "nominal", [1, NAN, 0]),
        (["b", None, "a"], "nominal", [1, NAN, 0]),
        (["1", "10", "2"], "nominal", [0, 1, 2]),
        ([None, None, None], "nominal", [NAN, NAN, NAN]),
    ],
    ids=str,
)
def test_dtype_decides_kind_and_values_decode(make_frame, cells, kind, expected):
    table = gg.Table(make_frame({"a": cells}))
    assert (table.names, table.kinds) == (("a",), (kind,))
    assert_array_equal(table._values[0], expected)
    for cell, value in zip(cells, table._values[0], strict=True):
        decoded = table.schema.decode("a", value)
        # Polars converts its dates to pandas timestamps.
        assert (decoded.date() if type(cell) is datetime.date and type(decoded) is pd.Timestamp else decoded) == cell


def test_categorical_and_nullable_dtypes():
    grades = ["low", "high", None]
    columns = {
        "ordered": pd.Categorical(grades, ["low", "middle", "high"], ordered=True),
        "plain": pd.Categorical(grades),
        "nullable": pd.array([4, 5, None], "Int64"),
        "arrow": pd.array([0.5, 1, None], "double[pyarrow]"),
        "code": [70, 5, 70],
    }
    table = gg.Table(pd.DataFrame(columns), nominal="CODE")
    assert table.kinds == ("numeric", "nominal", "numeric", "numeric", "nominal")
    assert_array_equal(table._values, [[0, 2, NAN], [1, 0, NAN], [4, 5, NAN], [0.5, 1, NAN], [1, 0, 1]])


def test_object_columns_beside_typed_ones():
    columns = {"text": ["b", None, "a"], "boxed": [2.5, None, 10**20], "more": ["x", "y", "x"]}
    table = gg.Table(pd.DataFrame(columns, dtype=object).assign(count=[1, 2, 3]))
    assert table.kinds == ("nominal", "numeric", "nominal", "numeric")
    assert_array_equal(table._values, [[1, NAN, 0], [2.5, NAN, 1e20], [0, 1, 0], [1, 2, 3]])


def test_polars_enums_are_ordered():
    polars = pytest.importorskip("polars")
    grade = polars.Series(["high", "low"], dtype=polars.Enum(["low", "high"]))
    tag = grade.cast(polars.String).cast(polars.Categorical)
    table = gg.Table(polars.DataFrame({"grade": grade, "tag": tag}), grade)
    assert (table.kinds, table._values[0].tolist()) == (("numeric", "nominal"), [1, 0])
    assert table._is_target_categorical
    with pytest.raises(gg.InputError, match="collect"):
        gg.Table(polars.LazyFrame({"a": [1]}))


@pytest.mark.parametrize("make_arrow", [pa.table, pa.record_batch])
def test_arrow_columns_are_found_by_name(make_arrow):
    data = make_arrow({"size": [1.5, 2.5], "code": [7, 3], "label": pa.array([0.5, 1.5]).dictionary_encode()})
    table = gg.Table(data, data["label"], nominal="code")
    assert (table.names, table.kinds) == (("size", "code", "label"), ("numeric", "nominal", "nominal"))
    assert (table.y.tolist(), table._is_target_categorical) == ([0.5, 1.5], True)


def test_long_integers_beside_missing_cells_stay_distinct(make_frame):
    cells = [2**60, 2**60 + 1, None]
    frame = make_frame({"a": pd.array(cells, "Int64") if make_frame is pd.DataFrame else cells})
    for nominal in (None, "a"):
        assert_array_equal(gg.Table(frame, nominal=nominal)._values[0], [0, 1, NAN])


def test_float32_does_not_round_the_integers_beside_it():
    frame = pd.DataFrame({"a": np.ones(2, np.float32), "b": pd.array([2**24, 2**24 + 1], "Int64")})
    assert gg.Table(frame[["a"]])._values.dtype == np.float32
    assert np.diff(gg.Table(frame)._values[1]) == 1


def test_row_numbers_and_distinct_text_are_identifiers(make_frame):
    order = np.random.default_rng(0).permutation(20)
    names = [f"p{index}" for index in order]
    columns = {"line": order + 1, "patient_id": order * 7, "name": names, "paid": order * 7, "id": order + 0.5}
    table = gg.Table(make_frame(columns))
    assert (table.identifiers, table._get_attribute_indices()) == ((0, 1, 2), (3, 4))
    assert table.notes == ("Treated as identifiers: 'line', 'patient_id', 'name'.",)
    assert table._get_attribute_indices(["name"]) == (2,)
    assert gg.Table(make_frame(columns)[:19]).identifiers == ()
    assert gg.Table(make_frame({"line": order}))._get_attribute_indices() == (0,)
    assert gg.Table(make_frame(columns), nominal=[0, 2]).identifiers == (1,)
    assert gg.Table(order[:, None]).kinds == ("numeric",)


@pytest.mark.parametrize(
    "values", [np.arange(1960, 2020), np.arange(2, 62), np.arange(-30, 30), np.arange(60) + 2**60], ids=lambda x: x[0]
)
def test_consecutive_integers_from_another_start_are_numeric(values):
    table = gg.Table(pd.DataFrame({"year": values}))
    assert (table.kinds, table.notes) == (("numeric",), ())


def test_year_is_selected_when_it_decides_the_target():
    frame = pd.DataFrame({"year": range(1960, 2020), "noise": np.random.default_rng(0).random(60)})
    assert gg.reduct(frame, frame["year"] > 1990).names == ("year",)


def test_text_with_missing_cells_and_few_duplicates_is_an_identifier():
    emails = [None if index % 5 == 0 else f"c{index % 95}@example.com" for index in range(100)]
    frame = pd.DataFrame({"email": emails, "town": [f"t{index % 50}" for index in range(100)]})
    assert gg.Table(frame).kinds == ("identifier", "nominal")


def test_declared_identifiers_have_no_note():
    table = gg.Table([[-1.0, 1], [NAN, 2], [0.5, 3]], identifiers=0)
    assert (table.kinds, table.notes, table._get_attribute_indices(warn=True)) == (("identifier", "numeric"), (), (1,))
    assert_array_equal(gg.distances(table, attributes=[0]), 1 - np.eye(3))


def test_excluded_identifiers_warn_once_per_table():
    with warnings.catch_warnings(record=True, action="always") as records:
        table = gg.Table(pd.DataFrame({"id": range(20), "x": 1.5}))
        table._get_attribute_indices(["x"], warn=True)
        assert not records
        for derived in (table.take([0, 1]), as_table(table, np.zeros(20)), table):
            derived._get_attribute_indices(warn=True)
    (record,) = records
    assert (record.category, record.filename) == (gg.DataWarning, __file__)
    assert "'id'" in str(record.message)


def test_analysis_without_an_identifiers_field_warns_once():
    with pytest.warns(gg.DataWarning, match="'id'") as records:
        gg.kernel_relation(pd.DataFrame({"id": range(20), "x": np.arange(20) / 3}))
    assert len(records) == 1


def test_one_invalid_cell_among_numbers_raises():
    frame = pd.DataFrame({"a": [*np.arange(30) / 4, "oops"]})
    with pytest.raises(gg.InputError, match="'a' holds numbers, but row 30 is 'oops'"):
        gg.Table(frame)
    assert gg.Table(frame, nominal="a").kinds == ("nominal",)


@pytest.mark.parametrize("pattern", ["<{}", "> {}", "≤{}", "~{}", "{}*", "{}+"])
@pytest.mark.parametrize("qualified_count", [20, 50])
def test_many_qualified_numbers_raise(pattern, qualified_count):
    cells = [f"{index / 8}" for index in range(60 - qualified_count)]
    cells += [pattern.format(index / 10) for index in range(qualified_count)]
    with pytest.raises(gg.InputError, match=f"'lead' holds numbers, but row {60 - qualified_count} is"):
        gg.Table(pd.DataFrame({"lead": cells}))


def test_few_ranges_and_alphanumeric_codes_stay_text():
    isbns = [f"{index:09}{'X' if index % 11 == 0 else index % 10}" for index in range(300)]
    assert gg.Table(pd.DataFrame({"isbn": isbns, "doors": ["2", "4", ">4"] * 100})).kinds == ("identifier", "nominal")
