"""The kernel SVM for every pair among some small classes, with no Python between the pairs.

`kernel_svm` states the problem, and takes over any pair that is not finished here to full
precision. Classes are grouped, and one tile of the kernel serves all the pairs between two groups.
"""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import EPSILON, Floats, Ints
from separatrix.linalg.jit import lean
from separatrix.linalg.kernel_matrix import DEAR, PADDING, KernelMatrix
from separatrix.solvers import active_set, kernel_conditions, smo

LARGEST_CLASS = 256
_GROUP_ROWS = 200
_MOST_NOISE, _ATTEMPTS = 1e-6, 3
#: SMO has found nearly the right free coefficients by this violation, or by so many steps a row.
_OUTLINE, _STEPS_PER_ROW = 1e-3, 8


class Pairs(NamedTuple):
    """Pairs are in the order of `itertools.combinations`, and their first class is positive."""

    #: Pair i has the entries from ``starts[i]`` to ``starts[i + 1]`` of the next five arrays.
    starts: Ints
    #: Positions among the rows that were given.
    places: Ints
    sign: Floats
    coef: Floats
    scores: Floats
    held_out_scores: Floats
    #: For each pair: the intercept, the noise in the scores, ‖β‖², Σα, and the gap, which is
    #: infinite for a pair that is not finished.
    facts: Floats


class _Tile(NamedTuple):
    """The kernel within and across two groups, each with the range of its classes."""

    within_a: Floats
    across: Floats
    within_b: Floats
    start_a: int
    stop_a: int
    start_b: int
    stop_b: int


class _Room(NamedTuple):
    cells: Floats
    factor: Floats
    work: Floats
    bounds: Floats
    indices: Ints

    @classmethod
    def for_rows(cls, size: int) -> "_Room":
        lines = np.empty((size + 7, size))
        indices = np.empty((2, size), np.intp)
        return cls(np.empty(size**2), lines[7:], lines[:5], lines[5:7], indices)


def solve_pairs(
    matrix: KernelMatrix,
    rows: Ints,
    sizes: list[int],
    cost: Floats,
    folds: Ints,
    report: Callable[[float], None],
) -> Pairs:
    """`rows` has `sizes` of each class in turn. Unless `folds` is empty, each is held out too.

    `report` is told what share of the work is done.
    """
    starts = np.array([0] + [a + b for k, a in enumerate(sizes, 1) for b in sizes[k:]]).cumsum()
    sign, coef, scores = np.empty((3, starts[-1]))
    held_out, facts = np.empty(starts[-1] if len(folds) else 0), np.empty((len(starts) - 1, 5))
    found = Pairs(starts, np.empty(starts[-1], np.intp), sign, coef, scores, held_out, facts)
    edges, groups = np.array([0, *sizes]).cumsum(), _groups(sizes)
    members = [rows[edges[first] : edges[last]] for first, last in groups]

    n_folds = int(folds.max()) + 1 if len(folds) else 0
    spare: list[_Room] = []  # Fresh memory for each pair would cost more than its solution.
    tiles = list(combinations_with_replacement(range(len(groups)), 2))

    def solve(number: int) -> None:
        report(number / len(tiles))
        g, h = tiles[number]
        try:
            room = spare.pop()
        except IndexError:
            room = _Room.for_rows(2 * max(sizes) + PADDING)
        across = within[g] if g == h else matrix.block(members[g], members[h])
        tile = _Tile(within[g], across, within[h], *groups[g], *groups[h])
        _solve_tile(tile, edges, cost, folds, n_folds, room, found)
        spare.append(room)

    with nullcontext() if matrix.is_thread_safe else pool.threads(1):
        square = matrix.square if matrix.cost >= DEAR else lambda some: matrix.block(some, some)
        within = pool.run(square, members)
        pool.run(solve, range(len(tiles)))
    return found


def _groups(sizes: list[int]) -> list[tuple[int, int]]:
    cuts, held = [0], 0
    for k, size in enumerate(sizes):
        if held and held + size > _GROUP_ROWS:
            cuts, held = [*cuts, k], 0
        held += size
    return list(pairwise([*cuts, len(sizes)]))


@lean
def _solve_tile(
    tile: _Tile, edges: Ints, cost: Floats, folds: Ints, n_folds: int, room: _Room, found: Pairs
) -> None:
    """One function calls each solver, since every level of calls compiles their code again."""
    factor, work, basis, free = room.factor, room.work, room.indices[0], room.indices[1]
    for a in range(tile.start_a, tile.stop_a):
        for b in range(max(a + 1, tile.start_b), tile.stop_b):
            pair = a * (2 * len(edges) - a - 5) // 2 + b - 1
            start, stop = found.starts[pair], found.starts[pair + 1]
            size, n_a = stop - start, edges[a + 1] - edges[a]
            stride = size + -size % PADDING
            block = room.cells[: size * stride].reshape(size, stride)
            _join(tile, edges[a] - edges[tile.start_a], edges[b] - edges[tile.start_b], n_a, block)
            places, sign = found.places[start:stop], found.sign[start:stop]
            coef, scores = found.coef[start:stop], found.scores[start:stop]
            lower, upper = room.bounds[0, :size], room.bounds[1, :size]
            for i in range(size):
                places[i], sign[i] = (edges[a] + i, 1) if i < n_a else (edges[b] + i - n_a, -1)

            is_finished = True
            for fold in range(n_folds + 1):  # The whole pair comes last, so its solution stays.
                # Without a class's only row, a fit would mean nothing.
                leaves_out = fold < n_folds and _leaves_both(folds, places, n_a, fold)
                for i in range(size):
                    bound = 0.0 if leaves_out and folds[places[i]] == fold else cost[places[i]]
                    lower[i], upper[i] = (0.0, bound) if i < n_a else (-bound, 0.0)
                    coef[i] = 0

                smo.improve(block, sign, coef, lower, upper, _OUTLINE, _STEPS_PER_ROW * size, None)
                shift, n_free = active_set.prepare(block, coef, lower, upper, free)
                n_basic = active_set.extend_all(
                    block, shift, factor, basis, size - size, free[:n_free]
                )
                for attempt in range(_ATTEMPTS + 1):
                    active_set.set_residuals(block, sign, coef, work)
                    is_exact = _judge(
                        block, sign, coef, lower, upper, work[0, :size], scores, found.facts[pair]
                    )
                    if is_exact or attempt == _ATTEMPTS:
                        break
                    state = work, coef, lower, upper
                    n_basic = active_set.pivot(block, shift, factor, basis, n_basic, *state)[1]
                is_finished &= is_exact

                for i in range(size if fold < n_folds else 0):
                    if folds[places[i]] == fold:
                        found.held_out_scores[start + i] = scores[i]
            if not is_finished:
                found.facts[pair, 4] = np.inf


@lean
def _leaves_both(folds: Ints, places: Ints, n_a: int, fold: int) -> bool:
    """Whether both classes have a row outside this fold."""
    i, j = 0, len(places) - 1
    while i < n_a and folds[places[i]] == fold:
        i += 1
    while j >= n_a and folds[places[j]] == fold:
        j -= 1
    return i < n_a <= j


@lean
def _join(tile: _Tile, top: int, left: int, n_a: int, block: Floats) -> None:
    """A pair's kernel, from `n_a` rows at `top` in the tile and the rest at `left`."""
    size, across = len(block), tile.across
    for i in range(n_a):
        _copy(tile.within_a[top + i, top:], block[i, :n_a])
        _copy(across[top + i, left:], block[i, n_a:size])
    for i in range(n_a, size):
        _copy(tile.within_b[left + i - n_a, left:], block[i, n_a:size])
        for j in range(n_a):
            block[np.uint64(i), j] = across[np.uint64(top + j), np.uint64(left + i - n_a)]
    for i in range(size):
        for j in range(size, block.shape[1]):
            block[i, j] = 0


@lean
def _copy(source: Floats, destination: Floats) -> None:
    for j in range(len(destination)):
        destination[j] = source[j]


@lean
def _judge(
    block: Floats,
    sign: Floats,
    coef: Floats,
    lower: Floats,
    upper: Floats,
    residual: Floats,
    scores: Floats,
    facts: Floats,
) -> bool:
    """Write the scores and the facts, and say whether only rounding is left in the solution."""
    size = len(sign)
    reach = squares = total = squared_norm = 0.0
    for i in range(size):
        reach = max(reach, abs(block[i, i]) if coef[i] else 0.0)
        squares += coef[i] ** 2 * abs(block[i, i])
        total += sign[i] * coef[i]
        squared_norm += coef[i] * (sign[i] - residual[i])
    noise = EPSILON * np.sqrt(reach * squares)
    intercept, violation, _ = kernel_conditions.balance(residual, coef, lower, upper)
    excess = 0.0
    for i in range(size):
        scores[i], pull = sign[i] - residual[i] + intercept, residual[i] - intercept
        excess += abs(pull) * (upper[i] - coef[i] if pull > 0 else coef[i] - lower[i])
        excess += noise * (upper[i] - lower[i]) / 2 if abs(pull) < 2 * noise else 0.0
    objective = total - squared_norm / 2
    gap = kernel_conditions.relative_gap(objective, total, excess, violation, noise)
    facts[0], facts[1], facts[2], facts[3], facts[4] = intercept, noise, squared_norm, total, gap
    return violation <= 200 * EPSILON + 30 * noise and noise < _MOST_NOISE
