"""Each figure's numbers against an independent source."""

from itertools import pairwise

import numpy as np
import pytest
import statsmodels.api as sm
from figure_checks import assert_nothing_is_cut_off, drawn, words
from references import EXAMPLES
from sklearn import metrics
from sklearn.model_selection import GridSearchCV

import separatrix as sx
from separatrix import plots
from separatrix.plots import canvas


@pytest.fixture(scope="module")
def fit():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3)) * [1, 10, 1]
    y = (random.random(300) < sx.sigmoid(X @ [1.5, -0.1, 0])).astype(int)
    return sx.LogisticRegression(C=np.inf).fit(X, y), X, y


@pytest.fixture(scope="module")
def peer(fit):
    return sm.GLM(fit[2], sm.add_constant(fit[1]), sm.families.Binomial()).fit(tol=1e-12)


@pytest.mark.parametrize(
    ("draw", "mark", "value"),
    [(plots.sigmoid, np.log(4), 0.8), (plots.odds, 0.8, 4), (plots.logit, 0.8, np.log(4))],
)
def test_link_curves(draw, mark, value):
    ax = draw([mark])
    assert np.interp(mark, *drawn(ax, "curve")[0].get_data()) == pytest.approx(value, rel=1e-3)
    assert drawn(ax, "mark")[0].get_xydata()[0] == pytest.approx([mark, value])
    assert_nothing_is_cut_off(ax)


def test_odds_ratios(fit, peer):
    ax = plots.odds_ratios(*fit, steps={"x1": 10}, level=0.9)
    steps = np.array([1, 10, 1])
    estimates = [each.get_xdata()[0] for each in drawn(ax, "estimate")]
    assert estimates == pytest.approx(np.exp(peer.params[1:] * steps))
    ends = np.array([each.get_xdata() for each in drawn(ax, "interval")])
    assert ends == pytest.approx(np.exp(peer.conf_int(0.1)[1:] * steps[:, None]), rel=1e-5)
    assert "x1, per 10" in words(ax)
    ax = plots.odds_ratios(*fit, max_terms=2)
    assert "The 2 of 3 with the strongest" in words(ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["x0", "x1"]


def test_effect_bands(fit, peer):
    ax = plots.effect(*fit, at={1: 5, 2: 0})
    xs, curve = drawn(ax, "curve")[0].get_data()
    expected = peer.get_prediction(np.column_stack(np.broadcast_arrays(1, xs, 5, 0)))
    assert curve == pytest.approx(expected.predicted_mean)
    band = drawn(ax, "band")[0].get_paths()[0].vertices
    ends = band[band[:, 0] == xs[70], 1]
    assert sorted(ends) == pytest.approx(expected.conf_int()[70], rel=1e-5)


def test_performance_curves(fit):
    fitted, X, y = fit
    p = fitted.predict_proba(X)[:, 1]
    rate, sensitivity = drawn(plots.roc(*fit), "curve")[0].get_data()
    assert np.trapezoid(sensitivity, rate) == pytest.approx(metrics.roc_auc_score(y, p))
    recall, precision = drawn(plots.precision_recall(*fit), "curve")[0].get_data()
    assert np.diff(recall) @ precision[1:] == pytest.approx(metrics.average_precision_score(y, p))
    predicted, observed = drawn(plots.calibration(*fit), "groups")[0].get_data()
    assert (predicted.mean(), observed.mean()) == pytest.approx((y.mean(), y.mean()))


def test_error_against_threshold_steps_where_it_should(fit):
    fitted, X, y = fit
    steps = drawn(plots.thresholds(*fit), "curve")[0].get_path().vertices
    flats = [(a, b) for a, b in zip(steps[::2], steps[1::2], strict=False) if a[0] > b[0] + 1e-9]
    p = fitted.predict_proba(X)[:, 1]
    assert len(flats) > 250
    for (right, error), (left, _) in flats:
        assert error == pytest.approx(np.mean((p >= (left + right) / 2) != y))


def test_confusion_has_observed_classes_in_rows(fit):
    fitted, X, y = fit
    cells = {text.get_position(): text.get_text() for text in plots.confusion(*fit).texts}
    for (row, column), count in np.ndenumerate(metrics.confusion_matrix(y, fitted.predict(X))):
        assert cells[column, row].startswith(f"{count}\n")


@pytest.mark.parametrize("searcher", [sx.PathSearchCV, GridSearchCV])
def test_tuning(fit, searcher):
    _, X, y = fit
    search = searcher(sx.SVC(), {"C": [10, 0.1, 1], "gamma": [0.01, 0.1]}, cv=3).fit(X, y)
    means = search.cv_results_["mean_test_score"].reshape(3, 2)[[1, 2, 0]]
    ax = plots.tuning(search, style="curves")
    assert np.array([line.get_ydata() for line in drawn(ax, "curve")]) == pytest.approx(means.T)
    best = search.best_params_
    assert drawn(ax, "chosen")[0].get_xydata()[0] == pytest.approx([best["C"], search.best_score_])
    ax = plots.tuning(search)
    corner = [0.1, 1, 10].index(best["C"]) - 0.5, [0.01, 0.1].index(best["gamma"]) - 0.5
    assert tuple(drawn(ax, "chosen")[0].get_xy()) == corner
    assert_nothing_is_cut_off(ax)
    assert "Drawn at the chosen gamma" in words(plots.tuning(search, parameters="C"))


def test_a_lasso_path_runs_from_nothing_to_the_likelihood(fit, peer):
    ax = plots.coefficient_path(*fit, l1_ratio=1, costs=[1e-4, 1, 1e7])
    paths = np.array([line.get_ydata() for line in drawn(ax, "path")])
    assert not paths[:, 0].any()
    assert paths[:, -1] == pytest.approx(peer.params[1:] * fit[1].std(axis=0), rel=1e-4)


def test_comparison():
    compared = sx.compare(
        "class ~ x_1 + x_2", EXAMPLES / "nonlinear_60.csv", models=["linear", "rbf"]
    )
    ax = plots.comparison(compared)
    errors = [each.get_xdata()[0] for each in drawn(ax, "estimate")]
    assert errors == pytest.approx([contender.metrics.error for contender in compared.contenders])
    assert_nothing_is_cut_off(ax)
    paired = drawn(plots.comparison(compared, paired=True), "estimate")
    assert [each.get_xdata()[0] for each in paired] == pytest.approx(np.array(errors) - min(errors))


def test_a_search_with_several_scores_draws_the_one_that_chose():
    X, scores = np.arange(20.0)[:, None], ["accuracy", "roc_auc"]
    search = sx.PathSearchCV(sx.SVC(), {"C": [1, 2]}, 2, scores, refit="roc_auc")
    ax = sx.plots.tuning(search.fit(X, np.arange(20) % 3 == 0))
    assert ax.get_ylabel() == "Cross-validated roc_auc"


@pytest.mark.parametrize("width", [1.6, 3, 6])
@pytest.mark.parametrize("ends", [(0.97, 1.04), (0.4, 1.8), (0.3, 2), (0.05, 4), (3e-7, 200)])
def test_numbers_on_a_logarithmic_axis_never_touch(width, ends):
    ax = canvas.axes(canvas.blank((width + 0.4, 2)).add_subplot(yticks=[]))
    ax.set(xscale="log", xlim=ends)
    canvas.log_ticks(ax.xaxis)
    ax.figure.draw_without_rendering()
    shown = [t for t in ax.get_xticklabels() if ends[0] <= t.get_position()[0] <= ends[1]]
    boxes = [text.get_window_extent() for text in shown]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
