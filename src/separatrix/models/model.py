"""A fitted formula model."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from separatrix.errors import DataError
from separatrix.estimators.logistic import LogisticRegression
from separatrix.formatting.table import Table
from separatrix.inference.analysis import lr_test
from separatrix.inference.summaries import Summary
from separatrix.linalg.cluster import is_dask
from separatrix.models import overlap, scoring
from separatrix.models.display import fit_facts, fit_text
from separatrix.models.evaluation_methods import EvaluationMethods
from separatrix.models.formula_inference import FormulaInference
from separatrix.models.inference_methods import InferenceMethods
from separatrix.models.plot_methods import PlotMethods
from separatrix.models.record import Record
from separatrix.tables import frames, pieces, streaming, writing
from separatrix.tables.account import DataAccount
from separatrix.tables.dataset import Dataset, encode_batches, prepare
from separatrix.tables.encoding import Design, Encoding
from separatrix.tables.options import Reading, ReadingOptions
from separatrix.tables.response import Response
from separatrix.tables.sources import open_table, path_of, pinned


@dataclass(frozen=True)
class _Training:
    """The table of a fit made in this process. It is never saved or pickled."""

    data: Any
    reading: Reading
    rows: Dataset


class Model(PlotMethods, EvaluationMethods, InferenceMethods):
    """What `logistic`, `svm` and `load` return. Print it for an account of the fit.

    Attributes
    ----------
    estimator : LogisticRegression, SVC or BudgetSVC
        Fitted to the encoded columns, which ``encoding.names`` lists.
    encoding : Encoding
        How a table's columns become those of the estimator.
    response : Response
    record : Record
        The account of the data, the training confusion table, and any warnings.
    """

    def __init__(
        self,
        estimator: Any,
        encoding: Encoding,
        response: Response,
        record: Record,
        summary: Summary | None = None,
    ):
        self.estimator, self.encoding = estimator, encoding
        self.response, self.record = response, record
        self._summary = summary
        self._training: _Training | None = None
        #: The training file, which no output may replace.
        self._source: Path | None = None

    def _remember(self, data: Any, reading: Reading, rows: Dataset, design: Design) -> None:
        path = path_of(data)
        self._source = path and path.absolute()
        is_borrowed = path is None and not isinstance(rows, streaming.SpreadDataset)
        self._training = _Training(pinned(data), reading, rows.detached() if is_borrowed else rows)
        if self.kind == "logistic":
            self._summary = FormulaInference(self, self._training, design).summary()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_training": None, "_source": None}

    @property
    def kind(self) -> str:
        """Either "logistic" or "svm"."""
        return "logistic" if isinstance(self.estimator, LogisticRegression) else "svm"

    @property
    def formula(self) -> str:
        return self.encoding.text

    @property
    def classes(self) -> list[Any]:
        """The labels, in the estimator's order. Of two, the second is the event."""
        return self.response.labels.to_list()

    @property
    def event(self) -> Any:
        """The class that probabilities and positive scores are for. None with many classes."""
        return self.response.event

    @property
    def account(self) -> DataAccount:
        """The rows and columns that were used and left out."""
        return self.record.data

    def predict(
        self, data: Any, *, keep: str | Sequence[str] = (), **reading: Unpack[ReadingOptions]
    ) -> Any:
        """Score a table, matching its columns by name.

        Parameters
        ----------
        data : path or frame
        keep : str or sequence of str
            Columns of `data` to carry into the result.
        **reading
            As in `logistic`.

        Returns
        -------
        frame
            pandas or lazy Dask, on the same index, if `data` is; otherwise polars. One row for each
            of `data`: "prediction", "probability" (of the event) or "score", and "note". Many
            classes have a probability or score each. A row that cannot be scored has only a note.
        """
        if is_dask(data):
            score = partial(_predict_partition, copy.copy(self), keep, reading)
            return data.map_partitions(score, meta=score(data._meta_nonempty).iloc[:0])
        scored = pl.concat(self.predict_batches(data, keep=keep, **reading))
        return frames.like(data, scored, n_kept=scored.columns.index("prediction"))

    def predict_batches(
        self, data: Any, *, keep: str | Sequence[str] = (), **reading: Unpack[ReadingOptions]
    ) -> Iterator[pl.DataFrame]:
        """As `predict`, but yield polars frames, so that memory does not grow with the table."""
        keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        for name in set(keep).intersection(scoring.output_names(self.estimator, self.response)):
            raise DataError(f"Cannot keep {name!r}: the result has such a column. Rename yours.")
        options = self._reading(reading)
        with open_table(data, options) as table:
            for kept, design in encode_batches(table, options, self.encoding, keep):
                scores = scoring.score(self.estimator, self.response, design, self.record.cut)
                yield pl.DataFrame([*kept.frame, *scores])

    def summary(
        self,
        data: Any = None,
        *,
        level: float = 0.95,
        intervals: str = "wald",
        errors: str | None = None,
        clusters: Any = None,
        steps: Mapping[str, float] | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Summary:
        """Estimates, intervals, odds ratios and measures of fit, for a logistic model.

        Parameters
        ----------
        data : path or frame, optional
            The training table. A loaded model needs it for all but Wald intervals.
        level, intervals, errors, steps
            As in `separatrix.summary`.
        clusters : str or array, optional
            A column of the table, or a value for each of its rows.
        """
        if self._summary is not None and (intervals, errors) == ("wald", None) and clusters is None:
            return self._summary.with_options(level=level, steps=steps)
        return self.inference(data, **reading).summary(
            level=level, intervals=intervals, errors=errors, clusters=clusters, steps=steps
        )

    def inference(self, data: Any = None, **reading: Unpack[ReadingOptions]) -> FormulaInference:
        """Tests for terms, influence, VIF and more. A loaded model needs its training `data`."""
        return FormulaInference(self, self._rows(data, reading))

    def lr_test(self, *others: "Model", data: Any = None) -> Table:
        """Likelihood-ratio tests between this model and others that nest with it."""
        return lr_test(*(model.inference(data) for model in (self, *others)))

    def to_dict(self) -> dict[str, Any]:
        """The account of the fit as valid JSON. A logistic model's has its summary's keys too."""
        return fit_facts.to_dict(self, self._summary)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `separatrix.load` reads."""
        from separatrix.models import files

        files.save(self, writing.check_model_destination(path, [self._source]))

    def __repr__(self) -> str:
        return fit_text.text(self, self._summary)

    def _reading(self, given: ReadingOptions) -> Reading:
        settings = self.record.settings
        options: Any = {"na_values": settings.na_values, "letter_case": settings.letter_case}
        return Reading.of(options | dict(given))

    def _rows(self, data: Any, reading: ReadingOptions) -> _Training:
        if self.kind != "logistic":
            raise ValueError(
                "An SVM has no likelihood, so it has no standard errors or tests. "
                "Print the model for its account, or call to_dict()."
            )
        if data is None and self._training is not None:
            return self._training
        settings = self.record.settings
        if data is None:
            raise DataError(
                "This needs the training rows, which a saved model does not hold. "
                "Give the training table as data= (--data)."
            )
        if settings.weights == "":
            raise DataError("This model's weights were not a column, so they are gone. Fit again.")
        options = self._reading(reading)
        event = self.response.classes[1] if self.response.event_rule == "named" else None
        with open_table(data, options) as table:
            choices: Any = {
                "event": event,
                "weights": settings.weights,
                "missing": settings.missing,
            }
            rows: Dataset
            if pieces.is_better_spread(data, table):
                rows = streaming.prepare(
                    self.formula, data, table, options, known=self.encoding, **choices
                )
            else:
                rows = prepare(self.formula, table, options, dot=self.encoding.dot, **choices)
        overlap.require_training_table(self, rows)
        return _Training(data, options, rows)


def _predict_partition(model: Model, keep: Any, reading: ReadingOptions, rows: Any) -> Any:
    """The types must not depend on whether this partition happens to have a row with a note."""
    scored = model.predict(rows, keep=keep, **reading)
    labels = model.response.labels.dtype
    kind = {pl.Boolean: "boolean", pl.Int64: "Int64", pl.Float64: "float64"}.get(type(labels))
    return scored.astype({"prediction": kind or "string", "note": "string"})
