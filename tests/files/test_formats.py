"""ARFF, KEEL, Excel, Parquet, the samples, and real files."""

import datetime
import pickle
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gran_gpu as gg
from gran_gpu.data.files import read_sheet, write_columns
from gran_gpu.data.files.arff import read_arff

pytestmark = pytest.mark.filterwarnings("ignore::gran_gpu.errors.DataWarning")

ARFF = r"""% Weather, in brief
@RELATION 'it''s weather'
@attribute 'wind, km/h' REAL % measured
@attribute sky{ 'very sunny', "it's wet",
   NA}
@attribute	grade	{1,2,10}
@attribute day date "yyyy-MM-dd"

@data
1.5, 'very sunny', 10, 2024-01-01
% a remark
?,"it's wet",1,'2024-01-02' % another
3,	NA, ?, ?
4,'it\'s wet',2,2024-01-01
"""

# Rows, columns and missing cells.
REAL_FILES = {
    "house-votes-84.csv": (435, 17, 392),
    "vote.arff": (435, 17, 392),
    "SPECT.test": (187, 23, 0),
    "tic-tac-toe.csv": (958, 10, 0),
    "wine.csv": (178, 14, 0),
    "ionosphere.csv": (351, 35, 0),
    "sonar.csv": (208, 61, 0),
    "wdbc.data": (569, 32, 0),
    "messidor_features.arff": (1151, 20, 0),
    "winequality-red.csv": (1599, 12, 0),
    "winequality-white.csv": (4898, 12, 0),
    "magic04.data.gz": (19020, 11, 0),
    "segment.arff.gz": (2310, 20, 0),
    "spambase.arff.gz": (4601, 58, 0),
    "letter-recognition.data.gz": (20000, 17, 0),
    "shuttle.trn.gz": (43500, 10, 0),
    "shuttle.tst.gz": (14500, 10, 0),
    "Skin_NonSkin.txt.gz": (245057, 4, 0),
    "adult.data.gz": (32561, 15, 4262),
    "agaricus-lepiota.data.gz": (8124, 23, 2480),
    "credit-g.arff": (1000, 21, 0),
    "heart-c.arff": (303, 14, 7),
    "hepatitis.arff": (155, 20, 167),
    "soybean.arff": (683, 36, 2337),
    "automobile.dat": (159, 26, 0),
    "Raisin_Dataset.xlsx": (900, 8, 0),
    "1976-2020-president.csv.gz": (4287, 15, None),
    "goodbooks-books.csv.gz": (10000, 23, None),
}


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_keep_their_shape(data_dir, name):
    rows, columns, missing = REAL_FILES[name]
    table = gg.read_table(data_dir / name)
    assert table.shape == (rows, columns)
    assert missing in (None, np.isnan(table._values).sum())


def test_csv_and_arff_copies_are_equal(data_dir):
    text, arff = (gg.read_table(data_dir / name, target="class") for name in ("house-votes-84.csv", "vote.arff"))
    assert_array_equal(text._values, arff._values)
    assert_array_equal(text.y, arff.y)


@pytest.mark.parametrize("content", [ARFF.encode(), ARFF.replace("\n", "\r\n").encode("utf-16")], ids=["utf-8", "16"])
def test_arff_declarations_set_the_types(write_file, content):
    sheet = read_sheet(write_file(content, "weather.arff"))
    assert sheet.names == ("wind, km/h", "sky", "grade", "day")
    assert sheet.frame["sky"].tolist() == ["very sunny", "it's wet", "NA", "it's wet"]
    assert sheet.table().kinds == ("numeric", "nominal", "nominal", "numeric")
    assert_array_equal(sheet.table()._values[[0, 3]], [[1.5, np.nan, 3, 4], [0, 86400, np.nan, 0]])
    assert sheet.table(target="grade")._is_target_categorical


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4,'it", "four,'it", "must hold numbers: line 14 has 'four'"),
        (",2,2024", ",3,2024", "'grade' lists its values: line 14 has '3'"),
        (",2,2024-01-01", "", "Line 14 has 2 cells"),
        ("REAL", "relational", "Line 3 is"),
        ("@data", "", "no @data"),
        ("@data", "@data\n{0 1.5, 4 x}", "Line 10 must have the form"),
        ("2024-01-02", "02.01.2024", "declared as dates: line 12"),
        ("@data", "@inputs rain\n@data", "lists 'rain'"),
    ],
)
def test_malformed_arff_error_names_the_line(write_file, old, new, message):
    with pytest.raises(gg.InputError, match=message):
        gg.read_table(write_file(ARFF.replace(old, new)))


@given(st.lists(st.text("ab ,%'\"{}\\", min_size=1).map(lambda word: f"a{word}b"), min_size=1, unique=True), st.data())
def test_arff_quoted_words_are_unescaped(words, data):
    def quote(word):
        mark = data.draw(st.sampled_from("'\""))
        return mark + re.sub(rf"([\\{mark}])", r"\\\1", word) + mark

    head = f"@relation r\n@attribute {quote(words[0])} {{{', '.join(map(quote, words))}}}\n@attribute n real\n@data\n"
    grid = read_arff(head + "".join(f"{quote(word)}, 1\n" for word in words))
    assert (grid.headings, grid.levels) == ([words[0], "n"], {0: words})
    assert grid.get_cells(0).to_pylist() == words


def test_keel_declares_its_target(write_file):
    head = "@relation k\n@attribute y {0, 1}\n@attribute a integer[1, 9]\n@inputs a\n@outputs y\n@data\n"
    sheet = read_sheet(write_file(head + "0, 3\n1, <null>\n", "k.dat"))
    assert sheet.default_target == "y"
    assert_array_equal(sheet.table(target="y")._values, [[3, np.nan]])


def test_largest_sheet_is_read_unless_one_is_named(write_workbook):
    rows = [["Survey"], [], [None, "a", "day", "b"], [None, 1.234, datetime.date(2024, 1, 1), " x "], []]
    rows += [[None, "2.5", datetime.datetime(2024, 1, 1, 1), "x"], [None, "#DIV/0!", None, "?"]]
    path = write_workbook(Notes=[["note"], ["read me"]], Data=rows)
    sheet = read_sheet(path)
    assert "sheet 'Data', the largest of 2" in sheet.notes[0]
    assert sheet.names == ("a", "day", "b")
    assert_array_equal(sheet.table()._values, [[1.234, 2.5, np.nan], [0, 3600, np.nan], [0, 0, np.nan]])
    assert read_sheet(path, sheet="notes").names == read_sheet(path, sheet=0).names == ("note",)
    with pytest.raises(gg.InputError, match="the sheets are 'Notes', 'Data'"):
        read_sheet(path, sheet="other")


def test_workbook_numbers_ignore_the_decimal_mark(write_workbook):
    path = write_workbook(Data=[["a", "b"], [1.234, "0,5"], [2.345, "1.000,5"]])
    assert_array_equal(gg.read_table(path, decimal=",")._values, [[1.234, 2.345], [0.5, 1000.5]])


def test_parquet_keeps_its_types(tmp_path):
    grade = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    columns = {"code": ["007", "7"], "grade": grade, "tags": [["a"], ["a", "b"]], "y": [0, 1]}
    pd.DataFrame(columns, index=["r", "s"]).to_parquet(tmp_path / "t.parquet")
    table = gg.read_table(tmp_path / "t.parquet", target="last")
    assert table.kinds == ("identifier", "nominal", "numeric", "set")
    assert_array_equal(table._values[1:3], [[0, 1], [0, 1]])
    assert table.y.tolist() == [0, 1]


def test_sample_implies_its_target_and_needs_no_pandas():
    script = (
        "import sys, gran_gpu; sys.modules['pandas'] = sys.modules['pyarrow'] = None;"
        "table = gran_gpu.read_table('sample:wine'); print(table.shape, len(set(table.y)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "(178, 13) 3"


def test_sample_takes_another_target():
    table = gg.read_table("sample:wine", target="Alcohol")
    assert (table.y[0], table.names[-1], table.kinds[-1]) == (14.23, "cultivar", "nominal")


def test_long_integers_with_nulls_stay_distinct_in_parquet(tmp_path):
    pd.DataFrame({"a": pd.array([2**60, 2**60 + 1, None], "Int64")}).to_parquet(path := tmp_path / "t.parquet")
    assert gg.partition(gg.read_table(path, nominal="a")).labels.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(gg.read_table(path)._values[0], [0, 1, np.nan])


def test_arff_strings_stay_text_and_dates_follow_their_format(write_file):
    head = (
        "@relation r\n@attribute s string\n@attribute d date yyyyMMdd\n@attribute t date \"dd.MM.yy'T'HH:mm\"\n@data\n"
    )
    table = gg.read_table(write_file(head + "1.10,20240131,01.02.24T10:00\n1.1,20240201,01.02.24T10:01%comment\n"))
    assert table.kinds == ("nominal", "numeric", "numeric")
    assert_array_equal(table._values, [[1, 0], [0, 86400], [0, 60]])


def test_arff_two_digit_years_stay_together(write_file):
    sheet = read_sheet(write_file("@relation r\n@attribute d date dd-MM-yy\n@data\n31-01-65\n15-03-72\n"))
    assert sheet.frame["d"].dt.year.tolist() == [1965, 1972]


def test_sparse_arff_omits_zeros_and_has_weights(write_file):
    head = "@relation r\n@attribute a real\n@attribute b {no,'y, es'}\n@attribute c real\n@data\n"
    sheet = read_sheet(write_file(head + "{1 'y, es', 2 ?}, {5}\n{}\n{0 1.5} {0.5}\n2,no,3,{2}\n"))
    assert sheet.frame["b"].tolist() == ["y, es", "no", "no", "no"]
    assert_array_equal(sheet.frame[["a", "c"]].T, [[0, 0, 1.5, 2], [np.nan, 0, 0, 3]])
    assert sheet.table().weights.tolist() == [5, 1, 0.5, 2]


@pytest.mark.parametrize(
    ("roles", "target", "attributes"),
    [("@inputs a, c\n@outputs d", "d", ["a", "c"]), ("@outputs b, c", "b", ["a", "d"]), ("@input a", None, ["a"])],
)
def test_only_keel_inputs_are_attributes(write_file, roles, target, attributes):
    head = "@relation k\n" + "".join(f"@attribute {name} real\n" for name in "abcd")
    sheet = read_sheet(write_file(f"{head}{roles}\n@data\n1,2,3,4\n5,6,7,8\n"))
    table = sheet.table(target=sheet.default_target)
    assert sheet.default_target == target
    assert [name for name, kind in zip(table.names, table.kinds, strict=True) if kind == "numeric"] == attributes


@pytest.mark.parametrize(
    ("declarations", "target", "kinds"),
    [
        ("0 1\t1 2 3\t1 2 3\nclass\t\t", "same", ("nominal", "nominal")),
        ("d\tc\tcontinuous\nc\tm", "same", ("identifier", "numeric")),
        ("d\td\tc\n\t\t", None, ("nominal", "nominal", "numeric")),
    ],
)
def test_orange_type_and_role_lines_are_header(write_file, declarations, target, kinds):
    sheet = read_sheet(write_file(f"same\tleft\tright\n{declarations}\n1\t1\t1\n0\t1\t2\n0\t3\t2\n", "data.tab"))
    table = sheet.table(target=sheet.default_target)
    assert (len(table), sheet.default_target, table.kinds) == (3, target, kinds)


def test_merged_cells_have_the_merged_value(write_workbook):
    rows = [["Report"], ["region", "a", "b"], ["North", 1, 2], [None, 3], ["South", 5, 6], [None, 7, 8]]
    frame = read_sheet(write_workbook(["A1:C1", "A3:A4", "A5:A6", "B4:C4"], Data=rows)).frame
    assert frame.to_dict("list") == {"region": ["North"] * 2 + ["South"] * 2, "a": [1, 3, 5, 7], "b": [2, 3, 6, 8]}


def test_formula_without_saved_result_raises_input_error(write_workbook):
    path = write_workbook(Data=[["a", "double"], [1, "=A2*2"], [2, "=A3*2"]])
    with pytest.raises(gg.InputError, match=r"'double' has a formula with no saved result: row 2.*ignore"):
        gg.read_table(path)
    assert gg.read_table(path, ignore="double").shape == (2, 1)


def test_distant_stray_cell_does_not_allocate_the_rectangle(write_workbook):
    book = openpyxl.load_workbook(path := write_workbook(Data=[["a", "b"], [1, 2], [3, 4]]))
    book.active["XFD1048576"] = "stray"
    book.save(path)
    sheet = read_sheet(path)
    assert sheet.frame.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert sheet.notes == ("Left out the footnotes in row 1048576.",)


@pytest.mark.parametrize(("result", "expected"), [("<v>4</v>", 4), ("<v>0</v>", None)])
def test_saved_formula_result_is_read_unless_it_is_a_placeholder(write_workbook, tmp_path, result, expected):
    with zipfile.ZipFile(write_workbook(Data=[["a", "double"], [2, "=A2*2"]])) as source:
        members = {name: re.sub(rb"<v ?/>", result.encode(), source.read(name)) for name in source.namelist()}
    with zipfile.ZipFile(path := tmp_path / "saved.xlsx", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    sheet = read_sheet(path)
    assert (None if sheet.ambiguities else sheet.frame["double"][0]) == expected


def test_xls_has_its_merged_cells_and_dates():
    sheet = read_sheet(Path(__file__).with_name("merged.xls.gz"))
    assert "sheet 'Data', the largest of 2" in sheet.notes[0]
    assert sheet.frame[["region", "n"]].to_numpy().tolist() == [["North", 1.5], ["North", 2], ["South", 3]]
    assert sheet.frame["day"].tolist() == [datetime.datetime(2024, 1, day) for day in (1, 2, 3)]


def write_xlsb(path, rows, last_row_index):
    """Write one sheet of numbers. Each record is its type, its length and its content."""

    def pack_record(record_type, content=b""):
        prefix = [record_type] if record_type < 128 else [128 | record_type % 128, record_type // 128]
        return bytes([*prefix, len(content)]) + content

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = pack_record(0x94, struct.pack("<4I", 0, last_row_index, 0, len(rows[0]) - 1)) + pack_record(0x91)
    for row_index, row in enumerate(rows):
        sheet += pack_record(0, struct.pack("<I", row_index))
        sheet += b"".join(pack_record(5, struct.pack("<IId", index, 0, value)) for index, value in enumerate(row))
    book = pack_record(0x9C, bytes(8) + pack_text("r") + pack_text("Data")) + pack_record(0x90) + pack_record(0x84)
    relationship = '<Relationships><Relationship Id="{}" Type="{}" Target="{}"/></Relationships>'
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", relationship.format("r", f"{namespace}/officeDocument", "xl/workbook.bin"))
        sheet_relationship = relationship.format("r", f"{namespace}/worksheet", "worksheets/sheet1.bin")
        archive.writestr("xl/_rels/workbook.bin.rels", sheet_relationship)
        archive.writestr("xl/workbook.bin", book)
        archive.writestr("xl/worksheets/sheet1.bin", sheet + pack_record(0x92) + pack_record(0x82))
    return path


def test_xlsb_is_read_within_the_cell_limit(tmp_path):
    rows = [[1.5, 2], [3, 4]]
    assert read_sheet(write_xlsb(tmp_path / "small.xlsb", rows, 1)).frame.to_numpy().tolist() == rows
    with pytest.raises(gg.TooLargeError, match="cells, but the limit"):
        read_sheet(write_xlsb(tmp_path / "large.xlsb", rows, 10**8))


def write_ods(path, rows):
    table = f'<table:table table:name="s">{rows}</table:table>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:document-content>{table}</office:document-content>")
    return path


def format_ods_row(cell_attributes, repeats=1, tail=""):
    cell = f'<table:table-cell office:value-type="float" office:value="2.5" {cell_attributes}/>'
    return f'<table:table-row table:number-rows-repeated="{repeats}">{cell}{tail}</table:table-row>'


def test_ods_repeats_and_merges_are_expanded(tmp_path):
    padding = '<table:table-cell table:number-columns-repeated="16000"/>'
    rows = format_ods_row('table:number-columns-repeated="2"', 2, padding)
    rows += format_ods_row('table:number-columns-spanned="2"', 1, "<table:covered-table-cell/>")
    rows += f'<table:table-row table:number-rows-repeated="1000000">{padding}</table:table-row>'
    assert read_sheet(write_ods(tmp_path / "small.ods", rows)).frame.to_numpy().tolist() == [[2.5, 2.5]] * 3


def test_ods_repeats_count_against_the_limit(tmp_path):
    with pytest.raises(gg.TooLargeError, match="90,000,000 cells"):
        read_sheet(write_ods(tmp_path / "large.ods", format_ods_row('table:number-columns-repeated="90"', 10**6)))


def test_int96_timestamps_keep_their_dates(tmp_path):
    dates = [datetime.datetime(2024, 1, 1), datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)]
    pq.write_table(pa.table({"date": dates}), path := tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert read_sheet(path).frame["date"].tolist() == dates
    assert gg.read_table(path)._values[0].tolist() == [(date - dates[2]).total_seconds() for date in dates]


def test_parquet_value_beyond_python_range_raises_input_error(tmp_path):
    column = pa.array([{"time": 2**62}], pa.struct({"time": pa.timestamp("us")}))
    pq.write_table(pa.table({"nested": column}), path := tmp_path / "t.parquet")
    with pytest.raises(gg.InputError, match="unsupported value"):
        read_sheet(path)


def test_decoded_parquet_size_counts_against_the_limit(tmp_path, monkeypatch):
    column = pa.DictionaryArray.from_arrays(np.zeros(200_000, np.int32), ["x" * 50_000])
    pq.write_table(pa.table({"text": column}), path := tmp_path / "t.parquet", store_schema=False)
    monkeypatch.setattr("gran_gpu.data.files.source.MAX_BYTES", 10**7)
    with pytest.raises(gg.TooLargeError, match="limit is 10,000,000"):
        read_sheet(path)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_sheet_can_be_pickled(write_file, tmp_path, suffix):
    write_columns(path := tmp_path / f"t{suffix}", read_sheet(write_file("a,b\n007,x\n1.5,y\n")), [0, 1])
    sheet = pickle.loads(pickle.dumps(read_sheet(path)))
    write_columns(tmp_path / "out.csv", sheet, [0, 1])
    assert (sheet.table().shape, (tmp_path / "out.csv").read_text()) == ((2, 2), "a,b\n007,x\n1.5,y\n")
