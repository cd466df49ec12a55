"""Many classes, and probabilities."""

import numpy as np
import pytest
from references import HARD_INPUTS, shared
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from svm_checks import blobs, noisy_rings

import separatrix as sx
from separatrix.estimators import svm_scores


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_attributes_and_scores_are_laid_out_as_in_scikit_learn(kernel, storage):
    X, y = blobs(120, 4)
    ours = sx.SVC(kernel=kernel).fit(storage(X), y)
    peer = svm.SVC(kernel=kernel, tol=1e-9).fit(X, y)
    np.testing.assert_array_equal(ours.support_, peer.support_)
    np.testing.assert_array_equal(ours.n_support_, peer.n_support_)
    np.testing.assert_allclose(ours.dual_coef_, peer.dual_coef_, atol=1e-3)
    for shape in "ovr", "ovo":
        ours.decision_function_shape = peer.decision_function_shape = shape
        np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-3)


def test_each_pair_is_the_two_class_fit_even_when_kernel_values_are_shared():
    X, y = blobs(1800, 3, n_columns=150, spread=0.15)
    model = sx.SVC(gamma=0.01, decision_function_shape="ovo").fit(X, y)
    alone = sx.SVC(gamma=0.01, tol=1e-9).fit(X[y != 1], y[y != 1])
    np.testing.assert_allclose(
        model.decision_function(X)[:, 1], -alone.decision_function(X), atol=0.01
    )
    assert model.margin_[1] == pytest.approx(alone.margin_, rel=1e-3)


@pytest.mark.parametrize(
    ("n_rows", "C", "stray", "atol"),
    [(700, 1, 0, 1e-7), (1400, 300, 500, 1e-6), (2401, 1, 0, 0.01), (2401, 300, 500, 0.02)],
)
def test_a_pair_whose_kernel_is_computed_as_it_is_read_is_the_two_class_fit(n_rows, C, stray, atol):
    X, y = blobs(n_rows, 3, n_columns=5, spread=1.0)
    X[-3:, 0] += stray
    weight, used = 1.0 + np.arange(n_rows) % 3, y != 1
    model = sx.SVC(C, gamma=0.2, decision_function_shape="ovo").fit(X, y, weight)
    alone = sx.SVC(C, gamma=0.2, tol=1e-9).fit(X[used], y[used], weight[used])
    assert model.converged_
    np.testing.assert_allclose(
        model.decision_function(X)[:, 1], -alone.decision_function(X), atol=atol
    )


def test_tied_votes_go_to_the_larger_summed_score_whatever_the_names():
    X, y = blobs(200, 6, 2, spread=0.3)
    new = np.random.default_rng(1).normal(size=(2000, 2))
    model = sx.SVC().fit(X, y)
    scores = model.decision_function(new)
    wins = np.sort(scores.round(), axis=1)
    assert (wins[:, -1] == wins[:, -2]).sum() > 20
    np.testing.assert_array_equal(model.predict(new), scores.argmax(axis=1))
    names = np.array(list("dafbec"))
    np.testing.assert_array_equal(sx.SVC().fit(X, names[y]).predict(new), names[model.predict(new)])


def test_a_class_of_no_weight_is_as_if_removed():
    X, y = blobs(90, 3)
    weighted, removed = sx.SVC().fit(X, y, y != 1), sx.SVC().fit(X[y != 1], y[y != 1])
    assert weighted.classes_.tolist() == [0, 2]
    np.testing.assert_allclose(weighted.decision_function(X), removed.decision_function(X))


def test_coupling_recovers_probabilities_from_pairs_that_agree():
    log_p = np.log([0.5, 0.3, 0.2 - 1e-300, 1e-300])
    first, second = np.triu_indices(4, 1)
    coupled = svm_scores.log_probabilities((log_p[first] - log_p[second])[:, None], 4)
    np.testing.assert_allclose(coupled[0], log_p)


@pytest.mark.parametrize("seed", range(20))
def test_calibration_never_inverts_the_score(seed):
    case = HARD_INPUTS["svc-proba-disagrees"]
    X, y = np.array(case["X"]), np.array(case["y"])
    model = sx.SVC(probability=True, random_state=seed).fit(X, y)
    probability = model.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(model.predict(X), probability > 0.5)
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    order = np.argsort(case["expected"]["decision_function"]["value"])
    assert np.diff(probability[order]).min() > -1e-12


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(300, 2), (2000, 2), (600, 5)])
def test_held_out_log_loss_is_as_good_as_scikit_learns(kernel, n_rows, n_classes):
    X, y = blobs(n_rows + 4000, n_classes, spread=1.0)
    train, test = slice(n_rows), slice(n_rows, None)
    ours = sx.SVC(kernel=kernel, probability=True).fit(X[train], y[train])
    peer = CalibratedClassifierCV(svm.SVC(kernel=kernel)).fit(X[train], y[train])
    probability = ours.predict_proba(X[test])
    assert log_loss(y[test], probability) <= 1.03 * log_loss(y[test], peer.predict_proba(X[test]))
    np.testing.assert_allclose(probability.sum(axis=1), 1)
    np.testing.assert_array_equal(probability.argmax(axis=1), ours.predict(X[test]))
    if n_classes > 2:
        np.testing.assert_allclose(np.exp(ours.decision_function(X[test])), probability)


def test_a_class_of_one_row_still_gets_probabilities():
    X, y = noisy_rings(40)
    y[5] = 2
    probability = sx.SVC(probability=True).fit(X, y).predict_proba(X)
    assert probability.min() > 0
    assert probability[:, 2].mean() < 0.2


def test_when_no_hyperplane_beats_the_majority_the_fit_says_so():
    table = np.genfromtxt(shared("data/Default.csv"), delimiter=",", names=True, dtype=None)
    X, y = np.column_stack([table["balance"], table["income"]]), table["default"]
    with pytest.warns(UserWarning, match="majority class.*class_weight"):
        model = sx.SVC(kernel="linear", probability=True).fit(X, y)
    assert not model.coef_.any()
    assert model.margin_ == np.inf
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 0.0333, atol=0.003)
