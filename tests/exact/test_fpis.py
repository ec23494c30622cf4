import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg

PAPER = json.loads((Path(__file__).parents[1] / "papers/fpis.json").read_text())
ALGORITHMS = {
    "algorithm_1": {"search": "scan", "criterion": "intersection"},
    "algorithm_2": {"search": "scan", "criterion": "relation_entropy"},
    "algorithm_3": {"search": "backward", "criterion": "relation_entropy"},
    "algorithm_4": {"search": "forward", "criterion": "relation_entropy", "prune": False},
}


def build_system(backend, relations, weights=None):
    return gg.RelationSystem({name: backend.array(matrix) for name, matrix in relations.items()}, weights=weights)


def to_one_based(attributes):
    return [index + 1 for index in attributes]


def assert_attribute_classes(system, expected):
    result = gg.all_reducts(system)
    assert [to_one_based(reduct) for reduct in result.reducts] == expected["reducts"]
    for name in ("core", "relatively_necessary", "unnecessary"):
        assert to_one_based(getattr(result, name)) == expected[name]
    assert to_one_based(gg.core(system)) == expected["core"]
    assert len(gg.minimum_reduct(system).attributes) == len(expected["reducts"][0])


def test_example_2_4_matches_the_paper(backend):
    example = PAPER["example_2_4"]
    relation = build_system(backend, {"R": example["relation"]}, example["probabilities"]).intersection()
    weighted = example["printed"]["weighted_relation"]
    assert_allclose(backend.host(relation.to_dense()) * backend.host(relation.weights), weighted)
    assert_allclose(backend.host(relation.cardinalities()), np.sum(weighted, axis=1))


def test_examples_4_9_and_5_5_match_the_paper(backend):
    example = PAPER["example_4_9"]
    system, printed = build_system(backend, example["relations"], example["probabilities"]), example["printed"]
    assert_array_equal(backend.host(system.intersection().to_dense()), printed["intersection"])
    assert_allclose(backend.host(system.intersection().cardinalities()), np.sum(printed["weighted_intersection"], 1))
    assert_attribute_classes(system, printed)
    assert gg.reduct(system).full_score == pytest.approx(PAPER["example_5_5"]["full_precision"]["entropy"], abs=1e-9)


@pytest.mark.parametrize("family", ["family_1", "family_2"])
def test_example_6_1_matches_brute_force(backend, family):
    assert_attribute_classes(
        build_system(backend, PAPER["example_6_1"][family]), PAPER["example_6_1"]["brute_force"][family]
    )


@pytest.mark.parametrize("case", PAPER["table_1"])
def test_table_1_matches_the_paper(backend, case):
    (family, weights), expected, example = case.rsplit("_", 1), PAPER["table_1"][case], PAPER["example_6_1"]
    system = build_system(backend, example[family], example["probabilities"][weights])
    for index, (name, options) in enumerate(ALGORITHMS.items()):
        result = gg.reduct(system, **options)
        assert to_one_based(result.attributes) == expected["recomputed"][name]
        assert gg.is_reduct(system, attributes=result.names) is expected["recomputed_is_reduct"][index]
        printed = [f"R{number}" for number in expected["printed"][name]]
        assert gg.is_reduct(system, attributes=printed) is expected["printed_is_reduct"][index]
        subset_matrix, full_matrix = (backend.host(system.intersection(names).to_dense()) for names in (printed, None))
        assert np.array_equal(subset_matrix, full_matrix) is expected["printed_keeps_intersection"][index]
    assert result.full_score == pytest.approx(expected["entropy"], abs=1e-6)
