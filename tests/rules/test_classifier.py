"""`RuleClassifier` keeps scikit-learn's contracts."""

import pickle
import subprocess
import sys

import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from gran_gpu.estimators.rules import RuleClassifier
from tests.rules import naive


@pytest.mark.parametrize("kind", ["pruned", "certain"])
def test_estimator_checks_pass(kind):
    results = check_estimator(RuleClassifier(kind), on_skip=None, on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


@pytest.mark.xdist_group("joblib")
def test_parallel_grid_search_takes_a_mixed_frame():
    frame, labels = naive.create_mixed_frame(0, 200)
    search = GridSearchCV(RuleClassifier(), {"penalty": [1000, 2]}, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(frame, labels).best_params_ == {"penalty": 2}
    assert search.best_estimator_.explain(frame)["prediction"].tolist() == search.predict(frame).tolist()


def test_a_pickle_predicts_in_a_new_process_and_compiles_nothing():
    frame, labels = naive.create_mixed_frame(0)
    classifier = RuleClassifier().fit(frame, labels)
    script = (
        "import pickle, sys; classifier, frame = pickle.load(sys.stdin.buffer); labels = classifier.predict(frame); "
        "classifier.fit(frame, labels); print(labels.tolist(), 'numba' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((classifier, frame)))
    assert output.decode().strip() == f"{classifier.predict(frame).tolist()} {sys.version_info < (3, 15)}"
