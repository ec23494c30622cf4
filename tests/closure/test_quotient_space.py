"""Every example in the paper on hierarchical quotient spaces. It numbers objects from 1."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg

PAPER = json.loads((Path(__file__).parents[1] / "papers" / "quotient_space.json").read_text())


def list_blocks(labels):
    return [(np.flatnonzero(labels == block) + 1).tolist() for block in range(labels.max() + 1)]


def build_from_blocks(layers):
    return gg.Hierarchy.from_partitions(
        [
            [label for _, label in sorted((member, label) for label, block in enumerate(layer) for member in block)]
            for layer in layers
        ]
    )


def build_from_sizes(sizes):
    return gg.Hierarchy.from_partitions([np.arange(len(sizes)).repeat(sizes)])


@pytest.mark.parametrize(
    ("name", "matrix", "expected"),
    [
        ("example_2_6", "R1", PAPER["example_2_6"]["derived"]["R1"]),
        ("example_4_3", "similarity", PAPER["example_4_3"]["recomputed"]),
        ("counterexample_algorithm_1", "similarity", PAPER["counterexample_algorithm_1"]["full_hierarchy"]),
    ],
)
def test_hierarchies_match_the_paper(backend, name, matrix, expected):
    result = gg.hierarchy(backend.array(PAPER[name][matrix]))
    layers = range(len(result))
    assert backend.host(result.thresholds).tolist() == expected["thresholds"]
    assert backend.host(result.block_counts).tolist() == expected["partition_sequence"]
    assert [list_blocks(backend.host(result.partition(layer))) for layer in layers] == expected["partitions"]
    assert [backend.host(result.block_sizes(layer)).tolist() for layer in layers] == expected["subblock_sequences"]
    assert_allclose(backend.host(result.entropies), expected["entropies"], atol=1e-9)


def test_different_equivalences_have_the_same_partitions():
    example = PAPER["example_2_6"]
    assert gg.is_transitive(example["R1"])
    assert gg.hierarchy(example["R2"]).thresholds.tolist() == example["derived"]["R2_thresholds"]
    assert astuple(gg.compare_hierarchies(example["R1"], example["R2"])) == (False, True, True, True, True)


@pytest.mark.parametrize("stage", ["before", "after"])
def test_entropy_of_moving_one_object(stage):
    example = PAPER["example_3_9"]
    assert_allclose(build_from_sizes(example["printed"][stage]).entropies, [example["derived"][f"entropy_{stage}"]])


def test_isomorphic_hierarchies():
    example = PAPER["example_3_13"]
    first, second = build_from_blocks(example["hierarchy_1"]), build_from_blocks(example["hierarchy_2"])
    for result in (first, second):
        assert result.block_counts.tolist() == example["printed"]["partition_sequence"]
        assert [result.block_sizes(layer).tolist() for layer in range(3)] == example["printed"]["subblock_sequences"]
        assert_allclose(result.entropies, example["derived"]["entropies"])
    assert astuple(gg.compare_hierarchies(first, second)) == (False, False, False, False, True)


def test_closure_and_cuts_of_a_similarity(backend):
    example = PAPER["example_4_3"]
    R = backend.array(example["similarity"])
    result, closed = gg.hierarchy(R), gg.transitive_closure(R)
    assert_array_equal(backend.host(closed), example["derived"]["closure"])
    assert_array_equal(backend.host(result.to_dense()), example["derived"]["closure"])
    cuts = [
        list_blocks(backend.host(result.partition(threshold=level))) for level in example["printed"]["layer_thresholds"]
    ]
    assert cuts == example["derived"]["partitions_at_printed_thresholds"]
    assert gg.compare_hierarchies(R, closed).equal_closure


def test_thresholds_from_the_n_largest_values_miss_a_layer():
    example = PAPER["counterexample_algorithm_1"]
    result = gg.hierarchy(example["similarity"])
    cuts = [list_blocks(result.partition(threshold=level)) for level in example["n_largest_values"]]
    assert cuts == example["partitions_from_n_largest"]
    assert list_blocks(result.partition(0)) not in cuts


def test_equal_entropy_does_not_mean_equal_sizes():
    example = PAPER["counterexample_theorem_3_11"]
    first, second = map(build_from_sizes, example["subblock_sequences"])
    assert_allclose([first.entropies[0], second.entropies[0]], example["entropy"])
    assert not gg.compare_hierarchies(first, second).same_block_sizes
