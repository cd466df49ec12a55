"""Find rows that are equal, so that a solver can treat them as one heavier row."""

import numpy as np
from scipy import sparse

from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Features, Floats, Ints
from separatrix.linalg.storage import narrowed

_CELLS_PER_TASK = 1 << 18


def row_keys(X: Features) -> Floats:
    """A number for each row that depends on its values alone, and rarely repeats otherwise."""
    X, kept = narrowed(X)
    columns = np.arange(X.shape[1]) if isinstance(kept, slice) else kept
    direction = 1.5 + np.sin((columns + 1.0) ** 2)
    if sparse.issparse(X):
        return X @ direction
    # A matrix product would round equal rows differently, depending on where they are.
    spans = pool.spans(len(X), _CELLS_PER_TASK // X.shape[1])
    return np.concatenate(pool.run(lambda span: np.vecdot(X[slice(*span)], direction), spans))


def first_equal(X: Features, keys: Floats, rows: Ints) -> Ints:
    """For each of these ascending rows, the first of them that is known to equal it."""
    keys = keys[rows]
    ordered = np.sort(keys)
    is_new = ordered[1:] != ordered[:-1]
    if is_new.all():
        return rows.copy()
    # A stable sort would take several times as long.
    order, starts = np.argsort(keys), np.flatnonzero(np.concatenate([[True], is_new]))
    leaders = np.empty_like(rows)
    firsts = np.minimum.reduceat(order, starts)
    leaders[order] = rows[firsts].repeat(np.diff(starts, append=len(rows)))
    repeats = np.flatnonzero(leaders != rows)
    if len(repeats):
        collisions = repeats[_differ(X, rows[repeats], leaders[repeats])]
        leaders[collisions] = rows[collisions]
    return leaders


def _differ(X: Features, these: Ints, those: Ints) -> Bools:
    def compare(span: tuple[int, int]) -> Bools:
        unequal = X[these[slice(*span)]] != X[those[slice(*span)]]
        return np.diff(unequal.indptr) > 0 if sparse.issparse(X) else unequal.any(axis=1)

    size = _CELLS_PER_TASK * X.shape[0] // max(X.size, 1)
    return np.concatenate(pool.run(compare, pool.spans(len(these), size)))
