"""What a boundary plot draws is what the fit predicts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from figure_checks import assert_nothing_is_cut_off, contour_points, drawn, marked, words
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from references import EXAMPLES
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx
from separatrix.plots import boundary, field, radial_grid
from separatrix.plots.boundaries import points
from separatrix.plots.matrix_view import view_of


def blobs(classes=2, columns=2, rows=120, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    centres = random.normal(0, 1.5, (classes, columns))
    return centres[y] + random.normal(size=(rows, columns)), y


def textbook():
    table = pl.read_csv(EXAMPLES / "separable_10.csv")
    return table.drop("class"), table["class"]


def test_the_textbook_margin():
    X, y = textbook()
    ax = boundary(sx.SVC(kernel="linear", C=np.inf).fit(X, y), X, y, new=[8, 2])
    assert contour_points(ax, "boundary") @ [1, -1] == pytest.approx(2.5)
    assert set((contour_points(ax, "margin") @ [1, -1]).round(6)) == {1, 4}
    assert marked(ax, "support") == {(5, 1), (2, 1), (8, 7)}
    assert marked(ax, "violators") == set()
    assert marked(ax, "new") == {(8, 2)}
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_aspect()) == ("x_1", "x_2", 1)
    assert_nothing_is_cut_off(ax)


@pytest.mark.parametrize(
    "estimator",
    [
        sx.SVC(),
        sx.SVC(scale=True, gamma=2),
        sx.SVC(kernel="poly", coef0=1),
        sx.SVC(kernel=lambda a, b: (1 + a @ b.T) ** 2),
        sx.BudgetSVC(110),
        sx.LinearSVC(),
    ],
)
def test_lines_lie_at_scores_of_zero_and_one(estimator):
    X, y = blobs()
    ax = boundary(estimator.fit(X, y), X, y)
    assert np.abs(estimator.decision_function(contour_points(ax, "boundary"))).max() < 0.01
    at_margin = np.abs(estimator.decision_function(contour_points(ax, "margin")))
    assert at_margin == pytest.approx(1, abs=0.01)
    assert marked(ax, "support") == set(map(tuple, X[estimator.support_]))
    assert marked(ax, "violators") == set(map(tuple, X[estimator.slack_ > 1e-3]))


def test_a_calibrated_svm_keeps_its_own_margin():
    X, y = blobs()
    plain, calibrated = (sx.SVC(probability=p).fit(X, y) for p in (False, True))
    ax = boundary(calibrated, X, y, threshold=0.7)
    at_boundary = calibrated.predict_proba(contour_points(ax, "boundary"))[:, 1]
    assert at_boundary == pytest.approx(0.7, abs=1e-3)
    at_margin = np.abs(plain.decision_function(contour_points(ax, "margin")))
    assert at_margin == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("own", "asked", "expected"), [(0.3, None, 0.3), (0.3, 0.8, 0.8)])
def test_a_logistic_boundary_is_at_the_threshold(own, asked, expected):
    X, y = blobs()
    fitted = sx.LogisticRegression(threshold=own).fit(X, y)
    ax = boundary(fitted, X, y, threshold=asked)
    assert fitted.predict_proba(contour_points(ax, "boundary"))[:, 1] == pytest.approx(expected)
    assert f"p = {expected}" in words(ax)


@pytest.mark.parametrize(
    "estimator",
    [
        sx.SVC(decision_function_shape="ovo"),
        sx.SVC(kernel="linear"),
        sx.SVC(probability=True),
        sx.LinearSVC(),
        sx.LogisticRegression(),
        make_pipeline(StandardScaler(), sx.SVC()),
    ],
)
def test_many_classes_get_the_regions_that_are_predicted(estimator):
    X, y = blobs(classes=5)
    view = view_of(estimator.fit(X, y), X, y)
    xs, ys = np.linspace(-4, 4, 31), np.linspace(-3, 5, 23)
    found = field.field_over(view, field.rule_of(view), {}, {"x0": xs, "x1": ys})
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    assert np.array_equal(found.winner.ravel(), estimator.predict(grid))
    assert drawn(boundary(estimator, X, y, resolution=40), "boundary")


@given(st.integers(2, 4), st.integers(2, 5), st.booleans(), st.integers(0, 99))
def test_the_factored_radial_grid_equals_the_scores(classes, columns, scale, seed):
    X, y = blobs(classes, columns, 60, seed)
    X = X * np.arange(1, columns + 1) + 1e6
    fitted = sx.SVC(scale=scale, decision_function_shape="ovo").fit(X, y)
    ticks = {f"x{columns - 1}": 1e6 + np.arange(-3.0, 4), "x0": 1e6 + np.arange(-2.0, 3)}
    grid = np.tile(np.quantile(X, 0.5, axis=0, method="lower"), (35, 1))
    grid[:, -1], grid[:, 0] = (part.ravel() for part in np.meshgrid(*ticks.values()))
    found = radial_grid.pair_scores(view_of(fitted, X, y), {}, ticks)
    assert pytest.approx(fitted.decision_function(grid).reshape(35, -1), abs=1e-6) == found.T


def test_a_slice_takes_the_features_that_matter_and_says_so():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
    y = X.b + X.d + 0.2 * X.a > 0
    fitted = sx.LogisticRegression().fit(X, y)
    ax = boundary(fitted, X, y, at={"a": 1.5})
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "d")
    assert "A slice at a = 1.5, c = " in words(ax)
    b, d = contour_points(ax, "boundary").T
    line = pd.DataFrame({"a": 1.5, "b": b, "c": X.c.quantile(0.5, "lower"), "d": d})
    assert fitted.decision_function(line) == pytest.approx(0, abs=1e-9)


def test_wide_sparse_data_stays_sparse():
    X = sparse.random_array((200, 300_000), density=1e-4, rng=0, format="lil")
    y = np.arange(200) % 2
    X[:, [7, 90_000]] = blobs(rows=200)[0] + 3 * y[:, None]
    ax = boundary(sx.LogisticRegression().fit(X.tocsr(), y), X.tocsr(), y, resolution=50)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x7", "x90000")
    assert drawn(ax, "boundary")


def test_one_feature_gives_a_curve():
    X, y = blobs(columns=1)
    fitted = sx.LogisticRegression().fit(X, y)
    ax = boundary(fitted, X, y, threshold=0.45)
    xs, ps = drawn(ax, "curve")[0].get_data()
    assert ps == pytest.approx(fitted.predict_proba(xs[:, None])[:, 1])
    cut = drawn(ax, "boundary")[0].get_xdata()[0]
    assert fitted.predict_proba([[cut]])[0, 1] == pytest.approx(0.45)


def test_three_features_give_a_plane_only_if_the_fit_is_one():
    X, y = blobs(columns=3)
    linear, curved = sx.SVC(kernel="linear").fit(X, y), sx.SVC().fit(X, y)
    ax = boundary(linear, X, y)
    assert (ax.name, len(drawn(ax, "boundary")), len(drawn(ax, "margin"))) == ("3d", 1, 2)
    assert "A slice" in words(boundary(curved, X, y))
    assert "A slice" in words(boundary(linear, X, y, ax=pyplot.subplots()[1]))
    with pytest.raises(ValueError, match="needs a linear fit"):
        boundary(curved, X, y, features=[0, 1, 2])


def test_candidates_get_their_own_margins():
    X, y = textbook()
    best = sx.Hyperplane([1, -1], -2.5)
    ax = boundary({"best": best, "bad": sx.Hyperplane([1, 0], -7.5)}, X, y)
    assert "best: margin 1.06 bad: does not separate" in words(ax)
    edges = np.vstack([line.get_xydata() for line in drawn(ax, "candidate-margin")])
    assert best.distance(edges) == pytest.approx([1.5 / np.sqrt(2)] * 4)


def test_a_flat_fit_has_no_lines():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) < 12
    with pytest.warns(UserWarning, match="No hyperplane"):
        fitted = sx.SVC(kernel="linear").fit(X, y)
    for features in ([0, 1], [0]):
        ax = boundary(fitted, X, y, features=features)
        assert drawn(ax, "boundary") + drawn(ax, "margin") == []
        assert "Every coefficient is zero" in words(ax)


@pytest.mark.parametrize("estimator", [sx.SVC(), sx.LinearSVC()])
def test_other_rows_are_not_ringed(estimator):
    X, y = blobs()
    ax = boundary(estimator.fit(X, y), X[::-1], y[::-1])
    assert marked(ax, "support") == set()
    assert marked(ax, "violators") == set(map(tuple, X[estimator.slack_ > 1e-3]))
    assert "not the training rows" in words(ax)


def test_thinning_keeps_a_rare_class():
    codes = (np.arange(100_000) < 20).astype(int)
    shown, (note,) = points.thinned(codes, 1000)
    assert np.bincount(codes[shown]).tolist() == [1000, 20]
    assert "1,020 of 100,000" in note


def test_dozens_of_classes_with_long_names_fit():
    X, codes = blobs(classes=45, rows=270)
    y = np.array([f"a class with quite a long name, number {code}" for code in codes])
    fitted = sx.LogisticRegression().fit(X, y)
    assert_nothing_is_cut_off(boundary(fitted, X, y, names=["w" * 200, "h" * 200], resolution=40))
    assert_nothing_is_cut_off(sx.plots.confusion(fitted, X, y))
    assert_nothing_is_cut_off(sx.plots.roc(fitted, X, y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["x00"]}, "Did you mean 'x0'"),
        ({"features": [0, 0]}, "different features"),
        ({"features": [0], "at": {0: 1}}, "varies in this figure"),
        ({"at": {0: "tall"}}, "finite number"),
        ({"shade": "probability"}, "probability=True"),
        ({"new": [[1, np.nan]]}, "no usable value of 'x1'"),
        ({"new": [1, 2, 3]}, "has 3 values"),
        ({"resolution": 10**6}, "resolution"),
        ({"colors": ["red"]}, "one colour for each"),
        ({"candidates": sx.Hyperplane([0, 0])}, "not all zero"),
        ({"y": np.full(120, 7)}, "the class 7"),
        ({"y": None}, "Give X and y"),
    ],
)
def test_mistakes_are_named_and_leave_no_figure(options, message):
    X, y = blobs()
    with pytest.raises(ValueError, match=message):
        boundary(sx.SVC().fit(X, y), X, **{"y": y} | options)
    assert pyplot.get_fignums() == []
