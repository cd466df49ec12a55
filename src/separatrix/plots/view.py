"""What a figure needs of a fit: its rows by named feature, and its answer at made-up rows.

An estimator with a matrix is a `MatrixView`. A formula model supplies its own `View` through
`Viewable`, so that an axis is a column of the table whatever terms are made from it.
"""

import datetime
import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.inference.summaries import Summary
from separatrix.linalg.arrays import Bools, Features, Floats, Ints
from separatrix.plots import canvas

_CELLS_PER_PIECE = 1 << 22
_MOST_PROBED = 40
_MOST_NAMED = 6


@dataclass(frozen=True)
class Feature:
    name: str
    #: Each row's number, or its position among `levels`.
    values: Floats
    levels: tuple[str, ...] | None = None
    #: Whether the numbers count days since 1970.
    is_date: bool = False

    def typical(self, among: Any) -> float:
        """A middle value that one of these rows has, or their commonest level."""
        if self.levels is not None:
            return float(np.bincount(self.values[among].astype(np.intp)).argmax())
        return float(np.quantile(self.values[among], 0.5, method="lower"))

    def text(self, value: float) -> str:
        if self.levels is not None:
            return self.levels[int(value)]
        if self.is_date:
            return str(datetime.date(1970, 1, 1) + datetime.timedelta(value))
        return f"{value:.6g}" if value == round(value) else canvas.brief(value)

    def value(self, given: Any) -> float:
        """What a user means by `given`."""
        if self.levels is not None:
            text = str(given).upper() if isinstance(given, bool) else str(given)
            validation.check_choice(self.name, text, self.levels)
            return self.levels.index(text)
        try:
            if self.is_date:
                return float(np.datetime64(given, "D").astype(np.int64))
            if np.isfinite(number := float(given)):
                return number
        except (TypeError, ValueError):
            pass
        kind = "a date such as 2024-12-31" if self.is_date else "a finite number"
        raise ValueError(f"{self.name} takes {kind}, not {given!r}.")


@dataclass(frozen=True)
class Rows:
    """Rows as the estimator takes them. Those that are not `usable` are left out of X."""

    X: Features
    offset: Floats | None = None
    usable: Bools | None = None


class View(ABC):
    #: None where only candidate hyperplanes are drawn.
    estimator: Any
    #: Of the features, and of the columns of X that are made from them.
    names: Sequence[str]
    column_names: Sequence[str]
    classes: Sequence[str]
    rows: Rows
    #: Each row's position in `classes`.
    codes: Ints
    #: With counts for a response, each row's share of successes.
    shares: Floats | None = None
    #: What the classes are classes of, if that is known.
    response: str = ""
    #: Where the second of two classes takes over, if not where the estimator says.
    threshold: float | None = None
    #: Those of `fit`, where there is more to them than the classes.
    arguments: dict[str, Any] | None = None
    #: The rows that are drawn, and that set the typical values.
    among: Bools | slice = slice(None)
    #: What a reader should know of the rows.
    notes: Sequence[str] = ()

    @property
    def event(self) -> str:
        return canvas.class_name(self.classes[1], self.response)

    @abstractmethod
    def feature(self, name: str) -> Feature: ...

    @abstractmethod
    def encode(self, settings: Mapping[str, Any], count: int) -> Rows:
        """`count` rows with these values, and every other feature at its typical one."""

    @abstractmethod
    def read(self, new: Any, names: Sequence[str]) -> list[Floats]:
        """The named features of a user's new points."""

    @abstractmethod
    def own_column(self, name: str) -> int | None:
        """The column of X that is this feature, unless other columns depend on it too."""

    def fit_arguments(self) -> dict[str, Any]:
        """What, besides X, fits the estimator to these rows again."""
        return self.arguments or {"y": self.estimator.classes_[self.codes]}

    def shortlist(self) -> Sequence[str]:
        """The features worth trying, when a figure must choose some."""
        return self.names[:_MOST_PROBED]

    def find(self, name: Any) -> Feature:
        """A feature by its name or position."""
        if isinstance(name, int | np.integer) and -len(self.names) <= name < len(self.names):
            name = self.names[int(name)]
        if name not in self.names:
            close = difflib.get_close_matches(str(name), self.names[:1000], 1)
            raise DataError(
                f"The fit has no feature {name!r}.{f' Did you mean {close[0]!r}?' if close else ''}"
                f" Its features are {', '.join(map(repr, self.names[:20]))}"
                + (", ..." if len(self.names) > 20 else ".")
            )
        return self.feature(name)

    def held(self, at: Mapping[Any, Any] | None, moving: Sequence[Feature]) -> dict[str, float]:
        """Check the values at which a user holds features."""
        found = {(f := self.find(name)).name: f.value(given) for name, given in (at or {}).items()}
        for name in found.keys() & {feature.name for feature in moving}:
            raise ValueError(f"{name!r} varies in this figure, so at= (--at) cannot hold it too.")
        return found

    def focus(self, at: Mapping[Any, Any] | None) -> None:
        """Where a user holds a category, attend to its rows: what is typical depends on it."""
        chosen = np.ones(len(self.codes), bool)
        for name, value in self.held(at, []).items():
            if (feature := self.feature(name)).levels is not None:
                chosen &= feature.values == value
        if chosen.any() and not chosen.all():
            self.among = chosen

    def holding(self, held: Mapping[str, float], moving: Sequence[Feature]) -> str:
        """Say where the features that do not vary are held."""
        shown = {feature.name for feature in moving}
        count = len(self.names) - len(shown)
        rest = [n for n in self.names[:20] if n not in shown and n not in held]
        named = [*held, *rest] if count <= _MOST_NAMED else list(held)
        parts = [
            f"{canvas.short(f.name, 28)} = "
            + canvas.short(f.text(held.get(f.name, f.typical(self.among))), 24)
            for f in map(self.feature, named)
        ]
        if count > len(named):
            parts.append(f"typical values of the {count - len(named):,} other features")
        return ", ".join(parts)

    def pieces(self, settings: Mapping[str, Any], count: int) -> Iterator[tuple[Ints, Rows]]:
        """As `encode`, in bounded memory. Each piece comes with its usable rows' positions."""
        width = max(self.rows.X.size // len(self.codes), len(self.classes), 1)
        size = max(_CELLS_PER_PIECE // width, 1)
        for start in range(0, count, size):
            places = np.arange(start, min(start + size, count))
            some = {name: v[places] if np.ndim(v) else v for name, v in settings.items()}
            rows = self.encode(some, len(places))
            if rows.usable is None or rows.usable.any():
                yield places if rows.usable is None else places[rows.usable], rows

    def named(self, X: Features) -> Any:
        """X as the estimator expects it: with column names, if it was fitted to a frame."""
        names = getattr(self.estimator, "feature_names_in_", None)
        if names is None or sparse.issparse(X):
            return X
        import polars as pl

        return pl.DataFrame(X, schema=list(names), orient="row")


@runtime_checkable
class Viewable(Protocol):
    """A fit that knows its own table, as a formula model does."""

    estimator: Any

    def _view(self, data: Any) -> View:
        """The fit with a labelled table, or with its training rows if `data` is None."""

    def summary(self) -> Summary: ...

    def evaluate(self, data: Any) -> Any:
        """A result with `metrics`."""

    def _readable_summary(self, data: Any) -> tuple[Summary, Mapping[str, str]]:
        """A logistic fit's summary in steps that suit its columns, and plain names for terms."""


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
        if len(self.names) <= _MOST_PROBED:
            return self.names
        members = sparse.csr_array((np.ones(count), (self.codes, np.arange(count))))
        sums, sizes = sparse.csr_array(members @ X), np.maximum(members.sum(axis=1), 1)
        centre = sums.sum(axis=0) ** 2 / count
        squares = X.power(2).sum(axis=0) if sparse.issparse(X) else np.einsum("ij,ij->j", X, X)
        between, total = (1 / sizes) @ sums.power(2) - centre, np.ravel(squares) - centre
        share = np.divide(between, total, out=np.zeros(len(total)), where=total > 0)
        return [self.names[place] for place in np.argsort(-share, kind="stable")[:_MOST_PROBED]]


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
