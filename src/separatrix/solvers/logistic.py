"""Logistic regression, from the data's own units to the solver that suits the penalty.

    minimise  −log-likelihood + l1·‖β·unit‖₁ + l2·‖β·unit‖²/2,    the intercept being free

Solvers see centred columns of about unit size, with the penalty restated to match. That changes
nothing in the answer, and is what makes offsets such as Unix times and any mix of units harmless.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.losses import Binomial, Likelihood, Loss
from separatrix.linalg.matrix import Matrix, Moments
from separatrix.linalg.rows import Expansion
from separatrix.linalg.spread import each
from separatrix.linalg.spread_rows import as_loss, paired
from separatrix.solvers import aliasing, newton, plain_newton, proximal_newton
from separatrix.solvers.dwarfing import Dwarfing, Giants, find_dwarfing
from separatrix.solvers.firth import FirthRows
from separatrix.solvers.metrics import HessianSource, Metric, affordable_rows
from separatrix.solvers.separation import Separation, maximise_likelihood
from separatrix.solvers.smooth import Problem, Solution, Stopping
from separatrix.solvers.status import SMALL, Status

#: Beside giant rows full precision may never come, so the gap is checked after this many steps.
_FIRST_STEPS = 300
#: Plain Newton steps are tried up to this many multiplications each, and this many times.
_PLAIN_WORK, _PLAIN_STEPS = 6e5, 20


@dataclass(frozen=True)
class Penalty:
    l1: float
    l2: float
    #: For each column, the change in it whose coefficient is penalised.
    unit: Floats
    firth: bool = False

    @property
    def strength(self) -> Floats:
        """Roughly the penalty on a coefficient of 1 in each column."""
        with np.errstate(over="ignore"):
            return (np.sqrt(self.l1 + self.l2) * self.unit) ** 2


@dataclass(frozen=True)
class LogisticFit:
    """`solution.coef` and `separation.direction` are in the data's units, intercept first."""

    solution: Solution
    aliased: Bools
    separation: Separation | None = None


def fit_logistic(
    matrix: Matrix,
    loss: Likelihood,
    moments: Moments,
    penalty: Penalty,
    stopping: Stopping,
    *,
    intercept: bool,
    warm: Floats | None = None,
) -> LogisticFit:
    """Fit, given the columns' `moments` under the loss's weights."""
    loss, penalty = _ordinary_weights(loss, penalty)
    penalised = penalty.l1 > 0 or penalty.l2 > 0
    if dwarfing := find_dwarfing(paired(matrix, loss), moments, penalty.strength):
        moments = replace(moments, mean=moments.mean.copy())
        moments.mean[dwarfing.columns] = dwarfing.centers
    problem, units = standardise(matrix, loss, moments, penalty, intercept)
    separation, must_exist = None, penalised
    small = matrix.stored <= (500_000 if matrix.shape[0] <= SMALL else 20_000)
    stopping = replace(stopping, precise=small or not penalised)
    aliased = np.zeros(matrix.shape[1], bool) if penalised else _aliased(problem)
    if dwarfing and not penalty.firth:
        ordinary, suffices = _without_giants(matrix, loss, dwarfing, penalty, stopping, intercept)
        # Beside giants a column looks constant in the other rows, so it is they that must show
        # that it is neither aliased nor separating.
        if ordinary and not (ordinary.separation or (ordinary.aliased > aliased).any()):
            if suffices:
                return ordinary
            aliased, must_exist = ordinary.aliased, True
    if not penalised:
        problem = _identified(problem, aliased)
    warm = None if warm is None else units.to_working(warm)

    if not problem.free.any():
        solution = Solution(np.zeros(problem.free.shape), 0.0, Status.CONVERGED, 1)
    elif must_exist and dwarfing:
        solution = _minimise_dwarfed(problem, dwarfing, units, _start(problem, warm)[0], stopping)
    elif penalty.l1 > 0:
        solution = proximal_newton.minimise(problem, _start(problem, warm)[0], stopping)
    elif penalised:
        solution = _minimise_ridge(problem, warm, stopping)
    elif penalty.firth:
        firth = replace(problem, rows=FirthRows(problem.rows, problem.free))
        solution = newton.minimise(firth, firth.rows.expand(_null_model(problem)[0]), stopping)
    else:
        start, metric = _start(problem, warm)
        solution, separation = maximise_likelihood(problem, start, stopping, metric)
        if dwarfing and separation is None and solution.status is Status.CONVERGED:
            hidden = Giants(problem, dwarfing, units.scale).gap(solution.coef, stopping.tol)
            gap = max(solution.gap, hidden)
            solution = replace(solution, gap=gap, status=stopping.verdict(gap, Status.STALLED))

    coef = centred(units.to_original(solution.coef), penalty)
    if separation is not None:
        direction = units.to_original(separation.direction, tidy=True)
        separation = replace(separation, direction=direction)
    return LogisticFit(replace(solution, coef=coef, metric=None), aliased, separation)


def centred(coef: Floats, penalty: Penalty) -> Floats:
    """Only differences between classes matter, unless a lasso chooses among them."""
    if len(coef) > 1:
        shiftable = slice(0, 1 if penalty.l1 > 0 else None)
        coef[:, shiftable] -= coef[:, shiftable].mean(axis=0)
    return coef


def separating_columns(
    matrix: Matrix, loss: Likelihood, direction: Floats, intercept: bool
) -> list[int]:
    """A few columns that still separate the classes completely, as `direction` does."""
    moments, loss = matrix.moments(loss.weight), loss.changed(partial(replace, offset=None))

    def suffice(columns: list[int]) -> bool:
        index = np.sort(columns)
        some = Moments(moments.mean[index], moments.spread[index])
        none, stopping = Penalty(0, 0, np.ones(len(index))), Stopping(1e-8, 200)
        fit = fit_logistic(
            matrix.take_columns(index), loss, some, none, stopping, intercept=intercept
        )
        return fit.separation is not None and fit.separation.complete

    size = moments.spread if intercept else np.hypot(moments.mean, moments.spread)
    influence = np.ptp(np.vstack([direction[:, 1:], 0 * size]), axis=0) * size
    ranked = np.argsort(-influence, kind="stable")[: np.count_nonzero(influence)].tolist()
    counts = (count for count in (1, 2, 3, 5, 8) if count < len(ranked))
    kept = next((ranked[:count] for count in counts if suffice(ranked[:count])), ranked)
    for column in kept[::-1] if len(kept) <= 8 else ():
        others = [other for other in kept if other != column]
        if others and suffice(others):
            kept = others
    return kept


@dataclass(frozen=True)
class Units:
    center: Floats
    scale: Floats
    #: The columns that can explain anything.
    varying: Bools

    def to_working(self, coef: Floats) -> Floats:
        slopes = coef[:, 1:]
        return np.column_stack([coef[:, 0] + slopes @ self.center, slopes * self.scale])

    def to_original(self, coef: Floats, *, tidy: bool = False) -> Floats:
        """With `tidy`, an intercept that is only rounding error becomes exactly zero."""
        result = np.empty(coef.shape)
        result[:, 1:] = slopes = np.where(self.varying, coef[:, 1:] / self.scale, 0.0)
        result[:, 0] = coef[:, 0] - slopes @ self.center
        if tidy:
            rounding = 1e-9 * np.abs(coef).max() + 1e-14 * np.abs(slopes) @ np.abs(self.center)
            result[np.abs(result[:, 0]) < rounding, 0] = 0
        return result


def _ordinary_weights(loss: Likelihood, penalty: Penalty) -> tuple[Likelihood, Penalty]:
    """Divide the objective by an extreme weight, so that squared gradients stay in range."""
    heaviest, divisor = loss.weight_range[1], 1.0
    if not (1e-20 < heaviest < 1e20 or penalty.firth):
        loss, divisor = (
            loss.changed(lambda own: replace(own, weight=own.weight / heaviest)),
            heaviest,
        )
    l1, l2 = (min(strength / divisor, 1e290) for strength in (penalty.l1, penalty.l2))
    return loss, replace(penalty, l1=l1, l2=l2)


def standardise(
    matrix: Matrix, loss: Loss, moments: Moments, penalty: Penalty, intercept: bool
) -> tuple[Problem, Units]:
    """The problem on centred columns of about unit size, and the way back."""
    width, total = 1 + matrix.shape[1], loss.total_weight
    center = moments.mean if intercept else np.zeros(width - 1)
    size = moments.spread if intercept else np.hypot(moments.mean, moments.spread)
    varying = size > 0
    # A column that the ridge holds near zero is measured against the ridge instead.
    scale = np.hypot(size, penalty.unit * np.sqrt(penalty.l2 / total))
    scale = np.where(varying, np.maximum(scale, 1e-300), np.maximum(np.abs(center), 1))
    ridge, lasso, mean_square = np.zeros(width), np.zeros(width), np.ones(width)
    with np.errstate(over="ignore"):
        ridge[1:] = (np.sqrt(penalty.l2) * penalty.unit / scale) ** 2
        lasso[1:] = np.minimum(penalty.l1 * penalty.unit / scale, 1e150)
    mean_square[1:] = (size / scale) ** 2
    free = np.empty((loss.k, width), bool)
    free[:, 0], free[:, 1:] = intercept, varying
    rows = paired(matrix.standardised(center, scale), loss)
    return Problem(rows, free, ridge, lasso, mean_square), Units(center, scale, varying)


def _aliased(problem: Problem) -> Bools:
    """Aliasing is a matter of the columns alone, so two classes stand in for any number."""
    plain = paired(problem.rows.matrix, as_loss(each(_one_class, problem.rows.loss.weight), 1))
    return ~aliasing.independent(plain, problem.free[:1])[0][0, 1:]


def _identified(problem: Problem, aliased: Bools) -> Problem:
    """Fix at zero each aliased column and, with many classes, the first class."""
    free = problem.free.copy()
    free[:, 1:] &= ~aliased
    free[: len(free) > 1] = False
    return replace(problem, free=free)


def _one_class(weight: Floats) -> Binomial:
    return Binomial(np.zeros(len(weight)), weight)


def _without_giants(
    matrix: Matrix,
    loss: Likelihood,
    dwarfing: Dwarfing,
    penalty: Penalty,
    stopping: Stopping,
    intercept: bool,
) -> tuple[LogisticFit | None, bool]:
    """The other rows' fit, and whether the giants add nothing to its loss, which makes it final."""

    def dropped(own: Likelihood, first: int) -> Likelihood:
        is_giant = np.isin(first + np.arange(len(own.weight)), dwarfing.giants)
        return replace(own, weight=own.weight * ~is_giant)

    whole = paired(matrix, loss)
    rest = loss.changed(dropped, whole.first)
    if not rest.class_totals().all():
        return None, False
    fit = fit_logistic(
        matrix, rest, matrix.moments(rest.weight), penalty, stopping, intercept=intercept
    )
    least, reached = (rows.expand(fit.solution.coef).loss for rows in (paired(matrix, rest), whole))
    return fit, fit.solution.status is Status.CONVERGED and reached <= least < np.inf


@np.errstate(over="ignore", invalid="ignore")  # A trial step may overflow, and is then refused.
def _minimise_dwarfed(
    problem: Problem, dwarfing: Dwarfing, units: Units, start: Expansion, stopping: Stopping
) -> Solution:
    """Go on to full precision, and let the giant rows' own gap have the last word."""
    solver = proximal_newton if problem.lasso.any() else newton
    stopping = replace(stopping, precise=True)
    problem.rows.rounding = 1e-7  # A giant's score may be a small difference of huge terms.
    giants = Giants(problem, dwarfing, units.scale)
    guided = replace(problem, guess=giants.metric) if giants.are_few else problem
    # Hessians are quicker where they can be had, but giants may make them too near singular.
    attempt, steps = guided if HessianSource(problem).cost == np.inf else problem, 0
    while True:
        most = min(max(_FIRST_STEPS, steps), stopping.max_steps - steps)
        solution = solver.minimise(attempt, start, replace(stopping, max_steps=most))
        steps, gap = (
            steps + solution.steps,
            max(solution.gap, giants.gap(solution.coef, stopping.tol)),
        )
        is_spent = solution.steps < most and attempt is guided
        if gap <= stopping.tol or is_spent or steps >= stopping.max_steps:
            break
        attempt, start = guided, problem.expand(solution.coef)
    failure = Status.OUT_OF_STEPS if steps >= stopping.max_steps else Status.STALLED
    return Solution(solution.coef, gap, stopping.verdict(gap, failure), steps)


def _minimise_ridge(problem: Problem, warm: Floats | None, stopping: Stopping) -> Solution:
    rows, (k, width) = problem.rows, problem.rows.shape
    is_tiny = stopping.precise and k == 1 and (rows.count + width) * width**2 < _PLAIN_WORK
    if is_tiny and problem.free.all() and rows.parts is rows:
        solution = plain_newton.minimise(
            rows.matrix.to_dense(),
            rows.loss,
            problem.ridge,
            _null_model(problem)[0] if warm is None else warm,
            replace(stopping, max_steps=min(stopping.max_steps, _PLAIN_STEPS)),
        )
        if solution.status is Status.CONVERGED:
            return solution
    # Where a good Hessian is too dear, many passes are to be expected.
    if affordable_rows(rows) < 64 * width and (coarse := rows.coarse()):
        problem = replace(problem, rows=coarse)
    start, metric = _start(problem, warm)
    return newton.minimise(problem, start, stopping, metric)


def _null_model(problem: Problem) -> tuple[Floats, float]:
    """The best coefficients with no slopes, and their loss. With offsets, both are guesses."""
    loss, coef = problem.rows.loss, np.zeros(problem.free.shape)
    totals = loss.class_totals()
    log_shares = np.log(totals) - np.log(totals.sum())
    if not problem.free[-1, 0]:
        return coef, float(totals.sum() * np.log(len(totals)))
    coef[:, 0] = log_shares[1] - log_shares[0] if loss.k == 1 else log_shares
    if (offsets := loss.offset_totals) is not None:
        coef[:, 0] -= offsets / totals.sum()
    return _admissible(problem, coef), -float(totals @ log_shares)


def _admissible(problem: Problem, coef: Floats) -> Floats:
    """Much the same model, with zeros where the problem fixes them."""
    if len(coef) > 1 and not problem.lasso.any():
        coef = coef - (coef.mean(axis=0) if problem.free[0].any() else coef[0])
    return np.where(problem.free, coef, 0.0)


def _start(problem: Problem, warm: Floats | None) -> tuple[Expansion, Metric | None]:
    """An earlier fit, a fit to a sample of the rows, or the null model, whichever serves."""
    null, null_loss = _null_model(problem)
    metric = None
    if warm is None and (pilot := _pilot_fit(problem, null, null_loss)):
        warm, metric = pilot.coef, pilot.metric
        if HessianSource(problem).cost < newton.CHEAP:
            metric = None
    if warm is not None:
        at = problem.expand(_admissible(problem, warm))
        if problem.rows.loss.offset_totals is not None:
            null_loss = problem.rows.expand(null).loss
        if problem.objective(at) < null_loss:
            return at, metric if metric and metric.is_hessian else None
    return problem.expand(null), None


def _pilot_fit(problem: Problem, null: Floats, null_loss: float) -> Solution | None:
    """On tall data, most of the way to the optimum can be made on a few of the rows."""
    rows = problem.rows
    if (rows.fine or rows).pass_cost < 350_000:
        return None
    # The null loss per unit of weight is small when a class is rare, and then more rows are needed.
    information = null_loss / rows.loss.total_weight
    count = max(rows.count / 16, 50 * problem.free.size / information)
    if count > rows.count / 5:
        return None
    sample = rows.sample(int(count))
    if not sample.loss.class_totals().all():
        return None
    # The extra ridge stops a column that is rare in the sample from running away.
    ridge = problem.ridge + sample.loss.weight.mean() * (np.arange(len(problem.ridge)) > 0)
    pilot = replace(problem, rows=sample, ridge=ridge)
    stopping = Stopping(0.02 * problem.free.size / sample.count, 30)
    solver = proximal_newton if problem.lasso.any() else newton
    return solver.minimise(pilot, pilot.expand(null), stopping)
