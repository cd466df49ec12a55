"""Inference against mathematics, invariances and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import HARD_INPUTS
from scipy import optimize, sparse, stats
from scipy.special import expit, log_softmax

import separatrix as sx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HALF_CHI2 = stats.chi2.ppf(0.95, 1) / 2


def simulate(rows=200, classes=2, seed=0):
    """Two numeric columns and an indicator."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(1, 2, (rows, 2)), random.random(rows) < 0.4])
    scores = X @ random.normal(0, 0.3, (3, classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def infer(X, y, sample_weight=None, *, model=None, offset=None, trials=None, **description):
    given = {"sample_weight": sample_weight, "offset": offset, "trials": trials}
    fitted = sx.LogisticRegression(**{"C": np.inf} | (model or {})).fit(X, y, **given)
    return sx.Inference(fitted, X, y, **given, **description)


def invariants(inference, clusters):
    """What depends on neither the units nor the origin of any column."""
    slopes = inference.summary().coefficients["term"] != "(Intercept)"
    profile = inference.summary(intervals="profile").coefficients
    found = inference.summary().statistics
    return np.concatenate(
        [
            *(
                inference.summary(**options).coefficients["z"][slopes]
                for options in [{}, {"errors": "HC1"}, {"errors": "HC3"}, {"clusters": clusters}]
            ),
            (profile["ci_low"] / profile["std_error"])[slopes],
            (profile["ci_high"] / profile["std_error"])[slopes],
            inference.term_tests()["lr"],
            inference.vif()["vif"],
            inference.marginal_effects()["z"],
            [found.aic, found.bic, found.df_residual, found.nagelkerke_r2, found.pearson_chi2],
        ]
    )


@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("unit", "origin"), [((1e-8, 1e8), (0, 0)), ((60, 1), (1.7e9, 0)), ((1e-170, 1e170), (0, 0))]
)
def test_units_origins_and_storage_change_nothing(unit, origin, classes, storage):
    X, y = simulate(classes=classes)
    X[:, 0] = np.round(X[:, 0] * 8) / 8  # Exact even as a Unix time.
    moved, clusters = storage(X * [*unit, 1] + [*origin, 0]), np.arange(len(y)) % 17
    plain, hard = infer(X, y), infer(moved, y)
    assert_allclose(invariants(hard, clusters), invariants(plain, clusters), rtol=1e-6, atol=1e-7)
    assert_allclose(
        hard.predict_intervals(moved)["ci_low"], plain.predict_intervals(X)["ci_low"], 1e-6
    )
    assert_allclose(hard.influence()["cooks_distance"], plain.influence()["cooks_distance"], 1e-6)


@given(st.integers(0, 1000), st.sampled_from([2, 3]))
def test_whole_weights_are_repeated_rows(seed, classes):
    X, y = simulate(120, classes, seed)
    weight, clusters = np.random.default_rng(seed).integers(0, 4, len(y)), np.arange(len(y)) % 9
    rows = np.arange(len(y)).repeat(weight)
    weighted, repeated = infer(X, y, weight), infer(X[rows], y[rows])
    if np.isfinite(repeated.summary().estimate).all():
        expected = invariants(repeated, clusters[rows])
        assert_allclose(invariants(weighted, clusters), expected, rtol=1e-5, atol=1e-7)
    assert list(weighted.influence()["row"]) == list(np.flatnonzero(weight))
    leverage = weighted.influence()["leverage"].repeat(weight[weight > 0])
    assert_allclose(leverage, repeated.influence()["leverage"], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
def test_matches_statsmodels(classes, intercept):
    X, y = simulate(400, classes)
    clusters, ours = np.arange(400) // 7, infer(X, y, model={"fit_intercept": intercept})
    model = (sm.Logit if classes == 2 else sm.MNLogit)(y, sm.add_constant(X) if intercept else X)
    for options, theirs in [
        ({}, {}),
        ({"errors": "HC0"}, {"cov_type": "HC0"}),
        (
            {"errors": "HC1", "clusters": clusters},
            {"cov_type": "cluster", "cov_kwds": {"groups": clusters}},
        ),
    ]:
        result, summary = model.fit(disp=0, tol=1e-12, **theirs), ours.summary(**options)
        assert_allclose(summary.estimate, np.atleast_2d(result.params.T), rtol=1e-6)
        assert_allclose(summary.covariance_matrix, result.cov_params(), rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
def test_marginal_effects_follow_their_definition(classes):
    X, y = simulate(300, classes)
    X = np.column_stack([X, (1 - X[:, 2]) * (np.arange(300) % 3 == 0)])
    inference = infer(X, y, terms={"colour": [2, 3]})
    summary, table = inference.summary(), inference.marginal_effects()

    def effects(flat):
        coef = np.vstack([np.zeros(5), flat.reshape(-1, 5)])

        def mean(rows):
            return np.exp(log_softmax(coef[:, 0] + rows @ coef[:, 1:].T, axis=1)).mean(axis=0)

        base, unit = X * [1, 1, 0, 0], np.eye(4)
        slopes = [(mean(X + 1e-4 * unit[j]) - mean(X - 1e-4 * unit[j])) / 2e-4 for j in (0, 1)]
        both = np.array([*slopes, *(mean(base + unit[j]) - mean(base) for j in (2, 3))])
        return both[:, 1] if classes == 2 else both.ravel()

    flat = summary.estimate.ravel()
    jacobian = (
        np.array([effects(flat + d) - effects(flat - d) for d in 1e-4 * np.eye(len(flat))]) / 2e-4
    )
    assert_allclose(table["estimate"], effects(flat), rtol=1e-6)
    variance = np.diag(jacobian.T @ summary.covariance_matrix @ jacobian)
    assert_allclose(table["std_error"], np.sqrt(variance), rtol=1e-5)
    assert list(dict.fromkeys(table["change"])) == ["slope", "0 to 1"]


def objective(Z, y, flat, firth=False):
    coef = np.vstack([np.zeros(Z.shape[1]), flat.reshape(-1, Z.shape[1])])
    logs = log_softmax(Z @ coef.T, axis=1)
    penalty = (
        max(np.linalg.slogdet(Z.T * np.exp(logs.sum(axis=1)) @ Z)[1] / 2, -1e6) if firth else 0
    )
    return logs[np.arange(len(y)), y].sum() + penalty


def best_with(Z, y, size, place, value, firth=False):
    def loss(rest):
        return -objective(Z, y, np.insert(rest, place, value), firth)

    # Firth's objective can have several peaks, as it does for the 14 rows below.
    starts = np.random.default_rng(0).normal(0, 2, (8 * firth, size - 1))
    found = [
        optimize.minimize(loss, s, jac="3-point", tol=1e-7) for s in [np.zeros(size - 1), *starts]
    ]
    return -min(each.fun for each in found)


@pytest.mark.parametrize(
    ("rows", "classes", "firth"), [(25, 2, False), (14, 2, True), (60, 3, False), (3000, 2, False)]
)
def test_profile_ends_lower_the_objective_by_half_chi_square(rows, classes, firth):
    X, y = simulate(rows, classes, seed=3)
    inference, Z = infer(X, y, model={"firth": firth}), sm.add_constant(X)
    table = inference.summary(intervals="profile").coefficients
    top, size = objective(Z, y, table["estimate"], firth), len(table)
    assert (table["ci_low"] < table["estimate"]).all()
    assert (table["estimate"] < table["ci_high"]).all()
    for place in range(size):
        for end in ("ci_low", "ci_high"):
            drop = top - best_with(Z, y, size, place, table[end][place], firth)
            assert drop == pytest.approx(HALF_CHI2, abs=1e-6)


def test_firth_tests_keep_the_whole_models_penalty():
    X, y = simulate(30, seed=1)
    inference, Z = infer(X, y, model={"firth": True}), sm.add_constant(X)
    top = objective(Z, y, inference.summary().estimate.ravel(), True)
    expected = [2 * (top - best_with(Z, y, 4, place, 0, True)) for place in (1, 2, 3)]
    assert_allclose(inference.term_tests()["lr"], expected, atol=1e-7)
    nested = sx.lr_test(infer(X[:, :2], y, model={"firth": True}), inference)
    assert nested["lr"][1] == pytest.approx(expected[2], abs=1e-7)


@pytest.mark.parametrize("rare", [1, 0])
def test_quasi_separation_is_the_fit_to_the_other_rows(rare):
    """With rare=0 the separated rows are the reference level, so the intercept is infinite too."""
    X, y = simulate(150)
    X[:, 2] = (np.arange(150) < 6) == rare
    y[:6] = 1
    inference, rest = infer(X, y), infer(X[6:, :2], y[6:])
    for options in ({}, {"intervals": "profile"}, {"errors": "HC3"}):
        table, expected = (each.summary(**options).coefficients for each in (inference, rest))
        for column in ("estimate", "std_error", "ci_low", "ci_high"):
            assert_allclose(table[column][1:3], expected[column][1:], rtol=1e-6)
    statuses = ["estimated"] * 3 + ["+inf"] if rare else ["+inf", "estimated", "estimated", "-inf"]
    assert list(table["status"]) == statuses

    table = inference.summary(intervals="profile").coefficients
    near, far = ("ci_low", "ci_high") if rare else ("ci_high", "ci_low")
    assert np.isinf(table[far][3])
    best = best_with(sm.add_constant(X), y, 4, 3, table[near][3])
    assert rest.summary().statistics.log_likelihood - best == pytest.approx(HALF_CHI2, abs=1e-6)

    new = inference.predict_intervals(X[5:7])
    assert new["probability"][0] == 1
    assert_allclose(new["ci_low"], [np.nan, rest.predict_intervals(X[6:7, :2])["ci_low"][0]], 1e-6)
    assert_allclose(inference.vif()["vif"], [*rest.vif()["vif"], np.nan], rtol=1e-6)
    assert np.isfinite(inference.term_tests()["p_value"]).all()
    assert np.isfinite(inference.influence()["cooks_distance"]).all()
    assert list(np.isnan(inference.marginal_effects()["z"])) == [False, False, True]


@pytest.mark.parametrize(
    "name", ["logit-inference-and-labels", "logit-frequency-weights", "logit-collinear"]
)
def test_hard_inputs(name):
    case = HARD_INPUTS[name]
    summary = infer(case["X"], case["y"], case.get("sample_weight")).summary(intervals="profile")
    table = summary.coefficients
    found = vars(summary.statistics) | {
        "intercept": table["estimate"][0],
        "coef": table["estimate"][1:],
        "se_intercept_first": table["std_error"],
        "p_intercept_first": table["p_value"],
        "profile_ci95_coef": [table["ci_low"][1], table["ci_high"][1]],
    }
    for key in case["expected"].keys() - {"behaviour", "proba_class_1"}:
        expected = case["expected"][key]
        assert_allclose(found[key], np.array(expected["value"], float), atol=expected["atol"])


def test_counts_give_the_errors_of_their_single_trials():
    dose, trials, hits = np.arange(5.0), np.array([9, 0, 8, 7, 9]), np.array([1, 0, 3, 5, 8])
    single = np.concatenate([np.arange(n) < k for n, k in zip(trials, hits, strict=True)])
    counted = infer(dose[:, None], hits, trials=trials)
    spelt = infer(dose.repeat(trials)[:, None], single)
    for method in (lambda i: i.summary().coefficients, sx.Inference.marginal_effects):
        assert_allclose(method(counted)["z"], method(spelt)["z"], rtol=1e-7)
    fitted = expit(counted.summary().estimate[0] @ [np.ones(5), dose])
    expected = stats.binom.logpmf(hits, trials, fitted).sum()
    assert counted.summary().statistics.log_likelihood == pytest.approx(expected)


def test_clusters_may_straddle_pieces():
    X, y = simulate(150_000)
    inference = infer(X, y)
    alone = inference.summary(clusters=np.arange(len(y))[::-1], errors="HC1")
    assert_allclose(
        alone.covariance_matrix, inference.summary(errors="HC1").covariance_matrix, 1e-8
    )
    clusters, Z = np.minimum(np.arange(len(y)) % 40, 6), sm.add_constant(X)
    terms = Z * (y - expit(Z @ alone.estimate[0]))[:, None]
    sums = np.array([terms[clusters == c].sum(axis=0) for c in range(7)])
    sums = sums @ inference.summary().covariance_matrix
    found = inference.summary(clusters=clusters.astype(str).astype(object)).covariance_matrix
    assert_allclose(found, sums.T @ sums * 7 / 6, rtol=1e-6)


def test_a_tall_table_is_checked_in_every_row():
    X, y = simulate(50_000)
    fitted = sx.LogisticRegression(C=np.inf).fit(X, y)
    X[49_999, 0] = np.nan
    with pytest.raises(sx.DataError, match="row 49999, column 0"):
        sx.summary(fitted, X, y)


@pytest.mark.parametrize("offset", [None, np.linspace(-1, 1, 200)])
def test_a_column_of_ones_counts_as_the_intercept(offset):
    X, y = simulate()
    own = infer(sm.add_constant(X), y, offset=offset, model={"fit_intercept": False})
    expected = vars(infer(X, y, offset=offset).summary().statistics)
    assert vars(own.summary().statistics) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("classes", [2, 3])
def test_powers_of_a_year_keep_their_digits(classes):
    y, year = simulate(600, classes)[1], 2000.0 + np.arange(600) % 21
    raw, centred = (infer(x[:, None] ** [1, 2, 3], y) for x in (year, year - 2010))
    for options in ({}, {"errors": "HC3"}, {"clusters": np.arange(600) // 9}):
        found, expected = (each.summary(**options).coefficients for each in (raw, centred))
        assert_allclose(found["std_error"][3::4], expected["std_error"][3::4], rtol=1e-7)


def test_an_end_that_cannot_be_found_is_explained():
    X, y = simulate(60)
    summary = infer(X, y, np.full(60, 1e-12)).summary(intervals="profile")
    assert np.isnan(summary.coefficients["ci_low"]).any()
    assert "too flat" in " ".join(str(summary).split())


def test_separation_may_leave_nothing_to_estimate():
    X, y = [[0.0], [0.0], [1.0], [2.0]], [0, 1, 1, 1]
    inference = infer(X, y, model={"fit_intercept": False})
    assert list(inference.summary(errors="HC3").coefficients["status"]) == ["+inf"]
    assert_allclose(inference.influence()["leverage"], 0)
    assert_allclose(inference.predict_intervals(X)["probability"], [0.5, 0.5, 1, 1])


def test_class_weights_get_robust_errors_that_ignore_their_scale():
    X, y = simulate()
    small, large = (infer(X, y, model={"class_weight": {0: c, 1: 4 * c}}) for c in (1, 50))
    assert_allclose(small.summary().coefficients["z"], large.summary().coefficients["z"], 1e-7)
    with pytest.raises(ValueError, match="class weights"):
        small.term_tests()


def test_nested_fits():
    X, y = simulate()
    full, summed = infer(X, y), infer(X[:, :1] + X[:, 1:2], y)
    table = sx.lr_test(full, summed)
    gap = summed.summary().statistics.deviance - full.summary().statistics.deviance
    assert list(table["model"]) == ["fit 2", "fit 1"]
    assert table["p_value"][1] == pytest.approx(stats.chi2.sf(gap, 2))
    assert sx.lr_test(infer(X[:, 1:], y, offset=X[:, 0]), full)["df"][1] == 1
    for other, message in [
        (infer(X[:, :1] ** 2, y), "not a special case"),
        (infer(X[:, :1], y, offset=X[:, 1] ** 2), "not a special case"),
        (infer(X[1:, :1], y[1:]), "199 and 200 rows"),
        (infer(X[:, :1], y[::-1]), "different outcomes"),
    ]:
        with pytest.raises(sx.DataError, match=message):
            sx.lr_test(other, full)


def test_other_data_than_the_fits_is_refused():
    X, y = simulate()
    weight = 1 + np.arange(len(y)) % 5
    fitted = sx.LogisticRegression(C=np.inf).fit(X, y, sample_weight=weight)
    for arguments in [(X, y), (X[:150], y[:150], weight[:150]), (X, 1 - y, weight)]:
        with pytest.raises(sx.DataError, match="not the data"):
            sx.summary(fitted, *arguments)
    with pytest.raises(sx.DataError, match="the fit has"):
        sx.summary(fitted, X, y + 1, weight)
    X[7, 1] = np.nan
    with pytest.raises(sx.DataError, match="row 7, column 1"):
        sx.summary(fitted, X, y, weight)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level"),
        ({"errors": "HC9"}, "errors must be one of"),
        ({"intervals": "exact"}, "intervals must be one of"),
        ({"intervals": "profile", "errors": "HC0"}, "cannot be robust"),
        ({"clusters": np.zeros(200)}, "same cluster"),
        ({"clusters": np.r_[np.arange(199), np.nan]}, "row 199"),
        ({"clusters": ["a", None] * 100}, "row 1"),
        ({"steps": {"age": 10}}, "steps names 'age'"),
        ({"names": ["a"]}, "3 columns"),
        ({"terms": {"t": ["z"]}}, "not a column"),
        ({"event": 0}, "fit again"),
    ],
)
def test_bad_options_are_named(options, message):
    X, y = simulate()
    with pytest.raises(ValueError, match=message):
        sx.summary(sx.LogisticRegression(C=np.inf).fit(X, y), X, y, **options)


def test_a_penalised_fit_has_no_tests():
    inference = infer(*simulate(), model={"C": 1})
    for method in (
        inference.term_tests,
        inference.vif,
        inference.influence,
        inference.marginal_effects,
    ):
        with pytest.raises(ValueError, match="unpenalised"):
            method()


@pytest.mark.filterwarnings("ignore::separatrix.SeparationWarning")
@pytest.mark.parametrize("classes", [2, 3])
def test_effects_move_the_rows_of_a_separated_level_too(classes):
    X, y = simulate(300, classes)
    level = np.arange(300) % 3
    X, y = np.column_stack([X[:, 0], level == 1, level == 2]), np.where(level == 2, 1, y)
    fitted = sx.LogisticRegression(C=np.inf).fit(X, y)
    found = sx.Inference(fitted, X, y, terms={"g": [1, 2]}).marginal_effects()
    first, second = (fitted.predict_proba(X * [1, 0, 0] + [0, v, 0]).mean(axis=0) for v in (0, 1))
    assert_allclose(found["estimate"][found["term"] == "x1"], (second - first)[classes == 2 :])
    assert np.isnan(found["estimate"][found["term"] == "x2"]).all()
