"""Cholesky factors of Hessians, which rounding may have left just short of positive definite."""

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats

_PANEL = 1024


def factorise(
    matrix: Floats, extra_diagonal: Floats | float = 0.0, *, in_company: bool = False
) -> Floats | None:
    """Return L with LLᵀ = matrix + diag(extra_diagonal), or None. Only its lower half is set.

    `in_company` says that other threads are doing the same.
    """
    factor = matrix.copy()
    factor.reshape(-1)[:: len(factor) + 1] += extra_diagonal
    factor = factor.T
    if in_company and len(factor) <= 2 * _PANEL:
        try:  # NumPy's is a little slower than SciPy's, but it releases the GIL.
            return np.linalg.cholesky(factor, upper=True).T
        except np.linalg.LinAlgError:
            return None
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
    largest = diagonal[diagonal.argmax()]
    damping = 1e-15 * diagonal + (1e-30 * largest + 1e-150)
    for _ in range(12):
        factor = factorise(matrix, extra_diagonal + damping)
        if factor is not None:
            return factor
        damping = 100 * damping + 1e-17 * largest
    raise FloatingPointError("The Hessian is not finite. Look for enormous weights or offsets.")


def solve(factor: Floats, vector: Floats) -> Floats:
    substitute = blas.dtrsv if factor.itemsize == 8 else blas.strsv
    return substitute(factor, substitute(factor, vector, lower=1), lower=1, trans=1)
