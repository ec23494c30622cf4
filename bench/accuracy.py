"""The accuracy of the default selection, beside all attributes and other selectors: ``python -m bench.accuracy``.

Every selector sees only a fold's training rows. The rankings of the peers are cut to the size that ours selects.
"""

import argparse
import shelve
import warnings
from contextlib import nullcontext

import pandas as pd

from bench import selection_peers as peers
from bench.selection_tables import R_TABLES, UCI_TABLES, load_dataset, split_dataset

MODELS = {"LightGBM": peers.score_lightgbm, "3-NN and SVM": peers.score_neighbors_and_svm}
RANKINGS = {
    "gain": peers.rank_by_gain,
    "forest": peers.rank_by_forest_importance,
    "RFE": peers.rank_by_recursive_elimination,
}
MAX_KEPT_PERCENT = 40
# By subset, the minimum mean lead of ours in points.
MIN_LEADS = {"all": -0.5, "gain": 1.0, "forest": 1.5, "kernel_loss at 3": 0.0}


def call_cached(cache, function, fold, *arguments):
    """Cache the peers' and the models' results, which do not depend on this package."""
    if (key := f"{function.__name__}/{fold.key}/{arguments}") not in cache:
        cache[key] = function(fold, *arguments)
    return cache[key]


def evaluate_fold(fold, cache, with_boruta):
    """Yield one record per model and comparison, with the lead of our subset over the other."""
    ours = fold.select_attributes()
    comparisons = {"all": (ours, range(fold.attribute_count))}
    for name, rank in RANKINGS.items():
        comparisons[name] = ours, call_cached(cache, rank, fold)[: len(ours)]
    comparisons["kernel_loss at 3"] = (
        fold.select_attributes(max_attributes=3),
        fold.select_attributes(max_attributes=3, criterion="kernel_loss"),
    )
    if with_boruta:
        comparisons["Boruta"] = ours, call_cached(cache, peers.select_by_boruta, fold)
    for model, score in MODELS.items():
        for name, subsets in comparisons.items():
            our_score, their_score = (call_cached(cache, score, fold, sorted(subset)) for subset in subsets)
            our_percent, their_percent = (100 * len(subset) / fold.attribute_count for subset in subsets)
            yield {
                "table": fold.dataset.name,
                "model": model,
                "against": name,
                "lead": our_score - their_score,
                "ours kept %": our_percent,
                "theirs kept %": their_percent,
            }


def print_summary(results):
    """Print each table's leads, and their means with the standard error over tables."""
    tables = results.groupby(["against", "model", "table"], sort=False).mean()
    kept = tables.loc["all", "LightGBM"]["ours kept %"]
    for model in MODELS:
        leads = tables.xs(model, level="model")["lead"].unstack("against", sort=False)
        print(f"\nOur lead in points, by {model}\n{pd.concat([kept, leads], axis=1).round(1).to_string()}")
    verdict = _format_verdict(kept.mean() <= MAX_KEPT_PERCENT)
    print(f"\nKept {kept.mean():.1f}% (target: at most {MAX_KEPT_PERCENT}%): {verdict}")
    for (against, model), rows in tables.groupby(["against", "model"], sort=False):
        leads, line = rows["lead"], f"Against {against} ({rows['theirs kept %'].mean():.0f}% kept), by {model}"
        line += f": {leads.mean():+.2f} ± {leads.sem():.2f}, median {leads.median():+.2f}"
        if against in MIN_LEADS:
            line += f" (target: {MIN_LEADS[against]:+.1f}): {_format_verdict(leads.mean() >= MIN_LEADS[against])}"
        print(line)


def _format_verdict(is_met):
    return "met" if is_met else "MISSED"


def main():
    names = [*R_TABLES, *UCI_TABLES]
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--seed", type=int, default=101, help="draws the rows and the folds; 0 was used for tuning")
    parser.add_argument("--boruta", action="store_true", help="also run Boruta, which takes minutes per table")
    parser.add_argument("--cache", metavar="FILE", help="keep the results of the peers and the models in this file")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(names):
        parser.error(f"unknown table {unknown.pop()!r}")
    warnings.simplefilter("ignore")  # about rare classes and constant columns
    with shelve.open(options.cache) if options.cache else nullcontext({}) as cache:
        records = [
            record
            for name in options.tables or names
            for fold in split_dataset(load_dataset(name), options.seed)
            for record in evaluate_fold(fold, cache, options.boruta)
        ]
    print_summary(pd.DataFrame(records))


if __name__ == "__main__":
    main()
