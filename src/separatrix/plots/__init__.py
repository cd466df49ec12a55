"""Figures of fits. Each is one call, takes ``ax=`` and returns the axes."""

from separatrix.plots.boundaries import boundary
from separatrix.plots.curves import logit, odds, sigmoid
from separatrix.plots.effects import effect
from separatrix.plots.forest import odds_ratios

__all__ = ["boundary", "effect", "logit", "odds", "odds_ratios", "sigmoid"]
