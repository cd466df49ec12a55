"""Huge codes for "unknown", against fits whose optimum is known to be the same."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning

from separatrix import LogisticRegression
from separatrix.linalg.losses import Binomial
from separatrix.linalg.rows import Rows
from separatrix.linalg.storage import as_matrix
from separatrix.solvers import dwarfing
from separatrix.solvers.dwarfing import find_dwarfing

STORAGE = pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
PENALTIES = pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])


def simulate(n, p, classes=2):
    """The first column speaks for the last class, the second against it, and the third for it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.3) / 2
    X[:, :3] = rng.normal(size=(n, 3))
    scores = rng.gumbel(size=(n, classes))
    scores[:, -1] += X[:, :3] @ [3, -1.5, 1]
    return X, scores.argmax(axis=1)


def with_codes(X, y, columns, code, labels):
    extra = np.zeros((len(labels), X.shape[1]))
    extra[:, columns] = code
    return np.vstack([X, extra]), np.append(y, labels)


def exact(X, y, **parameters):
    return LogisticRegression(tol=1e-12, **parameters).fit(X, y)


@STORAGE
@PENALTIES
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("columns", "code"), [([0], 1e13), ([0, 1, 2], 99999999)])
def test_rows_that_are_certain_leave_a_wide_fit_alone(stored, l1_ratio, classes, columns, code):
    X, y = simulate(130, 4500, classes)
    coded, labels = with_codes(X, y, columns, code, [classes - 1] * 3)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(stored(coded), labels)
    assert model.converged_
    assert_allclose(model.coef_, exact(X, y, l1_ratio=l1_ratio).coef_, atol=1e-4)


def test_rows_in_blocks_are_seen_through_too():
    blocks = pytest.importorskip("dask.array")
    X, y = simulate(130, 4500)
    coded, labels = with_codes(X, y, [0, 1, 2], 99999999, [1, 1, 1])
    given = blocks.from_array(coded, (70, -1)), blocks.from_array(labels, 70)
    model = LogisticRegression().fit(*given)
    assert model.converged_
    assert_allclose(model.coef_, exact(X, y).coef_, atol=1e-4)


@STORAGE
@PENALTIES
def test_rows_that_contradict_a_column_hold_it_at_zero(stored, l1_ratio):
    X, y = simulate(130, 4500)
    coded, labels = with_codes(X, y, [0], 99999999, [0, 0, 0])
    model = LogisticRegression(l1_ratio=l1_ratio).fit(stored(coded), labels)
    assert model.converged_
    without = exact(X[:, 1:], y, l1_ratio=l1_ratio).coef_[0]
    assert_allclose(model.coef_[0], [0, *without], atol=1e-4)


@STORAGE
@PENALTIES
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("shape", "times"), [((130, 4500), 2), ((3000, 20), 2), ((200, 8), 40)])
def test_most_rows_may_hold_the_code(stored, l1_ratio, intercept, shape, times):
    X, y = simulate(*shape)
    coded, labels = with_codes(X, y, [0], 1e11, [1] * (times * len(y)))
    weight = np.arange(len(labels)) % 3
    model = LogisticRegression(l1_ratio=l1_ratio, fit_intercept=intercept, tol=1e-12)
    without = model.fit(X, y, weight[: len(y)]).coef_
    assert model.set_params(tol=1e-8).fit(stored(coded), labels, weight).converged_
    assert_allclose(model.coef_, without, atol=1e-4)


@PENALTIES
@pytest.mark.parametrize("shape", [(130, 4500), (3000, 20)])
@pytest.mark.parametrize("code", [99999999, 1e13])
def test_a_code_shared_by_columns_and_classes_is_right_or_warns(l1_ratio, shape, code):
    X, y = simulate(*shape)
    # The coded rows hold the sum of the three coefficients at about zero, whatever the code's size.
    mild = exact(*with_codes(X, y, [0, 1, 2], 3e4, [0, 1, 1]), l1_ratio=l1_ratio)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LogisticRegression(l1_ratio=l1_ratio, max_iter=300)
        model.fit(*with_codes(X, y, [0, 1, 2], code, [0, 1, 1]))
    assert [each.category for each in caught] == [ConvergenceWarning] * (not model.converged_)
    assert not model.converged_ or np.abs(model.coef_ - mild.coef_).max() < 2e-3


@pytest.mark.filterwarnings("error")
@STORAGE
@pytest.mark.parametrize("parameters", [{}, {"l1_ratio": 1}, {"C": np.inf}])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("code", [1e20, 3e38, 1e300])
def test_a_code_beyond_precision_in_rows_that_are_certain(stored, parameters, classes, code):
    X, y = simulate(2000, 6, classes)
    coded, labels = with_codes(X, y, [0], code, [classes - 1] * 3)
    model = LogisticRegression(**parameters).fit(stored(coded), labels)
    assert_allclose(model.coef_, exact(X, y, **parameters).coef_, atol=1e-4)


@pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("code", [1e20, 1e150, 1e300])
def test_a_code_beyond_precision_that_contradicts_its_column_is_not_separation(code):
    X, y = simulate(2000, 6)
    model = LogisticRegression(C=np.inf).fit(*with_codes(X, y, [0], code, [0, 0, 0]))
    assert_allclose(model.coef_[0], [0, *exact(X[:, 1:], y, C=np.inf).coef_[0]], atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", [1e10, 1e15])
def test_a_code_that_two_of_three_classes_hold_is_not_separation(code):
    X, y = simulate(2000, 6, 3)
    mild = LogisticRegression(C=np.inf).fit(*with_codes(X, y, [0], 1e6, [0, 2, 2]))
    model = LogisticRegression(C=np.inf).fit(*with_codes(X, y, [0], code, [0, 2, 2]))
    assert_allclose(model.coef_, mild.coef_, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("code", [1e20, 1e38, 1e100])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_code_beyond_precision_never_leaves_a_fit_worse_than_no_model(code, intercept):
    for n in range(100, 120):
        X, y = simulate(n, 3, 3)
        X, y = with_codes((X[:, :1] > 0).astype(float), y, [0], code, [0])
        model = LogisticRegression(C=1e7, fit_intercept=intercept).fit(X, y)
        assert -model.predict_log_proba(X)[np.arange(n + 1), y].mean() <= np.log(3)


@pytest.mark.parametrize("code", [1e10, 1e13, 1e15])
@pytest.mark.parametrize("n", [200, 8000])
def test_a_huge_code_is_not_separation(n, code):
    X, y = simulate(n, 6)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = LogisticRegression(C=np.inf).fit(*with_codes(X, y, [0], code, [1, 1, 1]))
    assert_allclose(model.coef_, LogisticRegression(C=np.inf).fit(X, y).coef_, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_code_among_indicators_is_not_separation():
    X, y = simulate(2000, 3, 3)
    X = (X > 0).astype(float)
    model = LogisticRegression(C=np.inf).fit(*with_codes(X, y, [0], 1e15, [2] * 1800))
    assert_allclose(model.coef_, exact(X, y, C=np.inf).coef_, atol=1e-6)


@pytest.mark.parametrize("code", [0, 9999999])
@pytest.mark.parametrize(("shape", "C"), [((1100, 1400), 1e4), ((130, 4500), 1e7)])
def test_a_fit_with_no_hessian_is_within_tol_of_the_optimum(shape, C, code):
    X, y = simulate(*shape)
    X[:3, 0] = code
    model = LogisticRegression(C=C, fit_intercept=False).fit(X, y)
    sign, coef = 2 * y - 1, model.coef_[0]

    def objective(coef):
        return np.logaddexp(0, -sign * (X @ coef)).sum() + coef @ coef / (2 * C)

    for _ in range(3):
        wrong = special.expit(-sign * (X @ coef))
        roots = X * np.sqrt(C * wrong * (1 - wrong))[:, None]
        gradient = coef - C * (sign * wrong) @ X
        # Newton's step, by Woodbury's identity.
        inner = np.linalg.solve(np.eye(len(X)) + roots @ roots.T, roots @ gradient)
        coef = coef - gradient + inner @ roots
    assert model.converged_
    assert objective(model.coef_[0]) == pytest.approx(objective(coef), rel=1e-8, abs=0)


@pytest.mark.parametrize("standardised", [False, True])
def test_indicators_and_counts_are_cleared_without_reading_them(monkeypatch, standardised):
    monkeypatch.setattr(dwarfing, "_look_closely", lambda *_: pytest.fail("They were read."))
    X = np.random.default_rng(0).binomial([1, 1, 1, 2, 3], [0.5, 0.01, 0.99, 0.5, 0.01], (9000, 5))
    matrix, weight = as_matrix((X - X.mean(0)) / X.std(0) if standardised else X), np.ones(9000)
    rows = Rows(matrix, Binomial(weight, weight))
    assert find_dwarfing(rows, matrix.moments(weight), np.full(5, 1e-9)) is None


@STORAGE
def test_the_giants_are_found_where_a_glimpse_sees_one_value(stored):
    X, y = simulate(1000, 6)
    X[:, 3:], weight = 0, np.ones(1000)
    X[1:20, 3:], X[500, 3], X[1:20, 4] = 1, 1e8, 1e8
    X[501, 5], weight[501] = 1e8, 0
    matrix = as_matrix(stored(X))
    found = find_dwarfing(Rows(matrix, Binomial(y, weight)), matrix.moments(weight), np.ones(6))
    assert (found.columns.tolist(), found.giants.tolist()) == ([3], [500])
