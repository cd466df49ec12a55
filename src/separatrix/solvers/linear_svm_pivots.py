"""The linear SVM to full precision, by an active-set method on the dual.

A basis of affinely independent rows is held on the margin while every other multiplier stays put.
A pivot adds the row that most violates its optimality condition, or drops one whose multiplier has
reached a bound. Rows enter only as differences from the first basis row, which removes both the
intercept and any offset. The differences are factored as QR and never squared, and β comes from
the margin equations rather than from Σ αᵢyᵢxᵢ, so thin gaps, huge costs and mixed units keep their
digits. Multipliers here are signed: aᵢ = αᵢyᵢ.
"""

import math

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import EPSILON, Floats, Ints
from separatrix.linalg.jit import lean
from separatrix.linalg.triangular import solve_lower, solve_transposed
from separatrix.solvers.status import Status

_WORK_PER_CALL = 1 << 26
_OPTIMAL, _UNFINISHED, _UNBOUNDED = 0, 1, 2


class Basis:
    """Pivots on dense `rows`, changing their signed multipliers in place.

    `pull` and `excess` are Σ aᵢxᵢ and Σ aᵢ over any rows that were left out.
    """

    def __init__(
        self, rows: Floats, sign: Floats, upper: Floats, signed: Floats, pull: Floats, excess: float
    ) -> None:
        n, p = rows.shape
        self.rows, self.sign, self.signed = rows, sign, signed
        self.low, self.high = np.minimum(sign * upper, 0.0), np.maximum(sign * upper, 0.0)
        self.pull, self.excess = pull, excess
        self.coef = np.zeros(p)
        self.pivots = 0

        capacity = min(n, p + 1) + 1
        self.members = np.zeros(capacity, np.intp)
        self.Q, self.R = np.empty((capacity, p)), np.empty((capacity, capacity))
        self.move, self.scratch = np.zeros(capacity), np.empty(p + 2 * capacity)
        room = np.minimum(signed - self.low, self.high - signed)
        seeds = np.argsort(-room, kind="stable")[: max(1, np.count_nonzero(room))]
        self.members[0], self.rank = seeds[0], 0
        for row in seeds[1 : 2 * capacity].tolist():
            pool.checkpoint()
            self.members[self.rank + 1] = row
            self.rank += _append(rows, self.members, self.rank, self.Q, self.R, self.move)

    @property
    def intercept(self) -> float:
        anchor = self.members[0]
        return float(self.sign[anchor] - self.rows[anchor] @ self.coef)

    def optimise(self, slop: float) -> Status:
        """Pivot until no row is out of place by more than `slop` roundings."""
        per_call = 1 + _WORK_PER_CALL // (self.rows.size + self.Q.size)
        # Only cycling, which rounding can cause, takes this long.
        limit = 200 + 20 * len(self.rows) + 40 * len(self.members)
        while self.pivots < limit:
            pool.checkpoint()
            outcome, self.rank, pivots = _pivot(
                self.rows, self.sign, self.low, self.high, self.signed, self.pull, self.excess,
                self.members, self.rank, self.Q, self.R, self.move, self.coef, self.scratch,
                slop * EPSILON, min(per_call, limit),
            )  # fmt: skip
            self.pivots += pivots
            if outcome == _OPTIMAL:
                return Status.CONVERGED
            if outcome == _UNBOUNDED:
                return Status.UNBOUNDED if self._hulls_meet() else Status.STALLED
        return Status.STALLED

    def _hulls_meet(self) -> bool:
        """Check, against the rows themselves, that the endless move leaves β as it is."""
        count = self.rank + 2
        differences = self.rows[self.members[:count]] - self.rows[self.members[0]]
        move = self.move[:count]
        size = np.abs(move).sum() * np.abs(differences).max(axis=0)
        return bool(np.all(np.abs(move @ differences) <= 64 * EPSILON * count * size))


@lean
def _pivot(
    rows: Floats, sign: Floats, low: Floats, high: Floats, signed: Floats, pull: Floats,
    excess: float, members: Ints, rank: int, Q: Floats, R: Floats, move: Floats, coef: Floats,
    scratch: Floats, slop: float, limit: int,
) -> tuple[int, int, int]:  # fmt: skip
    for pivots in range(limit):
        _solve_basis(rows, sign, signed, pull, excess, members, rank, Q, R, move, coef, scratch)
        blocker = _advance(signed, low, high, members, rank + 1, move, 1.0)
        if blocker >= 0 and rank > 0:
            _remove(members, rank, Q, R, blocker)
            rank -= 1
            continue

        entering, direction = _worst_row(rows, sign, low, high, signed, members, rank, coef, slop)
        if entering < 0:
            return _OPTIMAL, rank, pivots + 1
        members[rank + 1] = entering
        while not _append(rows, members, rank, Q, R, move):
            # The basis spans the new row, so multipliers can be traded with no change in β.
            for place in range(rank + 2):
                move[place] *= direction
            blocker = _advance(signed, low, high, members, rank + 2, move, math.inf)
            if blocker < 0:
                return _UNBOUNDED, rank, pivots + 1
            if blocker == rank + 1:
                break
            if rank == 0:
                members[0] = entering
                break
            _remove(members, rank, Q, R, blocker)
            members[rank] = entering
            rank -= 1
        else:
            rank += 1
    return _UNFINISHED, rank, limit


@lean
def _solve_basis(
    rows: Floats, sign: Floats, signed: Floats, pull: Floats, excess: float, members: Ints,
    rank: int, Q: Floats, R: Floats, move: Floats, coef: Floats, noise: Floats,
) -> None:  # fmt: skip
    """Set the β that puts the basis on the margin, and the `move` of multipliers that gives it."""
    n, p = rows.shape
    anchor = members[0]
    along, step = noise[p:], noise[p + rank :]
    total = excess
    for j in range(p):
        coef[j] = pull[j] - excess * rows[anchor, j]
        noise[j] = abs(coef[j])
    for place in range(rank + 1):
        move[place] = signed[members[place]]
        signed[members[place]] = 0.0
    for i in range(n):
        if signed[i] != 0.0:
            weight = signed[i]
            total += weight
            for j in range(p):
                term = weight * (rows[i, j] - rows[anchor, j])
                coef[j] += term
                noise[j] += abs(term)
    for place in range(rank + 1):
        signed[members[place]] = move[place]

    # The other rows set β only in the directions that the basis leaves open.
    _project_out(Q, rank, coef, along)
    for j in range(p):
        if rank == p or abs(coef[j]) <= 4 * EPSILON * noise[j]:
            coef[j] = 0.0
    for _ in range(3):  # A solve and two refinements.
        for k in range(rank):
            row = members[k + 1]
            residual = sign[row] - sign[anchor]
            for j in range(p):
                residual -= (rows[row, j] - rows[anchor, j]) * coef[j]
            step[k] = residual
        solve_lower(R, step, rank)
        for k in range(rank):
            length = step[k]
            along[k] -= length
            for j in range(p):
                coef[j] += length * Q[k, j]

    solve_transposed(R, along, rank)
    for k in range(rank):
        move[k + 1] = -along[k] - move[k + 1]
        total -= along[k]
    move[0] = -total - move[0]


@lean
def _advance(
    signed: Floats, low: Floats, high: Floats, members: Ints, count: int, move: Floats,
    length: float,
) -> int:  # fmt: skip
    """Go up to `length` along `move`. Return the place of the member that blocks it, or -1."""
    blocker = -1
    for place in range(count):
        row = members[place]
        if move[place] != 0.0:
            reach = ((high[row] if move[place] > 0 else low[row]) - signed[row]) / move[place]
            if reach < length:
                blocker, length = place, reach
    if length < math.inf:
        for place in range(count):
            row = members[place]
            moved = signed[row] + length * move[place]
            if moved > high[row] or (place == blocker and move[place] > 0):
                moved = high[row]
            elif moved < low[row] or place == blocker:
                moved = low[row]
            signed[row] = moved
    return blocker


@lean
def _worst_row(
    rows: Floats, sign: Floats, low: Floats, high: Floats, signed: Floats, members: Ints,
    rank: int, coef: Floats, slop: float,
) -> tuple[int, float]:  # fmt: skip
    """The row whose multiplier most wants to move and can, and which way; or -1."""
    anchor = members[0]
    worst, largest, direction = -1, 0.0, 0.0
    for i in range(len(rows)):
        wish = sign[i] - sign[anchor]
        size = abs(wish)
        for j in range(len(coef)):
            term = (rows[i, j] - rows[anchor, j]) * coef[j]
            wish -= term
            size += abs(term)
        blocked = signed[i] >= high[i] if wish > 0 else signed[i] <= low[i]
        if abs(wish) > largest and not blocked and abs(wish) > slop * size:
            place = 0
            while place <= rank and members[place] != i:
                place += 1
            if place > rank:
                worst, largest, direction = i, abs(wish), 1.0 if wish > 0 else -1.0
    return worst, direction


@lean
def _append(rows: Floats, members: Ints, rank: int, Q: Floats, R: Floats, move: Floats) -> bool:
    """Extend the factors by row ``members[rank + 1]``, unless the basis spans it.

    Then `move` becomes the combination of the members that sums to zero. Q and R are transposed.
    """
    p = rows.shape[1]
    anchor, new = members[0], Q[rank]
    for j in range(p):
        new[j] = rows[members[rank + 1], j] - rows[anchor, j]
    norm = _project_out(Q, rank, new, R[rank])

    for k in range(rank):
        move[k + 1] = -R[rank, k]
    solve_transposed(R, move[1:], rank)
    move[0], move[rank + 1], growth = -1.0, 1.0, 1.0
    for k in range(rank):
        move[0] -= move[k + 1]
        growth += abs(move[k + 1])

    # Each column is judged in its own units.
    if rank < p and norm > 0:
        for j in range(p):
            size = 0.0
            for place in range(1, rank + 2):
                size += abs(rows[members[place], j] - rows[anchor, j])
            if abs(new[j]) > 16 * EPSILON * growth * size > 0:
                R[rank, rank] = norm
                for column in range(p):
                    new[column] /= norm
                return True
    return False


@lean
def _remove(members: Ints, rank: int, Q: Floats, R: Floats, place: int) -> None:
    """Drop a member, and restore the triangle by rotations."""
    first = place - 1
    if place == 0:  # The next member becomes the anchor.
        first = 0
        for k in range(1, rank):
            R[k, 0] -= R[0, 0]
    for later in range(place, rank):
        members[later] = members[later + 1]
    for k in range(first, rank - 1):
        for j in range(k + 2):
            R[k, j] = R[k + 1, j]
    for k in range(first, rank - 1):
        norm = math.hypot(R[k, k], R[k, k + 1])
        cos, sin = R[k, k] / norm, R[k, k + 1] / norm
        for later in range(k, rank - 1):
            one, other = R[later, k], R[later, k + 1]
            R[later, k], R[later, k + 1] = cos * one + sin * other, cos * other - sin * one
        upper, lower = Q[k], Q[k + 1]
        for j in range(len(upper)):
            one, other = upper[j], lower[j]
            upper[j], lower[j] = cos * one + sin * other, cos * other - sin * one


@lean
def _project_out(Q: Floats, rank: int, vector: Floats, along: Floats) -> float:
    """Move the part of `vector` that Q spans into `along`. Return the norm of the rest."""
    for k in range(rank):
        along[k] = 0.0
    square = math.inf
    for _ in range(8):  # Each pass removes the rounding that the last one left.
        for k in range(rank):
            overlap = 0.0
            for j in range(len(vector)):
                overlap += Q[k, j] * vector[j]
            along[k] += overlap
            for j in range(len(vector)):
                vector[j] -= overlap * Q[k, j]
        before, square = square, 0.0
        for j in range(len(vector)):
            square += vector[j] * vector[j]
        if square >= before / 2:
            break
    return math.sqrt(square)
