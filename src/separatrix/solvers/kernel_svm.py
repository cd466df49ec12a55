"""The dual of the support vector machine, for any kernel.

    maximise  y·c − cᵀKc/2   subject to   Σc = 0  and  0 ≤ yᵢcᵢ ≤ Cᵢ

Here c = αy is the signed multiplier, and r = y − Kc is the residual. At the optimum there is an
intercept b with r ≤ b wherever c can rise, and r ≥ b wherever it can fall.

Each round solves the problem on a working set of violators, and updates the residuals of the active
rows. Rows that look settled are shelved, and catch up before the end. The search runs in float32
for as long as its measured error leaves room for the tolerance.
"""

import math
from dataclasses import dataclass

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.kernel_gram import Gram
from separatrix.solvers.kernel_conditions import Assessment
from separatrix.solvers.kernel_dual import Dual
from separatrix.solvers.status import Monitor, Status, unmonitored

#: Scores with more rounding error than this, in units of the margin, are not worth having.
NOISE_LIMIT = 0.02
_PATIENCE, _ROUGH_PATIENCE = 30, 3


@dataclass(frozen=True)
class KernelSolution:
    #: c = αy.
    coef: Floats
    intercept: float
    #: The score of each row, with the intercept.
    scores: Floats
    #: An estimate of the rounding error in the scores.
    noise: float
    gap: float
    status: Status
    steps: int
    #: Whether float32 was accurate enough throughout.
    is_rough: bool


def solve_kernel_svm(
    gram: Gram,
    rows: Ints,
    sign: Floats,
    cost: Floats,
    *,
    tol: float,
    to_full_precision: bool = False,
    max_steps: int | None = None,
    start: Floats | None = None,
    monitor: Monitor = unmonitored,
) -> KernelSolution:
    """Solve on these rows of the Gram matrix. An infinite `cost` asks for the hard margin."""
    is_hard = bool(np.isinf(cost[0]))
    aim = 0.0 if to_full_precision else min(tol, 1e-9) if is_hard else tol
    limit = max_steps or 20_000 + len(rows) // 10
    with np.errstate(over="ignore", invalid="ignore"):
        dual = Dual(gram, rows, sign, cost, start, aim)
        while True:
            pool.checkpoint()
            found = dual.assess()
            gap = dual.gap(found)
            monitor(gap)
            is_drowned = not (dual.noise <= NOISE_LIMIT and math.isfinite(dual.objective))
            # The gap alone would pass a fit with a few scores far out, or much still to gain.
            is_close = gap <= aim and found.violation <= 5 * aim
            is_close = is_close and found.prospect <= dual.objective * aim / 100
            is_stuck = dual.idle_rounds > _PATIENCE or found.violation <= dual.floor
            if dual.is_rough and (is_drowned or dual.stiff_rounds > _ROUGH_PATIENCE):
                dual.become_exact()
            elif is_drowned or dual.is_unbounded:
                status = Status.UNBOUNDED if is_hard else Status.STALLED
                return _solution(dual, found, math.inf, status)
            elif not (is_close or is_stuck) and dual.steps < limit:
                dual.shelve_settled_rows(found)
                dual.improve(found, to_full_precision=aim == 0)
            elif not dual.refresh():
                # Every residual is up to date, so the gap can be judged with their rounding.
                noise = dual.measure_noise(found)
                sure_gap = dual.gap(found, noise)
                is_done = is_close and sure_gap <= tol
                is_hopeless = not is_done and (is_stuck or sure_gap - gap > 0.8 * tol)
                if dual.is_rough and (noise > tol or is_hopeless) and dual.steps < limit:
                    dual.become_exact()
                elif sure_gap <= tol:
                    return _solution(dual, found, sure_gap, Status.CONVERGED)
                elif is_stuck or dual.steps >= limit:
                    failure = Status.STALLED if is_stuck else Status.OUT_OF_STEPS
                    return _solution(dual, found, sure_gap, failure)
                else:
                    aim /= 3


def _solution(dual: Dual, found: Assessment, gap: float, status: Status) -> KernelSolution:
    scores = dual.sign - dual.all_residual + found.intercept
    return KernelSolution(
        dual.all_coef, found.intercept, scores, dual.noise, gap, status, dual.steps, dual.is_rough
    )
