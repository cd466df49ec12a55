"""The log-likelihood ℓ(θ) = Σᵢ wᵢ Σₖ yᵢₖ log pᵢₖ, with its gradient and its information.

Class 0 is the reference, with score zero, and each other class has an equation. Two classes are
the case of one equation, so nothing in this package is written once for two classes and once for
many. Arrays hold classes or equations on the axis before the last, and rows on the last.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from separatrix.inference.design import Design
from separatrix.linalg import losses
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.rows import Expansion, Rows
from separatrix.linalg.spread import each
from separatrix.linalg.spread_rows import paired
from separatrix.solvers.firth import FirthRows

#: Added to the score of a class that separation rules out. Its probability is then exactly zero.
IMPOSSIBLE = -1e150
#: An eigenvalue of the information below this share of the largest is taken for zero.
_NULL = 1e-13
_LARGEST_EXPONENT = 600


def softmax(scores: Floats, shift: Floats | None) -> tuple[Floats, Floats]:
    """Probabilities and their logarithms (..., classes, rows), from the equations' scores."""
    *leading, equations, rows = scores.shape
    logs = np.zeros((*leading, equations + 1, rows))
    logs[..., 1:, :] = scores
    if shift is not None:
        logs += shift
    logs -= logs.max(axis=-2, keepdims=True)
    probability = np.exp(logs)
    total = probability.sum(axis=-2, keepdims=True)
    probability /= total
    logs -= np.log(total)
    return probability, logs


def probabilities(scores: Floats, shift: Floats | None) -> Floats:
    """Those of `softmax` but the reference class's, in a third of the time. `scores` is used up."""
    return (
        _in_place(scores)[0] if _is_tame(scores, shift) else softmax(scores, shift)[0][..., 1:, :]
    )


def all_probabilities(scores: Floats, shift: Floats | None) -> Floats:
    """Those of `softmax`, for one set of (equations, rows) scores, in half the time."""
    if not _is_tame(scores, shift):
        return softmax(scores, shift)[0]
    result = np.empty((len(scores) + 1, scores.shape[1]))
    result[1:] = scores
    np.divide(1, _in_place(result[1:])[1], out=result[:1])
    return result


def _is_tame(scores: Floats, shift: Floats | None) -> bool:
    return shift is None and scores.max() < _LARGEST_EXPONENT


def _in_place(scores: Floats) -> tuple[Floats, Floats]:
    """Turn tame scores into probabilities. Also return 1 over the reference class's."""
    odds = np.exp(scores, out=scores)
    total = 1 + (odds if odds.shape[-2] == 1 else odds.sum(axis=-2, keepdims=True))
    odds /= total
    return odds, total


def score_shift(offset: Floats | None, signs: Floats | None) -> Floats | None:
    """What offsets and separation add to each class's score. Both are given as (scores, rows)."""
    shift = None
    if offset is not None:
        shift = offset if len(offset) > 1 else np.vstack([np.zeros_like(offset), offset])
    if signs is not None:
        ruled_out = (signs if len(signs) > 1 else np.vstack([-signs, signs])) < 0
        shift = np.where(ruled_out, IMPOSSIBLE, 0.0 if shift is None else shift)
    return shift


def sensitivity(probability: Floats, k: int, j: int) -> Floats:
    """∂pₖ/∂scoreⱼ, which is also the covariance of the indicators of classes k and j."""
    if k != j:
        return -probability[k] * probability[j]
    # The other classes' sum keeps its digits where 1 − pₖ would lose them.
    return probability[k] * (probability[:k].sum(axis=0) + probability[k + 1 :].sum(axis=0))


def inverse_root(information: Floats, *, singular: bool = False) -> tuple[Floats, Floats]:
    """Return R with R·Rᵀ a generalised inverse, and a basis of what the data cannot determine."""
    size = len(information)
    if not singular:
        try:
            factor = np.linalg.cholesky(information)
            return (lapack.dtrtri(factor.T)[0] if size else factor), np.empty((size, 0))
        except np.linalg.LinAlgError:
            pass
    values, vectors = np.linalg.eigh(information)
    known = values > _NULL * values.max(initial=0)
    return vectors[:, known] / np.sqrt(values[known]), vectors[:, ~known]


@dataclass(frozen=True)
class Point:
    """The objective near θ: value + gradient·δ − ½ δᵀ(root·rootᵀ)⁻¹δ."""

    value: float
    gradient: Floats
    root: Floats


@dataclass(frozen=True)
class Likelihood:
    """The solver's loss as a function of the free parameters alone, and with its sign turned."""

    design: Design
    loss: losses.Likelihood
    #: Whether the objective includes Firth's ½ log det(information), up to a constant.
    firth: bool = False
    #: Under separation, `limit_signs` of the rows. This is then the likelihood of the limit.
    signs: Floats | None = None

    @property
    def equations(self) -> int:
        return max(1, self.loss.k - 1)

    @property
    def weight(self) -> Floats:
        """Trials times weight."""
        return self.loss.weight

    @cached_property
    def observed(self) -> Floats:
        """The share of each class in each row."""
        return self.observed_in(slice(None))

    def observed_in(self, rows: slice | Ints) -> Floats:
        target = self.loss.target[rows]
        if self.loss.k == 1:
            return np.array([1 - target, target])
        return (np.arange(self.loss.k)[:, None] == target).astype(float)

    @cached_property
    def shift(self) -> Floats | None:
        return score_shift(self.loss.offset, self.signs)

    @cached_property
    def _rows(self) -> Rows[losses.Likelihood]:
        loss = (
            self.loss
            if self.signs is None
            else self.loss.conceding(each(np.not_equal, self.signs, 0))
        )
        return paired(self.design.columns, loss)

    @cached_property
    def _free(self) -> Bools:
        """Where the parameters stand among the solver's coefficients."""
        free = np.zeros(self._rows.shape, bool)
        free[-self.equations :, self.design.basis.positions] = True
        return free

    def coefficients(self, parameters: Floats) -> Floats:
        """The parameters in the solver's layout."""
        coef = np.zeros(self._free.shape)
        coef[self._free] = parameters
        return coef

    def expand(self, parameters: Floats, with_penalty: bool = False) -> Expansion:
        rows = FirthRows(self._rows, self._free) if with_penalty and self.firth else self._rows
        return rows.expand(self.coefficients(parameters))

    def gradient(self, at: Expansion) -> Floats:
        return -at.gradient[self._free]

    def information(self, at: Expansion) -> Floats:
        free = self._free.ravel()
        return self._rows.hessian(at)[free][:, free]

    def value(self, parameters: Floats) -> float:
        return -self.expand(parameters, with_penalty=True).loss

    def at(self, parameters: Floats) -> Point:
        at = self.expand(parameters, with_penalty=True)
        return Point(-at.loss, self.gradient(at), inverse_root(self.information(at))[0])

    def at_many(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Values and gradients, with no penalty, at many points in one pass over the data."""
        points, values = len(parameters), {}

        def respond(rows: slice, flat: Floats) -> Floats:
            scores, weight = flat.reshape(points, self.equations, -1), self.weight[rows]
            shift = None if self.shift is None else self.shift[:, rows]
            counts = self.observed[:, rows] * weight
            if _is_tame(scores, shift):
                linear = scores.reshape(points, -1) @ counts[1:].ravel()
                chance, total = _in_place(scores)
                values[rows.start] = linear - np.log(total, out=total)[:, 0] @ weight
            else:
                every, logs = softmax(scores, shift)
                chance, values[rows.start] = every[:, 1:], logs.reshape(points, -1) @ counts.ravel()
            chance *= -weight
            chance += counts[1:]
            return chance.reshape(flat.shape)

        gradients = self.design.sweep(parameters.reshape(points * self.equations, -1), respond)
        return np.sum([values[start] for start in sorted(values)], 0), gradients.reshape(points, -1)

    def gradients_without(self, parameters: Floats, folds: Ints, fold_of_row: Ints) -> Floats:
        """The gradient at each of many points, without the rows of that point's fold."""
        points = len(parameters)

        def respond(rows: slice, scores: Floats) -> Floats:
            shift = None if self.shift is None else self.shift[:, rows]
            residuals = probabilities(scores.reshape(points, self.equations, -1), shift)
            np.subtract(self.observed[1:, rows], residuals, out=residuals)
            residuals *= (self.weight[rows] * (fold_of_row[rows] != folds[:, None]))[:, None]
            return residuals.reshape(scores.shape)

        gradients = self.design.sweep(parameters.reshape(points * self.equations, -1), respond)
        return gradients.reshape(points, -1)
