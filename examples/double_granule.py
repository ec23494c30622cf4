"""Double-granule conditional entropies: the macro level of Table 9, and its figure."""

import json
from pathlib import Path

import gran_gpu as gg
from gran_gpu.plots import save_figure

PAPER = json.loads((Path(__file__).parents[1] / "tests/papers/double_granule.json").read_text())

profile = gg.compute_entropy_profile(PAPER["table_6"]["conditions"], PAPER["table_6"]["decision"])
print(profile)
save_figure(profile.plot(), "double_granule.png")
