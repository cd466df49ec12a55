"""The boundary plot for one feature: a curve, which crosses from class to class at points."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from separatrix.linalg.arrays import Floats
from separatrix.plots import canvas, field
from separatrix.plots.boundaries import points
from separatrix.plots.boundaries.scene import BOUNDARY, MARGIN, Scene
from separatrix.plots.canvas import DASHED, DOTTED, GREY, INK
from separatrix.plots.field import Rule


def draw(ax: Any, scene: Scene, shade: str) -> None:
    view, rule, (feature,) = scene.view, scene.rule, scene.features
    xs = np.linspace(*scene.limits(0), 4 * scene.resolution)
    has_curve = rule is not None and len(view.classes) == 2
    heights = view.codes.astype(np.float64)
    if rule is not None and has_curve:
        heights = heights if rule.is_probability else 2 * heights - 1
    else:
        heights += np.random.default_rng(0).uniform(-0.25, 0.25, len(heights)) * (len(heights) > 50)
    scene.entries += scene.points.draw(
        ax, [feature.values, heights if view.shares is None else view.shares]
    )
    if rule is not None and has_curve:
        _curve(ax, scene, rule, xs)
    else:
        canvas.name_ticks(ax.yaxis, view.classes, 20, fontsize=min(9, 200 / len(view.classes)))
        ax.set_ylim(-0.7, len(view.classes) - 0.3)
        if scene.new:
            scene.entries += points.stars(ax, [scene.new[0], np.full(len(scene.new[0]), -0.4)])
    if rule is not None:
        _stretches(ax, scene, rule, xs, fill=shade != "none")
    for plane, margin, color in scene.measured_candidates():
        cut = -plane.intercept / plane.coef[0]
        ax.axvline(cut, color=color, linewidth=1.8, gid="candidate")
        if margin > 0:
            ax.axvspan(cut - margin, cut + margin, color=color, alpha=0.13, linestyle=DASHED)
    ax.set_xlim(xs[0], xs[-1])
    canvas.label(ax, feature.name)
    if feature.is_date:
        canvas.date_ticks(ax.xaxis)


def _curve(ax: Any, scene: Scene, rule: Rule, xs: Floats) -> None:
    def height(values: Floats) -> Floats:
        settings = {**scene.held, scene.features[0].name: values}
        score = field.scores_at(scene.view, settings, len(values))
        return special.expit(score) if rule.is_probability else score

    ax.plot(xs, height(xs), color=canvas.PALETTE[2], linewidth=2.2, zorder=6, gid="curve")
    ax.axhline(rule.threshold, color=GREY, linewidth=0.8, linestyle=DOTTED)
    if rule.is_probability:
        ax.set_ylim(-0.07, 1.07)
        canvas.label(ax, y=f"Probability of {scene.view.event}")
    else:
        ax.set_ylim(np.clip(ax.get_ylim(), (-4, 1.4), (-1.4, 4)))
        canvas.label(ax, y="Score, with the classes at -1 and 1")
    if scene.new:
        scene.entries += points.stars(ax, [scene.new[0], height(scene.new[0]).clip(-3.8, 3.8)])


def _crossings(xs: Floats, values: Floats) -> Floats:
    before = np.flatnonzero(values[:-1] * values[1:] < 0)
    share = values[before] / (values[before] - values[before + 1])
    return xs[before] + share * (xs[1] - xs[0])


def _stretches(ax: Any, scene: Scene, rule: Rule, xs: Floats, *, fill: bool) -> None:
    view, (feature,) = scene.view, scene.features
    found = field.field_at(view, rule, {**scene.held, feature.name: xs}, len(xs))
    changes = np.flatnonzero(np.diff(found.winner))
    share = np.nan_to_num(found.lead[changes] / (found.lead[changes] + found.lead[changes + 1]))
    edges = xs[changes] + share * (xs[1] - xs[0])
    winners = found.winner[np.r_[0, changes + 1]]
    for ends, code in zip(pairwise([xs[0], *edges, xs[-1]]), winners, strict=True):
        if fill and code >= 0:
            ax.axvspan(*ends, color=canvas.tint(scene.points.colors[code], 0.12), zorder=0, lw=0)
    cuts = edges[(winners[:-1] >= 0) & (winners[1:] >= 0)]
    for cut in cuts:
        ax.axvline(cut, zorder=3, gid="boundary", **BOUNDARY | {"color": INK, "linewidth": 1.2})
    if len(cuts):
        scene.found_boundary()
        if len(cuts) <= 3:
            where = " and ".join(f"{c:.4g}" if abs(c) < 1e3 else feature.text(c) for c in cuts)
            scene.notes.append(f"The prediction changes at {where}.")
    elif winners.max() >= 0:
        scene.found_one_class(winners.max())
    score = found.towards(1) + rule.cut if len(view.classes) == 2 else found.lead
    margins = [x for level in rule.margins for x in _crossings(xs, score - level)]
    for x in margins:
        ax.axvline(x, zorder=3, gid="margin", **MARGIN)
    if margins:
        scene.found_margin()
