"""How the probability moves with one feature, the others being held."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from separatrix.errors import DataError
from separatrix.estimators.logistic import LogisticRegression
from separatrix.estimators.probability import critical_value
from separatrix.inference.analysis import summary as summarise
from separatrix.inference.intervals import predicted_intervals
from separatrix.inference.summaries import Summary
from separatrix.linalg.arrays import Floats
from separatrix.plots import canvas, field
from separatrix.plots.boundaries import points
from separatrix.plots.canvas import DOTTED, GREY
from separatrix.plots.matrix_view import view_of
from separatrix.plots.view import Feature, View, Viewable

_MOST_CURVES = len(canvas.PALETTE)
_MOST_LEVELS = 25


def effect(
    fitted: Any,
    data: Any = None,
    y: Any = None,
    *,
    feature: Any = None,
    by: Any = None,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    summary: Summary | None = None,
    names: Sequence[str] | None = None,
    ax: Any = None,
) -> Any:
    """Draw the predicted probability against one feature, through every term that uses it.

    An unpenalised logistic fit gets confidence bands. An SVM without probabilities shows its score.

    Parameters
    ----------
    fitted, data, y, at, names, ax
        As in `boundary`.
    feature : name or position, optional
        By default the one that moves the score most. Categories get a point each.
    by : name or position, optional
        With two classes, draw a curve for each of this feature's categories or quartiles.
    level : float, default=0.95
    summary : Summary, optional
        Where the bands come from: give one for robust errors, or for a weighted estimator.

    Returns
    -------
    matplotlib Axes
    """
    critical_value(level)
    view = view_of(fitted, data, y, names)
    rule, is_binary = field.rule_of(view), len(view.classes) == 2
    if not (is_binary or rule.is_probability):
        raise ValueError(
            "Effects among many classes need probabilities. Fit with probability=True."
        )
    if by is not None and not is_binary:
        raise ValueError("Many classes get a curve each, so by= (--by) does not apply. Use at=.")
    if not view.names:
        raise DataError("The fit has no features, so there is no effect to draw.")
    view.focus(at)
    group = None if by is None else view.find(by)
    if feature is None:
        taken = {*view.held(at, []), group and group.name}
        ranked = [f.name for f in field.by_influence(view, numeric=False) if f.name not in taken]
        feature = (ranked or view.names)[0]
    moving = [view.find(feature), *([group] if group else [])]
    if group and group.name == moving[0].name:
        raise ValueError(f"{group.name!r} is on the axis, so by= (--by) needs another feature.")
    held = view.held(at, moving)
    notes = [f"Held at {view.holding(held, moving)}."] * (len(moving) < len(view.names))
    covariance = _covariance(fitted, view, summary)
    xs, is_discrete = _values(moving[0], notes)

    def curves(settings: Mapping[str, Any]) -> Floats:
        return _curves(view, rule, {**held, **settings, moving[0].name: xs}, covariance, level)

    if group is not None:
        values = _groups(group, notes)
        shown = {f"{group.name} = {group.text(v)}": curves({group.name: v})[0] for v in values}
    elif is_binary:
        shown = {"": curves({})[0]}
    else:
        every = curves({})
        peaks = np.nan_to_num(every[:, 0]).max(axis=1)
        chosen = np.sort(np.argsort(-peaks, kind="stable")[:_MOST_CURVES])
        shown = {view.classes[code]: every[code] for code in chosen}
        if len(chosen) < len(every):
            notes.append(f"These are the {len(chosen)} likeliest of {len(every)} classes here.")
    if covariance is not None:
        notes.append(f"{'Bars' if is_discrete else 'Bands'} are {100 * level:g}% intervals.")
        if view.estimator.direction_.any():
            notes.append("Separation leaves none where the probability is exactly 0 or 1.")

    measure = f"Probability of {view.event}" if is_binary else "Probability"
    measure = measure if rule.is_probability else f"Score, positive for {view.event}"
    ax = canvas.axes(
        ax, (6.4, max(2 + (0.2 + 0.06 * len(shown)) * len(xs), 2.6) if is_discrete else 4.2)
    )
    if is_discrete:
        _draw_levels(ax, moving[0], xs, shown, rule)
        canvas.label(ax, measure)
    else:
        _draw_curves(ax, view, moving[0], xs, shown, rule)
        canvas.label(ax, moving[0].name, measure)
    canvas.heading(ax, f"Effect of {canvas.short(moving[0].name)}", notes, from_edge=is_discrete)
    return ax


def _covariance(fitted: Any, view: View, summary: Summary | None) -> Any:
    estimator = view.estimator
    if summary is None and isinstance(estimator, LogisticRegression) and not estimator.penalised:
        if isinstance(fitted, Viewable):
            return fitted.summary().covariance
        summary = summarise(estimator, view.named(view.rows.X), estimator.classes_[view.codes])
    return summary and summary.covariance


def _values(feature: Feature, notes: list[str]) -> tuple[Floats, bool]:
    """Where to evaluate the fit, and whether those are separate levels."""
    if feature.levels is None and len(np.unique(feature.values)) > 2:
        return np.linspace(feature.values.min(), feature.values.max(), 200), False
    return _commonest(feature, _MOST_LEVELS, "categories", notes), True


def _groups(feature: Feature, notes: list[str]) -> Floats:
    if feature.levels is None and len(np.unique(feature.values)) > _MOST_CURVES:
        return np.unique(np.quantile(feature.values, [0.25, 0.5, 0.75], method="lower"))
    return _commonest(feature, _MOST_CURVES, "groups", notes)


def _commonest(feature: Feature, most: int, noun: str, notes: list[str]) -> Floats:
    distinct, counts = np.unique(feature.values, return_counts=True)
    if len(distinct) > most:
        notes.append(f"These are the {most} commonest of {len(distinct):,} {noun}.")
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:most]])


def _curves(
    view: View, rule: field.Rule, settings: Mapping[str, Any], covariance: Any, level: float
) -> Floats:
    """For the event or for each class: the curve, and its band's lower and upper edges."""
    count, many = max(map(np.size, settings.values())), len(view.classes)
    found = np.full((1 if many == 2 else many, 3, count), np.nan)
    for places, rows in view.pieces(settings, count):
        score = field.scores(view, rows)
        if rule.is_probability:
            score = special.expit(score) if many == 2 else special.softmax(score, axis=1)
        found[:, 0, places] = score.T
        if covariance is not None:
            table = predicted_intervals(
                view.estimator, view.named(rows.X), rows.offset, covariance, view.classes, level
            )
            for edge, name in enumerate(("ci_low", "ci_high"), 1):
                found[:, edge, places] = table[name].reshape(len(places), -1).T
    return found


def _draw_curves(
    ax: Any, view: View, feature: Feature, xs: Floats, shown: Mapping[str, Floats], rule: field.Rule
) -> None:
    entries = []
    for place, (name, (curve, low, high)) in enumerate(shown.items()):
        look = canvas.series(place)
        ax.fill_between(xs, low, high, color=look["color"], alpha=0.16, linewidth=0, gid="band")
        ax.plot(xs, curve, linewidth=2, gid="curve", **look)
        entries += [(canvas.line(**look), name)] * bool(name)
    # A rug shows where the rows are: events along the top, and all others along the bottom.
    rows = points.thinned(view.codes, 600)[0]
    is_top = (view.codes[rows] == 1) & (len(view.classes) == 2) & (view.shares is None)
    rug = {"color": GREY, "alpha": 0.45, "linewidth": 0.6, "transform": ax.get_xaxis_transform()}
    ax.vlines(feature.values[rows], 0.975 * is_top, 0.975 * is_top + 0.025, **rug)
    if rule.is_probability:
        ax.set_ylim(-0.05, 1.05)
    else:
        ax.axhline(0, color=GREY, linewidth=0.8, linestyle=DOTTED)
        ax.margins(y=0.1)
    ax.margins(x=0.01)
    canvas.grid(ax, "y")
    if feature.is_date:
        canvas.date_ticks(ax.xaxis)
    canvas.legend(ax, entries)


def _draw_levels(
    ax: Any, feature: Feature, xs: Floats, shown: Mapping[str, Floats], rule: field.Rule
) -> None:
    entries = []
    for place, (name, (estimate, low, high)) in enumerate(shown.items()):
        rows = np.arange(len(xs)) + 0.6 * (place - (len(shown) - 1) / 2) / len(shown)
        color, marker = canvas.PALETTE[place], canvas.marker(place)
        ax.hlines(rows, low, high, color=color, linewidth=1.8, gid="band")
        ax.plot(estimate, rows, marker, color=color, markeredgecolor="white", ms=7, gid="curve")
        entries += [(canvas.dot(color, marker), name)] * bool(name)
    canvas.name_ticks(ax.yaxis, [feature.text(x) for x in xs], 24)
    ax.set_ylim(len(xs) - 0.4, -0.6)
    if rule.is_probability:
        ax.set_xlim(-0.03, 1.03)
    else:
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle=DOTTED)
    canvas.grid(ax, "x")
    canvas.legend(ax, entries)
