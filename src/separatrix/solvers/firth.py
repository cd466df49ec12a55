"""Firth's bias reduction: minimise −log-likelihood − log det(information)/2.

The minimum is finite even under separation. The penalty is smooth, so it is handed to the Newton
solver as part of the loss, with a close relative of the information as the preconditioner.
"""

import math
from dataclasses import replace
from operator import itemgetter

import numpy as np
from scipy.linalg import lapack

from separatrix.linalg import cholesky, pool
from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.losses import Likelihood
from separatrix.linalg.rows import Expansion, Rows
from separatrix.linalg.spread import each, total

_CELLS = 1 << 18


class FirthRows(Rows[Likelihood]):
    true_curvature = False

    def __init__(self, rows: Rows[Likelihood], free: Bools) -> None:
        super().__init__(rows.matrix, rows.loss)
        self._plain = rows
        self._index = np.ix_(*2 * [np.flatnonzero(free)])
        self.pass_cost += 4 * self.hessian_cost(math.inf, coupled=True)
        # No standardised column has more information than this, so the penalty stays positive.
        self._most_information = rows.loss.total_weight

    def hessian(self, at: Expansion, sample: float = math.inf, *, rough: bool = False) -> Floats:
        return self._plain.hessian(at, sample, rough=rough)

    def expand(self, coef: Floats, caution: float = 0.0) -> Expansion:
        at, information = self._plain.expand_with_hessian(coef)
        information = information[self._index]
        factor = cholesky.factorise(information) if math.isfinite(at.loss) else None
        if factor is None or not factor.diagonal().min() > 1e-100:
            return replace(at, loss=math.inf)
        penalty = -float(np.log(factor.diagonal() / math.sqrt(self._most_information)).sum())
        lower = np.tril(lapack.dpotri(factor, lower=1)[0])
        covariance = np.zeros((coef.size, coef.size))
        covariance[self._index] = lower + np.tril(lower, -1).T
        terms = each(_penalty_terms, self._plain.parts, coef, covariance, caution)
        gradient = at.gradient + total(itemgetter(0), terms)
        return Expansion(coef, at.loss + penalty, gradient, each(itemgetter(1), terms))


def _penalty_terms(
    part: Rows[Likelihood], coef: Floats, covariance: Floats, caution: float
) -> tuple[Floats, Floats]:
    """The penalty's gradient, and for each row a curvature that allows for it."""
    (k, width), loss = part.shape, part.loss
    blocks = covariance.reshape(k, width, k, width).transpose(0, 2, 1, 3).copy()
    curvature = np.empty((k, part.count))

    def share(span: tuple[int, int]) -> Floats:
        rows = slice(*span)
        X = np.ones((rows.stop - rows.start, width))
        X[:, 1:] = part.matrix.take(np.arange(*span)).to_dense()
        score_variance = np.einsum("klij,ij->kli", X @ blocks, X)
        scores = coef @ X.T + (0 if loss.offset is None else loss.offset[:, rows])
        slopes, curvature[:, rows] = loss.firth_terms(rows, scores, score_variance, caution)
        return slopes @ X

    shares = pool.run(share, pool.spans(part.count, _CELLS // (k * k * width)))
    return np.sum(shares, axis=0), curvature
