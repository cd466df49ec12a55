"""A table to score, or a Series of weights, whose form differs from the training table's."""

import io

import numpy as np
import pandas as pd
import pytest

import separatrix as sx

SIZES = [12, 25, 31, 44, 50, 58, 63, 77]
OUTCOMES = [0, 0, 1, 0, 1, 0, 1, 1]


def fitted(cells, formula="y ~ x", **options):
    return sx.logistic(formula, {"x": cells, "y": OUTCOMES}, **options)


@pytest.mark.parametrize(
    ("form", "same", "other", "note"),
    [
        ("{}%", 0.5, 50, "needs a % sign"),
        ("{}%", "0.5", "50", "needs a % sign"),
        ("{}", "$50", "50%", "had no % sign"),
        ("${}", 50, "€50", "was in $"),
    ],
)
def test_a_number_in_another_unit_gets_a_note(form, same, other, note, tmp_path):
    fitted([form.format(size) for size in SIZES]).save(tmp_path / "model.sx")
    model = sx.load(tmp_path / "model.sx")
    expected = model.predict({"x": [form.format(50)]})
    assert expected["probability"][0] == pytest.approx(fitted(SIZES).predict({"x": [50]})[0, 1])
    assert model.predict({"x": [same]}).equals(expected)
    assert note in model.predict({"x": [other]})["note"][0]


def test_points_are_doubted_where_the_training_table_had_decimal_commas():
    model = fitted([f"{size}.000" for size in SIZES], decimal=",")
    with pytest.raises(sx.DataError, match="ambiguous"):
        model.predict(io.StringIO("x\n50.000\n"))
    assert model.predict(io.StringIO("x\n50000.0\n")).equals(model.predict({"x": [50_000]}))


def test_codes_are_known_again_after_a_spreadsheet_has_retyped_them():
    model = fitted(["02134"] * 4 + ["10001"] * 4, "y ~ C(x)")
    scored = model.predict({"x": ["2134", "10001.0", "2135"]})
    assert scored["probability"].to_list() == pytest.approx([0.25, 0.75, None])


def test_kept_columns_of_pandas_keep_their_types():
    new = pd.DataFrame(
        {
            "x": [1, 2],
            "kind": pd.Categorical([3, 4]),
            "when": pd.Timestamp("2024-01-01", tz="Europe/Oslo"),
            "key": pd.array([2**63 + 5, None], "UInt64"),
        },
        index=["a", "a"],
    )
    scored = fitted(SIZES).predict(new, keep=list(new.columns))
    pd.testing.assert_frame_equal(scored[new.columns], new)


def test_a_series_in_another_order_is_refused():
    shuffled = pd.DataFrame({"x": SIZES, "y": OUTCOMES})[::-1]
    weights = pd.Series(np.arange(1, 9))
    with pytest.raises(sx.DataError, match="another order"):
        sx.logistic("y ~ x", shuffled, weights=weights)
    model = sx.logistic("y ~ x", shuffled, weights=weights.loc[shuffled.index])
    assert model.estimator.coef_ == pytest.approx(fitted(SIZES, weights=weights).estimator.coef_)
    with pytest.raises(sx.DataError, match="another order"):
        model.summary(clusters=weights % 3)


def test_clusters_say_that_a_stream_cannot_be_read_again():
    text = pd.DataFrame({"x": SIZES, "y": OUTCOMES, "g": list("aabbccdd")}).to_csv(index=False)
    with pytest.raises(sx.DataError, match="read only once"):
        sx.logistic("y ~ x", io.StringIO(text)).summary(clusters="g")


def test_a_model_never_takes_the_name_of_a_table(tmp_path):
    (tmp_path / "test.csv").write_text("x\n1\n")
    with pytest.raises(sx.DataError, match="named like a table"):
        fitted(SIZES).save(tmp_path / "test.csv")
    assert (tmp_path / "test.csv").read_text() == "x\n1\n"


def test_clusters_never_come_from_a_table_that_was_changed_after_the_fit(tmp_path):
    frame = pd.DataFrame({"x": np.array(SIZES, float), "y": OUTCOMES, "g": list("aaabbccd")})
    frame.to_csv(tmp_path / "table.csv")
    of_frame, of_file = (sx.logistic("y ~ x", data) for data in (frame, tmp_path / "table.csv"))
    expected = of_file.summary(clusters="g").to_dict()
    frame.loc[0, "x"] = 500.0
    frame["g"] = list("abababab")
    frame.to_csv(tmp_path / "table.csv")
    assert of_frame.summary(clusters="g").to_dict() == expected
    with pytest.raises(sx.DataError, match="has changed since the fit"):
        of_file.summary(clusters="g")
