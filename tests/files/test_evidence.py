"""A guess that removes or changes data needs evidence in the data, and is recorded."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gran_gpu as gg
from gran_gpu.data.files import read_sheet
from gran_gpu.errors import DataWarning


@pytest.fixture
def read_column(write_file):
    """Return a function that reads cells as the column "a" of a file."""
    return lambda cells, **options: read_sheet(write_file("a;b\n" + ";x\n".join([*cells, ""])), header=True, **options)


@pytest.mark.parametrize(
    ("last_rows", "kept_count"),
    [
        ("Total,7.5,60", 0),
        ("Grand total:,7.5,20", 0),
        ("Mean,2.5,20\nSD,1.3,10\nn,3,3", 0),
        ("Min,1.5,10\nMax,4,30\nMedian,2,20", 0),
        ("Total,3.5,25", 1),
        ("Total,8.5,61", 1),
        ("Total,7.5,25", 1),
        ("Average,3.5,25", 1),
        ("Max,4,30", 1),
        ("SD,2.5,40\nTotal,10,100", 1),
    ],
)
def test_summary_row_must_equal_its_statistic(write_file, last_rows, kept_count):
    sheet = read_sheet(write_file(f"name,a,b\nShell,1.5,10\nBP,2,20\nEsso,4,30\n{last_rows}\n"))
    assert len(sheet.frame) == 3 + kept_count
    assert any("summary statistics" in note for note in sheet.notes) == (last_rows.count("\n") >= kept_count)


@pytest.mark.parametrize("first_row", ["p0,-,-", "p0,–,", ",--,--"])
def test_row_of_dashes_is_data_with_missing_cells(write_file, first_row):
    sheet = read_sheet(write_file(f"name,a,b\n{first_row}\np1,3,5\np2,6,10\np3,2,4\n"))
    assert_array_equal(sheet.frame[["a", "b"]].T, [[np.nan, 3, 6, 2], [np.nan, 5, 10, 4]])
    assert "read as missing" in sheet.table().notes[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a\tn\n"Hello\t1\nfine\t2\nsaid "hi" twice\t3\nok\t4\n', ['"Hello', "fine", 'said "hi" twice', "ok"]),
        ('a,n\nLeeds,1\n",2\n",3\nYork,4\n",5\n', ["Leeds", '"', '"', "York", '"']),
        ('n,a\n1,"Hello\n2,fine\n3,size 5"\n', ['"Hello', "fine", 'size 5"']),
        ('n,a\n1,"Main St\nLeeds, UK"\n2,b\n', ["Main St\nLeeds, UK", "b"]),
    ],
)
def test_stray_quote_does_not_join_rows(write_file, text, expected):
    assert read_sheet(write_file(text)).frame["a"].tolist() == expected


def test_summary_row_may_have_several_labels(write_file):
    assert len(read_sheet(write_file("name,region,a\nA,EU,1\nB,AS,3\nTotal,All,4\n")).frame) == 2


@pytest.mark.parametrize("word", ["n.d.", "none", "*"])
def test_words_for_no_value_are_not_units(write_file, word):
    path = write_file(f"name,a,b\n,{word},{word}\np1,3,5\np2,6,10\np3,2,4\n")
    with pytest.raises(gg.InputError, match=r"Line 2.*missing"):
        read_sheet(path)


def test_distinct_numbers_stored_as_text_in_a_frame_are_numeric():
    numbers = np.arange(30) * 1.5
    frame = pd.DataFrame({"size": numbers.astype(str), "code": [f"{index:03}" for index in range(30)]})
    table = gg.Table(frame)
    assert table.kinds == ("numeric", "identifier")
    assert_array_equal(table._values[0], numbers)
    assert_array_equal(gg.Table(frame[:2], schema=table.schema)._values[0], numbers[:2])


def test_unquoted_decimal_commas_are_not_row_names(write_file):
    with pytest.raises(gg.InputError, match="Line 2 has 3 cells"):
        read_sheet(write_file("item,price\nx,1,5\ny,2,25\n"))
    assert read_sheet(write_file('"a","b"\n"x",1,5\n"y",2,25\n')).names == ("x0", "a", "b")


@pytest.mark.parametrize(("first", "kind"), [(0, "identifier"), (1, "identifier"), (1960, "numeric")])
def test_unnamed_column_is_an_index_only_if_it_counts_rows(write_file, first, kind):
    text = ",a\n" + "".join(f"{first + index},0.5\n" for index in range(12) if index != 3)
    assert read_sheet(write_file(text)).table().kinds == (kind, "numeric")


@pytest.mark.parametrize(
    ("cells", "options", "missing_count"),
    [
        (["EU", "NA", "AS", "?"], {}, 1),
        (["SA", "NA", "Europe"], {}, 0),
        (["APAC", "NA", "EMEA"], {}, 0),
        (["EU", "NA", "AS"], {"missing": "NA"}, 1),
        (["M", "NA", "F"], {}, 1),
        (["YES", "NA", "NO"], {}, 1),
        (["red", "NA", "null", "x"], {"missing": "x"}, 3),
        (["red", "NA", "null", "x", ""], {"missing": "x", "default_missing": False}, 2),
    ],
)
def test_marker_is_a_label_among_similar_codes(read_column, cells, options, missing_count):
    assert read_column(cells, **options).frame["a"].isna().sum() == missing_count


@pytest.mark.parametrize(
    "cells",
    [
        ["₹1,23,456.50", "₹2"],
        ["R$ 123456.50", "R$ 2"],
        ["123.456,50 zł", "2 zł"],
        ["USD 123,456.50", "USD 2"],
        ["Rs. 123456.5", "2"],
    ],
    ids=str,
)
def test_currency_amounts_are_numbers(read_column, cells):
    assert read_column(cells).frame["a"].tolist() == [123456.5, 2]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2020-01", "2020-12"], ["2020-01-01", "2020-12-01"]),
        (["Jan 2020", "September 2020"], ["2020-01-01", "2020-09-01"]),
        (["2020-Q1", "2020Q4"], ["2020-01-01", "2020-10-01"]),
        (["Jan-20", "Dec-21"], ["2020-01-01", "2021-12-01"]),
        (["Q1 2020", "Q4 2020"], ["2020-01-01", "2020-10-01"]),
        (["2020M01", "2020M12"], ["2020-01-01", "2020-12-01"]),
        (["2020-Jan-05", "2020-Dec-06"], ["2020-01-05", "2020-12-06"]),
        (["31JAN2020", "1st Feb 65"], ["2020-01-31", "1965-02-01"]),
        (["01/2020", "12/2020"], ["2020-01-01", "2020-12-01"]),
        (["31-Jan-65", "15-Mar-72", "20-Jun-68"], ["1965-01-31", "1972-03-15", "1968-06-20"]),
        (["31/01/55", "15/03/60"], ["1955-01-31", "1960-03-15"]),
        (["31.01.40", "15.03.75", "29.02.00"], ["1940-01-31", "1975-03-15", "2000-02-29"]),
    ],
)
def test_months_and_two_digit_years_are_dates(read_column, cells, expected):
    assert read_column(cells).frame["a"].tolist() == pd.to_datetime(expected).tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["0.5", "1.5", "2.25", "3.1", "4.7", "about 3"], "holds numbers: line 7"),
        (["12%", "0.12"], "mixes units: line 3"),
        (["$5", "€5"], "mixes units: line 3"),
        (["0.5", "<0.1", "<0.2", "<0.3", "<0.1"], "numbers and bounds: line 3"),
        ([*map(str, range(30)), *(f"> {limit}" for limit in range(30))], "numbers and bounds: line 32"),
        (["2024-01-01 10:00 EST", "2024-07-01 10:00 EDT"], "mixes time zones: line 3"),
    ],
)
def test_incompatible_cells_raise_input_error(read_column, cells, message):
    with pytest.raises(gg.InputError, match=f"{message}.*nominal"):
        read_column(cells).table()
    assert read_column(cells).table(nominal="a").kinds[0] == "nominal"


@pytest.mark.parametrize("cells", [["1", "2", ">2"], ["192.168.100.101", "192.168.100.102"], ["+", "-", "-"]], ids=str)
def test_labels_that_resemble_numbers_stay_labels(read_column, cells):
    assert read_column(cells).frame["a"].tolist() == cells


def test_read_table_warns_once_and_records_the_notes(write_file):
    path = write_file("Report\n\ncity,n\nKöln,1\nBonn,2\nTotal,3\n".encode("cp1252"))
    with pytest.warns(DataWarning, match="windows-1252.*summary statistics in line 6") as caught:
        table = gg.read_table(path)
    assert [warning.filename for warning in caught] == [__file__]
    assert len(table.notes) == 3
    assert all(note in repr(table) for note in table.notes)


def test_notes_that_cannot_affect_the_result_raise_no_warning(write_file):
    with warnings.catch_warnings(action="error"):
        table = gg.read_table(write_file("Report\n\na,b\n1,-\n2,3\n"), ignore="b")
    assert table.notes == ("Left out the title in line 1.",)


@pytest.mark.parametrize(
    ("cells", "target", "expected"),
    [
        (["yes", "no", "yes", "no", "Yes"] * 4, None, "Column 'a' has both 'yes' and 'Yes'"),
        (["1", "2", "3", "refused"] * 4, None, "because it has 'refused' among its numbers"),
        ([f"{index / 2} kg" for index in range(30)], None, "Column 'a' is read as text"),
        ([f"remark{index}" for index in range(30)], "a", "The target 'a' is text that seldom repeats"),
    ],
)
def test_mistyped_column_gets_a_note_unless_nominal(read_column, cells, target, expected):
    assert expected in read_column(cells).table(target=target).notes[0]
    assert read_column(cells).table(target=target, nominal="a").notes == ()
