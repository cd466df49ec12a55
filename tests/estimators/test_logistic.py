"""Logistic fits against their optimality conditions, invariances and contract."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import separatrix as sx
from separatrix import LogisticRegression

SEEDS = st.integers(0, 2**32 - 1)
PENALTIES = [{}, {"l1_ratio": 1}, {"l1_ratio": 0.4}, {"C": np.inf}, {"firth": True}]


def simulate(n=200, p=4, classes=2, seed=0, density=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < density)
    X[:, -1] += X[:, 0]
    scores = X @ rng.normal(size=(p, classes)) / np.sqrt(p * density)
    return X, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)


def stationarity(model, X, y, weight=1.0):
    """The largest entry of the smallest subgradient."""
    residual = (model.predict_proba(X) - np.eye(len(model.classes_))[y]).T * weight
    residual, coef = residual[-len(model.coef_) :], model.coef_
    lasso, slope = model.l1_ratio / model.C, residual @ X + (1 - model.l1_ratio) / model.C * coef
    violation = np.where(coef, np.abs(slope + lasso * np.sign(coef)), np.abs(slope) - lasso)
    return max(violation.max(), model.fit_intercept * np.abs(residual.sum(axis=1)).max())


def objective(model, X, y):
    size = np.abs(model.coef_)
    penalty = (model.l1_ratio * size + (1 - model.l1_ratio) * size**2 / 2).sum() / model.C
    return penalty - model.predict_log_proba(X)[np.arange(len(y)), y].sum()


@parametrize_with_checks([LogisticRegression(), LogisticRegression(l1_ratio=0.5, scale=True)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@given(SEEDS, st.integers(2, 4), st.sampled_from([0, 0.3, 1]), st.integers(-3, 5), st.booleans())
def test_small_fits_are_stationary_to_full_precision(seed, classes, l1_ratio, log_c, intercept):
    X, y = simulate(80, 5, classes, seed)
    weight = np.random.default_rng(seed).random(80)
    model = LogisticRegression(10.0**log_c, l1_ratio=l1_ratio, fit_intercept=intercept)
    assert stationarity(model.fit(X, y, weight), X, y, weight) < 1e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("n", "p", "density"), [(60_000, 12, 1), (3000, 120, 1), (60, 900, 1), (1500, 3000, 0.01)]
)
def test_the_default_tolerance_holds_on_every_shape(n, p, density, classes, l1_ratio):
    X, y = simulate(n, p, classes, density=density)
    X[7:, 1] = 0  # A rare column, which samples of the rows miss.
    X = sparse.csr_array(X) if density < 1 else X
    model = LogisticRegression(3, l1_ratio=l1_ratio).fit(X, y)
    exact = LogisticRegression(3, l1_ratio=l1_ratio, tol=1e-16).fit(X, y)
    assert stationarity(exact, X, y) < 1e-3
    assert objective(model, X, y) <= objective(exact, X, y) * (1 + 2e-7)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [1, 1e8])
@pytest.mark.parametrize("trouble", ["twins", "outlier"])
def test_what_a_rounded_copy_hides_is_still_fitted(trouble, C, classes):
    X, y = simulate(4000, 140, classes)
    if trouble == "twins":  # Two columns whose difference, far under one step, tells the class.
        X[:, 2] = X[:, 1] + 1e-5 * (y + np.random.default_rng(1).normal(size=len(y)))
    else:
        X[5, 0] = 1e7 * (-1) ** y[5]
    model = LogisticRegression(C).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        exact = LogisticRegression(C, tol=1e-16).fit(sparse.csr_array(X), y)  # As far as it can go.
    assert exact.gap_ < 1e-11
    assert model.converged_
    assert objective(model, X, y) <= objective(exact, X, y) * (1 + 2e-7)


def test_rounding_in_the_search_does_not_shift_all_the_classes():
    X, y = simulate(3000, 400, classes=4)
    X *= 10 ** np.random.default_rng(0).uniform(-4, 4, 400)
    model = LogisticRegression(3e4).fit(X.astype(np.float32), y)
    assert model.converged_


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("code", [1e7, 1e10, 1e13])
@pytest.mark.parametrize("n", [200, 8000])
def test_a_huge_code_for_unknown_does_not_hide_its_column(n, code, l1_ratio):
    X, y = simulate(n, 6)
    without = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    # Rows that the fit to the others predicts for certain cannot change it.
    extra = np.tile(np.eye(1, 6) * code * np.sign(without.coef_[0, 0]), (3, 1))
    model = LogisticRegression(l1_ratio=l1_ratio).fit(np.vstack([X, extra]), [*y, 1, 1, 1])
    assert model.converged_
    assert_allclose(model.coef_, without.coef_, atol=1e-3)


def test_tuning_sees_past_a_huge_code_too():
    X, y = simulate(3000, 6)
    X[np.flatnonzero(y == (X[y == 1, 0].mean() > 0))[:30], 0] = 1e10
    model, grid = LogisticRegression(), {"C": [0.1, 1, 10]}
    ours, plain = (
        search(model, grid, cv=StratifiedKFold(3, shuffle=True, random_state=0)).fit(X, y)
        for search in (sx.PathSearchCV, GridSearchCV)
    )
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, plain)), atol=1e-3)


@pytest.mark.parametrize("parameters", PENALTIES)
@pytest.mark.parametrize("classes", [2, 3])
def test_integer_weights_equal_repeated_rows(parameters, classes):
    X, y = simulate(classes=classes)
    counts = np.arange(len(y)) % 4
    model = LogisticRegression(**parameters, scale=True, class_weight="balanced")
    weighted = model.fit(X, y, counts).decision_function(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    assert_allclose(weighted, repeated, atol=1e-8)


@pytest.mark.parametrize("parameters", PENALTIES)
def test_trials_equal_single_rows(parameters):
    X, _ = simulate(30)
    trials = np.arange(30) % 6
    successes = np.random.default_rng(0).binomial(trials, 0.3)
    y = np.concatenate([np.arange(t) < s for s, t in zip(successes, trials, strict=True)])
    model = LogisticRegression(**parameters, scale=True, class_weight={0: 1, 1: 2})
    grouped = model.fit(X, successes, trials=trials).decision_function(X)
    assert_allclose(grouped, model.fit(X.repeat(trials, 0), y).decision_function(X), atol=1e-8)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("parameters", PENALTIES)
def test_units_and_origins_change_nothing(parameters, store):
    X, y = simulate()
    X = np.round(X * 1024) / 1024
    units = np.array([1e-8, 1e8, 1, 1e-160])
    model = LogisticRegression(**parameters, scale=True)
    plain = model.fit(X, y).coef_
    assert_allclose(
        model.fit(store((X + np.array([0, 0, 1.7e9, 0])) * units), y).coef_ * units, plain, 1e-8
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_narrow_types_give_the_float64_answer(dtype):
    X, y = simulate(110_000, 10)
    X = np.round(8 * X) + 1e6
    expected = LogisticRegression().fit(X, y).decision_function(X)
    narrow = X.astype(dtype)
    assert_allclose(
        LogisticRegression().fit(narrow, y).decision_function(narrow), expected, 0, 1e-6
    )


@pytest.mark.parametrize("weight", [1e-200, 1e200])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_only_the_product_of_weight_and_c_matters(weight, l1_ratio):
    X, y = simulate(classes=3)
    extreme = LogisticRegression(1 / weight, l1_ratio=l1_ratio).fit(X, y, weight)
    assert_allclose(extreme.coef_, LogisticRegression(l1_ratio=l1_ratio).fit(X, y).coef_, 1e-8)


def test_scale_equals_scaling_by_hand():
    X, y = simulate()
    unit = np.where([True, False, True, False], X.std(axis=0, ddof=1), 1)
    masked = LogisticRegression(0.1, scale=[True, False, True, False]).fit(X, y)
    assert_allclose(masked.coef_ * unit, LogisticRegression(0.1).fit(X / unit, y).coef_, 1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_offset_moves_a_coefficient(classes):
    X, y = simulate(classes=classes)
    plain = LogisticRegression(np.inf).fit(X, y)
    offset = 3 * X[:, 0] if classes == 2 else X[:, :1] * [3, 0, -1]
    moved = LogisticRegression(np.inf).fit(X, y, offset=offset)
    assert_allclose(moved.predict_proba(X, offset), plain.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_strong_lasso_leaves_only_the_intercept(classes):
    X, y = simulate(classes=classes)
    model = LogisticRegression(1e-6, l1_ratio=1).fit(X, y)
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y) / len(y))


def test_multinomial_firth_adds_a_half_to_each_cell():
    counts = np.array([[5, 0, 2], [0, 4, 1]])
    X, y = np.repeat([[0.0], [1.0]], 3, axis=0), [0, 1, 2] * 2
    model = LogisticRegression(firth=True).fit(X, y, counts.ravel())
    expected = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba([[0], [1]]), expected, rtol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_warm_start_saves_steps_and_a_bad_one_does_no_harm(l1_ratio):
    X, y = simulate(classes=3)
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True).fit(X, y)
    coef, steps = model.coef_, model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] <= 2 < steps
    model.coef_ = -1e6 * coef
    assert_allclose(model.fit(X, y).coef_, coef, atol=1e-8)


def test_threads_do_not_change_the_model():
    X, y = simulate(50_000, 20)
    assert_array_equal(*(LogisticRegression(n_jobs=jobs).fit(X, y).coef_ for jobs in (1, None)))


def test_extreme_scores():
    model = LogisticRegression().fit([[-1.0], [1.0]], [0, 1])
    X = np.array([[-1e300], [1e6]])
    assert_array_equal(model.predict_proba(X), [[1, 0], [0, 1]])
    assert_allclose(model.predict_log_proba(X).min(axis=1), -np.abs(model.decision_function(X)))


def test_the_threshold_sets_predictions_and_the_hyperplane():
    X, y = simulate()
    model = LogisticRegression(threshold=0.2).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= 0.2)
    assert_array_equal(model.predict(X), model.hyperplane_.side(X) > 0)
    model.threshold = model.predict_proba(X)[0, 1]
    assert model.predict(X)[0] == 1


@pytest.mark.parametrize("parameters", PENALTIES)
def test_running_out_of_steps_is_reported(parameters):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(**parameters, max_iter=1).fit(*simulate())
    assert not model.converged_
    assert model.gap_ > model.tol


def test_saved_state_is_checked():
    X, y = simulate()
    model = LogisticRegression().fit(X, y)
    restored = LogisticRegression._restore(model.get_params(), model._state())
    assert_array_equal(restored.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="direction_"):
        LogisticRegression._restore({}, model._state() | {"direction_": np.zeros(2)})


@pytest.mark.parametrize("weight", [None, np.arange(200) % 2])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_cell_is_named(value, weight):
    X, y = simulate()
    X[6, 2] = value
    with pytest.raises(sx.DataError, match="row 6, column 'c'"):
        LogisticRegression().fit(pd.DataFrame(X, columns=list("abcd")), y, weight)
    with pytest.raises(sx.DataError, match="row 6, column 'c'"):
        LogisticRegression().fit(sparse.csr_array(X), y, weight, feature_names="abcd")


def test_a_bad_cell_is_found_in_a_large_prediction_even_under_a_zero_coefficient():
    model = LogisticRegression(1e-6, l1_ratio=1).fit(*simulate())
    X = np.ones((100_000, 4))
    X[70_000, 1] = np.inf
    with pytest.raises(sx.DataError, match="row 70000, column 1"):
        model.predict(X)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"C": 0}, {}, "C must be"),
        ({"l1_ratio": 2}, {}, "l1_ratio must be"),
        ({"threshold": 30}, {}, "threshold must be"),
        ({"firth": True, "C": 5}, {}, "place of a penalty"),
        ({"scale": [True, False]}, {}, "scale has 2 entries"),
        ({"threshold": 0.3}, {"y": [0, 1, 2, 0]}, "two classes"),
        ({}, {"y": [0, 1, 2, 0], "offset": [1, 2, 3, 4]}, "column for each class"),
        ({}, {"offset": [0, np.nan, 0, 0]}, "offset is nan in row 1"),
        ({}, {"y": [0, 3, 1, 0], "trials": [2, 2, 2, 2]}, "Row 1.*cannot exceed"),
        ({}, {"y": [0.5, 1, 1, 0], "trials": [2, 2, 2, 2]}, "Row 0.*counts"),
        ({}, {"y": [2, 2, 2, 2], "trials": 2}, "no failures"),
    ],
)
def test_bad_input(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**parameters).fit(np.eye(4), **{"y": [0, 1, 1, 0]} | arguments)


@given(st.floats(-20, 20))
def test_probabilities_odds_and_log_odds_agree(score):
    assert sx.logit(sx.sigmoid(score)) == pytest.approx(score, abs=1e-6)
    assert sx.odds(special.expit(score)) == pytest.approx(np.exp(score), rel=1e-6)


def test_the_ends_of_the_probability_scale():
    assert_array_equal(sx.odds([0, 1]), [0, np.inf])
    assert_array_equal(sx.sigmoid([-1e9, 1e9]), [0, 1])
    with pytest.raises(ValueError, match="between 0 and 1"):
        sx.logit(30)
