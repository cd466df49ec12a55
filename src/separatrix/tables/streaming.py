"""`prepare`, for a table that is not in memory.

How to read the table is decided by `prepare` itself, from a digest of its rows and a census of
all of them. Each piece is then encoded where it lives. Rows that this cannot encode, such as those
of a rare category, join the digest, and `prepare` either learns from them or says what is wrong.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg.arrays import Bools, Ints
from separatrix.linalg.spread import Spread, add, each, kept, only, total
from separatrix.linalg.spread_matrix import Extent, SpreadFeatures, needs_memory
from separatrix.tables import dataset, relearning
from separatrix.tables.account import quoted
from separatrix.tables.cells import Notation
from separatrix.tables.census import Census
from separatrix.tables.columns import Column, ColumnReader
from separatrix.tables.dataset import Dataset
from separatrix.tables.digest import Digest
from separatrix.tables.doubts import TEXT_MARKERS
from separatrix.tables.encoding import Design, Encoding
from separatrix.tables.expressions import evaluate, evaluate_numbers
from separatrix.tables.notes import Notes
from separatrix.tables.options import Reading, require_choice
from separatrix.tables.pieces import pieces_of
from separatrix.tables.response import Response
from separatrix.tables.table import Batch, Places, Table, reject_totals_row
from separatrix.tables.usable import MISSING_RULES, UsableRows, reject_gaps
from separatrix.tables.values import Values, as_categories


@dataclass(frozen=True, kw_only=True)
class SpreadDataset(Dataset):
    """Already encoded. `y`, `trials`, `weight` and the design are spread; `inputs` is empty."""

    encoding: Encoding
    design: Design

    def take(self, rows: Ints | Bools) -> Any:
        needs_memory("Cross-validation")

    def learn(self) -> Encoding:
        return self.encoding

    def encode(self, encoding: Encoding) -> Design:
        return self.design

    encode_all = encode


class _Tally(NamedTuple):
    extents: list[Extent]
    n_complete: int
    #: How many values each column lacks, in all rows and in those that are used.
    missing: Counter[str]
    filled: Counter[str]
    #: The first row for each reason that one could not be encoded.
    strangers: dict[str, int]
    first_gaps: dict[str, int]


class _Block(NamedTuple):
    X: Any
    offset: Any
    y: Any
    trials: Any
    weight: Any
    tally: _Tally


def prepare(
    text: str | None,
    data: Any,
    table: Table,
    reading: Reading,
    *,
    event: object = None,
    weights: Any = None,
    missing: str = "drop",
    known: Encoding | None = None,
) -> SpreadDataset:
    """`known` is the encoding of an earlier fit to the same table."""
    require_choice("missing", missing, MISSING_RULES)
    if not (weights is None or isinstance(weights, str)):
        raise DataError(f"{table.name} is not held in memory, so weights must name a column of it.")
    stand_in = _StandIn(**vars(table), data=data, reading=reading)
    options: Any = {"event": event, "weights": weights, "missing": missing.replace("error", "drop")}
    options["dot"] = None if known is None else known.dot
    census = Census(stand_in.digests, reading, table.notation)
    while True:
        stand_in.remarks = list(table.remarks)
        try:
            rows = dataset.prepare(text, stand_in, reading, census=census, **options)
        except DataError:
            if census.take():  # The fault may be the sample's alone.
                continue
            raise
        if census.take():
            continue
        digest = stand_in.digests[0]
        encoding = known or rows.learn()
        rows.encode_all(encoding)
        columns, source = _to_read(rows.response, encoding, weights, table, digest)
        reader = reading, table.notation
        plan = _Plan(encoding, rows.response, columns, source, *reader, weights, rows.imputes)
        if known is None and len(digest.positions) < digest.n_rows:
            used = each(plan.used, digest.pieces)
            encoding = relearning.with_polynomials(relearning.with_fills(encoding, used), used)
            plan = replace(plan, encoding=encoding)
        blocks = kept(each(plan.encode, digest.pieces, digest.first))
        tally = total(attrgetter("tally"), blocks, join=(add, add, add, add, _earliest, _earliest))
        tally = _Tally(*tally)
        if not tally.strangers:
            break
        del blocks
        new = np.setdiff1d(list(tally.strangers.values()), digest.positions)
        if not len(new):
            reason, row = min(tally.strangers.items(), key=lambda item: item[1])
            raise DataError(
                f"Cannot use {digest.place(row)}: {reason}. Correct or remove that row."
            )
        digest.add(new)

    if missing == "error":
        reject_gaps(tally.missing, tally.first_gaps, digest.place)
    return _spread(rows, encoding, blocks, tally, digest)


@dataclass(kw_only=True)
class _StandIn(Table):
    """To `prepare` it is the table, but it gives only the digest."""

    data: Any
    reading: Reading
    digests: list[Digest] = field(default_factory=list)

    def read(self, columns: Sequence[str]) -> Batch:
        if not self.digests:
            self.digests.append(Digest(pieces_of(self.data, self, self.reading, columns), columns))
        batch = self.digests[0].batch()
        reject_totals_row(batch)
        return batch


def _to_read(
    response: Response, encoding: Encoding, weights: str | None, table: Table, digest: Digest
) -> tuple[dict[str, Column], dict[str, str]]:
    """How to read each column, and what the table calls it."""
    columns = {} if weights is None else {weights: Column(weights, "number")}
    columns |= {column.name: column for column in (*response.columns, *encoding.columns)}
    source = replace(table, remarks=[]).match(columns)
    for name, column in columns.items():
        if column.kind == "text":  # Only `prepare` may decide that a first "NA" means missing.
            undecided = digest.lacks(source[name], TEXT_MARKERS)
            columns[name] = replace(column, spellings=(*column.spellings, *undecided))
    return columns, source


def _earliest(some: dict[str, int], later: dict[str, int]) -> dict[str, int]:
    return some | {key: row for key, row in later.items() if key not in some}


@dataclass(frozen=True)
class _Plan:
    """All that a piece needs in order to become a block."""

    encoding: Encoding
    response: Response
    columns: Mapping[str, Column]
    source: Mapping[str, str]
    reading: Reading
    notation: Notation
    weights: str | None
    imputes: bool

    def used(self, piece: Batch) -> tuple[Mapping[str, Values], Any]:
        """The columns and weights of the rows that a fit uses."""
        used = self._usable(piece)[0]
        return used.inputs, used.weight

    def _usable(self, piece: Batch) -> tuple[UsableRows, Notes]:
        """Also returns why any rows could not be read."""
        reader = ColumnReader(self.reading, self.notation, piece.places)
        # One piece's dates must not be read in another order than the rest.
        reader.date_formats = {name: column.date_format for name, column in self.columns.items()}
        inputs, unread = reader.read_all(self.columns.values(), piece.frame, self.source)
        rules = self.encoding.formula, self.weights, self.imputes
        return UsableRows.among(inputs, ~unread.noted, *rules, piece.places), unread

    def encode(self, piece: Batch, first: int) -> _Block:
        used, unread = self._usable(piece)
        strangers = {
            unread.text[int(row)].partition(":")[0]: first + row
            for row in np.flatnonzero(unread.noted)[:1]
        }
        notes = Notes(len(used.positions))
        y, trials = self._outcome(used.inputs, notes)
        design = self.encoding.apply(used.inputs, notes)
        reasons = notes.text
        for row in reasons.arg_unique() if notes.noted.any() else ():
            if notes.noted[row]:
                strangers[reasons[row]] = first + used.positions[row]
        first_gaps = {name: first + row for name, row in used.first_gaps.items()}
        counts = used.n_complete, used.missing, used.filled
        tally = _Tally([Extent.of(design.X)], *counts, strangers, first_gaps)
        return _Block(design.X, design.offset, y, trials, used.weight, tally)

    def _outcome(self, inputs: Mapping[str, Values], notes: Notes) -> tuple[Any, Any]:
        sides = [variable.expression for variable in self.encoding.formula.response]
        if len(sides) == 2:
            successes, failures = (evaluate_numbers(side, inputs) for side in sides)
            return successes, successes + failures
        values = evaluate(sides[0], inputs)
        y, labels = self.response.codes(values), as_categories(values)
        notes.add((y < 0) & (labels.codes < 0), f"no value for {self.response.label}")
        for code in np.unique(labels.codes[(y < 0) & (labels.codes >= 0)])[:100]:
            notes.add(labels.codes == code, f"unseen class {quoted(labels.levels[code])}")
        return y, None


def _spread(
    rows: Dataset, encoding: Encoding, blocks: Spread, tally: _Tally, digest: Digest
) -> SpreadDataset:
    filled = [block for block, extent in enumerate(tally.extents) if extent.shape[0]]
    blocks = only(blocks, filled)
    X = SpreadFeatures(each(_plain, blocks, "X"), [tally.extents[block] for block in filled])
    exists = {
        "offset": encoding.formula.offsets or None,
        "trials": rows.trials,
        "weight": rows.weight,
    }
    offset, trials, weight = (
        None if value is None else each(_plain, blocks, name) for name, value in exists.items()
    )
    account = replace(
        rows.account,
        n_rows=digest.n_rows,
        n_used=X.shape[0],
        n_missing=digest.n_rows - tally.n_complete,
        n_weightless=tally.n_complete - X.shape[0],
        missing=dict(tally.missing),
        filled=dict(tally.filled),
    )
    spread = {"y": each(_plain, blocks, "y"), "trials": trials, "weight": weight}
    fields: Any = vars(rows) | spread | {"inputs": {}, "account": account, "places": Places()}
    return SpreadDataset(**fields, encoding=encoding, design=Design(X, offset, Notes(0)))


def _plain(block: _Block, name: str) -> Any:
    value = getattr(block, name)
    return np.asarray(value) if isinstance(value, np.memmap) else value
