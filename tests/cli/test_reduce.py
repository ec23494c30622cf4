"""``gran reduce``."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from sklearn import datasets

import gran_gpu as gg
from gran_gpu.criteria import ConditionalEntropy, FuzzyDependency, KernelCombination, KernelLoss
from gran_gpu.data.datasets import SAMPLES, load_sample
from tests.cli.conftest import write
from tests.reduction.tables import draw_repeated_measures


@pytest.fixture
def xor_file(gran):
    """``y`` is ``a`` xor ``b``, ``copy`` repeats ``b``, and ``spare`` is irrelevant."""
    rows = [(a, b, b, spare, a ^ b) for a, b, spare in itertools.product((0, 1), repeat=3)]
    return write("xor.csv", [("a", "b", "copy", "spare", "y"), *rows])


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_are_those_of_scikit_learn(name):
    bunch = getattr(datasets, f"load_{name.replace('-', '_')}")()
    X, y, names, _ = load_sample(name)
    np.testing.assert_array_equal(X, bunch.data)
    np.testing.assert_array_equal(y, bunch.target_names[bunch.target])
    assert names == list(bunch.feature_names)


def test_report_says_what_was_chosen_and_left_out(gran, shop):
    report = gran("reduce", shop, "--target", "buys")
    assert "Selected 1 of 4 attributes to predict 'Buys' (classification)" in report
    for fragment in ("1 age", "Stopped: ", "Not selected: noise, colour, visits.", "identifiers: customer."):
        assert fragment in report
    assert gran.err.startswith("Read shop.csv: 40 rows × 6 columns (comma-separated")


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("", {}),
        ("--criterion kernel_loss --price 0.1 --seed 3", {"criterion": KernelLoss(price=0.1), "rng": 3}),
        ("--criterion conditional-entropy --bins 3", {"criterion": ConditionalEntropy(3)}),
        ("--criterion dependency --search scan", {"criterion": "dependency", "search": "scan"}),
        ("--criterion dependency --no-prune --min-attributes 6", {"criterion": "dependency", "min_attributes": 6}),
        ("--price 0.1", {"criterion": KernelLoss(price=0.1)}),
        ("--criterion conditional_entropy --bins mdlp", {"criterion": ConditionalEntropy("mdlp")}),
        ("--criterion conditional_entropy --bins 0", {"criterion": ConditionalEntropy(None)}),
        (
            "--criterion fuzzy_dependency --scale none --width 9 --max-attributes 2",
            {"criterion": FuzzyDependency(width=9, scale=None), "max_attributes": 2},
        ),
        (
            "--criterion kernel_combination --threshold 0.9 --tol 0.05",
            {"criterion": KernelCombination(threshold=0.9), "tol": 0.05},
        ),
    ],
)
def test_json_is_the_result_of_the_function(gran, arguments, options):
    expected = gg.reduct(gg.read_table("sample:wine"), prune="--no-prune" not in arguments, **options)
    record = gran.json("reduce", "sample:wine", *arguments.split())
    assert (record["attributes"], record["n_objects"], record["n_attributes"]) == (list(expected.names), 178, 13)
    assert record["scores"] == pytest.approx(expected.scores)
    assert sum(record["gains"]) == pytest.approx(abs(expected.scores[-1] - expected.baseline))
    assert "_attributes" not in record["stop_reason"]


def test_counts_agree_between_the_notice_and_the_report(gran, shop):
    assert "of 4 attributes" in gran("reduce", shop, "--target", "buys", "--ranking", "--plot", "ranking.svg")
    assert "using 4 attributes" in gran.err
    assert "Selected 1 of 4 attributes to predict 'Buys'" in Path("ranking.svg").read_text()


def test_ranking_lists_every_attribute_with_the_required_first(gran, shop):
    record = gran.json("reduce", shop, "--target", "buys", "--ranking", "--require", "4")
    assert record["attributes"] == ["visits", "age"]
    assert [row["selected"] for row in record["ranking"]] == [True, True, False, False]
    assert record["curve"]["errors"][1:3] == record["scores"]


def test_groups_column_is_no_attribute_but_is_saved(gran):
    X, y, subjects = draw_repeated_measures(jitter=0.02)
    rows = [(f"s{subject}", *row.round(4), label) for subject, row, label in zip(subjects, X, y, strict=True)]
    write("visits.csv", [("site", *"abcdef", "y"), *rows])
    record = gran.json("reduce", "visits.csv", "--target", "y", "--groups", "site", "--output", "small.csv")
    assert (record["attributes"], record["n_candidates"]) == (["f"], 6)
    assert Path("small.csv").read_text().startswith("site,f,y\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--require buys", "--require names 'Buys', which is not an attribute"),
        ("--require age,noise --max-attributes 1", "--require has 2 attributes, but cannot exceed --max-attributes 1"),
        ("--groups nowhere", "'nowhere', but there is no such column"),
        ("--groups visits --criterion dependency", "--groups does not apply to the criterion"),
        ("--ranking --all", "--ranking does not apply to --all"),
        ("--ranking --search scan", "--search does not apply to --ranking"),
        ("--ranking --criterion dependency", "a ranking needs 'kernel_relevance'"),
    ],
)
def test_invalid_selection_options_name_their_flags(gran, shop, arguments, message):
    assert message in gran.error("reduce", shop, "--target", "buys", *arguments.split())


def test_task_overrides_the_inferred_task(gran, shop):
    assert gran.json("reduce", shop, "--target", "visits")["task"] == "classification"
    assert gran.json("reduce", shop, "--target", "visits", "--task", "regression")["task"] == "regression"


def test_weights_equal_repeated_rows(gran, shop):
    header, *rows = (line.split(",")[1:] for line in Path(shop).read_text().splitlines())
    write("repeated.csv", [header, *(row for row in rows for _ in range(int(row[3])))])
    common = "--target", "colour", "--criterion", "conditional_entropy"
    weighted = gran.json("reduce", shop, "--weights", "visits", *common)
    assert weighted["scores"] == pytest.approx(
        gran.json("reduce", "repeated.csv", "--ignore", "visits", *common)["scores"]
    )
    assert weighted["scores"] != pytest.approx(gran.json("reduce", shop, "--ignore", "visits", *common)["scores"])


def test_output_keeps_the_cells_the_identifier_and_the_target(gran, shop):
    gran("reduce", shop, "--target", "last", "--output", "small.csv")
    expected = [",".join(line.split(",")[index] for index in (0, 2, 5)) for line in Path(shop).read_text().splitlines()]
    assert Path("small.csv").read_text().splitlines() == expected


def test_no_target_shows_the_fractions_of_entropy(gran):
    record = gran.json("reduce", "sample:wine", "--no-target")
    assert (record["n_attributes"], record["target"], record["criterion"]) == (13, None, "relation_entropy")
    for percent in (90, 95, 99):
        size = len(record["entropy_kept"][f"{percent}%"])
        assert record["scores"][size - 2] < percent / 100 * record["full_score"] <= record["scores"][size - 1]
    assert f"99% {size} " in gran("reduce", "sample:wine", "--no-target")


def test_all_lists_every_reduct_and_the_core(gran, xor_file):
    record = gran.json("reduce", xor_file, "--target", "y", "--all", "--output", "first.csv")
    assert record["reducts"] == [["a", "b"], ["a", "copy"]]
    assert (record["core"], record["unnecessary"], record["complete"]) == (["a"], ["spare"], True)
    assert record["occurrences"] == {"a": 2, "b": 1, "copy": 1, "spare": 0}
    assert Path("first.csv").read_text().startswith("a,b,y\n")
    report = gran("reduce", xor_file, "--target", "y", "--all")
    for fragment in ("Found 2 reducts, and there are no others", "conditional_entropy", "(the core): a.", "copy 1 0.5"):
        assert fragment in report


def test_incomplete_list_reports_no_occurrences(gran, xor_file):
    report = gran("reduce", xor_file, "--target", "y", "--all", "--limit", 1)
    assert "there may be more" in report
    assert "reached --limit 1" in report
    assert "reducts with it" not in report


def test_smallest_proves_its_size(gran, xor_file):
    record = gran.json("reduce", xor_file, "--no-target", "--smallest")
    assert (len(record["attributes"]), record["proved"], record["criterion"]) == (3, True, "intersection")


def test_format_options_reach_the_reader(gran):
    Path("odd.txt").write_bytes("é|1|x\n".encode("cp850") + b"1,5|7|a\n2,5|8|b\n1,5|9|a\n")
    options = "--header", "--encoding", "cp850", "--separator", "|", "--decimal", ",", "--nominal", "1"
    gran("reduce", "odd.txt", "--target", "x", "--criterion", "dependency", *options)
    assert "(1 numeric, 1 nominal)" in gran.err
    assert "1  é" in gran.out
    assert (
        gran.json("reduce", "odd.txt", "--no-target", "--no-header", *options[1:5], "--nominal", "0")["n_objects"] == 4
    )


def test_sheet_option_selects_a_worksheet(gran):
    book = pytest.importorskip("openpyxl").Workbook()
    pytest.importorskip("python_calamine")
    for sheet, count in ((book.active, 9), (book.create_sheet("Small"), 4)):
        for row in [("size", "y"), *((index % 2, "ab"[index % 2]) for index in range(count))]:
            sheet.append(row)
    book.save("book.xlsx")
    assert gran.json("reduce", "book.xlsx", "--target", "y", "--sheet", "Small")["n_objects"] == 4


def test_names_stay_text(gran):
    names = ["[bold]a", "max_attributes", "\x9b31m\u202e", "温度"]
    rows = [(*bits, sum(bits) % 2) for bits in itertools.product((0, 1), repeat=4)]
    arguments = "reduce", write("names.csv", [(*names, "y"), *rows]), "--target", "y", "--criterion", "dependency"
    report = gran(*arguments)
    for text in ("[bold]a", " max_attributes", r"\x9b31m\u202e", "温度"):
        assert text in report
    assert sorted(gran.json(*arguments)["attributes"]) == sorted(names)
    assert gran.out.isascii()
