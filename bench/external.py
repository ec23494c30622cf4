"""Baselines whose pinned dependencies conflict with ours. They run in the interpreter that GRAN_PEER_PYTHON names."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

_SCRIPT = """
import json, sys, time
import numpy as np
globals().update(np.load(sys.argv[1]))
{setup}
{warm_up}
start = time.perf_counter()
result = {call}
print(json.dumps([time.perf_counter() - start, np.asarray(result).tolist()]))
"""


def run_external(setup, call, warm_up="", **arrays):
    """Return the seconds that the expression ``call`` takes on the named arrays, and its value."""
    if not os.environ.get("GRAN_PEER_PYTHON"):
        raise FileNotFoundError("Set GRAN_PEER_PYTHON to an interpreter that has this baseline.")
    with tempfile.TemporaryDirectory() as directory:
        np.savez(path := Path(directory) / "arrays.npz", **arrays)
        script = _SCRIPT.format(setup=setup, warm_up=warm_up, call=call)
        output = subprocess.check_output([os.environ["GRAN_PEER_PYTHON"], "-c", script, path], text=True)
    return tuple(json.loads(output.splitlines()[-1]))
