"""Rows of X, embedded so that a kernel is g(u·v + a + b) with as few products as possible.

Each column is shifted before any product is formed. That removes offsets such as Unix times, and
turns the usual value of a mostly constant column into a zero, so that even a dense, standardised
table of indicators becomes sparse.
"""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from separatrix.linalg import kernel_tiles, pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.devices import Device
from separatrix.linalg.kernel_tiles import DensePoints, SparsePoints

Points: TypeAlias = DensePoints | SparsePoints

_SAMPLED_ROWS = 255
_CELLS_PER_TASK = 100_000
#: Below this share of non-zero values, sparse products are the faster.
_SPARSE_DENSITY = 0.3
#: A feature in fewer than this share of rows costs less in an inverted list than in a panel.
_RARE_SHARE = 0.02
#: Beyond this, ‖u‖² + ‖v‖² − 2u·v would lose more than 1e-12 to cancellation.
_VAST = 100.0
#: Small problems can afford to lose nothing.
_VAST_IF_SMALL = 5.0
_MOST_VAST_SPARSE_COLUMNS = 64


@dataclass(frozen=True)
class Kernel:
    """An rbf, poly or sigmoid kernel on the columns (x − center) / scale."""

    name: str
    gamma: float
    degree: int
    coef0: float
    center: Floats
    scale: Floats


class Embedding:
    """The map from rows to points, chosen to suit the rows of `X`. It serves any other rows too."""

    def __init__(self, kernel: Kernel, X: Features, device: Device = None) -> None:
        #: Where products are to be formed. A device takes only dense rows, and dense points.
        self.device = device
        self.is_radial = kernel.name == "rbf"
        self.degree = max(kernel.degree, 1)
        self.function, gamma, coef0 = _reduce_kernel(kernel)
        self.factor = math.sqrt(gamma) / kernel.scale

        self.is_sparse = device is None and (sparse.issparse(X) or X.size > _CELLS_PER_TASK)
        if self.is_sparse:
            usual, unusual_share = _usual_values(X)
            self.is_sparse = sparse.issparse(X) or unusual_share.mean() < _SPARSE_DENSITY
        # A radial kernel ignores shifts. The others are most accurate about their own center.
        if self.is_sparse:
            self.shift = np.where(self.is_radial | (unusual_share < 0.5), usual, kernel.center)
        else:
            self.shift = _trimmed_mean(X) if self.is_radial else kernel.center
        self.tilt = (self.shift - kernel.center) * self.factor
        self.constant = 0.0 if self.is_radial else (self.tilt @ self.tilt + coef0) / 2

        self.vast_columns = self._find_vast_columns(X)
        self.vast_factor = self.factor[self.vast_columns]
        self.factor[self.vast_columns] = 0
        self.allows_float32 = len(self.vast_columns) == 0

        #: Roughly the processor cycles that one float32 kernel value takes.
        self.cost = 0.7 + X.shape[1] / 15
        if self.is_sparse:
            used = np.flatnonzero(unusual_share)
            order = used[np.argsort(-unusual_share[used], kind="stable")]
            # Features that X never uses share one last number, which matches nothing.
            self.numbering = np.full(X.shape[1], len(used), np.int32)
            self.numbering[order] = np.arange(len(used))
            self.n_features = len(used) + 1
            common = unusual_share > _RARE_SHARE
            self.n_common = int(common.sum())
            self.cost = 0.8 + unusual_share[common].sum() / 8 + unusual_share[~common].sum() / 12

    def _find_vast_columns(self, X: Features) -> Ints:
        if not self.is_radial:
            return np.empty(0, np.intp)
        reach = _largest_deviation(X, self.shift) * self.factor
        is_small = X.shape[0] <= 1000 and X.shape[1] <= 30
        vast = np.flatnonzero(reach > (_VAST_IF_SMALL if is_small else _VAST))
        if sparse.issparse(X):
            return vast[np.argsort(-reach[vast])[:_MOST_VAST_SPARSE_COLUMNS]]
        return vast

    def points(self, X: Features, dtype: Any) -> Points:
        """Embed the rows of X, which may be dense or CSR whatever the embedding is."""
        vast = np.empty((X.shape[0], 0), dtype)
        if len(self.vast_columns):
            shifted = _dense(X[:, self.vast_columns]) - self.shift[self.vast_columns]
            vast = np.ascontiguousarray(shifted * self.vast_factor, dtype)
        embed = self._sparse_points if self.is_sparse else self._dense_points
        with np.errstate(over="ignore"):
            return embed(X, dtype, vast)

    def _dense_points(self, X: Features, dtype: Any, vast: Floats) -> DensePoints:
        points = DensePoints(np.empty(X.shape, dtype), np.empty(X.shape[0], dtype), vast)

        def embed(span: tuple[int, int]) -> None:
            rows = slice(*span)
            shifted = _dense(X[rows] if span != (0, X.shape[0]) else X) - self.shift
            shifted *= self.factor
            points.values[rows] = self._bounded(shifted)
            if self.is_radial:
                points.bias[rows] = -0.5 * np.vecdot(shifted, shifted)
            else:
                points.bias[rows] = shifted @ self.tilt + self.constant

        pool.run(embed, pool.spans(X.shape[0], _CELLS_PER_TASK // X.shape[1]))
        return points

    def _sparse_points(self, X: Features, dtype: Any, vast: Floats) -> SparsePoints:
        n_rows = X.shape[0]

        def embed(span: tuple[int, int]) -> tuple[Any, Floats]:
            shifted = _shifted_csr(X[slice(*span)] if span != (0, n_rows) else X, self.shift)
            values = self._bounded(shifted.data * self.factor[shifted.indices])
            terms = -0.5 * values**2 if self.is_radial else values * self.tilt[shifted.indices]
            owners = np.repeat(np.arange(shifted.shape[0]), np.diff(shifted.indptr))
            renumbered = sparse.csr_array(
                (values.astype(dtype), self.numbering[shifted.indices], shifted.indptr),
                shape=(shifted.shape[0], self.n_features),
            )
            renumbered.sort_indices()
            return renumbered, np.bincount(owners, terms, shifted.shape[0]) + self.constant

        cells = X.nnz if sparse.issparse(X) else X.size // 4
        spans = pool.spans(n_rows, n_rows * _CELLS_PER_TASK // max(cells, 1))
        pieces, biases = zip(*pool.run(embed, spans), strict=True)
        lengths = np.concatenate([[0], *(np.diff(piece.indptr) for piece in pieces)])
        return SparsePoints(
            np.concatenate([piece.data for piece in pieces]),
            np.concatenate(biases, dtype=dtype),
            vast,
            np.concatenate([piece.indices for piece in pieces], dtype=np.int32),
            np.cumsum(lengths, dtype=np.int64),
            self.n_features,
            self.n_common,
        )

    def _bounded(self, values: Floats) -> Floats:
        """Pull in radial coordinates whose squares would overflow. They stay far from all else."""
        return values.clip(-1e15, 1e15, out=values) if self.is_radial else values


def _reduce_kernel(kernel: Kernel) -> tuple[int, float, float]:
    """Return g, and the gamma and coef0 that go with it, given that g works in powers of two."""
    if kernel.name == "poly":
        gamma, coef0 = (kernel.gamma, kernel.coef0) if kernel.degree else (0.0, 1.0)
        return kernel_tiles.POWER, gamma, coef0
    function = kernel_tiles.EXP2 if kernel.name == "rbf" else kernel_tiles.TANH
    return function, 2 * kernel.gamma / math.log(2), 2 * kernel.coef0 / math.log(2)


def _dense(X: Features) -> Floats:
    return X.toarray() if sparse.issparse(X) else X


def _sample(X: Features) -> Features:
    return X[:: -(-X.shape[0] // _SAMPLED_ROWS)]


def _trimmed_mean(X: Floats) -> Floats:
    ordered = np.sort(_sample(X), axis=0)
    cut = len(ordered) // 20
    return ordered[cut : len(ordered) - cut].mean(axis=0, dtype=np.float64)


def _usual_values(X: Features) -> tuple[Floats, Floats]:
    """Return each column's median in a sample, and about what share of rows differ from it."""
    n_rows, n_columns = X.shape
    sample = _sample(X)
    if sparse.issparse(X):
        usual, share = np.zeros(n_columns), np.bincount(X.indices, minlength=n_columns) / n_rows
        full = np.flatnonzero(share > 0.5)
        usual[full], share[full] = _usual_values(sample[:, full].toarray())
        return usual, share
    usual = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    # Rows outside the sample may differ too, so no share is zero.
    return usual, ((sample != usual).sum(axis=0) + 0.5) / (len(sample) + 0.5)


def _largest_deviation(X: Features, shift: Floats) -> Floats:
    if sparse.issparse(X):
        reach = np.zeros(X.shape[1])
        np.maximum.at(reach, X.indices, np.abs(X.data - shift[X.indices]))
        has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
        return np.maximum(reach, np.abs(shift) * has_zeros)

    def deviation(span: tuple[int, int]) -> Floats:
        rows = X[slice(*span)]
        return np.maximum(rows.max(axis=0) - shift, shift - rows.min(axis=0))

    return np.max(pool.run(deviation, pool.spans(len(X), _CELLS_PER_TASK // X.shape[1])), axis=0)


def _shifted_csr(X: Features, shift: Floats) -> Any:
    """X − shift, without its zeros."""
    n_rows, n_columns = X.shape
    if not sparse.issparse(X):
        cells = np.flatnonzero(shift != X)
        columns = cells % n_columns
        starts = np.searchsorted(cells, np.arange(n_rows + 1) * n_columns)
        return sparse.csr_array((X.ravel()[cells] - shift[columns], columns, starts), X.shape)
    moved = np.flatnonzero(shift)
    if len(moved) == 0:
        return X
    starts = np.arange(n_rows + 1) * len(moved)
    return X - sparse.csr_array(
        (np.tile(shift[moved], n_rows), np.tile(moved, n_rows), starts), X.shape
    )
