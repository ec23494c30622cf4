"""Each public function stays within a budget of launches, synchronizations and bytes moved.

The budgets are about twice what the functions use, and are the same for each row count. Only the rounds of a spanning
tree and of repeated squaring grow, as the logarithm of the row count.
"""

import inspect
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.utils.arrays import upload_array

pytestmark = pytest.mark.cuda_offline

COLUMN_COUNT = 5
FIXED_BYTES = 4 << 10
HOST_TABLE_COLUMNS = 3 * (COLUMN_COUNT + 1)
"""A table on the host may cross three times, because each primitive places its own work."""


class Budget(NamedTuple):
    """Upper bounds for one call on device arrays. Bytes beyond `FIXED_BYTES` are counted in float64 columns."""

    launches: int
    synchronizations: int
    uploaded_columns: int = 0
    downloaded_columns: int = 0


def create_inputs(row_count, convert):
    rng = np.random.default_rng(0)
    data = rng.random((row_count, COLUMN_COUNT))
    labels = (data[:, 0] + data[:, 3] > 1).astype(int)
    codes = (data * 3).astype(int)
    return SimpleNamespace(
        data=convert(data),
        labels=convert(labels),
        codes=convert(codes),
        decisions=convert((codes[:, 0] + codes[:, 3]) % 2),
        matrix=convert(np.exp(-np.abs(data[:, :1] - data[:, 0]))),
        relation=gg.kernel_relation(convert(data), width=0.3),
        wider_relation=gg.kernel_relation(convert(data), width=0.5),
    )


CALLS = {
    "all_reducts": lambda inputs: gg.all_reducts(inputs.codes, inputs.decisions),
    "approximation_profile": lambda inputs: gg.approximation_profile(inputs.data, inputs.labels),
    "approximations": lambda inputs: gg.approximations(inputs.relation, inputs.labels).lower,
    "compare_hierarchies": lambda inputs: gg.compare_hierarchies(
        gg.hierarchy(inputs.relation), gg.hierarchy(inputs.matrix)
    ),
    "compare_relations": lambda inputs: gg.compare_relations(inputs.relation, inputs.wider_relation),
    "compose": lambda inputs: gg.compose(inputs.matrix, inputs.matrix),
    "compute_entropy_profile": lambda inputs: gg.compute_entropy_profile(inputs.codes, inputs.decisions),
    "compute_kernel_matrices": lambda inputs: gg.compute_kernel_matrices(
        inputs.data, queries=inputs.data[:7], subsets=[[0], [1, 2]], widths=[0.3, 0.5]
    ),
    "find_neighbors": lambda inputs: gg.find_neighbors(inputs.data, 3),
    "find_cut_points": lambda inputs: gg.find_cut_points(inputs.data, inputs.labels),
    "summarize_closure": lambda inputs: gg.summarize_closure(inputs.matrix, inputs.matrix),
    "summarize_clusters": lambda inputs: gg.summarize_clusters(inputs.data, inputs.labels),
    "conditional_entropy": lambda inputs: gg.conditional_entropy(inputs.data, inputs.labels, bins=3),
    "core": lambda inputs: gg.core(inputs.codes, inputs.decisions),
    "discernibility": lambda inputs: gg.discernibility(inputs.codes, inputs.decisions),
    "distances": lambda inputs: gg.distances(inputs.data),
    "double_granule_entropy": lambda inputs: gg.double_granule_entropy(inputs.codes, inputs.labels, level="meso"),
    "effectiveness": lambda inputs: gg.effectiveness(gg.uncertainty_profile(inputs.data)),
    "entropy": lambda inputs: gg.entropy(inputs.codes),
    "hierarchy": lambda inputs: gg.hierarchy(inputs.relation),
    "inclusion_degree": lambda inputs: gg.inclusion_degree(inputs.relation, inputs.wider_relation),
    "is_reduct": lambda inputs: gg.is_reduct(inputs.codes, inputs.decisions, attributes=[0, 3]),
    "is_transitive": lambda inputs: gg.is_transitive(inputs.matrix),
    "kernel_relation": lambda inputs: gg.kernel_relation(inputs.data).cardinalities(),
    "minimum_reduct": lambda inputs: gg.minimum_reduct(inputs.codes, inputs.decisions),
    "mutual_information": lambda inputs: gg.mutual_information(inputs.codes, inputs.labels),
    "partition": lambda inputs: gg.partition(inputs.data, bins=3).cardinalities(),
    "reduct": lambda inputs: gg.reduct(inputs.data, inputs.labels),
    "reduct:conditional_entropy": lambda inputs: gg.reduct(
        inputs.codes, inputs.decisions, criterion="conditional_entropy"
    ),
    "reduct:fuzzy_dependency": lambda inputs: gg.reduct(inputs.data, inputs.labels, criterion="fuzzy_dependency"),
    "transitive_closure": lambda inputs: gg.transitive_closure(inputs.relation),
    "transitive_closure:product": lambda inputs: gg.transitive_closure(inputs.matrix, tnorm="product"),
    "uncertainty": lambda inputs: gg.uncertainty(inputs.relation),
    "uncertainty_profile": lambda inputs: gg.uncertainty_profile(inputs.data),
    "induce_rules": lambda inputs: gg.induce_rules(inputs.data, inputs.labels),
    "score_labels": lambda inputs: gg.score_labels(inputs.data, inputs.labels),
    "select_instances": lambda inputs: gg.select_instances(inputs.data, inputs.labels),
    "FuzzyRoughClassifier": lambda inputs: (
        gg.FuzzyRoughClassifier().fit(inputs.data, inputs.labels).predict(inputs.data)
    ),
    "FuzzyRoughRegressor": lambda inputs: gg.FuzzyRoughRegressor().fit(inputs.data, inputs.labels).predict(inputs.data),
    "InstanceSelector": lambda inputs: gg.InstanceSelector().fit_resample(inputs.data, inputs.labels),
    "reduct:kernel_loss": lambda inputs: gg.reduct(inputs.data, inputs.labels, criterion="kernel_loss"),
    "rank_attributes": lambda inputs: gg.rank_attributes(inputs.data, inputs.labels),
    "build_neighbor_relation": lambda inputs: gg.build_neighbor_relation(inputs.data),
    "extract_backbone": lambda inputs: gg.extract_backbone(inputs.relation),
    "trace_elimination": lambda inputs: gg.trace_elimination(inputs.data, criterion="relation_entropy"),
    "QuotientClustering": lambda inputs: gg.QuotientClustering().fit(inputs.data),
    "ReductSelector": lambda inputs: gg.ReductSelector().fit_transform(inputs.data, inputs.labels),
}
BUDGETS = {
    "all_reducts": Budget(1000, 100),
    "approximation_profile": Budget(300, 70, 8, 4),
    "approximations": Budget(260, 25, 2),
    "compare_hierarchies": Budget(3500, 300, 16, 36),
    "compare_relations": Budget(70, 10, 2, 8),
    "compose": Budget(20, 10),
    "compute_entropy_profile": Budget(6000, 1200, 16),
    "compute_kernel_matrices": Budget(120, 36, 0, 28),
    "find_neighbors": Budget(100, 25),
    "find_cut_points": Budget(2200, 150),
    "summarize_closure": Budget(40, 20),
    "summarize_clusters": Budget(20, 15, 0, COLUMN_COUNT + 1),
    "conditional_entropy": Budget(240, 50),
    "core": Budget(800, 80),
    "discernibility": Budget(1000, 100),
    "distances": Budget(100, 25, 1),
    "double_granule_entropy": Budget(320, 60),
    "effectiveness": Budget(320, 65, 4),
    "entropy": Budget(90, 20),
    "hierarchy": Budget(1500, 125, 8, 8),
    "inclusion_degree": Budget(70, 10, 2, 8),
    "is_reduct": Budget(600, 70),
    "is_transitive": Budget(2200, 180, 26, 6),
    "kernel_relation": Budget(240, 50, 2),
    "minimum_reduct": Budget(1300, 110, 48, 48),
    "mutual_information": Budget(170, 40),
    "partition": Budget(220, 40),
    "reduct": Budget(12000, 170, 120, 320),
    "reduct:conditional_entropy": Budget(1100, 100),
    "reduct:fuzzy_dependency": Budget(520, 75),
    "transitive_closure": Budget(1500, 125, 28, 8),
    "transitive_closure:product": Budget(280, 20),
    "uncertainty": Budget(100, 10, 2),
    "uncertainty_profile": Budget(320, 60, 4),
    "induce_rules": Budget(10, 6, downloaded_columns=12),
    "score_labels": Budget(1100, 130, 28, 28),
    "select_instances": Budget(350, 70, 8, 4),
    "FuzzyRoughClassifier": Budget(1050, 135, 46, 40),
    "FuzzyRoughRegressor": Budget(750, 135, 46, 40),
    "InstanceSelector": Budget(370, 80, 8, 14),
    "reduct:kernel_loss": Budget(4500, 130, 46, 16),
    "rank_attributes": Budget(12000, 170, 120, 320),
    "build_neighbor_relation": Budget(70, 25, 10, 52),
    "extract_backbone": Budget(900, 85, 14, 14),
    "trace_elimination": Budget(190, 35, 2),
    "QuotientClustering": Budget(70, 45, 24, 70),
    "ReductSelector": Budget(12000, 170, 120, 320),
}
HOST_FUNCTIONS = {"induce_rules", "summarize_closure", "summarize_clusters"}
"""These compute on the host."""
MATRIX_TRANSFERS = {
    "compare_hierarchies": (1, 0),
    "compose": (2, 1),
    "distances": (0, 1),
    "is_transitive": (1, 0),
    "transitive_closure": (0, 1),
    "transitive_closure:product": (1, 1),
}
"""The n×n matrices that a call on host arrays uploads and downloads: its operands, and its result."""


@pytest.fixture
def count_work(cupy_double):
    """Return a function that runs one call on the GPU, and returns its counters."""

    def run(name, row_count, convert):
        with gg.config(backend="cupy", engine="fused"):
            CALLS[name](create_inputs(20, convert))  # the first call also verifies the GPU
            inputs = create_inputs(row_count, convert)
            counters = cupy_double.reset_counters()
            CALLS[name](inputs)
        return counters

    return run


def test_every_public_function_has_a_budget():
    functions = {name for name in gg.__all__ if inspect.isfunction(getattr(gg, name))}
    assert functions - BUDGETS.keys() == {"config", "read_table"}
    assert CALLS.keys() == BUDGETS.keys()


@pytest.mark.parametrize("row_count", [100, 400])
@pytest.mark.parametrize("name", CALLS)
def test_call_on_device_arrays_stays_within_budget(count_work, name, row_count):
    counters, budget = count_work(name, row_count, upload_array), BUDGETS[name]
    assert 0 < counters.launch_count <= budget.launches, counters.launches
    assert counters.synchronization_count <= budget.synchronizations, counters.synchronizations
    assert counters.host_to_device_bytes <= FIXED_BYTES + 8 * row_count * budget.uploaded_columns
    assert counters.device_to_host_bytes <= FIXED_BYTES + 8 * row_count * budget.downloaded_columns


@pytest.mark.parametrize("name", [name for name in CALLS if name not in HOST_FUNCTIONS])
def test_call_on_host_arrays_moves_each_matrix_once(count_work, name):
    row_count = 200
    counters, budget = count_work(name, row_count, np.asarray), BUDGETS[name]
    upload_count, download_count = MATRIX_TRANSFERS.get(name, (0, 0))
    uploaded_columns = budget.uploaded_columns + HOST_TABLE_COLUMNS + upload_count * row_count
    downloaded_columns = budget.downloaded_columns + HOST_TABLE_COLUMNS + download_count * row_count
    assert 0 < counters.launch_count <= budget.launches, counters.launches
    assert counters.host_to_device_bytes <= FIXED_BYTES + 8 * row_count * uploaded_columns
    assert counters.device_to_host_bytes <= FIXED_BYTES + 8 * row_count * downloaded_columns
