"""Tuning and the choice of a threshold, on tables."""

import json

import numpy as np
import polars as pl
import pytest
from judged_tables import PENGUINS, run, table
from references import EXAMPLES, TEXTBOOK

import separatrix as sx
from separatrix.cli import main


def test_the_textbooks_search_from_the_command_line(capsys):
    case = TEXTBOOK["tune"]["linear"]
    options = ["--kernel", "linear", "--grid", "C=1000:0.01:50", "--cv", "fold", "--json"]
    found = json.loads(
        run(capsys, "fit", EXAMPLES / case["data"], "class ~ . - tune_order", *options)
    )
    means = [candidate["mean"] for candidate in found["tuning"]["candidates"]]
    assert means == pytest.approx(case["table"]["error_at_optimum"])
    assert (found["C"], len(found["coefficients"])) == (1000, 3)


@pytest.mark.parametrize("fit", [sx.logistic, sx.svm])
def test_each_fold_learns_from_its_own_rows_alone(fit):
    data = table().with_columns(b=pl.when(pl.col("a") < 1).then(pl.col("b") + 90 * pl.col("part")))
    options = {"missing": "impute", **({"gamma": "scale"} if fit is sx.svm else {})}
    model = fit("y ~ .", data, tune={"C": [0.01, 0.1, 5]}, cv="part", scoring="auc", **options)
    assert model.encoding.names == ["a", "b"]
    parts = [(data.filter(pl.col("part") != k), data.filter(part=k)) for k in range(4)]
    for candidate, found in zip(model.tuning.candidates, model.tuning.by_fold, strict=True):
        alone = [
            fit("y ~ a + b", kept, **candidate, **options).evaluate(out) for kept, out in parts
        ]
        assert sorted(found) == pytest.approx(sorted(one.auc for one in alone))


@pytest.mark.parametrize(("fit", "column"), [(sx.logistic, "probability"), (sx.svm, "score")])
def test_a_threshold_is_saved_and_used(fit, column, tmp_path):
    plain, new = fit("y ~ .", table()), table(1)
    plain.with_threshold(sensitivity=0.95, data=new).save(tmp_path / "m.sx")
    model = sx.load(tmp_path / "m.sx")
    said = model.predict(new)
    assert ((said["prediction"] == "yes") == (said[column] >= model.threshold)).all()
    assert model.evaluate(new).sensitivity >= 0.95 > plain.evaluate(new).sensitivity
    assert model.record.training_error == pytest.approx(model.evaluate(table()).error)


def test_costs_give_the_bayes_threshold_and_keep_the_summary(tmp_path):
    assert sx.logistic("y ~ .", table(), costs={"false_negative": 4}).estimator.threshold == 0.2
    sx.logistic("y ~ .", table()).save(tmp_path / "m.sx")
    moved = sx.load(tmp_path / "m.sx").with_threshold(costs=(3, 1))
    assert moved.threshold == 0.75
    assert "training rows, at a threshold of 0.5" in repr(moved)
    assert moved.summary(table(), errors="HC0").to_dict()["n_used"] == 200


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (sx.logistic, {"tune": True, "C": 1}, "nothing left"),
        (sx.logistic, {"tune": {"gamma": [1]}}, "not 'gamma'"),
        (sx.logistic, {"cv": 5}, "tune=True"),
        (sx.logistic, {"threshold": 50}, "threshold must be"),
        (sx.logistic, {"threshold": 0.2, "sensitivity": 0.9}, "Give one"),
        (sx.svm, {"tune": {"C": [0]}}, "C must be"),
        (sx.svm, {"tune": True, "scoring": "log_loss"}, "probability=True"),
        (sx.svm, {"tune": True, "cv": 500}, "only 200"),
        (sx.svm, {"tune": True, "cv": "y"}, "only one class"),
    ],
)
def test_mistakes_are_named(fit, options, message):
    with pytest.raises(ValueError, match=message):
        fit("y ~ a + b", table(), **options)


def test_default_folds_each_hold_the_rare_class_where_the_measure_needs_it():
    rare = table().with_columns(y=np.arange(200) < 4)
    assert sx.svm("y ~ a", rare, tune={"C": [1, 2]}, scoring="auc").tuning.n_folds == 4
    assert not sx.compare("y ~ a", rare, models="linear", scoring="auc").failures


def test_a_class_weight_may_name_a_class_that_a_fold_lacks():
    data = table().with_columns(y=np.where(np.arange(200) == 0, "rare", table()["y"]))
    with pytest.warns(UserWarning, match="'rare'"):
        model = sx.svm("C(y) ~ a", data, tune={"C": [1, 2]}, class_weight={"rare": 3})
    assert np.isfinite(model.tuning.mean).all()


@pytest.mark.parametrize("role", ["cv", "groups"])
@pytest.mark.parametrize(
    "labels",
    [[None, "a"] * 100, [np.nan, 1, 2, 3] * 50, [(np.arange(150), np.arange(150, 200))] * 2],
)
def test_folds_and_groups_need_a_label_for_each_row(role, labels):
    with pytest.raises(sx.DataError, match=role):
        sx.logistic("y ~ a", table(), tune=True, **{role: labels})


def test_labels_of_folds_go_in_the_order_of_a_column_and_may_not_mix_kinds():
    data, labels = table(), ["c", "a", "d", "b"] * 50
    by_column = sx.logistic(
        "y ~ a", data.with_columns(part=pl.Series(labels)), tune=True, cv="part"
    )
    by_labels = sx.logistic("y ~ a", data, tune=True, cv=labels)
    assert by_labels.tuning.to_dict() == by_column.tuning.to_dict()
    with pytest.raises(sx.DataError, match="cv mixes kinds"):
        sx.logistic("y ~ a", data, tune=True, cv=["a", 1] * 100)


def test_a_new_threshold_is_never_saved_over_the_model_that_was_read(tmp_path, capsys):
    path = tmp_path / "sex.sx"
    sx.logistic("sex ~ body_mass_g", PENGUINS).save(path)
    before = path.read_bytes()
    with pytest.raises(SystemExit) as stopped:
        main(["evaluate", str(path), str(PENGUINS), "--threshold", "0.3", "-o", str(path)])
    assert stopped.value.code == 1
    assert "input" in capsys.readouterr().err
    assert path.read_bytes() == before


def test_the_simplest_candidate_may_be_chosen_beside_an_infinite_cost():
    model = sx.logistic("y ~ a + b", table(), tune={"C": [np.inf, 10, 100]}, tune_rule="one_se")
    assert model.tuning.best_parameters == {"C": 10}
