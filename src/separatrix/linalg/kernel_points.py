"""Rows of X, embedded so that a kernel is g(u·v + a + b) with as few products as possible.

Each column is shifted before any product is formed. That removes offsets such as Unix times, and
turns the usual value of a mostly constant column into a zero, so that even a dense, standardised
table of indicators becomes sparse.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from separatrix.linalg import kernel_survey as survey
from separatrix.linalg import kernel_tiles, pool, simd
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.devices import Device
from separatrix.linalg.jit import lean
from separatrix.linalg.kernel_tiles import DensePoints, SparsePoints

Points: TypeAlias = DensePoints | SparsePoints

#: Products in float32, added up and finished in float64.
MIXED = np.float32, np.float64

_FEW_CELLS = 100_000
#: Below this share of non-zero values, sparse products are the faster.
_SPARSE_DENSITY = 0.3
#: A feature in fewer than this share of rows costs less in an inverted list than in a panel.
_RARE_SHARE = 0.02
#: Beyond this, ‖u‖² + ‖v‖² − 2u·v would lose more than 1e-12 to cancellation.
_VAST = 100.0
#: Small problems can afford to lose nothing.
_VAST_IF_SMALL = 5.0
_MOST_VAST_SPARSE_COLUMNS = 64
_NARROWNESS = 32 / simd.VECTOR_BYTES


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

        self.is_sparse = sparse.issparse(X)
        if self.is_sparse:
            usual, unusual_share = survey.usual_sparse_values(X)
        else:
            ordered = survey.ordered_sample(X)
            if device is None and X.size > _FEW_CELLS:
                usual, unusual_share = survey.usual_values(ordered)
                self.is_sparse = unusual_share.mean() < _SPARSE_DENSITY
        # A radial kernel ignores shifts. The others are most accurate about their own center.
        if self.is_sparse:
            self.shift = np.where(self.is_radial | (unusual_share < 0.5), usual, kernel.center)
            if self.is_radial and sparse.issparse(X):  # A small shift is not worth a copy.
                self.shift[(unusual_share > 0.5) & (np.abs(usual) * self.factor < 0.3)] = 0
        else:
            self.shift = survey.trimmed_mean(ordered) if self.is_radial else kernel.center
        self.shift = self.shift.astype(np.float64)

        self.vast_columns = self._find_vast_columns(X)
        self.vast_factor = self.factor[self.vast_columns]
        self.factor[self.vast_columns] = 0
        self.allows_float32 = len(self.vast_columns) == 0
        if self.is_radial:  # Coordinates whose squares would overflow stay far from all else.
            self._map = _Map(self.shift, self.factor, np.zeros(X.shape[1]), -0.5, 0.0, 1e15)
        else:
            tilt = (self.shift - kernel.center) * self.factor
            constant = float(tilt @ tilt + coef0) / 2
            self._map = _Map(self.shift, self.factor, tilt, 0.0, constant, math.inf)

        #: Roughly the processor cycles that one float32 kernel value takes.
        self.cost = (1.0 + X.shape[1] / 15) * _NARROWNESS
        if self.is_sparse:
            used = np.flatnonzero(unusual_share)
            order = used[np.argsort(-unusual_share[used], kind="stable")]
            # Features that X never uses share one last number, which matches nothing.
            self.numbering = np.full(X.shape[1], len(used), np.int32)
            self.numbering[order] = np.arange(len(used))
            self.n_features = len(used) + 1
            common = unusual_share > _RARE_SHARE
            self.n_common = int(common.sum())
            in_panels = (1.0 + unusual_share[common].sum() / 6) * _NARROWNESS
            self.cost = in_panels + unusual_share[~common].sum() / 12

    def _find_vast_columns(self, X: Features) -> Ints:
        if not self.is_radial:
            return np.empty(0, np.intp)
        limit = _VAST_IF_SMALL if X.shape[0] <= 1000 and X.shape[1] <= 30 else _VAST
        reach = survey.deviation_bound(X, self.shift) * self.factor
        if sparse.issparse(X) and reach.max() > limit:
            reach = survey.sparse_deviation(X, self.shift) * self.factor
        vast = (reach > limit).nonzero()[0]
        if sparse.issparse(X):
            return vast[np.argsort(-reach[vast])[:_MOST_VAST_SPARSE_COLUMNS]]
        return vast

    def points(self, X: Features, dtype: Any) -> Points:
        """Embed the rows of X, which may be dense or CSR whatever the embedding is.

        `dtype` is float32, float64, or for dense points on the host, `MIXED`.
        """
        product_dtype, dtype = dtype if dtype is MIXED else (dtype, dtype)
        vast = np.empty((X.shape[0], 0), dtype)
        if len(self.vast_columns):
            shifted = survey.densified(X[:, self.vast_columns]) - self.shift[self.vast_columns]
            vast = np.ascontiguousarray(shifted * self.vast_factor, dtype)
        if self.is_sparse:
            return self._sparse_points(X, dtype, vast)
        values = np.empty(X.shape, product_dtype)
        return self._fill_dense(X, DensePoints(values, np.empty(X.shape[0], dtype), vast))

    def _fill_dense(self, X: Features, points: DensePoints) -> DensePoints:
        def embed(span: tuple[int, int]) -> None:
            rows = slice(*span)
            _embed_dense(survey.cells(X, span), self._map, points.values[rows], points.bias[rows])

        pool.run(embed, pool.spans(X.shape[0], survey.CELLS_PER_TASK // X.shape[1]))
        return points

    def _sparse_points(self, X: Features, dtype: Any, vast: Floats) -> SparsePoints:
        bias = np.empty(X.shape[0], dtype)

        def embed(span: tuple[int, int]) -> tuple[Floats, Ints, Ints]:
            data, columns, starts = _shifted_rows(X, span, self.shift)
            values, features = np.empty(len(data), dtype), np.empty(len(data), np.int32)
            numbers = self.numbering, self.n_common
            out: Any = values, features, bias[slice(*span)]
            _embed_sparse(data, columns, starts, self._map, *numbers, *out)
            return values, features, np.diff(starts)

        pieces = pool.run(embed, survey.row_spans(X))
        values, features, lengths = map(np.concatenate, zip(*pieces, strict=True))
        indptr = np.zeros(X.shape[0] + 1, np.int64)
        np.cumsum(lengths, out=indptr[1:])
        return SparsePoints(values, bias, vast, features, indptr, self.n_features, self.n_common)


class _Map(NamedTuple):
    """u = (x − shift)·factor, with the bias constant + Σ u(tilt + bend·u)."""

    shift: Floats
    factor: Floats
    tilt: Floats
    bend: float
    constant: float
    #: Coordinates are pulled in to this size.
    bound: float


@lean
def _embed_dense(X: Floats, map_: _Map, values: Floats, bias: Floats) -> None:
    shift, factor, tilt, bend, constant, bound = map_
    for i in range(len(X)):
        summed = 0.0
        for k in range(len(shift)):
            u = values[i, k] = _within((X[i, k] - shift[k]) * factor[k], bound)
            summed += u * (tilt[k] + bend * u)
        bias[i] = summed + constant


@lean
def _embed_sparse(
    shifted: Floats,
    columns: Ints,
    starts: Ints,
    map_: _Map,
    numbering: Ints,
    n_common: int,
    values: Floats,
    features: Ints,
    bias: Floats,
) -> None:
    _, factor, tilt, bend, constant, bound = map_
    for i in range(len(bias)):
        front, back, summed = starts[i], starts[i + 1] - 1, 0.0
        for at in range(starts[i], starts[i + 1]):
            column = np.uint64(columns[at])
            u = _within(shifted[at] * factor[column], bound)
            is_common = numbering[column] < n_common
            place = front if is_common else back
            values[place], features[place] = u, numbering[column]
            front, back = front + is_common, back - 1 + is_common
            summed += u * (tilt[column] + bend * u)
        bias[i] = summed + constant


@lean
def _within(value: float, bound: float) -> float:
    value = bound if value > bound else value
    return -bound if value < -bound else value


def _reduce_kernel(kernel: Kernel) -> tuple[int, float, float]:
    """Return g, and the gamma and coef0 that go with it, given that g works in powers of two."""
    if kernel.name == "poly":
        gamma, coef0 = (kernel.gamma, kernel.coef0) if kernel.degree else (0.0, 1.0)
        return kernel_tiles.POWER, gamma, coef0
    function = kernel_tiles.EXP2 if kernel.name == "rbf" else kernel_tiles.TANH
    return function, 2 * kernel.gamma / math.log(2), 2 * kernel.coef0 / math.log(2)


def _shifted_rows(X: Features, span: tuple[int, int], shift: Floats) -> tuple[Floats, Ints, Ints]:
    """These rows of X − shift without their zeros, as values, columns and starts."""
    n_rows = span[1] - span[0]
    if not sparse.issparse(X):
        size = n_rows * X.shape[1]
        data, columns = np.empty(size + 1), np.empty(size + 1, np.int32)
        starts = np.zeros(n_rows + 1, np.int64)
        _compress(survey.cells(X, span), shift, data, columns, starts)
        return data[: starts[-1]], columns[: starts[-1]], starts
    moved = np.flatnonzero(shift)
    if len(moved):
        starts = np.arange(n_rows + 1) * len(moved)
        repeated = np.tile(shift[moved], n_rows), np.tile(moved, n_rows), starts
        X, span = X[slice(*span)] - sparse.csr_array(repeated, (n_rows, X.shape[1])), (0, n_rows)
    starts = X.indptr[span[0] : span[1] + 1].astype(np.int64)
    part = slice(starts[0], starts[-1])
    return X.data[part].astype(np.float64), X.indices[part].astype(np.int32), starts - starts[0]


@lean
def _compress(X: Floats, shift: Floats, data: Floats, columns: Ints, starts: Ints) -> None:
    count = np.uint64(0)
    for i in range(len(X)):
        for k in range(len(shift)):
            data[count], columns[count] = X[i, k] - shift[k], k
            count += np.uint64(X[i, k] != shift[k])
        starts[i + 1] = count
