"""Figures of fits. Each is one call, takes ``ax=`` and returns the axes."""

from separatrix.plots.boundaries.figure import boundary
from separatrix.plots.coefficient_paths import coefficient_path
from separatrix.plots.comparisons import comparison
from separatrix.plots.effect_curves import effect
from separatrix.plots.forest import odds_ratios
from separatrix.plots.link_curves import logit, odds, sigmoid
from separatrix.plots.performance import calibration, confusion, precision_recall, roc, thresholds
from separatrix.plots.searches import tuning

__all__ = [
    "boundary",
    "calibration",
    "coefficient_path",
    "comparison",
    "confusion",
    "effect",
    "logit",
    "odds",
    "odds_ratios",
    "precision_recall",
    "roc",
    "sigmoid",
    "thresholds",
    "tuning",
]
