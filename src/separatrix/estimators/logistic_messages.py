"""What a logistic fit says about columns that have no finite estimate."""

from collections.abc import Sequence

import numpy as np

from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.losses import Likelihood
from separatrix.linalg.spread import total

_MOST_NAMED = 10
_WAY_OUT = "Use firth=True for finite, bias-reduced estimates, or a penalty (a finite C)."


def column_labels(names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [f"column {column}" for column in range(count)]
    return [repr(str(name)) for name in names]


def aliasing(labels: list[str], aliased: Bools) -> str:
    named = _listed([labels[column] for column in np.flatnonzero(aliased)])
    return (
        f"Aliased: {named}. An aliased column is constant, or is a linear combination of earlier "
        "columns, so it has no estimate of its own and its coefficient is set to 0. Remove it to "
        "get the same fit without this warning."
    )


def complete_separation(labels: list[str], columns: Sequence[int]) -> str:
    named = _listed([labels[column] for column in columns])
    cause = f"{named} separates" if len(columns) == 1 else f"together, {named} separate"
    return (
        f"Found complete separation: {cause} the classes perfectly, so no finite "
        f"maximum-likelihood estimate exists. Check for a column that gives the outcome away. "
        + _WAY_OUT
    )


def quasi_separation(
    labels: list[str], classes: list[object], direction: Floats, loss: Likelihood, won: Bools
) -> str:
    terms = []
    for k, column in np.argwhere(direction):
        name = labels[column - 1] if column else "the intercept"
        equation = f" for class {classes[k]!r} against {classes[0]!r}" if loss.k > 1 else ""
        terms.append(f"{name}{equation} ({'+' if direction[k, column] > 0 else '-'}inf)")
    count = total(lambda won: np.count_nonzero(won.any(axis=0)), won)
    rows = "1 row is" if count == 1 else f"{count:,} rows are"
    finding = f"{rows} predicted perfectly"
    if loss.k > 1:
        partial = f"some class is ruled out for {count:,} of the rows"
        finding = _separated_classes(classes, loss, won) or partial
    return (
        f"Found quasi-complete separation: {finding}, so no finite estimate exists for "
        f"{_listed(terms)}. The other terms are estimated at their limit, and prediction works. "
        + _WAY_OUT
    )


def _overlap(loss: Likelihood, won: Bools) -> Bools:
    """Whether some row of one class has yet to win its contest with another."""
    open_contests = loss.contests() & ~won
    return np.array([open_contests[:, loss.target == k].any(axis=1) for k in range(loss.k)])


def _separated_classes(classes: list[object], loss: Likelihood, won: Bools) -> str:
    overlap = total(_overlap, loss, won, join=np.logical_or)
    apart = np.flatnonzero(~(overlap | overlap.T).any(axis=0))
    return "; ".join(
        f"class {classes[k]!r} is separated from classes "
        + _listed([repr(other) for index, other in enumerate(classes) if index != k])
        for k in apart[:_MOST_NAMED]
    )


def _listed(items: list[str]) -> str:
    if len(items) > _MOST_NAMED:
        items = [*items[:_MOST_NAMED], f"{len(items) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
