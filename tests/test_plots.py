"""Plots and notebook tables show the numbers of the result, and text from the input verbatim."""

import itertools
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.measures.cluster_summary import summarize_clusters
from gran_gpu.measures.entropy_profile import compute_entropy_profile
from gran_gpu.plots import plot_matrix, save_figure
from gran_gpu.plots.figures import get_cluster_colors
from gran_gpu.reports.layout import sample_indices
from tests.measures import psvis

NAMES = ["$\\nonsense$", "<b>&", "_tab\there"]
ESCAPED_NAMES = ["$\\nonsense$", "<b>&", "_tab\\there"]
BITS = np.array([*itertools.product((0.0, 1.0), repeat=3)])
PARITY = BITS.sum(axis=1) % 2
RESULTS = {
    "reduct": lambda table: gg.reduct(table, criterion="dependency"),
    "reducts": gg.all_reducts,
    "uncertainty": gg.uncertainty_profile,
    "approximation": gg.approximation_profile,
    "entropies": compute_entropy_profile,
}


def extract_svg_text(figure, output_directory):
    save_figure(figure, output_directory / "figure.svg")
    return " ".join(ElementTree.parse(output_directory / "figure.svg").getroot().itertext())


@pytest.mark.parametrize("kind", RESULTS)
def test_names_are_not_parsed_as_markup(kind, tmp_path):
    result = RESULTS[kind](gg.Table(BITS, PARITY, names=NAMES))
    page = ElementTree.fromstring(result._repr_html_())
    assert page.find(".//table") is not None
    assert page.find(".//b") is None
    for text in (extract_svg_text(result.plot(), tmp_path), "".join(page.itertext())):
        assert [name for name in ESCAPED_NAMES if name not in text] == []


def test_reduct_draws_its_scores_from_any_array(backend):
    result = gg.reduct(backend.array(BITS), backend.array(PARITY), criterion="conditional_entropy")
    scores, importances = result.plot().axes
    assert scores.lines[0].get_xdata().tolist() == [1, 1, 1, 0]
    assert [bar.get_width() for bar in importances.patches] == [1, 1, 1]
    assert "1.0000" in result._repr_html_()


def test_reducts_of_no_and_very_many_attributes():
    result = gg.reduct(BITS, PARITY, criterion="conditional_entropy")
    for size in (0, 3000):
        names, values = tuple(f"{'long ' * 30}{index}" for index in range(size)), np.r_[np.inf, np.ones(3000)][:size]
        resized = replace(result, attributes=tuple(range(size)), names=names, scores=values, importances=values)
        figure = resized.plot()
        assert len(figure.axes[0].get_yticklabels()) == min(size, 30) + 1
        assert figure._repr_png_().startswith(b"\x89PNG")
        assert resized._repr_html_().count("<tr>") < 25


def test_profile_plots_each_measure_by_width_and_by_subset():
    profile = gg.uncertainty_profile(BITS, widths=[0.5, 1, 2])
    axes = profile.plot().axes
    np.testing.assert_array_equal([line.get_ydata() for line in axes[1].lines], profile.entropy)
    np.testing.assert_array_equal([line.get_ydata() for line in axes[5].lines], profile.entropy.T)


def test_small_dendrogram_has_every_object_and_height(tmp_path):
    hierarchy = gg.hierarchy([[1, 0.9, 0.2], [0.9, 1, 0.4], [0.2, 0.4, 1]])
    figure = hierarchy.plot(clusters=hierarchy.partition(n_clusters=2), names=NAMES)
    ticks = {tick.get_text(): tick.get_position()[0] for tick in figure.axes[1].get_xticklabels()}
    expected_positions = [ticks["0.1"], ticks["0.1"], ticks["0.6"], ticks["0.6"]]
    assert sorted(line.get_xdata()[1] for line in figure.axes[0].lines) == pytest.approx(expected_positions)
    text = extract_svg_text(figure, tmp_path)
    assert [
        name for name, label in zip(ESCAPED_NAMES, "001", strict=True) if f"{name} · cluster {label}" not in text
    ] == []
    with pytest.raises(gg.InputError, match="names has 2 entries"):
        hierarchy.plot(names=NAMES[:2])


@pytest.mark.parametrize(
    ("make_hierarchy", "text"),
    [
        (lambda: gg.hierarchy(gg.kernel_relation(gg.Table.from_distributions({"p": np.eye(3)}))), "∞"),
        (lambda: gg.hierarchy([[1.0]]), "1 object"),
        (lambda: gg.hierarchy(np.ones((70, 70))), "70 objects"),
        (lambda: gg.Hierarchy.from_partitions([[0, 0, 1, 1], [0, 1, 2, 2]]), "layers above the finest"),
    ],
)
def test_degenerate_hierarchies_are_plotted(make_hierarchy, text, tmp_path):
    hierarchy = make_hierarchy()
    assert text in extract_svg_text(hierarchy.plot(), tmp_path)
    assert hierarchy._repr_html_().count("<tr>") == len(hierarchy) + 1


def plot_points(points, clusters=None):
    """Plot the hierarchy of points on a line, and return the figure and its icicle image."""
    figure = gg.hierarchy(gg.kernel_relation(points[:, None], scale=None)).plot(clusters=clusters)
    return figure, np.asarray(figure.axes[0].images[0].get_array())


def test_icicle_plot_draws_every_object_in_proportion():
    points = np.r_[np.linspace(0, 1, 600), np.linspace(5, 6, 300), 10.0 + 3 * np.arange(100)]
    figure, image = plot_points(points, np.repeat([0, 1, 2], [600, 300, 100]))
    fractions = [np.isclose(image[:, -1], get_cluster_colors(index)).all(axis=1).mean() for index in range(3)]
    assert fractions == pytest.approx([0.6, 0.3, 0.1], abs=0.005)
    legend = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert legend == ["cluster 0 (600)", "cluster 1 (300)", "cluster 2 (100)"]
    # At distance 0 every object is alone, and is drawn pale.
    assert 0.7 < image[:, 0].min() <= image[:, 0].min(axis=1).max() < 1


def test_icicle_plot_separates_nearly_tied_merges():
    gaps = 1 + 1e-4 * np.random.default_rng(0).random(500)
    figure, image = plot_points(np.cumsum(gaps))
    assert len(np.unique(image, axis=1)[0]) > 100
    ticks = [float(tick.get_text()) for tick in figure.axes[1].get_xticklabels()]
    assert ticks == sorted(set(ticks))
    assert sum(1 <= tick <= 1.0001 for tick in ticks) >= 4


def test_heat_map_is_ordered_and_bounded():
    matrix = np.random.default_rng(0).random((1300, 1300))
    (image,) = plot_matrix({"closure": matrix}, order=np.arange(1300)[::-1]).axes[0].images
    np.testing.assert_array_equal(image.get_array(), matrix[::-3, ::-3])


@pytest.mark.parametrize("count", [1, 20, 21, 22, 49, 100_000])
def test_sample_indices_include_both_ends(count):
    indices = sample_indices(count)
    assert (indices[0], indices[-1], len(indices)) == (0, count - 1, min(count, 20))
    assert indices == sorted(set(indices))


def test_entropy_sequence_plot_shows_each_layer():
    layers = gg.hierarchy([[1, 0.9, 0.2], [0.9, 1, 0.4], [0.2, 0.4, 1]])
    np.testing.assert_array_equal(
        layers.plot_entropies().axes[0].lines[0].get_data(), [[0.4, 0.9, 1], layers.entropies]
    )
    assert gg.Hierarchy.from_partitions([[0, 0], [0, 1]]).plot_entropies().axes[0].get_xlabel() == "layer"


def test_tukey_plot_separates_the_significant_differences():
    result = gg.effectiveness(gg.uncertainty_profile(psvis.create_table(), widths=psvis.WIDTHS))
    pairs = np.triu_indices(4, 1)
    significant_points = result.plot().axes[0].containers[0].lines[0].get_xdata()
    assert list(significant_points) == list(result.tukey.statistic[pairs][result.tukey.pvalue[pairs] < 0.05]) != []
    with pytest.raises(gg.InputError, match="two attribute subsets"):
        gg.effectiveness(gg.uncertainty_profile([[0], [1], [3]])).plot()


def test_plot_of_one_cluster_explains_why_it_has_no_bars():
    (axes,) = summarize_clusters([[1], [2], [3]], [0, 0, 0]).plot().axes
    assert [text.get_text() for text in axes.texts] == ["No other cluster to compare"]
