"""The neighbor models' accuracy, beside fuzzy-rough-learn and a forest: ``python -m bench.classifier_accuracy``."""

import argparse
import shelve
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import accuracy_score, average_precision_score, r2_score

import gran_gpu as gg
from bench.accuracy import call_cached
from bench.selection_tables import R_TABLES, UCI_TABLES, load_dataset, split_dataset

# By peer, the minimum mean lead of the classifier in points of accuracy.
MIN_LEADS = {"FRNN": 2.5, "forest": -1.0}
MIN_AVERAGE_PRECISION = 0.8
_FLIPPED_FRACTION = 0.1


def predict_with_ours(fold):
    estimator_type = gg.FuzzyRoughRegressor if fold.is_regression else gg.FuzzyRoughClassifier
    estimator, X = estimator_type(nominal=np.flatnonzero(fold.dataset.is_nominal)), fold.dataset.X
    return estimator.fit(X[fold.train_rows], fold.train_targets).predict(X[fold.test_rows])


def predict_with_forest(fold):
    forest, X = (
        (RandomForestRegressor if fold.is_regression else RandomForestClassifier)(random_state=0),
        fold.one_hot[0],
    )
    return forest.fit(X[fold.train_rows], fold.train_targets).predict(X[fold.test_rows])


def predict_with_frnn(fold):
    from frlearn import classifiers, regressors

    X, queries = fold.one_hot[0][fold.train_rows], fold.one_hot[0][fold.test_rows]
    if fold.is_regression:  # its default Chebyshev distance omits the absolute value
        model = regressors.FRNN(dissimilarity="boscovich")(X, fold.train_targets)
        return np.concatenate([model(chunk) for chunk in np.array_split(queries, 1 + len(queries) // 20)])
    model = classifiers.FRNN()(X, fold.train_targets)
    return model.classes[model(queries).argmax(axis=1)]


def measure_label_scores(dataset, rows, seed):
    """Move some labels to a random other class, and return the average precision with which they are found."""
    rng, (classes, labels) = np.random.default_rng(seed), np.unique_inverse(dataset.y[rows])
    is_flipped = rng.permutation(len(rows)) < _FLIPPED_FRACTION * len(rows)
    labels = (labels + is_flipped * rng.integers(1, len(classes), len(rows))) % len(classes)
    table = gg.Table(dataset.X[rows], labels, nominal=np.flatnonzero(dataset.is_nominal))
    return average_precision_score(is_flipped, -gg.score_labels(table).scores)


def evaluate_dataset(dataset, seed, cache):
    """Return each model's accuracy or R², in points."""
    folds, records = split_dataset(dataset, seed), []
    for fold in folds:
        predictions = {
            "ours": predict_with_ours(fold),
            "FRNN": call_cached(cache, predict_with_frnn, fold),
            "forest": call_cached(cache, predict_with_forest, fold),
        }
        metric = r2_score if fold.is_regression else accuracy_score
        records.append({model: 100 * metric(fold.test_targets, values) for model, values in predictions.items()})
    means = pd.DataFrame(records).mean()
    if dataset.task == "classification":
        rows = np.concatenate([fold.test_rows for fold in folds])
        means["flipped labels"] = measure_label_scores(dataset, rows, seed)
    return means


def print_verdicts(results):
    for peer, min_lead in MIN_LEADS.items():
        leads = results["ours"] - results[peer]
        verdict = "met" if leads.mean() >= min_lead else "MISSED"
        print(f"{leads.mean():+.2f} ± {leads.sem():.2f} points beside {peer} (target: {min_lead:+g}): {verdict}")
    precision = results["flipped labels"].mean()
    verdict = "met" if precision >= MIN_AVERAGE_PRECISION else "MISSED"
    print(f"Flipped labels: average precision {precision:.3f} (target: {MIN_AVERAGE_PRECISION}): {verdict}")


def main():
    names = [*UCI_TABLES, *R_TABLES]
    parser = argparse.ArgumentParser(prog="python -m bench.classifier_accuracy", description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(names)}; the UCI ones by default"
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the rows, the folds and the flipped labels")
    parser.add_argument("--cache", help="a file that keeps the peers' predictions between runs")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(names):
        parser.error(f"unknown table {unknown.pop()!r}")
    warnings.filterwarnings("ignore", "The least populated class")
    with shelve.open(options.cache) if options.cache else nullcontext({}) as cache:
        datasets = map(load_dataset, options.tables or UCI_TABLES)
        results = pd.DataFrame({dataset.name: evaluate_dataset(dataset, options.seed, cache) for dataset in datasets}).T
    print(pd.concat([results, results.mean().to_frame("mean").T]).round(2).to_string())
    if "flipped labels" in results:
        print_verdicts(results.dropna())


if __name__ == "__main__":
    main()
