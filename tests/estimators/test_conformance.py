import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from polytome import Classifier, GPClassifier, MLPClassifier

ESTIMATORS = [Classifier(folds=2), GPClassifier(folds=2), MLPClassifier(folds=2)]
EXCEPTED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Training draws minibatches and folds."
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda _: EXCEPTED)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_one_seed_repeats_exactly_through_clone_and_pickle(estimator, fruit):
    X, y = fruit
    first, again, other = (clone(estimator).set_params(random_state=s).fit(X, y) for s in (1, 1, 2))
    expected = first.predict_proba(X)
    assert (pickle.loads(pickle.dumps(first)).predict_proba(X) == expected).all()
    assert (again.predict_proba(X) == expected).all()
    assert not np.array_equal(other.predict_proba(X), expected)


def test_a_parallel_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(folds=2, random_state=0))
    grid = {"mlpclassifier": [clone(each) for each in ESTIMATORS]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(
        *load_iris(return_X_y=True)
    )
    assert search.cv_results_["mean_test_score"].min() > 0.9
