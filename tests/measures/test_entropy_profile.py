import json
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gran_gpu as gg
from gran_gpu.measures.entropy_profile import bin_target, compute_entropy_profile

PAPER = json.loads((Path(__file__).parents[1] / "papers/double_granule.json").read_text())
X, Y = np.array(PAPER["table_6"]["conditions"]), np.array(PAPER["table_6"]["decision"])
MEASURES = {"double_granule": "entropy", "lower": "lower", "upper": "upper", "pooled": "pooled"}


def test_chain_reproduces_table_9(backend):
    profile = compute_entropy_profile(backend.array(X), backend.array(Y))
    actual = np.column_stack([backend.host(getattr(profile, name)) for name in MEASURES])
    expected = (PAPER["table_9"]["printed"] | PAPER["table_9"]["recomputed"])["macro"]
    assert_allclose(actual, expected, atol=PAPER["conventions"]["absolute_tolerance"])


@pytest.mark.parametrize("options", [{}, {"attributes": [3, 0]}, {"subsets": [[2], [1], [], [3, 0, 1]]}])
def test_profile_equals_one_call_per_subset(options):
    rng = np.random.default_rng(0)
    data = np.column_stack([rng.integers(0, 2, (80, 3)), rng.random(80)])
    target = np.r_[np.nan, np.nan, rng.random(78)]
    table = gg.Table(data, target, weights=rng.integers(0, 4, 80))
    profile = compute_entropy_profile(table, bins=3, **options)
    for subset, row in zip(profile.subsets, profile.to_frame().to_dict("records"), strict=True):
        assert row["attributes"] == tuple(f"x{index}" for index in subset)
        assert row["conditional_entropy"] == pytest.approx(gg.conditional_entropy(table, attributes=subset, bins=3))
        for name, measure in MEASURES.items():
            expected = gg.double_granule_entropy(table, attributes=subset, bins=3, measure=measure)
            assert row[name] == pytest.approx(expected)
    assert (profile.binned, profile.is_target_binned, profile.n_missing) == (("x3",), True, 2)
    assert profile.target_entropy == pytest.approx(gg.conditional_entropy(table, attributes=[], bins=3))
    assert gg.conditional_entropy(bin_target(table, 3), attributes=[]) == pytest.approx(profile.target_entropy)
    assert "exclude 2 objects" in repr(profile)


def test_plot_draws_the_entropy_and_its_bounds():
    profile = compute_entropy_profile(X, Y)
    bounds, conditional = profile.plot().axes
    assert_allclose([line.get_ydata() for line in bounds.lines], [getattr(profile, name) for name in MEASURES])
    assert_allclose(conditional.lines[0].get_ydata(), profile.conditional_entropy)


def test_profile_is_frozen():
    with pytest.raises(FrozenInstanceError):
        compute_entropy_profile(X, Y).n_missing = 1


@pytest.mark.parametrize(
    ("options", "pattern"),
    [({"y": None}, "target"), ({"y": Y, "bins": 1}, "bins"), ({"y": Y, "subsets": []}, "subsets")],
)
def test_invalid_arguments_raise_input_error(options, pattern):
    with pytest.raises(gg.InputError, match=pattern):
        compute_entropy_profile(X, **options)
