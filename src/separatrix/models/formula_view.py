"""A formula model as figures see it: each axis is a column of the table, in its own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.inference.summaries import Summary
from separatrix.linalg.arrays import Floats, Ints
from separatrix.models import labelled, training
from separatrix.plots.canvas import class_name
from separatrix.plots.matrix_view import MatrixView
from separatrix.plots.view import Feature, Rows, View
from separatrix.tables.account import counted
from separatrix.tables.columns import ColumnReader
from separatrix.tables.encoding import Design, Encoding
from separatrix.tables.formula import columns_of
from separatrix.tables.grammar import Name
from separatrix.tables.notes import Notes
from separatrix.tables.options import ReadingOptions
from separatrix.tables.sources import open_table
from separatrix.tables.table import Batch
from separatrix.tables.values import Categories, Truths, Values, as_categories, filled

if TYPE_CHECKING:
    from separatrix.models.model import Model


@dataclass(frozen=True)
class Source:
    """A table with the options for reading it, to pass wherever figures take ``data``."""

    data: Any
    reading: ReadingOptions


@dataclass(frozen=True)
class Labelled:
    """Rows that the model can score, and whose outcome is known."""

    inputs: Mapping[str, Values]
    y: Any
    trials: Floats | None
    weight: Floats | None
    notes: Sequence[str] = ()


def view_of(model: "Model", data: Any) -> View:
    rows = _labelled(model, data if isinstance(data, Source) else Source(data, {}))
    design = model.encoding.apply(rows.inputs, Notes(len(rows.y)))
    shares = None if rows.trials is None else rows.y / rows.trials
    codes = rows.y if shares is None else (shares >= 0.5).astype(np.intp)
    view: View
    if model.encoding.indices is None:
        view = FormulaView(model, rows.inputs, design, codes)
    else:
        view = MatrixView(model.estimator, design.X, codes, model.encoding.names, ())
    view.classes, view.shares, view.notes = model.response.classes, shares, rows.notes
    view.response = model.response.label if shares is None else ""
    view.threshold = model.threshold
    # As "island: Dream", where R's name is "islandDream".
    names = {name: "{}: {}".format(*parts) for name, parts in levels_of(model.encoding).items()}
    view.column_names = [names.get(name, name) for name in model.encoding.names]
    y = training.estimator_labels(model.response)[rows.y] if shares is None else rows.y
    given = {"y": y, "sample_weight": rows.weight, "offset": design.offset, "trials": rows.trials}
    view.arguments = {name: value for name, value in given.items() if value is not None}
    return view


def _labelled(model: "Model", source: Source) -> Labelled:
    if source.data is None:
        own = labelled.own_rows(model, None).rows
        return Labelled(own.inputs, own.y, own.trials, own.weight)
    reading, columns = model._reading(source.reading), model.encoding.columns
    with open_table(source.data, reading) as table:
        weights = model.record.settings.weights
        weights = weights if weights in table.columns else None
        outcome = list(dict.fromkeys([c.name for c in model.response.columns]))
        outcome += [weights] if weights and weights not in outcome else []
        places = table.match(dict.fromkeys([*(column.name for column in columns), *outcome]))
        batch = table.read(list(dict.fromkeys(places.values())))
    reader, notes = ColumnReader(reading, table.notation, batch.places), Notes(len(batch.frame))
    inputs = {c.name: reader.read(c, batch.frame[places[c.name]], notes) for c in columns}
    design = model.encoding.apply(inputs, notes)
    known = Batch(pl.DataFrame([batch.frame[places[name]] for name in outcome]), batch.places)
    truth = labelled.read_truth(model, table, reading, known, outcome, weights, design)
    kept, n_lost = np.flatnonzero(~notes.noted), int(notes.noted.sum())
    if not len(kept):
        why = notes.text[0] if n_lost else "it has none"
        raise DataError(f"No row of {table.name} can be drawn: {why}.")
    y, trials, weight = (None if values is None else values[kept] for values in truth)
    said = [f"Left out: {counted(n_lost, 'row')} with missing or unknown values."] * bool(n_lost)
    return Labelled({name: v[kept] for name, v in inputs.items()}, y, trials, weight, said)


def readable_summary(model: "Model", summary: Summary, rows: View | None) -> Summary:
    """With classes named for a sentence and, given rows, odds ratios for steps that suit them."""
    if rows is not None:
        steps = _natural_steps(rows)
        steps = {term: steps[term] for term in summary.terms if term in steps}
        summary = summary.with_options(steps=steps | summary.steps)
    if summary.event is None or model.response.kind == "counts":
        return summary
    classes = [class_name(label, model.response.label) for label in summary.classes]
    return replace(summary, classes=classes, equations=classes[1:])


def _natural_steps(view: View) -> dict[str, float]:
    """A power of ten near each numeric column's spread: a ratio per gram or dollar is 1.000."""
    steps = {}
    for name in view.names[:1000]:
        if view.own_column(name) is not None:
            values = view.feature(name).values
            step = 10.0 ** np.floor(np.log10(1.2 * values.std() or 1))
            is_whole = np.array_equal(values, np.round(values))
            steps[name] = max(step, 1) if is_whole or (step >= 0.1 and np.ptp(values) > 2) else step
    return {name: float(step) for name, step in steps.items() if step != 1}


def levels_of(encoding: Encoding) -> dict[str, tuple[str, str, str]]:
    """The variable, level and reference level of each column that is a category's main effect."""
    found = {}
    for term in encoding.terms:
        if len(term.parts) == 1:
            place, is_full = term.parts[0]
            if (levels := encoding.codings[place].levels) is not None and not is_full:
                for column, level in zip(term.span, levels[1:], strict=True):
                    found[encoding.names[column]] = term.label, level, levels[0]
    return found


class FormulaView(View):
    def __init__(
        self, model: "Model", inputs: Mapping[str, Values], design: Design, codes: Ints
    ) -> None:
        self.estimator, self.codes, self.rows = (
            model.estimator,
            codes,
            Rows(design.X, design.offset),
        )
        self._model, self._encoding = model, model.encoding
        formula = self._encoding.formula
        self.names = columns_of([*formula.variables, *formula.offsets])
        self._columns = {column.name: column for column in self._encoding.columns}
        self._inputs = {name: filled(inputs[name], c.fill) for name, c in self._columns.items()}
        self._labels = {
            v.columns[0]
            for v in formula.variables
            if v.is_categorical and isinstance(v.expression, Name)
        }
        self._features: dict[str, Feature] = {}
        self._typical: dict[str, float] = {}
        #: For categories, a row that has each level.
        self._examples: dict[str, Ints] = {}

    def feature(self, name: str) -> Feature:
        if name not in self._features:
            values = self._inputs[name]
            if name in self._labels or isinstance(values, Categories | Truths):
                found = as_categories(values)
                present, self._examples[name], codes = np.unique(found.codes, True, True)
                levels = tuple(found.levels[code] for code in present)
                self._features[name] = Feature(name, codes.astype(np.float64), levels)
            else:
                self._features[name] = Feature(
                    name, values, None, self._columns[name].kind == "date"
                )
        return self._features[name]

    def _values(self, name: str, given: Any, count: int) -> Values:
        feature = self.feature(name)
        if given is None and name not in self._typical:
            self._typical[name] = feature.typical(self.among)
        numbers = np.full(count, self._typical[name] if given is None else given, np.float64)
        if feature.levels is None:
            return numbers
        return self._inputs[name][self._examples[name][numbers.astype(np.intp)]]

    def encode(self, settings: Mapping[str, Any], count: int) -> Rows:
        inputs = {name: self._values(name, settings.get(name), count) for name in self.names}
        design = self._encoding.apply(inputs, Notes(count))
        if not design.notes.noted.any():
            return Rows(design.X, design.offset)
        kept = np.flatnonzero(~design.notes.noted)
        offset = None if design.offset is None else design.offset[kept]
        return Rows(design.X[kept], offset, ~design.notes.noted)

    def own_column(self, name: str) -> int | None:
        terms = [term for term in self._encoding.terms if name in term.sources]
        is_alone = len(terms) == 1 and terms[0].label == name and len(terms[0].span) == 1
        return terms[0].span.start if is_alone and self.feature(name).levels is None else None

    def shortlist(self) -> Sequence[str]:
        predictors = self._encoding.formula.predictor_columns
        if len(predictors) <= len(super().shortlist()):
            return predictors
        matrix = MatrixView(None, self.rows.X, self.codes, self._encoding.names, self.classes)
        terms = {
            self._encoding.names[column]: term
            for term in self._encoding.terms
            for column in term.span
        }
        return list(dict.fromkeys(s for name in matrix.shortlist() for s in terms[name].sources))

    def read(self, new: Any, names: Sequence[str]) -> list[Floats]:
        if isinstance(new, Mapping):
            new = pl.DataFrame({k: v if np.ndim(v) else [v] for k, v in new.items()}, strict=False)
        elif isinstance(new, list | tuple | np.ndarray):
            points = np.asarray(new, np.float64)
            points = points.reshape(-1, 1) if len(names) == 1 else np.atleast_2d(points)
            if points.shape[1] != len(names):
                raise DataError(f"Give each new point's values of {list(names)}, or give a table.")
            return list(points.T)
        reading = self._model._reading({})
        with open_table(new, reading) as table:
            source = table.match(names)
            batch = table.read(list(source.values()))
        reader, notes = ColumnReader(reading, table.notation, batch.places), Notes(len(batch.frame))
        columns = [self._columns[name] for name in names]
        return [reader.read(c, batch.frame[source[c.name]], notes) for c in columns]
