"""The forest plot of odds ratios."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from separatrix.estimators import validation
from separatrix.estimators.logistic import LogisticRegression
from separatrix.formatting.table import Table
from separatrix.formatting.text import INTERCEPT
from separatrix.inference.analysis import summary as summarise
from separatrix.inference.summaries import Summary
from separatrix.linalg.arrays import Floats, Ints
from separatrix.plots import canvas
from separatrix.plots.canvas import BLUE, GREY
from separatrix.plots.view import Viewable

# The axis stops at a millionfold change. What lies beyond gets an arrow.
_REACH = np.log(1e6)
_WHY_MISSING = {
    "aliased": "aliased",
    "+inf": "∞ (separated)",
    "-inf": "0 (separated)",
    "undetermined": "separated",
}


def odds_ratios(
    fitted: Any,
    data: Any = None,
    y: Any = None,
    *,
    steps: Mapping[str, float] | None = None,
    level: float | None = None,
    max_terms: int = 25,
    names: Sequence[str] | None = None,
    ax: Any = None,
) -> Any:
    """Draw each term's odds ratio with its interval, on a logarithmic axis.

    Parameters
    ----------
    fitted : Model, Summary or LogisticRegression
        Give a summary for profile intervals or robust errors.
    data, y, names, ax
        As in `boundary`. Only an estimator needs rows.
    steps : dict, optional
        The change that a term's ratio is for, such as ``{"balance": 100}``. A model with rows at
        hand takes a power of ten near each column's spread. The labels say which.
    level : float, optional
        By default the summary's, or 0.95.
    max_terms : int, default=25
        Of more terms, draw those with the strongest evidence, and say so.

    Returns
    -------
    matplotlib Axes
    """
    validation.check_integer("max_terms", max_terms, 1)
    summary, labels = _summary(fitted, data, y, names)
    summary = summary.with_options(level=level, steps={**summary.steps, **(steps or {})})
    table, notes = summary.coefficients, list[str]()
    rows = _chosen(table, max_terms, notes)
    logs = np.array([table[name][rows] for name in ("estimate", "ci_low", "ci_high")])
    logs *= table["step"][rows]

    ax = canvas.axes(ax, (6.4, 1.9 + 0.34 * max(len(rows), 3)))
    colors = dict(zip(summary.classes, canvas.class_colors(summary.classes), strict=True))
    is_binary = summary.event is not None
    _whiskers(ax, logs, [BLUE if is_binary else colors[table["class"][row]] for row in rows])
    texts = []
    for row in rows:
        term, step = table["term"][row], table["step"][row]
        text = canvas.short(labels.get(term, term), 30) + f", per {step:,.10g}" * bool(step != 1)
        texts.append(text if is_binary else f"{text}\n{canvas.short(table['class'][row], 30)}")
    values = [_value(table["status"][row], own) for row, own in zip(rows, logs.T, strict=True)]
    canvas.rows(ax, texts, values, 9 if is_binary else 8)

    if summary.covariance is None:
        notes.append("The penalty shrinks these towards 1, so they have no intervals.")
    else:
        kind = "profile" if summary.profile is not None else "Wald"
        kind = kind if summary.covariance.kind == "model" else "robust"
        notes.append(f"Bars are {100 * summary.level:g}% {kind} intervals.")
    title = "Odds ratios for each class"
    if is_binary:
        title = f"Odds ratios for {canvas.short(canvas.class_name(summary.classes[1]))}"
    elif len(summary.equations) < len(summary.classes):
        title += f" against {canvas.class_name(summary.classes[0])}"
    else:
        notes.append("Only ratios between classes have a meaning.")
    canvas.label(ax, "Odds ratio")
    canvas.heading(ax, title, notes, from_edge=True)
    return ax


def _summary(fitted: Any, data: Any, y: Any, names: Any) -> tuple[Summary, Mapping[str, str]]:
    """The summary to draw, and plainer names for some of its terms."""
    if isinstance(fitted, Summary):
        return fitted, {}
    estimator = fitted.estimator if isinstance(fitted, Viewable) else fitted
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, LogisticRegression):
        raise ValueError("Only a logistic fit has odds ratios. Draw a feature's effect instead.")
    if isinstance(fitted, Viewable):
        return fitted._readable_summary(data)
    if data is None or y is None:
        raise ValueError("An estimator keeps no rows. Give X and y after it, or give its summary.")
    return summarise(estimator, data, y, names=names), {}


def _chosen(table: Table, most: int, notes: list[str]) -> Ints:
    rows = np.flatnonzero(table["term"] != INTERCEPT)
    if not len(rows):
        raise ValueError("The fit has only an intercept, so it has no odds ratios.")
    if len(rows) > most:
        has_tests = np.isfinite(table["z"]).any()
        size = table["z"] if has_tests else table["estimate"] * table["step"]
        size = np.where(np.isinf(table["estimate"]), np.inf, np.nan_to_num(np.abs(size)))
        which = "with the strongest evidence" if has_tests else "furthest from 1"
        notes.append(f"The {most} of {len(rows):,} {which}.")
        rows = np.sort(rows[np.argsort(-size[rows], kind="stable")[:most]])
    return rows


def _value(status: str, logs: Floats) -> str:
    with np.errstate(over="ignore"):
        ratio, low, high = map(canvas.brief, np.exp(logs))
    return _WHY_MISSING.get(status, ratio + ("" if np.isnan(logs).any() else f"\n{low} to {high}"))


def _whiskers(ax: Any, logs: Floats, colors: Sequence[str]) -> None:
    finite = np.r_[logs[np.isfinite(logs)].clip(-_REACH, _REACH), -0.05, 0.05]
    room = (0.25 if (np.abs(logs) > _REACH).any() else 0.07) * np.ptp(finite)
    left, right = finite.min() - room, finite.max() + room
    inside = np.exp(logs.clip(left + room / 6, right - room / 6))
    for place, color in enumerate(colors):
        ax.plot(inside[1:, place], [place] * 2, color=color, linewidth=1.8, gid="interval")
        if abs(logs[0, place]) <= _REACH:
            ax.plot(inside[0, place], place, "o", color=color, mec="white", ms=7, gid="estimate")
        for beyond in np.flatnonzero(np.abs(logs[:, place]) > _REACH):
            arrow = ">" if logs[beyond, place] > 0 else "<"
            ax.plot(inside[beyond, place], place, arrow, color=color, markersize=6, gid="beyond")
    ax.axvline(1, color=GREY, linewidth=0.9, zorder=1)
    ax.set(xscale="log", xlim=np.exp([left, right]))
    canvas.log_ticks(ax.xaxis)
