"""Probabilities for a pair of classes: a logistic curve through held-out scores (Platt, 1999)."""

import math

import numpy as np

from separatrix.estimators.logistic import LogisticRegression
from separatrix.estimators.svm_sample import Sample
from separatrix.estimators.svm_spaces import Effort, PairFit, Space
from separatrix.linalg.arrays import Floats, Ints

FOLDS = 5
#: With this many held-out rows of each class, more folds would not change two parameters.
_ENOUGH_HELD_OUT = 1000
_FOLD_TOLERANCE = 0.02
#: Up to this many rows, full precision costs no more than that tolerance.
_TINY = 240
#: Where held-out scores say nothing, or point the wrong way, the curve still rises this much.
_LEAST_SLOPE = 1e-3


def assign_folds(sample: Sample, rng: np.random.RandomState) -> Ints:
    """Deal each class's members into folds, in a way that does not depend on the rows' order."""
    ranks = np.empty(len(sample.rows), np.intp)
    ranks[np.lexsort((sample.codes, sample.keys))] = rng.permutation(len(ranks))
    folds = np.empty_like(ranks)
    folds[np.lexsort((ranks, sample.codes))] = np.arange(len(ranks)) % FOLDS
    return folds


def calibrate(
    space: Space, fit: PairFit, folds: Ints, frequency: Floats, effort: Effort
) -> tuple[float, float]:
    """Return the slope, which is positive, and the offset that turn a score into log-odds."""
    pair, is_positive = fit.pair, fit.pair.sign > 0
    # A fit without a class's only row would mean nothing, so that row keeps its training score.
    scores, is_scored = pair.sign * fit.margins, np.zeros(len(folds), bool)
    is_tiny = len(folds) <= _TINY
    rough = Effort(max(effort.tol, _FOLD_TOLERANCE), effort.max_steps, finishes_small=is_tiny)
    for fold in range(FOLDS):
        is_held_out = folds == fold
        kept, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        if len(held_out) and 0 < np.count_nonzero(is_positive[kept]) < len(kept):
            scores[held_out] = space.held_out_scores(fit, kept, held_out, rough)
        is_scored |= is_held_out
        if np.bincount(is_positive[is_scored], minlength=2).min() >= _ENOUGH_HELD_OUT:
            break
    return _fit_curve(
        *(values[is_scored] for values in (scores, is_positive, frequency, pair.weight))
    )


def _fit_curve(
    scores: Floats, is_positive: Ints, frequency: Floats, weight: Floats
) -> tuple[float, float]:
    # Laplace's rule of succession keeps the slope finite when the scores separate the classes.
    counts = np.maximum(np.bincount(is_positive, frequency, 2), 1.0)
    target = np.where(is_positive, (counts[1] + 1) / (counts[1] + 2), 1 / (counts[0] + 2))
    slope = offset = 0.0
    if np.ptp(scores) > 0:
        curve = LogisticRegression(C=math.inf).fit(
            np.tile(scores, 2)[:, None],
            np.repeat([1, 0], len(scores)),
            sample_weight=np.concatenate([weight * target, weight * (1 - target)]),
        )
        slope, offset = curve.coef_.item(), curve.intercept_.item()
    if slope > _LEAST_SLOPE / max(np.abs(scores).max(), 1.0):
        return slope, offset
    prior = (weight @ target) / (weight @ (1 - target))
    return _LEAST_SLOPE / max(np.abs(scores).max(), 1.0), math.log(prior)
