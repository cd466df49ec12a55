"""From a formula and a table to the rows that a fit uses, with an account of all the rest."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.tables import doubts, screening
from separatrix.tables.account import DataAccount, Remark, counted, listing, quoted
from separatrix.tables.columns import Column, ColumnReader
from separatrix.tables.encoding import Design, Encoding
from separatrix.tables.expressions import evaluate, evaluate_numbers, reject_absent_labels
from separatrix.tables.formula import Formula, columns_of, expand
from separatrix.tables.frames import reject_other_order
from separatrix.tables.notes import Notes
from separatrix.tables.options import Reading, option, require_choice
from separatrix.tables.response import Response, reject_bad_counts
from separatrix.tables.sources import is_stream, open_table
from separatrix.tables.table import Batch, Places, Table
from separatrix.tables.values import Categories, Truths, Values, as_categories, is_missing


@dataclass(frozen=True)
class Dataset:
    """Cleaned rows. Nothing has been learned from them but each column's kind and the classes."""

    inputs: Mapping[str, Values]
    #: Each row's class, or with `trials` its number of successes.
    y: Any
    trials: Floats | None
    weight: Floats | None
    #: Each row's position in the table.
    positions: Ints
    places: Places
    response: Response
    #: An encoding that has yet to learn.
    recipe: Encoding
    imputes: bool
    account: DataAccount
    #: Rows of one group stay in one fold.
    groups: Ints | None = None
    #: Each row's fold, if a column gave them. Some of the rows are cut into folds afresh.
    folds: Ints | None = None

    def take(self, rows: Ints | Bools) -> Self:
        """Some of the rows, such as a fold's."""
        return replace(
            self,
            inputs={name: values[rows] for name, values in self.inputs.items()},
            y=self.y[rows],
            trials=None if self.trials is None else self.trials[rows],
            weight=None if self.weight is None else self.weight[rows],
            positions=self.positions[rows],
            groups=None if self.groups is None else self.groups[rows],
            folds=None,
        )

    def learn(self) -> Encoding:
        return self.recipe.learn(self.inputs, self.weight, impute=self.imputes)

    def encode(self, encoding: Encoding) -> Design:
        return encoding.apply(self.inputs, Notes(len(self.y)))

    def encode_all(self, encoding: Encoding) -> Design:
        """As `encode`, but a row that cannot be encoded is an error."""
        design = self.encode(encoding)
        for row in np.flatnonzero(design.notes.noted)[:1]:
            raise DataError(
                f"Cannot use {self.places(self.positions[row])}: {design.notes.text[int(row)]}. "
                "Correct or remove that row, or change the formula."
            )
        return design


def prepare(
    text: str | None,
    table: Table,
    reading: Reading,
    *,
    event: object = None,
    weights: Any = None,
    missing: str = "drop",
    dot: Sequence[str] | None = None,
    folds: str | None = None,
    groups: str | None = None,
    census: Callable[..., screening.Counts | None] = lambda *_: None,
) -> Dataset:
    """Read the columns that the formula needs, and keep the rows that can be used.

    `dot` gives the columns that "." stands for, where an earlier fit has settled them. It passes
    by the columns that mark `folds` and `groups`. If `table` is a sample, `census` has the counts
    of the whole.
    """
    require_choice("missing", missing, ("drop", "impute", "error"))
    text = _choose_formula(text, table)
    named = expand(text)
    weight_column = [weights] if isinstance(weights, str) else []
    source = table.match([*named.mentioned, *weight_column])
    candidates = _dot_candidates(text, named, table, source, weight_column) if dot is None else dot
    roles = {"folds": folds, "groups": groups}
    markers = {role: table.match([name])[name] for role, name in roles.items() if name is not None}
    if dot is None:
        candidates = [name for name in candidates if source.get(name, name) not in markers.values()]
    source |= table.match(name for name in candidates if name not in source)
    explicit = columns_of([*named.response, *named.variables, *named.offsets]) + weight_column
    wanted = list(dict.fromkeys([*explicit, *candidates]))
    batch = table.read(list(dict.fromkeys([*map(source.__getitem__, wanted), *markers.values()])))
    marks = {role: batch.frame[name] for role, name in markers.items()}
    n_rows, places = batch.frame.height, batch.places
    if n_rows == 0:
        raise DataError(f"{table.name} has no rows of data. Check what produced it.")

    reader = ColumnReader(reading, table.notation, places, list(table.remarks))
    labels = set(columns_of(v for v in (*named.response, *named.variables) if v.is_categorical))
    columns, inputs, left_out = {}, {}, []
    optional = set(wanted).difference(explicit)
    for name in wanted:
        raw = batch.frame[source[name]].alias(name)
        column, values = reader.infer(raw, as_labels=name in labels)
        whole = census(source[name], column, values, False)
        if name in optional and (
            reason := screening.reason_to_leave_out(name, values, column.kind, whole)
        ):
            left_out.append(reason)
            continue
        if isinstance(values, Categories):
            values = reader.settle_spellings(name, values, whole)
            column = replace(column, spellings=values.levels)
        columns[name], inputs[name] = column, values
    del batch, raw
    screening.reject_row_of_sums(inputs, places)

    weight = as_weights(weights, inputs, n_rows)
    required = {*columns_of([*named.response, *named.offsets]), *weight_column}
    gaps = {name: gap for name, values in inputs.items() if (gap := is_missing(values)).any()}
    fatal = {name: gap for name, gap in gaps.items() if missing != "impute" or name in required}
    keep = _complete_rows(fatal, n_rows, places, missing)
    n_complete = int(keep.sum())
    keep &= has_weight(named, inputs, weight, keep, places)
    if not keep.any():
        raise DataError("Every row has a weight, or a number of trials, of zero.")
    positions = np.flatnonzero(keep)
    if len(positions) < n_rows:
        inputs = {name: values[positions] for name, values in inputs.items()}

    for name in [name for name in inputs if name in optional]:
        if screening.has_one_category(inputs[name]):
            left_out.append(Remark(name, "constant", "the same in every row used"))
            del inputs[name]
    recipe = _recipe(text, [name for name in candidates if name in inputs], columns, left_out)

    def place(row: int) -> str:
        return places(positions[row])

    _check_variables(recipe.formula, inputs, place)
    outcome = named.response[0]
    if event is None and len(named.response) == 1 and not outcome.is_categorical:
        classes = as_categories(evaluate(outcome.expression, inputs))
        whole = None
        if (name := outcome.label) in inputs and len(classes.levels) > 2:
            whole = census(source[name], columns[name], inputs[name], True)
        doubts.reject_stray_label(name, classes, place, whole.by_label if whole else None)
    response, y, trials = _outcome(recipe.formula, inputs, columns, event)
    account = DataAccount(
        table.name,
        n_rows,
        len(positions),
        n_missing=n_rows - n_complete,
        n_weightless=n_complete - len(positions),
        missing={name: int(gap.sum()) for name, gap in fatal.items()},
        filled={name: n for name, gap in gaps.items() if (n := int(gap[keep].sum()))},
        left_out=tuple(left_out),
        remarks=tuple(r for r in reader.remarks if r.column is None or r.column in inputs),
    )
    weight = None if weight is None else weight[positions]
    imputes = missing == "impute"
    rows = Dataset(inputs, y, trials, weight, positions, places, response, recipe, imputes, account)
    codes: Any = {role: _group_codes(raw, reader, rows) for role, raw in marks.items()}
    return replace(rows, **codes)


def _choose_formula(text: str | None, table: Table) -> str:
    if table.formula is not None:
        if text is not None and "".join(text.split()) not in ("y~.", "label~.", "label~features"):
            raise DataError(f"{table.name} is LIBSVM text, which takes no formula. Leave it out.")
        return table.formula
    if not isinstance(text, str):
        raise DataError(
            "A table needs a formula, such as 'y ~ .', where y is the column to predict. "
            f"The columns are {listing(map(quoted, table.columns), 20)}."
        )
    return text


def _dot_candidates(
    text: str, named: Formula, table: Table, source: Mapping[str, str], weights: Sequence[str]
) -> list[str]:
    """The columns that "." reaches, less those that have another role or that "-" removes."""
    if not named.has_dot:
        return []
    categorical = [variable for variable in named.variables if variable.is_categorical]
    taken = {*columns_of([*named.response, *named.offsets, *categorical]), *weights}
    as_written = {column: name for name, column in source.items()}
    others = [name for c in table.columns if (name := as_written.get(c, c)) not in taken]
    reached = set(expand(text, others).predictor_columns)
    return [name for name in others if name in reached]


def as_weights(weights: Any, inputs: Mapping[str, Values], n_rows: int) -> Floats | None:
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


def missing_values(name: str, count: int, first: str) -> DataError:
    return DataError(
        f"Column {quoted(name)} has {counted(count, 'missing value')}, the first in {first}. Fill "
        f"them in, or use {option('missing', 'drop')} or {option('missing', 'impute')}."
    )


def _complete_rows(gaps: Mapping[str, Bools], n_rows: int, places: Places, missing: str) -> Bools:
    keep = np.ones(n_rows, bool)
    for name, gap in gaps.items():
        if missing == "error":
            raise missing_values(name, gap.sum(), places(int(np.argmax(gap))))
        keep &= ~gap
    if not keep.any():
        worst = sorted(gaps, key=lambda name: -gaps[name].sum())
        counts = listing(f"{quoted(name)} {gaps[name].sum():,}" for name in worst)
        raise DataError(
            f"Every row has a missing value ({counts}). Remove such columns from the formula, "
            f"or use {option('missing', 'impute')}."
        )
    return keep


def has_weight(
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


def _recipe(
    text: str, dot: Sequence[str], columns: Mapping[str, Column], left_out: Sequence[Remark]
) -> Encoding:
    formula = expand(text, dot)
    if not formula.terms and (formula.has_dot or not formula.has_intercept):
        reasons = listing(f"{quoted(remark.column)} is {remark.text}" for remark in left_out)
        why = f" '.' left columns out: {reasons}. Name one to bring it in." if left_out else ""
        raise DataError(f"The formula has no predictors.{why}")
    for variable in formula.variables:
        if variable.expression == formula.response[0].expression:
            raise DataError(f"{variable.label} is the response, so it cannot be a predictor too.")
    needed = columns_of([*formula.variables, *formula.offsets])
    return Encoding(text, tuple(dot), tuple(columns[name] for name in needed))


def _check_variables(
    formula: Formula, inputs: Mapping[str, Values], place: Callable[[int], str]
) -> None:
    for variable in (*formula.response, *formula.variables, *formula.offsets):
        reject_absent_labels(variable.expression, inputs)
        values = evaluate(variable.expression, inputs)
        if variable.label not in inputs and not isinstance(values, Categories):
            is_bad = ~np.isfinite(values.numbers if isinstance(values, Truths) else values)
            for name in variable.columns:
                is_bad &= ~is_missing(inputs[name])
            if is_bad.any():
                raise DataError(
                    f"{variable.label} has no finite value in {place(int(np.argmax(is_bad)))}, as "
                    "with the log of 0 or a division by 0. Remove that row, or change the formula."
                )
        values = as_categories(values) if variable.is_categorical else values
        if screening.has_one_category(values) and variable in formula.variables:
            raise DataError(
                f"{variable.label} is the same in every row used. Remove it from the formula."
            )


def _outcome(
    formula: Formula, inputs: Mapping[str, Values], columns: Mapping[str, Column], event: object
) -> tuple[Response, Any, Floats | None]:
    sources = tuple(columns[name] for name in columns_of(formula.response))
    if len(formula.response) == 1:
        values = evaluate(formula.response[0].expression, inputs)
        response = Response.learn(formula.response[0], values, sources, event)
        return response, response.codes(values), None
    if event is not None:
        raise DataError("With cbind(successes, failures), the event is the first count.")
    successes, failures = (evaluate_numbers(v.expression, inputs) for v in formula.response)
    label = f"cbind({', '.join(variable.label for variable in formula.response)})"
    response = Response(label, "counts", ("failure", "success"), sources, "obvious")
    return response, successes, successes + failures


def encode_batches(
    table: Table, reading: Reading, encoding: Encoding, keep: Sequence[str] = ()
) -> Iterator[tuple[Batch, Design]]:
    """Encode new rows a batch at a time. Each batch holds just the columns in `keep`."""
    source = table.match(dict.fromkeys([*(column.name for column in encoding.columns), *keep]))
    for remark in table.remarks:
        warnings.warn(f"{remark.column or table.name}: {remark.text}", stacklevel=2)
    reader = ColumnReader(reading, table.notation, Places())
    for batch in table.batches(list(dict.fromkeys(source.values()))):
        reader.places = batch.places
        notes = Notes(batch.frame.height)
        inputs = {
            c.name: reader.read(c, batch.frame[source[c.name]], notes) for c in encoding.columns
        }
        kept = pl.DataFrame([batch.frame[source[name]] for name in keep])
        yield Batch(kept, batch.places), encoding.apply(inputs, notes)


def read_groups(groups: Any, data: Any, reading: Reading, rows: Dataset) -> Any:
    """The group of each of `rows`, from a column of their table or a value for each of its rows."""
    if not isinstance(groups, str):
        is_whole = np.shape(groups) == (rows.account.n_rows,)
        reject_other_order(data, groups)
        return np.asarray(groups)[rows.positions] if is_whole else groups
    if is_stream(data):
        raise DataError(
            f"Column {quoted(groups)} needs a second reading of the table, and a stream can be "
            "read only once. Give the table as a file."
        )
    with open_table(data, reading) as table:
        raw = table.read(list(table.match([groups]).values())).frame.to_series()
    if len(raw) != rows.account.n_rows:
        raise DataError(f"{table.name} has changed since the fit. Fit again.")
    return _group_codes(raw, ColumnReader(reading, table.notation, rows.places), rows)


def _group_codes(raw: pl.Series, reader: ColumnReader, rows: Dataset) -> Ints:
    codes = as_categories(reader.infer(raw, as_labels=True)[1]).codes[rows.positions]
    for row in rows.positions[codes < 0][:1]:
        raise DataError(
            f"Column {quoted(raw.name)} has no value in {rows.places(row)}. Fill it in."
        )
    return codes
