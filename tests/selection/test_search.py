import pickle

import numpy as np
import pytest
from references import HARD_INPUTS, TEXTBOOK, textbook_data, textbook_table
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold, PredefinedSplit, ShuffleSplit

import separatrix as sx

X, y = make_classification(150, 6, flip_y=0.15, random_state=0)
COSTS = {"C": [10, 0.01, 1, 0.1]}


@pytest.mark.parametrize("name", TEXTBOOK["tune"])
def test_the_textbooks_tables(name):
    case = TEXTBOOK["tune"][name]
    table, settings = case["table"], {"kernel": "linear"}
    grid = [{"C": [cost]} for cost in table["cost"]]
    if "degree" in table:
        settings = {"kernel": "poly", "gamma": 0.5, "coef0": 0}
        grid = [one | {"degree": [d]} for one, d in zip(grid, table["degree"], strict=True)]
    folds = PredefinedSplit(textbook_table(case["data"])["fold"])
    search = sx.PathSearchCV(sx.SVC(scale=True, **settings), grid, folds)
    errors = 1 - search.fit(*textbook_data(case["data"])).cv_results_["mean_test_score"]
    assert errors == pytest.approx(table["error_at_optimum"], abs=1e-12)
    assert search.best_params_["C"] == pytest.approx(case["printed"]["cost"])
    assert search.best_params_.get("degree") == case["printed"].get("degree")
    assert 1 - search.best_score_ == pytest.approx(case["printed"]["error"], abs=1e-7)


@pytest.mark.parametrize(
    ("estimator", "grid", "options"),
    [
        (sx.SVC(), COSTS | {"gamma": [0.05, "scale"]}, {}),
        (sx.SVC(scale=True), COSTS, {"scoring": "roc_auc", "cv": ShuffleSplit(3, random_state=0)}),
        (sx.SVC(probability=True), COSTS, {"scoring": "neg_brier_score"}),
        (sx.SVC(), [COSTS, {"kernel": ["linear"]}], {"scoring": "f1", "return_train_score": True}),
        (sx.LinearSVC(), COSTS, {"scoring": "balanced_accuracy"}),
        (sx.BudgetSVC(50, kernel="rbf"), {"budget": [20, 40]}, {}),
        (sx.LogisticRegression(), COSTS | {"l1_ratio": [0, 1]}, {"scoring": "neg_log_loss"}),
        (sx.LogisticRegression(), COSTS, {"scoring": ["accuracy", "recall"], "refit": "recall"}),
    ],
)
def test_results_are_grid_search_cvs(estimator, grid, options):
    ours, theirs = (
        search(estimator, grid, **{"cv": 3} | options).fit(X, y)
        for search in (sx.PathSearchCV, GridSearchCV)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith("param"):
            assert np.ma.array(ours.cv_results_[key]).tolist() == np.ma.array(expected).tolist()
        elif not key.endswith("time"):
            assert ours.cv_results_[key] == pytest.approx(expected, abs=1e-4), key
    assert ours.best_params_ == theirs.best_params_
    assert pickle.loads(pickle.dumps(ours)).score(X, y) == pytest.approx(theirs.score(X, y))


def test_groups_weights_and_a_precomputed_kernel():
    weight, groups, K = np.arange(150) % 3, np.arange(150) // 10, X @ X.T
    search = sx.PathSearchCV(sx.SVC(kernel="precomputed"), {"C": [0.5]}, GroupKFold(3))
    results = search.fit(K, y, weight, groups=groups).cv_results_
    for k, (kept, out) in enumerate(GroupKFold(3).split(X, y, groups)):
        alone = sx.SVC(0.5, "linear").fit(X[kept], y[kept], weight[kept])
        expected = accuracy_score(y[out], alone.predict(X[out]), sample_weight=weight[out])
        assert results[f"split{k}_test_score"] == pytest.approx([expected])


def test_the_one_standard_error_rule_takes_the_least_cost_near_the_best():
    costs = np.logspace(2, -3, 16)
    search = sx.PathSearchCV(
        sx.LogisticRegression(), {"C": costs}, 5, "neg_log_loss", rule="one_se"
    )
    mean, spread = (search.fit(X, y).cv_results_[f"{k}_test_score"] for k in ("mean", "std"))
    assert search.best_params_["C"] == costs[mean >= mean.max() - spread[mean.argmax()] / 2].min()
    assert search.best_params_["C"] < costs[mean.argmax()]


def test_a_candidate_that_fails_cannot_win():
    search = sx.PathSearchCV(sx.SVC(kernel="linear"), {"C": [np.inf, 1]}, 3)
    with pytest.warns(FitFailedWarning, match="cannot be separated"):
        assert search.fit(X, y).best_params_ == {"C": 1}
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(sx.DataError, match=r"No candidate.*cannot be separated"):
        search.set_params(param_grid={"C": [np.inf]}).fit(X, y)
    with pytest.raises(sx.DataError, match="No candidate"):
        search.set_params(param_grid=COSTS, scoring=lambda *_: np.nan).fit(X, y)
    assert not hasattr(search, "best_estimator_")


def test_a_class_of_one_row_is_named_and_scores_stay_finite():
    case = HARD_INPUTS["cv-rare-class"]
    search = sx.PathSearchCV(sx.LogisticRegression(), {"C": [0.001, 0.1, 10]}, 3, "neg_log_loss")
    with pytest.warns(UserWarning, match=r"class 2 \(1 row\)"):
        search.fit(case["X"], case["y"])
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {"C": 10}
    with pytest.raises(sx.DataError, match=r"class True \(1 row\)"):
        search.fit(case["X"], np.equal(case["y"], 2))


def test_an_interrupt_stops_the_search():
    calls = []

    def interrupted(*_):
        calls.append(None)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sx.PathSearchCV(sx.SVC(), COSTS, scoring=interrupted, n_jobs=2).fit(X, y)
    assert len(calls) <= 2


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"cost": [1]}, {}, "no parameter 'cost'"),
        ({"C": [1, -1]}, {}, "C must be"),
        (COSTS, {"scoring": "neg_log_loss"}, "probability=True"),
        (COSTS, {"scoring": ["accuracy", "f1"]}, "refit must be"),
    ],
)
def test_mistakes_are_named_before_any_fit(grid, options, message):
    with pytest.raises(ValueError, match=message):
        sx.PathSearchCV(sx.SVC(), grid, **options).fit(X, y)


@pytest.mark.parametrize("cv", [5, np.int64(5), None])
def test_any_number_of_folds_keeps_groups_whole(cv):
    noise, groups = np.random.default_rng(0).permutation(y), np.tile(np.arange(150), 3)
    search = sx.PathSearchCV(sx.SVC(gamma=50), {"C": [100]}, cv)
    assert search.fit(X[groups], noise[groups], groups=groups).best_score_ < 0.7


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
def test_a_refit_function_must_choose_a_sound_candidate():
    def search(choice):
        grid = {"C": [np.inf, 1, 2]}
        return sx.PathSearchCV(sx.SVC(kernel="linear"), grid, 3, refit=lambda _: choice).fit(X, y)

    assert [search(k).tuning_.best_parameters for k in (1, 2)] == [{"C": 1}, {"C": 2}]
    for choice in (0, -1, 3, 1.5):
        with pytest.raises(ValueError, match="refit"):
            search(choice)


def test_a_scoring_function_may_return_several_scores_and_ignore_weights():
    def both(estimator, X, y):
        return {"spread": estimator.decision_function(X).std(), "hits": estimator.score(X, y)}

    options, weight = {"cv": 3, "scoring": both, "refit": "hits"}, 1 + np.arange(150) % 3
    with pytest.warns(UserWarning, match="sample_weight"):
        ours, theirs = (
            kind(sx.SVC(), COSTS, **options).fit(X, y, sample_weight=weight)
            for kind in (sx.PathSearchCV, GridSearchCV)
        )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key in ("mean_test_spread", "mean_test_hits"):
        assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key])
    assert (ours.best_index_, ours.score(X, y)) == (theirs.best_index_, theirs.score(X, y))


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_group_is_named(missing):
    X, groups = np.arange(12.0)[:, None], np.array([1, 2, missing, 3] * 3)
    with pytest.raises(sx.DataError, match="group is missing in row 2"):
        sx.PathSearchCV(sx.SVC(), {"C": [1]}, cv=2).fit(X, np.arange(12) % 2, groups=groups)
