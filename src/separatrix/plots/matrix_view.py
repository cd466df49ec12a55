"""An estimator and its matrix as figures see them: each column is a feature."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.plots.view import MOST_PROBED, Feature, Rows, View, Viewable


def view_of(fitted: Any, data: Any, y: Any, names: Sequence[str] | None = None) -> View:
    """`fitted` is a model, an estimator, a search that was refitted, or None."""
    if isinstance(fitted, Viewable):
        if y is not None or names is not None:
            raise ValueError("A model finds its labels and names in the table. Give only data=.")
        return fitted._view(data)
    if data is None or y is None:
        raise ValueError("An estimator keeps no rows. Give X and y after it.")
    estimator = getattr(fitted, "best_estimator_", fitted)
    if estimator is not None and not hasattr(estimator, "classes_"):
        raise ValueError(f"This {type(fitted).__name__} is not a fitted classifier. Fit it first.")
    if getattr(estimator, "kernel", None) == "precomputed":
        raise ValueError(
            "A precomputed kernel has no values between the rows, so there is no space to draw. "
            "Give the kernel as a function."
        )
    X = validation.as_features(data)
    validation.reject_non_finite(X)
    if X.shape[1] != getattr(estimator, "n_features_in_", X.shape[1]):
        raise DataError(f"X has {X.shape[1]} columns, but the fit has {estimator.n_features_in_}.")
    present, codes = validation.encode_labels(y, X.shape[0])
    classes = (present if estimator is None else estimator.classes_).tolist()
    for stranger in set(present.tolist()).difference(classes):
        raise DataError(f"y has the class {stranger!r}, which is not among the fit's {classes}.")
    codes = np.array([classes.index(label) for label in present.tolist()])[codes]
    names = _column_names(estimator, data, X.shape[1], names)
    view = MatrixView(estimator, X, codes, names, list(map(str, classes)))
    view.response = name if isinstance(name := getattr(y, "name", ""), str) else ""
    return view


def _column_names(estimator: Any, data: Any, width: int, given: Any) -> list[str]:
    own = getattr(data, "column_names", getattr(data, "columns", None))
    fitted = getattr(estimator, "feature_names_in_", None)
    if own is not None and fitted is not None and list(own) != list(fitted):
        raise DataError(f"X has the columns {list(own)}, but the fit has {list(fitted)}.")
    default = (f"x{column}" for column in range(width))
    names = list(map(str, next(each for each in (given, own, fitted, default) if each is not None)))
    if len(set(names)) != width or len(names) != width:
        raise ValueError(f"Give names= with a different name for each of the {width} columns.")
    return names


class MatrixView(View):
    def __init__(
        self, estimator: Any, X: Features, codes: Ints, names: Sequence[str], classes: Sequence[str]
    ) -> None:
        self.estimator, self.rows, self.codes = estimator, Rows(X), codes
        self.names, self.column_names, self.classes = names, names, classes
        self._places = {name: place for place, name in enumerate(names)}

    def feature(self, name: str) -> Feature:
        column = self.rows.X[:, [self._places[name]]]
        values = column.toarray() if sparse.issparse(column) else column
        return Feature(name, values.ravel().astype(np.float64))

    def own_column(self, name: str) -> int:
        return self._places[name]

    @cached_property
    def _typical(self) -> Floats:
        X = self.rows.X
        if not sparse.issparse(X):
            return np.quantile(X, 0.5, axis=0, method="lower").astype(np.float64)
        typical = np.zeros(X.shape[1])
        crowded = np.flatnonzero(2 * np.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0])
        typical[crowded] = np.quantile(X[:, crowded].toarray(), 0.5, axis=0, method="lower")
        return typical

    def encode(self, settings: Mapping[str, Any], count: int) -> Rows:
        places = np.array([self._places[name] for name in settings], np.intp)
        is_sparse = sparse.issparse(self.rows.X)
        width = len(self.names)
        kept = np.union1d(np.flatnonzero(self._typical), places) if is_sparse else np.arange(width)
        X = np.tile(self._typical[kept], (count, 1))
        for place, values in zip(np.searchsorted(kept, places), settings.values(), strict=True):
            X[:, place] = values
        if is_sparse:
            parts = X.ravel(), np.tile(kept, count), np.arange(count + 1) * len(kept)
            X = sparse.csr_array(parts, shape=(count, width))
        return Rows(X)

    def read(self, new: Any, names: Sequence[str]) -> list[Floats]:
        if isinstance(new, Mapping) or set(names) <= set(getattr(new, "columns", ())):
            return [np.atleast_1d(np.asarray(new[name], np.float64)) for name in names]
        points = np.asarray(new, np.float64)
        points = points.reshape(-1, 1) if len(self.names) == 1 else np.atleast_2d(points)
        if points.shape[1] == len(self.names):
            return [points[:, self._places[name]] for name in names]
        if points.shape[1] != len(names):
            raise DataError(
                f"Each new point has {points.shape[1]} values. Give one for each of the fit's "
                f"{len(self.names)} features, or for each of the {len(names)} that are drawn."
            )
        return list(points.T)

    def shortlist(self) -> Sequence[str]:
        """The columns whose means differ most between the classes."""
        X, count = self.rows.X, len(self.codes)
        if len(self.names) <= MOST_PROBED:
            return self.names
        members = sparse.csr_array((np.ones(count), (self.codes, np.arange(count))))
        sums, sizes = sparse.csr_array(members @ X), np.maximum(members.sum(axis=1), 1)
        centre = sums.sum(axis=0) ** 2 / count
        squares = X.power(2).sum(axis=0) if sparse.issparse(X) else np.einsum("ij,ij->j", X, X)
        between, total = (1 / sizes) @ sums.power(2) - centre, np.ravel(squares) - centre
        share = np.divide(between, total, out=np.zeros(len(total)), where=total > 0)
        return [self.names[place] for place in np.argsort(-share, kind="stable")[:MOST_PROBED]]
