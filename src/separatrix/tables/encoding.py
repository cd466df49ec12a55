"""Columns into a matrix, by a recipe that is learned from some rows and applies to any."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from separatrix.errors import DataError
from separatrix.formatting.text import INTERCEPT
from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Features, Floats
from separatrix.tables.coding import Coding, Slot
from separatrix.tables.columns import Column
from separatrix.tables.expressions import evaluate, evaluate_numbers
from separatrix.tables.formula import Formula, Variable, categorical_columns, columns_of, expand
from separatrix.tables.notes import Notes
from separatrix.tables.values import (
    Block,
    Categories,
    Values,
    filled,
    finite_columns,
    is_missing,
    typical_value,
)

MAX_WIDTH = 20_000_001
_BLOCK_CELLS = 1 << 17
_RUN_COLUMNS = 16


class Term(NamedTuple):
    """A term of the formula, and the columns of the matrix that it owns."""

    label: str
    span: range
    #: The table's columns that it is computed from.
    sources: tuple[str, ...]
    #: Each variable's position in the formula, and whether it keeps its reference level.
    parts: tuple[tuple[int, bool], ...]


@dataclass(frozen=True)
class Design:
    """One row for each row of input. Rows that have a note hold nothing of use."""

    X: Features
    offset: Floats | None
    notes: Notes


@dataclass(frozen=True)
class Encoding:
    """The matrix has no column for the intercept, unless the formula has nothing else."""

    text: str
    #: The columns that "." stands for.
    dot: tuple[str, ...]
    #: The columns that predictors and offsets read.
    columns: tuple[Column, ...]
    #: One for each of the formula's variables.
    codings: tuple[Coding, ...] = ()
    #: For LIBSVM text: the first index, and one past the last.
    indices: tuple[int, int] | None = None

    @cached_property
    def formula(self) -> Formula:
        return expand(self.text, self.dot)

    def learn(self, inputs: Mapping[str, Values], weight: Floats | None, *, impute: bool) -> Self:
        """Learn fills, levels and polynomials from these rows alone."""
        formula = self.formula
        if any(column.kind == "pairs" for column in self.columns):
            pairs = inputs[self.columns[0].name]
            first = 0 if (pairs.indices == 0).any() else 1
            return replace(self, indices=(first, max(pairs.shape[1], first + 1)))
        predictors = set(formula.predictor_columns)
        labels = categorical_columns(formula.variables)
        columns = []
        for column in self.columns:
            values, fill = inputs[column.name], None
            if impute and column.name in predictors:
                if is_missing(values).all():
                    raise DataError(f"Column {column.name!r} has no values to fill its gaps from.")
                fill = typical_value(values, weight, is_label=column.name in labels)
            known = tuple(values.present()) if isinstance(values, Categories) else ()
            is_same = (fill, known) == (column.fill, column.spellings)
            columns.append(column if is_same else replace(column, fill=fill, spellings=known))
        inputs = {column.name: filled(inputs[column.name], column.fill) for column in columns}
        codings = tuple(Coding.learn(v, _values(v, inputs)) for v in formula.variables)
        return replace(self, columns=tuple(columns), codings=codings)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        if self.indices is not None:
            return (Term("features", range(self.indices[1] - self.indices[0]), ("features",), ()),)
        variables = self.formula.variables
        terms, start = [], 0
        for parts in _choose_contrasts(self.formula, [c.levels is not None for c in self.codings]):
            (v, is_full), *others = parts
            label, sources = variables[v].label, variables[v].columns
            width = self.codings[v].width(variables[v], is_full)
            for v, is_full in others:
                label += f":{variables[v].label}"
                sources = tuple(dict.fromkeys(sources + variables[v].columns))
                width *= self.codings[v].width(variables[v], is_full)
            stop = start + width
            if stop > MAX_WIDTH:
                raise DataError(
                    f"The term {label} takes the model past {MAX_WIDTH - 1:,} columns. "
                    "Remove it, or join some of its categories."
                )
            terms.append(Term(label, range(start, stop), sources, parts))
            start = stop
        return tuple(terms) or (Term(INTERCEPT, range(1), (), ()),)

    @property
    def width(self) -> int:
        return self.terms[-1].span.stop

    @property
    def needs_intercept(self) -> bool:
        """Whether the estimator should add an intercept of its own."""
        return self.formula.has_intercept and bool(self.formula.terms)

    @cached_property
    def names(self) -> list[str]:
        """Each matrix column's name, as R gives it."""
        if self.indices is not None:
            return [f"x{index}" for index in range(*self.indices)]
        variables = self.formula.variables
        names = []
        for term, is_plain in zip(self.terms, self._are_plain, strict=True):
            if is_plain:
                names.append(term.label)
                continue
            parts = [self.codings[v].names(variables[v], full) for v, full in reversed(term.parts)]
            names += [":".join(reversed(choice)) or INTERCEPT for choice in product(*parts)]
        return names

    @cached_property
    def _are_plain(self) -> list[bool]:
        """Whether each term is a column of numbers, as it stands in the table."""
        pairs = zip(self.formula.variables, self.codings, strict=True)
        is_plain = [coding.levels is None and variable.is_column for variable, coding in pairs]
        return [len(term.parts) == 1 and is_plain[term.parts[0][0]] for term in self.terms]

    @cached_property
    def _verbatim(self) -> list[str] | None:
        """The table's columns that make up the matrix, if nothing has to be done to any."""
        return self.names if all(self._are_plain) and not self.formula.offsets else None

    def measured(self, X: Features) -> Bools:
        """Which columns hold measurements, and not indicators of a category."""
        mask = np.zeros(self.width, bool)
        if self.indices is not None:
            mask[X.indices[(X.data != 1) & (X.data != 0)]] = True
        is_number = [coding.levels is None for coding in self.codings]
        mask[[j for t in self.terms for v, _ in t.parts if is_number[v] for j in t.span]] = True
        return mask

    def apply(self, inputs: Mapping[str, Values], notes: Notes) -> Design:
        if self.indices is not None:
            return Design(_between(inputs[self.columns[0].name], *self.indices), None, notes)

        finite = finite_columns(inputs)
        fills = {
            c.name: c.fill for c in self.columns if c.fill is not None and c.name not in finite
        }
        if fills:
            inputs = {**inputs, **{name: filled(inputs[name], fills[name]) for name in fills}}
        for column in self.columns:
            if column.name not in finite:
                notes.add(is_missing(inputs[column.name]), f"missing value in {column.name}")
        if isinstance(inputs, Block) and inputs.names == self._verbatim:
            return Design(inputs.array.T, None, notes)
        slots: list[Slot] = []
        with np.errstate(all="ignore"):
            coded = [
                coding.apply(variable, _values(variable, inputs), notes)
                for variable, coding in zip(self.formula.variables, self.codings, strict=True)
            ]
            for term, is_plain in zip(self.terms, self._are_plain, strict=True):
                if is_plain and term.label in finite:
                    slots.append((term.span.start, inputs[term.label]))
                    continue
                for column, value in self._slots(term, coded):
                    notes.add(~np.isfinite(value), f"no finite value for {term.label}")
                    slots.append((column, value))
            offsets = [evaluate_numbers(v.expression, inputs) for v in self.formula.offsets]
            offset = np.sum(offsets, axis=0) if offsets else None
        if offset is not None:
            notes.add(~np.isfinite(offset), "no finite value for the offset")
        is_sparse = self.width >= 40 and 4 * len(slots) <= self.width
        X = (_sparse if is_sparse else _dense)(slots, len(notes.noted), self.width)
        return Design(X, offset, notes)

    def _slots(self, term: Term, coded: Sequence[Any]) -> list[Slot]:
        """The row-wise Kronecker product of the variables, the first varying fastest."""
        slots: list[Slot] = [(term.span.start, None)]
        stride = 1
        for v, is_full in term.parts:
            slots = [
                (column + stride * step, factor if value is None else value * factor)
                for step, factor in self.codings[v].slots(coded[v], is_full)
                for column, value in slots
            ]
            stride *= self.codings[v].width(self.formula.variables[v], is_full)
        return [(c, np.float64(1) if value is None else value) for c, value in slots if stride]

    def check(self) -> None:
        """Raise ValueError unless the parts of an encoding from a file agree."""
        formula = self.formula
        kinds = {column.name: column.kind for column in self.columns}
        agrees = set(kinds) == set(columns_of([*formula.variables, *formula.offsets]))
        if self.indices is not None:
            first, stop = self.indices
            agrees &= kinds == {"features": "pairs"} and 0 <= first < stop <= MAX_WIDTH
        else:
            agrees &= "pairs" not in kinds.values()
            for variable, coding in zip(formula.variables, self.codings, strict=True):
                degree = 0 if variable.is_raw else variable.degree or 0
                agrees &= len(coding.centres) == degree == len(coding.norms) - bool(degree)
                agrees &= all(norm > 0 for norm in coding.norms) and coding.levels != ()
                is_text = kinds.get(variable.label) in ("text", "logical")
                agrees &= coding.levels is not None or not is_text
        for column in self.columns:
            agrees &= column.fill is None or isinstance(column.fill, str) == (column.kind == "text")
        if not agrees:
            raise ValueError("the encoding does not match the formula")


def _between(pairs: Any, first: int, stop: int) -> Any:
    """Those columns of a LIBSVM file's array, which may have too many or too few."""
    if pairs.shape[1] > stop or pairs.indices.min(initial=first) < first:
        pairs, first, stop = pairs[:, first:stop], 0, stop - first
    parts = pairs.data, pairs.indices - first, pairs.indptr
    return sparse.csr_array(parts, (pairs.shape[0], stop - first))


def _values(variable: Variable, inputs: Mapping[str, Values]) -> Values:
    return (evaluate if variable.degree is None else evaluate_numbers)(variable.expression, inputs)


def _choose_contrasts(
    formula: Formula, is_categorical: Sequence[bool]
) -> list[tuple[tuple[int, bool], ...]]:
    """R's rule: a category loses its reference level if an earlier term spans the rest of its own.

    Without an intercept, the first category of all keeps its reference level.
    """
    earlier: dict[int, list[frozenset[int]]] = defaultdict(list)
    lacks_constant = not formula.has_intercept
    has_interactions = any(len(term) > 1 for term in formula.terms[-1:])
    result = []
    for term in formula.terms:
        parts = []
        for v in term:
            is_full = False
            if is_categorical[v]:
                rest = frozenset(term) - {v}
                holders = min((earlier[other] for other in rest), key=len, default=[rest])
                is_full = lacks_constant or not any(rest <= holder for holder in holders)
                lacks_constant = False
            parts.append((v, is_full))
        result.append(tuple(parts))
        for v in term if has_interactions else ():
            earlier[v].append(frozenset(term))
    return result


def _by_blocks(fill: Callable[[slice], None], n_rows: int, width: int) -> None:
    """Writing a column touches every row, so work on as many rows as stay in the cache."""
    step = max(_BLOCK_CELLS // max(width, 1), 2048)
    pool.run(fill, (slice(start, start + step) for start in range(0, n_rows, step)))


def _part(each_or_all: Any, rows: slice) -> Any:
    return each_or_all[rows] if np.ndim(each_or_all) else each_or_all


def _dense(slots: Sequence[Slot], n_rows: int, width: int) -> Floats:
    X = np.zeros((n_rows, width))
    # Neighbouring columns of numbers are written together, which fills whole lines of the cache.
    runs: list[tuple[int, list[Floats]]] = []
    scattered = []
    for column, value in slots:
        if not (isinstance(column, int) and value.ndim):
            scattered.append((column, value))
        elif runs and column - runs[-1][0] == len(runs[-1][1]) < _RUN_COLUMNS:
            runs[-1][1].append(value)
        else:
            runs.append((column, [value]))

    def fill(rows: slice) -> None:
        block = X[rows]
        row_starts = np.arange(len(block)) * width
        for first, values in runs:
            block[:, first : first + len(values)] = np.array([value[rows] for value in values]).T
        for column, value in scattered:
            part = _part(value, rows).astype(np.float64, copy=False)
            block.ravel()[row_starts + _part(column, rows)] = part

    _by_blocks(fill, n_rows, width)
    return X


def _sparse(slots: Sequence[Slot], n_rows: int, width: int) -> Any:
    kind = np.int32 if n_rows * len(slots) < 2**31 else np.int64
    data = np.empty((n_rows, len(slots)))
    indices = np.empty(data.shape, kind)

    def fill(rows: slice) -> None:
        for position, slot in enumerate(slots):
            for whole, part in zip((indices, data), slot, strict=True):
                whole[rows, position] = _part(part, rows)

    _by_blocks(fill, *data.shape)
    starts = np.arange(n_rows + 1, dtype=kind) * len(slots)
    X = sparse.csr_array((data.ravel(), indices.ravel(), starts), shape=(n_rows, width))
    X.eliminate_zeros()
    X.sort_indices()
    return X
