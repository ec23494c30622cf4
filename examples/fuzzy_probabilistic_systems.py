"""Fuzzy probabilistic information systems: Table 1, and the subset size by iteration as in Figures 2 to 5."""

import json
from itertools import product
from pathlib import Path

from matplotlib.figure import Figure

import gran_gpu as gg
from gran_gpu.plots import save_figure

PAPER = json.loads((Path(__file__).parents[1] / "tests/papers/fpis.json").read_text())
EXAMPLE = PAPER["example_6_1"]
ELIMINATIONS = {1: ("intersection", "scan"), 2: ("relation_entropy", "scan"), 3: ("relation_entropy", "backward")}

figure = Figure(figsize=(8, 6), layout="constrained")
cases = product(["family_1", "family_2"], ["P1", "P2"])
for axes, (family, distribution) in zip(figure.subplots(2, 2).flat, cases, strict=True):
    system = gg.RelationSystem(EXAMPLE[family], weights=EXAMPLE["probabilities"][distribution])
    axes.set(title=f"{family}, {distribution}", xlabel="iteration", ylabel="relations in the subset")
    print(axes.get_title())
    for number, (criterion, search) in ELIMINATIONS.items():
        result = gg.trace_elimination(system, criterion=criterion, search=search)
        print(f"  Algorithm {number}: {' '.join(result.names)} after {result.n_iterations} iterations")
        axes.plot(result.to_frame()["size"], marker="sox"[number - 1], fillstyle="none", label=f"Algorithm {number}")
    names = gg.reduct(system, criterion="relation_entropy", prune=False).names
    print(f"  Algorithm 4: {' '.join(names)}")
    axes.plot(sizes := range(1, len(names) + 1), sizes, marker="^", label="Algorithm 4")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
save_figure(figure, "fuzzy_probabilistic_systems.png")
