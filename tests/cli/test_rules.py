"""``gran rules`` and ``gran predict``."""

import json
from pathlib import Path

import pytest

from gran_gpu.data.files import read_sheet
from tests.cli.conftest import write


@pytest.fixture
def saved_rules(gran, shop):
    gran("rules", shop, "--target", "Buys", "--output", "rules.json")
    return "rules.json"


def test_rules_print_in_the_names_of_the_file(gran, shop):
    report = gran("rules", shop, "--target", "Buys", "--kind", "certain")
    assert "2 certain rules for Buys." in report
    assert "1 age ≤ 50 False 20 100% 2 age > 50 True 20 100%" in report


def test_json_output_equals_the_saved_file(gran, shop, saved_rules):
    assert gran.json("rules", shop, "--target", "Buys") == json.loads(Path(saved_rules).read_text())


def test_column_options_reach_the_rules(gran, shop):
    record = gran.json("rules", shop, "--target", "Buys", "--only", "noise", "--weights", "visits", "--kind", "certain")
    assert ([attribute["name"] for attribute in record["attributes"]], sum(record["class_weights"])) == (["noise"], 79)


def test_output_keeps_every_cell_and_adds_the_prediction(gran, shop, saved_rules):
    report = gran("predict", shop, "--rules", saved_rules, "--output", "out.csv")
    assert "Accuracy on the 40 rows with a known class: 100%." in report
    header, *lines = Path(shop).read_text().splitlines()
    expected = [f"{header},prediction", *(f"{line},{line.rpartition(',')[2]}" for line in lines)]
    assert Path("out.csv").read_text().splitlines() == expected


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx", "out.parquet"])
def test_explain_adds_the_deciding_rule(gran, saved_rules, output):
    write("new.csv", [("prediction", "age"), ("x", 70), ("y", "NA"), ("z", 20)])
    record = gran.json("predict", "new.csv", "--rules", saved_rules, "--explain", "--output", output)
    assert record["conditions"] == ["age > 50", "otherwise", "otherwise"]
    sheet = read_sheet(output).frame
    assert sheet["prediction"].tolist() == ["x", "y", "z"]
    assert sheet["prediction_2"].astype(str).str.lower().tolist() == ["true", "false", "false"]
    assert sheet["rule"].tolist() == [1, 2, 2]


@pytest.mark.parametrize(
    ("training_cells", "new_cells"),
    [
        (["01", "2", "other"], ["01", "2", "1"]),
        (["1", "2", "3"], ["1.0", "2", "other"]),
        (["NA", "EU", "US"], ["NA", "NA", ""]),
        (["True", "False", "False"], ["True", "maybe", "False"]),
    ],
)
def test_labels_match_although_the_new_file_suggests_other_types(gran, training_cells, new_cells):
    write("train.csv", [("code", "y"), *zip(training_cells * 3, ["hit", "miss", "miss"] * 3, strict=True)])
    gran("rules", "train.csv", "--target", "y", "--nominal", "code", "--output", "rules.json")
    write("new.csv", [("code", "n"), *((cell, 1) for cell in new_cells)])
    expected = ["hit" if cell.removesuffix(".0") == training_cells[0] else "miss" for cell in new_cells]
    assert gran.json("predict", "new.csv", "--rules", "rules.json")["prediction"] == expected


def test_a_file_with_no_header_must_keep_the_training_columns(gran):
    write("train.csv", [(index // 5, index * 1.5, 7) for index in range(10)])
    gran("rules", "train.csv", "--target", "first", "--output", "rules.json")
    assert "known class: 100%" in gran("predict", "train.csv", "--rules", "rules.json")
    assert "has no header" in gran.error("predict", write("new.csv", [(1.5, 7), (9, 7)]), "--rules", "rules.json")


def test_errors_name_their_cause(gran, shop, saved_rules):
    assert "--target 'Buys'" in gran.error("rules", shop)
    assert "--target is continuous" in gran.error("rules", shop, "--target", "noise")
    assert "--kind is 'sure'" in gran.error("rules", shop, "--target", "Buys", "--kind", "sure")
    assert "Use one of .json" in gran.error("rules", shop, "--target", "Buys", "--output", "rules.csv")
    assert "'age'" in gran.error("predict", write("new.csv", [("a", "b"), (1, 2)]), "--rules", saved_rules)
    assert "it is the input file" in gran.error("predict", shop, "--rules", saved_rules, "--output", shop)
    assert "absent.json: There is no such file" in gran.error("predict", shop, "--rules", "absent.json")
    Path(saved_rules).write_text(Path(saved_rules).read_text()[:200])
    assert "rules.json: The rules are not valid JSON" in gran.error("predict", shop, "--rules", saved_rules)


def test_unseen_categories_and_classes_get_a_note(gran):
    write("train.csv", [("owner", "risk"), *[("yes", "low"), ("no", "high")] * 4])
    gran("rules", "train.csv", "--target", "risk", "--output", "rules.json")
    gran("predict", "train.csv", "--rules", "rules.json")
    assert "Note:" not in gran.err
    write("new.csv", [("owner", "risk"), ("Yes", "low"), ("Yes", ""), ("", "HIGH"), ("no", "high")])
    gran("predict", "new.csv", "--rules", "rules.json")
    assert "'owner' has 2 rows with a value that the training data lacked: 'Yes'." in gran.err
    assert "'risk' has 1 row with a value that the training data lacked: 'HIGH'." in gran.err


def test_many_integer_classes_get_a_note_unless_declared_nominal(gran):
    write("births.csv", [("weight", "weeks"), *[(weeks / 5, weeks) for weeks in range(30, 42)] * 3])
    gran("rules", "births.csv", "--target", "weeks")
    assert "Each of the 12 numbers in 'weeks' is a separate class." in gran.err
    gran("rules", "births.csv", "--target", "weeks", "--nominal", "weeks")
    assert "separate class" not in gran.err


def test_predict_matches_column_names_in_any_letter_case(gran):
    rows = "".join(f"{size},{'large' if size > 20 else 'small'}\n" for size in range(10, 31, 2)) * 2
    Path("train.csv").write_text("size,kind\n" + rows)
    Path("new.csv").write_text("SIZE,Kind\n11,small\n29,large\n")
    gran("rules", "train.csv", "--target", "kind", "--output", "rules.json")
    assert gran.json("predict", "new.csv", "--rules", "rules.json")["prediction"] == ["small", "large"]
