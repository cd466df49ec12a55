"""The rows of a boundary plot: which are shown, and how each is marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.plots import canvas, field
from separatrix.plots.canvas import INK, Entry
from separatrix.plots.view import Rows, View

_FEWEST_OF_A_CLASS = 30
# A row on the margin has no slack, though its score is only known to about this.
_SLACK = 1e-3


@dataclass(frozen=True)
class Points:
    view: View
    colors: Sequence[str]
    #: The rows that are drawn, in a shuffled order.
    shown: Ints
    is_support: Bools
    is_violator: Bools
    notes: list[str]

    def draw(self, ax: Any, coordinates: Sequence[Floats]) -> list[Entry]:
        """`coordinates` holds one array for each axis, over all rows."""
        count, codes = len(self.shown), self.view.codes[self.shown]
        area = float(np.clip(330 / np.sqrt(count), 9, 48))
        places = [values[self.shown] for values in coordinates]
        style: dict[str, Any] = {"zorder": 4} | ({"depthshade": False} if len(places) > 2 else {})

        def scatter(chosen: Bools, name: str, **own: Any) -> None:
            ax.scatter(*(values[chosen] for values in places), gid=name, **style | own)

        # The larger classes go underneath, so that they cannot hide the rare ones.
        sizes = np.bincount(codes, minlength=len(self.colors))
        for code in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
            look: dict[str, Any] = {"color": self.colors[code], "marker": canvas.marker(code)}
            look["s"] = area * (1.4 if look["marker"] in "^v<>" else 1)
            look |= {"edgecolors": "white", "linewidths": area / 80, "alpha": 0.9}
            scatter(codes == code, f"class-{code}", **look)
        entries = [
            (canvas.dot(color, canvas.marker(code)), name)
            for code, (color, name) in enumerate(zip(self.colors, self.view.classes, strict=True))
        ]
        # Hundreds of dark marks would bury the boundary.
        marked = int((self.is_support | self.is_violator).sum())
        strength = float(np.clip(9 / np.sqrt(marked + 1), 0.35, 1))
        dark = {"linewidths": 0.35 + area / 70, "alpha": strength, "zorder": 5}
        if self.is_support.any():
            ring = {"s": 3.6 * area, "facecolors": "none", "edgecolors": INK}
            scatter(self.is_support, "support", **ring | dark)
            handle = canvas.dot(INK, markersize=9, markerfacecolor="none", markeredgewidth=0.8)
            entries.append((handle, "support vector"))
        if self.is_violator.any():
            # The cross goes under the row's own mark, which must keep its colour.
            cross = {"s": 1.8 * area, "marker": "x", "color": INK, "zorder": 3.5}
            scatter(self.is_violator, "violators", **dark | cross)
            entries.append((canvas.dot(INK, "x", markersize=7), "margin violator"))
        return entries


def choose(view: View, rule: field.Rule | None, colors: Any, most: int | None) -> Points:
    shown, notes = thinned(view.codes[view.among], most)
    shown = np.arange(len(view.codes))[view.among][shown]
    if not isinstance(view.among, slice):
        notes.append("Only rows of the chosen category are drawn.")
    support, violators = np.zeros((2, len(shown)), bool)
    estimator = view.estimator
    if hasattr(estimator, "support_") and rule is not None:
        is_training = _is_training(view)
        has_margin = hasattr(estimator, "slack_") and estimator.margin_ is not None
        if is_training:
            support = np.isin(shown, estimator.support_)
        else:
            notes.append("These are not the training rows, so no support vectors are ringed.")
        if len(view.classes) == 2 and len(rule.margins) == 2:
            low, high = rule.margins
            score = (2 * field.scores(view, Rows(view.rows.X[shown])) - low - high) / (high - low)
            violators = np.where(view.codes[shown], score, -score) < 1 - _SLACK
        elif is_training and has_margin and len(estimator.slack_) == len(view.codes):
            violators = estimator.slack_[shown].reshape(len(shown), -1).max(axis=1) > _SLACK
    colors = canvas.class_colors(view.classes, colors)
    return Points(view, colors, shown, support, violators, [*view.notes, *notes])


def thinned(codes: Ints, most: int | None) -> tuple[Ints, list[str]]:
    """A fixed random sample, in which a rare class keeps enough rows to be seen."""
    if most is not None and most < 1:
        raise ValueError(f"max_points must be at least 1, or None for all rows, not {most!r}.")
    order = np.random.default_rng(0).permutation(len(codes))
    if most is None or len(codes) <= most:
        return order, []
    sizes = np.bincount(codes)
    fair = np.round(sizes * most / len(codes)).astype(int)
    quota = np.maximum(
        fair, np.minimum(sizes, min(_FEWEST_OF_A_CLASS, most // len(sizes) // 4 + 1))
    )
    shuffled = codes[order]
    shown = np.concatenate([order[shuffled == code][:size] for code, size in enumerate(quota)])
    extra = ", with more than their share of rare classes" * bool((quota > fair).any())
    return shown, [f"A random {len(shown):,} of {len(codes):,} rows are shown{extra}."]


def _is_training(view: View) -> bool:
    """Whether the fit's `support_` counts these very rows."""
    estimator, X = view.estimator, view.rows.X
    if len(estimator.support_) == 0 or estimator.support_.max() >= X.shape[0]:
        return len(estimator.support_) == 0
    if hasattr(estimator, "support_vectors_"):
        ours, theirs = map(sparse.csr_array, (X[estimator.support_], estimator.support_vectors_))
        return bool(abs(ours - theirs).max() <= 1e-6 * abs(theirs).max())
    if len(getattr(estimator, "slack_", ())) != X.shape[0]:
        return False
    score = field.scores(view, view.rows).reshape(X.shape[0], -1)
    events = np.arange(len(view.classes))[-score.shape[1] :]
    slack = np.maximum(1 - np.where(view.codes[:, None] == events, score, -score), 0)
    return np.allclose(slack.ravel(), estimator.slack_.ravel(), atol=_SLACK)


def stars(ax: Any, coordinates: Sequence[Floats]) -> list[Entry]:
    look = {"marker": "*", "s": 260, "color": "#f0e442", "edgecolors": INK, "linewidths": 0.9}
    flat = {"depthshade": False} if len(coordinates) > 2 else {}
    ax.scatter(*coordinates, gid="new", zorder=8, **look | flat)
    handle = canvas.dot("#f0e442", "*", markersize=12, markeredgecolor=INK, markeredgewidth=0.7)
    return [(handle, "new point")]
