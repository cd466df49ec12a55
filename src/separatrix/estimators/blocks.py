"""Input that comes in blocks of rows: Dask's arrays and frames, or a table that is being streamed.

Each block is checked where it lives, by the code that checks any other input.
"""

import copy
import math
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.linalg import cluster, devices
from separatrix.linalg.arrays import Features
from separatrix.linalg.spread import Spread, each, kept, only, total
from separatrix.linalg.spread_matrix import Extent, SpreadFeatures

Method = TypeVar("Method", bound=Callable[..., Any])


def aligned(X: Any, device: Any = None, **columns: Any) -> tuple[Any, ...]:
    """X and the columns that go with it, cut into the same blocks if X is Dask's.

    A device takes all the rows, so they are then left to be gathered.
    """
    if not cluster.is_dask(X) or devices.is_pytorch(device):
        return X, *columns.values()
    home = cluster.Cluster()
    if isinstance(X._meta, np.ndarray):  # The caller's own copy on the workers will do.
        blocks = each(_block_features, Spread.of(home, cluster.held(_row_blocks(X))))
    else:
        blocks = kept(each(_block_features, Spread.of(home, _row_blocks(X))))
    extents = total(lambda block: [Extent.of(block)], blocks)
    sizes = [extent.shape[0] for extent in extents]
    filled = np.flatnonzero(sizes).tolist()
    if not filled:
        raise DataError("X has no rows. Check any filter or split that produced it.")

    def beside(name: str, values: Any) -> Any:
        if values is None or np.isscalar(values):
            return values
        parts = _cut(name, values, sizes).to_delayed().ravel()
        return Spread.of(home, cluster.held([parts[block] for block in filled]))

    header = X._meta if hasattr(X, "columns") else None
    features = SpreadFeatures(only(blocks, filled), [extents[block] for block in filled], header)
    return features, *map(beside, columns, columns.values())


def per_row(read: Callable[..., Any], X: Any, *arguments: Any) -> Any:
    """``read(*arguments, n_rows)``, for all of X's rows or for each block of them."""
    if not isinstance(X, SpreadFeatures):
        return read(*arguments, X.shape[0])
    return each(_located, X.first, read, *arguments, X.sizes)


def reject_non_finite(X: Any, names: Any) -> None:
    if isinstance(X, SpreadFeatures):
        total(_located, X.first, validation.reject_non_finite, X, names)
    else:
        validation.reject_non_finite(X, names)


def encode_labels(y: Any, X: Any) -> tuple[Any, Any]:
    """The sorted classes of all the rows, and each row's position among them."""
    if not isinstance(y, Spread):
        return validation.encode_labels(y, X.shape[0])
    own = kept(each(_narrowed, per_row(validation.encode_labels, X, y)))
    found = total(lambda block: block[0], own, join=_union)
    return found, each(lambda block: np.searchsorted(found, block[0]).take(block[1]), own)


def lazy_on_dask(method: Method) -> Method:
    """Let a method of prediction give a Dask array for a Dask array or frame."""

    @wraps(method)
    def either(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not cluster.is_dask(X):
            return method(self, X, *arguments, **options)
        return _mapped(self, method.__name__, X, *arguments, **options)

    return cast(Method, either)


def _mapped(estimator: Any, name: str, X: Any, offset: Any = None) -> Any:
    import dask.array as da

    estimator._require_fitted()
    blocks, is_frame = _row_blocks(X), hasattr(X, "columns")
    trial = np.zeros((1, X.shape[1]))
    if is_frame:
        trial = type(X._meta)(trial, columns=X.columns)
    example = getattr(estimator, name)(trial)  # Also shows wrong columns now, and not later.
    sizes = [math.nan] * len(blocks) if is_frame else X.chunks[0]
    offsets = [offset] * len(blocks)
    if not (offset is None or np.isscalar(offset)):
        sizes = _with_sizes(X).chunks[0]
        offsets = _cut("offset", offset, sizes).to_delayed().ravel()
    # A copy, because the estimator may be fitted again before the result is computed.
    answer = partial(_answer, copy.copy(estimator), name, example[:0])
    task = cluster.task(answer)
    parts = [
        da.from_delayed(task(block, shift), (size, *example.shape[1:]), meta=example[:0])
        for block, shift, size in zip(blocks, offsets, sizes, strict=True)
    ]
    return da.concatenate(parts)


def _answer(estimator: Any, name: str, nothing: Any, block: Any, offset: Any) -> Any:
    if not block.shape[0]:
        return nothing
    return getattr(estimator, name)(
        cluster.from_pydata(block), *(() if offset is None else (offset,))
    )


def _row_blocks(X: Any) -> list[Any]:
    if X.ndim != 2:
        raise DataError(f"X must have rows and columns, but it has {X.ndim} dimensions.")
    if hasattr(X, "columns"):
        in_order = partial(_in_order, X.columns)
        return list(X.map_partitions(in_order, meta=X._meta, enforce_metadata=False).to_delayed())
    return list((X if X.numblocks[1] == 1 else X.rechunk({1: -1})).to_delayed().ravel())


def _in_order(columns: Any, partition: Any) -> Any:
    """Dask does not promise that every partition has its columns in the frame's order."""
    return partition if partition.columns.equals(columns) else partition[columns]


def _with_sizes(values: Any) -> Any:
    if hasattr(values, "to_dask_array"):
        text = not isinstance(getattr(values, "dtype", np.dtype(float)), np.dtype)
        return (values.astype(object) if text else values).to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if math.isnan(values.shape[0]) else values


def _cut(name: str, values: Any, sizes: Any) -> Any:
    import dask.array as da

    values = _with_sizes(values) if cluster.is_dask(values) else np.asarray(values)
    if values.shape[:1] != (sum(sizes),):
        raise DataError(
            f"X has {sum(sizes)} rows and {name} has the shape {values.shape}: inconsistent "
            "numbers of samples. Give one value for each row."
        )
    chunks = (tuple(sizes), *values.shape[1:])
    return values.rechunk(chunks) if cluster.is_dask(values) else da.from_array(values, chunks)


def _block_features(block: Any) -> Features:
    if not block.shape[0]:
        return np.empty(block.shape)
    return validation.as_features(cluster.from_pydata(block))


def _located(first: int, read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except DataError as error:
        if not first:
            raise
        raise DataError(f"In the block whose row 0 is row {first:,} of all: {error}") from None


def _narrowed(labels: tuple[Any, Any]) -> tuple[Any, Any]:
    classes, codes = labels
    return classes, codes.astype(np.min_scalar_type(len(classes)))


def _union(some: Any, others: Any) -> Any:
    if (some.dtype.kind in "OTU") != (others.dtype.kind in "OTU"):
        raise DataError(
            f"Unknown label type: y has both {some.tolist()[0]!r} and {others.tolist()[0]!r}. "
            "Labels must be all text or all whole numbers."
        )
    return np.union1d(some, others)
