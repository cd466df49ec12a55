"""Probabilities for a pair of classes: a logistic curve through held-out scores (Platt, 1999)."""

import math

import numpy as np

from separatrix.estimators.svm_sample import Sample
from separatrix.estimators.svm_spaces import Effort, PairFit, Space
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.losses import Binomial
from separatrix.solvers import plain_newton
from separatrix.solvers.smooth import Stopping

FOLDS = 5
#: With this many held-out rows of each class, more folds would not change two parameters.
_ENOUGH_HELD_OUT = 1000
_FOLD_TOLERANCE = 0.02
#: Up to this many rows, full precision costs no more than that tolerance.
_TINY = 240
#: Where held-out scores say nothing, or point the wrong way, the curve still rises this much.
_LEAST_SLOPE = 1e-3
#: On the slope. It keeps the Hessian regular where all scores are equal.
_RIDGE = 1e-9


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
    pair = fit.pair
    rough = Effort(_FOLD_TOLERANCE, effort.max_steps, finishes_small=len(folds) <= _TINY)
    scores = fit.held_out_scores
    if scores is None:
        scores = space.all_held_out_scores(fit, folds, rough)
    if scores is None:
        scores = _fold_by_fold(space, fit, folds, rough)
    scored = np.flatnonzero(~np.isnan(scores))
    return _fit_curve(scores[scored], pair.sign[scored] > 0, frequency[scored], pair.weight[scored])


def _fold_by_fold(space: Space, fit: PairFit, folds: Ints, effort: Effort) -> Floats:
    """Held-out scores, with NaN in the folds that were not needed."""
    scores, is_positive = np.full(len(folds), np.nan), fit.pair.sign > 0
    for fold in range(FOLDS):
        kept, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if len(held_out) and 0 < np.count_nonzero(is_positive[kept]) < len(kept):
            scores[held_out] = space.held_out_scores(fit, kept, held_out, effort)
        else:  # A fit without a class's only row would mean nothing.
            scores[held_out] = fit.pair.sign[held_out] * fit.margins[held_out]
        if np.bincount(is_positive[folds <= fold], minlength=2).min() >= _ENOUGH_HELD_OUT:
            break
    return scores


def _fit_curve(
    scores: Floats, is_positive: Bools, frequency: Floats, weight: Floats
) -> tuple[float, float]:
    # Laplace's rule of succession keeps the slope finite when the scores separate the classes.
    counts = np.maximum(np.bincount(is_positive, frequency, 2), 1.0)
    target = np.where(is_positive, (counts[1] + 1) / (counts[1] + 2), 1 / (counts[0] + 2))
    weight = weight / weight.sum()
    mean, share = float(weight @ scores), float(weight @ target)
    spread = math.sqrt(weight @ (scores - mean) ** 2 + _RIDGE)
    flat = math.log(share / (weight @ (1 - target)))
    curve = plain_newton.minimise(
        (scores[:, None] - mean) / spread,
        Binomial(target, weight),
        np.array([0.0, _RIDGE / spread**2]),
        np.array([[flat, 0.0]]),
        Stopping(tol=1e-12, max_steps=200),
    )
    middle, slope = curve.coef[0, 0], float(curve.coef[0, 1] / spread)
    least = _LEAST_SLOPE / max(float(np.abs(scores).max()), 1.0)
    return (slope, float(middle - slope * mean)) if slope > least else (least, flat)
