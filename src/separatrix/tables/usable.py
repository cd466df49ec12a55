"""Which rows a fit can use: those that lack no value that it needs, and that have some weight."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.tables.account import counted, listing, quoted
from separatrix.tables.expressions import evaluate_numbers
from separatrix.tables.formula import Formula, columns_of
from separatrix.tables.options import option
from separatrix.tables.response import reject_bad_counts
from separatrix.tables.table import Places
from separatrix.tables.values import Truths, Values, finite_columns, gaps_in

MISSING_RULES = ("drop", "impute", "error")


@dataclass(frozen=True)
class UsableRows:
    inputs: dict[str, Values]
    weight: Floats | None
    #: Each one's position among all the rows.
    positions: Ints
    #: How many rows lack no needed value, whatever their weight.
    n_complete: int
    #: For each column whose gaps cost rows: how many it has, and the position of the first.
    missing: Counter[str]
    first_gaps: dict[str, int]
    #: How many gaps of each column are left to fill.
    filled: Counter[str]

    @classmethod
    def among(
        cls,
        inputs: Mapping[str, Values],
        is_read: Bools,
        formula: Formula,
        weights: Any,
        imputes: bool,
        places: Places,
    ) -> Self:
        """`weights` is None, the name of one of `inputs`, or a number for each row."""
        weight = _as_weights(weights, inputs, len(is_read))
        never_filled = columns_of([*formula.response, *formula.offsets])
        never_filled += [weights] if isinstance(weights, str) else []
        gaps = gaps_in(inputs, finite_columns(inputs))
        fatal = {name: gap for name, gap in gaps.items() if not imputes or name in never_filled}
        keep = is_read.copy()
        for gap in fatal.values():
            keep &= ~gap
        n_complete = int(np.count_nonzero(keep))
        keep &= _has_weight(formula, inputs, weight, keep, places)
        positions = np.flatnonzero(keep)
        if len(positions) < len(keep):
            inputs = {name: values[positions] for name, values in inputs.items()}
            weight = None if weight is None else weight[positions]
        return cls(
            dict(inputs),
            weight,
            positions,
            n_complete,
            Counter({name: int(gap.sum()) for name, gap in fatal.items()}),
            {name: int(gap.argmax()) for name, gap in fatal.items()},
            Counter({name: n for name, gap in gaps.items() if (n := int(gap[keep].sum()))}),
        )

    def require_some(self) -> None:
        if not self.n_complete:
            counts = listing(f"{quoted(name)} {n:,}" for name, n in self.missing.most_common())
            raise DataError(
                f"Every row has a missing value ({counts}). Remove such columns from the formula, "
                f"or use {option('missing', 'impute')}."
            )
        if not len(self.positions):
            raise DataError("Every row has a weight, or a number of trials, of zero.")


def reject_gaps(missing: Mapping[str, int], first_gaps: Mapping[str, int], place: Any) -> None:
    for name, row in first_gaps.items():
        raise DataError(
            f"Column {quoted(name)} has {counted(missing[name], 'missing value')}, the first in "
            f"{place(row)}. Fill them in, or use {option('missing', 'drop')} or "
            f"{option('missing', 'impute')}."
        )


def _as_weights(weights: Any, inputs: Mapping[str, Values], n_rows: int) -> Floats | None:
    if weights is None:
        return None
    values = inputs[weights] if isinstance(weights, str) else weights
    try:
        numbers = np.asarray(values.numbers if isinstance(values, Truths) else values, np.float64)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (n_rows,):
        raise DataError(
            f"weights must name a column of numbers, or give one for each of the {n_rows:,} rows."
        )
    return numbers


def _has_weight(
    formula: Formula,
    inputs: Mapping[str, Values],
    weight: Floats | None,
    keep: Bools,
    places: Places,
) -> Bools:
    """A row of no weight, or of no trials, is as good as absent."""
    counts = {}
    if len(formula.response) == 2:
        counts = {v.label: evaluate_numbers(v.expression, inputs) for v in formula.response}
    positive: Any = sum(counts.values()) > 0 if counts else np.ones(len(keep), bool)
    if weight is not None:
        counts["The weight"] = weight
        positive &= weight > 0
    reject_bad_counts({label: np.where(keep, count, 0) for label, count in counts.items()}, places)
    return positive
