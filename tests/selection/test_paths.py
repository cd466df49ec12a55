import pickle
import threading
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

import separatrix as sx
from separatrix.linalg.kernel_matrix import StoredKernel
from separatrix.linalg.kernel_store import KernelStore
from separatrix.selection import folds, grids, paths


def scores_of(held_out):
    return held_out.scores


def problem(seed, n, n_classes=2):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 4))
    signal = X[:, 0] + X[:, 1] ** 2 + random.normal(size=n) / 2
    y = np.digitize(signal, np.quantile(signal, np.linspace(0.2, 1, n_classes + 1)[1:-1]))
    X[-5:] = X[:5]  # Repeats, some of them in another class.
    return X, y, random.integers(1, 4, n) * 1.0


def assert_equals_separate_fits(estimator, X, y, weight, costs, atol, **tighter):
    kept, out = cut = folds.stratified(y, 4, 0)[0]
    fold = folds.MatrixFold(X, np.unique(y), y, {"sample_weight": weight}, cut)
    path = pickle.loads(pickle.dumps(paths.Path(fold, estimator, costs, scores_of)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning, message=".*hyperplane")
        for cost, step in zip(costs, paths.walk(path), strict=True):
            alone = (
                clone(estimator).set_params(C=cost, **tighter).fit(X[kept], y[kept], weight[kept])
            )
            expected = alone.decision_function(X[out])
            assert step.verdict == pytest.approx(expected, abs=atol, rel=atol), cost


@given(
    st.integers(0, 10**6),
    st.sampled_from(["linear", "poly", "rbf"]),
    st.sampled_from([2, 2, 3]),
    st.sampled_from([(1, 0, False), (1e3, 1e9, True), ((1, 10, 0.01, 1), 0, False)]),
)
def test_small_svm_paths_are_exact(seed, kernel, n_classes, units):
    X, y, weight = problem(seed, 70, n_classes)
    svc = sx.SVC(kernel=kernel, coef0=1, scale=units[2], class_weight="balanced")
    assert_equals_separate_fits(svc, X * units[0] + units[1], y, weight, (1e-3, 0.1, 1, 300), 1e-4)


@pytest.mark.parametrize(
    "settings",
    [{}, {"gamma": 2.0}, {"cache_size": 1}, {"kernel": "poly", "coef0": 1}, {"kernel": "linear"}],
)
def test_larger_svm_paths_are_within_the_tolerance(settings):
    svc, costs = sx.SVC(**settings), (0.01, 0.3, 1, 30)
    # The linear solver's tolerance is on its objective, and leaves a whole fit 0.02 out as well.
    atol = 0.03 if svc.kernel == "linear" else 10 * svc.tol
    assert_equals_separate_fits(svc, *problem(0, 1800), costs, atol, tol=1e-9)


def test_an_indefinite_kernel_starts_afresh():
    svc = sx.SVC(kernel="sigmoid", gamma=1.0)
    assert_equals_separate_fits(svc, *problem(0, 90), (0.1, 1, 10), 1e-9)


@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 0.5, 1]),
    st.sampled_from([2, 2, 3]),
    st.sampled_from(["plain", "sparse", "scaled", "no intercept"]),
)
def test_logistic_paths_are_within_the_tolerance(seed, l1_ratio, n_classes, kind):
    X, y, weight = problem(seed, 150, n_classes)
    X = np.column_stack([X * (1, 100, 0.1, 1), np.ones(150), np.arange(150) % 50 == 7])
    X = sparse.csr_array(X) if kind == "sparse" else X
    model = sx.LogisticRegression(
        l1_ratio=l1_ratio, scale=kind == "scaled", fit_intercept=kind != "no intercept"
    )
    if n_classes == 2 or not l1_ratio:  # A lasso can leave the classes' common shift open.
        assert_equals_separate_fits(model, X, y, weight, (1e-3, 0.01, 0.1, 1, 10), 1e-4)


def test_groups_stay_whole_and_every_fold_gets_each_class():
    groups = np.repeat(np.arange(30), np.arange(30) % 4 + 1)
    y = (groups % 6 == 0) * 1
    cuts = folds.stratified(y, 5, 0, groups)
    assert sorted(np.concatenate([out for _, out in cuts])) == list(range(len(y)))
    for kept, out in cuts:
        assert not set(groups[kept]) & set(groups[out])
        assert set(y[out]) == {0, 1}


@pytest.mark.parametrize(
    ("optimum", "best", "grown", "at_edge"),
    [(1, 1, [], []), (100, 100, ["C"], []), (1e-2, 1e-2, ["C"], []), (1e9, 1e4, ["C"], ["C"])],
)
def test_a_grid_grows_towards_its_best_edge(optimum, best, grown, at_edge):
    tried = []

    def losses_of(candidates):
        tried.extend(c["C"] for c in candidates)
        return np.array([[1 + np.log(c["C"] / optimum) ** 2] * 2 for c in candidates])

    candidates, losses, *edges = grids.explore({"C": grids.Axis(-2, 2, 10, 2)}, losses_of)
    assert (candidates[losses[:, 0].argmin()]["C"], edges) == (best, [grown, at_edge])
    assert len(tried) == len(set(tried))


def test_the_store_shares_a_matrix_and_keeps_to_its_bound():
    K, store, entered = np.eye(8), KernelStore(600, 2), threading.Event()

    def take_another():
        with store.hold("second", StoredKernel(K), 8):
            entered.set()

    other = threading.Thread(target=take_another)
    with store.hold("first", StoredKernel(K), 8) as a, store.hold("first", StoredKernel(K), 8) as b:
        assert a is b
        assert np.array_equal(a, K)
        other.start()
        assert not entered.wait(0.1)
    other.join()
    assert entered.is_set()
