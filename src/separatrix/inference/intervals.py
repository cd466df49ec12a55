"""Intervals in the data's own units: for coefficients by profiling, and for new rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

from separatrix.estimators.logistic_input import as_offset
from separatrix.estimators.probability import critical_value
from separatrix.formatting.table import Table
from separatrix.inference import profile
from separatrix.inference.covariance import Covariance
from separatrix.inference.design import Design
from separatrix.inference.likelihood import score_shift, softmax
from separatrix.inference.sample import Sample, limit_signs
from separatrix.inference.wald import interval_headings
from separatrix.linalg.arrays import Floats
from separatrix.linalg.storage import as_matrix


def profile_intervals(sample: Sample, level: float) -> Floats:
    """Lower and upper ends, shaped (2, equations, 1 + columns). NaN where there is no estimate."""
    likelihood, basis, root = sample.likelihood, sample.basis, sample.root
    floor = likelihood.value(sample.estimate) - critical_value(level) ** 2 / 2
    contrast, unit = basis.contrasts()
    contrasts = np.kron(np.eye(likelihood.equations), contrast)
    estimate = sample.coefficients[:, basis.positions].ravel()
    finite, ends = np.isfinite(estimate), np.tile(estimate, (2, 1))
    both_ways = np.vstack([-contrasts[finite], contrasts[finite]])
    found = profile.interval_ends(likelihood, sample.estimate, root, both_ways, floor)
    ends[:, finite] = found.reshape(2, -1) * [[-1], [1]]

    # An infinite estimate has one finite end, which the perfectly predicted rows decide.
    for place in np.flatnonzero(np.isinf(estimate)):
        sign, start = -np.sign(estimate[place]), np.zeros(len(estimate))
        end = profile.interval_end(
            replace(likelihood, signs=None), start, sign * contrasts[place], floor
        )
        ends[int(sign > 0), place] = sign * (np.inf if np.isnan(end) else end)

    intervals = np.full((2, *sample.coefficients.shape), np.nan)
    intervals[:, :, basis.positions] = ends.reshape(2, likelihood.equations, -1) / unit
    return intervals


def predicted_intervals(
    fitted: Any, X: Any, offset: Any, covariance: Covariance, classes: Sequence[str], level: float
) -> Table:
    """Needs only the estimator and the covariance, so it serves a model loaded from a file."""
    features = fitted._features(X, fitting=False)
    offset = as_offset(offset, features.shape[0], len(fitted.coef_))
    shift = score_shift(offset, limit_signs(fitted, features))
    design = covariance.basis.design(as_matrix(features))
    return _probability_intervals(design, shift, covariance, classes, level)


def _probability_intervals(
    design: Design,
    shift: Floats | None,
    covariance: Covariance,
    classes: Sequence[str],
    level: float,
) -> Table:
    """Wald intervals for each class's log-odds against the rest, turned into probabilities."""
    reach = critical_value(level)
    scores = design.scores(covariance.estimate.reshape(len(classes) - 1, -1))
    logs, variance = softmax(scores, shift)[1], design.score_covariances(covariance.root)
    shown = [1] if len(classes) == 2 else range(len(classes))
    link, error = np.empty((2, len(design), len(shown)))
    for place, k in enumerate(shown):
        others = np.delete(logs, k, axis=0)
        rest = others[0] if len(others) == 1 else logsumexp(others, axis=0)
        gradient = np.insert(-np.exp(others - rest), k, 1, axis=0)[1:]
        link[:, place] = logs[k] - rest
        error[:, place] = np.sqrt(np.einsum("ai,iab,bi->i", gradient, variance, gradient).clip(0))
    certain = np.abs(link) > 1e100  # Separation sends these to a limit that has no Wald interval.
    link[certain] *= np.inf
    error[certain] = np.nan
    link, error = link.ravel(), error.ravel()
    columns = {
        "probability": expit(link),
        "ci_low": expit(link - reach * error),
        "ci_high": expit(link + reach * error),
        "log_odds": link,
        "std_error": error,
    }
    return intervals_table(columns, classes, level)


def intervals_table(columns: dict[str, Any], classes: Sequence[str], level: float) -> Table:
    """Label values that are given for each row or, with many classes, for each class of each."""
    place = np.arange(len(columns["probability"]))
    if len(classes) == 2:
        title, labels = f"Probability of {classes[1]}", {"row": place}
    else:
        row, k = np.divmod(place, len(classes))
        title, labels = "Probability of each class", {"row": row, "class": np.array(classes)[k]}
    return Table(title, labels | columns, interval_headings(level))
