"""The inputs that only logistic regression takes: offsets, and successes out of trials."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import blocks, validation
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.devices import to_host
from separatrix.linalg.losses import Binomial, Likelihood, Multinomial
from separatrix.linalg.spread import each, total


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


def labelled_loss(codes: Ints, weight: Floats, n_classes: int) -> Likelihood:
    if not weight.flags.writeable:  # It would need its own compiled code.
        weight = weight.copy()
    if n_classes == 2:
        return Binomial(codes.astype(np.float64), weight)
    return Multinomial(codes, weight, k=n_classes)


def with_offset(loss: Likelihood, offset: Any, n_rows: int) -> Likelihood:
    return replace(loss, offset=as_offset(offset, n_rows, loss.k))


def binomial_counts(
    X: Any, successes: Any, trials: Any, sample_weight: Any, class_weight: Any
) -> tuple[Binomial, Floats]:
    """Return the loss, and how many single trials each row stands for."""
    counts = blocks.per_row(_counts, X, successes, trials, sample_weight)
    totals = total(np.sum, counts, 1)
    factors: Floats = np.ones(2)
    if totals.all():
        factors = validation.class_factors(class_weight, np.arange(2), totals)
    if not (totals * factors).all():
        lacking = "failures" if totals[1] * factors[1] else "successes"
        raise DataError(f"y has only one class: there are no {lacking} of positive weight.")
    return each(_counted_loss, counts, factors), each(np.sum, counts, 0)


def _counted_loss(counts: Floats, factors: Floats) -> Binomial:
    weights = counts * factors[:, None]
    weight = weights.sum(axis=0)
    return Binomial(weights[1] / np.where(weight > 0, weight, 1), weight)


def _counts(successes: Any, trials: Any, sample_weight: Any, n_rows: int) -> Floats:
    """Each row's weighted failures and successes."""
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
    frequency = validation.as_frequencies(sample_weight, n_rows)
    return frequency * np.array([trials - successes, successes])
