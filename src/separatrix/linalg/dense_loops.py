"""The compiled loops of `DenseMatrix`. X is contiguous in either order, and of any real type."""

import math
from typing import Any

import numpy as np

from separatrix.linalg import loss_loops, products, simd
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import compiled, lean

# A tile of about this many values stays in the nearest cache between two reads.
_TILE_CELLS = 2048
# This many columns of a Gram matrix's tile stay in the second cache.
_PANEL = 192
_LARGEST_ROUNDED = 2.0**30


@lean
def _tile_rows(X: Any) -> int:
    least = 32 if X.strides[0] > X.strides[1] else 64
    return max(least, min(256, _TILE_CELLS // (32 * X.shape[1] + 1) * 32))


@compiled
def expand(
    X: Any,
    start: int,
    stop: int,
    coef: Floats,
    target: Any,
    weight: Floats,
    offset: Floats,
    caution: float,
    curvature: Floats,
    totals: Floats,
) -> None:
    """Add some rows' gradient and then their loss to `totals`.

    For two classes, coef is 1-D. The products within a tile are formed in its type.
    """
    classes, width = len(curvature), coef.shape[-1]
    height = max(_tile_rows(X), 0 if coef.ndim == 1 else 128)
    gradient, intercepts = totals[:-1].reshape(coef.shape), coef.reshape(-1)[::width]
    scratch = np.zeros((classes + loss_loops.SPARE_LINES, height + loss_loops.LANES))
    scores, slopes = np.empty((classes, height)), np.empty((classes, height), coef.dtype)
    for first in range(start, stop, height):
        if first + height > stop:
            scores = np.empty((classes, stop - first))
        _start_scores(scores, intercepts, offset, first)
        products.add_scores(X, first, coef[..., 1:], scores)
        if coef.ndim == 1:
            loss = loss_loops.binomial(scores, target, weight, first, caution, curvature, scratch)
        else:
            loss = loss_loops.multinomial(
                scores, target, weight, first, caution, curvature, scratch
            )
        totals[-1] += loss
        for k in range(classes):
            total = 0.0
            for i in range(scores.shape[1]):
                total += scores[k, i]
                slopes[k, i] = scores[k, i]
            totals[k * width] += total
        products.add_sums(X, first, slopes[:, : scores.shape[1]], gradient[..., 1:])


@lean
def _start_scores(scores: Floats, intercepts: Floats, offset: Floats, first: int) -> None:
    for k in range(len(scores)):
        intercept = intercepts[k]
        for i in range(scores.shape[1]):
            scores[k, i] = intercept + offset[k, np.uint64(first + i)] if len(offset) else intercept


@lean
def scores_of_rows(X: Any, start: int, coef: Floats, scores: Floats) -> None:
    """scores += coef·X[start:]ᵀ, for scores of shape (k, m). For k = 1, coef is 1-D."""
    height = _tile_rows(X) if X.strides[0] > X.strides[1] else 256
    for i in range(0, scores.shape[1], height):
        products.add_lone_scores(X, start + i, coef, scores[:, i : i + height])


@lean
def sums_of_rows(X: Any, start: int, values: Floats, sums: Floats) -> None:
    """sums += values·X[start:], for values of shape (k, m). For k = 1, sums is 1-D."""
    height = _tile_rows(X) if X.strides[0] > X.strides[1] else 1024
    for i in range(0, values.shape[1], height):
        products.add_sums(X, start + i, values[:, i : i + height], sums)


@compiled
def add_gram(
    X: Any, rows: Ints, weight: Floats, center: Floats, scale: Floats, tile: Any, lower: Floats
) -> None:
    """Add these rows' w·[1 x]ᵀ[1 x] to `lower`, or at least to its lower triangle.

    The products are formed in the type of `tile`, whose rows are padded to whole vectors.
    """
    width, lanes = 1 + len(center), simd.lanes(tile)
    unit, roots, heaviest = np.empty(len(scale)), np.empty(len(tile)), 1e-300
    for j in range(len(scale)):
        unit[j] = 1 / scale[j]
    for i in range(len(weight)):
        heaviest = max(heaviest, weight[i])
    for start in range(0, len(rows), max(1, len(tile))):
        count = min(len(tile), len(rows) - start)
        # Weights of at most 1 keep float32 in range, and those that it cannot hold are slow.
        for i in range(count):
            share = weight[np.uint64(start + i)] / heaviest
            roots[i] = 0.0 if tile.itemsize == 4 and share < 1e-24 else math.sqrt(share)
            tile[i, 0] = roots[i]
        products.copy_rows(X, rows[start:], roots[:count], center, unit, tile[:, 1:])
        for left in range(0, width, _PANEL):
            for a in range(left, width, products.DEPTH):
                stop = min(a + products.DEPTH, width)
                part = lower[a:stop, left : min(left + _PANEL, stop + -stop % lanes)]
                products.add_gram(tile[:, left:], tile[:count, a:stop].T, part, heaviest)


@lean
def mirror(lower: Floats, gram: Floats) -> None:
    """Fill `gram` from the lower triangle of a matrix that is at least as large."""
    for first in range(0, len(gram), 16):
        for i in range(first, len(gram)):
            for j in range(first, min(first + 16, i + 1)):
                gram[i, j] = gram[j, i] = lower[i, j]


@lean
def row_lengths(X: Any, start: int, center: Floats, unit: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(len(center)):
            total += ((X[start + i, j] - center[j]) * unit[j]) ** 2
        out[i] = total


@lean
def column_lengths(X: Any, start: int, center: Floats, unit: Floats, out: Floats) -> None:
    for j in range(len(center)):
        middle, factor = center[j], unit[j]
        for i in range(len(out)):
            out[i] += ((X[np.uint64(start + i), j] - middle) * factor) ** 2


@lean
def row_deviations(
    X: Any, start: int, weight: Floats, anchor: Floats, unit: Floats, sums: Floats
) -> None:
    height = _tile_rows(X)
    for i in range(0, len(weight), height):
        products.add_deviations(X, start + i, weight[i : i + height], anchor, unit, sums)


@lean
def column_deviations(
    X: Any, start: int, weight: Floats, anchor: Floats, unit: Floats, sums: Floats
) -> None:
    for j in range(len(anchor)):
        middle, factor = anchor[j], unit[j]
        first = second = absolute = 0.0
        for i in range(len(weight)):
            # A row of no weight may hold anything.
            value = np.float64(X[np.uint64(start + i), j])
            deviation = ((value if weight[i] > 0 else middle) - middle) * factor
            weighted = weight[i] * deviation
            first += weighted
            second += weighted * deviation
            absolute += abs(weighted)
        sums[0, j], sums[1, j], sums[2, j] = first, second, absolute


@lean
def _rounded(value: float) -> Any:
    return np.int32(np.rint(min(max(value, -_LARGEST_ROUNDED), _LARGEST_ROUNDED)))


@lean
def round_rows(
    X: Any, start: int, stop: int, center: Floats, unit: Floats, out: Ints, reached: Ints
) -> None:
    """out = (X − center)·unit, rounded. `reached` gets each column's largest size."""
    for i in range(np.uint64(start), np.uint64(stop)):
        for j in range(len(center)):
            out[i, j] = whole = _rounded((X[i, j] - center[j]) * unit[j])
            reached[j] = max(reached[j], np.int32(abs(whole)))


@lean
def round_columns(
    X: Any, start: int, stop: int, center: Floats, unit: Floats, out: Ints, reached: Ints
) -> None:
    for j in range(len(center)):
        middle, factor, largest = center[j], unit[j], np.int32(0)
        for i in range(np.uint64(start), np.uint64(stop)):
            out[i, j] = whole = _rounded((X[i, j] - middle) * factor)
            largest = max(largest, np.int32(abs(whole)))
        reached[j] = largest
