"""Sparse and narrow input, which a table widens only one chunk at a time."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gran_gpu as gg
from gran_gpu.preprocessing.encoder import encode_features

VALUES = np.random.default_rng(0).choice([0, 0, 0, 2, 5, -3], size=(12, 5))
CONVERTERS = {
    "int8": lambda values: values.astype(np.int8),
    "float16": lambda values: values.astype(np.float16),
    "frame": lambda values: pd.DataFrame(values.astype(np.int16)),
    "csr": sparse.csr_array,
    "coo-matrix": lambda values: sparse.coo_matrix(values.astype(np.int8)),
    "lil": sparse.lil_array,
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
@pytest.mark.parametrize("nominal", [None, [1, 3]])
def test_compact_input_reads_like_float64(convert, nominal):
    table, expected = gg.Table(convert(VALUES), nominal=nominal), gg.Table(VALUES.astype(float), nominal=nominal)
    assert (table.kinds, table.shape, table.schema.types) == (expected.kinds, (12, 5), expected.schema.types)
    assert_array_equal(table._get_columns([3, 0], [7, 2]), expected._values[[3, 0]][:, [7, 2]], strict=True)
    assert_array_equal(table.take([4, 4, -1])._get_columns(slice(1, 3)), expected._values[1:3, [4, 4, -1]])
    assert_array_equal(encode_features(table, range(5)).values, encode_features(expected, range(5)).values)
    assert_array_equal(gg.Table(convert(VALUES[3:5]), schema=table.schema)._values, expected._values[:, 3:5])
    assert_array_equal(table._values, expected._values, strict=True)


def test_narrow_arrays_stay_on_their_device(backend):
    table = gg.Table(backend.array(VALUES.astype(np.int8)), nominal=[1])
    assert_array_equal(backend.host(table._get_columns([4, 0], [1, 2])), VALUES.T[[4, 0], 1:3])
    assert backend.host(table._get_template()).dtype == np.float64


def test_codes_may_exceed_the_input_dtype():
    assert_array_equal(gg.Table(np.arange(-128, 128, dtype=np.int8)[:, None], nominal=0)._values[0], np.arange(256))


def test_duplicate_sparse_entries_are_summed_without_modifying_the_input():
    data = sparse.csc_array(([1.0, 2.0], [0, 0], [0, 2]), shape=(2, 1))
    assert (gg.Table(data)._values.tolist(), data.data.tolist()) == ([[3, 0]], [1, 2])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_wide_input_is_not_widened(is_sparse):
    data = sparse.eye_array(2000, 4000, format="csr") if is_sparse else np.ones((2000, 4000), np.int8)
    tracemalloc.start()
    try:
        encode_features(gg.Table(data, nominal=[5]).take(np.arange(1000)), range(20))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 * 2000 * 4000


def test_dense_copy_that_cannot_fit_raises_before_allocation():
    table = gg.Table(sparse.csc_array((10**7, 10**5)))
    with pytest.raises(gg.TooLargeError, match="dense copy"):
        _ = table._values
    with pytest.raises(gg.TooLargeError, match="dense copy"):
        table._get_columns(slice(None))


@pytest.mark.parametrize(("max_value", "cell_bytes"), [(127, 1), (128, 8)])
def test_small_64_bit_integers_take_one_byte(max_value, cell_bytes):
    values = np.array([[-127, max_value], [max_value, 0], [3, 3]], np.int64)
    table = gg.Table(values)
    assert table._matrix.values.itemsize == cell_bytes
    np.testing.assert_array_equal(table._get_columns([0, 1]).T, values)
