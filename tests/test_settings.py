import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.engine import placement
from gran_gpu.messages import Parameter, Row
from gran_gpu.settings import get_settings

X = np.random.default_rng(0).random((600, 3))


def test_blocks_nest_and_restore():
    with gg.config(threads=1, dtype=np.float32):
        with gg.config(engine="portable") as inner:
            assert (inner.threads, inner.dtype, inner.engine) == (1, "float32", "portable")
        assert get_settings().engine == "auto"
    assert get_settings().threads is None


@pytest.mark.parametrize(
    "option",
    [{"backend": "gpu"}, {"engine": "fast"}, {"dtype": "float16"}, {"threads": 0}, {"memory": -1}, {"executor": "a"}],
)
def test_an_invalid_option_is_named(option):
    with pytest.raises(gg.InputError) as error_info:
        gg.config(**option)
    assert [error_info.value.parameter] == list(option)


def test_an_error_keeps_its_structure_in_another_process():
    error = gg.TooLargeError(
        Parameter("weights"), " is large in ", Row(3), ".", hint=("Pass ", Parameter("tol", 1), ".")
    )
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (gg.TooLargeError, "weights is large in row 3. Pass tol=1.")
    assert (copy.parameter, copy.row, copy.hint.parts) == ("weights", 3, error.hint.parts)


def test_the_cupy_backend_never_falls_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(placement, "get_gpu_error", lambda: "there is no driver")
    with gg.config(backend="cupy"), pytest.raises(gg.BackendError, match="there is no driver"):
        gg.kernel_relation(X)
    monkeypatch.setenv("GRAN_BACKEND", "cupy")
    for job in (gg.kernel_relation, gg.partition, gg.entropy, lambda data: gg.uncertainty(np.eye(3))):
        with pytest.raises(gg.BackendError, match="gran doctor"):
            job(X)
    monkeypatch.setenv("GRAN_BACKEND", "cuda")
    with pytest.raises(gg.InputError, match="GRAN_BACKEND"):
        gg.kernel_relation(X)


def test_the_fused_engine_never_falls_back_to_the_portable_one():
    strict = pytest.importorskip("array_api_strict")
    with gg.config(engine="fused"), pytest.raises(gg.BackendError, match="NumPy or CuPy"):
        gg.kernel_relation(strict.asarray(X)).cardinalities()


def test_progress_counts_up_to_its_total():
    calls = []
    with gg.config(progress=lambda *call: calls.append(call)):
        gg.kernel_relation(X, width=0.3).cardinalities()
    counts = [(completed, total) for label, completed, total in calls if label == "Comparing objects"]
    assert len(counts) > 1
    assert counts == [(completed, len(counts)) for completed in range(1, len(counts) + 1)]


@pytest.mark.parametrize("job", [gg.hierarchy, lambda relation: gg.is_transitive(relation, tnorm="cos")])
def test_a_nested_step_has_its_own_progress_label(job):
    calls = []
    with gg.config(engine="fused", memory=500_000, progress=lambda *call: calls.append(call)):
        job(gg.kernel_relation(np.random.default_rng(0).random((300, 10)), width=0.5))
    assert len({label for label, _, _ in calls}) > 1
    unfinished = {}
    for label, completed, total in calls:
        assert completed > unfinished.pop(label, -1)
        if completed < total:
            unfinished[label] = completed


def test_concurrent_callers_get_equal_results():
    def compute_sizes(_):
        with gg.config(engine="fused"):
            return gg.kernel_relation(X, width=0.3).cardinalities()

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(compute_sizes, range(8))
    assert all(np.array_equal(first, other) for other in others)


def test_a_result_does_not_depend_on_earlier_calls():
    code = """
import numpy as np, gran_gpu as gg
X = np.random.default_rng(0).random((600, 3))
def compute_bits():
    relation = gg.kernel_relation(X)
    return relation.cardinalities().tobytes(), gg.hierarchy(relation).distances.tobytes()
first = compute_bits()
with gg.config(engine="fused"):
    assert compute_bits() != first  # so a change of engine would show
print(all(compute_bits() == first for _ in range(30)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_small_job_imports_no_heavy_library():
    code = (
        "import sys, numpy, gran_gpu as gg; gg.uncertainty(gg.kernel_relation(numpy.eye(50)));"
        "print(sorted({'numba', 'cupy', 'pandas', 'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_every_public_name_has_a_docstring():
    assert [name for name in gg.__all__ if not getattr(gg, name).__doc__] == []
