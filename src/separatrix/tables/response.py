"""The left side of a formula: its classes, and which of them is the event."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.linalg.arrays import Ints
from separatrix.tables.account import listing, quoted
from separatrix.tables.coding import ordered_levels
from separatrix.tables.columns import Column
from separatrix.tables.formula import Variable
from separatrix.tables.values import (
    OBVIOUS_EVENTS,
    Categories,
    Truths,
    Values,
    as_categories,
    find_level,
    level_text,
)

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Response:
    label: str
    kind: Literal["text", "number", "logical", "counts"]
    #: In the order of the estimator's classes 0, 1, ... Of two, the second is the event.
    classes: tuple[str, ...]
    #: The table's columns that it is computed from.
    columns: tuple[Column, ...]
    #: How the event was chosen: "named", "obvious" or "last". None with many classes.
    event_rule: str | None = None
    #: The classes that were joined to stand against the event, where there were several.
    others: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls, variable: Variable, values: Values, columns: tuple[Column, ...], event: object
    ) -> Self:
        label, categories = variable.label, as_categories(values)
        kinds: dict[type, Any] = {Categories: "text", Truths: "logical"}
        kind = kinds.get(type(values), "number")
        levels = ordered_levels(variable, categories)
        if len(levels) < 2:
            raise DataError(
                f"The response {label} has only one class in the rows used: {quoted(levels[0])}. "
                "A classifier needs rows from at least two. If an empty cell means the other "
                "class, write its label there."
            )
        n_rows = len(categories.codes)
        is_continuous = kind == "number" and len(levels) > 2 and (values != np.floor(values)).any()
        is_crowded = len(levels) > min(MAX_CLASSES, max(20, n_rows / 5))
        if (is_continuous or is_crowded) and not variable.is_categorical:
            raise DataError(
                f"The response {label} has {len(levels):,} different values, such as "
                f"{listing(levels, 3)}, so it does not look like classes. Compare it with a value, "
                f"as in I({label} > 10); give counts as cbind(successes, failures); or write "
                f"C({label}) if these are classes."
            )
        if kind == "text" and all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", s) for s in levels):
            kind = "number"  # Declared categories of whole numbers.
        if event is None and len(levels) > 2:
            return cls(label, kind, tuple(levels), columns)

        chosen, rule = levels[-1], "last"
        obvious = [level for level in levels if level.casefold() in OBVIOUS_EVENTS]
        if event is not None:
            named = find_level(event, levels)
            if named is None:
                raise DataError(
                    f"The event {quoted(level_text(event))} is not a class of {label}. "
                    f"Its classes are {listing(map(quoted, levels))}."
                )
            chosen, rule = named, "named"
        elif variable.reference is None and (len(obvious) == 1 or chosen == "1"):
            chosen, rule = (obvious or ["1"])[0], "obvious"
        others = tuple(level for level in levels if level != chosen)
        if len(others) > 1:
            return cls(label, "text", (f"not {chosen}", chosen), columns, rule, others)
        return cls(label, kind, (others[0], chosen), columns, rule)

    def codes(self, values: Values) -> Ints:
        """Each row's class, or -1 where it is missing or new."""
        if not self.others:
            return as_categories(values).codes_in(self.classes)
        lookup = np.array([1, *[0] * len(self.others), -1])
        return lookup[as_categories(values).codes_in([self.classes[1], *self.others])]

    @cached_property
    def labels(self) -> pl.Series:
        """The classes in the data's own type."""
        text = pl.Series(self.classes, dtype=pl.String)
        if self.kind == "logical":
            return text == "TRUE"
        if self.kind != "number":
            return text
        whole = text.cast(pl.Int64, strict=False)
        return text.cast(pl.Float64) if whole.has_nulls() else whole

    @property
    def event(self) -> Any:
        return self.labels[1] if len(self.classes) == 2 else None


def reject_bad_counts(counts: Mapping[str, np.ndarray], place: Any) -> None:
    for label, values in counts.items():
        is_bad = ~np.isfinite(values) | (values < 0)
        if is_bad.any():
            row = int(np.argmax(is_bad))
            raise DataError(
                f"{label} is {values[row]:g} in {place(row)}, but weights and counts must be "
                "finite and not negative. Correct that row."
            )
