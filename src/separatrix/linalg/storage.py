"""The one place that asks how features are stored."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.dense import DenseMatrix
from separatrix.linalg.devices import is_tensor
from separatrix.linalg.jit import lean
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.sparse import SparseMatrix
from separatrix.linalg.spread_matrix import SpreadFeatures, SpreadMatrix

# At this density a CSR copy is under a quarter of the array's size.
_MOSTLY_ZEROS = 0.14
# From this size on, that quarter must also hold the bytes that a fit needs for each row.
_LARGE_BYTES, _ROW_BYTES = 1 << 28, 90


def as_matrix(features: Features) -> Matrix:
    """Wrap validated features. Only an array that is contiguous in neither order is copied."""
    if isinstance(features, SpreadFeatures):
        return SpreadMatrix(features)
    if is_tensor(features):
        from separatrix.linalg.tensor import TensorMatrix

        return TensorMatrix(features)
    return SparseMatrix(features) if sparse.issparse(features) else DenseMatrix(features)


def narrowed(features: Features) -> tuple[Features, Ints | slice]:
    """Sparse rows of mostly empty columns, as hashing gives, without them; and the columns kept."""
    if not (sparse.issparse(features) and 0 < features.nnz < features.shape[1]):
        return features, slice(None)
    kept, indices = np.unique(features.indices, return_inverse=True)
    parts = features.data, indices.astype(features.indices.dtype), features.indptr
    return sparse.csr_array(parts, (features.shape[0], len(kept))), kept


def widened(coef: Floats, kept: Ints | slice, n_columns: int) -> Floats:
    """Rows of coefficients for the columns that `narrowed` kept, with zeros for the others."""
    wide = np.zeros((len(coef), n_columns))
    wide[:, kept] = coef
    return wide


def compacted(features: Features) -> Features:
    """A large array of mostly zeros as CSR, which repays itself in a few passes; else unchanged."""
    if not (
        isinstance(features, np.ndarray)
        and features.flags.c_contiguous
        and features.dtype == np.float64
        and 1 << 19 < features.size < 1 << 33
        and features.shape[1] >= 32
    ):
        return features
    density = _MOSTLY_ZEROS
    if features.nbytes >= _LARGE_BYTES:
        density = min(density, (2 - _ROW_BYTES / features.shape[1]) / 12)
    glimpse = features[:: 1 + len(features) // 128, :: 1 + features.shape[1] // 128]
    if np.count_nonzero(glimpse != 0) > density * glimpse.size:
        return features
    X = DenseMatrix(features).values
    pieces = pool.spans(len(X), min(len(X) // 4, (1 << 22) // X.shape[1]))
    counts, marks = np.zeros(len(X) + 1, np.int64), np.empty((len(X), -(-X.shape[1] // 64)), "u8")
    pool.run(lambda span: _mark_entries(X, *span, marks, counts), pieces)
    if counts.sum() > density * X.size:
        return features
    starts = np.cumsum(counts, dtype=np.int32)
    columns, data = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    pool.run(lambda span: _copy_entries(X, *span, marks, starts, columns, data), pieces)
    return sparse.csr_array((data, columns, starts), X.shape)


@lean
def _mark_entries(X: Any, first: int, last: int, marks: Ints, counts: Ints) -> None:
    """Set a bit for each value that is not zero, and count those of each row."""
    for i in range(first, last):
        for word in range(marks.shape[1]):
            bits, count, start = np.uint64(0), 0, np.uint64(64 * word)
            for j in range(np.uint64(min(64, X.shape[1] - 64 * word))):
                is_entry = X[i, start + j] != 0
                bits |= np.uint64(is_entry) << j
                count += is_entry
            marks[i, word] = bits
            counts[i + 1] += count


@lean
def _copy_entries(
    X: Any, first: int, last: int, marks: Ints, starts: Ints, columns: Ints, data: Floats
) -> None:
    for i in range(first, last):
        entry = np.uint64(starts[i])
        for word in range(marks.shape[1]):
            bits = marks[i, word]
            while bits:
                columns[entry] = j = np.uint64(64 * word) + trailing_zeros(bits)
                data[entry] = X[i, j]
                entry, bits = entry + np.uint64(1), bits & (bits - np.uint64(1))
