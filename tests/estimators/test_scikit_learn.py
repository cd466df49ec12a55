"""Every estimator keeps scikit-learn's conventions, and works inside its tools."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from svm_checks import blobs

import separatrix as sx

X, y = blobs(150, 3, spread=3)
WEIGHT = np.random.default_rng(0).integers(1, 4, len(y))
PLAIN = [sx.LogisticRegression(), sx.LinearSVC(), sx.SVC(), sx.BudgetSVC(15)]
every = pytest.mark.parametrize("estimator", PLAIN, ids=repr)


def checks_with_unsuitable_data(estimator):
    if isinstance(estimator, sx.BudgetSVC):
        repeats = "Equal rows in different classes need more slack than the budget."
        return {
            "check_estimator_sparse_tag": repeats,
            "check_estimator_sparse_array": repeats,
            "check_estimator_sparse_matrix": repeats,
            "check_n_features_in": "On random labels, the budget needs a cost beyond float64.",
            "check_class_weight_classifiers": "The budget pays for the whole of the light class.",
        }
    if getattr(estimator, "kernel", "") == "precomputed":
        return {
            "check_estimators_nan_inf": "The matrix has the wrong shape too, which is reported."
        }
    return {}


@parametrize_with_checks(
    [
        sx.BudgetSVC(1.0, kernel="rbf"),
        sx.SVC(kernel="precomputed"),
        sx.SVC(kernel="poly", scale=True),
        sx.PathSearchCV(sx.LogisticRegression(), {"C": [1, 10]}, cv=2),
        sx.PathSearchCV(sx.SVC(), {"C": [1, 10]}, cv=2),
    ],
    expected_failed_checks=checks_with_unsuitable_data,
)
def test_conventions(estimator, check):
    check(estimator)


@every
def test_a_pipeline_is_its_steps_in_turn(estimator):
    pipeline = make_pipeline(StandardScaler(), clone(estimator)).fit(X, y)
    scaled = StandardScaler().fit_transform(X)
    alone = clone(estimator).fit(scaled, y)
    assert_array_equal(pipeline.decision_function(X), alone.decision_function(scaled))


@every
def test_a_clone_is_unfitted_and_a_pickle_predicts_the_same(estimator):
    model = clone(estimator).fit(X, y)
    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.decision_function(X), model.decision_function(X))


@every
def test_a_grid_search_in_worker_processes_matches_one_in_this(estimator):
    grid = {"budget" if isinstance(estimator, sx.BudgetSVC) else "C": [10, 20]}
    here = GridSearchCV(estimator, grid, cv=3, error_score="raise").fit(X, y)
    there = clone(here).set_params(n_jobs=2)
    with joblib.parallel_config("loky", max_nbytes=0):  # The workers get read-only memory maps.
        there.fit(X, y)
    assert_array_equal(there.cv_results_["mean_test_score"], here.cv_results_["mean_test_score"])


@pytest.mark.parametrize("estimator", [*PLAIN[:3], sx.BudgetSVC(15, "rbf")], ids=repr)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda one: CalibratedClassifierCV(one, cv=3),
        OneVsRestClassifier,
        OneVsOneClassifier,
        lambda one: BaggingClassifier(one, 3, random_state=0),
        lambda one: AdaBoostClassifier(one, n_estimators=2, random_state=0),
        lambda one: StackingClassifier([("one", one)], sx.LogisticRegression(), cv=3),
    ],
    ids=["calibrated", "one-vs-rest", "one-vs-one", "bagging", "boosting", "stacking"],
)
def test_wrappers_classify(estimator, wrap):
    wrapper = wrap(estimator)
    if isinstance(wrapper, AdaBoostClassifier):  # Its weights sum to 1.
        smaller = {"budget": 0.1} if isinstance(estimator, sx.BudgetSVC) else {"C": 150}
        wrapper.estimator = clone(estimator).set_params(**smaller)
    assert wrapper.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("estimator", [*PLAIN[:2], sx.SVC(kernel="linear"), PLAIN[3]], ids=repr)
@pytest.mark.parametrize(
    "selector",
    [
        lambda one: RFE(one, n_features_to_select=2),
        lambda one: SelectFromModel(one, max_features=2, threshold=-np.inf),
    ],
)
def test_selectors_find_the_columns_that_matter(estimator, selector):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(150, 5)), columns=list("abcde"))
    found = selector(estimator).fit(table, table["b"] > table["d"])
    assert list(found.get_feature_names_out()) == ["b", "d"]


@pytest.mark.skipif(sklearn.__version__.startswith("1.7."), reason="it looks for penalty='l1'")
def test_selecting_from_a_lasso_keeps_every_column_that_it_uses():
    lasso = sx.LogisticRegression(0.1, l1_ratio=1)
    selector = SelectFromModel(lasso).fit(X, y)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_.any(axis=0))


@pytest.mark.parametrize(
    "estimator", [*PLAIN, sx.PathSearchCV(sx.LinearSVC(), {"C": [0.1, 1]}, cv=2)], ids=repr
)
def test_weights_are_routed(estimator):
    with sklearn.config_context(enable_metadata_routing=True):
        asking = clone(estimator).set_fit_request(sample_weight=True)
        asking.set_score_request(sample_weight=True)
        piped = make_pipeline(clone(asking)).fit(X, y, sample_weight=WEIGHT)
        params = {"sample_weight": WEIGHT}
        results = cross_validate(asking, X, y, cv=3, params=params, return_estimator=True)
    assert_allclose(
        piped.decision_function(X), clone(estimator).fit(X, y, WEIGHT).decision_function(X)
    )
    train, test = next(StratifiedKFold(3).split(X, y))
    direct = clone(estimator).fit(X[train], y[train], WEIGHT[train])
    assert_allclose(results["estimator"][0].decision_function(X), direct.decision_function(X))
    assert results["test_score"][0] == direct.score(X[test], y[test], WEIGHT[test])


def test_probabilities_asked_for_after_the_fit_are_not_fitted():
    with pytest.raises(NotFittedError, match="Fit it again"):
        sx.SVC().fit(X, y).set_params(probability=True).predict_proba(X)
