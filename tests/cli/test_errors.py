"""Invalid input produces one error message, which names the flag, the row and the value."""

import errno
import re
from pathlib import Path

import pytest

import gran_gpu as gg
from gran_gpu.cli.errors import format_message
from gran_gpu.messages import Function, Message, Parameter, Row

FILES = {
    "empty.csv": "",
    "header.csv": "a,b,y\n",
    "same.csv": "a,y\n1,no\n2,no\n3,no\n",
    "infinite.csv": "a,b,y\n1,1.5,p\n2,inf,q\n3,2.5,p\n",
    "short.csv": "a,b,y\n1,2,p\n3,4,q\n5,6\n7,8,p\n",
    "weights.csv": "a,w,y\n1,1,p\n2,-2,q\n3,1,p\n",
    "over.csv": "1,1.4\n0.2,1\n",
    "long.csv": "o,t,v,n\na,1,p,3\na,1,q,-1\n,1,q,1\n",
    "probabilities.csv": 'p,y\n"[0.5, 0.5]",a\n"[0.9, 0.6]",b\n',
}
SECOND_ROW = "(?:[Ll]ine 3|[Dd]ata row 2)"
# For each command line, the regular expressions that its message must contain.
EXPECTED_PATTERNS = {
    "reduce nowhere.csv --target y": ["nowhere.csv"],
    "reduce empty.csv --target y": ["empty.csv", "is empty"],
    "reduce header.csv --target y": ["header.csv", "no (data )?rows"],
    "reduce same.csv --target y": ["--target", "'no'"],
    "reduce infinite.csv --target y": ["'b'", SECOND_ROW],
    "reduce infinite.csv --target b": ["'b'|--target", SECOND_ROW],
    "reduce short.csv --target y": ["[Ll]ine 4|[Dd]ata row 3"],
    "reduce weights.csv --target y --weights w": ["--weights", "-2", SECOND_ROW],
    "reduce weights.csv --target a --weights y": ["--weights", "'y'"],
    "reduce weights.csv --target w --weights w": ["--target", "--weights", "'w'"],
    "reduce shop.csv --target buyz": ["--target", "'buyz'"],
    "reduce shop.csv --target buys --ignore age,nois": ["--ignore", "'nois'", "'noise'"],
    "reduce shop.csv --target buys --only 9": ["--only", "9"],
    "reduce shop.csv --target buys --only buys": ["--only", "no attribute"],
    "reduce shop.csv": ["--target", "--no-target", "'Buys'"],
    "reduce sample:beer": ["beer", "wine", "breast-cancer", "digits"],
    "reduce shop.csv --target buys --no-target": ["--target", "--no-target"],
    "reduce shop.csv --target buys --criterion best": ["--criterion", "'best'", "'auto'"],
    "reduce shop.csv --no-target --criterion dependency": ["--target", "--criterion"],
    "reduce shop.csv --target buys --criterion intersection": ["intersection", "--no-target"],
    "reduce shop.csv --target buys --criterion kernel_loss --bins 3": ["--bins", "kernel_loss"],
    "reduce shop.csv --target buys --criterion dependency --bins few": ["--bins", "'few'", "mdlp"],
    "reduce shop.csv --target buys --groups nobody": ["--groups", "'nobody'"],
    "reduce shop.csv --target buys --all --tol 0.1": ["--tol", "--all"],
    "reduce shop.csv --target buys --all --criterion kernel_loss": ["kernel_loss", "--all"],
    "reduce shop.csv --target buys --limit 3": ["--limit", "--all"],
    "reduce shop.csv --target buys --tol 2": ["--tol", "2.0"],
    "reduce shop.csv --target buys --seed -1": ["--seed", "-1"],
    "reduce shop.csv --target buys --min-attributes 3 --max-attributes 2": ["--min-attributes", "--max-attributes"],
    "reduce shop.csv --target colour --task regression": ["--task", "regression"],
    "reduce shop.csv --target noise --criterion fuzzy_dependency": ["--task classification"],
    "reduce shop.csv --target buys --threads 0": ["--threads", "0"],
    "reduce shop.csv --target buys --backend gpu": ["--backend", "'gpu'"],
    "reduce shop.csv --target buys --decimal x": ["--decimal", "'x'"],
    "measure shop.csv --widths 1,x": ["--widths", "'1,x'"],
    "measure shop.csv --widths 1,0": ["Value 2 of --widths", "0.0"],
    "measure shop.csv --scale log": ["--scale", "'log'", "'none'"],
    "measure shop.csv --bins 3": ["--bins", "--target"],
    "measure shop.csv --target buys --threshold 2": ["--threshold", "2.0"],
    "measure shop.csv --histogram age": ["--histogram", "'age'"],
    "measure shop.csv --histogram noise,age": ["'noise'", r"[Dd]ata row \d", r"-\d"],
    "measure shop.csv --attributes age": ["--objects", "--only"],
    "measure long.csv --objects o --attributes t --values v": ["--objects", "'o'", "data row 3"],
    "measure long.csv --objects t --attributes v --values o --counts n": ["-1", SECOND_ROW],
    "measure probabilities.csv --header": ["'p'", SECOND_ROW, "1.5"],
    "cluster shop.csv --clusters 0": ["--clusters", "0"],
    "cluster shop.csv --clusters 99": ["--clusters", "99", "40"],
    "cluster shop.csv --clusters 2 --threshold 0.5": ["--clusters", "--threshold"],
    "cluster shop.csv --threshold 1": ["--min-size"],
    "closure over.csv": ["1.4"],
    "closure over.csv --tnorm max": ["--tnorm", "'max'"],
    "closure shop.csv": ["square"],
}


def assert_contains_patterns(message, *patterns):
    assert [pattern for pattern in patterns if not re.search(pattern, message)] == [], message


@pytest.mark.parametrize("arguments", EXPECTED_PATTERNS)
def test_invalid_input_prints_one_message(gran, shop, arguments):
    for name, text in FILES.items():
        Path(name).write_text(text)
    message = gran.error(*arguments.split())
    assert_contains_patterns(message, *EXPECTED_PATTERNS[arguments])
    assert re.match(r"Error: ([^a-z]|\S+\.csv|relation\[)", message)
    for python_syntax in ("()", "gran_gpu", "None", "Generator"):
        assert python_syntax not in message


def test_infinity_in_parquet_names_the_row(gran):
    pytest.importorskip("pandas").DataFrame({"a": [1, 2, 3], "b": [1.5, float("inf"), 2]}).to_parquet("typed.parquet")
    assert_contains_patterns(gran.error("cluster", "typed.parquet"), "'b'", SECOND_ROW)
    assert_contains_patterns(gran.error("reduce", "typed.parquet", "--target", "b"), "--target|'b'", SECOND_ROW)


def test_references_are_rendered_as_flags():
    message = Message(Parameter("header", False), ", ", Parameter("max_attributes", 2), ", ", Row(0))
    assert format_message(message) == "--no-header, --max-attributes 2, data row 1"


def test_hint_without_a_command_equivalent_is_omitted():
    assert format_message(gg.InputError("Invalid.", hint=("Call ", Function("read_table"), "."))) == "Invalid."


def test_hint_is_printed_only_if_the_command_has_its_flag(gran, monkeypatch):
    def raise_input_error(*_, **__):
        raise gg.InputError("Invalid.", hint=("Lower ", Parameter("min_size"), "."))

    monkeypatch.setattr("gran_gpu.cli.commands.cluster.cluster_objects", raise_input_error)
    monkeypatch.setattr(gg, "uncertainty_profile", raise_input_error)
    assert gran.error("cluster", "sample:wine") == "Error: Invalid. Lower --min-size."
    assert gran.error("measure", "sample:wine", "--no-target") == "Error: Invalid."


@pytest.mark.parametrize("command", [["measure"], ["cluster"], ["reduce", "--target", "buys"]])
def test_identifier_note_is_printed_once(gran, shop, command):
    gran(*command, shop)
    (line,) = (line for line in gran.err.splitlines() if "customer" in line)
    assert line.startswith("Note: ")


def test_default_missing_markers_can_be_disabled(gran):
    Path("regions.csv").write_text("region,y\n" + "NA,a\nEU,b\n" * 4)
    summary = gran.json("cluster", "regions.csv", "--header", "--only", "region", "--no-default-missing")["summary"]
    assert [row["category"] for row in summary] == ["NA", "EU"]


def test_user_text_is_not_rewritten():
    message = "min_size.csv: Column 'max_attributes=3, y is' can't hold \"min_size's\"."
    assert format_message(gg.InputError(message)) == message


@pytest.mark.parametrize(
    ("option", "path", "pattern"),
    [
        ("--output", "./shop.csv", "input file"),
        ("--output", "nowhere/out.csv", "directory"),
        ("--output", "out.doc", r"\.xlsx"),
        ("--plot", "out.csv", r"\.png.*\.svg.*\.pdf"),
    ],
)
def test_output_paths_are_validated_before_the_input_is_read(gran, shop, option, path, pattern):
    original_bytes = Path(shop).read_bytes()
    for command in (["reduce", "--target", "buys"], ["cluster"], ["closure"]):
        assert_contains_patterns(gran.error(*command, shop, option, path), Path(path).name, pattern)
        assert "Read " not in gran.err
    assert Path(shop).read_bytes() == original_bytes


def test_failed_plot_keeps_the_existing_file(gran, shop, monkeypatch, tmp_path):
    def write_partially(_, path):
        path.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("old.png").write_text("old")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", write_partially)
    assert "No space left" in gran.error("cluster", shop, "--plot", "old.png")
    assert Path("old.png").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.png", "shop.csv"]


def test_memory_error_suggests_float32(gran, monkeypatch):
    def raise_memory_error(*_, **__):
        raise MemoryError

    monkeypatch.setattr("gran_gpu.cli.commands.cluster.cluster_objects", raise_memory_error)
    assert "--float32" in gran.error("cluster", "sample:wine")


def test_missing_gpu_is_an_error_and_not_a_cpu_run(gran, monkeypatch):
    monkeypatch.setattr("gran_gpu.engine.placement.get_gpu_error", lambda: "CuPy is not installed")
    assert "gran doctor" in gran.error("reduce", "sample:wine", "--backend", "cupy")
    monkeypatch.setenv("GRAN_BACKEND", "cupy")
    assert "CuPy is not installed" in gran.error("cluster", "sample:wine")
    gran("cluster", "sample:wine", "--backend", "numpy")
