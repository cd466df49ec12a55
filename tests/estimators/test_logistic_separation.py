"""Separation and aliasing, against a linear program over all rows and against reduced fits."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import separatrix as sx


def fit(X, y, intercept=True, **arguments):
    return sx.LogisticRegression(C=np.inf, fit_intercept=intercept).fit(X, y, **arguments)


def winnable_contests(X, y, classes):
    identity = np.eye(classes)
    pairs = [(row, own, k) for row, own in zip(X, y, strict=True) for k in range(classes)]
    Z = np.array([np.kron(identity[own] - identity[k], row) for row, own, k in pairs if k != own])
    count, width = Z.shape
    cost, bounds = (
        np.r_[np.zeros(width), -np.ones(count)],
        [(None, None)] * width + [(0, 1)] * count,
    )
    table = np.hstack([-Z, np.eye(count)])
    return round(-optimize.linprog(cost, table, np.zeros(count), bounds=bounds).fun)


@settings(max_examples=200)
@given(st.integers(0, 2**32 - 1), st.integers(2, 4), st.integers(1, 5), st.booleans())
def test_separation_agrees_with_a_linear_program(seed, classes, p, intercept):
    rng = np.random.default_rng(seed)
    n = rng.integers(classes, 30)
    X = rng.integers(-2, 3, (n, p)) * (rng.random((n, p)) < rng.random(p))
    y = np.argmax(X @ rng.normal(0, 2, (p, classes)) + rng.gumbel(size=(n, classes)), axis=1)
    y[:classes] = range(classes)
    expected = winnable_contests(np.c_[np.full(n, intercept), X], y, classes)
    if expected == n * (classes - 1):
        with pytest.raises(sx.SeparationError):
            fit(X, y, intercept)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(X, y, intercept)
    assert any(each.category is sx.SeparationWarning for each in caught) == (expected > 0)
    assert model.converged_
    limit = X @ model.direction_.T + model.direction_intercept_
    limit = np.c_[np.zeros(n), limit] if classes == 2 else limit
    leads = limit[np.arange(n), y, None] - limit
    assert leads.min() > -1e-7
    assert np.count_nonzero(leads > 0.5) == expected
    residual = model.predict_proba(X) - np.eye(classes)[y]
    assert_allclose(residual.T @ X, 0, atol=1e-8)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_category_of_one_row_leaves_the_other_estimates_alone(classes):
    rng = np.random.default_rng(0)
    level = np.r_[29, rng.integers(0, 29, 19_999)]
    X = sparse.csr_array(np.c_[1.7e9 + rng.integers(0, 1000, 20_000), np.eye(30)[level, 1:]])
    y = np.r_[0, rng.integers(0, classes, 19_999)]
    with pytest.warns(sx.SeparationWarning, match=r"column 29.* \(-inf\)"):
        model = fit(X, y)
    assert not model.direction_[:, :-1].any()
    assert not model.direction_intercept_.any()
    assert_allclose(model.coef_[:, :-1], fit(X[1:, :-1], y[1:]).coef_, rtol=1e-7)
    assert model.predict_proba(X[:1])[0, 0] == 1


def test_a_separated_reference_level_makes_every_level_infinite():
    X, y = np.eye(3)[[0, 0, 1, 1, 1, 2, 2], 1:], [0, 0, 0, 1, 1, 0, 1]
    with pytest.warns(sx.SeparationWarning, match=r"the intercept \(-inf\), column 0 \(\+inf\)"):
        model = fit(X, y)
    assert_allclose(model.predict_proba(X[[0, 2, 5]])[:, 1], [0, 2 / 3, 1 / 2])


def test_complete_separation_names_only_the_columns_that_it_needs():
    X = np.random.default_rng(0).normal(size=(3000, 6))
    with pytest.raises(sx.SeparationError, match=": 'e' separates"):
        fit(X, X[:, 4] > 0.3, feature_names="abcdef")
    with pytest.raises(sx.SeparationError, match=r"together, '[bd]' and '[bd]' separate"):
        fit(X, X[:, 1] > X[:, 3], feature_names="abcdef")


def test_a_sliver_of_overlap_is_not_separation():
    x = np.r_[np.linspace(-50, -1, 50), 1e-4, -1e-4, np.linspace(1, 50, 50)]
    model = fit(x[:, None], np.arange(102) > 50)
    assert not model.direction_.any()
    assert model.converged_


def test_a_row_of_mixed_trials_prevents_complete_separation():
    with pytest.warns(sx.SeparationWarning):
        model = fit([[0], [1], [2]], [0, 1, 4], trials=4)
    assert_allclose(model.predict_proba([[0], [1], [2]])[:, 1], [0, 0.25, 1])


def test_an_offset_that_predicts_perfectly_is_not_separation():
    y = np.array([0, 1, 0, 1])
    assert not fit([[0], [0], [1], [1]], y, offset=10 * y - 5).direction_.any()


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_aliasing_tells_dependence_from_poor_conditioning(store):
    rng = np.random.default_rng(0)
    year, y = rng.integers(1990, 2011, 500).astype(float), rng.random(500) < 0.5
    X = np.c_[year, np.full(500, 0.1), year**2, 0.3 * year + 7, year**3, np.zeros(500)]
    with pytest.warns(sx.AliasingWarning, match="column 1, column 3 and column 5"):
        model = fit(store(X), y)
    assert_array_equal(model.coef_[0] == 0, model.aliased_)
    centred = (year[:, None] - 2000) ** [1, 2, 3]
    assert_allclose(model.decision_function(X), fit(centred, y).decision_function(centred), 0, 1e-6)
