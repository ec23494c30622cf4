"""Accuracy and size of pruned rules, beside a tuned decision tree and RIPPER: ``python -m bench.rule_accuracy``."""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

import gran_gpu as gg
from bench.selection_tables import UCI_TABLES, load_dataset
from gran_gpu import induce_rules

MAX_ROWS = 1000
_ALPHA_COUNT = 12


def iterate_folds(name, seed, max_rows=MAX_ROWS):
    """Yield the training rows, their classes, the test rows, their classes and the nominal mask of five folds."""
    dataset = load_dataset(name)
    X, y, is_nominal = dataset.X, dataset.y, dataset.is_nominal
    rows = np.random.default_rng(seed).permutation(len(y))[:max_rows]
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(rows, y[rows]):
        yield X[rows[train]], y[rows[train]], X[rows[test]], y[rows[test]], is_nominal


def run_rules(X, y, queries, is_nominal):
    """Return the predictions for ``queries``, and the number of rules with the default rule."""
    rules = induce_rules(gg.Table(X, pd.Categorical(y), nominal=np.flatnonzero(is_nominal)))
    return rules.predict(queries), len(rules) + 1


def run_tree(X, y, queries, is_nominal):
    """Tune the criterion and the cost-complexity pruning in five folds. Return the predictions and the leaf count."""

    def encode_rows(rows):
        blocks = [rows[:, ~is_nominal]]
        for known, column in zip(*(np.nan_to_num(side[:, is_nominal], nan=-1).T for side in (X, rows)), strict=True):
            blocks.append(column[:, None] == np.unique(known))
        return np.hstack(blocks)

    encoded, grids = encode_rows(X), []
    for criterion in ("gini", "entropy"):
        path = DecisionTreeClassifier(criterion=criterion, random_state=0).cost_complexity_pruning_path(encoded, y)
        alphas = np.quantile(np.unique(path.ccp_alphas.clip(0)), np.linspace(1, 0, _ALPHA_COUNT))
        grids.append({"criterion": [criterion], "ccp_alpha": alphas})  # a tie goes to the smaller tree
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), grids, cv=KFold(5, shuffle=True, random_state=0))
    tree = search.fit(encoded, y).best_estimator_
    return tree.predict(encode_rows(queries)), tree.get_n_leaves()


def run_ripper(X, y, queries, is_nominal):
    """Return the predictions and the number of rules with the default rule.

    wittgenstein learns one class. Each class, from the rarest, is therefore learned against all the more frequent ones.
    """
    from wittgenstein import RIPPER

    medians = np.nan_to_num(np.nanmedian(X, axis=0))

    def build_frame(rows):
        columns = (
            pd.Series([f"v{value}" for value in column], dtype=object) if flag else np.nan_to_num(column, nan=median)
            for column, flag, median in zip(rows.T, is_nominal, medians, strict=True)
        )
        return pd.DataFrame({f"x{index}": column for index, column in enumerate(columns)})

    frame, query_frame = build_frame(X), build_frame(queries)
    labels, counts = np.unique_counts(y)
    labels = labels[np.argsort(counts, stable=True)]
    predictions, rule_count = np.full(len(queries), labels[-1]), 1
    for index in reversed(range(len(labels) - 1)):
        is_included = np.isin(y, labels[index:])
        model = RIPPER(random_state=0)
        model.fit(frame[is_included].reset_index(drop=True), (y[is_included] == labels[index]) * 1, pos_class=1)
        predictions[np.array(model.predict(query_frame), bool)] = labels[index]
        rule_count += len(model.ruleset_)
    return predictions, rule_count


LEARNERS = {"rules": run_rules, "tree": run_tree, "RIPPER": run_ripper}


def evaluate_learner(learner, name, seed, max_rows=MAX_ROWS):
    """Return the mean accuracy in percent and the mean model size."""
    records = []
    for X, y, queries, expected, is_nominal in iterate_folds(name, seed, max_rows):
        predictions, size = learner(X, y, queries, is_nominal)
        records.append((100 * np.mean(predictions == expected), size))
    return np.mean(records, axis=0)


def format_verdicts(accuracies, sizes):
    """Yield one line for each target."""
    for baseline, target in (("tree", 0), ("RIPPER", 3)):
        gains = accuracies["rules"] - accuracies[baseline]
        verdict = "met" if gains.mean() >= target else "MISSED"
        yield f"{gains.mean():+.2f} ± {gains.sem():.2f} points against {baseline} (target: {target:+}): {verdict}"
    ratio = sizes["rules"].mean() / sizes["tree"].mean()
    yield f"{ratio:.2f} rules per leaf of the tree (target: at most 0.5): {'met' if ratio <= 0.5 else 'MISSED'}"


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.rule_accuracy", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(UCI_TABLES)}; all by default")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the rows and the folds")
    parser.add_argument("--max-rows", type=int, default=MAX_ROWS, help="the number of rows to draw from each table")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(UCI_TABLES):
        parser.error(f"unknown table {unknown.pop()!r}")
    warnings.simplefilter("ignore")  # about rare classes
    names = options.tables or list(UCI_TABLES)
    scores = np.array(
        [
            [evaluate_learner(learner, name, options.seed, options.max_rows) for learner in LEARNERS.values()]
            for name in names
        ]
    )
    accuracies, sizes = (pd.DataFrame(scores[..., index], names, list(LEARNERS)) for index in range(2))
    results = pd.concat({"accuracy": accuracies, "rules or leaves": sizes}, axis=1)
    print(pd.concat([results, results.mean().to_frame("mean").T]).round(1).to_string())
    print(*format_verdicts(accuracies, sizes), sep="\n")


if __name__ == "__main__":
    main()
