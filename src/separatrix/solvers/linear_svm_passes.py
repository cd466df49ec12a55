"""The linear SVM from sums over the rows, for when no multiplier can be held for each of them.

This only states the problem to other solvers. On tall data the hinge's corner is rounded, and the
Newton solver minimises that. Its slopes are then multipliers, which give the true problem's duality
gap, and the corner is tightened until that is small. A hard margin, or a fit to wide data, rests on
few rows. The ordinary solver takes those, and each pass adds the rows that it serves worst.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from separatrix.linalg.arrays import EPSILON, Floats, Ints
from separatrix.linalg.hinge import Hinge
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.rows import Rows
from separatrix.linalg.spread import add, each, total
from separatrix.linalg.spread_rows import as_loss, paired
from separatrix.solvers import newton
from separatrix.solvers.linear_svm import LinearSolution, solve_linear_svm
from separatrix.solvers.logistic import Penalty, Units, standardise
from separatrix.solvers.smooth import Problem, Stopping
from separatrix.solvers.status import Monitor, Status

_NO_MULTIPLIERS = np.zeros(0)
_NARROWEST = 1e-10
#: Columns that gain less than this share of the objective gain nothing.
_FLAT = 1e-9
#: With this many rows to a column, enough lie near the margin to make its corner smooth.
_TALL = 100
#: The most values that the support of a soft margin may bring into memory.
_MOST_SUPPORT = 1 << 24


class _Sums(NamedTuple):
    """Over all rows, and then for the negative class and the positive one."""

    loss: float
    #: Σ U, Σ α, Σ α·shortfall and Σ α²/4U.
    terms: Floats
    #: Σ αy·[1 x].
    pull: Floats


def solve_in_passes(
    X: Matrix,
    sign: Floats,
    weight: Floats,
    cost: float,
    *,
    tol: float,
    max_steps: int,
    monitor: Monitor,
    squared: bool = False,
) -> LinearSolution:
    """As `solve_linear_svm` for ``upper = cost * weight``, but with no multipliers to show."""
    is_hard, (n, p) = math.isinf(cost), X.shape
    upper = each(np.multiply, weight, 1.0 if is_hard else float(cost))
    loss = as_loss(each(partial(Hinge, width=float(not squared)), sign, upper), 1)
    if is_hard or n < _TALL * p:
        found = _grow_support(paired(X, loss), is_hard, squared, tol, max_steps, monitor)
        if found is not None:
            return found
    return _tighten(X, loss, tol, max_steps, monitor)


def _tighten(
    X: Matrix, loss: Hinge, tol: float, max_steps: int, monitor: Monitor
) -> LinearSolution:
    ridge = Penalty(0.0, 1.0, np.ones(X.shape[1]))
    problem, units = standardise(X, loss, X.moments(loss.weight), ridge, intercept=True)
    coef, width, inner = _first_guess(problem, X, units)
    best, status, idle, stretch = (math.inf, coef), Status.OUT_OF_STEPS, 0.0, 1.0
    for steps in range(1, max_steps + 1):
        rounded = problem.rows.loss.changed(_with_width, width)
        stage = replace(problem, rows=paired(problem.rows.matrix, rounded))
        starts = (stage.expand(factor * coef) for factor in sorted({1.0, stretch}))
        solved = newton.minimise(stage, min(starts, key=stage.objective), Stopping(inner, 100))
        coef, stretch = solved.coef, 1.0
        sums = total(_sums, stage.rows.parts, coef)
        objective, corner, unsolved = _judge(problem, coef, sums)
        gap, (flat, level) = min((corner + unsolved) / objective, 1.0), _flat(sums, width)
        monitor(gap)
        if (flat_gap := 1 - (objective - corner - unsolved) / flat) <= min(tol, _FLAT):
            zero, gap = np.zeros(X.shape[1]), max(flat_gap, 0.0)
            return LinearSolution(zero, level, _NO_MULTIPLIERS, gap, Status.CONVERGED, steps)
        # Where β = 0 would do nearly as well, the gap must be small beside what the columns gain.
        goal = min(tol, 10 * tol * flat_gap)
        is_unfinished = solved.status is Status.OUT_OF_STEPS
        # A wide corner proves nothing yet, and neither does a stage that needs more steps.
        if gap < best[0] or (best[0] == 1 and width > 1e-3):
            idle, best = 0.0, (gap, coef)
        else:
            idle += 0.2 if is_unfinished else 1
        if gap <= max(goal, min(tol, _FLAT / 10)) or idle > 4:
            status = Status.STALLED
            break
        spare = goal * objective / 2
        if is_unfinished:
            continue
        if corner > spare and width:
            factor = min(max(1.3 * math.sqrt(corner / spare), 2), 8, width / _NARROWEST)
            # Where multipliers are small, the support rests on the corner's outer end.
            stretch = (2 + width / factor) / (2 + width)
            width, inner = width / factor, min(inner, 1e-3 * (width / factor) ** 2)
            if flat_gap < gap / 2:  # Near β = 0 the solution shrinks with the corner.
                coef = coef / factor
                coef[0, 0] += level * (1 - 1 / factor)
        if corner < 30 * spare or flat_gap < gap / 2:
            inner = max(inner * min(max(0.01 * spare / (unsolved + 1e-300), 1e-6), 0.1), 1e-30)
    gap, (intercept, *slopes) = best[0], units.to_original(best[1])[0]
    status = Status.CONVERGED if gap <= tol else status
    return LinearSolution(np.array(slopes), intercept, _NO_MULTIPLIERS, gap, status, steps)


def _with_width(loss: Hinge, width: float) -> Hinge:
    return replace(loss, width=width)


def _first_guess(problem: Problem, X: Matrix, units: Units) -> tuple[Floats, float, float]:
    """Coefficients from a sample of tall data, and the width and tolerance that suit them."""
    rows, p = problem.rows, X.shape[1]
    sample = paired(X, rows.loss).sample(min(rows.count, max(rows.count // 16, 100)))
    loss, is_squared = sample.loss, not sample.loss.width
    weighted = np.flatnonzero(loss.weight)
    if len(weighted) < _TALL * p or np.ptp(loss.target[weighted]) == 0:
        return _gentle_start(problem, units, is_squared)
    sample = sample.take(weighted)
    # The lower cost keeps the sample from fitting its own noise.
    cost = sample.loss.weight * math.sqrt(sample.count / rows.count)
    fit = solve_linear_svm(
        sample.matrix, sample.loss.target, cost, tol=1e-2, max_steps=30, squared=is_squared
    )
    coef = units.to_working(np.r_[fit.intercept, fit.coef][None])
    return (coef, 0.0, 1e-12) if is_squared else (coef, 0.2, 1e-5)


def _gentle_start(problem: Problem, units: Units, is_squared: bool) -> tuple[Floats, float, float]:
    """Newton's method is slow on a stiff problem. A wide corner or a strong ridge softens it."""
    rows = problem.rows
    coef: Floats = np.zeros(rows.shape)
    squared_length = len(units.scale) * float(np.median(units.scale)) ** 2
    softening = min(rows.loss.total_weight / rows.count * squared_length / 100, 1e16)
    if not is_squared:
        return coef, max(4.0, softening), 1e-4
    while softening > 100:
        soft, softening = replace(problem, ridge=problem.ridge * softening), softening / 30
        coef = newton.minimise(soft, soft.expand(coef), Stopping(1e-4, 100)).coef
    return coef, 0.0, 1e-4


def _sums(rows: Rows[Hinge], coef: Floats) -> _Sums:
    loss, scores = rows.loss, np.ascontiguousarray(rows.scores(coef))
    sign, cost, shortfall = loss.target, loss.weight, 1 - loss.target * scores[0]
    loss.differentiate(slice(0, rows.count), scores, np.empty_like(scores), 0.0)
    alpha, slack = np.abs(scores[0]), np.maximum(shortfall, 0)
    lost = 0 * alpha if loss.width else alpha * slack / 2
    classes = np.array([sign < 0, sign > 0], np.float64)
    terms = np.array([classes @ term for term in (cost, alpha, alpha * shortfall, lost)])
    signed = classes * (alpha * sign)
    pull = np.column_stack([signed.sum(axis=1), rows.matrix.transposed_times(signed.T).T])
    return _Sums(float(cost @ (slack if loss.width else slack**2)), terms, pull)


def _judge(problem: Problem, coef: Floats, sums: _Sums) -> tuple[float, float, float]:
    """The objective, and the parts of the gap that are due to the corner and to the solver."""
    _, alpha, aligned, lost = sums.terms
    # The heavier class's multipliers shrink until Σ αy = 0, which makes them feasible.
    shares = alpha.min() / np.maximum(alpha, 1e-300)
    free, ridge = problem.free[0] & (problem.ridge > 0), problem.ridge
    rounding = 32 * EPSILON * alpha.sum() * np.sqrt(problem.mean_square)
    residual = np.maximum(np.abs(ridge * coef[0] - shares @ sums.pull) - rounding, 0)
    corner = max(sums.loss - aligned.sum() + lost.sum(), 0.0)
    gap = sums.loss - shares @ aligned + shares**2 @ lost
    gap += (residual[free] ** 2 / ridge[free]).sum() / 2
    return sums.loss + float(ridge @ coef[0] ** 2) / 2, corner, max(float(gap) - corner, 0.0)


def _flat(sums: _Sums, width: float) -> tuple[float, float]:
    """The least objective with β = 0, and its intercept."""
    negative, positive = sums.terms[0]
    lead = (positive - negative) / (positive + negative)
    if width:
        return 2 * min(negative, positive), float(np.sign(round(lead, 14)))
    return 4 * negative * (positive / (negative + positive)), float(lead)


def _grow_support(
    rows: Rows[Hinge], is_hard: bool, squared: bool, tol: float, max_steps: int, monitor: Monitor
) -> LinearSolution | None:
    """None if the support of a soft margin outgrows memory."""
    members: Ints = np.zeros(0, np.intp)
    most_members = math.inf if is_hard else _MOST_SUPPORT * rows.count / max(1, rows.matrix.stored)
    fit = LinearSolution(np.zeros(rows.shape[1] - 1), 0.0, _NO_MULTIPLIERS, 0.0, Status.STALLED, 0)
    for steps in range(1, max_steps + 1):
        coef, count = np.r_[fit.intercept, fit.coef][None], max(250, len(members) // 4)
        worst = partial(_worst_of, count)
        inside, outside, *sides = total(
            _violators,
            *(rows.parts, rows.first, coef, members, count, squared),
            join=(add, add, worst, worst),
        )
        shortfall, places = map(np.concatenate, zip(*sides, strict=True))
        objective = float(fit.coef @ fit.coef) / 2 + inside
        if is_hard:  # Stretching the scores until no row falls short gives a feasible hyperplane.
            share = (1 - min(shortfall.max(initial=0.0), 1.0)) ** 2
        else:
            share = objective / (objective + outside)
        # The members' multipliers are feasible for all the rows.
        gap = 1 - (1 - fit.gap) * share
        monitor(gap)
        if not len(places) or steps == max_steps:
            status = Status.OUT_OF_STEPS if len(places) else Status.STALLED
            status = Status.CONVERGED if gap <= tol else status
            return replace(fit, alpha=_NO_MULTIPLIERS, gap=gap, status=status, steps=steps)
        if len(members) + len(places) > most_members:
            members = members[fit.alpha > 0]
        members = np.union1d(members, places)
        if len(members) > most_members:
            break
        some = rows.take(members)
        upper = some.loss.weight * (math.inf if is_hard else 1)
        fit = solve_linear_svm(some.matrix, some.loss.target, upper, tol=tol, squared=squared)
        if fit.status is Status.UNBOUNDED:
            return fit
    return None


def _violators(
    rows: Rows[Hinge], first: int, coef: Floats, members: Ints, count: int, squared: bool
) -> tuple[Any, ...]:
    """The loss of the members and of the others, and each class's worst among the others."""
    sign, cost = rows.loss.target, rows.loss.weight
    shortfall = 1 - sign * rows.scores(coef)[0]
    lost = cost * np.maximum(shortfall, 0) ** (1 + squared)
    is_member = np.isin(np.arange(first, first + rows.count), members)
    is_violator = ~is_member & (shortfall > 1e-12) & (cost > 0)
    sides = (np.flatnonzero(is_violator & (sign == side)) for side in (-1, 1))
    worst = (_worst_of(count, (shortfall[side], first + side)) for side in sides)
    return lost[is_member].sum(), lost[is_violator].sum(), *worst


def _worst_of(count: int, *groups: tuple[Floats, Ints]) -> tuple[Floats, Ints]:
    shortfall, places = map(np.concatenate, zip(*groups, strict=True))
    chosen = np.argpartition(-shortfall, count)[:count] if len(places) > count else slice(None)
    return shortfall[chosen], places[chosen]
