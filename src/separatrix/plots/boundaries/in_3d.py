"""The boundary plot for three features: a plane through the box that holds the rows."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from separatrix.linalg.arrays import Floats
from separatrix.plots import canvas, field
from separatrix.plots.boundaries import points
from separatrix.plots.boundaries.scene import Scene
from separatrix.plots.canvas import DASHED, FAINT, GREY, INK
from separatrix.plots.view import Feature, View

_CORNERS = np.array(list(product((0.0, 1.0), repeat=3)))
_EDGES = [(a, b) for a, b in combinations(range(8), 2) if abs(_CORNERS[a] - _CORNERS[b]).sum() == 1]


def is_plane(view: View, features: Sequence[Feature], held: Mapping[str, float]) -> bool:
    """Whether the score is linear in these features."""
    if view.estimator is None or len(view.classes) > 2:
        return view.estimator is None
    shares = np.random.default_rng(0).random((24, 3))
    probes = {
        f.name: f.values.min() + np.ptp(f.values) * share
        for f, share in zip(features, shares.T, strict=True)
    }
    score = field.scores_at(view, {**held, **probes}, len(shares))
    if getattr(view.estimator, "kernel", "linear") != "linear" or np.isnan(score).any():
        return False
    basis = np.column_stack([np.ones(len(shares)), shares])
    misfit = score - basis @ np.linalg.lstsq(basis, score)[0]
    return bool(np.abs(misfit).max() <= 1e-6 * np.abs(score).max())


def draw(ax: Any, scene: Scene, shade: str) -> None:
    limits = np.array([scene.limits(axis) for axis in range(3)])
    low, size = limits[:, 0], np.ptp(limits, axis=1)
    corners = low + _CORNERS * size

    def slab(values: Floats, color: str, name: str) -> bool:
        """Draw where the linear function with these values at the corners is zero."""
        if (outline := _section(values)) is None:
            return False
        is_margin = name.endswith("margin")
        face = to_rgba(color, 0 if is_margin or shade == "none" else 0.14)
        look = {"linewidths": 0.8, "linestyles": [DASHED]} if is_margin else {"linewidths": 1.4}
        shape = Poly3DCollection(
            [low + outline * size], facecolors=[face], edgecolors=color, **look
        )
        shape.set_gid(name)
        ax.add_collection3d(shape)
        return True

    ax.computed_zorder = False
    scene.entries += scene.points.draw(ax, [feature.values for feature in scene.features])
    slopes = []
    if scene.rule is not None:
        settings = {f.name: values for f, values in zip(scene.features, corners.T, strict=True)}
        score = field.scores_at(scene.view, {**scene.held, **settings}, len(corners))
        slopes.append(score[[4, 2]] - score[0])
        if slab(score - scene.rule.cut, INK, "boundary"):
            scene.found_boundary()
        else:
            scene.found_one_class(int(score[0] > scene.rule.cut))
        if sum(slab(score - level, INK, "margin") for level in scene.rule.margins):
            scene.found_margin()
    for plane, margin, color in scene.measured_candidates():
        distance = plane.signed_distance(corners)
        slopes.append(distance[[4, 2]] - distance[0])
        slab(distance, color, "candidate")
        for side in (-margin, margin) if margin > 0 else ():
            slab(distance - side, color, "candidate-margin")
    if scene.new:
        scene.entries += points.stars(ax, scene.new)

    ax.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
    # Look nearly along the plane, so that the classes show on its two sides.
    along = np.degrees(np.arctan2(slopes[0][1], slopes[0][0])) + 90 + 12 if slopes else -60
    quarter, within = divmod(along % 180 - 180, 90)
    ax.view_init(elev=14, azim=90 * quarter + np.clip(within, 18, 72))
    ax.set_box_aspect(None, zoom=1)
    ax.grid(False)
    for axis, feature in zip((ax.xaxis, ax.yaxis, ax.zaxis), scene.features, strict=True):
        axis.pane.set(facecolor="#f6f8fa", edgecolor=FAINT, alpha=1)
        axis.line.set(color=GREY, linewidth=0.6)
        axis.get_major_locator().set_params(nbins=4)
        if feature.is_date:
            canvas.date_ticks(axis)
    canvas.label(ax, *(canvas.short(feature.name, 26) for feature in scene.features))


def _section(values: Floats) -> Floats | None:
    """The polygon in which the plane cuts the unit cube, with its corners in order."""
    cuts = np.array(
        [
            _CORNERS[a] + (_CORNERS[b] - _CORNERS[a]) * values[a] / (values[a] - values[b])
            for a, b in _EDGES
            if (values[a] > 0) != (values[b] > 0)
        ]
    )
    if len(cuts) < 3:
        return None
    centred = cuts - cuts.mean(axis=0)
    flat = centred @ np.linalg.svd(centred)[2][:2].T
    return cuts[np.argsort(np.arctan2(*flat.T))]
