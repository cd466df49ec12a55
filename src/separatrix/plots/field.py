"""A fit's answer over a line or a grid, in the form that contours need.

Votes and winners jump from one cell to the next, and their contours would be staircases. So each
point gets its winner's lead over the closest rival, which falls smoothly to zero at a boundary.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from separatrix.estimators import validation
from separatrix.estimators.logistic import LogisticRegression
from separatrix.estimators.svm_base import PairwiseSVM
from separatrix.linalg.arrays import Floats, Ints
from separatrix.plots import radial_grid
from separatrix.plots.view import Feature, Rows, View

_TINY, _FAR = 1e-12, 1e6
_FEW_VALUES = 5


@dataclass(frozen=True)
class Field:
    #: The class predicted at each point, or -1 where the formula has no value.
    winner: Ints
    #: Positive, or NaN where there is no winner.
    lead: Floats

    def towards(self, code: int) -> Floats:
        """Positive just where this class is predicted."""
        return np.where(self.winner == code, self.lead, -self.lead)


@dataclass(frozen=True)
class Rule:
    """How a fit's scores become classes."""

    #: Whether scores are log-odds or log-probabilities.
    is_probability: bool
    #: With two classes, the probability or score at which the second takes over, and its score.
    threshold: float
    cut: float
    #: The scores at the edges of the margin, if there is one.
    margins: tuple[float, ...]


def rule_of(view: View, threshold: float | None = None) -> Rule:
    estimator, is_binary = view.estimator, len(view.classes) == 2
    calibration = getattr(estimator, "calibration_", None)
    is_probability = isinstance(estimator, LogisticRegression) or calibration is not None
    is_probability |= not hasattr(estimator, "decision_function")
    if threshold is not None and not is_binary:
        raise ValueError("threshold applies to a fit of two classes.")
    own = getattr(estimator, "threshold", 0.5 if is_probability else 0.0)
    threshold = next(each for each in (threshold, view.threshold, own) if each is not None)
    ends = (0, 1) if is_probability else (-_FAR, _FAR)
    validation.check_number("threshold", threshold, *ends, ends="[]")
    margins: tuple[float, ...] = ()
    # Another library's SVM has multipliers, and does not state its margin.
    width = getattr(estimator, "margin_", 1.0 if hasattr(estimator, "dual_coef_") else None)
    if width is not None and np.isfinite(width).any():
        if is_binary:
            slope, shift = (1, 0) if calibration is None else calibration[0]
            margins = tuple(sorted({shift - slope, shift + slope}))
        elif calibration is None and isinstance(estimator, PairwiseSVM):
            margins = (1.0,)
    cut = float(np.clip(special.logit(threshold), -_FAR, _FAR)) if is_probability else threshold
    return Rule(is_probability, threshold, cut, margins)


def scores(view: View, rows: Rows) -> Floats:
    """One for each row with two classes, and otherwise one for each row and class."""
    estimator, X = view.estimator, view.named(rows.X)
    if rows.offset is not None:
        return estimator.decision_function(X, offset=rows.offset)
    if isinstance(estimator, PairwiseSVM):
        return estimator._scores(X, estimator._class_scores)
    if getattr(estimator, "decision_function_shape", "") == "ovo" and len(view.classes) > 2:
        raise ValueError("Figures need a score for each class. Use decision_function_shape='ovr'.")
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(X)
    logs = np.log(np.maximum(estimator.predict_proba(X), _TINY))
    return logs[:, 1] - logs[:, 0] if len(view.classes) == 2 else logs


def scores_at(view: View, settings: Mapping[str, Any], count: int) -> Floats:
    many = len(view.classes)
    found = np.full(count if many == 2 else (count, many), np.nan)
    for places, rows in view.pieces(settings, count):
        found[places] = scores(view, rows)
    return found


def field_at(view: View, rule: Rule, settings: Mapping[str, Any], count: int) -> Field:
    if len(view.classes) == 2:
        return of_two(scores_at(view, settings, count), rule)
    found, fit = np.tile([-1.0, np.nan], (count, 1)), view.estimator
    for places, rows in view.pieces(settings, count):
        if isinstance(fit, PairwiseSVM):
            found[places] = fit._scores(view.named(rows.X), lambda pairs: _by_pairs(fit, pairs))
        else:
            found[places] = _by_scores(scores(view, rows))
    return _of_many(found)


def field_over(
    view: View, rule: Rule, held: Mapping[str, float], ticks: Mapping[str, Floats]
) -> Field:
    """The field on the grid of two features' `ticks`, with a row for each of the second's."""
    across, up = ticks.values()
    if (pairs := radial_grid.pair_scores(view, held, ticks)) is None:
        mesh = dict(zip(ticks, (part.ravel() for part in np.meshgrid(across, up)), strict=True))
        flat = field_at(view, rule, {**held, **mesh}, len(across) * len(up))
    elif len(view.classes) == 2:
        flat = of_two(pairs[0], rule)
    else:
        parts = np.array_split(pairs, len(up) // 16 + 1, axis=1)
        flat = _of_many(np.vstack([_by_pairs(view.estimator, part) for part in parts]))
    return Field(flat.winner.reshape(len(up), -1), flat.lead.reshape(len(up), -1))


def _of_many(found: Floats) -> Field:
    return Field(found[:, 0].astype(np.intp), np.maximum(found[:, 1], _TINY))


def _by_scores(each: Floats) -> Floats:
    second, first = np.partition(each, -2, axis=1)[:, -2:].T
    return np.column_stack([each.argmax(axis=1), first - second])


def of_two(score: Floats, rule: Rule) -> Field:
    is_event = score >= rule.cut if rule.is_probability else score > rule.cut
    lead = np.maximum(np.abs(score - rule.cut), _TINY)
    return Field(np.where(np.isnan(score), -1, is_event), lead)


def _by_pairs(fit: PairwiseSVM, pair_scores: Floats) -> Floats:
    """The winner by votes, and its score in its closest duel, which is 1 at the margin."""
    each, n_classes = fit._class_scores(pair_scores), len(fit.classes_)
    if fit.calibration_ is not None:
        return _by_scores(each)
    winner = each.argmax(axis=1)
    first, second = np.triu_indices(n_classes, 1)
    duels = np.zeros((n_classes, n_classes), np.intp)
    duels[first, second] = duels[second, first] = np.arange(len(first))
    rivals = np.arange(n_classes)[:, None]
    own = np.take_along_axis(pair_scores, duels[winner].T, axis=0) * np.sign(rivals - winner)
    closest = np.where(rivals == winner, np.inf, own).min(axis=0)
    return np.column_stack([winner, np.maximum(closest, 1e-3 * np.abs(closest))])


def by_influence(view: View, numeric: bool = True) -> list[Feature]:
    """Features from the one that moves the score most. With `numeric`, those fit for an axis."""
    features = [f for f in map(view.feature, view.shortlist()) if f.levels is None or not numeric]
    if view.estimator is None or len(features) < 2:
        return features
    ranks = {}
    for feature in features:
        probes = np.quantile(feature.values, np.linspace(0.02, 0.98, 9), method="lower")
        probes = probes if np.ptp(probes) else np.array([min(feature.values), max(feature.values)])
        found = scores_at(view, {feature.name: probes}, len(probes))
        swing = np.nan_to_num(np.ptp(found.clip(-30, 30), axis=0)).sum()
        is_coarse = numeric and len(np.unique(feature.values[:5000])) <= _FEW_VALUES
        ranks[feature.name] = (is_coarse, -swing)
    return sorted(features, key=lambda feature: ranks[feature.name])


def span(values: Sequence[Floats], room: float = 0.06) -> tuple[float, float]:
    """The range of the values, with some room at each end."""
    low, high = min(float(v.min()) for v in values), max(float(v.max()) for v in values)
    room *= (high - low) or 10 * max(abs(low), 1)
    return low - room, high + room
