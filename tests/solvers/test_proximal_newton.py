import awkward
import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

import separatrix as sx


def labels(X, n_classes, rng):
    return np.argmax(X[:, :n_classes] + rng.gumbel(size=(len(X), n_classes)), axis=1)


def assert_optimal(model, X, y, atol=1e-4, weight=1.0, offset=None):
    """The slope of the loss balances the penalty's, in units of the latter."""
    n_classes, scores = len(model.classes_), model.decision_function(X, offset)
    scores = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
    errors = (np.eye(n_classes)[y] - softmax(scores, axis=1))[:, -len(model.coef_) :].T * weight
    dense = X.toarray() if sparse.issparse(X) else X
    pull = model.C * errors @ (dense - dense.mean(axis=0) * model.fit_intercept)
    pull, is_used = pull - (1 - model.l1_ratio) * model.coef_, model.coef_ != 0
    assert model.converged_
    np.testing.assert_allclose(errors.sum(axis=1) * model.fit_intercept, 0, atol=1e-4)
    np.testing.assert_allclose(
        pull[is_used], model.l1_ratio * np.sign(model.coef_[is_used]), atol=atol
    )
    assert np.abs(pull[~is_used]).max(initial=0) <= model.l1_ratio + atol


@pytest.mark.parametrize(("n_classes", "order"), [(2, "C"), (2, "F"), (3, "C")])
def test_a_wide_dense_lasso_meets_its_optimality_conditions(n_classes, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(500, 1500)) + 1e3, order=order)
    y = labels(X, n_classes, rng)
    model = sx.LogisticRegression(l1_ratio=1, tol=1e-12).fit(X, y)
    assert np.count_nonzero(model.coef_) > 250
    assert_optimal(model, X, y)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("density", [1, 0.02])
def test_weights_and_offsets_reach_the_working_columns(density, n_classes, fit_intercept):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1100, 700)) * (rng.random((1100, 700)) < density)
    X[:, 5], X[:, 6] = 2.0, 3 + rng.normal(size=1100)
    y, weight = labels(X, n_classes, rng), rng.integers(3, size=1100)
    offset = rng.normal(size=(1100, 3) if n_classes == 3 else 1100)
    X = sparse.csr_array(X) if density < 1 else X
    model = sx.LogisticRegression(0.5, l1_ratio=0.7, fit_intercept=fit_intercept, tol=1e-13)
    assert_optimal(model.fit(X, y, weight, offset), X, y, weight=weight, offset=offset)


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1), (3, 0.5)])
def test_a_weak_penalty_on_columns_of_low_rank_takes_few_steps(n_classes, l1_ratio):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 350))
    y = labels(X, n_classes, rng)
    model = sx.LogisticRegression(1e5, l1_ratio=l1_ratio, max_iter=60).fit(X, y)
    assert_optimal(model, X, y)


def test_a_weak_elastic_net_on_many_classes_takes_few_steps():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(200, 30)) @ rng.normal(size=(30, 700)) / 5
    X += rng.normal(size=X.shape) / 3
    y = labels(X, 10, rng)
    model = sx.LogisticRegression(1e4, l1_ratio=0.005).fit(X, y)
    assert model.n_iter_ < 30
    assert np.count_nonzero(model.coef_) > 5000  # Too many for a Hessian.
    assert_optimal(model, X, y)


def test_rows_with_no_curvature_do_not_stall_the_steps():
    rng = np.random.default_rng(19)
    X = rng.normal(size=(300, 150)) * (rng.random((300, 150)) < 0.03)
    y = labels(X, 2, rng)
    assert_optimal(sx.LogisticRegression(1e5, l1_ratio=1, max_iter=150).fit(X, y), X, y)


def test_near_copies_of_columns_do_not_hide_a_gap():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1500, 400)).repeat(3, axis=1) + 1e-3 * rng.normal(size=(1500, 1200))
    y = labels(X[:, ::3], 2, rng)

    def objective(tol):
        model = sx.LogisticRegression(0.3, l1_ratio=1, tol=tol).fit(X, y)
        loss = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).sum()
        return loss + np.abs(model.coef_).sum() / model.C

    assert objective(1e-8) <= objective(1e-16) * (1 + 1e-7)


@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_running_out_of_steps_is_reported(max_iter):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(80, 900))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = sx.LogisticRegression(l1_ratio=1, max_iter=max_iter).fit(X, labels(X, 2, rng))
    assert model.n_iter_ == max_iter


@pytest.mark.parametrize(("seed", "l1_ratio"), [(1192, 1), (1576, 1), (2060, 0.5), (2200, 0.5)])
def test_nearly_separated_classes_on_sparse_columns_converge(seed, l1_ratio):
    problem = awkward.awkward_problem(seed, (2, 60), 3)
    model = sx.LogisticRegression(problem.C if np.isfinite(problem.C) else 1, l1_ratio=l1_ratio)
    assert model.fit(problem.stored, problem.y, problem.weight).converged_


def test_many_columns_at_the_brink_do_not_crowd_out_one_that_is_over_it():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(60, 200)).repeat(8, axis=1) * rng.uniform(0.99, 1, 1600)
    X = np.c_[X, 30 * rng.normal(size=(60, 5))]
    y = labels(X[:, ::8], 2, rng)
    assert_optimal(sx.LogisticRegression(10, l1_ratio=1, max_iter=100).fit(X, y), X, y)
