"""A table's rows in folds. Each fold learns its own fills, levels, scaling and gamma."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from separatrix.errors import DataError
from separatrix.estimators.groups import group_codes
from separatrix.linalg.arrays import Floats, Ints
from separatrix.models import training
from separatrix.selection import folds
from separatrix.selection.folds import Cut, HeldOut, Split
from separatrix.tables.dataset import Dataset

DEFAULT_FOLDS = 10
_MOST_NAMED_FOLDS = 1000


@dataclass(frozen=True)
class TableFold:
    rows: Dataset
    cut: Cut

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cut[0]), len(self.rows.inputs)

    def load(self, estimator: Any) -> Split:
        kept, out = (self.rows.take(part) for part in self.cut)
        encoding = kept.learn()
        design, new = kept.encode_all(encoding), out.encode(encoding)
        estimator, arguments = training.configured(estimator, kept, encoding, design)
        # A row of a category that these training rows lack cannot be scored, as in `predict`.
        scored = np.flatnonzero(~new.notes.noted)
        if len(scored) == 0:
            raise DataError(
                f"No row of one fold can be scored by a fit to the others ({new.notes.text[0]}). "
                "Take the column that marks the folds or groups out of the formula."
            )
        entries, observed, weight = outcomes(out.y, out.trials, out.weight, scored)
        offset = None if new.offset is None else new.offset[entries]
        classes = training.estimator_labels(self.rows.response)
        if kept.trials is None:
            folds.forget_absent_classes(estimator, classes, kept.y)
        held_out = HeldOut(new.X[entries], observed, weight, offset, self.cut[1][entries], classes)
        return Split(estimator, design.X, arguments, held_out)


def outcomes(
    y: Any, trials: Floats | None, weight: Floats | None, rows: Ints
) -> tuple[Ints, Ints, Floats]:
    """Each outcome's row, class and weight. A row of counts has failures and successes."""
    weight = np.ones(len(rows)) if weight is None else weight[rows]
    if trials is None:
        return rows, y[rows], weight
    both = np.concatenate([weight * (trials - y)[rows], weight * y[rows]])
    return np.tile(rows, 2)[both > 0], np.repeat([0, 1], len(rows))[both > 0], both[both > 0]


def columns(cv: Any, groups: Any) -> dict[str, Any]:
    """The columns that `prepare` should read to mark folds and groups."""
    roles = {"folds": cv, "groups": groups}
    return {role: name for role, name in roles.items() if isinstance(name, str)}


def resolve(rows: Dataset, cv: Any, groups: Any) -> tuple[Dataset, Any]:
    """Give the rows their groups, and return `cv` as `cuts` takes it. Columns are read already."""

    def labels(name: str, given: Any) -> Ints:
        if (given := np.asarray(given, object)).shape != (rows.account.n_rows,):
            count = "a number of folds, a splitter, " * (name == "cv")
            raise DataError(
                f"{name} must be {count}a column's name or a label for each of the "
                f"{rows.account.n_rows:,} rows, not {str(given)[:40]}."
            )
        codes = group_codes(f"{name} label", given, rows.positions)
        distinct = given[rows.positions[np.unique(codes, return_index=True)[1]]]
        try:  # Sorted, so that the folds are the same as if the labels were a column.
            return np.argsort(np.argsort(distinct))[codes]
        except TypeError:
            raise DataError(f"{name} mixes kinds. Use only numbers or only names.") from None

    if not (groups is None or isinstance(groups, str)):
        rows = replace(rows, groups=labels("groups", groups))
    if isinstance(cv, str):
        return rows, rows.folds
    is_ready = cv is None or isinstance(cv, Integral) or hasattr(cv, "split")
    return rows, cv if is_ready else labels("cv", cv)


def most_folds_with_both_classes(rows: Dataset) -> int:
    """With two classes, how many rows or groups the rarer has. Otherwise, the number of rows."""
    if rows.trials is not None or len(rows.response.classes) > 2:
        return len(rows.y)
    units = np.arange(len(rows.y)) if rows.groups is None else rows.groups
    return min(len(np.unique(units[rows.y == k])) for k in (0, 1))


def cuts(rows: Dataset, cv: Any, seed: int, default: int = DEFAULT_FOLDS) -> list[Cut]:
    """`cv` is a number of folds, a splitter, or a fold for each row."""
    classes = rows.y if rows.trials is None else (2 * rows.y > rows.trials).astype(np.intp)
    if cv is None:
        cv = max(2, min(default, len(rows.y if rows.groups is None else np.unique(rows.groups))))
    if isinstance(cv, np.ndarray):
        if not 2 <= (count := len(np.unique(cv))) <= _MOST_NAMED_FOLDS:
            raise DataError(
                f"cv names {count:,} folds, and it takes from 2 to {_MOST_NAMED_FOLDS:,}. "
                "To keep groups of rows together, give their column as groups= (--groups)."
            )
        found = folds.labelled(cv)
    elif isinstance(cv, Integral):
        found = folds.stratified(classes, int(cv), seed, rows.groups)
    else:
        found = list(cv.split(np.empty((len(classes), 0)), classes, rows.groups))
    for kept, out in found if rows.groups is not None else ():
        if np.isin(rows.groups[out], rows.groups[kept]).any():  # type: ignore[index]
            raise DataError("These folds split a group. Give cv as a number, or leave out groups.")
    if rows.trials is None:
        folds.check_classes(found, classes, None, rows.response.classes)
    return found


@contextmanager
def quiet_folds() -> Iterator[None]:
    """Drop warnings about one fold's coefficients, and say what bears on the scores only once."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    first = {warning.category: warning for warning in reversed(caught)}
    for category in (ConvergenceWarning, FitFailedWarning):
        if category in first:
            message = str(first[category].message).removeprefix("In cross-validation: ")
            warnings.warn(f"In cross-validation: {message}", category, stacklevel=3)
