"""Where each function on relations computes, what it transfers, and where its result is."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gran_gpu as gg
from gran_gpu.engine import placement
from gran_gpu.utils.arrays import to_host

OBJECT_COUNT = 24
RNG = np.random.default_rng(0)
X = RNG.integers(0, 9, (OBJECT_COUNT, 2)) / 8
Y = (X[:, 0] > 0.5).astype(int)
MEMBERSHIPS = RNG.random((OBJECT_COUNT, 2))
MATRIX = np.exp(-np.abs(X[:, :1] - X[:, 0]))

# Each factory takes a function that converts its input arrays.
RELATIONS = {
    "kernel": lambda convert: gg.kernel_relation(convert(X), width=0.4),
    "radius": lambda convert: gg.kernel_relation(convert(X), width=0.4).cut(0.7),
    "partition": lambda convert: gg.partition(convert(X), attributes=0) & gg.partition(convert(X > 0.5)),
    "nested": lambda convert: (gg.kernel_relation(convert(X), width=0.4) & convert(MATRIX)).cut(0.6),
    "matrix system": lambda convert: gg.RelationSystem([convert(MATRIX)]).intersection(),
    "table system": lambda convert: gg.RelationSystem(convert(X)).intersection(),
}
FUNCTIONS = {
    "to_dense": lambda R: R.to_dense(),
    "granules": lambda R: R.granules([2, 0]),
    "cardinalities": lambda R: R.cardinalities(),
    "cut": lambda R: R.cut(0.5).to_dense(),
    "and": lambda R: (R & MATRIX).to_dense(),
    "uncertainty": lambda R: gg.uncertainty(R).entropy,
    "approximations": lambda R: gg.approximations(R, Y).boundary,
    "memberships": lambda R: gg.approximations(R, memberships=MEMBERSHIPS).negative,
    "compare_relations": lambda R: gg.inclusion_degree(R, R.cut(0.5)),
    "compose": lambda R: gg.compose(R, MATRIX),
    "transitive_closure": lambda R: gg.transitive_closure(R, tnorm="product"),
    "is_transitive": gg.is_transitive,
    "hierarchy": lambda R: gg.hierarchy(R).thresholds,
    "compare_hierarchies": lambda R: gg.compare_hierarchies(R, MATRIX).same_partitions,
}
for_each_relation = pytest.mark.parametrize("create_relation", RELATIONS.values(), ids=RELATIONS)


@pytest.fixture(autouse=True)
def _use_portable_engine():
    with gg.config(engine="portable"):
        yield


@pytest.fixture
def double(cupy_double):
    """The CuPy double, after any check that runs when a GPU is first used."""
    for device_id in (0, 1):
        with cupy_double.cupy.cuda.Device(device_id), gg.config(backend="cupy"):
            gg.uncertainty(gg.kernel_relation(X))
    cupy_double.reset_counters()
    return cupy_double


def upload(double, array, device_id=0):
    with double.cupy.cuda.Device(device_id):
        return double.cupy.asarray(array)


def compute_expected(create_relation):
    with gg.config(backend="numpy"):
        relation = create_relation(np.asarray)
        return {name: function(relation) for name, function in FUNCTIONS.items()}


@for_each_relation
def test_backend_at_call_time_moves_host_relation_to_gpu(double, create_relation):
    relation, expected = create_relation(np.asarray), compute_expected(create_relation)
    for name, function in FUNCTIONS.items():
        counters = double.reset_counters()
        with gg.config(backend="cupy"):
            result = function(relation)
        assert counters.launch_count > 0, name
        assert isinstance(result, np.ndarray | float | bool), name
        assert_allclose(result, expected[name], atol=1e-12, err_msg=name)


@for_each_relation
def test_stored_backend_applies_unless_overridden(double, create_relation):
    with gg.config(backend="cupy"):
        relation = create_relation(np.asarray)
    for name, function in FUNCTIONS.items():
        counters = double.reset_counters()
        with gg.config(threads=1):
            on_gpu = function(relation)
        assert counters.launch_count > 0, name
        counters = double.reset_counters()
        with gg.config(backend="numpy"):
            assert_allclose(function(relation), on_gpu, atol=1e-12, err_msg=name)
        assert counters.launch_count == 0, name


@for_each_relation
def test_second_gpu_computes_and_receives_results(double, create_relation):
    relation, expected = create_relation(lambda array: upload(double, array, 1)), compute_expected(create_relation)
    counters = double.reset_counters()
    for name, function in FUNCTIONS.items():
        result = function(relation)
        assert isinstance(result, float | bool) or result.device.id == 1, name
        assert_allclose(to_host(result), expected[name], atol=1e-12, err_msg=name)
    assert counters.device_to_device_bytes == 0
    assert double.cupy.cuda.Device().id == 0


@for_each_relation
def test_unavailable_backend_raises_instead_of_being_ignored(monkeypatch, create_relation):
    monkeypatch.setattr(placement, "get_gpu_error", lambda: "there is no GPU")
    relation = create_relation(np.asarray)
    for function in FUNCTIONS.values():
        with gg.config(backend="cupy"), pytest.raises(gg.BackendError, match="there is no GPU"):
            function(relation)


@for_each_relation
@pytest.mark.parametrize(("stored_dtype", "dtype"), [("float32", "float64"), (None, "float32"), ("float32", None)])
def test_dtype_at_call_time_gives_the_bits_of_a_relation_created_with_it(create_relation, stored_dtype, dtype):
    with gg.config(dtype=stored_dtype):
        relation = create_relation(lambda array: array**1.1)
    with gg.config(dtype=dtype):
        reference = create_relation(lambda array: array**1.1)
        assert relation.to_dense().dtype == (dtype or "float64")
        for name, function in FUNCTIONS.items():
            assert np.array_equal(function(relation), function(reference)), name
    assert relation.to_dense().dtype == (stored_dtype or "float64")


@for_each_relation
def test_options_that_are_not_named_keep_their_stored_values(create_relation):
    reports = []
    with gg.config(dtype="float32", memory=4000, progress=lambda *report: reports.append(report)):
        relation = create_relation(np.asarray)
    with gg.config(threads=1):
        assert gg.transitive_closure(relation).dtype == "float32"
        reports.clear()
        gg.approximations(relation, memberships=MATRIX[0])
    assert max(total for label, _, total in reports if label == "Reading the relation") > 1


@pytest.mark.parametrize("relations", [[MATRIX, MATRIX**2], X], ids=["matrices", "table"])
def test_reduct_of_system_follows_backend(double, relations):
    system = gg.RelationSystem(relations)
    expected = gg.reduct(system).attributes, gg.core(system)
    assert double.counters.launch_count == 0
    with gg.config(backend="cupy"):
        assert (gg.reduct(system).attributes, gg.core(system)) == expected
    assert double.counters.launch_count > 0


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize(
    "call",
    [
        lambda convert: gg.compose(MATRIX, convert(MATRIX)),
        lambda convert: gg.compose(gg.kernel_relation(X), gg.kernel_relation(convert(X))),
        lambda convert: (gg.kernel_relation(X) & convert(MATRIX)).to_dense(),
        lambda convert: (gg.partition(X) & gg.partition(convert(Y[:, None]))).labels,
        lambda convert: gg.RelationSystem([MATRIX, convert(MATRIX**2)]).intersection([0]).to_dense(),
        lambda convert: gg.kernel_relation(X).cardinalities(convert(Y)),
        lambda convert: gg.approximations(MATRIX, convert(Y)).lower,
        lambda convert: gg.approximations(gg.kernel_relation(X), memberships=convert(MEMBERSHIPS)).upper,
        lambda convert: gg.uncertainty_profile(X, weights=convert(Y + 1)).entropy,
        lambda convert: gg.approximation_profile(X, convert(Y)).roughness,
    ],
)
def test_mixed_operands_give_device_result(double, call, backend):
    with gg.config(backend=backend):
        result = call(lambda array: upload(double, array, 1))
    assert result.device.id == 1
    assert_allclose(result.get(), call(np.asarray), atol=1e-12)


def test_mixed_operands_compute_on_device_unless_backend_is_numpy(double):
    device_matrix = upload(double, MATRIX)
    counters = double.reset_counters()
    gg.compose(MATRIX, device_matrix)
    assert counters.host_to_device_bytes == MATRIX.nbytes
    assert counters.device_to_host_bytes < 100
    counters = double.reset_counters()
    with gg.config(backend="numpy"):
        gg.compose(MATRIX, device_matrix)
    assert counters.launch_count == 0


def test_operands_on_two_gpus_meet_on_the_first(double):
    assert gg.compose(upload(double, MATRIX, 1), upload(double, MATRIX, 0)).device.id == 1


def test_memberships_stay_on_device(double):
    matrix, memberships = upload(double, MATRIX), upload(double, np.tile(MEMBERSHIPS, 20))
    counters = double.reset_counters()
    gg.approximations(matrix, memberships=memberships)
    assert counters.host_to_device_bytes + counters.device_to_host_bytes < memberships.nbytes / 20


def create_large_relation():
    return gg.kernel_relation(np.random.default_rng(1).random((160, 2)), width=0.3)


LARGE_MATRIX_BYTES = 160**2 * 8
CUBIC_FUNCTIONS = {
    "transitive_closure": lambda R: gg.transitive_closure(R, tnorm="product"),
    "compose": lambda R: gg.compose(R, R),
}


@pytest.mark.parametrize("function", [*CUBIC_FUNCTIONS.values(), gg.transitive_closure])
def test_lazy_closure_transfers_only_its_result(double, function):
    relation = create_large_relation()
    with gg.config(backend="cupy"):
        function(relation)  # the first call also verifies its primitives
        double.reset_counters()
        function(create_large_relation())
    assert LARGE_MATRIX_BYTES <= double.counters.device_to_host_bytes < 1.2 * LARGE_MATRIX_BYTES
    assert double.counters.host_to_device_bytes < 0.2 * LARGE_MATRIX_BYTES


@pytest.fixture
def estimates(monkeypatch):
    """Make "auto" choose the GPU for any job of cubic cost, and record those jobs' estimates."""
    recorded = []

    def is_gpu_faster(array, estimate, settings):
        if is_cubic := estimate.steps_per_cell >= 2 * 160:
            recorded.append(estimate)
        return is_cubic

    monkeypatch.setattr(placement, "is_gpu_faster", is_gpu_faster)
    return recorded


@pytest.mark.parametrize("is_lazy", [True, False])
@pytest.mark.parametrize("function", CUBIC_FUNCTIONS.values(), ids=CUBIC_FUNCTIONS)
def test_auto_decides_once_from_true_byte_counts(double, estimates, function, is_lazy):
    relation = create_large_relation() if is_lazy else create_large_relation().to_dense()
    counters = double.reset_counters()
    with gg.config(memory=100_000):
        assert isinstance(function(relation), np.ndarray)
    (estimate,) = estimates
    transferred_bytes = counters.host_to_device_bytes + counters.device_to_host_bytes
    assert transferred_bytes == pytest.approx((1 if is_lazy else 2) * LARGE_MATRIX_BYTES, rel=0.1)
    assert estimate.transfer_bytes == pytest.approx(transferred_bytes, rel=0.1)
    assert estimate.device_bytes <= counters.peak_bytes <= 2 * estimate.device_bytes


def test_early_violation_of_transitivity_does_not_start_the_gpu(double, estimates):
    assert not gg.is_transitive(create_large_relation(), tnorm="product")
    assert double.counters.launch_count == 0
    assert gg.is_transitive(create_large_relation(), tnorm="cos")
    assert double.counters.launch_count > 0


def test_auto_keeps_job_on_host_if_it_does_not_fit_the_gpu(double, monkeypatch):
    monkeypatch.setattr(placement, "_CPU_STEPS_PER_SECOND", {"float64": 1e5})
    matrix = create_large_relation().to_dense()
    for total_bytes, uses_gpu in [(100 * LARGE_MATRIX_BYTES, True), (3 * LARGE_MATRIX_BYTES // 2, False)]:
        double.set_properties(total_bytes=total_bytes)
        for function in CUBIC_FUNCTIONS.values():
            counters = double.reset_counters()
            function(matrix)
            assert (counters.host_to_device_bytes >= LARGE_MATRIX_BYTES) == uses_gpu


def test_relation_created_under_cupy_backend_pickles(double):
    with gg.config(backend="cupy"):
        relation = RELATIONS["nested"](np.asarray)
    assert_allclose(pickle.loads(pickle.dumps(relation)).to_dense(), relation.to_dense())
