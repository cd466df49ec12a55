"""Formula models against R, against their estimators, and on awkward real tables."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from references import EXAMPLES, shared

import separatrix as sx

PENGUINS = pl.read_csv(EXAMPLES / "penguins.csv", null_values="NA")
COMPLETE = PENGUINS.drop_nulls()
R_CASES = [
    *("birthwt", "birthwt_interaction", "menarche", "pima", "pima_subset", "offset_weights"),
    *("offset_fractional_weights", "collinear", "endometrial_firth", "housing_multinomial"),
]


@pytest.mark.filterwarnings("ignore::separatrix.AliasingWarning")
@pytest.mark.parametrize("name", R_CASES)
def test_formulas_give_the_values_of_r(name):
    case, data = r_case(name)
    formula = case["formula"].replace("Sat ~", "C(Sat, ref=Low) ~")
    for factor, levels in (case.get("factor_levels") or {}).items():
        formula = formula.replace(factor, f"C({factor}, ref={levels[0]})")
    model = sx.logistic(formula, data, weights=case.get("weights"), firth="firth" in name)
    found = {(row.get("class"), row["term"]): row for row in model.to_dict()["coefficients"]}
    rows = [found[k, term] for k in case.get("equations", [None]) for term in case["terms"]]
    expected = case | case.get("newton_refined", {})
    assert len(rows) == len(found)
    for ours, theirs in (("estimate", "coef"), ("std_error", "se")):
        values = np.array([row[ours] for row in rows], float)
        assert values == pytest.approx(np.array(expected[theirs], float).ravel(), 1e-6, nan_ok=True)
    assert model.account.n_used == case.get("n_used", 72)


def r_case(name):
    case = json.loads(shared("reference/glm/expected.json").read_text())["cases"][name]
    return case, shared(f"reference/glm/{case['data']}")


def test_a_separated_formula_gives_the_limit_of_r():
    case, data = r_case("endometrial_ml")
    with pytest.warns(sx.SeparationWarning, match="NV"):
        facts = sx.logistic(case["formula"], data).to_dict()
    assert [row["term"] for row in facts["coefficients"]] == case["terms"]
    assert facts["coefficients"][1]["status"] == case["infinite"]["NV"]
    for ours, theirs in (("estimate", "coef"), ("std_error", "se")):
        values = np.array([row[ours] for row in facts["coefficients"]], float)
        assert values == pytest.approx(np.array(case["limit"][theirs], float), 1e-6, nan_ok=True)
    assert facts["deviance"] == pytest.approx(case["limit"]["deviance"], rel=1e-6)


@pytest.mark.parametrize("name", ["pima_lasso", "pima_elastic_net"])
def test_penalised_formulas_give_the_values_of_glmnet(name):
    case, data = r_case(name)
    for fit in case["fits"]:
        penalty = {"C": fit["sklearn_C"], "l1_ratio": case["alpha"], "scale": False}
        facts = sx.logistic("diabetes ~ .", data, **penalty).to_dict()
        found = {row["term"]: row["estimate"] for row in facts["coefficients"]}
        expected = dict(zip(case["terms"], fit["newton_refined_coef"], strict=True))
        assert found == pytest.approx(expected, rel=1e-6, abs=0)
        assert (facts["n_used"], facts["event"]) == (case["n_used"], "pos")
        assert facts["deviance"] == pytest.approx(fit["deviance"], rel=1e-6)


@pytest.mark.parametrize(
    ("file", "formula", "n_used", "left_out"),
    [
        ("Heart.csv", "AHD ~ .", 297, ["unnamed_1"]),
        ("titanic.csv", "Survived ~ .", 712, ["PassengerId", "Name", "Ticket", "Cabin"]),
        ("bank.csv", "y ~ .", 4521, []),
    ],
)
def test_real_tables_need_no_cleaning(file, formula, n_used, left_out):
    model = sx.logistic(formula, shared(f"data/{file}"))
    assert model.account.n_used == n_used
    assert [remark.column for remark in model.account.left_out] == left_out
    assert all(f"{name}: left out" in str(model) for name in left_out)


def test_flights_meet_quasi_separation():
    formula = "I(arr_delay > 15) ~ distance + hour + carrier + origin + dest"
    with pytest.warns(sx.SeparationWarning, match="destLEX"):
        model = sx.logistic(formula, shared("data/flights.parquet"))
    assert (model.event, model.account.n_used) == (True, 327_346)
    # From Newton's method with a QR factorisation, on the rows without that destination.
    z = model.summary().coefficients["z"][1:3]
    assert z == pytest.approx([1.4415671498452873, 108.03686138761428], rel=1e-7)


def test_the_event_sets_the_sign():
    male, female = (sx.logistic("sex ~ body_mass_g", PENGUINS, event=e) for e in ("male", "female"))
    assert male.estimator.coef_[0, 0] > 0
    assert female.estimator.coef_ == pytest.approx(-male.estimator.coef_)
    assert male.predict(COMPLETE)["prediction"].equals(female.predict(COMPLETE)["prediction"])
    assert sx.logistic("species ~ year", PENGUINS, event="Gentoo").classes[0] == "not Gentoo"


def test_an_svm_scales_numbers_and_not_indicators():
    model = sx.svm("sex ~ body_mass_g + species", COMPLETE)
    mass = COMPLETE["body_mass_g"].to_numpy()
    X = np.column_stack([mass, *(COMPLETE["species"] == s for s in ("Chinstrap", "Gentoo"))])
    by_hand = sx.SVC(gamma=1 / 3, scale=np.array([True, False, False])).fit(X, COMPLETE["sex"])
    assert np.allclose(model.predict(COMPLETE)["score"], by_hand.decision_function(X))


def test_weights_are_repeated_rows():
    frame = PENGUINS.with_columns(w=pl.int_range(pl.len()) % 3)
    repeated = frame[np.repeat(np.arange(len(frame)), frame["w"])]
    formula, options = "island ~ sex + bill_depth_mm", {"missing": "impute", "C": 1}
    weighted = sx.logistic(formula, frame, weights="w", **options)
    plain = sx.logistic(formula, repeated, **options)
    assert np.allclose(weighted.estimator.coef_, plain.estimator.coef_)
    assert weighted.record.confusion == plain.record.confusion


def test_scoring_matches_names_and_notes_the_rows_that_it_cannot_score():
    model = sx.logistic("sex ~ species + log(body_mass_g)", PENGUINS)
    new = pd.DataFrame(
        {
            "id": list("abcdef"),
            "body_mass_g": ["4000", "4000", None, "heavy", "0", " 4000"],
            "species": ["Adelie", "Emperor", "Adelie", "Adelie", "Adelie", "ADELIE"],
        },
        index=range(10, 16),
    )
    scored = model.predict(new, keep="id")
    assert list(scored) == ["id", "prediction", "probability", "note"]
    assert scored.index.equals(new.index)
    assert scored["prediction"].isna().tolist() == [False, True, True, True, True, False]
    assert scored["note"].dropna().tolist() == [
        "unseen category in species: Emperor",
        "missing value in body_mass_g",
        "body_mass_g is not a number: heavy",
        "no finite value for log(body_mass_g)",
    ]
    score = model.estimator.intercept_[0] + model.estimator.coef_[0, 2] * np.log(4000)
    assert scored["probability"].dropna().tolist() == pytest.approx([sx.sigmoid(score)] * 2)
    assert len(model.predict(new[:0])) == 0
    with pytest.raises(sx.DataError, match="no column 'species'"):
        model.predict(new[["body_mass_g"]])


def test_nested_models_down_to_the_intercept():
    null, full = (sx.logistic(f"sex ~ {right}", COMPLETE) for right in ("1", "body_mass_g"))
    facts = full.summary().to_dict()
    assert full.lr_test(null)["lr"][1] == pytest.approx(facts["null_deviance"] - facts["deviance"])
    assert null.to_dict()["null_deviance"] == pytest.approx(facts["null_deviance"])
    assert np.allclose(null.predict(COMPLETE)["probability"], (COMPLETE["sex"] == "male").mean())


def test_what_needs_rows_takes_them_after_loading(tmp_path):
    model = sx.logistic("sex ~ body_mass_g", PENGUINS)
    model.save(tmp_path / "m.sx")
    loaded = sx.load(tmp_path / "m.sx")
    clustered = model.summary(clusters="island").to_dict()
    assert clustered != model.summary().to_dict()
    assert loaded.summary(PENGUINS, clusters="island").to_dict() == clustered
    with pytest.raises(sx.DataError, match="data="):
        loaded.summary(intervals="profile")
    with pytest.raises(sx.DataError, match="does not hold the rows"):
        loaded.inference(PENGUINS[:200])


@pytest.mark.parametrize("C", [1, np.inf])
def test_the_training_table_is_known_by_its_values_in_any_order(tmp_path, C):
    model = sx.logistic("sex ~ body_mass_g", COMPLETE, C=C)
    model.save(tmp_path / "m.sx")
    loaded = sx.load(tmp_path / "m.sx")
    found = loaded.inference(COMPLETE.reverse()).summary().statistics.deviance
    assert found == pytest.approx(model.summary().statistics.deviance)
    # The first change moves no row to the other class, and the second touches no predictor.
    for change in (pl.col("body_mass_g") + 0.01, pl.col("sex").reverse()):
        other = COMPLETE.with_columns(change)
        with pytest.raises(sx.DataError, match="does not hold the rows"):
            loaded.inference(other)
        with pytest.raises(sx.DataError, match="does not hold the rows"):
            loaded.report(tmp_path / "report.html", data=other)


@pytest.mark.parametrize("fit", [sx.logistic, sx.svm])
def test_unix_times_do_not_hide_a_change_in_another_column(tmp_path, fit):
    data = COMPLETE.with_columns(time=1.7e9 + 3600 * pl.col("body_mass_g"))
    fit("sex ~ bill_depth_mm + time", data).save(tmp_path / "m.sx")
    other = data.with_columns(pl.col("bill_depth_mm") + 5)
    with pytest.raises(sx.DataError, match="does not hold the rows"):
        sx.load(tmp_path / "m.sx").report(tmp_path / "report.html", data=other)


def test_a_float32_frame_is_still_the_training_table_as_text(tmp_path):
    narrow = COMPLETE.cast({pl.Float64: pl.Float32})
    model = sx.logistic("sex ~ bill_length_mm + bill_depth_mm", narrow)
    narrow.write_csv(tmp_path / "t.csv")
    found = model.inference(tmp_path / "t.csv").summary().statistics.deviance
    assert found == pytest.approx(model.summary().statistics.deviance)


def test_a_row_of_empty_cells_keeps_scores_in_step_and_a_blank_line_is_no_row():
    model = sx.logistic("sex ~ year + body_mass_g", PENGUINS)
    scored = model.predict(io.StringIO("year,body_mass_g\n2007,4000\n\n,\n2008,3000\n,\n\n"))
    assert scored["prediction"].is_null().to_list() == [False, True, False]


def test_new_dates_are_read_in_their_own_order():
    days = [f"{day}/01/2024" for day in range(8, 16)]
    model = sx.logistic("y ~ day", {"day": days, "y": [0, 0, 1, 0, 1, 1, 0, 1]})
    expected = model.predict({"day": ["2024-01-02", "2024-01-13"]})
    assert model.predict({"day": ["01/02/2024", "01/13/2024"]}).equals(expected)
    assert model.predict({"day": ["02/01/2024"]}).equals(expected[:1])


def test_the_training_table_is_known_again_with_its_columns_rearranged():
    model = sx.logistic("sex ~ .", PENGUINS)
    rearranged = PENGUINS[:, ::-1].rename(str.upper).with_columns(extra=pl.col("YEAR") % 2)
    robust = model.summary(errors="HC0").to_dict()
    assert model.summary(rearranged, errors="HC0").to_dict() == robust
