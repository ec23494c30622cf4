"""Delimited text, as people save it."""

import csv
import gzip
import io
import unicodedata

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gran_gpu as gg
from gran_gpu.data.files import columns, read_sheet, syntax, write_columns
from gran_gpu.data.files.delimited import split_text
from gran_gpu.data.files.source import ReadOptions
from tests.data.probabilities import get_probabilities

pytestmark = pytest.mark.filterwarnings("ignore::gran_gpu.errors.DataWarning")

CLEAN = "Größe,n,city,Class\n1.5,3,Zürich,yes\n2.25,,Köln,no\n0.5,-7,Zürich,no\n1200.5,4,Köln,yes\n"
SEMICOLONS = CLEAN.replace(",", ";")
LINES = CLEAN.splitlines()
reuses_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)

FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "semicolons": SEMICOLONS,
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",,", ",?,").replace(",", "   ").replace("\n", " \n  "),
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas, spaces": CLEAN.replace(",,", ",?,").replace(",", " ").replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "currency": CLEAN.replace("1200.5", '"$1,200.50"'),
    "typographic minus": CLEAN.replace("-7", "−7"),
    "accountants' minus": CLEAN.replace("-7", "(7)"),
    "question mark": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ", NA ,"),
    "padded": CLEAN.replace(",", " ,\xa0"),
    "padded quotes": "\n".join(", ".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
    "empty rows": "\n" + CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
    "title": "Survey 2024\n" + CLEAN,
    "padded title": "Survey,,,\nSaved:,2024-01-31,,\n,,,\n" + CLEAN,
    "comments": "# made by me, at home\n# twice\n" + CLEAN,
    "group names": "Body,,Place,\n" + CLEAN,
    "margins": "".join(f",{line},\n" for line in LINES),
    "trailing separators on data only": CLEAN.replace("yes", "yes,").replace("no", "no,"),
    "totals": CLEAN + "1204.75,0,Total,\n",
    "totals with dashes": CLEAN + "1204.75,-,Total,-\n",
    "units": CLEAN.replace("Class\n", "Class\ncm,pieces,,-\n"),
    "units in brackets": CLEAN.replace("Class\n", "Class\n[cm],[pieces],[name],[yes/no]\n"),
    "notes": CLEAN + "\nAccounts report\nAll rights reserved\n",
    "totals and a padded note": CLEAN + "1204.75,0,Total,\nSource: a survey,,,\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_format_variant_gives_the_same_table(write_file, form):
    table = gg.read_table(write_file(FORMS[form]), target="CLASS")
    assert table.names == ("Größe", "n", "city")
    assert table.kinds == ("numeric", "numeric", "nominal")
    assert_array_equal(table._values, [[1.5, 2.25, 0.5, 1200.5], [3, np.nan, -7, 4], [1, 0, 1, 0]])
    assert table.y.tolist() == ["yes", "no", "no", "yes"]


@pytest.mark.parametrize("corner", [",", "Unnamed: 0,", ""], ids=["pandas", "pandas twice", "R"])
def test_saved_index_is_an_identifier(write_file, corner):
    path = write_file(corner + LINES[0] + "\n" + "".join(f"{index},{line}\n" for index, line in enumerate(LINES[1:])))
    table = gg.read_table(path, target="last")
    assert [table.names[index] for index in table._get_attribute_indices()] == ["Größe", "n", "city"]
    assert read_sheet(path).get_target_name("first") == "Größe"


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        ("1,2,3\n4,5,6\n", ("x0", "x1", "x2"), 2),
        ("a,b\n1,2\n", ("a", "b"), 1),
        ("y,n\nn,y\ny,n\n", ("x0", "x1"), 3),
        ("sky,play\nsun,no\nsun,no\nrain,yes\n", ("sky", "play"), 3),
        ("0,1,2\n0.5,0.1,0.2\n0.3,0.4,0.6\n", ("0", "1", "2"), 2),
        ("country,2019,2020,2021\nPeru,1.5,2,3\nChad,2.5,1,2\n", ("country", "2019", "2020", "2021"), 2),
        ("country,2015,2020\nPeru,1.5,2\nChad,2.5,1\n", ("country", "2015", "2020"), 2),
        ("country,2019,2020\nA,1500,1600\nB,2100,2200\n", ("country", "2019", "2020"), 2),
        ("country,2021,2020\nA,1500,1990\n", ("country", "2021", "2020"), 1),
        ("shop,2020-01,2020-02\nA,15,16\nB,21,22\n", ("shop", "2020-01", "2020-02"), 2),
        ("Peru,1990,2020\nChad,1991,2001\nMali,1960,1999\n", ("x0", "x1", "x2"), 3),
        ("My title\n1,5,3\n4,5,6\n", ("x0", "x1", "x2"), 2),
        ("a,,\na,2,3\nb,4,1\n", ("x0", "x1", "x2"), 3),
        ("a,,c\n1,2,3\n", ("a", "x1", "c"), 1),
        ("city\nNew York\nRome\nRome\n", ("city",), 3),
        ("1,5;2,5\n3,5;0,5\n", ("x0", "x1"), 2),
    ],
)
def test_header_and_separator_are_inferred(write_file, text, names, row_count):
    sheet = read_sheet(write_file(text))
    assert (sheet.names, len(sheet.frame)) == (names, row_count)


@pytest.mark.parametrize(
    ("text", "message", "option", "first_column"),
    [
        ("a;b\n1,234;x\n5,678;x\n", "line 2 has '1,234'.*decimal=", {"decimal": ","}, [1.234, 5.678]),
        ("a;b\n1,234;x\n5,678;x\n", "decimal=", {"decimal": "."}, [1234, 5678]),
        ("a;b\n1.234;0,5\n5.678;1,5\n", "line 2 has '1.234'.*decimal=", {"decimal": ","}, [1234, 5678]),
        ("a;b\n1.000;0,5\n5.000;1,5\n", "line 2 has '1.000'.*decimal=", {"decimal": ","}, [1000, 5000]),
        ('a,b\n0.5,"1,2"\n1.5,"2,4"\n', "'b'.*line 2.*nominal", {"nominal": "b"}, [0.5, 1.5]),
        ("5,x,1\n1,2,3\n4,5,6\n", "Line 1.*header=False", {"header": True}, [1, 4]),
        ("a,b\n01/02/2024,1\n03/04/2024,2\n", "day or the month: line 2.*nominal", {"nominal": "a"}, [0, 1]),
        ("a,b\n1,inf\n2,3\n", "finite.*line 2.*ignore", {"ignore": "b"}, [1, 2]),
        ("price\n1,5\n2,25\n3,75\n", "'1,5'.*decimal=','", {"decimal": ","}, [1.5, 2.25, 3.75]),
        ("price\n1,5\n2\n3,75\n", "'1,5'.*decimal=','", {"decimal": ","}, [1.5, 2, 3.75]),
        ("a,b,c\nx,n.d.,n.d.\ny,1,2\ny,3,4\nz,5,6\n", "Line 2.*missing", {"missing": "n.d."}, [0, 1, 1, 2]),
        ("c,2019,2020\nA,1950,2001\nB,2010,1980\n", "Line 1.*header=True", {"header": True}, [0, 1]),
        ("a:b\n1:2\n3:4\n", None, {"separator": ":"}, [1, 3]),
    ],
)
def test_option_resolves_ambiguous_input(write_file, text, message, option, first_column):
    if message:
        with pytest.raises(gg.InputError, match=message):
            gg.read_table(write_file(text))
    assert_array_equal(gg.read_table(write_file(text), **option)._values[0], first_column)


def test_encoding_parameter_overrides_detection(write_file):
    path = write_file("город,n\nа,1\n".encode("cp1251"))
    assert read_sheet(path, encoding="cp1251").names == ("город", "n")
    with pytest.raises(gg.InputError, match="Line 1 is not utf-8"):
        read_sheet(path, encoding="utf-8")


def test_invalid_number_error_names_its_line(write_file):
    path = write_file("a,b\n\n" + "".join(f"{index}.5,x\n" for index in range(30)) + "about 3,x\n")
    with pytest.raises(gg.InputError, match="'a' holds numbers: line 33 has 'about 3'"):
        gg.read_table(path)
    assert gg.read_table(path, nominal="a").kinds == ("nominal", "nominal")


@pytest.mark.parametrize(
    "days",
    [
        ("2024-01-31", "2024-02-02"),
        ("2024-01-31T01:00+01:00", "2024-02-02 00:00:00"),
        ("2024/01/31", "2024/02/02"),
        ("31/01/2024", "02/02/2024"),
        ("1/31/2024", "2/2/2024"),
        ("01.02.2024", "03.02.2024"),
        ("31 Jan 2024", "2 Feb 2024"),
        ("31 January 2024", "2 February 2024"),
        ("31-Jan-24", "2-Feb-24"),
        ("31.01.24", "02.02.24"),
        ('"Jan 31, 2024"', '"February 2, 2024"'),
        ("2024-01-31 10:00:00 UTC", "2024-02-02 10:00:00 UTC"),
        ("2024-01-31 10:00 EST", "2024-02-02 10:00 EST"),
        ('"Wed, 31 Jan 2024 10:00:00 GMT"', '"Fri, 02 Feb 2024 10:00:00 GMT"'),
        ("31-DEC-99", "02-JAN-00"),
        ("1650-01-31", "1650-02-02"),
        ("1/31/2024 1:05 PM", "2/2/2024 13:05:00"),
        ("1/31/2024", "2/2/2024 12:00:00 am"),
    ],
)
def test_dates_are_numeric(write_file, days):
    table = gg.read_table(write_file(f"day,n\n{days[0]},1\n?,1\n{days[1]},2\n"))
    assert_array_equal(table._values[0], [0, np.nan, 2 * 86400])


@pytest.mark.parametrize("times", [("9:30", "12:15"), ("09:30:10", "12:15:10"), ("9:30 AM", "12:15 PM")])
def test_times_are_numeric(write_file, times):
    table = gg.read_table(write_file(f"time,n\n{times[0]},1\n?,1\n{times[1]},2\n"))
    assert_array_equal(table._values[0], [0, np.nan, 165 * 60])


def test_mixed_time_formats_raise_input_error(write_file):
    with pytest.raises(gg.InputError, match="'lap' holds times: line 3 has '1:02:03'"):
        gg.read_table(write_file("lap,n\n59:30,1\n1:02:03,2\n"))


def test_repeated_label_is_not_a_summary_row(write_file):
    assert len(gg.read_table(write_file("rating,a\n" + "Good,1\nAverage,2\n" * 9))) == 18


def test_truncated_row_is_not_a_footnote(write_file):
    with pytest.raises(gg.InputError, match=r"Line 5 has 1 cell.*truncated"):
        gg.read_table(write_file('name,a,b\nx,1,u\ny,2,"two\nlines"\nz'))


def test_missing_parameter_adds_markers(write_file, tmp_path):
    path = write_file("a;b\n1,5;-999\n k.A. ;2\n2,5;3\n")
    assert_array_equal(gg.read_table(path, missing=["k.A.", -999])._values, [[1.5, np.nan, 2.5], [np.nan, 2, 3]])
    write_columns(tmp_path / "out.csv", read_sheet(path, missing="-999"), ["b"])
    assert (tmp_path / "out.csv").read_text().split() == ["b", "-999", "2", "3"]


def test_numeric_marker_matches_any_spelling_of_its_number(write_file):
    assert_array_equal(gg.read_table(write_file("a\n1.5\n-999.0\n"), missing=-999)._values, [[1.5, np.nan]])


@pytest.mark.parametrize("cell", ['"Big" Joe', '"A" and "B"', 'Joe "Big"', '5" disk'])
def test_quotes_that_do_not_enclose_the_cell_are_kept(write_file, cell):
    frame = read_sheet(write_file(f'name,city,n\n{cell},"Leeds, UK",1\nAl,York,2\n')).frame
    assert frame.iloc[0].tolist() == [cell, "Leeds, UK", 1]


def test_quoted_cell_may_exceed_the_csv_field_limit(write_file):
    cell = "x, " * csv.field_size_limit() + "y"
    assert read_sheet(write_file(f'text,n\n"{cell}",1\nz,2\n')).frame["text"].tolist() == [cell, "z"]


def test_target_in_the_first_column_suggests_transposing(write_file):
    with pytest.raises(gg.InputError, match=r"'status', which is a cell of the first column.*transpose"):
        gg.read_table(write_file("gene,s1,s2\ng1,1,2\ng2,3,4\nStatus,0,1\n"), target="status")


def test_collections_become_sets_and_distributions(write_file):
    lines = [
        "vote;tags;shares",
        '{"a": 0.2, "b": 0.8};{x, y};[0.5, 0.5]',
        "{'b': 1};[\"x\"];[0.25, 0.75]",
        "{a: 0.5, b: 0.5};y;[1, 0]",
    ]
    table = gg.read_table(write_file("\n".join(lines)))
    assert table.kinds == ("distribution", "set", "distribution")
    assert_array_equal(get_probabilities(table, 0), [[0.2, 0.8], [0, 1], [0.5, 0.5]])
    assert_array_equal(get_probabilities(table, 1), [[0.5, 0.5], [1, 0], [0, 1]])
    assert_array_equal(get_probabilities(table, 2), [[0.5, 0.5], [0.25, 0.75], [1, 0]])
    with pytest.raises(gg.InputError, match="'vote' holds sets or distributions: line 5"):
        gg.read_table(write_file("\n".join([*lines, '{"a": 0.2, "b;{x};[1, 0]'])))


def test_brackets_are_not_always_collections(write_file):
    path = write_file("[bold];$x$;y\n[bold]a[/bold];[0,10);{a}\n[red];[10,20];{b}\n[red];[10,20];{a}\n")
    table = gg.read_table(path, target="y")
    assert (table.names, table.kinds) == (("[bold]", "$x$"), ("nominal", "nominal"))
    assert table.y.tolist() == ["{a}", "{b}", "{a}"]


def test_parsing_keeps_distinct_values_distinct(write_file):
    path = write_file(
        f"long,code,flag,word\n{2**62},1.1,TRUE,None\n{2**62 + 1},1.10,true,none\n{2**62},1.1,False,None\n"
    )
    assert_array_equal(gg.read_table(path, nominal="code")._values, [[0, 1, 0], [0, 1, 0], [1, 1, 0], [0, 1, 0]])


def test_indices_refer_to_the_file_columns(write_file):
    sheet = read_sheet(write_file("9,0,5,1\n4,1,3,0\n"))
    table = sheet.table(target=1, ignore=[0], nominal=[1, 3])
    assert (table.names, table.kinds, table._is_target_categorical) == (("x2", "x3"), ("numeric", "nominal"), True)
    assert sheet.get_attribute_columns(1, [0]) == (2, 3)
    assert sheet.description == "data.csv: 2 rows × 4 columns (comma-separated, utf-8, no header)"


@given(
    cells=st.lists(st.lists(st.text('ab ,;"\n\té', max_size=4), min_size=1, max_size=4), max_size=8),
    separator=st.sampled_from(",;\t"),
)
def test_split_text_inverts_the_csv_writer(cells, separator):
    stream, expected, lines = io.StringIO(), [], []
    for row in [["z"], *cells]:
        if "".join(row).strip():
            expected.append([cell.strip() for cell in row])
            lines.append(stream.getvalue().count("\n") + 1)
        csv.writer(stream, delimiter=separator).writerow(row)
    rows, _, notes = split_text(stream.getvalue().replace("\r", ""), ReadOptions("auto", None, separator, None, None))
    assume(not notes)  # A quoted cell whose lines all resemble rows is split, with a note.
    assert [[cell.strip() for cell in rows.get_row(index)] for index in range(len(rows))] == expected
    assert rows.line_numbers.tolist() == lines


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_keep_their_value(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert syntax.parse_numbers([text], marks[1]).tolist() == [cents / 100]


@reuses_files
@given(st.integers(0, 2**32), st.sampled_from(",;\t "), st.sampled_from([1, 20, 1000]))
def test_round_trip_is_independent_of_the_batch_size(write_file, monkeypatch, seed, separator, batch_cells):
    monkeypatch.setattr(columns, "_BATCH_CELLS", batch_cells)
    rng = np.random.default_rng(seed)
    generators = [lambda: rng.normal(size=6), lambda: rng.integers(-9, 9, 6), lambda: rng.choice(["u", "v w"], 6)]
    expected = {f"c{index}": generators[kind]().tolist() for index, kind in enumerate([0, *rng.integers(0, 3, 7)])}
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows([list(expected), *zip(*expected.values(), strict=True)])
    frame = read_sheet(write_file(stream.getvalue())).frame
    assert list(frame.to_dict("list").items()) == list(expected.items())


TOKENS = [
    *',,,;\t\n\n\n" ',
    "1",
    "2.5",
    "1,234",
    "a",
    "?",
    "{",
    "}",
    "[1]",
    "2024-01-31",
    "inf",
    "1e999",
    "Total",
    "\0",
]


@settings(reuses_files, max_examples=200)
@given(st.lists(st.sampled_from(TOKENS), max_size=25), st.sampled_from(["auto", True, False]))
def test_arbitrary_text_gives_a_table_or_input_error(write_file, tokens, header):
    try:
        table = gg.read_table(write_file("".join(tokens)), header=header)
    except gg.InputError:
        return
    assert 0 < len(table) <= tokens.count("\n") + 1
