"""Sums Σ cⱼK(x, zⱼ) over fixed support vectors z, for new rows x."""

from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix.linalg.arrays import Features, Floats
from separatrix.linalg.devices import Device, to_host
from separatrix.linalg.kernel_matrix import KernelMatrix
from separatrix.linalg.kernel_points import MIXED, Embedding, Kernel
from separatrix.linalg.kernel_tensor import kernel_between, points_for

#: Scores stay within this of their float64 values, in units of the margin.
SCORE_TOLERANCE = 1e-4
_FEW_VECTORS = 1000
#: The trial has this many probes spread over the vectors, and this many where errors are likeliest.
_SPREAD_PROBES, _RISKY_PROBES = 160, 32
#: The very riskiest vectors get several probes each, since one may round well by luck.
_RISKIEST, _PROBES_EACH = 4, 12
#: From this many columns, products are most of the work.
_WIDE = 48


class Expansion:
    """A built-in kernel against the support vectors, in the cheapest precision that is safe.

    The precision is a property of the model, so a row's score does not depend on its batch.
    `scores` turns a kernel matrix, with its number of rows, into the model's scores, and `sizes`
    holds each vector's largest |c|.
    """

    _dtype: Any
    _points: Any

    def __init__(
        self,
        kernel: Kernel,
        vectors: Features,
        sizes: Floats,
        scores: Callable[[KernelMatrix, int], Floats],
        device: Device = None,
    ) -> None:
        self._embedding = Embedding(kernel, vectors, device)
        self._embed(vectors, np.float64)
        # Only a radial kernel is bounded, with its largest sums beside the support vectors.
        is_bounded = self._embedding.is_radial and self._embedding.allows_float32
        if not is_bounded or vectors.shape[0] <= _FEW_VECTORS:
            return
        probes = self._probes(vectors, sizes)
        precise, exact = self._points, scores(self.against(probes), probes.shape[0])
        is_wide = device is None and not self._embedding.is_sparse and vectors.shape[1] >= _WIDE
        for dtype in (np.float32, MIXED) if is_wide else (np.float32,):
            self._embed(vectors, dtype)
            errors = np.abs(scores(self.against(probes), probes.shape[0]) - exact)
            if max(2.5 * errors.max(), 8 * np.sqrt(np.mean(errors**2))) <= SCORE_TOLERANCE:
                return
        self._dtype, self._points = np.float64, precise

    def _embed(self, vectors: Features, dtype: Any) -> None:
        self._dtype, self._points = dtype, points_for(self._embedding, vectors, dtype)

    def _probes(self, vectors: Features, sizes: Floats) -> Features:
        """Rows just beside some of the vectors, each a short step towards another."""
        # A term's error grows with its coefficient, and with the distance from the centre.
        by_risk = np.argsort(sizes * (to_host(self._points.bias) - 1))
        spread = np.linspace(0, len(sizes) - 1, _SPREAD_PROBES).astype(np.intp)
        riskiest = by_risk[:_RISKIEST].repeat(_PROBES_EACH)
        near = np.concatenate([spread, by_risk[:_RISKY_PROBES], riskiest])
        return 0.999 * vectors[near] + 0.001 * vectors[np.roll(np.resize(spread, len(near)), 1)]

    def against(self, X: Features) -> KernelMatrix:
        """The matrix with a row for each row of X, and a column for each support vector."""
        points = points_for(self._embedding, X, self._dtype)
        return kernel_between(self._embedding, points, self._points)
