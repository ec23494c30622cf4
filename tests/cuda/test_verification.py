"""A GPU serves a job only after it has reproduced the CPU's answers."""

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.engine import verification

X = np.random.default_rng(0).random((90, 3))


def compute_sizes(data, **settings):
    with gg.config(engine="fused", **settings):
        return gg.kernel_relation(data, width=0.3).cardinalities()


def corrupt_output(arguments):
    arguments[-2][...] *= 1.001


FAULTS = {"kernel:traverse_tiles": corrupt_output, "argsort": lambda order: order[..., ::-1]}


@pytest.mark.parametrize("operation", FAULTS)
def test_auto_uses_the_cpu_and_says_so(cupy_double, operation):
    cupy_double.inject_fault(operation, FAULTS[operation])
    with pytest.warns(gg.BackendWarning, match="failed the known-answer check.*The CPU is used instead"):
        sizes = compute_sizes(cupy_double.cupy.asarray(X))
    np.testing.assert_allclose(sizes.get(), compute_sizes(X, backend="numpy"), rtol=1e-12)


@pytest.mark.parametrize("operation", FAULTS)
def test_the_cupy_backend_raises(cupy_double, operation):
    cupy_double.inject_fault(operation, FAULTS[operation])
    with pytest.raises(gg.BackendError, match=r"where the CPU gives .*gran doctor --verify"):
        compute_sizes(X, backend="cupy")


def test_a_faulty_composition_is_replaced_by_the_cpus(cupy_double):
    cupy_double.inject_fault("kernel:compose_tile", lambda arguments: arguments[-1].fill(1))
    with gg.config(engine="fused"), pytest.warns(gg.BackendWarning):
        result = gg.compose(cupy_double.cupy.asarray(X), cupy_double.cupy.asarray(X.T))
    np.testing.assert_array_equal(result.get(), gg.compose(X, X.T))


@pytest.fixture
def count_checks(cupy_double, monkeypatch, tmp_path):
    """Return a function that runs a job as a new process would, and counts the checks that it needed."""
    monkeypatch.setenv("GRAN_CACHE_DIR", str(tmp_path))
    names, compare = [], verification._compare_with_cpu
    monkeypatch.setattr(verification, "_compare_with_cpu", lambda check: names.append(check.name) or compare(check))

    def count():
        monkeypatch.setattr(verification, "_verdicts", {})
        names.clear()
        compute_sizes(X, backend="cupy")
        return len(names)

    return count


def test_verdicts_are_cached_by_gpu_driver_and_versions(cupy_double, count_checks, monkeypatch):
    assert [count_checks(), count_checks()] == [2, 0]  # the array operations, and the one kernel that the job uses
    changes = [
        lambda: cupy_double.set_properties(uuid=b"another GPU"),
        lambda: cupy_double.set_versions(runtime=13010),
        lambda: monkeypatch.setattr(cupy_double.cupy, "__version__", "99"),
        lambda: monkeypatch.setattr(verification, "__version__", "99"),
        lambda: (
            monkeypatch.setattr("gran_gpu.engine.devices._get_driver_build", lambda: "99"),
            cupy_double.set_versions(),
        ),
    ]
    for change in changes:
        change()
        assert [count_checks(), count_checks()] == [2, 0]


def test_a_damaged_or_unwritable_cache_repeats_the_checks(count_checks, monkeypatch, tmp_path):
    count_checks()
    for path in tmp_path.rglob("*.json"):
        path.write_text("")
    assert [count_checks(), count_checks()] == [2, 0]
    monkeypatch.setenv("GRAN_CACHE_DIR", str(path))  # a file, so that no directory can be created
    assert [count_checks(), count_checks()] == [2, 2]
