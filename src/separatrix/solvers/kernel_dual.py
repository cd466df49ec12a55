"""A feasible point of the kernel SVM's dual, and the moves that improve it.

`kernel_svm` states the problem, and decides which move comes next.
"""

import math

import numpy as np

from separatrix.linalg.arrays import EPSILON, Floats, Ints
from separatrix.linalg.kernel_cache import ActiveKernel
from separatrix.linalg.kernel_gram import Gram
from separatrix.linalg.kernel_matrix import KernelMatrix
from separatrix.solvers import smo
from separatrix.solvers.kernel_block import solve_block
from separatrix.solvers.kernel_conditions import Assessment, assess, relative_gap
from separatrix.solvers.kernel_selection import Selection
from separatrix.solvers.status import Status

#: Not powers of two, at which a block's rows would all compete for the same lines of a cache.
_SMALLEST_SET, _LARGEST_SET, _LARGEST_STIFF_SET = 192, 1008, 2032
#: About what a few rounds cost in overhead, however little they do.
_CYCLES_PER_ROUND = 1_000_000
_OUTLINE_STEPS_PER_ROW = 12
_LARGEST_BLOCK_BYTES = 50_000_000
#: So many rounds that neither halve the violation nor gain this share are a crawl.
_CRAWLING_ROUNDS, _CRAWLING_GAIN = 10, 1e-4
_AUDITED_ROWS = 32
#: While a round gains this share of the objective, the solution has yet to take shape.
_EARLY_GAIN = 5e-3


class Dual:
    """A feasible point. Arrays cover the active rows, except where named ``all_``."""

    def __init__(
        self,
        gram: Gram,
        rows: Ints,
        sign: Floats,
        cost: Floats,
        start: Floats | None,
        aim: float,
    ) -> None:
        self.gram, self.rows, self.sign = gram, rows, sign
        self.all_lower = np.where(sign > 0, 0.0, -cost)
        self.all_upper = np.where(sign > 0, cost, 0.0)
        self.all_coef = np.zeros(len(rows)) if start is None else start.copy()
        #: √K[i, i], for rows that have been in a working set.
        self.all_norms = np.zeros(len(rows))
        #: The largest of those among the latest support vectors.
        self.reach = 0.0
        #: Rounds so far, and those of them in which SMO was too slow to finish.
        self.steps = self.stiff_rounds = 0
        #: The last round that halved the violation or gained much, and the violation then.
        self.milestone = 0, math.inf
        #: The last round's share of the objective.
        self.gain = 0.0
        #: The violation that is put down to rounding, in units of the noise.
        self.noise_multiple = 8.0
        self.is_unbounded = False
        self._selection = Selection()
        matrix = gram.exact() if aim < 1e-6 or len(rows) <= _SMALLEST_SET else gram.rough()
        lines = gram.lines(matrix, rows) if start is None else None
        if lines:  # This first round often is the last. At full precision it is only an outline.
            state = sign, self.all_coef, self.all_lower, self.all_upper
            smo.improve(lines.target.block, *state, aim / 2.5 or 1e-3, 4 * len(rows), lines)
            self.steps, lines = 1, None
        self._work_on(matrix, may_store=not self.steps)
        if self.all_coef.any():
            some = self.places[np.flatnonzero(self.all_coef)[:16]]
            norms = np.sqrt(np.abs(self.matrix.block(some, some).diagonal()))
            self.all_norms[:] = self.reach = float(norms.mean())
        self._recompute(rescale=start is not None)

    def _work_on(self, matrix: KernelMatrix, may_store: bool = True) -> None:
        stored = self.gram.stored(matrix, self.rows) if may_store else None
        #: The next working set, if it is already known to hold every row that matters.
        self.proposal: Ints | None = np.arange(len(self.rows)) if stored else None
        self.matrix: KernelMatrix = stored or matrix
        self.is_rough = bool(self.matrix.dtype == np.float32)
        self._epsilon = float(np.finfo(self.matrix.dtype).eps)
        #: Where each row is in `matrix`.
        self.places: Ints = np.arange(len(self.rows)) if stored else self.rows
        self.kernel = ActiveKernel(self.matrix, self.places, self.gram.cache_bytes)

    def _recompute(self, rescale: bool = False) -> None:
        """Find every residual from nothing, and make every row active."""
        self.all_residual = self.sign.copy()
        self._subtract_change(np.arange(len(self.rows)), self.all_coef)
        if rescale and self.all_coef.any():
            self._rescale()
        self.objective = float(self.all_coef @ (self.sign + self.all_residual)) / 2
        self.noise = self.peak_noise = 0.0
        #: Rounds in a row that improved neither the objective nor the violation.
        self.idle_rounds, self.least_violation = 0, math.inf
        self._estimate_noise(self._sum_of_squares(slice(None)))
        self._activate_all()

    def _rescale(self) -> None:
        """Move a start made for other costs to the best feasible multiple of itself."""
        coef, scores = self.all_coef, self.sign - self.all_residual
        support = np.flatnonzero(coef)
        bound = (self.all_upper + self.all_lower)[support]
        most, curvature = (bound / coef[support]).min(), coef @ scores
        factor = min(most, (self.sign @ coef) / curvature if curvature > 0 else 1.0)
        scaled = coef[support] * factor
        coef[support] = np.where(scaled / bound > 1 - 8 * EPSILON, bound, scaled)
        self.all_residual = self.sign - factor * scores

    def _subtract_change(self, among: Ints, change: Floats) -> None:
        moved = change.nonzero()[0]
        if len(moved):
            product = self.matrix.times(self.places[among], self.places[moved], change[moved])
            self.all_residual[among] -= product

    def _activate_all(self) -> None:
        self.active = np.arange(len(self.rows))
        self.coef, self.residual = self.all_coef, self.all_residual
        self.lower, self.upper = self.all_lower, self.all_upper
        self.is_free = (self.lower < self.coef) & (self.coef < self.upper)
        #: Groups of rows, each with the coefficients for which its residuals hold.
        self.shelves: list[tuple[Ints, Floats]] = []
        #: The last round's free coefficients, as positions among the active rows.
        self.recent: Ints = self.active[:0]
        self.kernel.restart(self.places)

    def become_exact(self) -> None:
        del self.matrix, self.kernel  # Before their successors are allocated.
        if not math.isfinite(self.noise + self.objective):  # Float32 overflowed, so start afresh.
            self.all_coef[:] = self.all_norms[:] = self.reach = 0.0
        self._work_on(self.gram.exact())
        self._recompute()

    def refresh(self) -> bool:
        """Bring every residual up to date. Return False if they all were."""
        if not self.is_rough and self.peak_noise > max(30 * self.noise, 1e-13):
            self._recompute()  # Coefficients that were once far larger have left their rounding.
            return True
        if not self.shelves:
            return False
        self.all_residual[self.active] = self.residual
        for shelved, coef in self.shelves:
            self._subtract_change(shelved, self.all_coef - coef)
        self._activate_all()
        return True

    def assess(self) -> Assessment:
        found = assess(self.residual, self.coef, self.lower, self.upper, self.reach * self.reach)
        #: The latest assessment's, which narrows with the active rows.
        self._comfort_by_side = found.comfort_by_side
        return found

    def gap(self, found: Assessment, noise: float = 0.0) -> float:
        excess = found.excess
        if noise:
            in_doubt = found.comfort < 2 * noise
            excess += noise * (self.upper - self.lower)[in_doubt].sum() / 2
        total_alpha = float(self.sign @ self.all_coef) if found.violation < 0.5 else math.inf
        return relative_gap(self.objective, total_alpha, excess, found.violation, noise)

    def _sum_of_squares(self, among: Ints | slice) -> float:
        """Of the sizes of these rows' terms in a score."""
        terms = self.all_coef[among] * self.all_norms[among]
        return float(terms @ terms)

    def _estimate_noise(self, sum_of_squares: float) -> None:
        self._squares = sum_of_squares
        self.noise = self._epsilon * self.reach * math.sqrt(sum_of_squares)
        self.peak_noise = max(self.peak_noise, self.noise)
        #: The violation below which there is only rounding.
        self.floor = 200 * EPSILON + (0 if self.is_rough else self.noise_multiple * self.noise)

    def measure_noise(self, found: Assessment) -> float:
        """The typical error of the residuals that matter, which are those nearest the margin."""
        if self.is_rough and self.all_coef.any():
            count = min(max(found.n_free, _AUDITED_ROWS), len(self.rows))
            near = np.sort(np.argpartition(found.comfort, count - 1)[:count])
            probes, support = near[:: -(-count // _AUDITED_ROWS)], np.flatnonzero(self.all_coef)
            scores = self.gram.audit(self.rows[probes], self.rows[support], self.all_coef[support])
            errors = self.sign[probes] - scores - self.all_residual[probes]
            self.noise = float(np.sqrt(np.mean(errors**2)))
        return self.noise

    def shelve_settled_rows(self, found: Assessment) -> None:
        """Stop updating rows far from moving or, if updates are cheap, just propose the others."""
        if len(self.active) <= 2 * _SMALLEST_SET or self.proposal is not None or not self.objective:
            return
        if found.n_settled < len(self.active) / 5:
            return
        is_settled = found.settled
        if self.kernel.has_room_for(found.n_free) and not self.stiff_rounds:
            # Shelved rows would lose their cached values, and catching up would compute them again.
            unsettled = np.flatnonzero(~is_settled)
            if len(unsettled) ** 2 * self.matrix.dtype.itemsize <= _LARGEST_BLOCK_BYTES:
                self.proposal = unsettled
            return
        leaving, kept = np.flatnonzero(is_settled), np.flatnonzero(~is_settled)
        shelved = self.active[leaving]
        self.all_residual[shelved] = self.residual[leaving]
        self.shelves.append((shelved, self.all_coef.copy()))
        self.recent = np.searchsorted(kept, self.recent)
        self.active, self._comfort_by_side = self.active[kept], found.comfort_by_side.take(kept, 1)
        self.coef, self.residual = self.coef[kept], self.residual[kept]
        self.lower, self.upper = self.lower[kept], self.upper[kept]
        self.is_free = self.is_free[kept]
        self.kernel.keep_only(kept)

    def _working_set(self, n_free: int) -> Ints:
        """Violators from both sides, and the last round's free coefficients."""
        wanted = max(_SMALLEST_SET, len(self.active) // 8, 2 * n_free)
        size = min(wanted, _LARGEST_STIFF_SET if self.stiff_rounds else _LARGEST_SET)
        if not self.objective:  # The first choice is blind, so little of it will last.
            size = _SMALLEST_SET
        is_cheap = len(self.active) ** 2 * self.matrix.cost <= _CYCLES_PER_ROUND
        if is_cheap or len(self.active) <= 1.25 * size:
            return np.arange(len(self.active))
        kept = self.recent[: size // 2]
        self._comfort_by_side[:, kept] = np.inf
        picks = self._selection.pick(self._comfort_by_side, (size - len(kept)) // 2)
        return np.concatenate([picks, kept])

    def improve(self, found: Assessment, to_full_precision: bool) -> None:
        """Take one round: solve on a working set, and update the active rows' residuals."""
        proposal, self.proposal = self.proposal, None
        chosen = self._working_set(found.n_free) if proposal is None else proposal
        is_whole = len(chosen) == len(self.active)
        block = self.kernel.block(chosen)
        before, lower, upper = self.coef[chosen], self.lower[chosen], self.upper[chosen]
        after, residual = before.copy(), self.residual[chosen] - found.intercept

        # A first pass over every row only outlines the solution: most rows settle early, and steps
        # are quicker without them.
        is_outline = proposal is not None and is_whole and len(chosen) > 2 * _SMALLEST_SET
        is_exact = to_full_precision and is_whole and not is_outline
        aim = 0.0 if is_exact else self._aim(found.violation, is_whole or proposal is not None)
        enough = max(aim, self.floor / 2)
        problem = block, residual, after, lower, upper, enough
        # An exact solution is worth its cost only if the free coefficients fit in one set.
        can_finish = found.n_free <= _LARGEST_STIFF_SET
        if is_outline:
            smo.improve(*problem, _OUTLINE_STEPS_PER_ROW * len(chosen), None)
        else:
            status = solve_block(*problem, may_pivot=can_finish and not self.is_rough)
            if status is not None and can_finish:
                self._note_stiff_round(status)

        rows = self.active[chosen]
        others_squares = max(self._squares - self._sum_of_squares(rows), 0.0)
        norms = self.all_norms[rows] = np.sqrt(np.abs(block.diagonal()))
        self.reach = float(norms[after != 0].max(initial=0.0))
        self._selection.learn(after - before)
        self.gain = self._move(chosen, after)
        self._estimate_noise(others_squares + self._sum_of_squares(rows))
        is_progress = self.gain > 1e-13 or found.violation < self.least_violation
        if is_progress:
            self.least_violation = 0.9 * found.violation
        self.idle_rounds = 0 if is_progress else self.idle_rounds + 1
        self.steps += 1
        self._note_crawling(found)

    def _aim(self, violation: float, holds_all_that_matter: bool) -> float:
        """Precision is wasted while rows outside the working set still have their say."""
        if holds_all_that_matter:
            return 0.003 * violation
        # Violations of many margins mark a stiff problem, in which a loose solution gains little.
        return max(0.1 * violation, min(0.3 * violation, 1.5) if self.gain > _EARLY_GAIN else 0.0)

    def _note_crawling(self, found: Assessment) -> None:
        """Free coefficients that do not fit in one set keep undoing each other's work."""
        since, violation = self.milestone
        if found.violation < violation / 2 or self.gain > _CRAWLING_GAIN:
            self.milestone = self.steps, found.violation
        elif self.steps - since > _CRAWLING_ROUNDS:
            self.stiff_rounds += _LARGEST_SET < found.n_free <= _LARGEST_STIFF_SET

    def _note_stiff_round(self, status: Status) -> None:
        self.stiff_rounds += 1
        self.is_unbounded = status is Status.UNBOUNDED
        if self.gain < 1e-8 and not self.is_rough:
            # If even exact solutions keep leaving violations, the estimate of noise is low.
            self.noise_multiple *= 1.5

    def _move(self, chosen: Ints, after: Floats) -> float:
        """Set these coefficients, and return the relative gain in the objective."""
        change, residual_before = after - self.coef[chosen], self.residual[chosen]
        self.coef[chosen] = self.all_coef[self.active[chosen]] = after
        self.is_free[chosen] = is_free = (self.lower[chosen] < after) & (after < self.upper[chosen])
        self.recent = chosen[is_free]
        moved = change.nonzero()[0]
        if len(moved):
            self.residual -= self.kernel.times(chosen[moved], change[moved], self.is_free)

        gain = change @ (residual_before + self.residual[chosen]) / 2
        self.objective += float(gain)
        return float(gain / self.objective) if self.objective else 0.0
