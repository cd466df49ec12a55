import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics as reference

from separatrix.selection.metrics import measure
from separatrix.selection.predictions import Predictions
from separatrix.selection.thresholds import Threshold


def binary(seed, n=80, weight=None):
    random = np.random.default_rng(seed)
    observed = np.r_[0, 0, 1, 1, random.integers(0, 2, n - 4)]
    scores = np.round(observed - 0.5 + random.normal(size=n), 1)  # With ties.
    weight = np.ones(n) if weight is None else weight
    return Predictions(observed, (scores >= 0) * 1, scores, True, weight)


@given(st.integers(0, 10**6))
def test_two_classes_match_scikit_learn(seed):
    p = binary(seed, weight=np.random.default_rng(seed).uniform(0.1, 3, 80))
    found, y, w = measure(p, "ab"), p.observed, {"sample_weight": p.weight}
    assert found.confusion == pytest.approx(reference.confusion_matrix(y, p.predicted, **w))
    for ours, theirs in (
        (1 - found.error, reference.accuracy_score(y, p.predicted, **w)),
        (found.sensitivity, reference.recall_score(y, p.predicted, **w)),
        (found.specificity, reference.recall_score(y, p.predicted, pos_label=0, **w)),
        (found.precision, reference.precision_score(y, p.predicted, **w)),
        (found.f1, reference.f1_score(y, p.predicted, **w)),
        (found.auc, reference.roc_auc_score(y, p.scores, **w)),
        (found.log_loss, reference.log_loss(y, special.expit(p.scores), **w)),
        (found.brier, reference.brier_score_loss(y, special.expit(p.scores), **w)),
    ):
        assert ours == pytest.approx(theirs)
    curve = found.curves["b"]
    assert np.trapezoid(curve.sensitivity, 1 - curve.specificity) == pytest.approx(found.auc)


def test_many_classes_match_scikit_learn():
    random = np.random.default_rng(0)
    y = random.integers(0, 4, 200)
    scores = random.normal(size=(200, 4)) + np.eye(4)[y]
    chances, predicted = special.softmax(scores, axis=1), scores.argmax(axis=1)
    found = measure(Predictions(y, predicted, scores, True, np.ones(200)), "abcd")
    assert found.auc == pytest.approx(reference.roc_auc_score(y, chances, multi_class="ovr"))
    assert found.f1 == pytest.approx(reference.f1_score(y, predicted, average="macro"))
    assert found.log_loss == pytest.approx(reference.log_loss(y, chances))
    assert found.brier == pytest.approx(reference.brier_score_loss(y, chances))


def test_intervals_follow_their_definitions():
    p = binary(1)
    found = measure(p, "ab", level=0.9)
    wins = (np.sign(p.scores[p.observed == 1, None] - p.scores[p.observed == 0]) + 1) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    delong = stats.norm.interval(0.9, wins.mean(), np.sqrt(variance))
    assert (found.auc_low, found.auc_high) == pytest.approx(delong)
    wilson = stats.binomtest(round(80 * found.error), 80).proportion_ci(0.9, "wilson")
    assert (found.error_low, found.error_high) == pytest.approx(wilson)


def test_a_whole_weight_is_a_repeated_row_and_shares_have_no_units():
    counts = np.random.default_rng(2).integers(1, 4, 80)
    weighted = measure(binary(2, weight=counts * 1.0), "ab")
    repeated = measure(binary(2).take(np.repeat(np.arange(80), counts)), "ab")
    for name in ("error_low", "auc", "auc_high", "log_loss"):
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name))
    assert weighted.calibration.observed == pytest.approx(repeated.calibration.observed)
    shares = measure(binary(2, weight=np.full(80, 1 / 80)), "ab")
    assert shares.auc_low == pytest.approx(measure(binary(2), "ab").auc_low)


def test_one_class_has_no_auc_and_still_gives_json():
    p = binary(3)
    found = measure(p.take(p.observed == 0), "ab").to_dict(curves=True)
    assert (found["auc"], found["sensitivity"]) == (None, None)
    json.dumps(found, allow_nan=False)


@given(st.integers(0, 10**6), st.floats(0.01, 1))
def test_a_target_sensitivity_gets_the_highest_threshold_that_reaches_it(seed, target):
    p = binary(seed)
    chosen, events = (
        Threshold.asked(None, None, target).from_scores(p, ""),
        p.values()[p.observed == 1],
    )
    assert np.mean(events >= chosen.value) == pytest.approx(chosen.sensitivity)
    assert chosen.sensitivity >= target - 1e-9
    assert np.mean(events > events[events >= chosen.value].min()) < target


@given(st.integers(0, 10**6), st.floats(0.05, 20))
def test_costs_on_scores_get_the_cheapest_threshold(seed, miss):
    p = binary(seed)

    def cost(cut):
        return np.where(p.observed, miss * (p.values() < cut), p.values() >= cut).sum()

    chosen = Threshold.asked(None, (1, miss)).from_scores(p, "")
    assert cost(chosen.value) == pytest.approx(min(map(cost, [*p.values(), 2])))
