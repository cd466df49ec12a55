"""Inference in a formula's own terms: its table's columns and rows, not the matrix made of them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from separatrix.estimators.probability import critical_value
from separatrix.formatting.table import Table
from separatrix.formatting.text import INTERCEPT
from separatrix.inference.analysis import Inference
from separatrix.inference.covariance import Covariance
from separatrix.inference.intervals import intervals_table, predicted_intervals
from separatrix.linalg import pool
from separatrix.models import training
from separatrix.models.formula_effects import ColumnEffects
from separatrix.tables.dataset import encode_batches, read_groups
from separatrix.tables.encoding import Design
from separatrix.tables.options import ReadingOptions
from separatrix.tables.sources import open_table

if TYPE_CHECKING:
    from separatrix.models.model import Model, _Training


class FormulaInference(Inference):
    """What `Model.inference` returns. `clusters` may name a column of the table."""

    def __init__(self, model: "Model", known: "_Training", design: Design | None = None) -> None:
        rows, encoding = known.rows, model.encoding
        design = design or rows.encode_all(encoding)
        super().__init__(
            training.numbered(model.estimator, model.response),
            design.X,
            **training.row_arguments(rows, design),
            names=encoding.names,
            terms={term.label: term.span for term in encoding.terms},
            classes=rows.response.classes,
            title="" if encoding.indices else encoding.text,
            n_rows=rows.account.n_rows,
        )
        self._model, self._known = model, known

    def _covariance(self, errors: str | None, clusters: Any) -> Covariance:
        if clusters is not None:
            self.sample.require_rows("A clustered error")
            known = self._known
            clusters = read_groups(clusters, known.data, known.reading, known.rows)
        return super()._covariance(errors, clusters)

    def _droppable_terms(self) -> list[str]:
        terms = {term.label: {v for v, _ in term.parts} for term in self._model.encoding.terms}
        joint = [variables for variables in terms.values() if len(variables) > 1]
        return [
            label
            for label, variables in terms.items()
            if label != INTERCEPT and not any(variables < other for other in joint)
        ]

    def _effects(self) -> Iterable[tuple[tuple[str, str], Any]]:
        if self._model.encoding.indices is not None:
            return super()._effects()
        return ColumnEffects(self.sample, self._model.encoding, self._known.rows)

    def influence(self) -> Table:
        table = super().influence()
        table.columns["row"] = self._known.rows.positions[table["row"]]
        return table

    def predict_intervals(  # type: ignore[override]
        self,
        new: Any,
        *,
        level: float = 0.95,
        errors: str | None = None,
        clusters: Any = None,
        **reading: Unpack[ReadingOptions],
    ) -> Table:
        """As `Model.predict_intervals`, with robust errors if they are asked for."""
        self._require_unpenalised("Intervals for probabilities")
        with self._threads():
            covariance = self._covariance(errors, clusters)
        return table_intervals(self._model, new, covariance, level, reading)


def table_intervals(
    model: "Model", new: Any, covariance: Covariance, level: float, reading: ReadingOptions
) -> Table:
    """Intervals for the probabilities of every row of a table, with a note where there is none."""
    classes, options = model.response.classes, model._reading(reading)
    shown = classes[1:] if len(classes) == 2 else classes
    names = "probability", "ci_low", "ci_high", "log_odds", "std_error"
    critical_value(level)
    numbers, notes = [], []
    with open_table(new, options) as table, pool.threads(model.estimator.n_jobs):
        for _, design in encode_batches(table, options, model.encoding):
            usable = np.flatnonzero(~design.notes.noted)
            batch = np.full((len(names), len(design.notes.noted), len(shown)), np.nan)
            if len(usable):
                offset = None if design.offset is None else design.offset[usable]
                found = predicted_intervals(
                    model.estimator, design.X[usable], offset, covariance, classes, level
                )
                batch[:, usable] = [found[name].reshape(-1, len(shown)) for name in names]
            numbers.append(batch.reshape(len(names), -1))
            notes += design.notes.text.to_list()
    columns = dict(zip(names, np.hstack(numbers), strict=True))
    columns["note"] = np.array(notes, object).repeat(len(shown))
    return intervals_table(columns, classes, level)
