"""Average marginal effects of a table's columns, followed through every term that uses them.

Changing age changes age, I(age^2) and age:sex together. So each column is changed in the table,
and the rows are encoded again. A column that is only its own main effect needs none of that.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators.logistic_input import as_offset
from separatrix.inference import marginal
from separatrix.inference.likelihood import score_shift, softmax
from separatrix.inference.sample import Sample, limit_signs
from separatrix.linalg.arrays import Floats
from separatrix.linalg.storage import as_matrix
from separatrix.tables.dataset import Dataset
from separatrix.tables.encoding import Design, Encoding
from separatrix.tables.formula import columns_of
from separatrix.tables.grammar import Name
from separatrix.tables.notes import Notes
from separatrix.tables.values import Categories, Truths, Values, as_categories, filled

#: The step of a central difference, in standard deviations of the column.
_STEP = 1e-5


@dataclass(frozen=True)
class ColumnEffects:
    sample: Sample
    encoding: Encoding
    rows: Dataset

    def __iter__(self) -> Iterator[tuple[tuple[str, str], Floats]]:
        """Each effect, with its column and the change in that column."""
        for name in self.encoding.formula.predictor_columns:
            for change, effect in self._as_main_effect(name) or self._by_encoding(name):
                yield (name, change), effect

    @cached_property
    def _inputs(self) -> dict[str, Values]:
        return {c.name: filled(self.rows.inputs[c.name], c.fill) for c in self.encoding.columns}

    @cached_property
    def _of_matrix(self) -> tuple[list[str], list[Floats]]:
        return marginal.of_columns(self.sample, (np.array(t.span) for t in self.encoding.terms))

    def _as_main_effect(self, name: str) -> list[tuple[str, Floats]] | None:
        formula = self.encoding.formula
        term, *others = (term for term in self.encoding.terms if name in term.sources)
        (place, is_full), *partners = term.parts
        variable, levels = formula.variables[place], self.encoding.codings[place].levels
        is_plain = isinstance(variable.expression, Name) and variable.degree is None
        if others or partners or is_full or not is_plain or name in columns_of(formula.offsets):
            return None
        span = slice(term.span.start, term.span.stop)
        changes, found = self._of_matrix[0][span], self._of_matrix[1][span]
        if levels is not None:
            changes = [f"{levels[0]} to {level}" for level in levels[1:]]
        return list(zip(changes, found, strict=True))

    def _by_encoding(self, name: str) -> list[tuple[str, Floats]]:
        values, encoding = self._inputs[name], self.encoding
        uses = [
            (variable, coding.levels)
            for variable, coding in zip(encoding.formula.variables, encoding.codings, strict=True)
            if name in variable.columns
        ]
        own = [levels for v, levels in uses if levels and isinstance(v.expression, Name)]
        if own or isinstance(values, Categories | Truths) or np.isin(values, (0, 1)).all():
            categories = as_categories(values)
            first, *rest = own[0] if own else categories.present()

            def everyone(level: str) -> Values:
                row = np.argmax(categories.codes == categories.levels.index(level))
                return values[np.full(len(categories.codes), row)]

            return [
                (f"{first} to {level}", self._change(name, everyone(first), everyone(level)))
                for level in rest
            ]
        if not any(levels for _, levels in uses):
            is_transformed = not all(isinstance(v.expression, Name) for v, _ in uses)
            slope = self._slope(name, _STEP, is_transformed)
            check = self._slope(name, 2 * _STEP, is_transformed) if is_transformed else slope
            if np.abs(check - slope).max() <= 1e-3 * np.abs(slope).max():
                return [("slope", slope)]
        # A step such as I(age > 40) has no slope that means anything.
        return [("+1", self._change(name, values, values + 1))]

    def _slope(self, name: str, fraction: float, is_transformed: bool) -> Floats:
        values = self._inputs[name]
        step = fraction * (values.std() or 1.0)
        if is_transformed and values.min() > 0:  # Stay well inside the domain of a logarithm.
            step = np.minimum(step, 100 * fraction * values)
        low, high = values - step, values + step
        return self._change(name, low, high, high - low)

    def _change(self, name: str, before: Values, after: Values, per: Floats | float = 1) -> Floats:
        """The mean change in probability. NaN if it rests on a term with no finite estimate."""
        low, high = (
            self.encoding.apply(self._inputs | {name: values}, Notes(len(self.rows.y)))
            for values in (before, after)
        )
        unknown = np.flatnonzero(~np.isfinite(self.sample.coefficients[:, 1:]).all(axis=0))
        is_lost = (low.notes.noted | high.notes.noted).any()
        if is_lost or abs(high.X[:, unknown] - low.X[:, unknown]).sum():
            return np.full((len(self.sample.probability), 1 + len(self.sample.estimate)), np.nan)
        return self._mean_probability(high, per) - self._mean_probability(low, per)

    def _mean_probability(self, encoded: Design, per: Floats | float) -> Floats:
        sample, count = self.sample, len(self.rows.y)
        if len(sample.rows) != count:
            raise DataError("A class has a weight of zero. Remove its rows and fit again.")
        design = sample.basis.design(as_matrix(encoded.X))
        offset = as_offset(encoded.offset, count, len(sample.estimator.coef_))
        shift = score_shift(offset, limit_signs(sample.estimator, encoded.X))
        scores = design.scores(sample.estimate.reshape(-1, sample.basis.size))
        return marginal.mean_probability(design, softmax(scores, shift)[0], sample.share / per)
