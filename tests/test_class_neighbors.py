import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg
from gran_gpu.relations.relation import use_relations

OBJECT_COUNT, CLASS_COUNT = 19, 6
RNG = np.random.default_rng(0)
# The classes 0, 3 and 5 are empty, and class 4 has two members.
CLASSES = RNG.permutation(np.repeat([-1, 1, 2, 4], [3, 8, 6, 2]))
GRID = RNG.integers(0, 3, (OBJECT_COUNT, 2)).astype(float)
PROBABILITIES = np.array([[1, 0, 0], [0, 0.5, 0.5], [0, 0.25, 0.75]])[RNG.integers(0, 3, OBJECT_COUNT)]


def create_distribution_relation(convert, divergence):
    table = gg.Table.from_distributions({"vote": convert(PROBABILITIES)})
    return gg.kernel_relation(table, width=1, divergence=divergence)


RELATIONS = {
    "kernel": lambda convert: gg.kernel_relation(convert(GRID), width=1),
    "partition": lambda convert: gg.partition(convert(GRID)),
    "intersection": lambda convert: gg.kernel_relation(convert(GRID), width=1) & gg.partition(convert(GRID[:, :1])),
    "infinite_distances": lambda convert: create_distribution_relation(convert, "bhattacharyya"),
    "positive_self_distance": lambda convert: create_distribution_relation(convert, "inner_product"),
}


@pytest.mark.parametrize("kind", RELATIONS)
@pytest.mark.parametrize("neighbor_count", [1, 4])
def test_class_neighbors_match_sorted_rows(backend, kind, neighbor_count):
    engine = backend.engine if kind == "kernel" else "portable"  # the others would only compile more kernels
    with gg.config(memory=64 * CLASS_COUNT * neighbor_count * 10, engine=engine):
        operand = RELATIONS[kind](backend.array)
        with use_relations({"relation": operand}) as (relation,):
            arguments = backend.array(CLASSES), CLASS_COUNT, neighbor_count
            similarities, indices = map(backend.host, relation._find_class_neighbors(*arguments))
            maxima = backend.host(relation._compute_class_maxima(*arguments[:2]))
        matrix = backend.host(operand.to_dense())
    expected_indices = np.full(indices.shape, -1)
    for class_index in range(CLASS_COUNT):
        members = np.flatnonzero(class_index == CLASSES)
        ranked = members[np.argsort(-matrix[:, members].round(12), axis=1, stable=True)][:, :neighbor_count]
        expected_indices[:, class_index, : ranked.shape[1]] = ranked
    rows = np.arange(OBJECT_COUNT)[:, None, None]
    expected = np.where(expected_indices < 0, -1, matrix[rows, expected_indices])
    assert_allclose(similarities, expected, atol=1e-12)
    assert_allclose(maxima, np.maximum(expected[:, :, 0], 0), atol=1e-12)
    if kind == "positive_self_distance":  # an object precedes its equals
        assert_allclose(np.where(indices < 0, -1, matrix[rows, indices]), expected, atol=1e-12)
    else:
        assert_array_equal(indices, expected_indices)
