import pytest

from gran_gpu.engine import placement

collect_ignore = ["double", "emulator", "offline_compiler.py"]  # they import CuPy, and have no doctests


@pytest.fixture
def unverified_double(cupy_double, monkeypatch):
    """The double without known-answer checks, so that a test sees only its own kernels and their faults."""
    monkeypatch.setattr(placement, "get_check_failure", lambda check: None)
    return cupy_double
