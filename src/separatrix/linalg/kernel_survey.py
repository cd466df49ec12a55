"""Where the columns of X usually lie and how far they stray, which decides how to embed them."""

from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats
from separatrix.linalg.jit import lean

CELLS_PER_TASK = 200_000
_SAMPLED_ROWS = 255


def densified(X: Features) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()


def ordered_sample(X: Features) -> Floats:
    """A line for each column, with its values in some of the rows, sorted."""
    step = -(-X.shape[0] // (_SAMPLED_ROWS if X.shape[1] < 256 else _SAMPLED_ROWS // 2))
    ordered = np.array(densified(X[::step]).T, np.float64, order="C")
    ordered.sort()
    return ordered


def trimmed_mean(ordered: Floats) -> Floats:
    cut = ordered.shape[1] // 20
    middle = ordered[:, cut : ordered.shape[1] - cut]
    return middle.sum(axis=1) / middle.shape[1]


def usual_values(ordered: Floats) -> tuple[Floats, Floats]:
    """Return each column's median in the sample, and about what share of rows differ from it."""
    usual = ordered[:, ordered.shape[1] // 2]
    # Rows outside the sample may differ too, so no share is zero.
    differing = np.count_nonzero(ordered != usual[:, None], axis=1)
    return usual, (differing + 0.5) / (ordered.shape[1] + 0.5)


def usual_sparse_values(X: Any) -> tuple[Floats, Floats]:
    usual, share = np.zeros(X.shape[1]), np.bincount(X.indices, minlength=X.shape[1]) / X.shape[0]
    full = np.flatnonzero(share > 0.5)
    if len(full):
        usual[full], share[full] = usual_values(ordered_sample(X[:, full]))
    return usual, share


def row_spans(X: Features) -> list[tuple[int, int]]:
    return pool.spans(X.shape[0], X.shape[0] * CELLS_PER_TASK // max(X.size, 1))


def cells(X: Features, span: tuple[int, int]) -> Floats:
    """These rows, in the one layout for which code is compiled."""
    rows = np.ascontiguousarray(densified(X[slice(*span)]), np.float64)
    return rows if rows.flags.writeable else rows.copy()


def sparse_deviation(X: Any, shift: Floats) -> Floats:
    reach = np.zeros(X.shape[1])
    np.maximum.at(reach, X.indices, np.abs(X.data - shift[X.indices]))
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    return np.maximum(reach, np.abs(shift) * has_zeros)


def deviation_bound(X: Features, shift: Floats) -> Floats:
    """Each column's largest distance from its shift: exactly if dense, or else a quick bound."""
    if sparse.issparse(X):
        return np.abs(shift) + max(X.data.max(initial=0), -X.data.min(initial=0))

    def deviation(span: tuple[int, int]) -> Floats:
        reach = np.zeros(X.shape[1])
        _widen_reach(cells(X, span), shift, reach)
        return reach

    return reduce(np.maximum, pool.run(deviation, row_spans(X)))


@lean
def _widen_reach(X: Floats, shift: Floats, reach: Floats) -> None:
    for i in range(len(X)):
        for k in range(len(shift)):
            apart = abs(X[i, k] - shift[k])
            reach[k] = apart if apart > reach[k] else reach[k]
