"""Pairs of small classes are solved all at once, and must come out as they would one by one."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from svm_checks import blobs

import separatrix as sx
from separatrix.estimators import svm_small, svm_spaces
from separatrix.solvers import kernel_small

pytestmark = pytest.mark.filterwarnings("ignore:.*majority class")


def one_by_one(model, *data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel_small, "LARGEST_CLASS", 0)
        return model.fit(*data)


@pytest.fixture
def single_fits(monkeypatch):
    sizes = []
    for space in svm_spaces.KernelSpace, svm_spaces.LinearSpace:

        def solve(self, pair, *rest, solve=space.solve):
            sizes.append(len(pair.rows))
            return solve(self, pair, *rest)

        monkeypatch.setattr(space, "solve", solve)
    return sizes


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_classes_of_every_size_agree_with_libsvm(single_fits, kernel):
    rng = np.random.default_rng(0)
    sizes = [3, 150, 40, 1, 300, 90, 256, 12, 70]
    y = rng.permutation(np.repeat(np.arange(9), sizes))
    X = rng.normal(size=(len(y), 5)) + 2 * rng.normal(size=(9, 5))[y]
    weight = 0.5 + rng.random(len(y))
    settings = {"kernel": kernel, "gamma": 0.05, "coef0": 1, "decision_function_shape": "ovo"}
    model = sx.SVC(**settings).fit(X, y, weight)
    expected = svm.SVC(tol=1e-5, **settings).fit(X, y, weight)
    # Only the linear solver can tell a boundary with β = 0 from rounding.
    pairs = zip(combinations(sizes, 2), model.margin_, strict=True)
    alone = [sum(pair) for pair, margin in pairs if 300 in pair or np.isinf(margin)]
    assert sorted(single_fits) == sorted(alone)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=3e-3)
    if np.isfinite(model.margin_).all():  # Where β = 0, many sets of multipliers are optimal.
        assert set(model.support_) == set(expected.support_)


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(["rbf", "poly", "linear"]),
    st.floats(-3, 4),
    st.booleans(),
)
def test_awkward_problems_come_out_as_one_by_one(seed, kernel, log_cost, probability):
    rng = np.random.default_rng(seed)
    n_classes, n_columns = rng.integers(2, 7), rng.integers(1, 9)
    y = np.repeat(np.arange(n_classes), rng.integers(1, 30, n_classes))
    X = rng.normal(size=(len(y), n_columns)) + rng.normal(size=(n_classes, n_columns))[y]
    X = X.round(rng.choice([0, 1, 9]))
    if kernel != "poly":
        X = X * 10.0 ** rng.integers(-2, 2, n_columns) + rng.choice([0, 1e6], n_columns)
    weight = rng.choice([0.1, 1, 3], len(y)) ** rng.integers(2)
    settings = {"kernel": kernel, "gamma": 0.1, "coef0": 1, "decision_function_shape": "ovo"}
    settings |= {"C": 10**log_cost, "probability": probability and kernel != "linear"}
    model = sx.SVC(**settings).fit(X, y, weight)
    expected = one_by_one(sx.SVC(**settings), X, y, weight)
    scores = expected.decision_function(X)
    assert_allclose(model.decision_function(X), scores, atol=1e-5 * (1 + abs(scores).max()))
    assert_allclose(model.slack_, expected.slack_, atol=1e-5 * (1 + expected.slack_.max()))
    assert_allclose(1 / model.margin_, 1 / expected.margin_, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("scale", [False, True])
def test_hyperplanes_of_sparse_rows_are_those_of_dense_ones(single_fits, monkeypatch, scale):
    monkeypatch.setattr(svm_small, "_FEW_CELLS", 0)
    X = sparse.random_array((120, 300), density=0.05, rng=np.random.default_rng(0), format="csr")
    y = np.arange(120) % 5
    model = sx.SVC(kernel="linear", scale=scale, probability=True).fit(X, y)
    assert not single_fits
    expected = one_by_one(sx.SVC(kernel="linear", scale=scale, probability=True), X.toarray(), y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-8)
    assert_allclose(model.calibration_, expected.calibration_, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("unit", [1e7, 1e110])
def test_units_too_large_to_square_go_to_the_linear_solver(single_fits, unit):
    X, y = blobs(90, 3, spread=0.5)
    X[:, 0] *= unit
    assert sx.SVC(kernel="linear").fit(X, y).converged_
    assert len(single_fits) == 3
