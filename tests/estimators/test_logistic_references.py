"""Logistic fits against R, glmnet, closed forms and high-precision solutions."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import HARD_INPUTS, shared
from scipy import sparse

import separatrix as sx

STORAGE = pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])


def terms(model):
    return np.column_stack([model.intercept_, model.coef_]).squeeze()


def hard(name):
    case = HARD_INPUTS[name]
    return np.array(case["X"], float), np.array(case["y"]), case["expected"]


def matches(actual, expected):
    value = np.nan_to_num(np.array(expected["value"], float))
    assert_allclose(np.squeeze(actual), value, expected.get("rtol", 0), expected.get("atol", 0))


def glm_case(name):
    case = json.loads(shared("reference/glm/expected.json").read_text())["cases"][name]
    table = pd.read_csv(shared(f"reference/glm/{case['data']}"))
    for factor, levels in case.get("factor_levels", {}).items():
        for level in levels:
            table[factor + level] = table[factor] == level
    parts = [term.split(":") for term in case["terms"][1:]]
    table = table.dropna(subset=[column for part in parts for column in part])
    X = np.column_stack([table[part].astype(float).prod(axis=1) for part in parts])
    column, _, level = case.get("event", "").partition(" = ")
    return case, table, X, table[column].astype(str) == level if level else None


@STORAGE
@pytest.mark.parametrize(
    "name",
    [
        *("birthwt", "birthwt_interaction", "pima", "pima_subset"),
        *("offset_weights", "offset_fractional_weights"),
    ],
)
def test_maximum_likelihood_matches_r(name, store):
    case, table, X, y = glm_case(name)
    model = sx.LogisticRegression(C=np.inf)
    model.fit(store(X), y, table.get(case.get("weights")), table.get("off"))
    assert_allclose(terms(model), case["coef"], rtol=1e-9)


def test_binomial_counts_match_r():
    case, table, X, _ = glm_case("menarche")
    model = sx.LogisticRegression(C=np.inf).fit(X, table.Menarche, trials=table.Total)
    assert_allclose(terms(model), case["coef"], rtol=1e-10)


@STORAGE
def test_the_later_collinear_column_is_aliased_as_in_r(store):
    case, _, X, y = glm_case("collinear")
    with pytest.warns(sx.AliasingWarning, match="'combo'"):
        model = sx.LogisticRegression(C=np.inf).fit(store(X), y, feature_names=case["terms"][1:])
    assert_array_equal(model.aliased_, [False, False, True, False])
    assert_allclose(terms(model), [value or 0 for value in case["coef"]], rtol=1e-9)


@STORAGE
def test_firth_and_the_limit_match_r_under_quasi_separation(store):
    case, _, X, y = glm_case("endometrial_firth")
    assert_allclose(terms(sx.LogisticRegression(firth=True).fit(store(X), y)), case["coef"], 1e-8)
    with pytest.warns(sx.SeparationWarning, match=r"13 rows .* for 'NV' \(\+inf\)\."):
        model = sx.LogisticRegression(C=np.inf).fit(store(X), y, feature_names=case["terms"][1:])
    limit = glm_case("endometrial_ml")[0]["limit"]["coef"]
    assert_allclose(np.delete(terms(model), 1), [limit[0], *limit[2:]], rtol=1e-9)
    assert_array_equal(np.sign(model.direction_), [[1, 0, 0]])
    assert model.direction_intercept_ == 0


@STORAGE
def test_multinomial_matches_r(store):
    case, table, X, _ = glm_case("housing_multinomial")
    y = table.Sat.map(case["classes"].index)
    coef = terms(sx.LogisticRegression(C=np.inf).fit(store(X), y, table.Freq))
    assert_allclose(coef[1:] - coef[0], case["newton_refined"]["coef"], rtol=1e-9)


@STORAGE
@pytest.mark.parametrize("name", ["pima_lasso", "pima_elastic_net"])
def test_lasso_and_elastic_net_match_glmnet(name, store):
    case, _, X, y = glm_case(name)
    for fit in case["fits"]:
        model = sx.LogisticRegression(C=fit["sklearn_C"], l1_ratio=fit["sklearn_l1_ratio"])
        # With no absolute tolerance, zeros must be exact.
        expected = fit["newton_refined_coef"]
        assert_allclose(terms(model.fit(store(X), y)), expected, rtol=1e-9)


@STORAGE
def test_unix_times(store):
    X, y, expected = hard("logit-timestamp")
    model = sx.LogisticRegression().fit(store(X), y)
    assert_allclose(model.coef_[0], expected["coef"]["value"], rtol=1e-10)
    matches(model.intercept_, expected["intercept"])
    matches(model.predict_proba(store(X))[:, 1], expected["proba_class_1"])


@STORAGE
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_column_near_underflow(store, l1_ratio):
    X, y, expected = hard("logit-near-underflow")
    model = sx.LogisticRegression(l1_ratio=l1_ratio).fit(store(X), y)
    matches(model.predict_proba(X)[:, 1], expected["proba_class_1"])


@pytest.mark.parametrize("name", ["logit-complete-separation", "logit-quasi-separation"])
def test_firth_adds_a_half_to_each_cell(name):
    X, y, expected = hard(name)
    model = sx.LogisticRegression(C=np.inf, firth=True).fit(X, y)
    matches(model.intercept_, expected["firth_intercept"])
    matches(model.coef_, expected["firth_coef"])


def test_complete_separation_names_the_column_and_the_ways_out():
    X, y, _ = hard("logit-complete-separation")
    with pytest.raises(sx.SeparationError, match=r"column 0 separates.*firth=True.*finite C"):
        sx.LogisticRegression(C=np.inf).fit(X, y)


def test_quasi_separation_gives_the_limit():
    X, y, expected = hard("logit-quasi-separation")
    with pytest.warns(sx.SeparationWarning, match=r"5 rows .* column 0 \(\+inf\)"):
        model = sx.LogisticRegression(C=np.inf).fit(X, y)
    matches(model.intercept_, expected["limit_intercept"])
    assert_allclose(model.predict_proba(X)[:12, 1], 1 / 3)
    assert_array_equal(model.predict_proba(X)[12:], [[0, 1]] * 5)
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_one_class_of_three_is_separated():
    X, y, _ = hard("multinomial-separation")
    with pytest.warns(sx.SeparationWarning, match="class 0 is separated from classes 1 and 2"):
        probability = sx.LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    assert_array_equal(probability[:, 0], y == 0)
    overlap = sx.LogisticRegression(C=np.inf).fit(X[3:], y[3:])
    assert_allclose(probability[3:, 1:], overlap.predict_proba(X[3:]), rtol=1e-9)


def test_a_full_set_of_indicators_aliases_the_last():
    X, y, expected = hard("logit-collinear")
    with pytest.warns(sx.AliasingWarning, match="column 2"):
        model = sx.LogisticRegression(C=np.inf).fit(X, y)
    matches(model.coef_, expected["coef"])
    matches(model.intercept_, expected["intercept"])


@pytest.mark.parametrize("name", ["logit-inference-and-labels", "logit-frequency-weights"])
def test_a_two_by_two_table(name):
    X, y, expected = hard(name)
    model = sx.LogisticRegression(C=np.inf).fit(X, y, HARD_INPUTS[name].get("sample_weight"))
    assert_allclose(
        terms(model), [expected["intercept"]["value"], *expected["coef"]["value"]], 1e-13
    )


def test_one_class():
    with pytest.raises(ValueError, match="only one class"):
        sx.LogisticRegression(C=np.inf).fit(*hard("logit-one-class")[:2])


def test_sparse_input_with_64_bit_indices():
    X, y, _ = hard("sparse-int64")
    wide = sparse.csr_array((X[X.nonzero()], X.nonzero()))
    assert wide.indices.dtype == np.int64
    fits = [terms(sx.LogisticRegression().fit(each, y)) for each in (X, wide)]
    assert_allclose(*fits, atol=1e-12)
