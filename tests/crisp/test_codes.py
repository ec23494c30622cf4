import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import gran_gpu as gg
from gran_gpu.preprocessing.codes import CodeEncoder, encode_codes


def make_mixed_columns(row_count=300):
    """Return columns for each encoding: continuous, empty, few fractions, heavy values, missing values and integers."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 8))
    X[:, 1], X[:, 2], X[:, 3] = np.nan, X[:, 2].round() / 3, X[:, 3].clip(-0.2, 0.9)
    X[:200, 4] = X[::7, 5] = np.nan
    X[:, 6] = rng.choice([-3, 0, 9], row_count)
    return X


@pytest.mark.parametrize(
    ("column", "expected_sizes"),
    [
        (np.arange(100), [20] * 5),
        (np.arange(20), [1] * 20),
        (np.r_[np.zeros(900), np.arange(1, 101)], [900, 25, 25, 25, 25]),
        (np.r_[np.arange(-25, 0), np.zeros(900), np.arange(1, 76)], [25, 900, 25, 25, 25]),
        (np.r_[np.arange(100) / 7, [np.nan] * 300], [20] * 5 + [300]),
    ],
    ids=["uniform", "few values", "heavy minimum", "heavy median", "missing"],
)
def test_bins_have_about_equal_weight(backend, column, expected_sizes):
    labels = backend.host(gg.partition(backend.array(column[:, None]), bins=5).labels)
    assert np.bincount(labels).tolist() == expected_sizes


@pytest.mark.parametrize("bins", [32, 33, 34, 64, 65, 300])
def test_many_bins_are_assigned_in_order(bins):
    column = np.random.default_rng(0).permutation(3 * bins)
    codes, _ = encode_codes(gg.Table(column[:, None]), [0], bins)
    assert_array_equal(codes.values[0], column // 3)


@pytest.mark.parametrize("bins", [None, 4, 60])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_codes_do_not_depend_on_the_other_columns(backend, bins, is_weighted):
    rng = np.random.default_rng(0)
    weights = backend.array(rng.integers(3, size=300) * 10.0 ** rng.integers(-3, 3, 300)) if is_weighted else None
    table = gg.Table(backend.array(make_mixed_columns()), weights=weights)
    all_codes, _ = encode_codes(table, range(8), bins)
    for index in range(8):
        column_codes, _ = encode_codes(table, [index], bins)
        assert_array_equal(backend.host(all_codes.values)[index], backend.host(column_codes.values)[0])
        assert all_codes.sizes[index] == column_codes.sizes[0]


@pytest.mark.parametrize("bins", [None, 4, 60, "mdlp"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pickled_encoder_reproduces_the_training_codes(backend, bins, dtype):
    X, attribute_indices = make_mixed_columns().astype(dtype), [6, 0, 1, 2, 3, 5, 4]
    table = gg.Table(backend.array(X), backend.array(X[:, 0] > 0.3))
    expected, _ = encode_codes(table, attribute_indices, bins)
    with gg.config(memory=60_000):
        encoder = pickle.loads(pickle.dumps(CodeEncoder.fit(table, attribute_indices, bins)))
    assert_array_equal(encoder.sizes, expected.sizes)
    assert_array_equal(backend.host(encoder.transform(table).values), backend.host(expected.values))
    single_row = encoder.transform(table.take([17]))
    assert_array_equal(backend.host(single_row.values), backend.host(expected.values)[:, [17]])


def test_new_rows_may_have_unseen_missing_and_out_of_range_values(backend):
    columns = [np.arange(30), [0.5, 1.5, np.nan] * 10, [4, 5, 6] * 10]
    encoder = CodeEncoder.fit(gg.Table(backend.array(np.transpose(columns))), range(3), bins=3)
    new_columns = [[-1e9, 9.5, 9.6, 1e9, np.nan], [0, 1, 1.5, 2, np.nan], [3, 4.5, 6, 700, np.nan]]
    codes = encoder.transform(gg.Table(backend.array(np.transpose(new_columns))))
    assert backend.host(codes.values).tolist() == [[0, 0, 1, 2, 3], [3, 3, 1, 3, 2], [3, 3, 2, 3, 3]]
    assert codes.sizes.tolist() == [4, 4, 4]
    with pytest.raises(dataclasses.FrozenInstanceError):
        encoder.sizes = None


def test_nominal_columns_are_not_binned():
    assert gg.partition(gg.Table(np.arange(50)[:, None], nominal=[0]), bins=5).n_granules == 50


@pytest.mark.parametrize("convert", [csr_array, np.asarray])
def test_sparse_and_narrow_input_is_never_widened_whole(convert):
    X = np.random.default_rng(0).integers(3, size=(40, 5), dtype=np.int8)
    table = gg.Table(convert(X), X[:, 0])
    for function in (gg.entropy, gg.conditional_entropy, gg.double_granule_entropy):
        assert function(table, attributes=[1, 2]) == function(gg.Table(X * 1.0, X[:, 0]), attributes=[1, 2])
    assert "dense_values" not in vars(table._matrix)


@pytest.mark.parametrize("bins", [5, 60, "mdlp"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_transfers_do_not_grow_with_the_row_count(cupy_double, bins, is_weighted):
    def count_transferred_bytes(row_count):
        X = np.linspace(0, 1, row_count)[:, None] ** [1, 2, 3]
        X[::10, 2] = np.nan
        X, weights = cupy_double.cupy.asarray(X), cupy_double.cupy.asarray(np.arange(row_count) % 3.0)
        table = gg.Table(X, X[:, 0] > 0.5, weights=weights if is_weighted else None)
        counters = cupy_double.reset_counters()
        gg.entropy(table, bins=bins)
        return counters.device_to_host_bytes + counters.host_to_device_bytes

    count_transferred_bytes(500)  # includes the verification of the device
    assert 0 < count_transferred_bytes(20_000) == count_transferred_bytes(1000)
