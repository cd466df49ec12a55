"""Between probabilities, odds and log-odds. Each takes a number or an array."""

from typing import Any

import numpy as np
from scipy import special

from separatrix.estimators import validation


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
