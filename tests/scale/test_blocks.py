"""Fits to Dask input, on Dask's own threads, against the same fits in memory."""

import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import separatrix as sx
from separatrix.estimators import blocks
from separatrix.linalg.storage import as_matrix


def simulated(n=1500, p=5, classes=2, seed=0, signal=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    scores = signal * X @ random.normal(size=(p, classes)) + random.gumbel(size=(n, classes))
    return X, scores.argmax(axis=1)


def cut(X, rows=400):
    return da.from_array(X, (rows, *X.shape[1:]))


def both(estimator, X, y, blocked=None, **columns):
    spread = {name: cut(values, 650) for name, values in columns.items()}
    ours = clone(estimator).fit(cut(X) if blocked is None else blocked, cut(y, 333), **spread)
    return ours, clone(estimator).fit(X, y, **columns)


def assert_same(ours, plain, within=1e-7):
    assert ours.converged_
    assert_array_equal(ours.classes_, plain.classes_)
    assert_allclose(ours.coef_, plain.coef_, atol=within, rtol=within)
    assert_allclose(ours.intercept_, plain.intercept_, atol=within, rtol=within)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": np.inf},
        {"firth": True},
        {"C": 0.02, "l1_ratio": 1},
        {"C": 0.05, "l1_ratio": 0.5, "scale": True, "class_weight": "balanced"},
        {"fit_intercept": False},
    ],
)
def test_logistic_fits_match(options, classes):
    assert_same(*both(sx.LogisticRegression(**options), *simulated(classes=classes)))


def test_weights_offsets_trials_and_far_columns():
    X, y = simulated()
    X[:, 0] = 1.7e9 + 1e3 * X[:, 0]
    random = np.random.default_rng(1)
    weight, trials = random.integers(0, 3, len(y)), random.integers(1, 4, len(y))
    weight[400:800] = 0
    columns = {"sample_weight": weight, "offset": random.normal(size=len(y)), "trials": trials}
    assert_same(*both(sx.LogisticRegression(C=np.inf), X, y * trials, **columns))


@pytest.mark.parametrize("options", [{}, {"C": 0.3, "l1_ratio": 1}])
def test_wide_sparse_blocks(options):
    X = sparse.random_array((1500, 400), density=0.02, format="csr", rng=0)
    y = X @ np.random.default_rng(0).normal(size=400) > 0
    blocked = cut(X.toarray()).map_blocks(sparse.csr_array)
    assert_same(*both(sx.LogisticRegression(tol=1e-14, **options), X, y, blocked), 1e-5)


def test_sorted_text_labels_and_empty_partitions():
    X, y = simulated(classes=3)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=np.array(list("xyz"))[y])
    frame = frame.sort_values("y", ignore_index=True).assign(row=np.arange(len(y)))
    whole, lazy = (f[(f.row < 200) | (f.row > 600)] for f in (frame, dd.from_pandas(frame, 8)))
    ours = sx.LogisticRegression().fit(lazy[list("abcde")], lazy.y)
    assert_same(ours, sx.LogisticRegression().fit(whole[list("abcde")], whole.y))
    assert ours.feature_names_in_.tolist() == list("abcde")
    predicted = ours.predict(lazy[list("abcde")]).compute()
    assert_array_equal(predicted, ours.predict(whole[list("abcde")]))


@pytest.mark.parametrize("classes", [2, 3])
def test_separation_and_aliasing_are_found_across_blocks(classes):
    X, y = simulated(classes=classes)
    rare = np.zeros((len(y), 2))
    rare[np.flatnonzero(y == 1)[::90], 0] = rare[np.flatnonzero(y == 0)[::70], 1] = 1
    X = np.column_stack([X, rare, X[:, 0] - X[:, 1]])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours, plain = both(sx.LogisticRegression(C=np.inf), X, y)
    said = [str(warning.message) for warning in caught]
    assert len(said) == 4
    assert said[:2] == said[2:]
    assert_allclose(ours.predict_proba(X), plain.predict_proba(X), atol=1e-8)
    assert str(sx.summary(ours, cut(X), cut(y))) == str(sx.summary(plain, X, y))


def test_complete_separation_names_its_column():
    X, _ = simulated()
    with pytest.raises(sx.SeparationError, match="column 2 separates"):
        sx.LogisticRegression(C=np.inf).fit(cut(X), X[:, 2] > 0.3)


@pytest.mark.parametrize(
    ("classes", "errors"), [(2, "model"), (2, "HC1"), (3, "model"), (3, "HC3")]
)
def test_summary_matches(classes, errors):
    X, y = simulated(classes=classes)
    weight = np.arange(len(y)) % 3 * (np.arange(len(y)) >= 400)
    fitted = sx.LogisticRegression(C=np.inf).fit(X, y, weight)
    ours, plain = (sx.Inference(fitted, given, y, weight) for given in (cut(X), X))
    a, b = ours.summary(errors=errors), plain.summary(errors=errors)
    assert_allclose(a.covariance_matrix, b.covariance_matrix, rtol=1e-8, atol=1e-14)
    assert vars(a.statistics) == pytest.approx(vars(b.statistics), nan_ok=True)
    if (classes, errors) == (2, "model"):
        assert_allclose(ours.term_tests(["x1"])["lr"], plain.term_tests(["x1"])["lr"])
        with pytest.raises(sx.DataError, match="needs all the rows in memory"):
            ours.influence()


def svm_objective(model, X, y):
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    slack = np.maximum(1 - signs * (X @ model.coef_.T + model.intercept_), 0)
    power = 1 if model.loss == "hinge" else 2
    return (model.coef_**2).sum(axis=1) / 2 + model.C * (slack**power).sum(axis=0)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("classes", "C"), [(2, 0.01), (2, 100), (3, 1)])
def test_linear_svm_is_within_its_gap_of_the_optimum(loss, classes, C):
    X, y = simulated(classes=classes)
    X = X * [1, 10, 0.1, 1, 1] + [0, 0, 0, 500, 0]
    ours = sx.LinearSVC(C, loss=loss).fit(cut(X), cut(y))
    best = svm_objective(sx.LinearSVC(C, loss=loss, tol=1e-11).fit(X, y), X, y)
    assert ours.gap_ <= 1e-4
    assert (svm_objective(ours, X, y) / best - 1).max() <= ours.gap_ + 1e-10


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_wide_linear_svm_is_solved_on_its_support(loss):
    assert_same(*both(sx.LinearSVC(100, loss=loss, tol=1e-10), *simulated(900, 60, signal=3)), 1e-6)


@pytest.mark.parametrize(
    ("shape", "most_rows", "loss"),
    [((60, 100), 1, "hinge"), ((60, 100), 1, "squared_hinge"), ((3000, 40), 600, "hinge")],
)
def test_a_stiff_wide_linear_svm_converges_in_little_memory(monkeypatch, shape, most_rows, loss):
    monkeypatch.setattr("separatrix.solvers.linear_svm_passes._MOST_SUPPORT", shape[1] * most_rows)
    X = np.random.default_rng(0).normal(size=shape)
    X, y = X * np.logspace(-2, 2, shape[1]), X.sum(axis=1) > 0
    ours, plain = (sx.LinearSVC(1e4, loss=loss).fit(given, y) for given in (cut(X, 1500), X))
    assert ours.converged_
    assert svm_objective(ours, X, y) <= svm_objective(plain, X, y) * (1 + 1e-4)


def test_hard_margin():
    X, y = simulated(n=4000)
    assert_same(*both(sx.LinearSVC(np.inf), X, X[:, 0] + X[:, 1] > 0.5))
    with pytest.raises(sx.NotSeparableError):
        sx.LinearSVC(np.inf).fit(cut(X), y)


def test_a_useless_hyperplane_is_exactly_zero():
    X, _ = simulated()
    with pytest.warns(UserWarning, match="No hyperplane"):
        fitted = sx.LinearSVC(loss="hinge").fit(cut(X), np.arange(len(X)) % 20 == 0)
    assert not fitted.coef_.any()


@pytest.mark.parametrize(
    "estimator", [sx.LogisticRegression(), sx.LinearSVC(), sx.SVC(probability=True)]
)
def test_prediction_is_lazy(estimator):
    X, y = simulated(n=300, classes=3)
    fitted, reads = clone(estimator).fit(X, np.array(list("abc"))[y]), []
    watched = cut(X, 100).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if hasattr(fitted, name):
            reads.clear()
            lazy, plain = getattr(fitted, name)(watched), getattr(fitted, name)(X)
            assert (reads, lazy.shape, lazy.dtype) == ([], plain.shape, plain.dtype)
            (assert_array_equal if name == "predict" else assert_allclose)(lazy.compute(), plain)


def test_bad_input_is_located():
    X, y = simulated()
    with pytest.raises(sx.DataError, match="inconsistent numbers"):
        sx.LogisticRegression().fit(cut(X), y[1:])
    X[903, 2] = np.nan
    for estimator in (sx.LogisticRegression(), sx.LinearSVC()):
        with pytest.raises(sx.DataError, match=r"row 800 of all: X has NaN in row 103, column 2"):
            estimator.fit(cut(X), y)


def test_kernel_fit_gathers_only_what_fits(monkeypatch):
    X, y = simulated(n=300)
    assert_allclose(sx.SVC().fit(cut(X, 100), cut(y)).dual_coef_, sx.SVC().fit(X, y).dual_coef_)
    monkeypatch.setenv("SEPARATRIX_MEMORY_MB", "10")
    with pytest.raises(sx.DataError, match=r"all the rows in one process.*LinearSVC"):
        sx.SVC().fit(da.ones((100_000, 10)), da.arange(100_000) % 2)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(3, 40), st.sampled_from([0, 1e9]), st.sampled_from([1e-150, 1, 1e150]))
def test_moments_do_not_depend_on_the_blocks(rows, shift, unit):
    X = np.column_stack([(simulated(40, 2)[0] + shift) * unit, np.full(40, 0.1)])
    weight = np.arange(40.0) // 7 % 3
    features, spread = blocks.aligned(cut(X, rows), weight=weight)
    ours, plain = as_matrix(features).moments(spread), as_matrix(X).moments(weight)
    assert_allclose(ours.mean, plain.mean, rtol=1e-12)
    assert_allclose(ours.spread, plain.spread, rtol=1e-6)
