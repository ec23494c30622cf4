import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.engine.impurity import ImpureGranules
from gran_gpu.reduction import conflicts, family

SMALL_JOBS = """
import sys
import numpy as np
import gran_gpu as gg
X = np.random.default_rng(0).integers(3, size=(150, 8))
for _ in range(5):
    for function in (gg.all_reducts, gg.minimum_reduct, gg.core, gg.discernibility, gg.double_granule_entropy):
        function(X, X[:, 0] % 2)
    gg.reduct(X, X[:, 0] % 2, criterion="dependency")
    gg.core(X[:30])
print("numba" in sys.modules)
"""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="Imports are lazy from Python 3.15.")
def test_small_jobs_do_not_import_numba():
    result = subprocess.run([sys.executable, "-c", SMALL_JOBS], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "False"


@pytest.fixture
def compiled_flags(monkeypatch):
    """Record whether each split and each comparison of sets is compiled."""
    flags = []

    def record_calls(owner, name, get_flag):
        function = getattr(owner, name)

        def record_call(*arguments, **options):
            flags.append(get_flag(*arguments, **options))
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, record_call)

    record_calls(ImpureGranules, "split", lambda granules, _: granules.is_compiled)
    record_calls(conflicts, "find_difference_sets", lambda *_, sets, is_compiled: is_compiled)
    record_calls(family, "remove_supersets", lambda *_, is_compiled: is_compiled)
    return flags


@pytest.mark.parametrize("function", [gg.all_reducts, gg.core, partial(gg.reduct, criterion="conditional_entropy")])
def test_a_large_search_of_small_steps_is_compiled_throughout(compiled_flags, function):
    X = np.random.default_rng(0).integers(2, size=(8000, 11)).repeat(2, axis=1)
    function(X, X[:, 0] ^ X[:, 2])
    assert set(compiled_flags) == {True}


def test_all_reducts_of_mushroom_is_compiled_throughout(compiled_flags, data_dir):
    gg.all_reducts(gg.read_table(data_dir / "agaricus-lepiota.data.gz", target=0))
    assert set(compiled_flags) == {True}
