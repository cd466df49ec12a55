"""Tuning, evaluation, thresholds and comparison, on tables."""

import json

import numpy as np
import polars as pl
import pytest
from references import EXAMPLES, TEXTBOOK
from sklearn.metrics import confusion_matrix, roc_auc_score

import separatrix as sx
from separatrix.cli import main

PENGUINS = EXAMPLES / "penguins.csv"


def table(seed=0, n=200):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n))
    y = np.where(2 * a + b + random.logistic(size=n) > 0.5, "yes", "no")
    return pl.DataFrame({"y": y, "a": a, "b": 50 * b, "part": random.integers(0, 4, n)})


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    printed = capsys.readouterr()
    assert stop.value.code == 0, printed.err
    return printed.out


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


def test_cross_validation_repeats_the_tuning_and_the_threshold(tmp_path):
    data, options = table(), {"tune": True, "sensitivity": 0.9, "class_weight": {"yes": 2}}
    sx.svm("y ~ a + b", data, **options).save(tmp_path / "m.sx")
    expected = sum(
        sx.svm("y ~ a + b", data.filter(pl.col("part") != k), cv=5, **options)
        .evaluate(data.filter(part=k))
        .confusion
        for k in range(4)
    )
    found = sx.load(tmp_path / "m.sx").evaluate(data, cv="part")
    assert (found.basis, found.is_nested, found.threshold) == ("cross-validated", True, None)
    assert np.array_equal(found.confusion, expected)


def test_training_rows_are_recognised_in_any_order(tmp_path):
    sx.logistic("y ~ .", table()).save(tmp_path / "m.sx")
    model = sx.load(tmp_path / "m.sx")
    assert "Training error" in repr(model.evaluate(table().reverse()))
    found, said = model.evaluate(new := table(1)), model.predict(new)
    assert found.basis == "test"
    assert found.auc == pytest.approx(roc_auc_score(new["y"], said["probability"]))
    assert np.array_equal(found.confusion, confusion_matrix(new["y"], said["prediction"]))
    with pytest.raises(sx.DataError, match="data="):
        model.evaluate()


def test_rows_that_cannot_be_judged_are_counted():
    new = pl.DataFrame({"y": ["yes", "no", None, "maybe", "no"], "a": [1, -1, 0, 0, None]})
    found = sx.logistic("y ~ a", table()).evaluate(new)
    assert found.n == 2
    reasons = "missing value in a", "missing value in y", "unknown class 'maybe'"
    assert found.left_out == dict.fromkeys(reasons, 1)


def test_counts_are_judged_as_their_trials():
    counts = pl.DataFrame(
        {"x": [0, 1, 2, 3, 4, 5], "s": [0, 2, 3, 6, 8, 9], "f": [9, 7, 6, 3, 2, 0]}
    )
    trials = [(x, y) for x, s, f in counts.rows() for y in [1] * s + [0] * f]
    long = sx.logistic("y ~ x", pl.DataFrame(trials, ["x", "y"], orient="row")).evaluate()
    model = sx.logistic("cbind(s, f) ~ x", counts)
    found = model.evaluate(counts)
    assert (found.auc_low, found.log_loss) == pytest.approx((long.auc_low, long.log_loss))
    assert sx.logistic("cbind(s, f) ~ x", counts, tune=True).evaluate(cv=3).n == len(trials)


def test_groups_keep_copies_of_a_row_from_flattering_a_model():
    noise = table(n=80).with_columns(pl.col("y").shuffle(0), part=np.arange(80) * 7 % 80)
    model = sx.svm("y ~ a + b", copies := pl.concat([noise] * 3), gamma=50, C=100)
    assert model.evaluate(copies, cv=5).error < 0.1
    assert model.evaluate(copies, cv=5, groups="part").error > 0.3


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


def test_compare_finds_a_curved_boundary(tmp_path):
    data = table().with_columns(y=pl.col("a") ** 2 + (pl.col("b") / 50) ** 2 > 1.4)
    found = sx.compare("y ~ a + b", data, cv=3)
    assert found.winner in ("poly", "rbf")
    assert found.beats_baseline
    assert "logistic" not in found.tied
    gap = found["logistic"].metrics.error - found[found.winner].metrics.error
    assert found["logistic"].differences["error"].value == pytest.approx(gap)
    found.save(tmp_path / "best.sx")
    assert sx.load(tmp_path / "best.sx").estimator.kernel == found.winner


@pytest.mark.parametrize("seed", [0, 1])
def test_compare_reports_chance_on_shuffled_labels(seed):
    found = sx.compare("y ~ a + b", table(seed).with_columns(pl.col("y").shuffle(seed)), cv=3)
    assert not found.beats_baseline
    assert "within chance" in repr(found).replace("\n", " ")
    assert all(abs(one.metrics.auc - 0.5) < 0.13 for one in found.contenders)


def test_ten_rows_do_not_prove_a_model():
    assert not sx.compare("class ~ .", EXAMPLES / "separable_10.csv").beats_baseline


def test_the_commands_compare_and_evaluate(capsys, tmp_path):
    best, moved = tmp_path / "best.sx", tmp_path / "moved.sx"
    options = ["--models", "logistic,linear", "--cv", "3", "--json", "-o"]
    found = json.loads(run(capsys, "compare", PENGUINS, "sex ~ .", *options, best))
    assert [one["name"] for one in found["contenders"]] == ["logistic", "linear", "baseline"]
    assert "Training error" in run(capsys, "evaluate", best, PENGUINS)
    assert "Cross-validated error" in run(capsys, "evaluate", best, PENGUINS, "--cv", 3)
    run(capsys, "evaluate", best, PENGUINS, "--sensitivity", 0.99, "-o", moved)
    assert sx.load(moved).threshold < sx.load(best).threshold


def test_rows_that_made_the_model_are_never_called_a_test(tmp_path):
    own, new = table(), table(1)
    model = sx.logistic("y ~ a + b", own)
    assert model.evaluate(own[:150]).basis == "training"
    both = model.evaluate(pl.concat([new, own[:50]]))
    assert "Partly training error" in repr(both)
    chosen = model.with_threshold(sensitivity=0.9, data=own[:150]).record.threshold
    assert chosen.chosen_on == "10-fold cross-validation"
    assert sx.logistic("y ~ part", own).evaluate(new[:150]).basis == "test"  # Equal by chance.

    model.with_threshold(sensitivity=0.9, data=new).save(path := tmp_path / "m.sx")
    assert "Validation error" in repr(sx.load(path).evaluate(new.reverse()))
    assert sx.load(path).evaluate(table(2)).basis == "test"
    assert sx.load(path).evaluate(own, weights="part").basis == "training"
    sx.logistic("y ~ a", own, weights=np.arange(200) % 3).save(path)
    assert sx.load(path).evaluate(own).basis == "training"


def test_labels_may_change_case_but_not_meaning():
    model, new = sx.svm("y ~ a", table(), class_weight={"yes": 2}), table(1)
    shouted = new.with_columns(pl.col("y").str.to_uppercase())
    assert model.evaluate(shouted, cv=3).to_dict() == model.evaluate(new, cv=3).to_dict()
    coded = new.with_columns(y=(pl.col("y") == "yes").cast(int))
    with pytest.raises(sx.DataError, match=r"another way.*'2'"):
        sx.logistic("y ~ a", coded).evaluate(coded.with_columns(pl.col("y") + 1))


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


def test_a_new_threshold_is_never_saved_over_the_model_that_was_read(tmp_path, capsys):
    path = tmp_path / "sex.sx"
    sx.logistic("sex ~ body_mass_g", PENGUINS).save(path)
    before = path.read_bytes()
    with pytest.raises(SystemExit) as stopped:
        main(["evaluate", str(path), str(PENGUINS), "--threshold", "0.3", "-o", str(path)])
    assert stopped.value.code == 1
    assert "input" in capsys.readouterr().err
    assert path.read_bytes() == before
