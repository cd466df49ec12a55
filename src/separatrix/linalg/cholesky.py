"""Cholesky factors of Hessians, which rounding may have left just short of positive definite."""

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats

_PANEL = 1024


def factorise(matrix: Floats, extra_diagonal: Floats | float = 0.0) -> Floats | None:
    """Return L with LLᵀ = matrix + diag(extra_diagonal), or None. Only its lower half is set."""
    factor = matrix.copy()
    factor.reshape(-1)[:: len(factor) + 1] += extra_diagonal
    factor = factor.T
    if len(factor) <= 2 * _PANEL:
        factor, failure = lapack.dpotrf(factor, lower=1, clean=0, overwrite_a=1)
        return None if failure else factor
    # By panels, so that Ctrl-C is noticed.
    for start in range(0, len(factor), _PANEL):
        pool.checkpoint()
        panel, stop = slice(start, start + _PANEL), start + _PANEL
        factor[start:, panel] -= factor[start:, :start] @ factor[panel, :start].T
        corner, failure = lapack.dpotrf(factor[panel, panel], lower=1)
        if failure:
            return None
        factor[panel, panel] = corner
        factor[stop:, panel] = solve_triangular(corner, factor[stop:, panel].T, lower=True).T
    return factor


def factorise_damped(matrix: Floats, extra_diagonal: Floats | float = 0.0) -> Floats:
    """`factorise`, with as little more on the diagonal as makes it succeed."""
    diagonal = np.abs(matrix.diagonal()) + extra_diagonal
    damping = 1e-15 * diagonal + (1e-30 * diagonal.max() + 1e-150)
    for _ in range(12):
        factor = factorise(matrix, extra_diagonal + damping)
        if factor is not None:
            return factor
        damping = 100 * damping + 1e-17 * diagonal.max()
    raise FloatingPointError("The Hessian is not finite. Look for enormous weights or offsets.")


def solve(factor: Floats, vector: Floats) -> Floats:
    return blas.dtrsv(factor, blas.dtrsv(factor, vector, lower=1), lower=1, trans=1)
