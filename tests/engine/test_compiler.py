"""The disk cache of compiled kernels is reused, is invalidated by a change, and can never stop a job."""

import errno
import shutil

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from gran_gpu.engine.cpu import compiler


@pytest.fixture(autouse=True)
def _use_temporary_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))


def run_kernel(offset=1):
    """Compile or load a kernel with a compiled function in its closure. Return whether it came from the cache."""

    @compiler.inlined
    def add_offset(value):
        return value + offset

    def shift_value(value):
        return add_offset(value)

    kernel = compiler.compiled(shift_value, offset)
    assert kernel(10) == 10 + offset
    return bool(kernel.stats.cache_hits)


def test_each_variant_is_compiled_once():
    assert [run_kernel(1), run_kernel(2), run_kernel(1), run_kernel(2)] == [False, False, True, True]


@pytest.mark.parametrize("changed_file", ["formulas.py", "cpu/simd/vectors.py"])
def test_a_change_to_another_source_file_invalidates_the_cache(monkeypatch, tmp_path, changed_file):
    original, changed = (
        shutil.copytree(compiler.ENGINE_DIRECTORY, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in "ab"
    )
    with (changed / changed_file).open("a") as file:
        file.write("# changed\n")
    cache_hits = []
    for directory in (compiler.ENGINE_DIRECTORY, original, changed):
        monkeypatch.setattr(compiler, "ENGINE_DIRECTORY", directory)
        cache_hits.append(run_kernel())
    assert cache_hits == [False, True, False]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_a_truncated_cache_file_is_replaced(tmp_path, pattern, kept_fraction):
    run_kernel()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    assert [run_kernel(), run_kernel()] == [False, True]


def test_a_full_disk_compiles_without_the_cache(monkeypatch):
    def fail_to_open(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", fail_to_open)
    assert [run_kernel(), run_kernel()] == [False, False]
