import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics as reference

from separatrix.selection.measures import MEASURES
from separatrix.selection.metrics import measure
from separatrix.selection.predictions import Predictions
from separatrix.selection.thresholds import Threshold


def binary(seed, n=80, weight=None):
    random = np.random.default_rng(seed)
    observed = np.r_[0, 0, 1, 1, random.integers(0, 2, n - 4)]
    scores = np.round(observed - 0.5 + random.normal(size=n), 1)  # With ties.
    weight = np.ones(n) if weight is None else weight
    return Predictions(observed, (scores >= 0) * 1, scores, True, weight)


def take(p, rows):
    return Predictions(p.observed[rows], p.predicted[rows], p.scores[rows], True, p.weight[rows])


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
    repeated = measure(take(binary(2), np.repeat(np.arange(80), counts)), "ab")
    for name in ("error_low", "auc", "auc_high", "log_loss"):
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name))
    assert weighted.calibration.observed == pytest.approx(repeated.calibration.observed)
    shares = measure(binary(2, weight=np.full(80, 1 / 80)), "ab")
    assert shares.auc_low == pytest.approx(measure(binary(2), "ab").auc_low)


def test_one_class_has_no_auc_and_still_gives_json():
    p = binary(3)
    found = measure(take(p, p.observed == 0), "ab").to_dict(curves=True)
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


def many(observed, scores):
    scores = np.array(scores, float)
    return Predictions(np.array(observed), scores.argmax(1), scores, True, np.ones(len(scores)))


def test_many_classes_are_ranked_where_probabilities_round_to_one():
    found = measure(many([0, 1, 1, 2], [[60, 0, 0], [50, 0, 0], [0, 1, 0], [0, 0, 1]]), "abc")
    assert found.by_class[0].auc == 1
    assert np.all(np.diff(found.curves["a"].threshold) < 0)


def test_means_over_classes_skip_those_that_the_rows_lack():
    p = many([0, 0, 0], [[1, 0, 0], [1, 0, 0], [0, 1, 0]])
    found = measure(p, "abc")
    assert np.isnan(found.specificity)
    assert found.f1 == MEASURES["f1"].of(p) == pytest.approx(0.8)


@given(st.integers(0, 10**6), st.integers(2, 40))
def test_folds_rank_their_own_rows_and_those_of_one_class_sit_out(seed, n_folds):
    p = binary(seed)
    folds = np.argsort(np.argsort(p.observed, kind="stable")) % n_folds
    is_pair = folds[p.observed == 1, None] == folds[p.observed == 0]
    wins = (np.sign(p.scores[p.observed == 1, None] - p.scores[p.observed == 0]) + 1) / 2
    ranked = is_pair.any(axis=1)
    expected = np.mean((wins * is_pair).sum(axis=1)[ranked] / is_pair.sum(axis=1)[ranked])
    found = measure(replace(p, folds=folds, scores=p.scores + 10 * folds), "ab")
    assert (found.auc, found.is_auc_pooled) == (pytest.approx(expected), False)


@given(st.integers(0, 10**6), st.sampled_from([80, 3000]))
def test_each_point_of_a_curve_is_what_its_threshold_gives(seed, n):
    p = binary(seed, n)
    p = replace(p, scores=p.scores + (n > 80) * np.random.default_rng(seed).random(n))
    curve = measure(p, "ab").curves["b"]
    is_called = p.values() >= curve.threshold[:, None]
    assert len(curve.threshold) <= 1000
    assert curve.sensitivity == pytest.approx(is_called[:, p.observed == 1].mean(axis=1))
    assert curve.error == pytest.approx((is_called != p.observed).mean(axis=1))


@given(st.integers(0, 10**6))
def test_calibration_bins_by_quantiles(seed):
    p = binary(seed, 200)
    cuts = np.sort(p.values())[19:-1:20]
    bins = np.unique(np.searchsorted(cuts, p.values()), return_inverse=True)[1]
    found = measure(p, "ab").calibration
    assert found.weight == pytest.approx(np.bincount(bins))
    assert found.observed == pytest.approx(np.bincount(bins, p.observed) / found.weight)
    assert found.predicted == pytest.approx(np.bincount(bins, p.values()) / found.weight)
