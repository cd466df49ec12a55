"""Rows whose outcomes are known: a model's own, or those of a table that it is given."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg.arrays import Floats
from separatrix.models import folding
from separatrix.tables.account import listing, quoted
from separatrix.tables.dataset import Dataset, prepare, read_groups
from separatrix.tables.encoding import Design
from separatrix.tables.expressions import evaluate as evaluate_expression
from separatrix.tables.expressions import evaluate_numbers
from separatrix.tables.options import Reading
from separatrix.tables.pieces import require_room
from separatrix.tables.recognition import ColumnRecogniser
from separatrix.tables.response import reject_bad_counts
from separatrix.tables.sources import open_table
from separatrix.tables.streaming import SpreadDataset
from separatrix.tables.table import Batch, Table
from separatrix.tables.values import as_categories, find_level, is_missing

if TYPE_CHECKING:
    from separatrix.models.model import Model


def own_rows(model: "Model", weights: Any) -> Any:
    if model._training is None:
        raise DataError(
            "This needs rows, which a saved model does not hold. Give a table as data= (--data)."
        )
    if isinstance(model._training.rows, SpreadDataset):
        raise DataError(
            "This needs rows in memory, and the model's own were streamed or on a cluster. "
            "Give a table that fits, such as a sample of them, as data= (--data)."
        )
    if weights is not None:
        raise ValueError("weights are for the rows of a table, so give that table as data too.")
    return model._training


def rows_to_refit(
    model: "Model", data: Any, reading: Reading, cv: Any, groups: Any, weights: Any = None
) -> tuple[Dataset, Any]:
    """The rows on which to repeat the model's procedure, with `cv` as `folding.cuts` takes it."""
    if data is None:
        own = own_rows(model, weights)
        named = folding.columns(cv, groups).items()
        marks = {role: read_groups(name, own.data, own.reading, own.rows) for role, name in named}
        return folding.resolve(replace(own.rows, **marks), cv, groups)
    settings, response = model.record.settings, model.response
    for name, given, saved in (
        ("weights", weights, settings.weights),
        ("groups", groups, settings.groups),
    ):
        if given is None and saved == "":
            raise DataError(f"This model's {name} were not a column. Give them again as {name}=.")
    groups = settings.groups if groups is None else groups
    with open_table(data, reading) as table:
        require_room(data, table)
        rows = prepare(
            model.formula,
            table,
            reading,
            event=response.classes[1] if response.event_rule and not _is_counts(model) else None,
            weights=settings.weights if weights is None else weights,
            missing=settings.missing,
            dot=model.encoding.dot,
            **folding.columns(cv, groups),
        )
        if (
            tuple(find_level(c, response.classes) for c in rows.response.classes)
            != response.classes
        ):
            raise DataError(
                f"{table.name} has the classes {listing(map(quoted, rows.response.classes))}, and "
                f"the model has {listing(map(quoted, response.classes))}. Fit a model to it."
            )
    return folding.resolve(rows, cv, groups)


def _is_counts(model: "Model") -> bool:
    return model.response.kind == "counts"


def read_truth(
    model: "Model",
    table: Table,
    reading: Reading,
    batch: Batch,
    names: list[str],
    weights: Any,
    design: Design,
) -> tuple[Any, Floats | None, Floats | None]:
    """Each row's class or successes, trials and weight. Rows that lack them get a note."""
    notes, response = design.notes, model.response
    reader = ColumnRecogniser(reading, table.notation, batch.places)
    raw = dict(zip(names, batch.frame, strict=True))
    inputs = {c.name: reader.read(c, raw[c.name], notes) for c in response.columns}
    for name, values in inputs.items():
        notes.add(is_missing(values), f"missing value in {name}")
    sides = [variable.expression for variable in model.encoding.formula.response]
    amounts: dict[str, Any] = {}
    y: Any
    if _is_counts(model):
        y, failures = (evaluate_numbers(side, inputs) for side in sides)
        amounts, trials = {"A count": np.minimum(y, failures)}, y + failures
        notes.add(trials == 0, "no weight")
    else:
        values = evaluate_expression(sides[0], inputs)
        y, trials = response.codes(values), None
        labels = as_categories(values)
        for code in np.unique(labels.codes[(y < 0) & (labels.codes >= 0)])[:20]:
            notes.add(labels.codes == code, f"unknown class {quoted(labels.levels[code])}")
        notes.add(y < 0, "unknown class")

    if weights is not None:
        if isinstance(weights, str):
            weights = reader.infer(raw[weights], as_labels=False)[1]
        if (
            not isinstance(weights, np.ndarray)
            or weights.dtype.kind not in "fiu"
            or (len(weights) != len(y))
        ):
            raise DataError("weights must name a column of numbers, or give one for each row.")
        amounts["The weight"] = weights = weights.astype(np.float64)
        notes.add(np.isnan(weights), "missing weight")
        notes.add(weights == 0, "no weight")
    reject_bad_counts({k: np.where(notes.noted, 0, v) for k, v in amounts.items()}, batch.places)
    return y, trials, weights
