"""Probabilistic set-valued data: Table 7, the ANOVA, Tukey's test, and a counterexample to Theorem 3.9."""

import json
from pathlib import Path

import numpy as np

import gran_gpu as gg
from gran_gpu.plots import save_figure

PAPER = json.loads((Path(__file__).parents[1] / "tests/papers/psvis.json").read_text())

table = gg.Table.from_distributions(PAPER["table_1"]["probabilities"])
widths = np.sqrt(PAPER["tables_2_to_6_measures"]["lambda_squared"])
result = gg.effectiveness(gg.uncertainty_profile(table, widths=widths, divergence="inner_product"))
print(result.variation.round(4), result, sep="\n")
save_figure(result.plot(), "set_valued_data.png")

counterexample = gg.Table.from_distributions({"a": [[0.1, 0.9], [0.5, 0.5], [0.9, 0.1]]})
print("T_cos-transitive:", gg.is_transitive(gg.kernel_relation(counterexample, width=0.3), tnorm="cos"))
