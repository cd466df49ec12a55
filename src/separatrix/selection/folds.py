"""Which rows each fold holds out, and what a path receives of its fold."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.linalg.arrays import Features, Floats, Ints

if TYPE_CHECKING:
    from separatrix.estimators.svm_path import Origin

#: The rows to fit to, and the rows to hold out.
Cut = tuple[Ints, Ints]


@dataclass(frozen=True)
class HeldOut:
    """Rows that a fit has not seen, with their classes numbered as in `classes`."""

    X: Features
    observed: Ints
    weight: Floats | None
    offset: Floats | None
    rows: Ints
    #: The estimator's label for each class of the whole data. A fold may lack some.
    classes: np.ndarray


@dataclass(frozen=True)
class Split:
    """One fold, ready for ``estimator.fit(X, **arguments)``."""

    estimator: Any
    X: Features
    arguments: dict[str, Any]
    held_out: HeldOut
    #: Where the folds are all cut from one matrix.
    origin: "Origin | None" = None


class Fold(Protocol):
    """A picklable recipe for a `Split`. Only the folds being worked on take up memory."""

    @property
    def shape(self) -> tuple[int, int]:
        """How many rows there are to fit to, and about how many columns."""

    def load(self, estimator: Any) -> Split:
        """Learn whatever must be learned from the training rows. `estimator` may be changed."""


@dataclass(frozen=True)
class MatrixFold:
    X: Features
    classes: np.ndarray
    codes: Ints
    #: Those of `fit`'s arguments that have a value for each row.
    per_row: dict[str, np.ndarray]
    cut: Cut

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cut[0]), self.X.shape[1]

    def load(self, estimator: Any) -> Split:
        from separatrix.estimators.svm_path import Origin

        kept, out = self.cut
        X, X_out = self.X[kept], self.X[out]
        if getattr(estimator, "kernel", None) == "precomputed":
            X, X_out = X[:, kept], X_out[:, kept]
        arguments = {name: values[kept] for name, values in self.per_row.items()}
        arguments["y"] = self.classes[self.codes[kept]]
        weight, offset = (
            self.per_row[name][out] if name in self.per_row else None
            for name in ("sample_weight", "offset")
        )
        held_out = HeldOut(X_out, self.codes[out], weight, offset, out, self.classes)
        forget_absent_classes(estimator, self.classes, self.codes[kept])
        return Split(estimator, X, arguments, held_out, Origin(self.X, kept, out))


def forget_absent_classes(estimator: Any, classes: np.ndarray, codes: Ints) -> None:
    """A class weight for a class that this fold lacks would pass for a misspelling."""
    if isinstance(given := estimator.class_weight, Mapping):
        absent = np.delete(classes, np.unique(codes)).tolist()
        estimator.class_weight = {label: w for label, w in given.items() if label not in absent}


def stratified(codes: Ints, n_folds: int, seed: int, groups: Ints | None = None) -> list[Cut]:
    """Deal the rows out at random, with each class spread evenly and each group kept whole."""
    validation.check_integer("cv", n_folds, 2)
    n_units = len(codes) if groups is None else len(np.unique(groups))
    if n_folds > n_units:
        raise DataError(
            f"{n_folds} folds need as many {'rows' if groups is None else 'groups'}, and there are "
            f"only {n_units}. Use cv={max(n_units, 2)} (--cv {max(n_units, 2)}) or fewer."
        )
    random = np.random.default_rng(seed)
    if groups is not None:
        return labelled(_deal_groups(codes, groups, n_folds, random))
    order = np.argsort(random.random(len(codes)))
    # Narrow integers get a radix sort.
    order = order[np.argsort(codes[order].astype(np.min_scalar_type(codes.max())), kind="stable")]
    folds = np.empty(len(codes), np.intp)
    folds[order] = np.arange(len(codes)) % n_folds
    return labelled(folds)


def _deal_groups(codes: Ints, groups: Ints, n_folds: int, random: np.random.Generator) -> Ints:
    """From the largest down, each group joins the fold that has least of what it brings."""
    groups = np.unique(groups, return_inverse=True)[1]
    shares = np.zeros((groups.max() + 1, codes.max() + 1))
    np.add.at(shares, (groups, codes), 1 / np.bincount(codes)[codes])
    filled, folds = np.zeros((n_folds, shares.shape[1])), np.empty(len(shares), np.intp)
    order = np.lexsort((random.random(len(shares)), -shares.sum(axis=1)))
    for turn, group in enumerate(order):
        folds[group] = turn if turn < n_folds else np.argmin(filled @ shares[group])
        filled[folds[group]] += shares[group]
    return folds[groups]


def labelled(folds: np.ndarray) -> list[Cut]:
    """One cut for each distinct label."""
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def check_classes(
    cuts: Sequence[Cut], codes: Ints, weight: Floats | None, labels: Sequence[Any]
) -> None:
    """Refuse folds that leave one class to fit to, and warn of those that lose one of many."""
    counted = np.ones(len(codes)) if weight is None else weight > 0
    sizes = np.bincount(codes, counted, len(labels))
    lost: set[int] = set()
    for number, (kept, out) in enumerate(cuts, 1):
        if len(kept) == 0 or not counted[out].any():
            raise DataError(f"Fold {number} has no rows to fit to, or none to hold out.")
        is_kept = np.bincount(codes[kept], counted[kept], len(labels)) > 0
        absent = np.flatnonzero(~is_kept & (sizes > 0)).tolist()
        if absent and is_kept.sum() < 2:
            raise DataError(
                f"Fold {number} leaves only one class to fit to, because it takes away "
                f"{_described(absent, labels, sizes)}. Cross-validation needs each class in at "
                "least two folds: add rows, or choose other folds."
            )
        lost.update(absent)
    if lost:
        warnings.warn(
            f"Some folds have no training rows of {_described(sorted(lost), labels, sizes)}, so "
            "its held-out rows count as errors. Add rows of it, remove it, or join it to another.",
            stacklevel=3,
        )


def _described(classes: Sequence[int], labels: Sequence[Any], sizes: np.ndarray) -> str:
    return ", ".join(
        f"class {labels[k]!r} ({sizes[k]:,.0f} row{'s' * bool(sizes[k] != 1)})" for k in classes[:8]
    )
