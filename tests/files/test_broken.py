"""Malformed and oversized files raise InputError."""

import gzip
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gran_gpu as gg
from gran_gpu.data.files import source

MALFORMED_FILES = {
    "empty": (b"", "empty"),
    "blank": (b" \n,,\n", "no rows"),
    "names only": (b"a,b\n", "no rows of data"),
    "short row": (b"a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "Line 4 has 2 cells, but the table has 3"),
    "long row": (b"a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells, but the table has 2"),
    "short first row": (b"1,2\n3,4,5\n6,7,8\n9,1,2\n", "Line 1 has 2 cells"),
    "truncated": (b"a,b,c\n1,2,3\n4,5", "Line 3.*truncated"),
    "open quote": (b'a,b\n1,"x\ny"\n2,"z\nw\n', "Line 4 opens a quote"),
    "repeated names": (b"a,b, a\n1,2,3\n", "Columns 0 and 2.*'a'"),
    "joined files": (b"a,b\n" + b"1,2\n" * 9 + b"a,b\n3,4\n", "Line 11 repeats the header"),
    "a name too few": (b"a,b\n1.5,2,3\n2.5,2,3\n", "Line 2 has 3 cells"),
    "units": (b"a,b\ncm,kg\n1,2\n3,4\n5,6\n7,8\n9,1\n", "Line 2.*units"),
    "web page": (b'<!DOCTYPE html>\n<html lang="en">\n<p>Sign in</p>\n', "web page"),
    "binary": (np.random.default_rng(0).bytes(2000), "binary"),
    "utf-16 without its mark": ("a,b\n1,2\n".encode("utf-16-le"), "encoding"),
    "truncated gzip": (gzip.compress(b"a,b\n1,2\n" * 50, mtime=0)[:-9], "gzip file is truncated"),
    "truncated Parquet": (pd.DataFrame({"a": [1]}).to_parquet()[:-20], "Parquet file is truncated"),
}


@pytest.mark.parametrize("case", MALFORMED_FILES)
def test_malformed_file_error_names_the_cause(write_file, case):
    content, message = MALFORMED_FILES[case]
    with pytest.raises(gg.InputError, match=rf"data\.csv: .*{message}"):
        gg.read_table(write_file(content))


def test_json_is_not_split_at_its_commas(write_file):
    with pytest.raises(gg.InputError, match="JSON, which is not read"):
        gg.read_table(write_file('[{"a": 1, "b": 2}, {"a": 3, "b": 4}]', "data.json"))


def test_truncated_workbook_raises_input_error(write_file, write_workbook):
    with pytest.raises(gg.InputError, match="truncated"):
        gg.read_table(write_file(write_workbook(Data=[["a"], [1]]).read_bytes()[:-100], "cut.xlsx"))


@pytest.mark.parametrize(
    "option",
    [{"header": 0}, {"decimal": ";"}, {"separator": "::"}, {"encoding": "klingon"}, {"sheet": "a"}, {"target": "z"}],
    ids=str,
)
def test_invalid_option_is_named_in_the_error(write_file, option):
    with pytest.raises(gg.InputError, match=f"{next(iter(option))} (is|names)"):
        gg.read_table(write_file("a,b\n1,2\n"), **option)


def test_path_that_is_no_file_raises_input_error(tmp_path):
    for path, message in [(tmp_path / "no.csv", "no such file"), (tmp_path, "regular"), (io.StringIO(), "StringIO")]:
        with pytest.raises(gg.InputError, match=message):
            gg.read_table(path)


def test_gzip_bomb_is_rejected_before_allocation(write_file):
    gg.read_table(write_file("a\n1\n"))  # so that imports are not counted
    path = write_file(gzip.compress(b"0," * (1 << 20)) * 2000, "bomb.csv.gz")
    tracemalloc.start()
    try:
        with pytest.raises(gg.TooLargeError, match="or more bytes, but the limit"):
            gg.read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("limit", "noun"), [("MAX_BYTES", "bytes"), ("MAX_CELLS", "cells"), ("MAX_COLUMNS", "columns")]
)
@pytest.mark.parametrize("parquet", [False, True])
def test_each_limit_raises_too_large_error(write_file, monkeypatch, limit, noun, parquet):
    frame = pd.DataFrame([[1, 2, 3]], columns=list("abc"))
    monkeypatch.setattr(source, limit, 2)
    with pytest.raises(gg.TooLargeError, match=f"{noun}, but the limit is 2"):
        gg.read_table(write_file(frame.to_parquet() if parquet else frame.to_csv(index=False)))
