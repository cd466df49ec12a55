"""The boundary plot in two dimensions."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from scipy import ndimage, special

from separatrix.linalg.arrays import Floats
from separatrix.plots import canvas, field
from separatrix.plots.boundaries import points
from separatrix.plots.boundaries.scene import BOUNDARY, MARGIN, Scene
from separatrix.plots.canvas import DASHED, INK
from separatrix.plots.field import Field, Rule

_REGION, _BAND = 0.17, 0.07
_PROBABILITIES = np.linspace(0, 1, 11)


def draw(ax: Any, scene: Scene, shade: str) -> None:
    limits = scene.limits(0), scene.limits(1)
    scene.entries += scene.points.draw(ax, [feature.values for feature in scene.features])
    if scene.rule is not None:
        xs, ys = (np.linspace(*ends, scene.resolution) for ends in limits)
        ticks = {scene.features[0].name: xs, scene.features[1].name: ys}
        found = field.field_over(scene.view, scene.rule, scene.held, ticks)
        if (found.winner < 0).any():
            scene.notes.append("The formula has no value in the blank area.")
        if shade == "probability":
            _probabilities(ax, scene, scene.rule, xs, ys, found)
        _regions(ax, scene, scene.rule, xs, ys, found, fill=shade == "regions")
    _candidates(ax, scene, limits)
    if scene.new:
        scene.entries += points.stars(ax, scene.new)
    ax.set(xlim=limits[0], ylim=limits[1])
    # Only with equal units on both axes does a margin look as wide as it is.
    is_geometric = getattr(scene.view.estimator, "kernel", "") == "linear" or scene.candidates
    is_unscaled = not np.any(getattr(scene.view.estimator, "scale", False))
    if is_geometric and is_unscaled and 0.5 < np.ptp(limits[0]) / np.ptp(limits[1]) < 2.5:
        ax.set_aspect("equal")
    canvas.label(ax, *(feature.name for feature in scene.features))
    for axis, feature in zip((ax.xaxis, ax.yaxis), scene.features, strict=True):
        if feature.is_date:
            canvas.date_ticks(axis)


def _contour(ax: Any, xs: Floats, ys: Floats, z: Floats, level: float, name: str) -> bool:
    if not (np.any(z < level) and np.any(z > level)):
        return False
    style: Any = BOUNDARY if name == "boundary" else MARGIN
    look = {"linewidths": style["linewidth"], "linestyles": [style.get("linestyle", "-")]}
    ax.contour(xs, ys, z, [level], colors=INK, zorder=6, **look).set_gid(name)
    return True


def _regions(
    ax: Any, scene: Scene, rule: Rule, xs: Floats, ys: Floats, found: Field, *, fill: bool
) -> None:
    is_binary = len(scene.view.classes) == 2
    winners = np.flatnonzero(np.bincount(found.winner.ravel() + 1)[1:]).tolist()
    has_margin = False
    for code in winners:
        lead, color = found.towards(code), scene.points.colors[code]
        edges = [(m - rule.cut) * (-1 if is_binary and code == 0 else 1) for m in rule.margins]
        edges = [edge for edge in edges if edge > 0]
        if fill:
            levels = [0, *edges[-1:], np.nanmax(lead) + 1 + sum(edges)]
            tints = [canvas.tint(color, s) for s in (_BAND, _REGION)[3 - len(levels) :]]
            ax.contourf(xs, ys, lead, levels, colors=tints, zorder=0).set_gid(f"region-{code}")
        for edge in edges:
            has_margin |= _contour(ax, xs, ys, lead, edge, "margin")
        if code != winners[-1]:
            _contour(ax, xs, ys, lead, 0, "boundary")
        if len(scene.view.classes) > len(canvas.PALETTE):
            _name_region(ax, xs, ys, found.winner == code, scene.view.classes[code])
    if len(winners) > 1:
        scene.found_boundary()
    elif len(winners):
        scene.found_one_class(winners[0])
    if has_margin:
        scene.found_margin()


def _name_region(ax: Any, xs: Floats, ys: Floats, inside: Any, name: str) -> None:
    """Colours repeat among many classes, so a region with room gets its name too."""
    depth = ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    letters = int(depth.max() / len(xs) * 125)
    if letters >= max(min(len(name), 9), 3):
        halo = [patheffects.withStroke(linewidth=2.5, foreground="white")]
        style = {"ha": "center", "va": "center", "fontsize": 8.5, "color": INK, **canvas.LITERAL}
        text = canvas.short(name, letters)
        ax.text(xs[column], ys[row], text, zorder=7, path_effects=halo, **style)


def _probabilities(ax: Any, scene: Scene, rule: Rule, xs: Floats, ys: Floats, found: Field) -> None:
    classes, colors = scene.view.classes, scene.points.colors
    if len(classes) > 2:
        # The lead is the log of how many times likelier the winner is than the next class.
        for code in np.unique(found.winner[found.winner >= 0]):
            tints = [canvas.tint(colors[code], strength) for strength in (0.05, 0.13, 0.24)]
            levels = [0, np.log(3), np.log(20), 1e300]
            ax.contourf(xs, ys, found.towards(code), levels, colors=tints, zorder=0)
        scene.notes.append(
            "Shading deepens where a class is 3 and 20 times as likely as any other."
        )
        return
    middles = (_PROBABILITIES[1:] + _PROBABILITIES[:-1]) / 2
    tints = [canvas.tint(colors[int(p > 0.5)], 0.6 * abs(p - 0.5)) for p in middles]
    probability = special.expit(found.towards(1) + rule.cut).clip(1e-9, 1 - 1e-9)
    bands = ax.contourf(xs, ys, probability, _PROBABILITIES, colors=tints, zorder=0)
    canvas.key(ax, bands, f"Probability of {canvas.short(scene.view.event, 26)}", [0, 0.5, 1])


def _candidates(ax: Any, scene: Scene, limits: tuple[tuple[float, float], ...]) -> None:
    centre, reach = np.mean(limits, axis=1), np.hypot(*np.ptp(limits, axis=1))
    for plane, margin, color in scene.measured_candidates():
        normal = plane.unit_normal
        foot = centre - plane.signed_distance(centre) * normal
        ends = foot + np.outer([-reach, reach], [-normal[1], normal[0]])
        ax.plot(*ends.T, color=color, linewidth=1.8, zorder=3, gid="candidate")
        if margin > 0:
            edges = ends - margin * normal, ends[::-1] + margin * normal
            ax.fill(*np.vstack(edges).T, color=color, alpha=0.13, linewidth=0, zorder=1)
            for edge in edges:
                style = {"color": color, "linewidth": 0.9, "linestyle": DASHED}
                ax.plot(*edge.T, zorder=3, gid="candidate-margin", **style)
