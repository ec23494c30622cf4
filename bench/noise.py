"""How often each criterion selects something from pure noise: ``python -m bench.noise``."""

import argparse

import numpy as np
import pandas as pd

import gran_gpu as gg

SHAPES = ((60, 5000), (60, 20), (200, 50), (1000, 30), (20_000, 10))
CLASS_COUNTS = (2, 3, 10, 50)
CRITERIA = ("kernel_relevance", "kernel_loss")
MAX_RATE = 0.05


def count_false_selections(criterion, shape, class_count, repeats, seed):
    """Count the tables of independent normal attributes and uniform classes from which anything is selected."""
    rng, count = np.random.default_rng([seed, *shape, class_count]), 0
    for _ in range(repeats):
        X, y = rng.normal(size=shape), rng.integers(class_count, size=shape[0])
        count += bool(gg.reduct(X, y, criterion=criterion, task="classification").attributes)
    return count


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.noise", description=__doc__)
    parser.add_argument("criteria", nargs="*", default=CRITERIA, metavar="CRITERION")
    parser.add_argument("--repeats", type=int, default=10, help="tables for each shape and number of classes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for criterion in options.criteria:
        counts = pd.DataFrame(
            [
                [
                    count_false_selections(criterion, shape, count, options.repeats, options.seed)
                    for count in CLASS_COUNTS
                ]
                for shape in SHAPES
            ],
            [f"{rows:,} × {columns:,}" for rows, columns in SHAPES],
            [f"{count} classes" for count in CLASS_COUNTS],
        )
        total, table_count = counts.to_numpy().sum(), counts.size * options.repeats
        verdict = "met" if total <= MAX_RATE * table_count else "MISSED"
        print(f"{criterion}: {total} of {table_count} tables (target: at most {MAX_RATE:.0%}): {verdict}\n{counts}")


if __name__ == "__main__":
    main()
