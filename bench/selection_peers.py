"""Other attribute selectors, and the models that evaluate a selection on a fold's test rows."""

__lazy_modules__ = ["boruta", "lightgbm"]

import numpy as np
from boruta import BorutaPy
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFE
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR


def _fit_lightgbm(fold, attributes):
    model = (LGBMRegressor if fold.is_regression else LGBMClassifier)(
        n_estimators=150, num_leaves=15, learning_rate=0.06, importance_type="gain", n_jobs=1, verbose=-1
    )
    nominal = np.flatnonzero(fold.dataset.is_nominal[attributes]).tolist()
    return model.fit(fold.dataset.X[fold.train_rows][:, attributes], fold.train_targets, categorical_feature=nominal)


def score_lightgbm(fold, attributes):
    """Return 100 × R², or 100 × Gini (2 AUC − 1) averaged over the classes."""
    if not attributes:
        return 0.0
    model, X = _fit_lightgbm(fold, attributes), fold.dataset.X[fold.test_rows][:, attributes]
    if fold.is_regression:
        return 100 * r2_score(fold.test_targets, model.predict(X))
    areas = [
        roc_auc_score(fold.test_targets == label, probabilities)
        for label, probabilities in zip(model.classes_, model.predict_proba(X).T, strict=True)
        if label in fold.test_targets
    ]
    return 100 * (2 * np.mean(areas) - 1)


def score_neighbors_and_svm(fold, attributes):
    """Return the mean of 3-NN and an RBF SVM, as 100 × R² or accuracy in percent."""
    train_targets, test_targets = fold.train_targets, fold.test_targets
    if not attributes:
        return 0.0 if fold.is_regression else 100 * np.mean(test_targets == np.bincount(train_targets).argmax())
    encoded, column_attributes = fold.one_hot
    X, models = encoded[:, np.isin(column_attributes, attributes)], (KNeighborsClassifier(3), SVC())
    if fold.is_regression:
        models, mean, deviation = (KNeighborsRegressor(3), SVR()), train_targets.mean(), train_targets.std()
        train_targets, test_targets = (train_targets - mean) / deviation, (test_targets - mean) / deviation
    scores = [model.fit(X[fold.train_rows], train_targets).score(X[fold.test_rows], test_targets) for model in models]
    return 100 * np.mean(scores)


def make_forest(is_regression, **options):
    """Return a 100-tree forest. Regression tries a third of the columns at each split, as Breiman recommends."""
    if is_regression:
        return RandomForestRegressor(100, max_features=1 / 3, random_state=0, **options)
    return RandomForestClassifier(100, random_state=0, **options)


def rank_by_gain(fold):
    gains = _fit_lightgbm(fold, list(range(fold.attribute_count))).feature_importances_
    return np.argsort(-gains, stable=True).tolist()


def rank_by_forest_importance(fold):
    encoded, column_attributes = fold.one_hot
    forest = make_forest(fold.is_regression).fit(encoded[fold.train_rows], fold.train_targets)
    return np.argsort(-np.bincount(column_attributes, forest.feature_importances_), stable=True).tolist()


def impute_missing(X):
    """Replace each missing value by one below its column's minimum, so that a tree can split it off."""
    return np.where(np.isnan(X), np.nanmin(X, axis=0) - 1, X)


def rank_by_recursive_elimination(fold):
    """Refit a forest after dropping each tenth of the attributes. The first fit's importances order each step."""
    X, forest = impute_missing(fold.dataset.X[fold.train_rows]), make_forest(fold.is_regression)
    steps = RFE(forest, n_features_to_select=1, step=0.1).fit(X, fold.train_targets).ranking_
    return np.lexsort((-forest.fit(X, fold.train_targets).feature_importances_, steps)).tolist()


def run_boruta(X, y, is_regression, thread_count=1):
    """Return the attributes that Boruta confirms, with the tree depth and tree count that its manual recommends."""
    forest = make_forest(is_regression, max_depth=5, n_jobs=thread_count)
    selector = BorutaPy(forest, n_estimators="auto", random_state=0).fit(impute_missing(X), y)
    return np.flatnonzero(selector.support_).tolist()


def select_by_boruta(fold):
    return run_boruta(fold.dataset.X[fold.train_rows], fold.train_targets, fold.is_regression)
