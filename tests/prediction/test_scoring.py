"""``score`` with missing targets."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from gran_gpu.estimators.fuzzy_rough import FuzzyRoughClassifier, FuzzyRoughRegressor
from gran_gpu.estimators.instance_selector import InstanceSelector
from gran_gpu.estimators.rules import RuleClassifier

X = [[1], [2], [3], [7], [8], [9]]


@pytest.mark.parametrize("estimator_type", [FuzzyRoughClassifier, InstanceSelector, RuleClassifier])
@pytest.mark.parametrize(("low", "high"), [("low", "high"), (0, 1), (False, True)])
def test_accuracy_ignores_missing_targets(estimator_type, low, high):
    classifier = estimator_type().fit(X, [low] * 3 + [high] * 3)
    expected = [low, None, high, high, None, high]
    assert classifier.score(X, expected) == 3 / 4
    assert classifier.score(X, expected, sample_weight=[1, 9, 3, 1, 9, 1]) == 3 / 6


def test_r2_ignores_missing_targets():
    regressor = FuzzyRoughRegressor().fit(X, [0.5, 1, 2, 3, 4, 5])
    score = regressor.score(X, [1, np.nan, 2, 3, np.nan, 6])
    assert score == pytest.approx(r2_score([1, 2, 3, 6], [0.5, 2, 3, 5]))
