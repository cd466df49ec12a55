"""`Model.evaluate`, on training rows, on other rows and by cross-validation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from judged_tables import table
from sklearn.metrics import confusion_matrix, roc_auc_score

import separatrix as sx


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


def test_a_useless_model_of_a_rare_class_ranks_at_chance():
    model = sx.svm("y ~ a", rare := table(n=40).with_columns(y=np.arange(40) < 7))
    flat = sx.logistic("y ~ 1", rare)
    assert flat.evaluate(cv=10).auc == 0.5
    assert not model.evaluate(cv=10).is_auc_pooled
    assert "understates" in repr(flat.evaluate(cv=40))


@pytest.mark.parametrize("shape", [(400, 3), (400, 30), (25_000, 3)], ids=str)
@pytest.mark.parametrize("frame", [dict, pl.DataFrame, lambda data: pd.DataFrame(data, copy=False)])
def test_a_model_keeps_its_rows_when_the_frame_is_changed(frame, shape):
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=shape[0]) for j in range(shape[1])}
    data["y"], weight = 1.0 * (data["x0"] > rng.logistic(size=shape[0])), 1 + rng.random(shape[0])
    model = sx.logistic("y ~ .", frame(data), weights=weight)
    before = str(model.evaluate()), str(model.summary(errors="HC0"))
    for values in *data.values(), weight:
        rng.shuffle(values)
    assert (str(model.evaluate()), str(model.summary(errors="HC0"))) == before
