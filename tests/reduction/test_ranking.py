"""`rank_attributes` and its result."""

import numpy as np
import pandas as pd
import pytest

import gran_gpu as gg
from gran_gpu.criteria import KernelRelevance
from gran_gpu.reduction.ranking import rank_attributes
from tests.reduction.tables import draw_graded_table


@pytest.fixture(scope="module")
def ranking():
    X, y = draw_graded_table()
    frame = pd.DataFrame(X).add_prefix("x")
    frame = frame.assign(copy=-2 * X[:, 4], proxy=X[:, 1] + 0.6 * np.random.default_rng(1).normal(size=300), constant=1)
    return rank_attributes(frame, pd.Series(y, name="grade $1"))


def test_frame_has_a_row_for_every_attribute(ranking):
    frame = ranking.to_frame()
    assert frame.columns.tolist() == ["attribute", "rank", "weight", "selected", "selection_frequency", "substitute"]
    assert frame["rank"].tolist() == list(range(1, 12))
    assert frame["attribute"].tolist()[:3] == ["x4", "x1", "x6"] == list(ranking.reduct.names)
    assert frame["attribute"].tolist()[-2:] == ["copy", "constant"]
    assert frame["selected"].tolist() == [True] * 3 + [False] * 8
    assert frame["selection_frequency"].tolist() == [1] * 3 + [0] * 8
    assert frame["weight"].iloc[[0, -1]].tolist() == [1, 0]
    assert dict(frame[["attribute", "substitute"]].dropna().to_numpy()) == {"copy": "x4", "proxy": "x1"}


def test_text_and_html_name_the_target(ranking):
    assert "Selected 3 of 11 attributes to predict 'grade $1'" in repr(ranking)
    assert ranking._repr_html_().count("<tr>") == 12


def test_plot_shows_the_curve_its_uncertainty_the_size_and_the_target(ranking):
    figure = ranking.plot()
    curve, chosen_size, _ = figure.axes[0].lines
    np.testing.assert_array_equal(curve.get_ydata(), ranking.reduct.curve.errors)
    assert chosen_size.get_xdata() == [3, 3]
    assert len(figure.axes[0].collections) == 1
    assert r"grade \$1" in figure.get_suptitle()


def test_sampled_table_selects_as_reduct_does_on_every_backend(backend):
    (X, y), criterion = draw_graded_table(900), KernelRelevance(sample_size=500, n_landmarks=40)
    ranking = rank_attributes(backend.array(X), backend.array(y), criterion=criterion, required=[0])
    assert ranking.attributes[:4] == gg.reduct(X, y, criterion=criterion, required=[0]).attributes == (0, 4, 1, 6)
    assert backend.host(ranking.selection_frequencies).tolist() == [1] * 4 + [0] * 4


@pytest.mark.parametrize(
    ("options", "message"), [({}, "needs a target"), ({"y": [0, 1, 0], "criterion": "dependency"}, "a ranking needs")]
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(gg.InputError, match=message):
        rank_attributes(np.eye(3), **options)
