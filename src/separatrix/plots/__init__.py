"""Figures of fits. Each is one call, takes ``ax=`` and returns the axes."""

from separatrix.plots.boundaries import boundary
from separatrix.plots.comparisons import comparison
from separatrix.plots.curves import logit, odds, sigmoid
from separatrix.plots.effects import effect
from separatrix.plots.forest import odds_ratios
from separatrix.plots.performance import calibration, confusion, precision_recall, roc, thresholds
from separatrix.plots.searches import tuning
from separatrix.plots.shrinkage import coefficient_path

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
