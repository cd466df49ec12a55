"""Firth's bias reduction: minimise −log-likelihood − log det(information)/2.

The minimum is finite even under separation. The penalty is smooth, so it is handed to the Newton
solver as part of the loss, with a close relative of the information as the preconditioner.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from separatrix.linalg import cholesky, pool
from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.losses import Likelihood
from separatrix.linalg.rows import Expansion, Rows

_CELLS = 1 << 18


class FirthRows(Rows[Likelihood]):
    true_curvature = False

    def __init__(self, rows: Rows[Likelihood], free: Bools) -> None:
        super().__init__(rows.matrix, rows.loss)
        self._index = np.ix_(*2 * [np.flatnonzero(free)])
        self.pass_cost += 4 * self.hessian_cost(math.inf, coupled=True)
        # No standardised column has more information than this, so the penalty stays positive.
        self._most_information = float(rows.loss.weight.sum())

    def expand(self, coef: Floats, caution: float = 0.0) -> Expansion:
        at = super().expand(coef)
        information = self.hessian(at)[self._index]
        factor = cholesky.factorise(information) if math.isfinite(at.loss) else None
        if factor is None or not factor.diagonal().min() > 1e-100:
            return replace(at, loss=math.inf)
        penalty = -float(np.log(factor.diagonal() / math.sqrt(self._most_information)).sum())
        lower = np.tril(lapack.dpotri(factor, lower=1)[0])
        covariance = np.zeros((coef.size, coef.size))
        covariance[self._index] = lower + np.tril(lower, -1).T
        gradient = at.gradient + self._penalty_gradient(at, covariance, caution)
        return replace(at, loss=at.loss + penalty, gradient=gradient)

    def _penalty_gradient(self, at: Expansion, covariance: Floats, caution: float) -> Floats:
        """Also adjusts the curvature that `at` holds."""
        k, width = self.shape
        blocks = covariance.reshape(k, width, k, width).transpose(0, 2, 1, 3).copy()

        def share(span: tuple[int, int]) -> Floats:
            rows = slice(*span)
            X = np.ones((rows.stop - rows.start, width))
            X[:, 1:] = self.matrix.take(np.arange(*span)).to_dense()
            score_variance = np.einsum("klij,ij->kli", X @ blocks, X)
            scores = at.coef @ X.T + (0 if self.loss.offset is None else self.loss.offset[:, rows])
            slopes, curvature = self.loss.firth_terms(rows, scores, score_variance, caution)
            at.curvature[:, rows] = curvature
            return slopes @ X

        return np.sum(pool.run(share, pool.spans(self.count, _CELLS // (k * k * width))), axis=0)
