"""The support vector classifier as the textbook first states it: with a budget for slack."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.errors import DataError, NotSeparableError
from separatrix.estimators import validation
from separatrix.estimators.svm_base import PairwiseSVM, leaves_a_budget, per_pair, round_up
from separatrix.estimators.svm_sample import Pair, Sample
from separatrix.estimators.svm_spaces import Effort, PairFit, Space
from separatrix.solvers.slack_budget import find_cost
from separatrix.solvers.status import SMALL, Status

#: The relative error in a total of slacks that is put down to rounding.
_ROUNDING = 1e-10
#: A higher cost than one with this much error in its scores is beyond float64.
_MOST_NOISE = 1e-6
#: From this multiple of the typical cost, large kernel fits grow slow.
_SLOW_COST = 10.0
_ROWS_PER_PART = 500


class BudgetSVC(PairwiseSVM):
    """Maximise the margin M, subject to ‖β‖ = 1, yᵢf(xᵢ) ≥ M(1 − εᵢ) and Σ wᵢεᵢ ≤ budget.

    Scores are in units of the margin, as for `SVC`, whose other parameters and attributes it has.

    Parameters
    ----------
    budget : float
        The most slack in all, for each pair of classes. 0 gives the maximal margin classifier.
        Below the least total hinge loss there is no solution, which raises `NotSeparableError`.
        From twice the weight of the smaller class the margin is unbounded, a `ValueError`.
    kernel : {"linear", "rbf", "poly", "precomputed"} or callable, default="linear"

    Attributes
    ----------
    C_ : float, or array of shape (n_pairs,)
        A cost at which `SVC` gives the same boundary.
    """

    _saved = (*PairwiseSVM._saved, "C_")

    def __init__(
        self,
        budget: float,
        kernel: Any = "linear",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        *,
        scale: Any = False,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200,
        decision_function_shape: str = "ovr",
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.budget = budget
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.probability = probability
        self.class_weight = class_weight
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.decision_function_shape = decision_function_shape
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        super()._check_parameters()
        validation.check_number("budget", self.budget, 0, ends="[]")
        self._require_margin("A budget")

    def _record_fits(self, fits: list[PairFit]) -> None:
        super()._record_fits(fits)
        self.C_ = per_pair([fit.cost for fit in fits])

    def _fit_pair(
        self, space: Space, sample: Sample, pair: Pair, effort: Effort, start: PairFit | None
    ) -> PairFit:
        if self.budget == 0:
            return self._fit_hard_margin(space, sample, pair, effort)
        least = space.least_slack(pair)
        # Equal rows in different classes have slacks that sum to 2, whatever the kernel.
        floor = sample.unavoidable_slack(pair) if least is None else least
        if not floor * (1 - _ROUNDING) <= self.budget < 2 * pair.lighter_class_weight:
            if least is None and len(pair.rows) <= SMALL:
                floor = least = _least_slack(space, pair, effort)
            raise self._out_of_range(pair, floor, is_least=least is not None)

        fits = _search(space, pair, self.budget, effort, start)
        affordable = [fit for fit in fits if _is_affordable(fit, self.budget)]
        if not affordable:
            raise self._out_of_range(pair, min(fit.total_slack for fit in fits))
        best = max(affordable, key=lambda fit: fit.total_slack)
        gap = max(best.gap, 1 - best.total_slack / self.budget)
        failure = Status.STALLED if best.status is Status.CONVERGED else best.status
        return replace(best, gap=gap, status=Status.CONVERGED if gap <= effort.tol else failure)

    def _out_of_range(self, pair: Pair, least: float, is_least: bool = True) -> ValueError:
        classes, most = f"the classes {self._name(pair)}", 2 * pair.lighter_class_weight
        if not leaves_a_budget(least, pair):
            return NotSeparableError(
                f"No budget is valid for {classes}: no boundary has noticeably less slack than "
                f"the {most:.12g} of always predicting the larger class. Try "
                "class_weight='balanced', or another kernel."
            )
        lowest = round_up(least) if least > 0 else "0"
        advice = f"Use a budget of at least {lowest} and below {most:.12g}."
        if not is_least:
            above = f"the classes' overlap, which is {lowest} or more" if least else "their overlap"
            advice = f"Use a budget below {most:.12g}, and above {above}."
        if self.budget < most:
            return NotSeparableError(
                f"A budget of {self.budget:g} is infeasible: {classes} overlap by more. {advice}"
            )
        return ValueError(
            f"A budget of {self.budget:g} is unbounded: it can pay for misclassifying the smaller "
            f"of {classes} entirely, so the margin has no limit. {advice}"
        )


def _is_affordable(fit: PairFit, budget: float) -> bool:
    return fit.total_slack <= budget * (1 + _ROUNDING)


def _least_slack(space: Space, pair: Pair, effort: Effort) -> float:
    return min(fit.total_slack for fit in _search(space, pair, 0.0, effort, None))


def _parts_overspend(space: Space, pair: Pair, budget: float, effort: Effort) -> bool:
    """Whether small parts of the rows, each with a boundary of its own, exceed the budget.

    One boundary for all can do no better, and the parts are far quicker to fit at a huge cost.
    """
    order = np.argsort(pair.sign, kind="stable")
    n_parts = math.ceil(len(pair.rows) / _ROWS_PER_PART)
    spent = 0.0
    for index in range(n_parts):
        part = pair.subset(order[index::n_parts])
        spent += _least_slack(space, part, effort) if part.lighter_class_weight else 0.0
        # Give up once the parts, at this rate, would not settle it.
        if spent > budget or spent * n_parts <= budget * (index + 1):
            break
    return spent > budget


def _search(
    space: Space, pair: Pair, budget: float, effort: Effort, start: PairFit | None
) -> list[PairFit]:
    """Return the fits that came nearest to the budget from each side."""
    closeness = _ROUNDING if len(pair.rows) <= SMALL else effort.tol / 20
    inner = replace(effort, tol=max(min(closeness, effort.tol) / 1000, _ROUNDING))
    # By whether the fit is affordable.
    nearest: dict[bool, PairFit] = {}
    latest, typical = start, space.typical_cost(pair)
    has_tried_parts = len(pair.rows) <= SMALL

    def overspend(cost: float) -> float | None:
        nonlocal latest, has_tried_parts
        # A linear fit's noise comes from the columns' offsets, and no cost is beyond it.
        is_rising = nearest and latest and latest.linear is None and latest.cost < cost
        if is_rising and latest and latest.noise > _MOST_NOISE:
            return None
        may_be_infeasible = cost > _SLOW_COST * typical and True not in nearest
        if is_rising and may_be_infeasible and not has_tried_parts:
            has_tried_parts = True
            if _parts_overspend(space, pair, budget, effort):
                return None
        try:
            fit = latest = space.solve(pair, cost, inner, latest)
        except DataError:
            if not nearest:
                raise
            return None
        side, excess = _is_affordable(fit, budget), fit.total_slack - budget
        if side not in nearest or abs(excess) < abs(nearest[side].total_slack - budget):
            nearest[side] = fit
        return 0.0 if side and excess >= -closeness * budget else excess + closeness * budget / 2

    has_cost = start is not None and math.isfinite(start.cost)
    find_cost(overspend, start.cost if start and has_cost else typical)
    return list(nearest.values())
