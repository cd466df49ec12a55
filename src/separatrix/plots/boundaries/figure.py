"""The boundary plot: choose what to show, and hand it to the drawing for that many features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.estimators.hyperplane import Hyperplane
from separatrix.plots import canvas, field
from separatrix.plots.boundaries import in_1d, in_2d, in_3d, points
from separatrix.plots.boundaries.scene import Scene
from separatrix.plots.matrix_view import view_of
from separatrix.plots.view import Feature, View

_KERNELS = {"rbf": "radial", "poly": "polynomial", "linear": "linear", "sigmoid": "sigmoid"}


def boundary(
    fitted: Any,
    data: Any = None,
    y: Any = None,
    *,
    features: Any = None,
    at: Mapping[Any, Any] | None = None,
    new: Any = None,
    candidates: Any = None,
    threshold: float | None = None,
    shade: str | None = None,
    colors: Any = None,
    names: Sequence[str] | None = None,
    max_points: int | None = 1500,
    resolution: int = 300,
    ax: Any = None,
) -> Any:
    """Draw the rows by class, and where the fit passes from one class to another.

    An SVM also gets dashed margins, ringed support vectors and crosses on margin violators.

    Parameters
    ----------
    fitted : Model, estimator, Hyperplane, list or dict of Hyperplanes, or None
        Hyperplanes are drawn as `candidates`. None draws the rows alone.
    data, y
        For an estimator, X and its labels. For a model, a labelled table, by default the one
        that it was fitted to.
    features : name, position, or a list of up to three, optional
        One gives a curve, two a map, and three a plane. Of more than that, the two that move the
        score most are chosen, and the figure is a slice with the others held.
    at : dict, optional
        Where to hold other features. By default at their medians or commonest values.
        Holding a category draws only its rows, and takes the medians among them.
    new : table, dict or array, optional
        Points to draw as stars.
    candidates : Hyperplane, or a list or dict of them, optional
        Each is drawn with its own margin on these rows.
    threshold : float, optional
        The probability, or an SVM's score, at which to draw the boundary. By default the fit's.
    shade : {"regions", "probability", "none"}, optional
        By default probabilities, if the fit gives them.
    colors : list or dict, optional
        A colour for each class.
    names : list of str, optional
        Names for the columns of a bare matrix.
    max_points : int or None, default=1500
        Draw a random sample of about this many rows, and say so.
    resolution : int, default=300
        The grid's points along each axis, up to 2,000.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    if isinstance(fitted, Hyperplane | list | tuple | Mapping):
        fitted, candidates = None, fitted
    validation.check_integer("resolution", resolution, 2)
    validation.check_number("resolution", resolution, 2, 2000, ends="[]")
    view = view_of(fitted, data, y, names)
    rule = None if view.estimator is None else field.rule_of(view, threshold)
    gives_probabilities = rule is not None and rule.is_probability
    shade = shade or ("probability" if gives_probabilities else "regions")
    validation.check_choice("shade", shade, ("regions", "probability", "none"))
    if shade == "probability" and not gives_probabilities:
        raise ValueError("This fit gives no probabilities to shade. Fit with probability=True.")

    view.focus(at)
    is_flat = hasattr(ax, "name") and ax.name != "3d"
    shown = _given(view, features) if features is not None else _chosen(view, at, is_flat)
    held = view.held(at, shown)
    if len(shown) == 3 and (is_flat or not in_3d.is_plane(view, shown, held)):
        raise ValueError(
            "Three features are drawn as a plane, which needs a linear fit of two classes and "
            "axes with projection='3d'. Choose two features to draw a slice."
        )
    scene = Scene(
        view,
        rule,
        features=shown,
        held=held,
        points=points.choose(view, rule, colors, max_points),
        new=[] if new is None else _new_points(view, new, shown),
        candidates=_candidates(view, candidates, shown),
        resolution=resolution,
    )
    if rule is not None and len(shown) < len(view.names):
        scene.notes.append(f"A slice at {view.holding(held, shown)}.")
        matched = [name for name in held if view.feature(name).levels is not None]
        if isinstance(view.among, slice) or len(shown) + len(matched) < len(view.names):
            scene.notes.append("Rows off the slice can seem to be on the wrong side.")
    if view.shares is not None and len(shown) > 1:
        scene.notes.append("Each row is drawn as its commoner outcome.")

    height = 4.3 if len(shown) == 1 else 5
    ax = canvas.axes(ax, (6.4, height), "3d" if len(shown) == 3 else None)
    (in_1d, in_2d, in_3d)[len(shown) - 1].draw(ax, scene, shade)
    title = "Candidate hyperplanes" if scene.candidates else "The rows, by class"
    canvas.heading(ax, _title(view) if rule else title, [*scene.notes, *scene.points.notes])
    canvas.legend(ax, scene.entries, drop=0.2 if len(shown) == 3 else 0.48)
    if ax.get_aspect() != "auto":
        canvas.settle(ax)
    return ax


def _title(view: View) -> str:
    estimator = view.estimator
    name = type(estimator).__name__
    if name == "LogisticRegression":
        name = "Logistic regression"
    elif hasattr(estimator, "support_"):
        kernel = getattr(estimator, "kernel", "linear")
        name = f"{_KERNELS.get(kernel, 'kernel').capitalize()} SVM"
        if kernel == "poly":
            name += f", degree {estimator.degree}"
        if hasattr(estimator, "budget"):
            name += f", budget {canvas.brief(estimator.budget)}"
        else:
            name += f", C = {canvas.brief(estimator.C)}"
        if kernel == "rbf" and hasattr(estimator, "gamma_"):
            name += f", γ = {canvas.brief(estimator.gamma_)}"
    return name


def _given(view: View, features: Any) -> list[Feature]:
    shown = list(map(view.find, [features] if np.ndim(features) == 0 else features))
    if not 1 <= len({feature.name for feature in shown}) == len(shown) <= 3:
        raise ValueError(f"Choose one, two or three different features, not {features!r}.")
    for feature in shown:
        if feature.levels is not None:
            raise DataError(
                f"{feature.name!r} holds categories, and a boundary needs numbers on its axes. "
                "Hold it at one category with at= (--at), or draw its effect."
            )
    return shown


def _chosen(view: View, at: Mapping[Any, Any] | None, is_flat: bool) -> list[Feature]:
    held = view.held(at, [])
    ranked = [feature for feature in field.by_influence(view) if feature.name not in held]
    if not ranked:
        raise DataError(
            "A boundary needs a numeric feature for an axis, and this fit has none to vary. "
            "Draw the effect of a feature instead."
        )
    count = 2
    if len(ranked) == len(view.names) == 3 and not is_flat and in_3d.is_plane(view, ranked, held):
        count = 3
    return sorted(ranked[:count], key=lambda feature: view.names.index(feature.name))


def _new_points(view: View, new: Any, shown: Sequence[Feature]) -> list[Any]:
    values = view.read(new, [feature.name for feature in shown])
    for feature, column in zip(shown, values, strict=True):
        for row in np.flatnonzero(~np.isfinite(column))[:1]:
            raise DataError(
                f"New point {row} (counting from 0) has no usable value of {feature.name!r}. "
                "Fill it in, or leave the point out."
            )
    return values if len(values[0]) else []


def _candidates(view: View, given: Any, shown: Sequence[Feature]) -> dict[str, Hyperplane]:
    if given is None:
        return {}
    given = [given] if isinstance(given, Hyperplane) else given
    if not isinstance(given, Mapping):
        given = {f"H{place + 1}": plane for place, plane in enumerate(given)}
    columns = [view.own_column(feature.name) for feature in shown]
    if len(view.classes) != 2 or columns != list(range(view.rows.X.shape[1])):
        raise ValueError(
            "Candidate hyperplanes need two classes, and a figure that shows every column of the "
            "fit in order, so at most three plain numeric ones."
        )
    for name, plane in given.items():
        if not isinstance(plane, Hyperplane) or len(plane.coef) != len(shown) or not plane.norm:
            raise ValueError(
                f"The candidate {name} must be a Hyperplane with {len(shown)} coefficients, "
                f"not all zero. It is {plane!r}."
            )
    return {str(name): plane for name, plane in given.items()}
