"""Two classes and a finite cost: the optimum, and what must not change it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import HARD_INPUTS, TEXTBOOK, textbook_data
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from svm_checks import duality_gap, kernel_values, noisy_rings, plain_scores

import separatrix as sx

pytestmark = pytest.mark.filterwarnings("ignore:.*majority class")
KERNELS = {"linear": "linear", "polynomial": "poly", "radial": "rbf"}


def hard_input(name):
    case = HARD_INPUTS[name]
    return np.array(case["X"], float), np.array(case["y"]), case.get("sample_weight")


def assert_expected_scores(name, scores):
    expected = HARD_INPUTS[name]["expected"]["decision_function"]["value"]
    np.testing.assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.parametrize("name", TEXTBOOK["cases"])
def test_textbook_optimum(name):
    case = TEXTBOOK["cases"][name]
    settings, optimum = dict(case["settings"]), case["optimum"]
    X, y = textbook_data(case["data"])
    model = sx.SVC(settings.pop("cost"), KERNELS[settings.pop("kernel")], **settings).fit(X, y)
    expected = optimum["decision_values"]
    np.testing.assert_allclose(model.decision_function(X)[: len(expected)], expected, atol=1e-6)
    predicted = model.predict(X)
    table = [[np.sum((y == a) & (predicted == b)) for b in model.classes_] for a in model.classes_]
    assert table == optimum["confusion"]
    fewest, most = optimum.get("n_support_range", [optimum["n_support"]] * 2)
    assert fewest <= len(model.support_) <= most
    if optimum["dual_unique"] and "support_rows" in optimum:
        order = np.argsort(model.support_)
        assert (model.support_[order] + 1).tolist() == optimum["support_rows"]
        np.testing.assert_allclose(model.dual_coef_[0, order], optimum["dual_coef"], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("svc-linear-unscaled", {"kernel": "linear"}),
        ("svc-rbf-shifted", {"gamma": 0.5}),
        ("svc-proba-disagrees", {}),
        ("svc-weights-gamma-scale", {}),
        ("labels-order-and-save", {"kernel": "linear", "C": 10}),
    ],
)
def test_hard_inputs(name, parameters):
    X, y, weight = hard_input(name)
    model = sx.SVC(**parameters).fit(X, y, weight)
    assert_expected_scores(name, model.decision_function(X))
    assert_expected_scores(name, pickle.loads(pickle.dumps(model)).decision_function(X))
    reversed_fit = sx.SVC(**parameters).fit(X[::-1], y[::-1], weight and weight[::-1])
    assert_expected_scores(name, reversed_fit.decision_function(X))


def test_a_kernel_beyond_float64_is_refused_and_scaling_cures_it():
    X, y, _ = hard_input("svc-poly-uncentred")
    with pytest.raises(sx.DataError, match=r"ill-conditioned.*scale=True"):
        sx.SVC(kernel="poly", gamma=1, coef0=1).fit(X, y)
    assert sx.SVC(kernel="poly", gamma=1, coef0=1, scale=True).fit(X, y).gap_ < 1e-10
    with pytest.raises(sx.DataError, match="scale=True"):
        sx.SVC(kernel="poly", gamma=1, degree=90).fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "precomputed", lambda A, B: A @ B.T])
def test_rows_of_zero_weight_are_left_out(kernel):
    X, y, weight = hard_input("svc-zero-weight-rows")
    X = X @ X.T if kernel == "precomputed" else X
    model = sx.SVC(10, kernel).fit(X, y, weight)
    assert model.support_.tolist() == [3, 4]
    assert_expected_scores("svc-zero-weight-rows", model.decision_function(X))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_sparse_formats_with_64_bit_indices_score_alike_singly_and_together(form):
    X, y, _ = hard_input("sparse-int64")
    rows, columns = X.nonzero()
    S = sparse.csr_array((X[rows, columns], (rows, columns)))
    model = sx.SVC(kernel="linear").fit(S.asformat(form), y)
    np.testing.assert_allclose(model.coef_, [[-0.5, 0.5, 0]], atol=1e-9)
    singly = [model.decision_function(S[[row]])[0] for row in range(4)]
    assert_expected_scores("sparse-single-row", singly)
    radial = sx.SVC().fit(S.asformat(form), y)
    np.testing.assert_allclose(radial.decision_function(X), sx.SVC().fit(X, y).decision_function(S))


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([2, 5, 30, 300]),
    kernel=st.sampled_from(["rbf", "poly", "linear"]),
    log_cost=st.integers(-6, 6),
    log_gamma=st.integers(-3, 1),
    has_ties=st.booleans(),
)
def test_small_problems_reach_full_precision(seed, n_rows, kernel, log_cost, log_gamma, has_ties):
    X, y = noisy_rings(n_rows, 2, seed)
    X, weight = X.round() if has_ties else X, np.random.default_rng(seed).uniform(0.1, 3, n_rows)
    model = sx.SVC(10.0**log_cost, kernel, 2, 10.0**log_gamma, 1.0).fit(X, y, weight)
    assert abs(duality_gap(model, X, y, weight)) < 1e-9 * max(1, model.C / 10)


@pytest.mark.parametrize(
    ("n_columns", "parameters"),
    [
        (3, {}),
        (3, {"tol": 1e-9}),
        (3, {"C": 1e-4}),
        (2, {"C": 1e6}),
        (3, {"kernel": "poly", "coef0": 1, "C": 100}),
        (200, {}),
        (200, {"cache_size": 1}),
    ],
)
def test_the_reported_gap_holds_on_larger_problems(n_columns, parameters):
    X, y = noisy_rings(2500, n_columns)
    model = sx.SVC(**parameters).fit(X, y)
    assert model.converged_
    assert duality_gap(model, X, y) <= 1.5 * model.gap_ + 1e-8 <= 1.5 * model.tol + 1e-8
    np.testing.assert_allclose(model.decision_function(X), plain_scores(model, X), atol=1e-4)
    np.testing.assert_allclose(
        model.slack_, np.maximum(0, 1 - (2 * y - 1) * plain_scores(model, X)), atol=1e-3
    )


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("scale", [False, True])
def test_sparse_rows_give_the_dense_fit(kernel, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 120)) * (rng.random((1500, 120)) < np.geomspace(0.9, 0.004, 120))
    y = X[:, :20].sum(axis=1) + rng.normal(size=1500) > 0
    scaled = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1) if scale else X
    peer = svm.SVC(kernel=kernel, coef0=1, tol=1e-7).fit(scaled, y)
    for rows in X, sparse.csr_array(X):
        model = sx.SVC(kernel=kernel, coef0=1, scale=scale, tol=1e-8).fit(rows, y)
        np.testing.assert_allclose(
            model.decision_function(rows), peer.decision_function(scaled), atol=1e-3
        )


@given(seed=st.integers(0, 10**6), kernel=st.sampled_from(["rbf", "poly", "linear"]))
def test_whole_weights_are_repeated_rows(seed, kernel):
    X, y = noisy_rings(40, seed=seed)
    weight = np.random.default_rng(seed).integers(0, 4, 40)
    weight[:2] = 1
    model = sx.SVC(kernel=kernel, scale=True, class_weight="balanced", probability=seed % 2 == 0)
    weighted = model.fit(X, y, weight).decision_function(X)
    repeated = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)


def test_repeated_rows_share_a_multiplier_within_their_bounds():
    X, y = noisy_rings(3000, 2)
    X = X.round()
    model = sx.SVC(C=0.7).fit(X, y)
    assert duality_gap(model, X, y) < 1e-9
    n_free = np.count_nonzero(np.abs(model.dual_coef_) < 0.7 - 1e-9)
    assert n_free <= len(np.unique(X, axis=0))


def test_mostly_empty_rows_give_a_linear_fit_the_same_multipliers_in_either_storage():
    X, y = np.zeros((80, 36)), np.random.default_rng(1).integers(4, size=80)
    X[[7, 39, 77, 77], [6, 5, 31, 35]] = 0.04, 0.1, 0.03, 0.01
    dense, compressed = (sx.SVC(kernel="linear").fit(rows, y) for rows in (X, sparse.csr_array(X)))
    np.testing.assert_array_equal(dense.support_, compressed.support_)
    np.testing.assert_allclose(dense.dual_coef_, compressed.dual_coef_, atol=1e-12)


def test_equal_rows_in_different_classes_keep_their_own_multipliers():
    X, y, weight = np.array([[0.0], [20], [0]]), np.array([0, 1, 1]), np.array([2.0, 50, 50])
    assert abs(duality_gap(sx.SVC(100, gamma=0.01).fit(X, y, weight), X, y, weight)) < 1e-10


def test_repeated_rows_lose_no_part_of_a_multiplier_at_a_huge_cost():
    X, y = np.array([[0.0], [0], [0], [0], [0], [9], [18]]), np.array([0, 0, 0, 1, 1, 1, 1])
    scores = sx.SVC(1e10, gamma=1).fit(X, y).decision_function(X)
    np.testing.assert_allclose(scores, [-1] * 5 + [1] * 2, atol=1e-4)


@given(log_units=st.lists(st.integers(-8, 8), min_size=3, max_size=3), offset=st.integers(0, 6))
def test_scaling_removes_units_and_offsets(log_units, offset):
    X, y = noisy_rings(60)
    moved = (X + 10.0**offset) * 10.0 ** np.array(log_units)
    expected = sx.SVC(scale=True).fit(X, y).decision_function(X)
    scores = sx.SVC(scale=True).fit(moved, y).decision_function(moved)
    np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_with_no_free_multiplier_the_intercept_is_the_midpoint():
    X, y = np.array([[0.0], [1.0], [3.0], [7.0]]), np.array([0, 0, 1, 1])
    ours, peer = (kind(C=0.01, gamma=0.1).fit(X, y) for kind in (sx.SVC, svm.SVC))
    np.testing.assert_allclose(np.abs(ours.dual_coef_), 0.01)
    np.testing.assert_allclose(ours.intercept_, peer.intercept_, atol=1e-8)


def test_an_indefinite_kernel_reaches_a_stationary_point_and_has_no_margin():
    X, y = noisy_rings(300)
    model = sx.SVC(kernel="sigmoid", gamma=1.0, coef0=-0.5).fit(X, y)
    margins, alpha = (2 * y - 1) * plain_scores(model, X), np.zeros(300)
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert margins[alpha < 1].min() > 1 - 1e-8
    assert margins[alpha > 0].max() < 1 + 1e-8
    assert model.margin_ is None


@pytest.mark.parametrize("n_rows", [200, 1500])
def test_precomputed_and_callable_kernels_match_the_built_in_one(n_rows):
    X, y = noisy_rings(n_rows)
    new = X[:50] + 0.1

    def radial(A, B):
        return kernel_values(A, B, "rbf", 0.4)

    expected = sx.SVC(gamma=0.4, tol=1e-10).fit(X, y).decision_function(new)
    stored = sx.SVC(kernel="precomputed", tol=1e-10).fit(radial(X, X), y)
    np.testing.assert_allclose(stored.decision_function(radial(new, X)), expected, atol=1e-4)
    called = sx.SVC(kernel=radial, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(called.decision_function(new), expected, atol=1e-4)


@pytest.mark.parametrize("cache_size", [200, 40, 8])
def test_dear_kernels_reach_the_optimum_however_many_columns_the_cache_holds(cache_size):
    X, y = noisy_rings(4600, 180)
    X[:, :2] *= 6
    model = sx.SVC(C=20, cache_size=cache_size).fit(X, y)
    assert duality_gap(model, X, y) <= 1.5 * model.gap_ <= 1.5 * model.tol
    np.testing.assert_allclose(model.decision_function(X), plain_scores(model, X), atol=1e-4)


def test_more_free_vectors_than_one_working_set_holds_do_not_crawl():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 6))
    y = (X[:, 0] * X[:, 1] + X[:, 2] + rng.logistic(size=len(X)) > 0).astype(int)
    model = sx.SVC(C=2000, gamma=0.2).fit(X, y)
    assert (np.abs(model.dual_coef_) < model.C).sum() > 1200
    assert duality_gap(model, X, y) <= model.tol
    assert model.n_iter_[0] < 400


def test_a_warm_start_reaches_the_same_optimum_in_fewer_rounds():
    X, y = noisy_rings(4000)
    model = sx.SVC(C=1.0, warm_start=True).fit(X, y)
    cold = sx.SVC(C=1.3).fit(X, y)
    model.set_params(C=1.3).fit(X, y)
    assert duality_gap(model, X, y) < 1e-3
    assert model.n_iter_[0] < cold.n_iter_[0]
    for cost, rows in (0.01, X), (50.0, X[::-1]):
        assert duality_gap(model.set_params(C=cost).fit(rows, y), rows, y) < 1e-3


def test_fits_repeat_exactly_on_any_threads_and_leave_their_input_alone():
    X, y = noisy_rings(3000)
    X.flags.writeable = y.flags.writeable = False
    with ThreadPoolExecutor(3) as callers:
        fits = list(callers.map(lambda jobs: sx.SVC(n_jobs=jobs).fit(X, y), [1, None, -1]))
    for fit in fits[1:]:
        np.testing.assert_array_equal(fit.dual_coef_, fits[0].dual_coef_)


def test_a_score_does_not_depend_on_its_batch():
    X, y = noisy_rings(5000, noise=2)
    model = sx.SVC(C=0.1).fit(X, y)
    singly = [model.decision_function(X[[row]])[0] for row in range(20)]
    np.testing.assert_array_equal(singly, model.decision_function(X)[:20])


def test_running_out_of_rounds_is_reported():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = sx.SVC(max_iter=2).fit(*noisy_rings(3000))
    assert not model.converged_
    assert model.gap_ > model.tol


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"C": 0}, "C must be"),
        ({"C": np.nan}, "C must be"),
        ({"C": "1"}, "C must be"),
        ({"kernel": "radial"}, "kernel must be one of 'linear', 'rbf'"),
        ({"gamma": -1}, "gamma must be"),
        ({"gamma": "big"}, "gamma must be"),
        ({"degree": 2.5}, "degree must be"),
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"cache_size": -1}, "cache_size must be"),
        ({"class_weight": {7: 2}}, "class_weight names 7"),
        ({"class_weight": {0: -1}}, r"class_weight\[0\]"),
        ({"kernel": "sigmoid", "C": np.inf}, "indefinite"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda A, B: A}, "one value for each pair"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        sx.SVC(**parameters).fit(*noisy_rings(20))


@pytest.mark.parametrize("kind", [sx.SVC, sx.LogisticRegression])
def test_bad_data_is_named_and_leaves_no_half_fitted_model(kind):
    X, y = noisy_rings(20)
    model = kind().fit(X, y)

    def with_cell(value):
        changed = X.copy()
        changed[7, 2] = value
        return changed

    for arguments, message in [
        ((with_cell(np.nan), y), "NaN in row 7, column 2"),
        ((sparse.csr_array(with_cell(-np.inf)), y), "infinity in row 7, column 2"),
        ((X, y * 0), "only one class"),
        ((X, y, y), "only one class among the rows of positive weight"),
        ((X[:0], y[:0]), "no rows"),
        ((X, y[1:]), "X has 20 rows and y has 19"),
        ((X, y, np.arange(20) - 1), "sample_weight is -1.0 in row 0"),
        ((X, y * 0.4 + 0.3), "continuous"),
        ((X, np.array(["a", None] * 10)), "None in row 1"),
    ]:
        with pytest.raises(sx.DataError, match=message):
            model.fit(*arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


@parametrize_with_checks([sx.SVC(), sx.SVC(kernel="linear"), sx.SVC(probability=True)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", [47, 86])
def test_scores_stay_accurate_beside_two_very_heavy_vectors(seed):
    rng = np.random.default_rng(seed)
    X, y, weight = rng.normal(size=(1500, 60)), rng.integers(0, 2, 1500), np.ones(1500)
    X[1], y[:2], weight[:2] = X[0] + 0.003, (0, 1), 300
    model = sx.SVC(gamma=0.1).fit(X, y, weight)
    new = X[0] + 0.05 * rng.normal(size=(300, 60))
    np.testing.assert_allclose(model.decision_function(new), plain_scores(model, new), atol=1e-4)


@pytest.mark.parametrize("tol", [1e-4, 1e-5])
def test_float32_rounding_does_not_hide_a_row_that_misses_its_condition(tol):
    X, y = noisy_rings(3000, 30)
    model = sx.SVC(1000, "sigmoid", gamma=0.15, tol=tol).fit(X, y)
    margins, alpha = (2 * y - 1) * plain_scores(model, X), np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert margins[alpha < 1000].min() > 1 - 5 * tol
    assert margins[alpha > 0].max() < 1 + 5 * tol


@pytest.mark.parametrize("n_rows", [1050, 2500])
def test_a_kernel_that_overflows_only_float32_is_fitted(n_rows):
    X, y = noisy_rings(n_rows)
    plain = sx.SVC(1.0, "poly", degree=2, gamma=1.0, tol=1e-6).fit(X, y)
    huge = sx.SVC(1e-44, "poly", degree=2, gamma=1e22).fit(X, y)
    assert huge.converged_
    np.testing.assert_allclose(huge.decision_function(X), plain.decision_function(X), atol=0.1)


def test_a_supplied_kernel_must_be_symmetric():
    X, y = noisy_rings(200)

    def lopsided(A, B):
        return kernel_values(A, B + 1, "rbf")

    for kernel, given_X in [(lopsided, X), ("precomputed", lopsided(X, X))]:
        with pytest.raises(sx.DataError, match=r"symmetric, but K\[0, \d+\] differs"):
            sx.SVC(kernel=kernel).fit(given_X, y)


def test_a_supplied_kernel_that_proves_indefinite_has_no_margin():
    X, y = noisy_rings(200)
    K = kernel_values(X, X, "rbf")
    assert sx.SVC(kernel="precomputed").fit(-K, y).margin_ is None
    assert sx.SVC(kernel="precomputed").fit(np.ones_like(K), y).margin_ == np.inf


@pytest.mark.parametrize("n_rows", [320, 1600])
def test_a_precomputed_kernel_that_is_used_in_place_is_left_alone(n_rows):
    X, y = noisy_rings(n_rows)
    K = kernel_values(X, X, "rbf")
    before = K.copy()
    sx.SVC(1000, "precomputed", probability=True).fit(K, y)
    np.testing.assert_array_equal(K, before)
