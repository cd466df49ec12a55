"""Between probabilities, odds and log-odds. Each takes a number or an array."""

from typing import Any

import numpy as np
from scipy import special

from separatrix.estimators import validation
from separatrix.linalg.arrays import Floats

_BOTH_WAYS = np.array([[1.0], [-1.0]])


def sigmoid(score: Any) -> Any:
    """The probability ``1 / (1 + exp(-score))`` whose log-odds are `score`. It never overflows.

    Examples
    --------
    >>> float(sigmoid(0))
    0.5
    """
    return special.expit(score)


def logit(probability: Any) -> Any:
    """The log-odds ``log(p / (1 - p))``, which are -inf at 0 and inf at 1.

    Examples
    --------
    >>> float(logit(0.5))
    0.0
    """
    return special.logit(_checked(probability))


def odds(probability: Any) -> Any:
    """The odds ``p / (1 - p)``, which are inf at 1.

    Examples
    --------
    >>> float(odds(0.75))
    3.0
    """
    with np.errstate(divide="ignore"):
        return np.divide(_checked(probability), np.subtract(1, probability))


def class_probabilities(scores: Floats) -> Floats:
    """A line for each class, from a line of log-odds or a line of scores for each class."""
    if len(scores) > 1:
        shares = scores - scores.max(axis=0)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=0)
        return shares
    against = scores * _BOTH_WAYS
    with np.errstate(over="ignore"):  # This is several times as fast as `sigmoid`.
        np.exp(against, out=against)
    against += 1
    return np.reciprocal(against, out=against)


def critical_value(level: float) -> float:
    """How many standard errors a confidence interval at this level reaches each way."""
    validation.check_number("level", level, 0, 1)
    return float(-special.ndtri((1 - level) / 2))


def _checked(probability: Any) -> Any:
    values = np.asarray(probability, dtype=np.float64)
    outside = (values < 0) | (values > 1)
    if outside.any():
        raise ValueError(
            f"A probability lies between 0 and 1, but {values[outside][0]:g} was given. "
            "Divide a percentage by 100."
        )
    return probability
