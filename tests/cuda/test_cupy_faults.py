"""The package gives the CPU's results where CuPy's operations differ from NumPy's."""

import math

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.utils.arrays import convert_like, segment_min, segment_sum, upload_array

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("engine", ["portable", "fused"])
def test_float64_spanning_tree_separates_two_blobs(engine):
    points = np.random.default_rng(0).normal(size=(200, 2))
    points[100:] += 20
    with gg.config(backend="cupy", engine=engine):
        labels = gg.QuotientClustering(n_clusters=2).fit_predict(points)
        distances = gg.hierarchy(gg.kernel_relation(points)).distances
    assert np.bincount(labels).tolist() == [100, 100]
    assert len(set(labels[:100])) == 1
    with gg.config(backend="numpy"):
        np.testing.assert_allclose(distances, gg.hierarchy(gg.kernel_relation(points)).distances, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_segment_min_is_exact(dtype):
    rng = np.random.default_rng(0)
    values, segment_ids = (rng.normal(size=200) * 1e6).astype(dtype), rng.integers(0, 100, 200)
    if dtype == "float64":
        values[:6] = np.inf, -np.inf, 1e300, -1e300, 1e-300, -0.0
    expected = [values[segment_ids == segment].min(initial=10**6) for segment in range(100)]
    assert segment_min(upload_array(values), upload_array(segment_ids), 100, 10**6).tolist() == expected


def test_weighted_segment_sum_does_not_depend_on_the_order_of_atomics():
    rng = np.random.default_rng(0)
    segment_ids = rng.integers(0, 5, 5000)
    values = rng.normal(size=5000) * np.array([1, 1e-200, 1e200, 1, 1])[segment_ids]
    values[np.argmax(segment_ids == 4)] = np.inf
    expected = [math.fsum(values[segment_ids == segment]) for segment in range(6)]
    for _ in range(3):
        assert segment_sum(upload_array(values), upload_array(segment_ids), 6).tolist() == expected


def test_counting_many_segments_needs_no_memory_per_block(cupy_double):
    segment_ids = np.random.default_rng(0).permutation(100_000)
    cupy_double.set_properties(total_bytes=3 * segment_ids.nbytes)
    assert (segment_sum(None, upload_array(segment_ids), len(segment_ids)) == 1).all()


@pytest.mark.parametrize("layout", [np.asarray, np.transpose, np.flipud])
def test_large_upload_pins_no_host_memory(cupy_double, layout):
    values = layout(np.arange(2200 * 1000.0).reshape(2200, 1000))
    with cupy_double.cupy.cuda.Device(1):
        template = cupy_double.cupy.zeros(1)
    uploaded = convert_like(values, template)
    assert uploaded.device == template.device
    assert cupy_double.counters.pinned_bytes == 0
    assert np.array_equal(uploaded.get(), values)
