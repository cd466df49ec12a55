"""Coefficient paths: how each coefficient grows as the penalty is relaxed."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from separatrix import progress
from separatrix.estimators.base import Classifier
from separatrix.linalg.storage import as_matrix
from separatrix.plots import canvas
from separatrix.plots.canvas import DOTTED, GREY
from separatrix.plots.matrix_view import view_of
from separatrix.selection import grids
from separatrix.selection.paths import with_parameters

_MOST_NAMED, _MOST_DRAWN = len(canvas.PALETTE), 200


def coefficient_path(
    fitted: Any,
    data: Any = None,
    y: Any = None,
    *,
    costs: Sequence[float] | None = None,
    l1_ratio: float | None = None,
    sample_weight: Any = None,
    names: Sequence[str] | None = None,
    ax: Any = None,
) -> Any:
    """Fit again at each C, and draw the coefficients per standard deviation of their columns.

    Parameters
    ----------
    fitted, data, y, names, ax
        As in `boundary`, for a logistic fit or a linear SVM.
    costs : sequence of float, optional
        The values of C. By default a range that suits the data.
    l1_ratio : float, optional
        In place of a logistic fit's own. 1 gives the lasso's path.
    sample_weight : array, optional
        For an estimator that was fitted with weights.

    Returns
    -------
    matplotlib Axes
    """
    view = view_of(fitted, data, y, names)
    own, X = view.estimator, view.rows.X
    is_logistic = hasattr(own, "l1_ratio")
    if not (isinstance(own, Classifier) and hasattr(own, "coef_") and hasattr(own, "C")):
        raise ValueError("A coefficient path needs a logistic fit, or a linear SVM with a cost C.")
    if l1_ratio is not None and not is_logistic:
        raise ValueError("l1_ratio applies to a logistic fit, not to an SVM.")
    is_penalised = getattr(own, "penalised", math.inf > own.C)
    walker = with_parameters(own, {"warm_start": True})
    if l1_ratio is not None:
        walker.set_params(l1_ratio=l1_ratio)
    if is_logistic and not is_penalised:
        walker.set_params(firth=False, scale=True)
    if hasattr(own, "kernel"):
        walker.set_params(probability=False)
    arguments = dict(view.fit_arguments())
    if sample_weight is not None:
        arguments["sample_weight"] = sample_weight
    weight = np.asarray(arguments.get("sample_weight", np.ones(X.shape[0])), np.float64)
    marked = [own.C] * (is_penalised and l1_ratio in (None, getattr(own, "l1_ratio", None)))
    if costs is None:
        ends = [*grids.suggest(walker, X, weight)["C"].values, *marked]
        costs = np.geomspace(min(ends), max(ends), 33).tolist()
    costs = sorted(costs)
    if len(costs) < 2 or not 0 < costs[0] < costs[-1] < math.inf:
        raise ValueError(f"costs must list at least two finite, positive values, not {costs}.")

    spread, steps = as_matrix(X).moments(weight).spread, []
    with progress.bar("Coefficient path") as show, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No hyperplane beats")  # The path shows that itself.
        for cost in costs:
            steps.append((walker.set_params(C=cost).fit(X, **arguments).coef_ * spread).ravel())
            show(len(steps) / len(costs), f"C = {cost:.3g}")
    reach = np.max([np.abs(step) for step in steps], axis=0)
    largest = np.argsort(-reach, kind="stable")[:_MOST_DRAWN]
    paths = np.array([step[largest] for step in steps])

    ax, entries = canvas.axes(ax), []
    ax.axhline(0, color=GREY, linewidth=0.6)
    if len(largest) > _MOST_NAMED:
        ax.plot(costs, paths[:, _MOST_NAMED:], color=canvas.MUTED, linewidth=0.7, zorder=1)
    equations = _equations(own, view.classes)
    for place, index in enumerate(largest[:_MOST_NAMED]):
        equation, column = divmod(index, len(spread))
        ax.plot(costs, paths[:, place], linewidth=1.8, gid="path", **canvas.series(place))
        name = canvas.short(view.column_names[column], 26) + equations[equation]
        entries.append((canvas.line(**canvas.series(place)), name))
    for cost in marked:
        look = {"color": GREY, "linewidth": 1.2, "linestyle": DOTTED}
        ax.axvline(cost, **look)
        entries.append((canvas.line(**look), f"this fit: C = {canvas.brief(cost)}"))
    ax.set(xscale="log", xlim=(costs[0] / 1.1, costs[-1] * 1.1))
    canvas.log_ticks(ax.xaxis)
    canvas.label(ax, "C: the penalty weakens to the right", "Coefficient per standard deviation")
    ratio = getattr(walker, "l1_ratio", None)
    kind = {None: "Linear SVM", 0: "Ridge", 1: "Lasso"}.get(ratio, "Elastic net")
    drawn = f"The {len(largest)} largest of {len(reach):,} are drawn." * (len(largest) < len(reach))
    named = f"The {_MOST_NAMED} largest are named." * (len(largest) > _MOST_NAMED)
    canvas.heading(ax, f"{kind} path", [drawn, named])
    canvas.legend(ax, entries)
    return ax


def _equations(estimator: Any, classes: Sequence[str]) -> list[str]:
    names = [canvas.short(name, 12) for name in classes]
    if len(names) == 2:
        return [""]
    if hasattr(estimator, "kernel"):
        return [f" ({a}/{b})" for k, a in enumerate(names) for b in names[k + 1 :]]
    return [f" ({name})" for name in names]
