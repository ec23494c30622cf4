"""The peak memory of large jobs, each in a new process with its input: ``python -m bench.memory`` (Linux only)."""

import os
import subprocess
import sys
import time

LIMIT_MB = 1000
_SETUP = """
import os, numpy as np, gran_gpu as gg
from gran_gpu.cli import main
rng = np.random.default_rng(0)
X = rng.standard_normal((200_000, 20))
y = X[:, 0] + X[:, 1] * X[:, 2] > 0
"""
JOBS = {
    "default reduct, 200,000×20": "gg.reduct(X, y)",
    "uncertainty, 200,000×20": "gg.uncertainty(gg.kernel_relation(X))",
    "approximations, 200,000×20": "gg.approximations(gg.kernel_relation(X), y)",
    "hierarchy, 200,000×20": "gg.hierarchy(gg.kernel_relation(X)).partition(n_clusters=2)",
    "KernelCombination, first pick, 200,000×20": "gg.reduct(X, y, criterion='kernel_combination', max_attributes=1)",
    "profile, 5 subsets, 9 widths, 100,000 objects": "gg.uncertainty_profile(X[:100_000, :5])",
    "macro double-granule entropy, 10⁶×10": "X = rng.integers(4, size=(10**6, 11)); "
    "gg.double_granule_entropy(X[:, 1:], X[:, 0])",
    "gran cluster, Skin (245,057×3)": "main(['cluster', os.environ['GRAN_DATA_DIR'] + '/Skin_NonSkin.txt.gz', "
    "'--ignore', 'last'])",
}


def main():
    for name, code in JOBS.items():
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-c", _SETUP + code], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        peak = usage.ru_maxrss * 1024 / 1e6
        verdict = "FAILED" if status else "met" if peak < LIMIT_MB else "MISSED"
        print(f"{name:<48}{time.perf_counter() - start:7.1f} s {peak:6.0f} MB  {verdict}", flush=True)


if __name__ == "__main__":
    main()
