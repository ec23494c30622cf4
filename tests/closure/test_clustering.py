import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

import gran_gpu as gg


@pytest.mark.filterwarnings("ignore:No layer has")
@parametrize_with_checks([gg.QuotientClustering()])
def test_scikit_learn_conventions(estimator, check):
    with gg.config(engine="portable"):
        check(estimator)


def test_min_size_prevents_outlier_clusters(backend):
    wine = backend.array(load_wine().data)
    for min_size, sizes in ((0.05, [17, 37, 124]), (1, [1, 1, 176])):
        labels = gg.QuotientClustering(3, n_neighbors=None, min_size=min_size).fit_predict(wine)
        assert sorted(np.bincount(backend.host(labels))) == sizes


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_with_text_and_missing_values_are_clustered(library):
    columns = {"size": [1.0, 1.1, None, 5.0, 5.2, 5.1], "color": ["red"] * 3 + ["blue"] * 3, "shape": list("aaabbb")}
    model = gg.QuotientClustering().fit(pytest.importorskip(library).DataFrame(columns))
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.feature_names_in_.tolist() == list(columns)


def test_threshold_overrides_n_clusters():
    model = gg.QuotientClustering(threshold=0.5, kernel="linear", width=4, scale=None).fit([[0], [2], [5], [6], [9]])
    assert (model.labels_.tolist(), model.n_clusters_) == ([0, 0, 1, 1, 2], 3)


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 0},
        {"n_neighbors": 0},
        {"threshold": 2},
        {"min_size": -1},
        {"backend": "tpu"},
        {"width": "wide"},
        {"n_neighbors": 3, "width": 1},
        {"n_clusters": "auto", "n_neighbors": None},
    ],
)
def test_invalid_parameter_is_named_in_error(options):
    with pytest.raises(gg.InputError, match=next(iter(options))):
        gg.QuotientClustering(**options).fit(np.eye(3))


def test_table_with_many_duplicates_is_clustered(data_dir):
    skin = pd.read_csv(data_dir / "Skin_NonSkin.txt.gz", usecols=["r", "g", "b"])
    model = gg.QuotientClustering(n_neighbors=None, min_size=0.05).fit(skin)
    assert model.hierarchy_.block_counts[-1] == len(skin.drop_duplicates())
    assert np.bincount(model.labels_).min() >= 0.05 * len(skin)
    assert model.n_clusters_ == 2
