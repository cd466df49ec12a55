"""From new rows to a score for each pair of classes, and from those to one for each class."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from separatrix.linalg import duplicates, pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.devices import Device, placed
from separatrix.linalg.kernel_expansion import Expansion
from separatrix.linalg.kernel_matrix import CallableKernel, KernelMatrix
from separatrix.linalg.kernel_points import Kernel
from separatrix.linalg.storage import as_matrix

_VALUES_PER_TASK = 1 << 20
_MOST_ROWS_PER_TASK = 8192
_VALUES_PER_DEVICE_TASK = 1 << 22


@dataclass(frozen=True)
class Scorer:
    """A fitted model's arrays, in scikit-learn's layout, and what is derived from them once."""

    #: A built-in kernel, a function of two sets of rows, "linear" or "precomputed".
    kernel: Any
    support: Ints
    vectors: Features
    n_support: Ints
    dual_coef: Floats
    intercept: Floats
    coef: Floats | None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def scores(
        self, X: Features, finish: Callable[[Floats], Floats], device: Device = None
    ) -> Floats:
        """Apply `finish` to the (pairs, rows) scores, a few rows at a time, and stack the rows."""
        if sparse.issparse(self.vectors):
            device = None
        if isinstance(self.kernel, Kernel) and device not in self._expansions:
            self._expansions[device] = self._expansion(device)
        width = max(len(self.n_support) ** 2, X.size // X.shape[0])
        size = _VALUES_PER_TASK // width
        if device is not None:
            size = _VALUES_PER_DEVICE_TASK // width
        elif self.coef is None:
            size = min(max(size, 256), _MOST_ROWS_PER_TASK)
            # The same number of tasks for each thread.
            tasks = math.ceil(X.shape[0] / (size * pool.width())) * pool.width()
            size = max(math.ceil(X.shape[0] / tasks), 64)

        def score(span: tuple[int, int]) -> Floats:
            rows = X if span == (0, X.shape[0]) else X[slice(*span)]
            return finish(self._without_intercept(rows, device) + self.intercept[:, None])

        with pool.threads(1 if callable(self.kernel) else None):
            return np.concatenate(pool.run(score, pool.spans(X.shape[0], size)))

    def _without_intercept(self, X: Features, device: Device) -> Floats:
        if self.coef is not None:
            return as_matrix(placed(X, device)).times(self.coef.T).T
        if isinstance(self.kernel, Kernel):
            return self._sums(self._expansions[device].against(X), X.shape[0])
        if callable(self.kernel):
            return self._sums(CallableKernel(self.kernel, X, self.vectors), X.shape[0])
        return self._by_pair([X[:, self.support[columns]] @ coef for columns, coef in self._terms])

    @cached_property
    def _expansions(self) -> dict[Device, Expansion]:
        return {}

    def _expansion(self, device: Device) -> Expansion:
        sizes = np.zeros(len(self.support))
        for columns, coef in self._terms:
            largest = np.abs(coef if coef.ndim == 2 else coef[:, None]).max(axis=1)
            sizes[columns] = np.maximum(sizes[columns], largest)
        return Expansion(self.kernel, self.vectors, sizes, self._sums, device)

    def _sums(self, matrix: KernelMatrix, n_rows: int) -> Floats:
        rows = np.arange(n_rows)
        return self._by_pair([matrix.times(rows, columns, coef) for columns, coef in self._terms])

    @cached_property
    def _terms(self) -> list[tuple[Ints, Floats]]:
        """Support vectors with their coefficients: of each class, or of both when there are two."""
        positions = np.arange(len(self.support))
        twins: Ints = positions
        if isinstance(self.kernel, Kernel):
            twins = duplicates.first_equal(self.vectors, duplicates.row_keys(self.vectors), twins)
        if len(self.n_support) == 2:
            coef: Any = np.bincount(twins, self.dual_coef[0])
            # In order of their running totals, the two signs cancel as a float32 sum goes.
            totals = np.where(coef > 0, np.cumsum(coef.clip(0)), np.cumsum((-coef).clip(0)))
            columns = np.flatnonzero(coef)[np.argsort(totals[coef != 0], kind="stable")]
            return [(columns, coef[columns])]
        terms: list[tuple[Ints, Floats]] = []
        for own in np.split(positions, np.cumsum(self.n_support)[:-1]):
            columns, merged = np.unique(twins[own], return_inverse=True)
            merge = sparse.csr_array(
                (np.ones(len(own)), (merged, np.arange(len(own)))), (len(columns), len(own))
            )
            terms.append((columns, merge @ self.dual_coef[:, own].T))
        return terms

    def _by_pair(self, sums: list[Floats]) -> Floats:
        """Each class's vectors meet a row once, and serve all of that class's pairs."""
        if len(sums) == 1:
            return sums[0][None]
        by_class = np.stack([part.T for part in sums])
        first, second = np.triu_indices(len(sums), 1)
        return by_class[first, second - 1] + by_class[second, first]


@lru_cache(8)
def _sides(n_classes: int) -> Any:
    """For each class and pair: 1 where the class is the first of the pair, and −1 the second."""
    first, second = np.triu_indices(n_classes, 1)
    places = np.concatenate([first, second]), np.tile(np.arange(len(first)), 2)
    return sparse.csr_array((np.repeat([1.0, -1.0], len(first)), places))


def votes(pair_scores: Floats, n_classes: int) -> Floats:
    """Each class's wins, plus less than a third for its summed score, which so settles ties."""
    sides = _sides(n_classes)
    summed, wins = sides @ pair_scores, (sides @ np.sign(pair_scores) + n_classes - 1) / 2
    return (wins + summed / (3 * (np.abs(summed) + 1))).T


def log_probabilities(pair_log_odds: Floats, n_classes: int) -> Floats:
    """Couple the pairs by 1/pₐ = Σ_b p_b/pₐ, exact when they agree (Price et al., 1995)."""
    first, second = np.triu_indices(n_classes, 1)
    against = np.zeros((n_classes, n_classes, pair_log_odds.shape[1]))
    against[first, second], against[second, first] = -pair_log_odds, pair_log_odds
    worst = against.max(axis=1)
    against -= worst[:, None]
    return log_softmax(-worst - np.log(np.exp(against, out=against).sum(axis=1)), axis=0).T
