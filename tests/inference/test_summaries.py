"""A summary as text, HTML, JSON and saved state."""

import json

import numpy as np
import pytest
from scipy import sparse

import separatrix as sx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KINDS = [
    "plain",
    "profile",
    "robust",
    "firth",
    "aliased",
    "separated",
    "many",
    "lasso",
    "many ridge",
]


def summarise(kind="plain", **options):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(97, 3)), random.integers(0, 3 if "many" in kind else 2, 97)
    if kind == "aliased":
        X[:, 2] = X[:, 0] - X[:, 1]
    if kind == "separated":
        X[:, 2] = (y == 0) & (X[:, 2] > 1)
    model = {"lasso": {"C": 0.3, "l1_ratio": 1}, "many ridge": {"C": 1}, "firth": {"firth": True}}
    options |= {"profile": {"intervals": "profile"}, "robust": {"errors": "HC3"}}.get(kind, {})
    fitted = sx.LogisticRegression(**{"C": np.inf} | model.get(kind, {})).fit(X, y)
    return sx.summary(fitted, X, y, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_state_round_trips_through_json_and_holds_no_rows(kind):
    summary = summarise(kind, steps={"x1": np.int64(10)}, level=0.9)
    values, arrays = summary.to_state()
    loaded = sx.Summary.from_state(json.loads(json.dumps(values, allow_nan=False)), arrays)
    assert json.loads(json.dumps(loaded.to_dict(), allow_nan=False)) == summary.to_dict()
    assert (str(loaded), loaded.to_html()) == (str(summary), summary.to_html())
    assert all(97 not in array.shape for array in arrays.values())
    assert "nan" not in str(summary).split()
    assert max(map(len, str(summary).splitlines())) <= 100


def test_damaged_state_is_a_value_error():
    values, arrays = summarise().to_state()
    damaged = [
        (values | {key: bad}, arrays)
        for key in ("terms", "statistics", "level", "aliased")
        for bad in (None, "x", [7])
    ]
    damaged += [(values, arrays | {key: np.zeros(2)}) for key in arrays]
    for state in damaged:
        with pytest.raises(ValueError, match="damaged"):
            sx.Summary.from_state(*state)


def test_names_stay_text():
    names = ["<script>alert(1)</script>", "a\x1b[2Jb", "c & d"]
    summary = summarise("aliased", names=names, event="<b>", title="<i>")
    page = summary._repr_html_()
    assert not any(tag in page for tag in ("<script", "<b>", "<i>", "c & d"))
    assert "&lt;script&gt;" in page
    assert "\x1b" not in str(summary)
    assert summary.to_dict()["coefficients"][2]["term"] == names[1]


def test_odds_ratio_per_step():
    row = summarise().with_options(steps={"x0": 100}, level=0.8).to_dict()["coefficients"][1]
    assert row["odds_ratio"] == pytest.approx(np.exp(100 * row["estimate"]))
    assert row["odds_ratio_low"] == pytest.approx(np.exp(100 * row["ci_low"]))
    assert row["ci_high"] - row["estimate"] == pytest.approx(1.2815515655 * row["std_error"])
    assert "x0, per 100" in str(summarise(steps={"x0": 100}))


@pytest.mark.parametrize(
    ("kind", "status", "phrase"),
    [("aliased", "aliased", "earlier terms: x2"), ("separated", "-inf", "test for: x2")],
)
def test_terms_without_an_estimate(kind, status, phrase):
    summary = summarise(kind)
    row = summary.to_dict()["coefficients"][3]
    assert (row["status"], row["estimate"], row["p_value"]) == (status, None, None)
    assert phrase in " ".join(str(summary).split())


def test_a_wide_penalised_fit_is_brief():
    X = sparse.random_array((300, 50_000), density=0.001, format="csr", rng=0)
    y = np.arange(300) % 2
    text = str(sx.summary(sx.LogisticRegression(C=2).fit(X, y), X, y))
    assert "C = 2" in text
    assert "30 largest of 50,001" in text
    assert len(text.splitlines()) < 50


def test_a_table_becomes_a_frame():
    frame = summarise("aliased").coefficients.to_frame()
    assert frame["term"].to_list() == ["(Intercept)", "x0", "x1", "x2"]
    assert frame["estimate"].null_count() == 1
