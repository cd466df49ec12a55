"""A fitted estimator reunited with its rows, and restated in standard coordinates."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.estimators.logistic import LogisticRegression
from separatrix.inference.design import Basis, Design
from separatrix.inference.likelihood import (
    IMPOSSIBLE,
    Likelihood,
    all_probabilities,
    inverse_root,
    score_shift,
    sensitivity,
)
from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.matrix import Moments
from separatrix.linalg.rows import Expansion
from separatrix.linalg.spread import Spread, total
from separatrix.linalg.spread_matrix import needs_memory
from separatrix.linalg.spread_rows import paired
from separatrix.solvers.logistic import Penalty, fit_logistic
from separatrix.solvers.smooth import Stopping
from separatrix.solvers.status import Status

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
        probability = np.empty((len(self.scores) + 1, len(self.rows)))
        self.each_block(lambda rows, block: np.copyto(probability[:, rows], block))
        return probability

    def each_block(self, task: Callable[[slice, Floats], None]) -> None:
        """Give `task` each block of rows, and its probabilities while they are in the cache."""
        scores, shift = self.scores, self.likelihood.shift

        def visit(span: tuple[int, int]) -> None:
            rows = slice(*span)
            own = None if shift is None else shift[:, rows]
            task(rows, all_probabilities(scores[:, rows], own))

        pool.run(visit, pool.spans(len(self.rows), (1 << 16) // (len(scores) + 1)))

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
        """How often a row shows a class that separation calls impossible for it."""
        is_impossible = np.asarray(self.likelihood.shift) == IMPOSSIBLE
        rows = np.flatnonzero(is_impossible.any(axis=0))
        return int(np.count_nonzero(self.likelihood.observed_in(rows) * is_impossible[:, rows]))

    @cached_property
    def coefficients(self) -> Floats:
        """In the data's units, intercept first: infinite under separation, NaN where aliased."""
        fitted, basis = self.estimator, self.basis
        coef = np.column_stack([fitted.intercept_, fitted.coef_])
        if self.penalised:
            return coef
        coef = against_first(coef)
        known = np.zeros(coef.shape, bool)
        known[:, basis.positions] = True
        if (null := self._inverse[1]).size:
            contrast = basis.contrasts()[0]
            doubt = np.linalg.norm(contrast @ null.reshape(len(coef), basis.size, -1), axis=2)
            known[:, basis.positions] = doubt <= 1e-7 * np.linalg.norm(contrast, axis=1)
        coef = np.where(known, coef, np.nan)
        direction = against_first(np.column_stack([fitted.direction_intercept_, fitted.direction_]))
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


def against_first(coef: Floats) -> Floats:
    """Many classes' coefficients, less those of the first class, which is the reference."""
    return coef if len(coef) == 1 else coef[1:] - coef[0]


def limit_signs(fitted: LogisticRegression, features: Features) -> Floats | None:
    """Shaped (scores, rows): 1 or -1 where separation makes the score infinite."""
    return fitted._limit_signs(features).T if fitted.direction_.any() else None
