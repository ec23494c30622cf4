"""Saving columns and matrices."""

import csv
import datetime
import gzip
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gran_gpu as gg
from gran_gpu.data.files import (
    TABLE_SUFFIXES,
    read_matrix,
    read_sheet,
    validate_output_path,
    write_atomically,
    write_columns,
    write_matrix,
)

pytestmark = pytest.mark.filterwarnings("ignore::gran_gpu.errors.DataWarning")

ORIGINAL = 'code,=note,size,cluster\n007,=1+1,1.50,a\n010,"<b>, $x$",?,b\n'


def test_csv_keeps_the_original_cells(write_file, tmp_path):
    sheet = read_sheet(write_file(ORIGINAL))
    write_columns(tmp_path / "all.csv", sheet, range(4))
    assert (tmp_path / "all.csv").read_text() == ORIGINAL.replace("=", "'=")
    write_columns(tmp_path / "some.TSV.gz", sheet, ["cluster", 0], added={"cluster": np.array([1, 0])})
    assert (
        gzip.decompress((tmp_path / "some.TSV.gz").read_bytes()) == b"cluster\tcode\tcluster_2\na\t007\t1\nb\t010\t0\n"
    )


def test_decimal_commas_keep_their_semicolons(write_file, tmp_path):
    write_columns(tmp_path / "out.csv", read_sheet(write_file("a;b\n1,5;x\n")), [0, 1])
    assert (tmp_path / "out.csv").read_text() == "a;b\n1,5;x\n"


def test_text_stays_text_in_a_spreadsheet(write_file, tmp_path):
    write_columns(tmp_path / "out.xlsx", read_sheet(write_file(ORIGINAL)), range(3), added={"n": [4, 5]})
    rows = [
        [(cell.value, cell.data_type) for cell in row] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active
    ]
    assert rows[0][1] == ("=note", "s")
    assert rows[1] == [("007", "s"), ("=1+1", "s"), (1.5, "n"), (4, "n")]


def test_parquet_keeps_codes(write_file, tmp_path):
    write_columns(tmp_path / "out.parquet", read_sheet(write_file(ORIGINAL)), range(3))
    assert pd.read_parquet(tmp_path / "out.parquet").iloc[0].tolist() == ["007", "=1+1", 1.5]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("origin", ["text", "excel", "parquet", "sample"])
def test_round_trip_gives_the_same_table(write_file, write_workbook, tmp_path, origin, suffix):
    frame = pd.DataFrame({"a": [1.5, None], "day": pd.to_datetime(["2024-01-01", "2024-03-01"]), "s": [["x"], ["y"]]})
    path = {
        "text": lambda: write_file(frame.to_csv(index=False)),
        "excel": lambda: write_workbook(Data=[["a", "b", "c"], [1, "007", True], [2.5, "x", False]]),
        "parquet": lambda: write_file(frame.to_parquet(), "in.parquet"),
        "sample": lambda: "sample:wine",
    }[origin]()
    sheet = read_sheet(path)
    write_columns(tmp_path / f"out{suffix}", sheet, sheet.names)
    before, after = sheet.table(), gg.read_table(tmp_path / f"out{suffix}")
    assert (after.names, after.kinds) == (before.names, before.kinds)
    assert_array_equal(after._values, before._values)


def test_invalid_output_paths_raise_input_error(write_file, tmp_path):
    source = write_file(ORIGINAL)
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    (tmp_path / "directory.csv").mkdir()
    cases = dict.fromkeys(["data.csv", "soft.csv", "hard.csv"], "is the input file")
    for name, message in (
        cases | {"no/a.csv": "does not exist", "a.doc": "suffix", "directory.csv": "is a directory"}
    ).items():
        with pytest.raises(gg.InputError, match=message):
            validate_output_path(tmp_path / name, source)
    with pytest.raises(gg.InputError, match="is the input file"):
        write_columns(source, read_sheet(source), [0])
    assert source.read_text() == ORIGINAL


def test_write_is_atomic(write_file, tmp_path):
    path = write_file("old")

    def interrupt_write():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt_write()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    path.chmod(0o600)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("new", 0o600, [path])


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("1,0.5\n0.25,1\n", None),
        ("1;0,5\n0,25;1\n", None),
        ("Similarities\n\n1 0.5\n0.25 1\n", None),
        ("a,b\n1,0.5\n0.25,1\n", ["a", "b"]),
        ("a,1,0.5\nb,0.25,1\n", ["a", "b"]),
        (",a,b\na,1,0.5\nb,0.25,1\n", ["a", "b"]),
        ("who,a,b\na,1,0.5\nb,0.25,1\n", ["a", "b"]),
        ('"a" "b"\n"a" 1 0.5\n"b" 0.25 1\n', ["a", "b"]),
        (",007,1\n007,1,0.5\n1,0.25,1\n", ["007", "1"]),
        ("id,7,8\n7,1,0.5\n8,0.25,1\n", ["7", "8"]),
        (",b,a\na,0.5,1\nb,1,0.25\n", ["a", "b"]),
        (",X2,New.York\nNew York,0.5,1\n2,1,0.25\n", ["New York", "2"]),
        (",V1,V2\na,1,0.5\nb,0.25,1\n", ["a", "b"]),
        (",V2,V1\n1,0.5,1\n2,1,0.25\n", ["1", "2"]),
        ("0,1\n1,0.5\n0.25,1\n", ["0", "1"]),
    ],
)
def test_matrix_labels_are_found_and_aligned(write_file, text, labels):
    matrix, actual_labels = read_matrix(write_file(text))
    assert (matrix.tolist(), actual_labels) == ([[1, 0.5], [0.25, 1]], labels)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0.5,0.2\n0.5,1,0.1\n", "2 rows and 3 columns"),
        ("1,0,0\n0,1,0\n", "2 rows and 3 columns"),
        ("1,0.5\n0.5,1\n0.2,0.1\n", "3 rows and 2 columns"),
        ("1,0.5\n0.5,x\n", "line 2 has 'x'"),
        ("1,0.5\n,1\n", "Line 2 has no value in column 0"),
        (",a,B1,C1\nc,0.1,0.5,1\nb,0.8,1,0.5\na,1,0.8,0.1\n", "row 'c' has no column"),
    ],
)
def test_malformed_matrix_raises_input_error(write_file, text, message):
    with pytest.raises(gg.InputError, match=message):
        read_matrix(write_file(text))


def test_malformed_npy_raises_input_error(write_file, tmp_path):
    path = tmp_path / "m.npy"
    for array in (np.ones((2, 3)), np.array([[None]]), np.array([["a"]])):
        np.save(path, array)
        with pytest.raises(gg.InputError, match="of numbers"):
            read_matrix(path)
    np.save(path, np.eye(9))
    for content in (path.read_bytes()[:-8], b"\x93"):
        with pytest.raises(gg.InputError, match="truncated"):
            read_matrix(write_file(content, "cut.npy"))


@pytest.mark.parametrize("suffix", [".npy", ".csv", ".tsv.gz", ".xlsx"])
@pytest.mark.parametrize("labels", [None, ["1", "b, c", "=d"]])
def test_matrix_round_trip_is_exact(tmp_path, suffix, labels):
    matrix = np.random.default_rng(0).random((3, 3))
    write_matrix(tmp_path / f"m{suffix}", matrix, labels, source=None)
    actual, names = read_matrix(tmp_path / f"m{suffix}")
    assert_array_equal(actual, matrix)
    assert names == (None if suffix == ".npy" else labels)


def test_matrix_labels_must_match_its_size(tmp_path):
    with pytest.raises(gg.InputError, match="labels has length 1, but the matrix has 2 rows"):
        write_matrix(tmp_path / "m.csv", np.eye(2), ["a"], source=None)


def test_permuted_matrix_with_r_names_is_aligned(write_file):
    text = ",New.York,Boston,Salem\nSalem,0.1,0.5,1\nBoston,0.8,1,0.5\nNew York,1,0.8,0.1\n"
    matrix, labels = read_matrix(write_file(text))
    assert labels == ["Salem", "Boston", "New York"]
    assert matrix.tolist() == [[1, 0.5, 0.1], [0.5, 1, 0.8], [0.1, 0.8, 1]]


def read_stored_column(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).iloc[:, 0].tolist()
    return [row[0] for row in openpyxl.load_workbook(path).active.values][1:]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
@pytest.mark.parametrize(
    "cells",
    [
        ["1.10", "1.1", "12E4"],
        ["1.10", "1.2"],
        ["(1)", "(2)"],
        ["192.168.100.101", "192.168.100.102"],
        ["1234567890123456", "1"],
        ["31-Jan-65", "15-Mar-72"],
        ["2020-01", "2020-02"],
        ["2020M01", "2020M02"],
        ["5%", "7%"],
    ],
    ids=str,
)
def test_cells_that_may_be_codes_stay_text(write_file, tmp_path, cells, suffix):
    sheet = read_sheet(write_file("code,n\n" + "".join(f"{cell},1\n" for cell in cells)))
    write_columns(path := tmp_path / f"out{suffix}", sheet, ["code"])
    assert read_stored_column(path) == cells


def test_nominal_columns_stay_text(write_file, tmp_path):
    write_columns(path := tmp_path / "out.xlsx", read_sheet(write_file("code\n1.10\n1.20\n")), [0], nominal="code")
    assert read_stored_column(path) == ["1.10", "1.20"]


def test_dates_before_excel_calendar_are_iso_text(write_file, tmp_path):
    sheet = read_sheet(write_file("born\n1850-03-01\n1899-12-31\n1900-02-28\n1950-02-28\n"))
    write_columns(path := tmp_path / "out.xlsx", sheet, [0])
    assert read_stored_column(path) == ["1850-03-01", "1899-12-31", "1900-02-28", datetime.datetime(1950, 2, 28)]
    assert read_sheet(path).frame["born"].tolist() == sheet.frame["born"].tolist()


def test_csv_escapes_formulas_reversibly(write_file, tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+a", "-2+3", "--A1", "'=1", "-3", "+", "--", "'tis"]
    pd.DataFrame({"text": cells}).to_parquet(source := tmp_path / "in.parquet")
    write_columns(path := tmp_path / "out.csv", read_sheet(source), [0])
    assert path.read_text().split()[1:] == [f"'{cell}" for cell in cells[:6]] + cells[6:]
    assert read_sheet(path, header=True).frame["text"].tolist() == cells


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize("row_count", [2, 2000])
def test_failed_workbook_write_gives_one_message(tmp_path, row_count):
    script = f"""
import resource, openpyxl, gran_gpu as gg
from gran_gpu.data.files.writing import write_arrays
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    write_arrays({str(tmp_path / "out.xlsx")!r}, ".xlsx", ["a"], [list(range({row_count}))])
except gg.InputError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True, check=True)
    assert (result.stderr, list(tmp_path.iterdir())) == ("", [])
    assert "out.xlsx: File too large" in result.stdout


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
@pytest.mark.parametrize("seed", range(8))
def test_random_table_round_trip_keeps_every_cell(tmp_path, seed, suffix):
    rng, row_count = np.random.default_rng(seed), 25
    fragments = [*"abé雪 ,;\t\"'=+-@\n\x1b|", "_x0041_", "1+1"]
    texts = [rng.choice([*"=+-@'\"z"]) + "".join(rng.choice(fragments, 4)) + "z" for _ in range(row_count)]
    codes = ["1.10", "1.1", "007", "12E4", "(1)", "192.168.100.101", "+49", "1e5", "1,5", "12345678901234567890"]
    expected = {
        "text": texts,
        "code": rng.choice(rng.choice(codes, 3), row_count).tolist(),
        "date": [datetime.date.fromordinal(day) for day in rng.integers(600_000, 800_000, row_count)],
        "real": (rng.normal(size=row_count) * 10.0 ** rng.integers(-20, 12, row_count)).tolist(),
        "integer": rng.integers(-(10**9), 10**9, row_count).tolist(),
    }
    with (source := tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([expected, *zip(*expected.values(), strict=True)])
    sheet = read_sheet(source)
    write_columns(path := tmp_path / f"out{suffix}", sheet, sheet.names)
    copy = read_sheet(path)
    assert copy.frame["text"].tolist() == sheet.frame["text"].tolist()
    assert sheet.frame["text"].tolist() == [re.sub(r"^'(?='*\s*[=+\-@])", "", text) for text in texts]
    assert copy.frame["date"].dt.date.tolist() == expected["date"]
    assert copy.frame[["real", "integer"]].to_dict("list") == {name: expected[name] for name in ("real", "integer")}
    write_columns(tmp_path / "codes.tsv", copy, ["code"])
    assert (tmp_path / "codes.tsv").read_text().replace('"', "").split()[1:] == expected["code"]
