"""Intervals in the data's own units: for coefficients by profiling, and for new rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.estimators.logistic_input import as_offset
from separatrix.inference import effects, profile
from separatrix.inference.covariance import Covariance
from separatrix.inference.likelihood import score_shift
from separatrix.inference.sample import Sample, limit_signs
from separatrix.inference.table import Table
from separatrix.linalg.arrays import Floats
from separatrix.linalg.storage import as_matrix


def profile_intervals(sample: Sample, level: float) -> Floats:
    """Lower and upper ends, shaped (2, equations, 1 + columns). NaN where there is no estimate."""
    likelihood, basis, root = sample.likelihood, sample.basis, sample.root
    floor = likelihood.value(sample.estimate) - effects.critical_value(level) ** 2 / 2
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
    return effects.probability_intervals(design, shift, covariance, classes, level)
