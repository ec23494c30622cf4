"""Every result in the paper. What it prints follows the inner product; what it defines is Bhattacharyya's distance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gran_gpu as gg
from gran_gpu.measures.granulation import MEASURES
from gran_gpu.measures.statistics import classify_correlations
from tests import naive
from tests.measures.psvis import PAPER, WIDTHS, create_relation, create_table

VERSIONS = [("printed", "inner_product", 1e-4), ("recomputed", "bhattacharyya", 1e-6)]


@pytest.mark.parametrize(("version", "divergence", "atol"), VERSIONS)
def test_attribute_distances(version, divergence, atol):
    for name, expected in PAPER["example_3_4_attribute_distances"][version].items():
        assert_allclose(gg.distances(create_table(), attributes=name, divergence=divergence), expected, atol=atol)


def test_distances_of_one_pair():
    example = PAPER["example_3_6"]
    pair = tuple(np.subtract(example["objects"], 1))
    for name, expected in {**example["printed"]["distances"], None: example["printed"]["distance_A5"]}.items():
        assert gg.distances(create_table(), attributes=name, divergence="inner_product")[pair] == pytest.approx(
            expected, abs=1e-4
        )


def test_subset_distances():
    for name, expected in PAPER["example_3_7_subset_distances"]["printed"].items():
        actual = gg.distances(create_table(), attributes=range(int(name[1])), divergence="inner_product")
        assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("version", "divergence", "atol"), VERSIONS)
def test_kernel_matrices(version, divergence, atol):
    for name, expected in PAPER["example_3_10_kernel"][version].items():
        assert_allclose(create_relation(int(name[1]), divergence).to_dense(), expected, atol=atol)


def test_inclusion_is_the_reverse_of_what_is_printed():
    expected = PAPER["example_4_13_inclusion"]["recomputed"]
    assert gg.inclusion_degree(create_relation(5), create_relation(2)) == expected["D(A2/A5)"]
    assert gg.inclusion_degree(create_relation(2), create_relation(5)) == expected["D(A5/A2)"]


def check_measures(profile, version, atol, host=np.asarray):
    actual = np.stack([host(getattr(profile, name)) for name in MEASURES], axis=2)
    assert_allclose(actual, list(PAPER["tables_2_to_6_measures"][version].values()), atol=atol)


@pytest.mark.parametrize(("version", "divergence", "atol"), [*VERSIONS, ("with_hellinger", "hellinger", 1e-6)])
def test_measures_match_the_paper(version, divergence, atol):
    check_measures(gg.uncertainty_profile(create_table(), widths=WIDTHS, divergence=divergence), version, atol)
    single = gg.uncertainty(create_relation(5, divergence))
    expected = PAPER["tables_2_to_6_measures"][version]["A5"][7]
    assert_allclose([getattr(single, name) for name in MEASURES], expected, atol=atol)


def test_measures_on_every_backend(backend):
    profile = gg.uncertainty_profile(create_table(backend.array), widths=backend.array(WIDTHS))
    check_measures(profile, "recomputed", 1e-6, backend.host)
    assert_allclose(backend.host(gg.effectiveness(profile).variation), PAPER["table_7_cv"]["recomputed"], atol=1e-6)


@pytest.fixture(scope="module")
def printed():
    return gg.effectiveness(gg.uncertainty_profile(create_table(), widths=WIDTHS, divergence="inner_product"))


def test_variation_and_correlation(printed):
    assert_allclose(printed.variation, PAPER["table_7_cv"]["printed"], atol=1e-4)
    lower = np.tril_indices(4)
    for index, rows in enumerate(PAPER["tables_9_to_13_correlation_lower_triangle"]["printed"].values()):
        assert_allclose(printed.correlation[index][lower], np.concatenate(rows), atol=1e-4)
        assert (
            printed.labels[index][lower].tolist()
            == np.concatenate(PAPER["table_14_correlation_labels"]["recomputed"]).tolist()
        )


def test_labels_at_their_bounds():
    r = np.array([1, 0.99, 0.7, 0.69, 0.4, 0.39, 0, -0.39, -0.4, -0.7, -0.71, -1, np.nan])
    assert ",".join(classify_correlations(r)) == "CPC,HPC,HPC,MPC,MPC,LPC,NC,LNC,MNC,MNC,HNC,CNC,"


def test_anova_and_tukey(printed):
    expected = PAPER["table_15_anova"]["recomputed"]
    assert (printed.anova.statistic, printed.anova.pvalue) == pytest.approx((expected["F"], expected["p"]), rel=5e-3)
    interval, pairs = printed.tukey.confidence_interval(), np.triu_indices(4, 1)
    actual = [values[pairs] for values in (printed.tukey.statistic, interval.low, interval.high, printed.tukey.pvalue)]
    assert_allclose(np.transpose(actual), PAPER["table_16_tukey"]["recomputed"], atol=5e-4)


def test_the_printed_anova_needs_a_mistyped_input(printed):
    mistyped = printed.variation.copy()
    mistyped[2:4, 1] = 0.6048
    assert_allclose(mistyped, PAPER["table_15_anova"]["input_that_gives_printed"], atol=1e-4)
    expected = PAPER["table_15_anova"]["printed"]["between"]["F"]
    assert stats.f_oneway(*mistyped.T).statistic == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("divergence", "transitive"), [("bhattacharyya", False), ("hellinger", True)])
def test_the_counterexample_to_cos_transitivity(divergence, transitive):
    example = PAPER["counterexample_t_cos"]
    probabilities = gg.Table.from_distributions({"a": example["probabilities"]})
    R = gg.kernel_relation(probabilities, width=example["lambda_squared"] ** 0.5, divergence=divergence)
    assert_allclose(R.to_dense(), example[f"{divergence}_kernel"], atol=1e-6)
    assert gg.is_transitive(R, tnorm="cos") is transitive
    closed = gg.transitive_closure(R, tnorm="cos")
    assert gg.is_transitive(closed, tnorm="cos")
    expected = max(example[f"{divergence}_t_cos_12_23"], example[f"{divergence}_kernel"][0][2])
    assert closed[0, 2] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_monotonicity_bounds_and_transitivity_theorems_hold(seed):
    rng, object_count = np.random.default_rng(seed), 15
    probabilities = {f"a{index}": rng.dirichlet(np.ones(index + 2), object_count) for index in range(3)}
    data = gg.Table.from_distributions(probabilities)
    profile = gg.uncertainty_profile(data)
    for name, sign in zip(MEASURES, (1, -1, 1, -1), strict=True):
        assert np.all(sign * np.diff(getattr(profile, name), axis=1) > 0)
        assert np.all(sign * np.diff(getattr(profile, name), axis=0) < 0)
    assert np.all((1 / object_count <= profile.granulation) & (profile.granulation <= 1))
    assert np.all((profile.entropy >= 0) & (profile.entropy <= np.log2(object_count)))
    assert_allclose(profile.entropy + profile.rough_entropy, np.log2(object_count))
    assert_allclose(profile.granulation + profile.information_amount, 1)

    R = gg.kernel_relation(data, width=0.5)
    for coarser in (gg.kernel_relation(data, width=0.6), gg.kernel_relation(data, width=0.5, attributes=[0, 2])):
        assert gg.compare_relations(R, coarser).strictly_dependent
        assert gg.inclusion_degree(R, coarser) == 1
    hellinger = gg.kernel_relation(data, divergence="hellinger")
    assert gg.is_transitive(hellinger, tnorm="cos")
    assert_allclose(naive.closure(hellinger.to_dense(), "cos"), hellinger.to_dense(), atol=1e-7)
