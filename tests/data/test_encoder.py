"""The fitted encoder, against distances computed from the raw cells."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg
from gran_gpu.engine.types import ColumnType
from gran_gpu.preprocessing.encoder import FeatureEncoder, encode_features
from gran_gpu.preprocessing.options import DIVERGENCES, SCALES, DistanceOptions
from gran_gpu.preprocessing.pruning import drop_constant_columns

NAN = np.nan
METRIC_ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
TRAINING = pd.DataFrame(
    {
        "complete": [1.0, 2.0, 7.0, 4.0],
        "incomplete": [NAN, -3.0, 5.0, 6.0],
        "constant": 3.0,
        "color": ["red", "blue", None, "red"],
        "one_color": "red",
        "vote": [{"a": 0.5, "b": 0.5}, {"a": 1.0}, {"a": 0.2, "b": 0.8}, {"a": 1.0}],
        "one_set": [{"x", "y"}] * 4,
        "many_tags": [{"common", *range(50 * index, 50 * index + 50)} for index in range(4)],
    }
)
QUERIES = pd.DataFrame(
    {
        "complete": [NAN, 20.0, 2.0],
        "incomplete": [1.0, NAN, -3.0],
        "constant": [5.0, NAN, 3.0],
        "color": ["green", None, "blue"],
        "one_color": ["blue", None, "red"],
        "vote": [{"a": 0.5, "c": 0.3, "d": 0.2}, None, {"a": 1.0}],
        "one_set": [{"x", "z"}, {"y"}, {"x", "y"}],
        "many_tags": [{"common", "new", 3}, {"common"}, TRAINING["many_tags"][1]],
    }
)
# Enough rows make the tags sparse.
TRAINING = pd.concat(
    [TRAINING, TRAINING.iloc[[1] * 40].assign(many_tags=[{"common", index} for index in range(40)])], ignore_index=True
)


def compute_divergence(overlap, divergence):
    if divergence == "hellinger":
        return math.sqrt(max(0, round(1 - overlap, 14)))
    return -math.log(overlap) / (2 if divergence == "inner_product" else 1) if overlap else math.inf


def compute_cell_distance(name, left, right, options):
    """Follow the definitions in the manual."""
    if TRAINING[name].dtype == float:
        present = TRAINING[name].dropna().to_numpy()
        unit = {"minmax": np.ptp(present), "standard": np.std(present), None: 1}[options.scale] or np.inf
        difference = np.diff(np.nan_to_num([left, right], nan=present.mean()))[0] / unit
        return math.sqrt(difference**2 + (np.isnan(left) != np.isnan(right)))
    if "color" in name:
        return float(str(left) != str(right))
    left, right = (
        dict.fromkeys(cell, 1 / len(cell)) if isinstance(cell, set) else cell or {None: 1} for cell in (left, right)
    )
    exponent = 1 if options.divergence == "inner_product" else 0.5
    overlap = sum((left[outcome] * right.get(outcome, 0)) ** exponent for outcome in left)
    return compute_divergence(overlap, options.divergence)


def compute_encoded_distance(queries, references, query_index, reference_index, attribute):
    """Follow the definitions of the column types."""
    columns = slice(*queries.attribute_offsets[attribute : attribute + 2])
    left, right = queries.values[columns, query_index], references.values[columns, reference_index]
    match queries.column_types[columns].tolist():
        case [ColumnType.NOMINAL]:
            return float(left[0] != right[0])
        case [ColumnType.SPARSE_ROW]:
            left = queries.sparse_tables[columns.start].toarray()[int(left[0])]
            right = references.sparse_tables[columns.start].toarray()[int(right[0])]
            return compute_divergence(left @ right, queries.divergence)
        case [*members, end] if end != ColumnType.NUMERIC:
            assert set(members) <= {ColumnType.GROUP_MEMBER}
            if end == ColumnType.GROUP_END_DIVERGENCE:
                return compute_divergence(left @ right, queries.divergence)
            return np.linalg.norm(left - right)
        case column_types:
            assert set(column_types) <= {ColumnType.NUMERIC}
            return np.linalg.norm(left - right, METRIC_ORDERS[queries.metric]) if column_types else 0


def assert_distances_match(queries, references, query_rows, options, factors=(1,) * 8):
    assert_array_equal(queries.column_types, references.column_types)
    assert_array_equal(queries.attribute_offsets, references.attribute_offsets)
    for (attribute, name), query_index, reference_index in itertools.product(enumerate(TRAINING), range(3), range(4)):
        expected = compute_cell_distance(name, query_rows[name][query_index], TRAINING[name][reference_index], options)
        actual = compute_encoded_distance(queries, references, query_index, reference_index, attribute)
        assert actual == pytest.approx(factors[attribute] and factors[attribute] * expected, abs=1e-12), name


@pytest.mark.parametrize("metric", METRIC_ORDERS)
@pytest.mark.parametrize(("scale", "divergence"), list(zip(SCALES, DIVERGENCES, strict=True)))
def test_distances_from_new_rows_follow_the_definitions(scale, metric, divergence):
    table, options = gg.Table(TRAINING), DistanceOptions(scale, metric, divergence)
    encoder = pickle.loads(pickle.dumps(FeatureEncoder.fit(table, options=options)))
    queries, references = encoder.transform(QUERIES), encoder.transform(table)
    assert references.column_types[-1] == ColumnType.SPARSE_ROW
    assert_distances_match(queries, references, QUERIES, options)
    assert_distances_match(*drop_constant_columns(queries, references), QUERIES, options)
    features = encode_features(table, range(8), options)
    assert_distances_match(features, features, TRAINING, options)
    assert_array_equal(features.values, drop_constant_columns(references)[0].values)


@pytest.mark.parametrize("metric", METRIC_ORDERS)
def test_attribute_weights_multiply_distances(metric):
    options, factors = DistanceOptions(None, metric, "hellinger"), [2, 0.5, 0, 3, 0.25, 4, 1, 0]
    table = gg.Table(TRAINING)
    for attribute_weights in (factors, {name: f for name, f in zip(TRAINING, factors, strict=True) if f != 1}):
        encoder = FeatureEncoder.fit(table, options=options, attribute_weights=attribute_weights)
        assert_distances_match(encoder.transform(QUERIES), encoder.transform(table), QUERIES, options, factors)


@pytest.mark.parametrize(
    ("attribute_weights", "message"),
    [
        ([1, 2], "has shape"),
        ([-1] * 8, r"attribute_weights\[0\] is -1"),
        ({"color": NAN}, "must be a number"),
        ({"colour": 2}, "Did you mean 'color'"),
        ({"vote": 2}, "attribute 'vote', but must be 0 or 1"),
    ],
)
def test_invalid_attribute_weights_raise_input_error(attribute_weights, message):
    with pytest.raises(gg.InputError, match=message):
        encode_features(gg.Table(TRAINING), range(8), attribute_weights=attribute_weights)


@pytest.mark.parametrize("name", ["scale", "metric", "divergence"])
def test_invalid_distance_option_raises_input_error(name):
    with pytest.raises(gg.InputError, match=f"{name} is 'other'"):
        DistanceOptions(**{name: "other"})


def test_table_without_missing_values_gets_one_column_per_varying_attribute():
    features = encode_features(
        gg.Table([[1, 5, 0], [2, 5, 1]], nominal=2), range(3), DistanceOptions(metric="manhattan")
    )
    assert features.column_types.tolist() == [ColumnType.NUMERIC, ColumnType.NOMINAL]
    assert features.attribute_offsets.tolist() == [0, 1, 1, 2]


def test_transform_keeps_the_device_and_the_fitted_dtype(backend):
    table = gg.Table(
        backend.array(np.array([[0, 1, 1, 0], [4, 2, 1, 1]], np.float32)), nominal=1, histograms={"h": [2, 3]}
    )
    features = FeatureEncoder.fit(table).transform(backend.array([[1.0, 7.0, 0.0, 0.0]]))
    assert_array_equal(backend.host(features.values)[:, 0], np.array([0.25, 0, 2, 0, 0, 1], np.float32), strict=True)


def test_encoder_without_attributes_keeps_the_row_count():
    assert FeatureEncoder.fit(gg.Table([[1], [2]]), []).transform([[1], [2], [3]]).values.shape == (0, 3)


@pytest.mark.parametrize("scale", SCALES)
def test_integer_weights_scale_like_repeated_rows(scale):
    X, weights = np.array([[1.0], [NAN], [4.0], [-50.0], [2.0]]), np.array([2, 1, 3, 0, 1])
    weighted, repeated = (
        FeatureEncoder.fit(table, options=DistanceOptions(scale)).transform(X).values
        for table in (gg.Table(X, weights=weights), gg.Table(X.repeat(weights, axis=0)))
    )
    assert_allclose(weighted, repeated, atol=1e-12)


@pytest.mark.parametrize(("dtype", "outlier"), [("f4", -1e9), ("f4", 1e9), ("f8", -1e20)])
@pytest.mark.parametrize("sign", [1, -1])
def test_unscaled_outlier_does_not_round_small_differences(dtype, outlier, sign):
    X = np.array([[outlier], [sign * 0.1], [sign * 0.9]], dtype)
    assert gg.distances(X, scale=None)[1, 2] == pytest.approx(0.8)


def test_unscaled_offset_does_not_round_differences_in_float32():
    with gg.config(dtype="float32"):
        assert gg.distances([[-1e9 - 0.25], [-1e9 - 1]], scale=None)[0, 1] == 0.75


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame])
@pytest.mark.parametrize("scale", ["minmax", "standard"])
def test_range_beyond_float64_is_scaled_correctly(convert, scale):
    X = np.array([[-1.5], [1.5], [0.5], [NAN]])
    assert_allclose(gg.distances(convert(X * 1e308), scale=scale), gg.distances(X, scale=scale))


def test_values_whose_squares_overflow_raise_input_error():
    with pytest.raises(gg.InputError, match=r"'x0' reaches -1\.5e\+308 in row 0"):
        gg.distances([[-1.5e308], [1.5e308]], scale=None)
    with pytest.raises(gg.InputError, match="in row 1, too much to square"):
        FeatureEncoder.fit(gg.Table([[0], [1e-3]])).transform([[0], [1e308]])


def test_tables_and_encoders_run_on_the_gpu_that_holds_the_data(cupy_double):
    cupy = cupy_double.cupy
    with cupy.cuda.Device(1):
        X = cupy.asarray(np.array([[1, 0], [0, 1], [1, 0]], np.int8))
    for table in (gg.Table(X, X, weights=[1, 2, 3], nominal=1), gg.Table.from_distributions({"p": X}, X)):
        subset = table.take([2, 1])
        features = FeatureEncoder.fit(subset).transform(table)
        arrays = subset._values, subset.y, features.values, encode_features(table, [0]).values
        assert [array.device.id for array in arrays] == [1] * 4
    assert (cupy.cuda.Device().id, cupy_double.counters.device_to_device_bytes) == (0, 0)
