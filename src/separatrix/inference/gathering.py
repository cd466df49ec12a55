"""Make a `Sample`: read the rows exactly as `fit` did, and check that they are those it saw."""

import copy
import math
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import blocks, validation
from separatrix.estimators.logistic import LogisticRegression
from separatrix.inference.design import Basis
from separatrix.inference.likelihood import Likelihood
from separatrix.inference.sample import Sample, against_first, limit_signs
from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats
from separatrix.linalg.spread import Spread, each, total
from separatrix.linalg.storage import as_matrix

_ROWS_FOR_MOMENTS = 4096


def gather(
    fitted: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    trials: Any,
    kind: str | None = None,
) -> Sample:
    if not isinstance(fitted, LogisticRegression):
        raise TypeError(
            f"Inference needs a fitted separatrix.LogisticRegression, not {type(fitted).__name__}. "
            "For a Pipeline, pass its last step and the transformed X; for a formula model, call "
            "its own summary()."
        )
    validation.check_choice("weight_kind", kind, (None, "frequency", "sampling"))
    X, y, sample_weight, offset, trials = blocks.aligned(
        X, y=y, sample_weight=sample_weight, offset=offset, trials=trials
    )
    reader = copy.copy(fitted)
    reader.device = None  # It follows the features, since this machine may lack the fit's device.
    features = fitted._features(X, fitting=False, check_finite=False)
    features, loss, frequency = reader._read(features, y, sample_weight, offset, trials)
    if reader.classes_.tolist() != fitted.classes_.tolist():
        raise DataError(
            f"y has the classes {reader.classes_.tolist()[:20]}, and the fit has "
            f"{fitted.classes_.tolist()[:20]}. Pass the y that was given to fit."
        )
    copies = blocks.per_row(validation.as_frequencies, features, sample_weight)
    weighted = sample_weight is not None and kind != "frequency"
    if weighted and kind is None:
        weighted = bool(total(lambda w, loss: (w % 1 * loss.weight).any(), copies, loss, join=max))
    if trials is not None:
        trials = blocks.per_row(validation.as_numbers, features, "trials", trials)

    if fitted.aliased_.all() and not fitted.fit_intercept:
        raise DataError("Every column is zero and there is no intercept, so nothing was estimated.")

    with pool.threads(fitted.n_jobs):
        if not loss.weight_range[0]:
            fitted._reject_non_finite(features)
        fitted, basis = copy.copy(fitted), _basis(fitted, features, loss.weight)
        sample = each(_sample, fitted, basis, features, loss, frequency, copies, trials, weighted)
        if isinstance(sample, Spread):
            sample = _whole(sample, fitted, basis, features, loss, weighted)
        if not math.isfinite(sample.value):
            fitted._reject_non_finite(features)
        if fitted.converged_ and not fitted.penalised and not sample.is_at_optimum():
            raise DataError(
                "These are not the data that the model was fitted to: its coefficients do not "
                "maximise their likelihood. Pass the same rows, with the same weights, offset and "
                "trials, that were given to fit."
            )
    return sample


def _sample(
    fitted: LogisticRegression, basis: Basis, features: Features, loss: Any, frequency: Floats,
    copies: Floats, trials: Floats | None, weighted: bool,
) -> Sample | None:  # fmt: skip
    n_rows, rows = features.shape[0], np.flatnonzero(loss.weight)
    if not len(rows):
        return None
    if len(rows) < n_rows:
        features, loss, frequency = features[rows], loss.take(rows), frequency[rows]
        copies, trials = copies[rows], None if trials is None else trials[rows]
    copies = np.ones(len(rows)) if weighted else copies
    return Sample(
        *_fit_to_rows(fitted, basis, features, loss),
        n_rows=n_rows,
        rows=rows,
        copies=copies,
        trials=trials,
        share=frequency / frequency.sum(),
        class_weighted=fitted.class_weight is not None
        and not np.allclose(loss.weight, frequency, rtol=1e-12, atol=0),
        sampling_weighted=weighted,
        n_used=len(rows),
        n_copies=float(copies.sum()),
    )


def _whole(
    parts: Spread, fitted: LogisticRegression, basis: Basis, X: Any, loss: Any, weighted: bool
) -> Sample:
    """The sample of which each block holds a part."""
    n_used, n_copies, class_weighted = total(
        lambda part: part and (part.n_used, part.n_copies, part.class_weighted), parts
    )
    return Sample(
        *_fit_to_rows(fitted, basis, X, loss),
        n_rows=X.shape[0],
        **{name: each(getattr, parts, name) for name in ("rows", "copies", "trials", "share")},
        class_weighted=bool(class_weighted),
        sampling_weighted=weighted,
        n_used=n_used,
        n_copies=n_copies,
        parts=parts,
    )


def _fit_to_rows(
    fitted: LogisticRegression, basis: Basis, features: Features, loss: Any
) -> tuple[LogisticRegression, Likelihood, Floats]:
    signs = each(limit_signs, fitted, features) if fitted.direction_.any() else None
    likelihood = Likelihood(basis.design(as_matrix(features)), loss, fitted.firth, signs)
    coef = against_first(np.column_stack([fitted.intercept_, fitted.coef_]))
    return fitted, likelihood, basis.parameters(coef[:, 1:], coef[:, 0]).ravel()


def _basis(fitted: LogisticRegression, features: Features, weight: Floats) -> Basis:
    matrix = as_matrix(features)
    # Any centre and scale near the true ones will do, so a tall table gives them from a few rows.
    moments = None
    is_tall = isinstance(weight, np.ndarray) and len(weight) > 10 * _ROWS_FOR_MOMENTS
    if is_tall and not fitted.direction_.any():
        some = np.arange(0, len(weight), len(weight) // _ROWS_FOR_MOMENTS)
        moments = matrix.take(some).moments(weight[some])
    if moments is None or not (moments.spread > 0).all():
        moments = matrix.moments(weight)
    if not np.isfinite(moments.mean + moments.spread).all():
        fitted._reject_non_finite(features)
    intercept = bool(fitted.fit_intercept)
    center = moments.mean if intercept else np.zeros(matrix.shape[1])
    size = moments.spread if intercept else np.hypot(moments.mean, moments.spread)
    scale = np.where(size > 0, np.maximum(size, 1e-300), np.maximum(np.abs(center), 1))
    return Basis(center, scale, np.flatnonzero(~fitted.aliased_), intercept)
