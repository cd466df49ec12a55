"""Stand-ins for the inverse Hessian, and the choice among them.

A Hessian can cost many passes over the rows, so it is bought only when slow progress has already
cost about as much, and from no more rows than make it a good preconditioner.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from separatrix.linalg import cholesky, pool
from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.jit import compiled
from separatrix.linalg.rows import Expansion, Rows
from separatrix.linalg.triangular import solve_factored
from separatrix.solvers.smooth import Problem

_MOST_CELLS = 4000**2
# A pivot this small, relative to its diagonal entry, is within reach of float32 rounding.
_FLOAT32_PIVOT = 4e-6
_MEMORY = 12


class Metric(ABC):
    #: Whether gᵀ·solve(g)/2 estimates the distance to the optimal objective.
    is_hessian = False

    @abstractmethod
    def solve(self, gradient: Floats) -> Floats:
        """A new array. The gradient is zero where coefficients are fixed, and so is the result."""


class Diagonal(Metric):
    """Costs no pass: each column's curvature is guessed from its size and from the loss."""

    def __init__(self, problem: Problem, loss: float) -> None:
        k, width = problem.rows.shape
        # On wide data many directions have only the ridge's curvature, so it should count for more.
        share = 1.0 if problem.rows.count > 10 * width else 0.5
        self._curvature = share * loss / (3 * k) * problem.column_curvature
        self._curvature += problem.ridge
        self._curvature += 1e-150

    def solve(self, gradient: Floats) -> Floats:
        return gradient / self._curvature


class Factorised(Metric):
    is_hessian = True

    def __init__(self, factor: Floats, problem: Problem) -> None:
        self._factor, self._free = factor, problem.free
        self._can_shift = len(problem.free) > 1 and problem.free[0].any()

    def solve(self, gradient: Floats) -> Floats:
        if len(self._factor) == gradient.size:
            step = cholesky.solve(self._factor, gradient.ravel()).reshape(gradient.shape)
        else:
            step = np.zeros(gradient.shape)
            step[self._free] = cholesky.solve(self._factor, gradient[self._free])
        if self._can_shift:  # Rounding could send all classes far the same way, and cost digits.
            step -= step.sum(axis=0) / len(step)
        return step


class ClassByClass(Metric):
    """The Hessian's diagonal blocks, for when the whole is too large."""

    def __init__(self, factors: list[Floats], problem: Problem) -> None:
        self._factors, self._free = factors, problem.free[0]

    def solve(self, gradient: Floats) -> Floats:
        step = np.zeros(gradient.shape)
        own = gradient[:, self._free].copy(order="C")
        pool.run(lambda k: solve_factored(self._factors[k].T, own[k]), range(len(own)))
        step[:, self._free] = own
        return step - step.mean(axis=0)


def affordable_rows(rows: Rows[Any]) -> float:
    """From how many rows a Hessian can be formed for each class in the time of one true pass."""
    return rows.count * (rows.fine or rows).pass_cost / (rows.shape[0] * rows.matrix.gram_cost)


class HessianSource:
    """Forms Hessians for one problem, and knows what the next one will cost."""

    def __init__(self, problem: Problem) -> None:
        rows = problem.rows
        (k, width), pass_cost = rows.shape, (rows.fine or rows).pass_cost
        self._rough = pass_cost > 70_000
        #: Whether the Hessian is formed whole, and not class by class.
        self.coupled = k == 1 or k * width <= 200 or (k * width) ** 3 < 4000 * pass_cost
        self.coupled = self.coupled or not problem.free[0].any()
        #: How many rows to form it from.
        self.sample: float = 2 * width + 800
        if self.coupled:
            self.sample = min(max(affordable_rows(rows), 12 * width + 800), 200 * width)
            whole, sampled = (rows.hessian_cost(n, coupled=True) for n in (math.inf, self.sample))
            self.sample = math.inf if whole < 1.3 * sampled else self.sample
        self.move_to(problem)

    def move_to(self, problem: Problem) -> None:
        """Serve this problem from now on. It must have the same shape."""
        self._problem, rows = problem, problem.rows
        k, width = rows.shape
        count, size = (1, k * width) if self.coupled else (k, width)
        forming = rows.hessian_cost(self.sample, coupled=self.coupled)
        #: In passes over the rows.
        self.cost = (forming + count * (size**3 / 80 + 5 * size**2)) / rows.pass_cost
        # Using a large one would cost more than the pass that it is meant to save.
        most = min(_MOST_CELLS, max(4 * rows.matrix.stored, 10**6))
        if problem.guess or (count * size**2 > most and problem.ridge.any()):
            self.cost = math.inf
        self.is_exact = self.coupled and self.sample >= rows.count and rows.true_curvature

    @property
    def pace(self) -> float:
        """By how much each step should lower the gap's logarithm, given a new Hessian."""
        return min(
            math.log(self.sample / self._problem.rows.shape[1]), 5.0 if self.coupled else 1.0
        )

    def sharpen(self) -> None:
        """Use more rows from now on, because the last Hessian did not serve."""
        self.sample *= 2
        self.move_to(self._problem)

    def metric(self, at: Expansion) -> Metric:
        problem, rows = self._problem, self._problem.rows
        k, width = rows.shape
        if not self.coupled:

            def factor_class(index: int) -> Floats | None:
                block = rows.class_hessian(at, index, self.sample, rough=self._rough)
                factor = self._factor(block, problem.ridge, problem.free[0])
                # Each step reads all the factors, so they are kept no finer than they were formed.
                return factor.astype(np.float32) if self._rough and factor is not None else factor

            factors = [factor for factor in pool.run(factor_class, range(k)) if factor is not None]
            if len(factors) == k:
                return ClassByClass(factors, problem)
        else:
            hessian = rows.hessian(at, self.sample, rough=self._rough)
            if k > 1 and problem.free[0].any():
                # Adding the same to every class changes nothing. No step should go that way.
                blocks, column = hessian.reshape(k, width, k, width), np.arange(width)
                typical = hessian.diagonal().reshape(k, width).min(axis=0) / k
                blocks[:, column, :, column] += typical[:, None, None]
            ridge = problem.ridge if k == 1 else np.tile(problem.ridge, k)
            factor = self._factor(hessian, ridge, problem.free.ravel())
            if factor is not None:
                return Factorised(factor, problem)
        self._rough = False
        return self.metric(at)

    def _factor(self, hessian: Floats, ridge: Floats, free: Bools) -> Floats | None:
        """None if the Hessian was formed in float32 and is too near singular for that."""
        if np.count_nonzero(free) < len(free):
            hessian, ridge = hessian[np.ix_(free, free)], ridge[free]
        if not self._rough:
            return cholesky.factorise_damped(hessian, ridge)
        factor = cholesky.factorise(hessian, ridge, in_company=not self.coupled)
        if factor is None or (factor.diagonal() ** 2 < _FLOAT32_PIVOT * hessian.diagonal()).any():
            return None
        return factor


class Secants:
    """L-BFGS: corrects a metric by how the gradient really changed over the last few steps."""

    def __init__(self, size: int, rough: bool) -> None:
        #: Each pair is scaled to have a product of 1, which also keeps it in float32's range.
        self._steps, self._changes = np.empty((2, _MEMORY, size), np.float32 if rough else float)
        self._count, self._stretch = 0, 1.0

    def clear(self) -> None:
        self._count, self._stretch = 0, 1.0

    def add(self, step: Floats, change: Floats, metric: Metric) -> None:
        curvature = float(np.vdot(step, change))
        if not curvature > 1e-300:
            return
        # Solving class by class costs about a pass, and the stretch changes slowly.
        if self._count % 4 == 0 or not isinstance(metric, ClassByClass):
            if not (expected := float(np.vdot(change, metric.solve(change)))) > 1e-300:
                return
            self._stretch = max(curvature / expected, 1.0 if metric.is_hessian else 0.0)
        slot, unit = self._count % _MEMORY, 1 / math.sqrt(curvature)
        np.multiply(step.ravel(), unit, out=self._steps[slot])
        np.multiply(change.ravel(), unit, out=self._changes[slot])
        self._count += 1

    def solve(self, gradient: Floats, metric: Metric) -> Floats:
        if not self._count:
            return metric.solve(gradient)
        history = self._steps, self._changes, self._count, np.empty(_MEMORY)
        rest = gradient.copy()
        _two_loop(*history, rest.reshape(-1), True)
        step = metric.solve(rest)
        step *= self._stretch
        _two_loop(*history, step.reshape(-1), False)
        return step


@compiled
def _two_loop(
    steps: Floats, changes: Floats, count: int, shares: Floats, vector: Floats, backwards: bool
) -> None:
    """One of the two loops of the L-BFGS recursion. The backward one fills `shares`."""
    held = min(count, len(steps))
    measured, added = (steps, changes) if backwards else (changes, steps)
    for turn in range(held):
        slot = (count - 1 - turn if backwards else count - held + turn) % len(steps)
        product = 0.0
        for j in range(len(vector)):
            product += measured[slot, j] * vector[j]
        amount = -product
        if backwards:
            shares[slot] = product
        else:
            amount += shares[slot]
        for j in range(len(vector)):
            vector[j] += amount * added[slot, j]
