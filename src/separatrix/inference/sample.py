"""A fitted estimator reunited with its rows, and restated in standard coordinates."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import blocks, validation
from separatrix.estimators.logistic import LogisticRegression
from separatrix.inference.design import Basis, Design
from separatrix.inference.likelihood import (
    Likelihood,
    inverse_root,
    score_shift,
    sensitivity,
    softmax,
)
from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.matrix import Moments
from separatrix.linalg.rows import Expansion
from separatrix.linalg.spread import Spread, each, total
from separatrix.linalg.spread_matrix import needs_memory
from separatrix.linalg.spread_rows import paired
from separatrix.linalg.storage import as_matrix
from separatrix.solvers.logistic import Penalty, fit_logistic
from separatrix.solvers.smooth import Stopping
from separatrix.solvers.status import Status

_ROWS_FOR_MOMENTS = 4096
#: A rough condition number of the information, above which errors could lose their eighth digit.
_DELICATE = 1e8


@dataclass(frozen=True)
class Refit:
    """A maximum-likelihood fit to some of the columns. The value is NaN if it did not converge."""

    design: Design
    value: float


@dataclass(frozen=True)
class Sample:
    """Only the rows of positive weight are kept.

    Where they are in blocks, so is every member that has a value for each row. Only `total` can
    then reach those.
    """

    estimator: LogisticRegression
    likelihood: Likelihood
    #: Standard parameters, equation by equation.
    estimate: Floats
    n_rows: int
    #: Where the kept rows stood among those given.
    rows: Ints
    #: How many observations each row stands for, and how many trials each of those holds.
    copies: Floats
    trials: Floats | None
    #: Each row's weight in an average over trials, leaving out class weights.
    share: Floats
    class_weighted: bool
    sampling_weighted: bool
    n_used: int
    #: The sum of `copies`.
    n_copies: float
    #: Each block's own sample, or None for one with no rows.
    parts: Spread | None = None

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """``function(sample, *arguments)``, for a function that is a sum over the rows."""
        return total(lambda part: part and function(part, *arguments), self.parts or self)

    def require_rows(self, what: str) -> None:
        if self.parts is not None:
            needs_memory(what)

    @property
    def design(self) -> Design:
        return self.likelihood.design

    @property
    def basis(self) -> Basis:
        return self.design.basis

    @property
    def penalised(self) -> bool:
        return self.estimator.penalised

    @property
    def separated(self) -> bool:
        return self.likelihood.signs is not None

    @property
    def offset(self) -> Floats | None:
        """Each equation's offset."""
        shift = score_shift(self.likelihood.loss.offset, None)
        return None if shift is None else shift[1:] - shift[0]

    @property
    def observations(self) -> float:
        return int(self.n_copies) if self.n_copies.is_integer() else self.n_copies

    @cached_property
    def weight_per_copy(self) -> Floats:
        return self.likelihood.weight / self.copies

    @cached_property
    def _expansion(self) -> Expansion:
        return self.likelihood.expand(self.estimate)

    @property
    def value(self) -> float:
        """The log-likelihood, with no penalty or binomial coefficient."""
        return -self._expansion.loss

    @cached_property
    def scores(self) -> Floats:
        return self.design.scores(self.estimate.reshape(self.likelihood.equations, -1))

    @cached_property
    def probability(self) -> Floats:
        scores, shift = self.scores, self.likelihood.shift
        probability = np.empty((len(scores) + 1, len(self.rows)))

        def fill(span: tuple[int, int]) -> None:
            rows = np.s_[:, span[0] : span[1]]
            probability[rows] = softmax(scores[rows], None if shift is None else shift[rows])[0]

        pool.run(fill, pool.spans(len(self.rows), (1 << 16) // len(probability)))
        return probability

    def residuals(self) -> Floats:
        """Each observation's weighted residual in each equation."""
        return self.weight_per_copy * (self.likelihood.observed[1:] - self.probability[1:])

    @cached_property
    def _inverse(self) -> tuple[Floats, Floats]:
        information = self.likelihood.information(self._expansion)
        return inverse_root(information, singular=self.separated)

    @property
    def delicate(self) -> bool:
        """Whether nearly dependent columns, such as a year's powers, put digits at risk."""
        return bool(
            np.square(self._inverse[0]).sum() * self.likelihood.loss.total_weight > _DELICATE
        )

    @cached_property
    def root(self) -> Floats:
        """R such that R·Rᵀ is the inverse information."""
        root = self._inverse[0]
        if not self.delicate:
            return root
        # Seen through a rough root the information is near the identity, and easy to invert.
        return root @ inverse_root(self.total(Sample._information_within, root))[0]

    def _information_within(self, root: Floats) -> Floats:
        weight = self.likelihood.weight
        return self.design.gram_within(
            root, lambda a, b: weight * sensitivity(self.probability, a + 1, b + 1), delicate=True
        )

    def _count_ruled_out(self) -> int:
        return int(np.count_nonzero(self.likelihood.observed * (self.probability == 0)))

    @cached_property
    def coefficients(self) -> Floats:
        """In the data's units, intercept first: infinite under separation, NaN where aliased."""
        fitted, basis = self.estimator, self.basis
        coef = np.column_stack([fitted.intercept_, fitted.coef_])
        if self.penalised:
            return coef
        coef = _against_first(coef)
        known = np.zeros(coef.shape, bool)
        known[:, basis.positions] = True
        if (null := self._inverse[1]).size:
            contrast = basis.contrasts()[0]
            doubt = np.linalg.norm(contrast @ null.reshape(len(coef), basis.size, -1), axis=2)
            known[:, basis.positions] = doubt <= 1e-7 * np.linalg.norm(contrast, axis=1)
        coef = np.where(known, coef, np.nan)
        direction = _against_first(
            np.column_stack([fitted.direction_intercept_, fitted.direction_])
        )
        return np.where(direction == 0, coef, np.copysign(np.inf, direction))

    @cached_property
    def constant_columns(self) -> Ints:
        """The column that plays the intercept's part in a fit with none of its own, if any."""
        kept = self.basis.kept
        return kept[:0] if self.basis.intercept else kept[self._moments.spread[kept] == 0][:1]

    def refit(self, columns: Ints) -> Refit:
        """The same rows and offset on these ascending columns, by the estimator's own solver."""
        matrix, loss = self.design.columns.take_columns(columns), self.likelihood.loss
        moments = Moments(self._moments.mean[columns], self._moments.spread[columns])
        fit = fit_logistic(
            matrix,
            loss,
            moments,
            Penalty(0.0, 0.0, np.ones(len(columns))),
            Stopping(1e-8, 10_000),
            intercept=self.basis.intercept,
            warm=self._guess_without(columns),
        )
        design = Design(self.design.columns, replace(self.basis, kept=columns[~fit.aliased]))
        if fit.separation and fit.separation.complete:
            return Refit(design, 0.0)
        limit = loss.conceding(fit.separation.won) if fit.separation else loss
        value = -paired(matrix, limit).expand(fit.solution.coef).loss
        return Refit(design, value if fit.solution.status is Status.CONVERGED else math.nan)

    def _guess_without(self, columns: Ints) -> Floats | None:
        """The maximum of the likelihood's quadratic model with every other column's slope zero."""
        if self.penalised or self.separated or not len(columns):
            return None
        positions, wanted = self.basis.positions, np.r_[0, columns + 1]
        dropped = np.tile(~np.isin(positions, wanted), self.likelihood.equations)
        shift = np.linalg.lstsq(self.root[dropped], self.estimate[dropped])[0]
        coef = self.likelihood.coefficients(self.estimate - self.root @ shift)
        return coef[:, wanted]

    @cached_property
    def _moments(self) -> Moments:
        return self.design.columns.moments(self.likelihood.weight)

    def is_at_optimum(self) -> bool:
        """Whether a Newton step would gain next to nothing, as it must for the fit's own rows."""
        likelihood = self.likelihood
        if self.separated and self.total(Sample._count_ruled_out):
            return False
        at = likelihood.expand(self.estimate, True) if likelihood.firth else self._expansion
        step = likelihood.gradient(at) @ self.root
        return bool(step @ step <= max(1e-7, 100 * self.estimator.gap_) * (1 - self.value))


def gather(
    fitted: Any, X: Any, y: Any, sample_weight: Any, offset: Any, trials: Any, kind: str | None
) -> Sample:
    """Read the rows exactly as `fit` did, and check that they are the ones that it saw."""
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
        class_weighted=not np.allclose(loss.weight, frequency, rtol=1e-12, atol=0),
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
    by_row = (each(getattr, parts, name) for name in ("rows", "copies", "trials", "share"))
    facts = bool(class_weighted), weighted, n_used, n_copies, parts
    return Sample(*_fit_to_rows(fitted, basis, X, loss), X.shape[0], *by_row, *facts)  # type: ignore[call-arg]


def _fit_to_rows(
    fitted: LogisticRegression, basis: Basis, features: Features, loss: Any
) -> tuple[LogisticRegression, Likelihood, Floats]:
    signs = each(limit_signs, fitted, features) if fitted.direction_.any() else None
    likelihood = Likelihood(basis.design(as_matrix(features)), loss, fitted.firth, signs)
    coef = _against_first(np.column_stack([fitted.intercept_, fitted.coef_]))
    return fitted, likelihood, basis.parameters(coef[:, 1:], coef[:, 0]).ravel()


def _against_first(coef: Floats) -> Floats:
    return coef if len(coef) == 1 else coef[1:] - coef[0]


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


def limit_signs(fitted: LogisticRegression, features: Features) -> Floats | None:
    """Shaped (scores, rows): 1 or -1 where separation makes the score infinite."""
    return fitted._limit_signs(features).T if fitted.direction_.any() else None
