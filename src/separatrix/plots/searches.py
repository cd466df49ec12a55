"""Figures of a search over parameters: curves with their uncertainty, or a heat map."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.patches import Rectangle

from separatrix.estimators import validation
from separatrix.linalg.arrays import Floats
from separatrix.plots import canvas
from separatrix.plots.canvas import GREY, INK, ORANGE
from separatrix.selection.measures import MEASURES
from separatrix.selection.tuning import Tuning

_MOST_CURVES = 4
_MOST_TICKS = 9


def tuning(
    searched: Any, *, parameters: Any = None, style: str | None = None, ax: Any = None
) -> Any:
    """Draw the cross-validated score of each candidate, and mark the one that was chosen.

    Parameters
    ----------
    searched : a tuned Model, a fitted PathSearchCV, or scikit-learn's GridSearchCV
    parameters : one or two names, optional
        By default the two with most values. Any others are held at the winner's.
    style : {"curves", "map"}, optional
        By default curves, unless the second parameter has more than four values or is gamma.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    found = _tuning_of(searched)
    names = _axes_of(found, parameters)
    best = found.best_parameters
    held = [name for name in found.parameters if name not in names]
    is_shown = np.ones(len(found.candidates), bool)
    for name in held:
        is_shown &= [value == best.get(name) for value in found.column(name)]
    columns = [found.column(name) for name in names] + [[None] * len(is_shown)] * (len(names) == 1)
    across, up = (_distinct([v for v, s in zip(c, is_shown, strict=True) if s]) for c in columns)
    table = np.full((2, len(up), len(across)), np.nan)
    scores = np.array([found.mean, found.standard_error])
    for row in np.flatnonzero(is_shown):
        table[:, up.index(columns[1][row]), across.index(columns[0][row])] = scores[:, row]
    winner = up.index(columns[1][found.best]), across.index(columns[0][found.best])

    style = style or ("map" if len(up) > _MOST_CURVES or names[1:] == ["gamma"] else "curves")
    validation.check_choice("style", style, ("curves", "map"))
    if style == "curves" and len(up) > len(canvas.PALETTE):
        raise ValueError(f"{len(up)} curves cannot be told apart. Use style='map'.")
    measure = MEASURES[found.measure].title if found.measure in MEASURES else found.measure
    chosen = ", ".join(f"{name} = {_text(best[name])}" for name in found.parameters if name in best)
    notes = [f"Chosen by {found.n_folds}-fold cross-validation: {chosen or 'the only candidate'}."]
    notes += [f"Drawn at the chosen {' and '.join(held)}."] * bool(held)
    notes += ["Gaps were not tried, or failed."] * bool(np.isnan(table[0]).any())
    ax = canvas.axes(ax, (6, 4.4))
    if style == "map":
        _map(ax, table[0], across, up, winner, measure, found.is_loss)
        canvas.label(ax, *names)
    else:
        _curves(ax, table, across, [f"{names[-1]} = {_text(value)}" for value in up], winner)
        canvas.label(ax, names[0], f"Cross-validated {measure}")
        notes.append("Bands are one standard error each way.")
    canvas.heading(ax, "Tuning", notes)
    return ax


def _tuning_of(searched: Any) -> Tuning:
    for found in (searched, getattr(searched, "tuning", None), getattr(searched, "tuning_", None)):
        if isinstance(found, Tuning):
            return found
    if "mean_test_score" not in (results := getattr(searched, "cv_results_", {})):
        raise ValueError(
            "There is no search to draw. Fit a model with tune=True (--tune), or a PathSearchCV."
        )
    folds = np.array([results[f"split{k}_test_score"] for k in range(searched.n_splits_)]).T
    measure = searched.scoring or "accuracy"
    measure = measure if isinstance(measure, str) else "score"
    rows = tuple(map(tuple, folds.tolist()))
    return Tuning(measure, False, tuple(results["params"]), rows, int(searched.best_index_))


def _axes_of(found: Tuning, parameters: Any) -> list[str]:
    known = found.parameters or list(found.candidates[0])
    if parameters is None:
        known.sort(key=lambda name: (name != "C", -len(_distinct(found.column(name)))))
        return known[:2]
    names = [parameters] if isinstance(parameters, str) else list(dict.fromkeys(parameters))
    if not 1 <= len(names) <= 2 or not set(names) <= set(known):
        raise ValueError(f"parameters must name one or two of {known}, not {parameters!r}.")
    return names


def _distinct(values: Sequence[Any]) -> list[Any]:
    found = list({repr(value): value for value in values}.values())
    return sorted(found) if all(isinstance(value, Real) for value in found) else found


def _text(value: Any) -> str:
    return canvas.brief(value) if isinstance(value, float) else canvas.short(value, 24)


def _some_ticks(axis: Any, values: Sequence[Any]) -> None:
    step = math.ceil(len(values) / _MOST_TICKS)
    axis.set_ticks(range(0, len(values), step), map(_text, values[::step]), **canvas.LITERAL)


def _curves(
    ax: Any, table: Floats, across: list[Any], names: list[str], winner: tuple[int, int]
) -> None:
    is_number = all(isinstance(value, float | int) and math.isfinite(value) for value in across)
    is_log = is_number and across[0] > 0 and across[-1] > 20 * across[0]
    xs = np.array(across if is_log else range(len(across)))
    entries = []
    for place, (name, mean, error) in enumerate(zip(names, *table, strict=True)):
        look = canvas.series(place)
        ax.fill_between(xs, mean - error, mean + error, color=look["color"], alpha=0.14, lw=0)
        ax.plot(xs, mean, linewidth=1.7, marker="o", markersize=3, gid="curve", **look)
        entries += [(canvas.line(**look), name)] * (len(names) > 1)
    ring = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 1.5}
    ax.plot(xs[winner[1]], table[0][winner], "o", color=INK, gid="chosen", **ring)
    if is_log:
        ax.set_xscale("log")
        canvas.log_ticks(ax.xaxis)
    else:
        _some_ticks(ax.xaxis, across)
    canvas.grid(ax, "y")
    canvas.legend(ax, [*entries, (canvas.dot(INK, **ring), "chosen")])


def _map(
    ax: Any,
    mean: Floats,
    across: list[Any],
    up: list[Any],
    winner: tuple[int, int],
    measure: str,
    is_loss: bool,
) -> None:
    """The best cells are darkest, and the shades are spent where the scores are close to best."""
    best, sign = (np.nanmin(mean), 1) if is_loss else (np.nanmax(mean), -1)
    behind = sign * (mean - best)
    norm = PowerNorm(0.5, 0, np.nanquantile(behind, 0.85) or np.nanmax(behind) or 1e-3, clip=True)
    edges = (np.arange(len(values) + 1) - 0.5 for values in (across, up))
    shades = canvas.SHADES.reversed().with_extremes(bad=canvas.MUTED)
    cells = ax.pcolormesh(*edges, behind, cmap=shades, norm=norm, edgecolors="white", lw=0.3)

    def legible(value: float) -> str:
        is_open = value >= stops[-1] and (behind > 1.001 * value).any()
        return ("≥ " if is_loss else "≤ ") * bool(is_open) + canvas.brief(best + sign * value)

    stops = norm.inverse(np.linspace(0, 1, 5))
    title = f"Cross-validated {measure}"
    canvas.key(ax, cells, title, stops, legible)
    if len(across) <= 10 and len(up) <= 12:
        for (row, column), value in np.ndenumerate(mean):
            text = "" if np.isnan(value) else f"{value:.3f}".removeprefix("0")
            color = "white" if norm(behind[row, column]) < 0.35 else INK
            ax.text(column, row, text, ha="center", va="center", fontsize=7.5, color=color)
    outline: Any = {"fill": False, "edgecolor": ORANGE, "linewidth": 2.5, "clip_on": False}
    ax.add_patch(
        Rectangle((winner[1] - 0.5, winner[0] - 0.5), 1, 1, gid="chosen", zorder=4, **outline)
    )
    _some_ticks(ax.xaxis, across)
    _some_ticks(ax.yaxis, up)
    ax.tick_params(length=0, color=GREY)
    ax.spines[:].set_visible(False)
