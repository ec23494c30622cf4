import datetime
from dataclasses import FrozenInstanceError
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import gran_gpu as gg
from gran_gpu.measures.cluster_summary import summarize_clusters


def compare_naively(values, is_member, weights):
    """Return the mean in the cluster, the mean of the others, and the effect size."""
    is_present = ~np.isnan(values)
    cluster_mean, other_mean, mean = (
        np.average(values[mask], weights=weights[mask])
        for mask in (is_present & is_member, is_present & ~is_member, is_present)
    )
    deviation = np.sqrt(np.average((values[is_present] - mean) ** 2, weights=weights[is_present]))
    return cluster_mean, other_mean, (cluster_mean - other_mean) / deviation


@pytest.mark.parametrize("seed", range(5))
def test_summary_matches_a_naive_reference(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"height": rng.normal(170, 9, 90), "color": rng.choice(["red", "green", "blue"], 90)})
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    labels, weights = rng.choice([-1, 4, 7], 90), rng.random(90)
    summary = summarize_clusters(gg.Table(frame, weights=weights), labels).to_frame()
    assert len(summary) == 6
    for row in summary.itertuples():
        is_member = labels == row.cluster
        if row.attribute == "height":
            expected = compare_naively(frame["height"].to_numpy(), is_member, weights)
        else:
            indicators = {
                color: np.where(frame["color"].isna(), np.nan, frame["color"] == color)
                for color in ("red", "green", "blue")
            }
            results = {color: compare_naively(values, is_member, weights) for color, values in indicators.items()}
            assert row.category == max(results, key=lambda color: results[color][0] - results[color][1])
            expected = results[row.category]
        assert (row.cluster_mean, row.other_mean, row.effect_size) == pytest.approx(expected)
        assert row.size == is_member.sum()
    assert summary["effect_size"].abs().groupby(summary["cluster"]).is_monotonic_decreasing.all()


def test_arrays_of_any_backend_keep_their_category_values(backend):
    table = gg.Table(backend.array([[1.0, 30], [3, 30], [11, 50], [13, 50]]), nominal=[1])
    frame = summarize_clusters(table, backend.array([0, 0, 1, 1])).to_frame()
    assert frame["category"].tolist() == [30, None, 50, None]
    assert frame["cluster_mean"].tolist() == pytest.approx([1, 2, 1, 12])


def test_dates_and_ordered_categories_are_decoded():
    dates = pd.to_datetime(["2020-01-01", "2020-01-03", "2024-06-01", "2024-06-05"])
    sizes = pd.Categorical(["S", "S", "M", "L"], ["S", "M", "L"], ordered=True)
    summary = summarize_clusters(pd.DataFrame({"joined": dates, "size": sizes}), ["old", "old", "new", "new"])
    rows = summary.to_frame().set_index(["cluster", "attribute"])
    assert rows.loc[("old", "joined"), "kind"] == "date"
    assert pd.Timestamp(rows.loc[("old", "joined"), "cluster_mean"]).date() == datetime.date(2020, 1, 2)
    assert rows.loc[("old", "size"), "category"] == "S"
    assert "2024-06-03" in repr(summary)


def test_constant_and_empty_attributes_have_no_effect():
    data = np.column_stack([np.full(6, 0.1), np.full(6, np.nan), [1, 2, 3, np.nan, np.nan, np.nan]])
    summary = summarize_clusters(data, [0, 0, 0, 1, 1, 1])
    assert summary.to_frame()[["attribute", "effect_size"]].to_numpy().tolist() == [["x0", 0], ["x0", 0]]
    assert repr(summary).count("(none)") == 2


def test_one_cluster_has_nothing_to_compare():
    summary = summarize_clusters([[1, "a"], [2, "b"], [4, "a"]], [5, 5, 5])
    assert summary.to_frame().empty
    assert repr(summary).startswith("1 cluster of 3 objects")
    assert summary.plot()._repr_png_().startswith(b"\x89PNG")


def test_long_labels_are_wrapped_and_never_truncated():
    name = "How <b>satisfied</b> were you with the $speed$ of the delivery of your most recent order from our store?"
    category = "Neither satisfied nor dissatisfied"
    summary = summarize_clusters(pd.DataFrame({name: [category, category, "Yes", "Yes"]}), [0, 0, 1, 1])
    expected = f"{name} = {category}"
    assert expected in "".join(ElementTree.fromstring(summary._repr_html_()).itertext())
    assert max(map(len, repr(summary).splitlines())) <= 100
    assert expected in " ".join(word for word in repr(summary).split() if word not in ("100%", "0%", "+2.00"))
    (tick,) = summary.plot().axes[0].get_yticklabels()
    assert tick.get_text().replace("\n", " ") == expected.replace("$", r"\$")


def test_plot_draws_the_effect_sizes_of_the_largest_clusters():
    labels = np.repeat(np.arange(12), np.arange(1, 13))
    summary = summarize_clusters(np.random.default_rng(0).random((len(labels), 6)), labels)
    frame = summary.to_frame(max_attributes=4)
    widths = [bar.get_width() for axes in summary.plot().axes for bar in axes.patches]
    assert widths == frame.loc[frame["cluster"] >= 3, "effect_size"].tolist()


def test_summary_is_frozen():
    with pytest.raises(FrozenInstanceError):
        summarize_clusters([[1], [2]], [0, 1]).sizes = None


@pytest.mark.parametrize(
    ("labels", "pattern"),
    [
        ([0, 1], r"labels has shape \(2,\), but there are 3 objects"),
        ([0, np.nan, 1], "labels is missing in row 1"),
        (["a", "b", np.nan], "labels is missing in row 2"),
        (np.array(["a", 1, 2], dtype=object), "only numbers or only strings"),
    ],
)
def test_invalid_labels_raise_input_error(labels, pattern):
    with pytest.raises(gg.InputError, match=pattern):
        summarize_clusters([[1], [2], [3]], labels)
