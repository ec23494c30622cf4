"""The worked example of the paper on distribution-valued tables."""

import json
from pathlib import Path

import numpy as np

import gran_gpu as gg

PAPER = json.loads((Path(__file__).parents[1] / "papers" / "psvis.json").read_text())
WIDTHS = np.sqrt(PAPER["tables_2_to_6_measures"]["lambda_squared"])


def create_table(array=np.asarray):
    return gg.Table.from_distributions({name: array(P) for name, P in PAPER["table_1"]["probabilities"].items()})


def create_relation(attribute_count, divergence="inner_product", width=0.8**0.5):
    return gg.kernel_relation(create_table(), attributes=range(attribute_count), width=width, divergence=divergence)
