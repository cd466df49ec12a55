"""Figures of how well a fit predicts. They draw what `selection.metrics` has measured."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg.arrays import Floats
from separatrix.plots import canvas, field
from separatrix.plots.canvas import BLUE, DASHED, DOTTED, FAINT, GREY, INK, ORANGE, Entry
from separatrix.plots.matrix_view import view_of
from separatrix.plots.view import Viewable
from separatrix.selection.metrics import ClassMetrics, Metrics, measure
from separatrix.selection.predictions import Predictions
from separatrix.selection.ranking import Curve

_SIZE = (5.4, 4.6)
_UNIT = (-0.02, 1.02)
_MOST_CURVES = len(canvas.PALETTE)
_MOST_NUMBERED, _MOST_TABULATED = 12, 50
_REFERENCE = {"color": GREY, "linewidth": 0.9, "linestyle": DASHED}


@dataclass(frozen=True)
class _Judged:
    """Whatever a user hands to one of these figures, as metrics that say where they are from."""

    metrics: Metrics
    #: Which rows were judged, as a sentence.
    basis: str
    #: The probability or score from which the event is predicted, if that is known.
    threshold: float | None = None

    @property
    def classes(self) -> list[str]:
        return list(map(str, self.metrics.classes))

    @property
    def names(self) -> list[str]:
        return list(map(canvas.class_name, self.classes))


def roc(fitted: Any, data: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw sensitivity against the false positive rate, over all thresholds.

    Parameters
    ----------
    fitted : Model, the result of its `evaluate`, or an estimator
        Give ``model.evaluate(cv=10)`` for cross-validated figures.
    data, y
        For an estimator, X and its labels. For a model, a labelled table, by default the one
        that it was fitted to.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    found = _judged(fitted, data, y)

    def name(own: ClassMetrics) -> str:
        has_interval = len(found.classes) == 2 and bool(np.isfinite(own.auc_low))
        return f"AUC {own.auc:.3f}" + f" ({own.auc_low:.3f} to {own.auc_high:.3f})" * has_interval

    ax, entries, notes = _per_class(ax, found, lambda c: (1 - c.specificity, c.sensitivity), name)
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    if getattr(found.metrics, "n_folds", None) and not found.metrics.is_auc_pooled:
        notes.append("The curve pools the folds; the AUC ranks within them.")
    canvas.label(ax, "False positive rate (1 − specificity)", "Sensitivity")
    canvas.heading(ax, f"ROC curve{_subject(found)}", notes)
    canvas.legend(ax, [*entries, (canvas.line(**_REFERENCE), "chance")])
    return ax


def precision_recall(fitted: Any, data: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw precision against recall, over all thresholds. The arguments are as in `roc`."""
    found = _judged(fitted, data, y)
    ax, entries, notes = _per_class(
        ax, found, lambda c: (c.sensitivity, c.precision), lambda own: "", drawstyle="steps-pre"
    )
    if len(found.classes) == 2:
        share = found.metrics.by_class[1].weight / found.metrics.n
        ax.axhline(share, **_REFERENCE)
        entries.append((canvas.line(**_REFERENCE), f"chance ({share:.3g})"))
    canvas.label(ax, "Recall (sensitivity)", "Precision")
    canvas.heading(ax, f"Precision and recall{_subject(found)}", notes)
    canvas.legend(ax, entries)
    return ax


def _subject(found: _Judged) -> str:
    return f" for {canvas.short(found.names[1], 24)}" if len(found.classes) == 2 else ""


def _per_class(
    ax: Any,
    found: _Judged,
    place: Callable[[Curve | ClassMetrics], tuple[Any, Any]],
    name: Callable[[ClassMetrics], str],
    **style: Any,
) -> tuple[Any, list[Entry], list[str]]:
    metrics, notes, entries = found.metrics, [found.basis], list[Entry]()
    is_binary = len(metrics.classes) == 2
    drawn = [c for c in metrics.by_class if c.label in metrics.curves and np.isfinite(c.auc)]
    if not drawn:
        raise DataError("These rows are all of one class, and this curve needs at least two.")
    named = sorted(drawn, key=lambda own: own.auc)[:_MOST_CURVES]
    notes += ["Each class is set against the rest."] * (not is_binary)
    if len(named) < len(drawn):
        notes.append(f"Of the {len(drawn)} drawn, the {len(named)} of lowest AUC are named.")
    ax = canvas.axes(ax, _SIZE)
    for own in drawn:
        xs, ys = place(metrics.curves[own.label])
        ys = np.where(np.isnan(ys), ys[min(1, len(ys) - 1)], ys)
        if own not in named:
            ax.plot(xs, ys, color=canvas.MUTED, linewidth=0.7, zorder=1, **style)
            continue
        look = canvas.series(len(entries))
        ax.plot(xs, ys, linewidth=2 if is_binary else 1.6, gid="curve", **look | style)
        words = [] if is_binary else [canvas.short(own.label, 22)]
        entries.append((canvas.line(**look), ", ".join(filter(None, [*words, name(own)]))))
    if is_binary and np.isfinite(point := place(drawn[0])).all():
        ax.plot(*point, "o", color=ORANGE, mec="white", markersize=8, zorder=5, gid="in-use")
        at = "in use" if found.threshold is None else canvas.brief(found.threshold)
        entries.append((canvas.dot(ORANGE), f"threshold {at}"))
    ax.set(xlim=_UNIT, ylim=_UNIT)
    canvas.grid(ax)
    return ax, [entry for entry in entries if entry[1]], notes


def calibration(fitted: Any, data: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw how often things happen against their predicted probability. See `roc`."""
    found = _judged(fitted, data, y)
    bins, is_binary = found.metrics.calibration, len(found.classes) == 2
    if bins is None:
        raise ValueError("This fit gives no probabilities to check. Fit with probability=True.")
    ax = canvas.axes(ax, _SIZE)
    # Where the event is rare, all the groups would crowd into one corner.
    top = min(1.0, 1.15 * max(bins.high.max(), bins.predicted.max()))
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    ax.vlines(bins.predicted, bins.low, bins.high, color=BLUE, linewidth=1.2, alpha=0.6)
    ax.plot(bins.predicted, bins.observed, "o", color=BLUE, mec="white", ms=7, gid="groups")
    ax.set(xlim=np.multiply(_UNIT, top), ylim=np.multiply(_UNIT, top))
    canvas.grid(ax)
    if is_binary:
        canvas.label(ax, "Predicted probability", "Share that happened")
    else:
        canvas.label(ax, "Probability of the predicted class", "Share that were right")
    bars = f"Bars are {100 * found.metrics.level:g}% intervals."
    canvas.heading(ax, f"Calibration{_subject(found)}", [found.basis, bars])
    entries = [(canvas.dot(BLUE), "a group of rows"), (canvas.line(**_REFERENCE), "perfect")]
    canvas.legend(ax, entries)
    return ax


def thresholds(fitted: Any, data: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw the error, and its two kinds, against the threshold. The arguments are as in `roc`."""
    found = _judged(fitted, data, y)
    if len(found.classes) != 2:
        raise ValueError("A threshold lies between two classes. Fit one against the rest: event=.")
    metrics, (other, event) = found.metrics, (canvas.short(c, 18) for c in found.names)
    curve, is_probability = metrics.curves[metrics.classes[1]], metrics.calibration is not None
    # A point of the curve holds from its threshold down to the next one.
    known = [*curve.threshold[1:], *([] if found.threshold is None else [found.threshold])]
    room = 0.03 * (np.ptp(known) or 1)
    ends = (0, 1) if is_probability else (min(known) - room, max(known) + room)
    xs = np.r_[ends[1], curve.threshold[1:], ends[0]]
    ax, entries = canvas.axes(ax, _SIZE), []
    for name, rate, look in (
        ("all errors", curve.error, {"color": INK, "linewidth": 2.2}),
        (f"{event} missed", 1 - curve.sensitivity, {"color": ORANGE, "linestyle": (0, (5, 1.5))}),
        (f"{other} taken for {event}", 1 - curve.specificity, {"color": BLUE}),
    ):
        ax.plot(xs, np.r_[rate, rate[-1]], drawstyle="steps-post", gid="curve", **look)
        entries.append((canvas.line(**look), name))
    if found.threshold is not None:
        look = {"color": GREY, "linewidth": 1.2, "linestyle": DOTTED}
        ax.axvline(found.threshold, **look)
        entries.append((canvas.line(**look), f"threshold {canvas.brief(found.threshold)}"))
    ax.set(xlim=ends, ylim=_UNIT)
    canvas.grid(ax, "y")
    canvas.percent_ticks(ax.yaxis)
    canvas.label(
        ax, f"Threshold on the {'probability' if is_probability else 'score'}", "Error rate"
    )
    shares = "Each kind of error is a share of its own class."
    canvas.heading(ax, "Error against threshold", [found.basis, shares])
    canvas.legend(ax, entries)
    return ax


def confusion(fitted: Any, data: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw the table of observed against predicted classes. The arguments are as in `roc`."""
    found = _judged(fitted, data, y)
    counts, classes = found.metrics.confusion, found.classes
    notes = [found.basis, "Shading is the share of each row."]
    shares = counts / np.where(counts.any(axis=1), counts.sum(axis=1), 1)[:, None]
    if len(classes) > _MOST_TABULATED:
        errors = counts - np.diag(counts.diagonal())
        worst = np.sort(np.argsort(-(errors + errors.T).sum(axis=0))[:_MOST_TABULATED])
        notes.append(f"These are the {len(worst)} most confused of {len(classes):,} classes.")
        counts, shares = counts[np.ix_(worst, worst)], shares[np.ix_(worst, worst)]
        classes = [classes[k] for k in worst]
    size = len(classes)
    is_crowded = max(map(len, classes)) * size > 44
    ax = canvas.axes(ax, (5.4, min(3.6 + 0.2 * size, 5.8) + 0.7 * is_crowded))
    edges = np.arange(size + 1) - 0.5
    look = {"cmap": canvas.SHADES, "vmin": 0, "vmax": 1, "edgecolors": FAINT, "linewidth": 0.3}
    cells = ax.pcolormesh(edges, edges, np.sqrt(shares), **look)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(edges[-1], edges[0]))
    if size <= _MOST_NUMBERED:
        _write_cells(ax, counts, shares)
    else:
        canvas.key(ax, cells, "", np.sqrt([0, 0.01, 0.1, 0.5, 1]), lambda v: f"{v * v:.0%}")
    fontsize = min(9, 200 / size)
    canvas.name_ticks(ax.yaxis, classes, 18, fontsize=fontsize)
    canvas.name_ticks(ax.xaxis, classes, 18, fontsize=fontsize, rotation=90 * is_crowded)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    canvas.label(ax, "Predicted", "Observed")
    canvas.heading(ax, f"Confusion table: {found.metrics.error:.1%} wrong", notes, from_edge=True)
    return ax


def _write_cells(ax: Any, counts: Floats, shares: Floats) -> None:
    size = len(counts)
    fontsize = min(12, 330 / size / max(len(f"{counts.max():,.0f}"), 3))
    for (row, column), count in np.ndenumerate(counts):
        text = f"{count:,.0f}" if count == round(count) else canvas.brief(count)
        text += f"\n{shares[row, column]:.1%}" * (size <= 4)
        color = "white" if shares[row, column] > 0.5 else INK if count else GREY
        ax.text(column, row, text, ha="center", va="center", fontsize=fontsize, color=color)


def _judged(fitted: Any, data: Any, y: Any) -> _Judged:
    if isinstance(fitted, Viewable) and y is None:
        fitted = fitted.evaluate(data)
    if isinstance(fitted, Metrics):
        return _Judged(fitted, _basis(fitted), getattr(fitted, "threshold", None))

    view = view_of(fitted, data, y)
    rule, count = field.rule_of(view), len(view.codes)
    scores = field.scores(view, view.rows)
    predicted = scores.argmax(axis=1) if scores.ndim == 2 else field.of_two(scores, rule).winner
    said = Predictions(view.codes, predicted, scores, rule.is_probability, np.ones(count))
    basis = f"On the {count:,} rows given. If the fit saw them, expect worse on new rows."
    return _Judged(measure(said, view.classes), basis, rule.threshold)


def _basis(metrics: Any) -> str:
    """A model's evaluation knows which rows it is of."""
    if not hasattr(metrics, "basis"):
        return ""
    rows = f"{metrics.n_rows - sum(metrics.left_out.values()):,}"
    return {
        "training": f"On the {rows} training rows: expect worse on new ones.",
        "partly training": f"On {rows} rows, some of them training rows: expect worse on new ones.",
        "validation": f"On the {rows} rows that chose the threshold.",
        "test": f"On {rows} test rows.",
        "cross-validated": f"Cross-validated: {rows} rows in {metrics.n_folds} folds.",
    }[metrics.basis]
