"""What a figure needs of a fit: its rows by named feature, and its answer at made-up rows.

An estimator with a matrix is a `MatrixView`. A formula model supplies its own `View` through
`Viewable`, so that an axis is a column of the table whatever terms are made from it.
"""

import datetime
import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.inference.summaries import Summary
from separatrix.linalg.arrays import Bools, Features, Floats, Ints
from separatrix.plots import canvas

_CELLS_PER_PIECE = 1 << 22
MOST_PROBED = 40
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
        return self.names[:MOST_PROBED]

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
        """The `Metrics` of a labelled table, or of the training rows."""

    def _readable_summary(self, data: Any) -> tuple[Summary, Mapping[str, str]]:
        """A logistic fit's summary in steps that suit its columns, and plain names for terms."""
