"""Every value that R gives for the reference fits, to 1e-6 relative."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from references import shared

import separatrix as sx

BINARY = [
    "birthwt",
    "birthwt_interaction",
    "menarche",
    "pima",
    "pima_subset",
    "offset_weights",
    "offset_fractional_weights",
    "collinear",
]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def close(actual, expected):
    assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol=1e-6, atol=1e-300)


def load(name, **parameters):
    """R's values, its rows, and our fit to the same columns."""
    case = json.loads(shared("reference/glm/expected.json").read_text())["cases"][name]
    frame = pd.read_csv(shared(f"reference/glm/{case['data']}"))
    owner = {}
    for factor, levels in case.get("factor_levels", {}).items():
        for level in levels:
            frame[factor + level], owner[factor + level] = 1.0 * (frame[factor] == level), factor
    names, terms = case["terms"][1:], {}
    for column in names:
        frame[column] = frame[column.split(":")].prod(axis=1, skipna=False)
        term = ":".join(owner.get(part, part) for part in column.split(":"))
        terms.setdefault(term, []).append(column)
    frame = frame.dropna(subset=names)
    given = {"sample_weight": frame[case["weights"]] if "weights" in case else None}
    if name == "menarche":
        y, given["trials"] = frame["Menarche"], frame["Total"]
    elif "classes" in case:
        y = frame["Sat"].map(case["classes"].index)
    else:
        outcome, event = case["event"].split(" = ")
        y = frame[outcome].astype(str) == event
    if "offset" in name:
        given["offset"] = frame["off"]
    fitted = sx.LogisticRegression(**{"C": np.inf} | parameters).fit(frame[names], y, **given)
    # R's glm takes a weight to belong to one observation, and its multinom takes it for a count.
    kind = "frequency" if "classes" in case else "sampling"
    return (
        case,
        frame,
        sx.Inference(fitted, frame[names], y, **given, terms=terms, weight_kind=kind),
    )


def check_wald(table, case):
    assert list(table["term"]) == case["terms"]
    for ours, theirs in {"estimate": "coef", "std_error": "se", "z": "z", "p_value": "p"}.items():
        close(table[ours], case[theirs])
    close(np.column_stack([table["ci_low"], table["ci_high"]]), pairs(case["wald_ci"]))


def pairs(intervals):
    return [interval or [None, None] for interval in intervals]


@pytest.mark.parametrize("name", BINARY)
def test_summary(name):
    case, _, inference = load(name)
    summary = inference.summary()
    check_wald(summary.coefficients, case)
    found = summary.to_dict()
    for key in ("n_used", "df_residual", "df_null", "deviance", "null_deviance", "pearson_chi2"):
        close(found[key], case[key])
    assert found["n_parameters"] == case["rank"]
    if "fractional" in name:  # R rounds the weights in its log-likelihood.
        close(found["log_likelihood"], -case["deviance"] / 2)
    else:
        close(
            [found[k] for k in ("log_likelihood", "aic", "bic")],
            [case[k] for k in ("loglik", "aic", "bic")],
        )
    aliased = [row["term"] for row in found["coefficients"] if row["status"] == "aliased"]
    assert aliased == case.get("aliased", [])


@pytest.mark.parametrize("name", BINARY)
def test_profile_intervals(name):
    case, _, inference = load(name)
    table = inference.summary(intervals="profile").coefficients
    close(np.column_stack([table["ci_low"], table["ci_high"]]), pairs(case["profile_ci_exact"]))


@pytest.mark.parametrize("name", [*BINARY, "housing_multinomial"])
def test_term_tests(name):
    case, _, inference = load(name)
    table, expected = inference.term_tests(), case["drop1"]
    assert list(table["term"]) == expected["term"]
    for key in ("df", "deviance", "lr"):
        close(table[key], expected[key])
    close(table["p_value"], expected["p"])
    if "aic" in expected and "fractional" not in name:
        close(table["aic"], expected["aic"])


@pytest.mark.parametrize("name", BINARY)
def test_robust_errors(name):
    case, frame, inference = load(name)

    def errors(**options):
        return inference.summary(**options).coefficients["std_error"]

    for kind in ("HC0", "HC1", "HC3"):
        close(errors(errors=kind), case[f"se_{kind.lower()}"])
    if expected := case.get("cluster"):
        clusters, count = frame[expected["column"]], expected["n_clusters"]
        close(errors(clusters=clusters), expected["se_default"])
        close(errors(clusters=clusters) * np.sqrt(1 - 1 / count), expected["se_unadjusted"])
        close(errors(clusters=clusters, errors="HC1"), expected["se_hc1"])


@pytest.mark.parametrize("name", [*BINARY, "endometrial_firth"])
def test_rows_and_variance_inflation(name):
    case, frame, inference = load(name, firth="firth" in name)
    offset = frame["off"][:5] if "offset" in name else None
    new = inference.predict_intervals(frame[case["terms"][1:]][:5], offset=offset)
    rows = inference.influence()
    found = {
        "row": frame.index[rows["row"]] + 1,
        "hat": rows["leverage"],
        "cooks": rows["cooks_distance"],
        "resid_deviance": rows["deviance_residual"],
        "resid_pearson": rows["pearson_residual"],
        "prob": new["probability"],
        "link": new["log_odds"],
        "link_se": new["std_error"],
    }
    for key, expected in case["first_rows"].items():
        close(found[key][:5], expected)
    if "vif" in case:
        table = inference.vif()
        assert list(table["term"]) == case["vif"]["term"]
        close([table["vif"], table["df"]], [case["vif"]["gvif"], case["vif"]["df"]])


def test_firth():
    case, _, inference = load("endometrial_firth", firth=True)
    summary = inference.summary()
    check_wald(summary.coefficients, case)
    found = summary.statistics
    close(
        [found.log_likelihood, found.penalised_log_likelihood, found.deviance, found.aic],
        [case["loglik"], case["penalized_loglik"], case["deviance"], case["aic"]],
    )


def test_quasi_separation():
    case, _, inference = load("endometrial_ml")
    found = inference.summary().to_dict()
    rows = found["coefficients"]
    close([row["estimate"] for row in rows], case["limit"]["coef"])
    close([row["std_error"] for row in rows], case["limit"]["se"])
    close(found["deviance"], case["limit"]["deviance"])
    assert (rows[1]["status"], rows[1]["p_value"]) == ("+inf", None)


def test_multinomial():
    case, frame, inference = load("housing_multinomial")
    summary = inference.summary()
    table, found = summary.coefficients, summary.statistics
    coef, error = (np.ravel(case["newton_refined"][key]) for key in ("coef", "se"))
    close([table["estimate"], table["std_error"], table["z"]], [coef, error, coef / error])
    assert_allclose(table["p_value"], np.ravel(case["p"]), rtol=1e-4)  # R's own fit is no closer.
    close(
        [found.log_likelihood, found.deviance, found.null_deviance, found.aic, found.bic],
        [case[key] for key in ("loglik", "deviance", "null_deviance", "aic", "bic")],
    )
    assert (found.n_parameters, found.n_observations) == (case["n_parameters"], case["bic_n"])
    new = inference.predict_intervals(frame[case["terms"][1:]][:5])
    close(new["probability"], np.ravel(case["first_rows_prob"]))


@pytest.mark.parametrize("name", ["pima_lasso", "pima_elastic_net"])
def test_penalised(name):
    for expected in load(name)[0]["fits"]:
        _, _, inference = load(name, C=expected["sklearn_C"], l1_ratio=expected["sklearn_l1_ratio"])
        summary = inference.summary()
        close(summary.coefficients["estimate"], expected["newton_refined_coef"])
        close(summary.statistics.deviance, expected["deviance"])
        assert all(row["p_value"] is None for row in summary.to_dict()["coefficients"])
