"""Maximum likelihood, with an exact account of when the maximum does not exist.

Write each contest between a row's class and a rival as a vector z, so that z·coef is the lead. A
direction d *separates* if every z·d ≥ 0 and some z·d > 0: the likelihood then rises along d for
ever. By Stiemke's lemma, no such d exists if and only if Σ λz = 0 for some weights λ > 0.

A Newton step δ supplies such weights. With u the rival's probability, λ = w·u·(1 + δ's change in
the rival's score − its mean change) sums the z to zero exactly, and is positive if δ moves no score
by much. So a converged fit proves its own existence for the price of one pass.

Contests that spoil this proof are set aside until the rest pass it. A separating direction must
then be a null vector of the rest, which leaves a small linear program over those set aside.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.linalg import cholesky
from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.losses import Likelihood
from separatrix.linalg.rows import Expansion, Rows
from separatrix.linalg.spread import each, total
from separatrix.linalg.spread_rows import paired
from separatrix.solvers import aliasing, newton
from separatrix.solvers.metrics import Factorised, Metric
from separatrix.solvers.smooth import Problem, Solution, Stopping
from separatrix.solvers.status import Status

# The proof needs leads to move by less than 1. The rest is a margin for rounding.
_SAFE_MOVE = 0.25
# A lead this long leaves a rival so unlikely that rounding can hide its part in the Newton step.
_LONG_LEAD = 16.0
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Separation:
    #: Leads by at least 1 in every contest that is won, and by 0 in the others.
    direction: Floats
    #: The contests that are won for certain in the limit.
    won: Bools
    #: Whether that is all of them, so that nothing is left to estimate.
    complete: bool


def maximise_likelihood(
    problem: Problem, start: Expansion, stopping: Stopping, metric: Metric | None
) -> tuple[Solution, Separation | None]:
    """Fit a problem with no penalty and no aliased column. Under separation, fit the limit."""
    rows: Rows[Likelihood] = problem.rows
    contests = each(lambda loss: loss.contests(), rows.loss)
    aside, rest = each(np.zeros_like, contests), problem
    null: Floats = np.zeros((0, *start.coef.shape))
    coef, drift, steps = start.coef, None, 0
    while rest.free.any():
        rough = replace(
            stopping,
            tol=max(min(stopping.tol, 1e-9), 1e-11),
            precise=False,
            floor=total(_floor, rest.rows.loss, aside, join=min),
        )
        at = start if rest is problem else rest.rows.expand(coef)
        solution = newton.minimise(rest, at, rough, metric)
        coef, steps, metric = solution.coef, steps + solution.steps, None
        if solution.status is Status.OUT_OF_STEPS:
            return solution, None
        undecided = each(np.greater, contests, aside)
        if solution.status is Status.UNBOUNDED:
            doubts = undecided if total(np.count_nonzero, undecided) else None
        else:
            coef, metric, doubts = _attempt_proof(rest, coef, undecided)
        if doubts is None:
            break
        drift, metric = coef if drift is None else drift, None
        aside = each(np.logical_or, aside, doubts)
        rest, null = _conceding(problem, aside)
        coef = coef - _null_part(coef, problem, rest, null)

    separation = None
    if drift is not None:
        won, direction = _winnable(rows, aside, null, _null_part(drift, problem, rest, null))
        if _differ(won, aside):
            rest, null = _conceding(problem, won)
            won, direction = _winnable(rows, won, null, _null_part(direction, problem, rest, null))
            coef, metric = drift - _null_part(drift, problem, rest, null), None
        if total(np.count_nonzero, won):
            complete = not (_differ(won, contests) or total(_has_mixed_rows, rows.loss, won))
            separation = Separation(direction, won, complete)
            if not rest.free.any():
                return Solution(np.zeros(coef.shape), 0.0, Status.CONVERGED, steps), separation
    solution = newton.minimise(rest, rest.rows.expand(coef), stopping, metric)
    return replace(solution, steps=min(steps + solution.steps, stopping.max_steps)), separation


def _differ(some: Bools, others: Bools) -> bool:
    return bool(total(np.count_nonzero, each(np.not_equal, some, others)))


def _has_mixed_rows(loss: Likelihood, aside: Bools) -> bool:
    """Whether some row holds both successes and failures."""
    return bool(((loss.weight > 0) & ~(loss.contests() | aside).any(axis=0)).any())


def _floor(loss: Likelihood, aside: Bools) -> float:
    """A loss that can be reached only with a lead in every contest."""
    if _has_mixed_rows(loss, aside):
        return 0.0
    return 0.5 * float(loss.weight.min(where=loss.weight > 0, initial=np.inf))


def _attempt_proof(
    problem: Problem, coef: Floats, undecided: Bools
) -> tuple[Floats, Metric, Bools | None]:
    """Return better coefficients, the exact Hessian, and any contests that spoil the proof."""
    rows, index = problem.rows, np.flatnonzero(problem.free)
    at, hessian = rows.expand_with_hessian(coef)
    hessian = hessian[np.ix_(index, index)]
    metric = Factorised(cholesky.factorise_damped(hessian), problem)
    step = -metric.solve(at.gradient)
    is_singular = cholesky.factorise(hessian, -1e-11 * hessian.diagonal().max()) is None

    def spoilers(part: Rows[Likelihood], moves: Floats, curvature: Any, among: Bools) -> Bools:
        # Against the row's mean move, not its own class's: conceded rivals have no part in that.
        doubts = (moves - (curvature * moves).sum(axis=0) if len(moves) > 1 else moves) > _SAFE_MOVE
        if is_singular:
            offset = 0.0 if part.loss.offset is None else part.loss.offset
            doubts |= part.loss.leads(part.scores(coef) + offset) > _LONG_LEAD
        return doubts & among

    moves = each(lambda part: part.loss.leads(part.scores(step)), rows.parts)
    doubts = each(spoilers, rows.parts, moves, at.curvature if len(coef) > 1 else None, undecided)
    is_spoilt, longest = total(
        lambda doubts, moves: (doubts.any(), np.abs(moves).max()), doubts, moves, join=(max, max)
    )
    return coef + step if longest < _SAFE_MOVE else coef, metric, doubts if is_spoilt else None


def _conceding(problem: Problem, won: Bools) -> tuple[Problem, Floats]:
    """The problem without some contests, and the directions that it no longer sees."""
    rows = paired(problem.rows.matrix, problem.rows.loss.conceding(won))
    free, null = aliasing.independent(rows, problem.free)
    largest = np.abs(null).max(axis=(1, 2), keepdims=True)
    return replace(problem, rows=rows, free=free), null * (np.abs(null) > _ROUNDING * largest)


def _null_part(coef: Floats, problem: Problem, rest: Problem, null: Floats) -> Floats:
    return np.tensordot(coef[problem.free & ~rest.free], null, axes=1)


class _Doubted:
    """The contests that are set aside, among some rows in memory."""

    def __init__(self, rows: Rows[Likelihood], aside: Bools) -> None:
        self._aside, involved = aside, np.flatnonzero(aside.any(axis=0))
        self._rows = rows if len(involved) in (0, rows.count) else rows.take(involved)
        self._chosen = aside[:, involved] if len(involved) else aside
        lengths = np.sqrt(1 + self._rows.matrix.squared_lengths())
        self._lengths = np.broadcast_to(lengths, self._chosen.shape)[self._chosen]

    def leads(self, direction: Floats) -> Floats:
        raw = self._rows.loss.leads(self._rows.scores(direction))[self._chosen]
        return raw * (np.abs(raw) > _ROUNDING * np.linalg.norm(direction) * self._lengths)

    def table(self, vectors: Floats) -> sparse.csr_array:
        """Each contest's lead along each vector."""
        return sparse.vstack([sparse.csr_array(self.leads(one)[None]) for one in vectors]).T.tocsr()

    def marking(self, winning: Bools) -> Bools:
        won = np.zeros_like(self._aside)
        won[self._aside] = winning
        return won


def _winnable(
    rows: Rows[Likelihood], aside: Bools, null: Floats, guess: Floats
) -> tuple[Bools, Floats]:
    """The most contests among those set aside that a null vector can win, and that vector."""
    if not len(null):
        return each(np.zeros_like, aside), guess
    doubted = each(_Doubted, rows.parts, aside)

    def shortest(some: _Doubted, won: Bools, aside: Bools, direction: Floats) -> float:
        return float(some.leads(direction).min(where=won[aside], initial=np.inf))

    # The way that the fit was drifting usually wins them all.
    won, direction = aside, guess
    lead = total(shortest, doubted, won, aside, direction, join=min)
    if not lead > 0:
        tables = dict(total(lambda some, first: [(first, some.table(null))], doubted, rows.first))
        winning, weights = _most_wins(sparse.vstack(list(tables.values()), format="csr"))
        ends = np.cumsum([table.shape[0] for table in tables.values()])
        verdicts = dict(zip(tables, np.split(winning, ends[:-1]), strict=True))
        won = each(lambda some, first: some.marking(verdicts[first]), doubted, rows.first)
        direction = np.tensordot(weights, null, axes=1)
        lead = total(shortest, doubted, won, aside, direction, join=min)
    return won, direction / lead if lead < np.inf else direction


def _most_wins(leads: sparse.csr_array) -> tuple[Bools, Floats]:
    """Find weights b with leads·b ≥ 0 that make as many entries positive as can be."""
    from scipy.optimize import linprog

    size = abs(leads).max(axis=1).toarray().ravel()
    leads = sparse.diags_array(1 / np.where(size > 0, size, 1)) @ leads
    count, width = leads.shape
    winning, weights = np.zeros(count, bool), np.zeros(width)
    # Each round maximises the sum of the undecided leads. Those already won need no constraint,
    # because enough of the earlier weights can be added to keep them won.
    while (undecided := ~winning & (size > 0)).any():
        table = leads[undecided]
        binding = np.zeros(table.shape[0], bool)
        binding[:: 1 + table.shape[0] // (200 + 4 * width)] = True
        while True:
            zeros = np.zeros(binding.sum())
            found = linprog(-table.sum(axis=0), -table[binding], zeros, bounds=(-1, 1)).x
            reached = table @ found
            broken = np.flatnonzero((reached < -_ROUNDING) & ~binding)
            if not len(broken):
                break
            binding[broken[np.argsort(reached[broken])[: 100 + width]]] = True
        if not (reached > 1e-6).any():
            break
        weights = weights + _harmless(leads[winning], weights, found)
        winning[undecided] = reached > 1e-6
    if winning.any():
        # A term that the data leave undecided must not pass for one with a finite estimate.
        nudge = np.random.default_rng(0).uniform(0.5, 1, width)
        weights = weights + 1e-3 * _harmless(leads[winning], weights, nudge)
    return winning, weights


def _harmless(leads: sparse.csr_array, weights: Floats, addition: Floats) -> Floats:
    """`addition`, shortened until adding it to `weights` keeps half of every lead."""
    harm = (-(leads @ addition) / (leads @ weights)).max(initial=0.0)
    return addition / max(1.0, 2 * harm)
