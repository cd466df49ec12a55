"""The covariance of the estimates: the inverse information, or a sandwich around it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.estimators.groups import group_codes
from separatrix.inference.design import Basis
from separatrix.inference.diagnostics import leave_one_out
from separatrix.inference.sample import Sample
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints

KINDS = ("model", "HC0", "HC1", "HC3")
_PIECES_AT_ONCE = 16


@dataclass(frozen=True)
class Covariance:
    """Standard parameters, equation by equation, and their covariance root·rootᵀ."""

    basis: Basis
    estimate: Floats
    root: Floats
    #: How it was found, in words.
    kind: str

    def spread(self, gradients: Floats) -> Floats:
        """Standard errors by the delta method, for gradients along the last axis."""
        return np.hypot.reduce(gradients @ self.root, axis=-1, initial=0)  # Never overflows.

    def coefficient_root(self) -> tuple[Floats, Floats]:
        """The root (equations, size, rank) for coefficients times their units, and the units."""
        contrast, unit = self.basis.contrasts()
        equations = len(self.estimate) // self.basis.size
        return contrast @ self.root.reshape(equations, self.basis.size, self.root.shape[1]), unit


def covariance(sample: Sample, errors: str | None, clusters: Any) -> Covariance:
    if errors is None:
        # Class weights are not counts, so the inverse information would be the wrong size.
        errors = "HC0" if clusters is not None or sample.class_weighted else "model"
    validation.check_choice("errors", errors, KINDS if clusters is None else ("HC0", "HC1"))
    model = Covariance(sample.basis, sample.estimate, sample.root, "model")
    if errors == "model":
        return model

    kind, factor = errors, 1.0
    n, k = sample.observations, sample.root.shape[1]
    if errors == "HC1":
        if n <= k:
            raise DataError(f"HC1 needs more observations ({n:g}) than parameters ({k}). Use HC0.")
        factor = (n if clusters is None else n - 1) / (n - k)
    if clusters is None:
        filling = sample.total(_row_filling, sample.root, sample.delicate, errors == "HC3")
    else:
        sample.require_rows("A clustered error")
        codes, count = _cluster_codes(sample, clusters)
        filling = _cluster_filling(sample, codes)
        kind, factor = f"{errors}, {count:,} clusters", factor * count / (count - 1)
    values, vectors = np.linalg.eigh(filling)
    root = sample.root @ (vectors * np.sqrt(factor * np.maximum(values, 0)))
    return replace(model, root=root, kind=kind)


def _row_filling(sample: Sample, root: Floats, delicate: bool, leave_out: bool) -> Floats:
    """Σ ssᵀ over observations, where s is rootᵀ times an observation's term in the gradient."""
    residual = sample.residuals()
    if leave_out:
        residual = leave_one_out(sample, root).residual
        if np.isnan(residual).any():
            row = sample.rows[np.isnan(residual).any(axis=0).argmax()]
            raise DataError(
                f"Row {row} (counting from 0) alone determines a coefficient: its leverage is 1, "
                "so HC3 errors do not exist. Use errors='HC1'."
            )
    return sample.design.gram_within(
        root, lambda a, b: sample.copies * residual[a] * residual[b], delicate=delicate
    )


def _cluster_codes(sample: Sample, clusters: Any) -> tuple[Ints, int]:
    labels = validation.as_column("clusters", clusters, sample.n_rows)
    codes = group_codes("cluster", labels, sample.rows)
    if not codes.any():
        raise DataError("Every row is in the same cluster. Clustered errors need at least two.")
    return codes, int(codes.max()) + 1


def _cluster_filling(sample: Sample, codes: Ints) -> Floats:
    """Σ ssᵀ over clusters. Rows are read in cluster order, so few sums are held at once."""
    residual, order = sample.copies * sample.residuals(), np.argsort(codes, kind="stable")
    root = sample.root

    def piece(places: Ints) -> tuple[Floats, Floats, Ints]:
        rows = order[places]
        local, Z = codes[rows] - codes[rows[0]], sample.design.take(rows).to_dense()
        members = local, np.arange(len(rows))
        sums = np.hstack([sparse.csr_array((each[rows], members)) @ Z for each in residual])
        sums = sums @ root
        # The first and last clusters may continue in other pieces.
        edges = np.unique([0, local[-1]])
        return sums[1:-1].T @ sums[1:-1], sums[edges], edges + codes[rows[0]]

    filling, straddling = np.zeros((root.shape[1], root.shape[1])), dict[int, Any]()
    pieces = sample.design.pieces(len(root))
    for start, stop in pool.spans(len(pieces), _PIECES_AT_ONCE):
        for whole, sums, clusters in pool.run(piece, pieces[start:stop]):
            filling += whole
            for cluster, partial in zip(clusters.tolist(), sums, strict=True):
                straddling[cluster] = straddling.get(cluster, 0) + partial
    rest = np.array(list(straddling.values()))
    return filling + rest.T @ rest
