"""Find the coefficients that the rows cannot tell from earlier ones.

As in R, a column is aliased if under 1e-7 of its length is left after projecting out the columns
before it. A Gram matrix resolves only about 1e-6, so a doubtful column is measured on the rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.linalg import cholesky, pool
from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.losses import Loss
from separatrix.linalg.rows import Rows
from separatrix.linalg.spread_rows import paired

_ALIASED, _DOUBTFUL, _CLEAR = 1e-14, 1e-10, 1e-5
_PANEL = 64


def independent(rows: Rows[Any], free: Bools) -> tuple[Bools, Floats]:
    """Return the free coefficients that are not aliased, and a null vector for each that is.

    Each null vector changes no score, and is 1 at its own aliased coefficient and 0 at the others.
    """
    none = np.zeros((0, *free.shape))
    if not free.any():
        return free, none
    rows = paired(rows.matrix, rows.loss.changed(_without_finite_offsets))
    zero, index = np.zeros(free.shape), np.flatnonzero(free)
    if rows.matrix.gram_cost > 4 * rows.matrix.pass_cost and rows.count > 200 * free.shape[1]:
        sample = rows.sample(20 * free.shape[1])
        if _is_clearly_regular(sample.hessian(sample.expand(zero))[np.ix_(index, index)]):
            return free, none
    at, gram = rows.expand_with_hessian(zero)
    gram = gram[np.ix_(index, index)]
    if _is_clearly_regular(gram):
        return free, none

    def spread_out(vector: Floats) -> Floats:
        whole = np.zeros(free.shape)
        whole.flat[index] = vector
        return whole

    kept, null = free.copy(), []
    squares = np.maximum(gram.diagonal(), 0)
    basis = np.zeros(gram.shape)  # Its columns are orthonormal under the Gram matrix.
    for start in range(0, len(index), _PANEL):
        pool.checkpoint()
        panel, earlier = slice(start, start + _PANEL), basis[:start, :start]
        overlap = earlier.T @ gram[:start, panel]
        left = gram[panel, panel] - overlap.T @ overlap
        residuals = np.eye(len(index), len(left), -start)
        residuals[:start] = -earlier @ overlap
        for j, residual in enumerate(residuals.T):
            pivot, size = left[j, j], squares @ residual**2
            if _ALIASED * size < pivot < _DOUBTFUL * size:
                pivot = rows.curvature_along(at, spread_out(residual))
            if pivot <= _ALIASED * size:
                kept.flat[index[start + j]] = False
                null.append(spread_out(residual))
                continue
            basis[:, start + j] = residual / np.sqrt(pivot)
            factors = left[j, j + 1 :] / pivot
            residuals[:, j + 1 :] -= np.outer(residual, factors)
            left[j + 1 :, j + 1 :] -= np.outer(left[j + 1 :, j], factors)
    return kept, np.array(null).reshape(-1, *free.shape)


def _without_finite_offsets(loss: Loss) -> Loss:
    """Only an offset that removes a contest matters here. Others could hide rows."""
    if loss.offset is None:
        return loss
    return replace(loss, offset=np.where(loss.offset < -1e50, loss.offset, 0.0))


def _is_clearly_regular(gram: Floats) -> bool:
    factor = cholesky.factorise(gram)
    return factor is not None and bool((factor.diagonal() ** 2 > _CLEAR * gram.diagonal()).all())
