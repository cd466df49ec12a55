"""A built-in kernel on a PyTorch device, where its embedded points stay.

A product is one round trip: indices and coefficients go out, and sums come back.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from separatrix.linalg import devices, kernel_tiles, pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.devices import Tensor, to_host
from separatrix.linalg.kernel_matrix import ComputedKernel, KernelMatrix
from separatrix.linalg.kernel_points import Embedding
from separatrix.linalg.kernel_tiles import DensePoints

# The most columns to add up in the tile's precision before the sum moves to float64.
_TILE_COLUMNS = 512


def points_for(embedding: Embedding, X: Features, dtype: Any) -> Any:
    """The rows of X as points, on the embedding's device if it has one."""
    points: Any = embedding.points(X, dtype)
    if embedding.device is None:
        return points
    return DensePoints(*(devices.placed(array, embedding.device) for array in points))


def kernel_between(embedding: Embedding, left: Any, right: Any) -> KernelMatrix:
    """The kernel between two results of `points_for`."""
    return (ComputedKernel if embedding.device is None else TensorKernel)(embedding, left, right)


class TensorKernel(KernelMatrix):
    """g(u·v + a + b) between two sets of points whose arrays are tensors."""

    #: The cost of fetching an entry. Computing one is cheaper than any cache on the host.
    cost = 1.5

    def __init__(self, embedding: Embedding, left: DensePoints, right: DensePoints) -> None:
        self.dtype = np.dtype(f"f{left.values.itemsize}")
        self._embedding, self._left, self._right = embedding, left, right
        self._device = embedding.device
        row_bytes = self.dtype.itemsize * (_TILE_COLUMNS + left.values.shape[1])
        self._tile_rows = max(1, devices.tile_bytes(self._device) // row_bytes)

    def _tiles(self, rows: Ints, columns: Ints) -> Iterator[tuple[slice, slice, Tensor]]:
        down, across = (devices.placed(index, self._device) for index in (rows, columns))
        for some in (slice(*span) for span in pool.spans(len(rows), self._tile_rows)):
            left = [array[down[some]] for array in self._left]
            for others in (slice(*span) for span in pool.spans(len(columns), _TILE_COLUMNS)):
                pool.checkpoint()
                right = [array[across[others]] for array in self._right]
                yield some, others, self._tile(left, right)

    def _tile(self, left: list[Tensor], right: list[Tensor]) -> Tensor:
        (u, a, u_vast), (v, b, v_vast) = left, right
        # The biases come last: small products would lose more digits if added to them.
        tile = (u @ v.T).add_(a[:, None] + b)
        if self._embedding.function == kernel_tiles.POWER:
            return tile.pow_(self._embedding.degree)
        if self._embedding.function == kernel_tiles.TANH:
            return tile.mul_(math.log(2) / 2).tanh_()
        for k in range(u_vast.shape[1]):
            apart = u_vast[:, k, None] - v_vast[:, k]
            tile.addcmul_(apart, apart, value=-0.5)
        return tile.exp2_()

    def fill(self, rows: Ints, columns: Ints, block: Floats, slots: Ints) -> None:
        with devices.computing(self._device):
            like: Tensor = self._left.values
            values = like.new_empty((len(rows), len(columns)))
            for some, others, tile in self._tiles(rows, columns):
                values[some, others] = tile
            block[slots[: len(rows)], : len(columns)] = to_host(values)

    def times(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        with devices.computing(self._device):
            factors = devices.placed(coef.astype(self.dtype), self._device)
            sums = factors.new_zeros((len(rows), *coef.shape[1:])).double()
            for some, others, tile in self._tiles(rows, columns):
                sums[some] += tile @ factors[others]
            return to_host(sums)
