"""Tests, effects, influence and intervals for formula models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import separatrix as sx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def table():
    random, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 70, n).astype(float),
            "dose": random.lognormal(0, 2, n),
            "city": random.choice(["a", "b", "c"], n),
            "smokes": random.integers(0, 2, n),
            "grade": random.integers(1, 4, n),
            "clinic": random.choice(list("pqrstuvw"), n),
            "w": random.integers(1, 4, n),
            "kind": random.choice(["x", "y", "z"], n),
        }
    )
    scores = (frame.age - 45) / 20 * (frame.city == "b") + np.log(frame.dose) / 3 + frame.smokes
    return frame.assign(y=(random.random(n) < expit(scores)).astype(int))


def mean_probability(model, table, **changes):
    scored = model.predict(table.assign(**changes)).filter(like="probability")
    return np.average(scored.to_numpy(float), axis=0, weights=table.w)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ age + dose + city + smokes + C(grade, ref=2)",
        "y ~ 0 + city + age * smokes + log(dose) + C(grade, ref=2):age + offset(age / 50)",
        "y ~ poly(age, 2) * city + I(age^3) + log(dose):smokes + C(grade, ref=2)",
        "kind ~ age * city + sqrt(dose) + smokes + C(grade, ref=2)",
    ],
)
def test_marginal_effects_are_changes_in_mean_predictions(table, formula):
    model = sx.logistic(formula, table, weights="w")

    def change(name, before, after):
        means = [mean_probability(model, table, **{name: value}) for value in (before, after)]
        return means[1] - means[0]

    scored = [
        model.predict(table.assign(dose=table.dose * f)).filter(like="probability")
        for f in (0.9999, 1.0001)
    ]
    dose = (scored[1] - scored[0]).to_numpy(float) / (2e-4 * table.dose.to_numpy()[:, None])
    expected = {
        ("age", "slope"): change("age", table.age - 1e-3, table.age + 1e-3) / 2e-3,
        ("dose", "slope"): np.average(dose, axis=0, weights=table.w),
        ("city", "a to b"): change("city", "a", "b"),
        ("city", "a to c"): change("city", "a", "c"),
        ("smokes", "0 to 1"): change("smokes", 0, 1),
        ("grade", "2 to 1"): change("grade", 2, 1),
        ("grade", "2 to 3"): change("grade", 2, 3),
    }
    found = model.marginal_effects()
    assert set(zip(found["term"], found["change"], strict=True)) == set(expected)
    for (term, step), value in expected.items():
        rows = (found["term"] == term) & (found["change"] == step)
        assert_allclose(found["estimate"][rows], value, rtol=2e-6, atol=1e-10)


def test_errors_of_effects_do_not_depend_on_how_the_model_is_written(table):
    plain = sx.logistic("y ~ age + city + smokes", table).marginal_effects(errors="HC1")
    other = sx.logistic("y ~ 0 + city + I(age * 60 + 1700000000) + I(1 - smokes)", table)
    found = other.marginal_effects(errors="HC1")
    assert_allclose(np.sort(found["z"]), np.sort(plain["z"]), rtol=1e-4)
    theirs = smf.logit("y ~ age + city + smokes", table).fit(disp=0, cov_type="HC0").get_margeff()
    ours = sx.logistic("y ~ age + city + smokes", table).marginal_effects(errors="HC0")
    assert ours["std_error"][0] == pytest.approx(theirs.margeff_se[2], rel=1e-6)


@pytest.mark.parametrize("formula", ["y ~ I(age > 40)", "y ~ I((age > 40) * age)"])
def test_a_step_gets_the_change_for_one_unit(table, formula):
    model = sx.logistic(formula, table, weights="w")
    found = model.marginal_effects()
    expected = mean_probability(model, table, age=table.age + 1) - mean_probability(model, table)
    assert list(found["change"]) == ["+1"]
    assert_allclose(found["estimate"], expected)


def test_effects_that_rest_on_a_separated_cell_are_left_out(table):
    table.loc[(table.city == "c") & (table.smokes == 1), "y"] = 1
    found = sx.logistic("y ~ city * smokes + age", table).marginal_effects()
    missing = [(r["term"], r["change"]) for r in found.to_dicts() if r["estimate"] is None]
    assert missing == [("city", "a to c"), ("smokes", "0 to 1")]


def test_term_tests_respect_marginality_and_match_nested_fits(table):
    table = table.rename(columns={"dose": "age:city"})
    full = sx.logistic("y ~ age * city + `age:city`:smokes", table)
    tests = full.term_tests()
    assert len(tests) == 2
    smaller = sx.logistic("y ~ age + city + `age:city`:smokes", table)
    assert full.lr_test(smaller)["lr"][1] == pytest.approx(tests["lr"][0])
    assert len(sx.logistic("y ~ 1", table).term_tests()) == 0


def test_rows_are_numbered_as_in_the_table(table):
    table.loc[[0, 5], "age"] = np.nan
    model = sx.logistic("y ~ age + city", table)
    rows = model.influence()
    assert list(rows["row"][:5]) == [1, 2, 3, 4, 6]
    assert_allclose(rows["probability"], model.predict(table).probability.dropna())


def test_a_loaded_model_needs_its_table_for_all_but_intervals(table, tmp_path):
    model = sx.logistic("y ~ age * city + offset(smokes)", table)
    model.save(tmp_path / "m.sx")
    loaded = sx.load(tmp_path / "m.sx")
    for name in ("term_tests", "marginal_effects", "influence", "vif"):
        with pytest.raises(sx.DataError, match="data="):
            getattr(loaded, name)()
        assert str(getattr(loaded, name)(data=table)) == str(getattr(model, name)())

    new = table[:3].assign(city=["a", "nowhere", "b"])
    found = loaded.predict_intervals(new, level=0.9)
    result = smf.logit("y ~ age * city", table, offset=table.smokes).fit(disp=0)
    known = new.iloc[[0, 2]]
    theirs = result.get_prediction(known, offset=known.smokes.to_numpy()).conf_int(alpha=0.1)
    assert_allclose(np.column_stack([found["ci_low"], found["ci_high"]])[[0, 2]], theirs, 1e-6)
    assert found.to_dicts()[1]["probability"] is None
    assert "unseen category" in found["note"][1]


def test_clusters_may_name_a_column(table):
    table.loc[3, "age"] = np.nan
    model = sx.logistic("kind ~ age + city", table)
    named, given = (model.marginal_effects(clusters=c) for c in ("clinic", table.clinic.to_numpy()))
    assert_allclose(named["std_error"], given["std_error"])
    found = model.inference().predict_intervals(table[:2], clusters="clinic")
    assert list(found["class"]) == ["x", "y", "z"] * 2
    assert not np.allclose(found["ci_low"], model.predict_intervals(table[:2])["ci_low"])


def test_text_classes_keep_their_own_weights_in_the_summary():
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    codes = np.digitize(x + random.logistic(size=200), [-1, 1])
    named = sx.logistic(
        "y ~ x", {"x": x, "y": np.array(list("abc"))[codes]}, class_weight={"a": 3, "c": 0.5}
    )
    direct = sx.LogisticRegression(np.inf, class_weight={0: 3, 2: 0.5}).fit(x[:, None], codes)
    expected = sx.summary(direct, x[:, None], codes).coefficients["std_error"]
    assert named.summary().coefficients["std_error"] == pytest.approx(expected, rel=1e-6)
    assert named.estimator.classes_.tolist() == ["a", "b", "c"]
    assert named.estimator.class_weight == {"a": 3, "c": 0.5}
