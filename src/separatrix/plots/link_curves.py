"""The three curves that link a score to a probability."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from separatrix.estimators import probability
from separatrix.plots import canvas
from separatrix.plots.canvas import BLUE, DOTTED, GREY, INK, ORANGE


def sigmoid(marks: Sequence[float] = (0,), *, ax: Any = None) -> Any:
    """Draw probability against score, with a labelled point at each score in `marks`."""
    reach = max([6, *(1.1 * abs(mark) for mark in marks)])
    ax = _curve(ax, probability.sigmoid, np.linspace(-reach, reach, 401), marks, (-0.03, 1.03))
    canvas.label(ax, "Score, or log-odds", "Probability")
    canvas.heading(ax, "Sigmoid", ["p = 1 / (1 + exp(−score))"])
    return ax


def odds(marks: Sequence[float] = (0.5,), *, ax: Any = None) -> Any:
    """Draw odds against probability, with a labelled point at each probability in `marks`."""
    top = max([10, *(1.15 * probability.odds(mark) for mark in _inside(marks))])
    ax = _curve(ax, probability.odds, np.linspace(0, 1, 2001)[:-1], marks, (-0.03 * top, top))
    canvas.label(ax, "Probability", "Odds")
    canvas.heading(ax, "Odds", ["odds = p / (1 − p)"])
    return ax


def logit(marks: Sequence[float] = (0.5,), *, ax: Any = None) -> Any:
    """Draw log-odds against probability, with a labelled point at each probability in `marks`."""
    reach = max([6, *(1.1 * abs(probability.logit(mark)) for mark in _inside(marks))])
    xs = probability.sigmoid(np.linspace(-reach, reach, 401))
    ax = _curve(ax, probability.logit, xs, marks, (-reach, reach))
    canvas.label(ax, "Probability", "Log-odds")
    canvas.heading(ax, "Logit", ["score = log(p / (1 − p))"])
    return ax


def _inside(marks: Sequence[float]) -> Sequence[float]:
    if not all(0 < mark < 1 for mark in marks):
        raise ValueError(f"marks must be probabilities strictly between 0 and 1, not {marks!r}.")
    return marks


def _curve(
    ax: Any,
    function: Callable[[Any], Any],
    xs: Any,
    marks: Sequence[float],
    heights: tuple[float, float],
) -> Any:
    ax = canvas.axes(ax, (5, 3.6))
    ax.plot(xs, function(xs), color=BLUE, linewidth=2.2, gid="curve")
    ax.set_ylim(heights)
    left, right = ax.set_xlim(ax.get_xlim())
    for x in marks:
        y = float(function(x))
        ax.plot([left, x, x], [y, y, heights[0]], color=GREY, linewidth=0.8, linestyle=DOTTED)
        ax.plot(x, y, "o", color=ORANGE, markeredgecolor="white", markersize=7, gid="mark")
        # The curves all rise, so above left and below right are always clear.
        is_left = x - left > 0.3 * (right - left) and y < heights[1] - 0.1 * np.ptp(heights)
        place = {"ha": "right", "va": "bottom"} if is_left else {"ha": "left", "va": "top"}
        shift = (-5, 4) if is_left else (6, -4)
        if not is_left and y < heights[0] + 0.1 * np.ptp(heights):
            place, shift = {"ha": "center", "va": "bottom"}, (0, 8)
        text = f"{canvas.brief(x)} → {canvas.brief(y)}"
        ax.annotate(text, (x, y), shift, textcoords="offset points", color=INK, size=9, **place)
    return ax
