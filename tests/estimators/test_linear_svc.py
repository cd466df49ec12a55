import pickle

import numpy as np
import polars as pl
import pytest
from references import HARD_INPUTS, shared, textbook_data
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC as Liblinear
from sklearn.utils.estimator_checks import parametrize_with_checks

import separatrix as sx

IRIS = load_iris(return_X_y=True)


@pytest.mark.filterwarnings("ignore:No hyperplane beats")
@parametrize_with_checks([sx.LinearSVC(), sx.LinearSVC(loss="hinge", scale=True)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(
    ("name", "C"),
    [
        ("svc-linear-unscaled", 1),
        ("svc-zero-weight-rows", 10),
        ("sparse-int64", 1),
        ("linearsvc-intercept", 1),
        ("labels-order-and-save", 10),
    ],
)
def test_hard_inputs(name, C, storage):
    case = HARD_INPUTS[name]
    X, expected = storage(case["X"]), case["expected"]
    if storage is sparse.csr_array:
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    model = sx.LinearSVC(C, loss="hinge").fit(X, case["y"], case.get("sample_weight"))
    found = {
        "decision_function": model.decision_function(X),
        "coef": model.coef_[0],
        "intercept": model.intercept_[0],
    }
    for key in found.keys() & expected.keys():
        np.testing.assert_allclose(found[key], expected[key]["value"], rtol=1e-9, atol=1e-12)
    if "support_" in expected:
        assert model.support_.tolist() == expected["support_"]


def test_overlap_rules_out_a_hard_margin():
    case = HARD_INPUTS["hard-margin-impossible"]
    with pytest.raises(sx.NotSeparableError, match="finite C"):
        sx.LinearSVC(np.inf).fit(case["X"], case["y"])
    with pytest.raises(sx.NotSeparableError, match="1, 2 against the rest"):
        sx.LinearSVC(np.inf).fit(*IRIS)


def test_the_maximal_margin_and_its_geometry():
    X, y = textbook_data("separable_10.csv")
    model = sx.LinearSVC(np.inf).fit(X, y)
    assert model.margin_ == pytest.approx(1.5 / np.sqrt(2), rel=1e-12)
    assert model.hyperplane_.margin(X, y) == pytest.approx(model.margin_)
    assert model.hyperplane_.line_intercept == pytest.approx(-2.5)
    assert model.support_.tolist() == [0, 6, 9]
    np.testing.assert_allclose(model.dual_coef_, [[-4 / 9, 1 / 3, 1 / 9]])
    assert not model.slack_.any()


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_each_class_is_fitted_against_the_rest(loss):
    X, y = IRIS
    model = sx.LinearSVC(loss=loss).fit(X, y)
    np.testing.assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-7)
    for k in range(3):
        alone = sx.LinearSVC(loss=loss).fit(X, y == k)
        np.testing.assert_allclose(model.coef_[k], alone.coef_[0])
        np.testing.assert_allclose(model.slack_[:, k], alone.slack_, atol=1e-12)
        assert model.margin_[k] == pytest.approx(1 / model.hyperplane_[k].norm)


def test_liblinear_agrees_once_its_intercept_is_nearly_free():
    theirs = Liblinear(intercept_scaling=1e3, tol=1e-12, dual=False).fit(*IRIS)
    np.testing.assert_allclose(sx.LinearSVC().fit(*IRIS).coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_scale_fits_standard_columns_and_reports_the_original_units(storage):
    X, y = IRIS[0] * [1, 1e6, 1e-6, 1], IRIS[1]
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    scaled, plain = sx.LinearSVC(scale=True).fit(storage(X), y), sx.LinearSVC().fit(Z, y)
    np.testing.assert_allclose(scaled.decision_function(X), plain.decision_function(Z), atol=1e-8)
    np.testing.assert_allclose(scaled.margin_, plain.margin_)


def test_a_rare_class_gives_zeros_and_advice():
    table = pl.read_csv(shared("data/Default.csv"))
    X, y = table.select("balance", "income").to_numpy(), table["default"].to_numpy()
    with pytest.warns(UserWarning, match="majority class.*class_weight"):
        model = sx.LinearSVC(loss="hinge").fit(X, y)
    assert (model.coef_.tolist(), model.intercept_.tolist()) == ([[0, 0]], [-1])
    assert model.margin_ == np.inf
    assert sx.LinearSVC(loss="hinge", class_weight="balanced").fit(X, y).coef_[0, 0] > 0


def test_a_warm_start_saves_steps_and_survives_new_data():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 20))
    y = X[:, 0] + random.normal(size=4000) > 0
    model = sx.LinearSVC(loss="hinge", warm_start=True).fit(X, y)
    cold_steps = model.n_iter_
    assert model.set_params(C=1.2).fit(X, y).n_iter_ < cold_steps
    cold = sx.LinearSVC(1.2, loss="hinge").fit(*IRIS)
    np.testing.assert_allclose(model.fit(*IRIS).coef_, cold.coef_)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not sx.LinearSVC(loss="hinge", max_iter=1).fit(X, y).converged_


def test_saved_state_predicts_the_same():
    model = sx.LinearSVC().fit(*IRIS)
    restored = sx.LinearSVC._restore(model.get_params(), model._state())
    for copy in (restored, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(IRIS[0]), model.predict(IRIS[0]))
        np.testing.assert_array_equal(copy.margin_, model.margin_)


@pytest.mark.parametrize("bad", [{"C": 0}, {"C": np.nan}, {"loss": "l1"}, {"max_iter": 0}])
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must"):
        sx.LinearSVC(**bad).fit(*IRIS)


def test_numbers_beyond_float64_are_refused():
    X, y = IRIS
    with pytest.raises(sx.DataError, match="scale=True"):
        sx.LinearSVC().fit(X * 1e200, y)
    assert sx.LinearSVC(scale=True).fit(X * 1e200, y).converged_
    with pytest.raises(ValueError, match="weight"):
        sx.LinearSVC(1e300).fit(X, y, np.full(len(y), 1e100))
