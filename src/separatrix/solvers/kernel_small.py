"""The kernel SVM for every pair among some small classes, with no Python between the pairs.

`kernel_svm` states the problem, and takes over any pair that is not finished here to full
precision. Classes are grouped, and one tile of the kernel serves all the pairs between two groups.
"""

from contextlib import nullcontext
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import EPSILON, Floats, Ints
from separatrix.linalg.jit import compiled, lean
from separatrix.linalg.kernel_matrix import PADDING, KernelMatrix
from separatrix.solvers import active_set, kernel_conditions, smo

LARGEST_CLASS = 256
_GROUP_ROWS = 200
_MOST_NOISE = 1e-6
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


def solve_pairs(
    matrix: KernelMatrix, rows: Ints, sizes: list[int], cost: Floats, folds: Ints
) -> Pairs:
    """`rows` has `sizes` of each class in turn. Unless `folds` is empty, each is held out too."""
    starts = np.array([0] + [a + b for k, a in enumerate(sizes, 1) for b in sizes[k:]]).cumsum()
    sign, coef, scores = np.empty((3, starts[-1]))
    held_out, facts = np.empty(starts[-1] if len(folds) else 0), np.empty((len(starts) - 1, 5))
    found = Pairs(starts, np.empty(starts[-1], np.intp), sign, coef, scores, held_out, facts)
    edges, groups = np.array([0, *sizes]).cumsum(), _groups(sizes)
    members = [rows[edges[first] : edges[last]] for first, last in groups]

    largest, n_folds = 2 * max(sizes) + PADDING, int(folds.max()) + 1 if len(folds) else 0
    spare: list[Floats] = []  # Fresh memory for each pair would cost more than its solution.

    def solve(between: tuple[int, int]) -> None:
        g, h = between
        try:
            room = spare.pop()
        except IndexError:
            room = np.empty(largest**2)
        across = within[g] if g == h else matrix.block(members[g], members[h])
        tile = _Tile(within[g], across, within[h], *groups[g], *groups[h])
        _solve_tile(tile, edges, cost, folds, n_folds, room, found)
        spare.append(room)

    with nullcontext() if matrix.is_thread_safe else pool.threads(1):
        within = pool.run(lambda some: matrix.block(some, some), members)
        pool.run(solve, combinations_with_replacement(range(len(groups)), 2))
    return found


def _groups(sizes: list[int]) -> list[tuple[int, int]]:
    cuts, held = [0], 0
    for k, size in enumerate(sizes):
        if held and held + size > _GROUP_ROWS:
            cuts, held = [*cuts, k], 0
        held += size
    return list(pairwise([*cuts, len(sizes)]))


@compiled
def _solve_tile(
    tile: _Tile, edges: Ints, cost: Floats, folds: Ints, n_folds: int, room: Floats, found: Pairs
) -> None:
    for a in range(tile.start_a, tile.stop_a):
        for b in range(max(a + 1, tile.start_b), tile.stop_b):
            pair = a * (2 * len(edges) - a - 5) // 2 + b - 1
            start, stop = found.starts[pair], found.starts[pair + 1]
            size, n_a = stop - start, edges[a + 1] - edges[a]
            stride = size + -size % PADDING
            block = room[: size * stride].reshape(size, stride)
            _join(tile, edges[a] - edges[tile.start_a], edges[b] - edges[tile.start_b], n_a, block)
            places, sign = found.places[start:stop], found.sign[start:stop]
            for i in range(size):
                places[i], sign[i] = (edges[a] + i, 1) if i < n_a else (edges[b] + i - n_a, -1)

            # The whole pair comes last, so that its solution is the one that stays.
            coef, scores = found.coef[start:stop], found.scores[start:stop]
            lower, upper, is_finished = np.empty(size), np.empty(size), True
            for fold in range(n_folds + 1):
                n_kept_a = n_kept_b = 0
                for i in range(size):
                    is_out = fold < n_folds and folds[places[i]] == fold
                    bound = 0.0 if is_out else cost[places[i]]
                    lower[i], upper[i] = (0.0, bound) if i < n_a else (-bound, 0.0)
                    n_kept_a, n_kept_b = n_kept_a + (upper[i] > 0), n_kept_b + (lower[i] < 0)
                if not (n_kept_a and n_kept_b):  # Without a class's only row, a fit means nothing.
                    for i in range(size):
                        lower[i] = 0.0 if i < n_a else -cost[places[i]]
                        upper[i] = cost[places[i]] if i < n_a else 0.0
                is_finished &= _solve(block, sign, lower, upper, coef, scores, found.facts[pair])
                for i in range(size if fold < n_folds else 0):
                    if folds[places[i]] == fold:
                        found.held_out_scores[start + i] = scores[i]
            if not is_finished:
                found.facts[pair, 4] = np.inf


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


@compiled
def _solve(
    block: Floats,
    sign: Floats,
    lower: Floats,
    upper: Floats,
    coef: Floats,
    scores: Floats,
    facts: Floats,
) -> bool:
    """Write the solution, and say whether only rounding is left in it."""
    size = len(sign)
    for i in range(size):
        coef[i] = 0
    smo.improve(block, sign, coef, lower, upper, _OUTLINE, _STEPS_PER_ROW * size, None)
    residual = active_set.finish_at_once(block, sign, coef, lower, upper)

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
