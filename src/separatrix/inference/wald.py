"""Wald's test and interval, which take an estimate to be normal about the truth."""

import numpy as np
from scipy.special import ndtr

from separatrix.estimators.probability import critical_value
from separatrix.linalg.arrays import Floats


def wald(estimate: Floats, error: Floats, level: float) -> dict[str, Floats]:
    with np.errstate(divide="ignore", invalid="ignore"):
        z = estimate / error
    reach = critical_value(level) * error
    return {
        "estimate": estimate,
        "std_error": error,
        "z": z,
        "p_value": 2 * ndtr(-np.abs(z)),
        "ci_low": estimate - reach,
        "ci_high": estimate + reach,
    }


def interval_headings(level: float, low: str = "ci_low", high: str = "ci_high") -> dict[str, str]:
    return {low: f"{50 * (1 - level):.6g}%", high: f"{50 * (1 + level):.6g}%"}
