"""From a formula and a table to the rows that a fit uses, with an account of all the rest."""

import copy
import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.tables import doubts, screening
from separatrix.tables.account import DataAccount, Remark, listing, quoted
from separatrix.tables.columns import Column, ColumnReader
from separatrix.tables.encoding import Design, Encoding
from separatrix.tables.expressions import evaluate, evaluate_numbers, reject_absent_labels
from separatrix.tables.formula import Formula, categorical_columns, columns_of, expand
from separatrix.tables.frames import reject_other_order
from separatrix.tables.notes import Notes
from separatrix.tables.options import Reading, require_choice
from separatrix.tables.recognition import ColumnRecogniser
from separatrix.tables.response import Response
from separatrix.tables.sources import is_stream, open_table
from separatrix.tables.table import Batch, Places, Table, each_column
from separatrix.tables.usable import MISSING_RULES, UsableRows, reject_gaps
from separatrix.tables.values import Categories, Truths, Values, as_categories, is_missing

_Census = Callable[..., screening.Counts | None]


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

    def detached(self) -> Self:
        """With no number left in the memory of a frame, which its owner may go on to change."""

        def own(name: str) -> Values:
            values = self.inputs[name]
            is_view = isinstance(values, np.ndarray) and not values.flags.owndata
            return values.copy() if is_view else values

        inputs = dict(zip(self.inputs, each_column(own, self.inputs, len(self.y)), strict=True))
        y, trials, weight = map(copy.copy, (self.y, self.trials, self.weight))
        return replace(self, inputs=inputs, y=y, trials=trials, weight=weight)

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
    census: _Census | None = None,
) -> Dataset:
    """Read the columns that the formula needs, and keep the rows that can be used.

    `dot` gives the columns that "." stands for, where an earlier fit has settled them. It passes
    by the columns that mark `folds` and `groups`. If `table` is a sample, `census` has the counts
    of the whole.
    """
    require_choice("missing", missing, MISSING_RULES)
    text = _choose_formula(text, table)
    named = expand(text)
    weight_column = [weights] if isinstance(weights, str) else []
    source = table.match([*named.mentioned, *weight_column])
    roles = {"folds": folds, "groups": groups}
    markers = {role: table.match([name])[name] for role, name in roles.items() if name is not None}
    if dot is None:
        dot = _dot_candidates(text, named, table, source, weight_column, markers.values())
    source |= table.match(name for name in dot if name not in source)
    explicit = columns_of([*named.response, *named.variables, *named.offsets]) + weight_column
    source = {name: source[name] for name in [*explicit, *dot]}
    optional = source.keys() - explicit

    batch = table.read(list(dict.fromkeys([*source.values(), *markers.values()])))
    n_rows, places = batch.frame.height, batch.places
    if n_rows == 0:
        raise DataError(f"{table.name} has no rows of data. Check what produced it.")
    reader = ColumnRecogniser(reading, table.notation, places, remarks=list(table.remarks))
    labels = categorical_columns([*named.response, *named.variables])
    columns, inputs, left_out = _read_columns(batch, source, reader, labels, optional, census)
    marks = {role: batch.frame[name] for role, name in markers.items()}
    del batch
    screening.reject_row_of_sums(inputs, places)

    imputes = missing == "impute"
    used = UsableRows.among(inputs, np.ones(n_rows, bool), named, weights, imputes, places)
    if missing == "error":
        reject_gaps(used.missing, used.first_gaps, places)
    used.require_some()
    inputs, positions = used.inputs, used.positions
    for name in [name for name in inputs if name in optional]:
        if screening.has_one_category(inputs[name]):
            left_out.append(Remark(name, "constant", "the same in every row used"))
            del inputs[name]
    recipe = _recipe(text, [name for name in dot if name in inputs], columns, left_out)

    def place(row: int) -> str:
        return places(positions[row])

    _check_variables(recipe.formula, inputs, place)
    outcome = named.response[0]
    if event is None and len(named.response) == 1 and not outcome.is_categorical:
        classes = as_categories(evaluate(outcome.expression, inputs))
        whole = None
        if (name := outcome.label) in inputs and len(classes.levels) > 2 and census:
            whole = census(source[name], columns[name], inputs[name], True)
        doubts.reject_stray_label(name, classes, place, whole.by_label if whole else None)
    response, y, trials = _outcome(recipe.formula, inputs, columns, event)
    account = DataAccount(
        table.name,
        n_rows,
        len(positions),
        n_missing=n_rows - used.n_complete,
        n_weightless=used.n_complete - len(positions),
        missing=dict(used.missing),
        filled=dict(used.filled),
        left_out=tuple(left_out),
        remarks=tuple(r for r in reader.remarks if r.column is None or r.column in inputs),
    )
    rows = Dataset(
        inputs, y, trials, used.weight, positions, places, response, recipe, imputes, account
    )
    codes: Any = {role: _group_codes(raw, reader, rows) for role, raw in marks.items()}
    return replace(rows, **codes)


def _read_columns(
    batch: Batch,
    source: Mapping[str, str],
    reader: ColumnRecogniser,
    labels: Container[str],
    optional: Container[str],
    census: _Census | None,
) -> tuple[dict[str, Column], dict[str, Values], list[Remark]]:
    """What each column is and holds, and why any of the `optional` ones are left out."""

    def read(name: str) -> Remark | tuple[Column, Values, list[Remark]]:
        remarks: list[Remark] = []
        values: Values
        if name in plain:
            column, values = plain[name], block[name]
        else:
            raw, own = batch.frame[source[name]].alias(name), replace(reader, remarks=remarks)
            is_words = name in optional and not census and own.glance(raw) == "text"
            if is_words and (reason := screening.reason_to_leave_out_words(name, raw)):
                return reason
            column, values = own.infer(raw, as_labels=name in labels)
        whole = census(source[name], column, values, False) if census else None
        if name in optional and (
            reason := screening.reason_to_leave_out(name, values, column.kind, whole)
        ):
            return reason
        if isinstance(values, Categories):
            values = own.settle_spellings(name, values, whole)
            column = replace(column, spellings=values.levels)
        return column, values, remarks

    unlabelled = {name: column for name, column in source.items() if name not in labels}
    plain, block = reader.infer_plain(batch.frame, unlabelled)
    settled = set(screening.above_suspicion(block))
    rest = [name for name in source if census or name not in settled]
    outcomes = dict(zip(rest, each_column(read, rest, batch.frame.height), strict=True))
    columns, inputs, left_out = {}, {}, []
    for name in source:
        if (found := outcomes.get(name)) is None:
            columns[name], inputs[name] = plain[name], block[name]
        elif isinstance(found, Remark):
            left_out.append(found)
        else:
            columns[name], inputs[name], remarks = found
            reader.remarks += remarks
    return columns, inputs, left_out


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
    text: str,
    named: Formula,
    table: Table,
    source: Mapping[str, str],
    weights: Sequence[str],
    markers: Container[str],
) -> list[str]:
    """The columns that "." reaches, less those that have another role or that "-" removes."""
    if not named.has_dot:
        return []
    taken = {*columns_of([*named.response, *named.offsets]), *weights}
    taken |= categorical_columns(named.variables)
    as_written = {column: name for name, column in source.items()}
    others = [name for c in table.columns if (name := as_written.get(c, c)) not in taken]
    reached = set(expand(text, others).predictor_columns)
    return [name for name in others if name in reached and source.get(name, name) not in markers]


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
        if variable.is_column and isinstance(inputs[variable.label], np.ndarray):
            continue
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
        inputs, notes = reader.read_all(encoding.columns, batch.frame, source)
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
    return _group_codes(raw, ColumnRecogniser(reading, table.notation, rows.places), rows)


def _group_codes(raw: pl.Series, reader: ColumnRecogniser, rows: Dataset) -> Ints:
    codes = as_categories(reader.infer(raw, as_labels=True)[1]).codes[rows.positions]
    for row in rows.positions[codes < 0][:1]:
        raise DataError(
            f"Column {quoted(raw.name)} has no value in {rows.places(row)}. Fill it in."
        )
    return codes
