"""The maximum-likelihood fit without each fold, found from the fit to all the rows.

A fold's maximum is a few standard errors at most from the whole one, and its information is the
whole less that of the rows held out. So all folds take Newton steps together, each with its own
fixed information, and a step for all of them is one pass over the data. The held-out rows set only
where the steps start, not where they end.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.inference.sample import Sample
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints

#: Each fold of a batch holds a square matrix of this many parameters.
MOST_PARAMETERS, _FOLDS_PER_PASS = 500, 32
#: With less of the information than this left in some direction, a fold may have no maximum.
_LEAST_INFORMATION = 0.1
#: In standard errors: how far from its maximum a fit may stop.
_NEAR = 1e-6
#: Steps that shrink more slowly than this are left to a solver. So are those of a separated fold.
_SLOWEST_RATE = 0.6


def held_out_scores(sample: Sample, folds: Sequence[Ints]) -> list[Floats | None]:
    """Each fold's (classes, rows) of scores by the fit to all other rows. No row is in two folds.

    None stands for a fold that needs a fit of its own, such as one that holds all of a category.
    """
    fold_of_row = np.full(len(sample.rows), -1)
    for number, rows in enumerate(folds):
        fold_of_row[rows] = number
    estimates = []
    for start, stop in pool.spans(len(folds), _FOLDS_PER_PASS):
        estimates += list(_maxima(sample, folds[start:stop], fold_of_row - start))

    def scores(number: int) -> Floats | None:
        if np.isnan(estimates[number]).any():
            return None
        parameters = estimates[number].reshape(sample.likelihood.equations, -1)
        found = sample.design.take(folds[number]).scores(parameters)
        found += 0 if offset is None else offset[:, folds[number]]
        return np.vstack([np.zeros(found.shape[1]), found])

    offset = sample.offset
    return _on_threads(sample, scores, range(len(folds)))


def _maxima(sample: Sample, folds: Sequence[Ints], fold_of_row: Ints) -> Floats:
    """The parameters without each fold, or NaN."""
    likelihood, root = sample.likelihood, sample.root

    def held_out(rows: Ints) -> tuple[Floats, Floats]:
        part = replace(likelihood, design=sample.design.take(rows), loss=likelihood.loss.take(rows))
        at = part.expand(sample.estimate)
        return part.gradient(at), root.T @ part.information(at) @ root

    # Seen through the root, the whole information is the identity.
    lost_gradient, lost = map(np.array, zip(*_on_threads(sample, held_out, folds), strict=True))
    values, vectors = np.linalg.eigh(np.eye(len(root)) - lost)
    moving = np.flatnonzero(values[:, 0] > _LEAST_INFORMATION)
    roots = root @ vectors / np.sqrt(np.maximum(values, _LEAST_INFORMATION))[:, None]
    maxima = np.full((len(folds), len(root)), np.nan)
    points, lengths = np.tile(sample.estimate, (len(folds), 1)), np.full(len(folds), np.inf)
    gradients = -lost_gradient[moving]
    while len(moving):
        steps = gradients[:, None] @ roots[moving]
        points[moving] += (steps * roots[moving]).sum(axis=2)
        length = np.linalg.norm(steps[:, 0], axis=1)
        rate = length / lengths[moving]
        settled = np.isfinite(lengths[moving]) & (rate * length < _NEAR * (1 - rate))
        maxima[moving[settled]], lengths[moving] = points[moving[settled]], length + 1e-300
        moving = moving[~settled & (rate < _SLOWEST_RATE)]
        if len(moving):
            gradients = likelihood.gradients_without(points[moving], moving, fold_of_row)
    return maxima


def _on_threads(sample: Sample, task: Any, items: Any) -> list[Any]:
    with pool.threads(1 if sample.design.columns.stored < 100_000 else None):
        return pool.run(task, items)
