"""`Rows` whose blocks live elsewhere: each of its sums is the total of the blocks' own `Rows`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.losses import Likelihood, Loss
from separatrix.linalg.rows import Expansion, Rows
from separatrix.linalg.spread import Spread, add, each, total
from separatrix.linalg.spread_matrix import SpreadMatrix

# A lasso's working set is held as a dense Hessian.
_MOST_CHOSEN = 10_000
# Up to this many coefficients, the whole Hessian costs little more than part of it.
_NARROW = 256


class SpreadLoss(Spread):
    """A loss for each block, with the members of a `Likelihood` that sum over all rows."""

    def __init__(self, losses: Spread, k: int) -> None:
        super().__init__(losses.home, losses.recipe)
        self.k = k
        self.weight = each(attrgetter("weight"), losses)

    def changed(self, change: Callable[..., Loss], *arguments: Any) -> "SpreadLoss":
        return SpreadLoss(each(change, self, *arguments), self.k)

    def conceding(self, won: Spread) -> "SpreadLoss":
        return self.changed(lambda loss, won: loss.conceding(won), won)

    @cached_property
    def _tally(self) -> tuple[Any, ...]:
        def tally(loss: Loss) -> tuple[Any, ...]:
            classes = loss.class_totals() if isinstance(loss, Likelihood) else None
            return loss.total_weight, loss.weight_range, loss.offset_totals, classes

        return total(tally, self, join=(add, (min, max), add, add))

    total_weight = property(lambda self: self._tally[0])
    weight_range = property(lambda self: self._tally[1])
    offset_totals = property(lambda self: self._tally[2])

    def class_totals(self) -> Floats:
        return self._tally[3]


class _Curvature(Spread):
    """Each row's curvature, and the Hessian if it was formed in the same round."""

    def __init__(self, rows: Spread, request: Any, hessian: Floats | None) -> None:
        super().__init__(rows.home, rows.recipe)
        self.request, self.hessian = request, hessian


class SpreadRows(Rows[Any]):
    matrix: SpreadMatrix
    most_joining = 1000

    def __init__(self, matrix: SpreadMatrix, loss: SpreadLoss) -> None:
        super().__init__(matrix, loss)
        self.first = matrix.first
        self._parts = each(Rows, matrix, loss)
        #: The Hessian that followed the last expansion. The next is likely to be followed by one
        #: too, so they share a round.
        self._expected: tuple[float, bool] | None = None

    @property
    def parts(self) -> Spread:
        return self._parts

    def expand(self, coef: Floats, caution: float = 0.0) -> Expansion:
        request, self._expected, count = self._expected, None, self.count

        def sums(part: Rows[Any], at: Expansion) -> tuple[float, Floats, Any]:
            return at.loss, at.gradient, request and _hessian(part, at, count, *request)

        at = each(Rows.expand, self.parts, coef, caution)
        loss, gradient, hessian = total(sums, self.parts, at)
        curvature: Any = _Curvature(each(attrgetter("curvature"), at), request, hessian)
        return Expansion(coef, loss, gradient, curvature)

    def hessian(self, at: Expansion, sample: float = math.inf, *, rough: bool = False) -> Floats:
        self._expected = sample, rough
        known: Any = at.curvature
        request = getattr(known, "request", None)
        if request and request[0] >= min(0.7 * sample, self.count) and request[1] <= rough:
            return known.hessian.copy()
        return total(_hessian, self.parts, _in_blocks(at), self.count, sample, rough)

    def class_hessian(self, at: Expansion, k: int, sample: float, *, rough: bool) -> Floats:
        share = sample / self.count
        return total(
            lambda part, at: part.class_hessian(at, k, share * part.count, rough=rough),
            *(self.parts, _in_blocks(at)),
        )

    def hessian_cost(self, sample: float, *, coupled: bool) -> float:
        """Curvatures and rows' lengths are not held, so each round has to find them again."""
        rounds = 1 if coupled else self.loss.k
        passes = rounds * (1 + 0.7 * (sample < self.count))
        return super().hessian_cost(sample, coupled=coupled) + passes * self.pass_cost

    def curvature_along(self, at: Expansion, direction: Floats) -> float:
        return total(Rows.curvature_along, self.parts, _in_blocks(at), direction)

    def _is_worth_narrowing(self, n_columns: int) -> bool:
        return math.prod(self.shape) > _NARROW

    def _narrowed(self, columns: Ints, at: Expansion) -> tuple[Rows[Any], Expansion]:
        if self.loss.k * len(columns) > _MOST_CHOSEN:
            raise DataError(
                f"On rows that are not in memory, a lasso can work on {_MOST_CHOSEN:,} "
                f"coefficients at once, and this one needs more. Use a smaller C, or l1_ratio=0."
            )
        plain = replace(at, curvature=each(lambda curvature: curvature, at.curvature))
        return SpreadRows(self.matrix.take_columns(columns), self.loss), plain

    def expand_with_hessian(self, coef: Floats) -> tuple[Expansion, Floats]:
        self._expected = math.inf, False
        found = super().expand_with_hessian(coef)
        self._expected = None
        return found

    def sample(self, count: int) -> Rows[Any]:
        return super().sample(min(count, self.matrix.most_rows))

    def take(self, rows: Ints) -> Rows[Any]:
        """These rows, which must ascend, in memory."""
        matrix, losses = self.matrix.gather(rows, Loss.take, self.loss)
        target, weight, offset = (
            None if parts[0] is None else np.concatenate(parts, axis=-1)
            for parts in zip(*map(attrgetter("target", "weight", "offset"), losses), strict=True)
        )
        return Rows(matrix, replace(losses[0], target=target, weight=weight, offset=offset))


def paired(matrix: Any, loss: Any) -> Rows[Any]:
    """The `Rows` of a matrix and its loss, wherever they live."""
    return SpreadRows(matrix, loss) if isinstance(matrix, SpreadMatrix) else Rows(matrix, loss)


def as_loss(loss: Any, k: int) -> Any:
    """A loss of k scores that came from `each`."""
    return SpreadLoss(loss, k) if isinstance(loss, Spread) else loss


def _in_blocks(at: Expansion) -> Spread:
    return each(Expansion, at.coef, at.loss, at.gradient, at.curvature)


def _hessian(part: Rows[Any], at: Expansion, count: int, sample: float, rough: bool) -> Floats:
    return part.hessian(at, sample * part.count / count, rough=rough)
