"""A PyTorch tensor as a `Matrix`. It stays on its device, and only vectors and sums travel."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from separatrix.linalg import devices, pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.blocked import BlockedMatrix
from separatrix.linalg.dense import DenseMatrix
from separatrix.linalg.devices import Tensor, to_host

# The most rows to add up in float32 before the sum moves to float64.
_ROUGH_ROWS = 1 << 14


class TensorMatrix(BlockedMatrix):
    """Values of any floating type and any strides, widened to float64 a tile at a time."""

    def __init__(self, values: Tensor) -> None:
        self._tile_bytes = devices.tile_bytes(values.device)
        self._hold(values, np.zeros(values.shape[1]), np.ones(values.shape[1]))

    def _hold(self, values: Tensor, center: Floats, scale: Floats) -> None:
        self.values, self.center, self.scale = values, center, scale
        self.shape = n_rows, n_columns = tuple(values.shape)
        self.stored = n_rows * n_columns
        self.pass_cost, self.gram_cost = DenseMatrix.costs(n_rows, n_columns)
        self._absorb_center()

    def _absorb_center(self) -> None:
        self._shift = np.zeros(self.shape[1])
        self._center, self._scale = self._sent(self.center), self._sent(self.scale)

    def _sent(self, array: Any) -> Tensor:
        return devices.placed(array, self.values.device)

    def _total(self, task: Callable[[int, int], Floats], cost: float, cells: int) -> Floats:
        """One share, since threads would only multiply the round trips."""
        with devices.computing(self.values.device):
            return task(0, self.shape[0])

    def _block_rows(self, k: int) -> int:
        return max(1, self._tile_bytes // (8 * self.shape[1] + 40 * k))

    def _block(self, start: int, stop: int, k: int) -> Tensor:
        rows = self.values[start:stop]
        return rows - self._center if self.center.any() else rows.double()

    def _add_scores(self, block: Tensor, coef: Floats, scores: Floats) -> None:
        scores += to_host(self._sent(coef) @ block.T)

    def _add_sums(self, block: Tensor, values: Floats, sums: Floats) -> None:
        sums += to_host(self._sent(values) @ block)

    def _pieces(self, length: int, most: int | None = None) -> Iterator[slice]:
        for span in pool.spans(length, min(self._block_rows(1), most or length)):
            pool.checkpoint()
            yield slice(*span)

    def _standard(self, rows: Any) -> Tensor:
        return (self.values[rows] - self._center).div_(self._scale)

    def bordered_gram(self, weight: Floats, *, rough: bool = False) -> Floats:
        # Weights of at most 1 keep float32 in range.
        heaviest, width = float(weight.max(initial=0.0)) or 1.0, 1 + self.shape[1]
        used = np.flatnonzero(weight > (1e-24 * heaviest if rough else 0))
        with devices.computing(self.values.device):
            rows, roots = self._sent(used), self._sent(np.sqrt(weight[used] / heaviest))[:, None]
            total = self._center.new_zeros((width, width))
            for some in self._pieces(len(used), _ROUGH_ROWS if rough else None):
                tile = torch.cat([roots[some], self._standard(rows[some]).mul_(roots[some])], 1)
                tile = tile.float() if rough else tile
                total += tile.T @ tile
            return to_host(total + total.T) * (heaviest / 2)

    def squared_lengths(self) -> Floats:
        with devices.computing(self.values.device):
            parts = [self._standard(some).square_().sum(1) for some in self._pieces(self.shape[0])]
            return to_host(torch.cat(parts))

    def _deviations(self, weight: Floats, row: int, unit: Floats) -> tuple[Floats, Floats]:
        with devices.computing(self.values.device):
            anchor, weights, units = self.values[row].double(), self._sent(weight), self._sent(unit)
            sums = anchor.new_zeros((3, self.shape[1]))
            for some in self._pieces(self.shape[0]):
                w, d = weights[some], (self.values[some] - anchor).mul_(units)
                d.masked_fill_(w[:, None] <= 0, 0)
                sums += torch.stack([w @ d, w @ d.square(), w @ d.abs()])
            return to_host(anchor), to_host(sums)

    def _part(self, axis: int, chosen: Ints, center: Floats, scale: Floats) -> "TensorMatrix":
        part = copy.copy(self)
        with devices.computing(self.values.device):
            index = self._sent(np.asarray(chosen, np.int64))
            part._hold(self.values.index_select(axis, index), center, scale)
        return part

    def take(self, rows: Ints) -> "TensorMatrix":
        return self._part(0, rows, self.center, self.scale)

    def take_columns(self, columns: Ints) -> "TensorMatrix":
        return self._part(1, columns, self.center[columns], self.scale[columns])

    def _on_host(self) -> DenseMatrix:
        return DenseMatrix(to_host(self.values), self.center, self.scale)

    def by_column(self) -> tuple[Any, Floats]:
        return self._on_host().by_column()

    def to_dense(self) -> Floats:
        return self._on_host().to_dense()
