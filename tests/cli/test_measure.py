import numpy as np
import pytest

import gran_gpu as gg
from tests.cli.conftest import write

LONG_FORMAT = "--objects", "town", "--attributes", "year", "--values", "party", "--counts", "votes"
PROBABILITIES = {"2020": [[0.75, 0.25], [0.5, 0.5], [0, 1]], "2024": [[0.5, 0.5], [0.2, 0.8], [1, 0]]}


@pytest.fixture
def votes(gran):
    rows = [
        (town, year, party, round(20 * probability), "coast" if town < "c" else "hills")
        for year, probabilities in PROBABILITIES.items()
        for town, pair in zip("abc", probabilities, strict=True)
        for party, probability in zip(("left", "right"), pair, strict=True)
    ]
    return write("votes.csv", [("town", "year", "party", "votes", "region"), *rows[::-1]])


def test_chain_agrees_with_the_functions(gran):
    table, record = gg.read_table("sample:wine"), gran.json("measure", "sample:wine")
    np.testing.assert_allclose(record["entropy"], gg.uncertainty_profile(table).entropy)
    approximation = gg.approximation_profile(table, thresholds=[0.8])
    np.testing.assert_allclose(record["approximation"]["dependency"], approximation.dependency[:, 0])
    for size in range(1, 14):
        options = {"attributes": range(size), "bins": 5}
        assert record["granules"]["conditional_entropy"][size - 1] == pytest.approx(
            gg.conditional_entropy(table, **options)
        )
        for key in ("double_granule", "lower", "upper", "pooled"):
            expected = gg.double_granule_entropy(table, measure=key.replace("double_granule", "entropy"), **options)
            assert record["granules"][key][size - 1] == pytest.approx(expected)
    assert "Binned for the entropies of the target: alcohol" in gran("measure", "sample:wine")


def test_each_measures_single_attributes_in_the_given_order(gran):
    record = gran.json("measure", "sample:wine", "--each", "--only", "hue,2..1", "--widths", "0.1,0.3", "--bins", 3)
    table, names = gg.read_table("sample:wine"), ["hue", "ash", "malic_acid"]
    assert record["attributes"] == names
    expected = gg.uncertainty_profile(table, subsets=[[name] for name in names], widths=[0.1, 0.3])
    np.testing.assert_allclose(record["granulation"], expected.granulation)
    expected_entropies = [gg.conditional_entropy(table, attributes=[name], bins=3) for name in names]
    assert record["granules"]["conditional_entropy"] == pytest.approx(expected_entropies)


def test_continuous_target_with_missing_values_is_binned(gran):
    rows = [(index % 7, "" if index < 2 else index * 1.5) for index in range(40)]
    record = gran.json("measure", write("prices.csv", [("size", "price"), *rows]), "--target", "price")
    assert (record["granules"]["binned"], record["n_missing_target"]) == (["price"], 2)
    table = gg.read_table("prices.csv", target="price")
    assert record["granules"]["conditional_entropy"] == pytest.approx([gg.conditional_entropy(table, bins=5)])


def test_report_leads_with_the_best_single_attributes(gran):
    table = gg.read_table("sample:wine")
    information = {name: gg.mutual_information(table, attributes=[name], bins=5) for name in table.names}
    target_entropy = gg.conditional_entropy(table, attributes=[])
    best_names = sorted(information, key=information.get, reverse=True)[:3]
    ranking = ", ".join(f"{name} ({information[name] / target_entropy:.0%})" for name in best_names)
    for options in ((), ("--each",), ("--only", "12..0")):
        report = gran("measure", "sample:wine", *options)
        assert report.startswith(f"Best single attributes, by the entropy of 'cultivar' that they explain: {ranking}.")
        assert ("overstate" in report) == (options != ("--each",))


def test_report_shows_an_interaction(gran):
    write("xor.csv", [("a", "b", "y"), *[(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)] * 5])
    assert gran("measure", "xor.csv", "--target", "y").startswith(
        "No attribute alone explains 1% of the entropy of 'y'. Together, the attributes explain 100%. 2 attributes"
    )


@pytest.mark.parametrize("options", [(), ("--each",)])
def test_report_without_a_target_names_constant_attributes(gran, options):
    write("constant.csv", [("dose", "site"), *((index % 4, 7) for index in range(12))])
    assert "No gain from: site." in gran("measure", "constant.csv", *options)
    assert gran("measure", "constant.csv", "--only", "site", *options).startswith("No attribute distinguishes")


def test_widths_add_a_table_to_the_report(gran, shop):
    assert "at each width" not in gran("measure", shop)
    assert "at each width" in gran("measure", shop, "--widths", "0.1,0.2")


@pytest.mark.parametrize("command", ["measure", "cluster"])
def test_attribute_counts_agree_and_exclude_identifiers(gran, shop, command):
    record = gran.json(command, shop)
    assert record["n_attributes"] == len(record["attributes"]) == 5
    assert "using 5 attributes" in gran.err


def test_long_format_matches_a_table_of_distributions(gran, votes):
    record = gran.json("measure", votes, *LONG_FORMAT, "--target", "region", "--divergence", "hellinger")
    table = gg.Table.from_distributions(PROBABILITIES, ["coast", "coast", "hills"])
    assert (record["attributes"], record["n_objects"]) == (["2020", "2024"], 3)
    np.testing.assert_allclose(record["entropy"], gg.uncertainty_profile(table, divergence="hellinger").entropy)
    approximation = gg.approximation_profile(table, thresholds=[0.8], divergence="hellinger")
    np.testing.assert_allclose(record["approximation"]["dependency"], approximation.dependency[:, 0])
    assert gran.json("measure", votes, *LONG_FORMAT, "--only", "2024")["attributes"] == ["2024"]
    assert "must have one value per object" in gran.error("measure", votes, *LONG_FORMAT, "--target", "party")


def test_long_format_clusters_objects(gran, votes, tmp_path):
    gran("cluster", votes, *LONG_FORMAT, "--output", "towns.csv")
    assert (tmp_path / "towns.csv").read_text() == "town,cluster\na,0\nb,0\nc,1\n"


def test_histograms_mix_with_other_columns(gran, tmp_path):
    rows = [(1.5, 3, 1, "", "a"), (2.5, 1, 1, 2, "b"), (4.0, 0, 5, 5, "b"), (1.0, 0, 0, 0, "a")]
    write("books.csv", [("price", "stars_1", "stars_2", "stars_3", "y"), *rows])
    arguments = "books.csv", "--histogram", "stars_1..stars_3", "--target", "y"
    cells = [[0.75, 0.25, 0], [0.25, 0.25, 0.5], [0, 0.5, 0.5], None]
    frame = pytest.importorskip("pandas").DataFrame({"price": [row[0] for row in rows], "stars": cells})
    record = gran.json("measure", *arguments)
    assert record["attributes"] == ["price", "stars"]
    np.testing.assert_allclose(record["entropy"], gg.uncertainty_profile(frame).entropy)
    gran("reduce", *arguments, "--only", "stars", "--criterion", "fuzzy_dependency", "--output", "kept.csv")
    assert (tmp_path / "kept.csv").read_text().startswith("stars_1,stars_2,stars_3,y\n3,1,,a\n")


def test_output_stays_short_on_a_wide_table(gran):
    cells = np.random.default_rng(0).integers(0, 2, (12, 1501))
    write("wide.csv", [[f"{'long name ' * 9}{index}" for index in range(1501)], *cells])
    gran("measure", "wide.csv", "--target", "last")
    assert len(gran.out.splitlines()) < 40
    assert max(map(len, gran.out.splitlines())) < 140
    gran(
        "reduce",
        "wide.csv",
        "--target",
        "last",
        "--criterion",
        "dependency",
        "--min-attributes",
        1400,
        "--search",
        "scan",
    )
    assert len(gran.out.splitlines()) < 45


def test_real_distributions_give_intermediate_granulation(gran, data_dir):
    long = "--objects", "state", "--attributes", "year", "--values", "party_simplified", "--counts", "candidatevotes"
    states = gran.json("measure", data_dir / "1976-2020-president.csv.gz", *long)
    middle = np.array(states["granulation"])[:, 4]
    assert (states["n_objects"], len(middle)) == (51, 12)
    assert 0.1 < middle[-1] < middle[0] - 0.2 < 0.75
    histogram = "--histogram", "stars=ratings_1..ratings_5", "--only", "stars"
    books = gran.json("measure", data_dir / "goodbooks-books.csv.gz", *histogram)
    assert (books["n_objects"], books["attributes"]) == (10_000, ["stars"])
    assert 0.1 < books["granulation"][0][4] < 0.9
