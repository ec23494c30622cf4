from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gran_gpu.data.files import read_matrix
from tests.cli.conftest import write

CHAIN = [("", "a", "b", "c"), ("a", 1, 0.8, 0.1), ("b", 0.8, 1, 0.5), ("c", 0.1, 0.5, 1)]


def test_clusters_exclude_the_declared_target(gran):
    record = gran.json("cluster", "sample:wine", "--clusters", 3)
    assert (sorted(record["sizes"]), record["n_attributes"]) == ([49, 59, 70], 13)
    assert (record["n_neighbors"], record["width"]) == (15, None)
    assert "excluding the declared target 'cultivar'" in gran.err


def test_no_neighbors_selects_single_linkage(gran):
    for min_size, sizes in ((0.05, [17, 37, 124]), (1, [1, 1, 176])):
        record = gran.json("cluster", "sample:wine", "--clusters", 3, "--neighbors", "none", "--min-size", min_size)
        assert sorted(record["sizes"]) == sizes


def test_automatic_count_reports_that_noise_is_one_cluster(gran):
    write("noise.csv", [("x", "y"), *np.random.default_rng(0).random((80, 2))])
    assert "No split is more distinct" in gran("cluster", "noise.csv", "--clusters", "auto")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--clusters many", "--clusters is 'many'"),
        ("--neighbors 0", "--neighbors is 0"),
        ("--min-size half", "--min-size is 'half'"),
        ("--neighbors 5 --threshold 0.5", "--threshold selects the kernel relation"),
        ("--metric precomputed", "--metric is 'precomputed'"),
    ],
)
def test_invalid_cluster_option_is_named_in_error(gran, options, message):
    assert message in gran.error("cluster", "sample:wine", *options.split())


def test_output_and_report_describe_the_clusters(gran, shop):
    report = gran("cluster", shop, "--only", "age", "--output", "groups.csv")
    assert "20 age 29.5 69.5 -1.92" in report
    assert "20 age 69.5 29.5 +1.92" in report
    assert "Cluster 0 includes" not in report
    assert "Cluster 0 includes c000" in gran("cluster", shop)
    header, *rows = (line.rsplit(",", 1) for line in Path("groups.csv").read_text().splitlines())
    assert [row[0] for row in (header, *rows)] == Path(shop).read_text().splitlines()
    assert header[1] == "cluster"
    assert len({(cells.split(",")[-1], label) for cells, label in rows}) == len({label for _, label in rows}) == 2


def test_nominal_codes_stay_text_in_parquet_output(gran):
    write("codes.csv", [("code", "x"), *((["1.1", "1.10"][index % 2], index) for index in range(8))])
    gran("cluster", "codes.csv", "--nominal", "code", "--output", "out.parquet")
    assert pd.read_parquet("out.parquet")["code"].tolist() == ["1.1", "1.10"] * 4


def test_threshold_selects_the_layer(gran):
    write("line.csv", [("x",), (0,), (1,), (4,), (10,)])
    options = "--kernel", "linear", "--width", 10, "--scale", "none"
    assert gran.json("cluster", "line.csv", "--threshold", 0.6, *options)["labels"] == [0, 0, 0, 1]
    assert gran.json("cluster", "line.csv", "--threshold", 0.8, *options)["labels"] == [0, 0, 1, 2]


def test_infinite_distance_is_null_and_unreachable_count_is_noted(gran):
    write("sets.csv", [("crops",), *[("{rye}",), ("{oats}",), ("{corn}",)] * 2])
    record = gran.json("cluster", "sets.csv", "--header", "--clusters", 2, "--neighbors", "none")
    assert (record["distances"], record["n_clusters"]) == ([None, 0], 1)
    assert any(line.startswith("Note: ") and "2" in line for line in gran.err.splitlines())


def test_output_stays_short_with_many_layers_and_clusters(gran):
    write("many.csv", [("x",), *np.random.default_rng(0).random((1500, 1))])
    assert "1,500 clusters of 1,500 objects" in gran("cluster", "many.csv", "--threshold", 1, "--min-size", 1)
    assert len(gran.out.splitlines()) < 50
    record = gran.json("cluster", "many.csv")
    assert record["n_layers"] > len(record["thresholds"]) == 1000


@pytest.mark.parametrize(("tnorm", "corner"), [("min", 0.5), ("product", 0.4), ("lukasiewicz", 0.3), ("cos", 0.1)])
def test_closure_matches_expected_matrix(gran, tnorm, corner):
    record = gran.json("closure", write("chain.csv", CHAIN), "--tnorm", tnorm, "--output", "closed.csv")
    expected = [[1, 0.8, corner], [0.8, 1, 0.5], [corner, 0.5, 1]]
    np.testing.assert_allclose(record["closure"], expected)
    assert (record["n_raised"], record["was_transitive"]) == ((0, True) if tnorm == "cos" else (2, False))
    matrix, labels = read_matrix("closed.csv")
    np.testing.assert_allclose(matrix, expected)
    assert labels == ["a", "b", "c"]
    assert "already transitive" in gran("closure", "closed.csv", "--tnorm", tnorm)


def test_closure_of_a_large_directed_npy(gran):
    np.save("steps.npy", np.eye(120, k=1) / 2)
    assert "7,021 of 14,400 cells increased" in gran("closure", "steps.npy", "--output", "closed.npy")
    assert len(gran.out.splitlines()) < 6
    np.testing.assert_array_equal(np.load("closed.npy"), np.triu(np.full((120, 120), 0.5), 1))


@pytest.mark.parametrize(
    ("arguments", "signature"),
    [
        ("reduce shop.csv --target buys --plot plot.png", b"\x89PNG"),
        ("reduce shop.csv --target buys --all --plot plot.svg", b"<?xml"),
        ("measure shop.csv --target buys --only age,noise --width 0.3 --plot plot.svg", b"<?xml"),
        ("cluster shop.csv --plot plot.PDF", b"%PDF"),
        ("cluster shop.csv --plot-summary plot.png", b"\x89PNG"),
        ("closure noise.npy --plot plot.png", b"\x89PNG"),
    ],
)
def test_plot_is_saved_beside_json(gran, shop, arguments, signature):
    np.save("noise.npy", np.random.default_rng(0).random((12, 12)))
    assert gran.json(*arguments.split())["n_objects"] in (40, 12)
    assert Path(arguments.split()[-1]).read_bytes().startswith(signature)


def test_summary_names_the_distinctive_category(gran):
    write("lab.csv", [("strain", "dose"), *(("AB"[index % 2], index // 2) for index in range(40))])
    report = gran("cluster", "lab.csv", "--neighbors", "none")
    assert "0 20 strain = A 100% 0% +2.00 1 20 strain = B 100% 0% +2.00" in report
    assert gran.json("cluster", "lab.csv", "--neighbors", "none")["summary"][0] == {
        "cluster": 0,
        "attribute": "strain",
        "kind": "nominal",
        "category": "A",
        "cluster_mean": pytest.approx(1),
        "other_mean": pytest.approx(0),
        "effect_size": pytest.approx(2),
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("", "a", "b"), ("a", 1, 0.5), ("b", 0.5, 1), ("c", 0.2, 0.1)], "square"),
        ([range(25), *([index / 25] * 25 for index in range(24)), ["about 1"] * 25], "'about 1'"),
    ],
)
def test_invalid_matrix_error_names_the_cause(gran, rows, message):
    assert message in gran.error("closure", write("matrix.csv", rows))
