"""Hierarchical quotient spaces: the layers of Example 4.3, and their entropy sequence."""

import json
from pathlib import Path

import gran_gpu as gg
from gran_gpu.plots import save_figure

PAPER = json.loads((Path(__file__).parents[1] / "tests/papers/quotient_space.json").read_text())

layers = gg.hierarchy(PAPER["example_4_3"]["similarity"])
for layer, (threshold, entropy) in enumerate(zip(layers.thresholds, layers.entropies, strict=True)):
    print(f"threshold {threshold:.3f}: blocks {layers.partition(layer)}, entropy {entropy:.4f}")
save_figure(layers.plot_entropies(), "quotient_space.png")
