"""The inputs that only logistic regression takes: offsets, and successes out of trials."""

from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.linalg.arrays import Floats
from separatrix.linalg.devices import to_host
from separatrix.linalg.losses import Binomial


def as_offset(offset: Any, n_rows: int, k: int) -> Floats | None:
    """Return the offsets with shape (k, n_rows), for a model of k scores."""
    if offset is None:
        return None
    if k == 1:
        return validation.as_numbers("offset", offset, n_rows)[None]
    table = np.asarray(to_host(offset))
    if table.ndim != 2 or table.shape[1] != k:
        raise DataError(
            f"With {k} classes, offset needs a column for each class, but its shape is "
            f"{table.shape}. Adding one number to every class's score would change nothing."
        )
    return np.array([validation.as_numbers("offset", column, n_rows) for column in table.T])


def binomial_counts(
    successes: Any, trials: Any, sample_weight: Any, class_weight: Any, n_rows: int
) -> tuple[Binomial, Floats]:
    """Return the loss, and how many single trials each row stands for."""
    trials = validation.as_numbers("trials", trials, n_rows, low=0)
    successes = validation.as_numbers("y", successes, n_rows, low=0)
    for valid, rule in (
        ((successes == np.floor(successes)) & (trials == np.floor(trials)), "both are counts"),
        (successes <= trials, "y cannot exceed trials"),
    ):
        if not valid.all():
            row = int(np.argmin(valid))
            raise DataError(
                f"Row {row} (counting from 0) has y = {successes[row]:g} and trials = "
                f"{trials[row]:g}, but {rule}. Give y as the whole number of successes."
            )
    frequency = 1.0 if sample_weight is None else sample_weight
    frequency = validation.as_numbers("sample_weight", frequency, n_rows, low=0)
    counts = frequency * np.array([trials - successes, successes])
    weights = counts
    if counts.any(axis=1).all():
        factors = validation.class_factors(class_weight, np.arange(2), counts.sum(axis=1))
        weights = counts * factors[:, None]
    if not weights.any(axis=1).all():
        lacking = "failures" if weights[1].any() else "successes"
        raise DataError(f"y has only one class: there are no {lacking} of positive weight.")
    weight = weights.sum(axis=0)
    return Binomial(weights[1] / np.where(weight > 0, weight, 1), weight), frequency * trials
