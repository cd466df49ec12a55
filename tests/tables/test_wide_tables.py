"""Many columns are read in blocks, which must give what reading each alone gives."""

import io
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import separatrix as sx
from separatrix.errors import DataError
from separatrix.tables import columns, delimited
from separatrix.tables.cells import Notation
from separatrix.tables.dataset import encode_batches, prepare
from separatrix.tables.options import Reading
from separatrix.tables.sources import open_table
from separatrix.tables.table import Places

ODD_CELLS = (
    *("", "NA", "nan", "none", "?", "inf", "1e999", "007", " 007", " 4", "0", "+3", "-999"),
    *("1.250", "2,5", "12%", "$4", "word", "true", "2024-01-31"),
)
NUMBER_TYPES = ("f8", "f4", "i8", "i1", "u1", "u8", "bool", "Int64", "Float64")


def outcome(source, options, new=None):
    """Everything that a fit, and then scoring, would take from the table."""
    reading = Reading.of(options)
    try:
        with open_table(source(), reading) as table:
            rows = prepare("y ~ .", table, reading, missing="impute")
        encoding = rows.learn()
        with open_table((new or source)(), reading) as table:
            ((_, scored),) = encode_batches(table, reading, encoding)
    except DataError as error:
        return str(error)
    matrices = [np.nan_to_num(design.X).tolist() for design in (rows.encode_all(encoding), scored)]
    return encoding, replace(rows.account, source=""), matrices, scored.notes.text.to_list()


def assert_same_either_way(*asked):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "_BLOCK_CELLS", 100)
        in_blocks = outcome(*asked)
        patch.setattr(columns, "_FEWEST_IN_A_BLOCK", 10**9)
        assert in_blocks == outcome(*asked)


def text_file(changes, separator):
    cells = np.random.default_rng(0).normal(size=(12, 14)).round(2).astype(str).astype(object)
    cells[:, 0], cells[:, 1] = [0, 1] * 6, range(1, 13)
    for row, column, cell in changes:
        cells[slice(None) if row is None else row, column] = f'"{cell}"'
    lines = [["y", *(f"x{j}" for j in range(13))], *cells]
    return lambda: io.StringIO("".join(separator.join(map(str, line)) + "\n" for line in lines))


CHANGES = st.lists(
    st.tuples(st.none() | st.integers(0, 11), st.integers(1, 13), st.sampled_from(ODD_CELLS)),
    max_size=3,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    CHANGES,
    CHANGES,
    st.sampled_from(",;"),
    st.sampled_from([{}, {}, {"na_values": ["-999", "word"]}, {"na_values": []}, {"decimal": ","}]),
)
def test_text_gives_the_same_in_blocks(training, new, separator, options):
    assert_same_either_way(text_file(training, separator), options, text_file(new, separator))


@pytest.mark.parametrize("kind", NUMBER_TYPES)
@pytest.mark.parametrize("library", [lambda frame: frame, pl.from_pandas])
def test_frames_keep_each_column_under_its_own_name(kind, library):
    values = np.random.default_rng(1).integers(0, 2 if kind == "bool" else 99, (20, 36))
    frame = pd.DataFrame(values, columns=[f"x{j}" for j in range(36)])
    frame = frame.astype({f"x{j}": (kind, "f8", "i4")[j % 3] for j in range(36)})
    frame.insert(7, "y", ["no", "yes"] * 10)
    assert_array_equal(outcome(lambda: library(frame), {})[2], [values, values])
    frame.loc[3, "x1"], frame.loc[4, "x4"] = np.nan, -999
    assert_same_either_way(lambda: library(frame), {"na_values": ["-999"]})
    frame.loc[5, "x7"] = np.inf
    assert "'x7' has infinity" in outcome(lambda: library(frame), {})


def test_no_mixture_of_number_types_costs_a_digit():
    extremes = {
        kind: [kind.max(), kind.min()] for kind in columns._NUMBER_TYPES if kind.is_integer()
    }
    extremes |= {kind: [pl.lit(0.1, kind)] * 2 for kind in (pl.Float32, pl.Float64)}
    frame = pl.select(
        pl.concat([*ends, pl.lit(None, kind)]).alias(str(kind)) for kind, ends in extremes.items()
    )
    reader = columns.ColumnReader(Reading(), Notation(), Places())
    for names in [*combinations(frame.columns, 2), *combinations(frame.columns, 3)]:
        block = reader.plain_block(frame, {name: name for name in names})
        for name in names:
            assert_array_equal(block[name], frame[name].cast(pl.Float64))


@pytest.mark.parametrize("n_rows", [40, 700, 25_000])
@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize(
    "library",
    [
        lambda frame: pd.DataFrame(np.ascontiguousarray(frame), columns=frame.columns, copy=False),
        lambda frame: frame[frame.columns[::-1]].assign(other="text", more=1.5),
        lambda frame: pl.from_pandas(frame[frame.columns[::-1]]),
        lambda frame: frame.copy(),
    ],
)
def test_a_frame_of_numbers_is_scored_by_name_with_a_note_for_each_bad_cell(
    n_rows, missing, library
):
    rng = np.random.default_rng(6)
    values = rng.normal(size=(n_rows, 12))
    frame = pd.DataFrame(values, columns=[f"x {j}" for j in range(10)] + ["*", "^x.*$"])
    model = sx.logistic("y ~ .", frame.assign(y=np.arange(n_rows) % 3), C=1, missing=missing)
    notes = {}

    def check():
        scored = model.predict(library(frame))
        found = np.column_stack([scored[f"probability_{k}"] for k in range(3)])
        expected = softmax(values @ model.estimator.coef_.T + model.estimator.intercept_, axis=1)
        expected[list(notes)] = np.nan
        assert_allclose(found, expected, rtol=1e-12)
        assert {i: n for i, n in enumerate(scored["note"]) if isinstance(n, str)} == notes

    check()
    frame.iloc[3, [4, 7]] = np.nan
    values[3, [4, 7]] = np.median(values[:, [4, 7]], axis=0)
    notes |= {3: "missing value in x 4"} if missing == "drop" else {}
    check()
    frame.iloc[5, 2] = -np.inf
    notes[5] = "x 2 is not a number: -inf"
    check()


def test_long_results_have_the_types_of_short_ones():
    frame = pd.DataFrame({"x": np.arange(3000.0) % 7, "y": ["no", "yes"] * 1500}, index=[1] * 3000)
    model = sx.logistic("y ~ x", frame)
    for rows in (frame, frame.assign(x=frame["x"].replace(2, np.nan))):
        pd.testing.assert_frame_equal(model.predict(rows)[:10], model.predict(rows[:10]))


def test_a_wide_table_is_screened_column_by_column():
    values = np.random.default_rng(2).integers(0, 30, (60, 400)).astype(float)
    frame = pd.DataFrame(values).add_prefix("x").assign(y=[0, 1] * 30)
    frame["x5"], frame["x399"] = np.arange(60.0), np.random.default_rng(3).permutation(60)
    frame["x6"] = np.arange(60) + 0.5
    frame.loc[29:, "x300"] = np.nan
    left_out = outcome(lambda: frame, {})[1].left_out
    found = {remark.column: remark.kind for remark in left_out}
    assert found == {"x5": "row_counter", "x300": "mostly_missing", "x399": "row_counter"}
    frame.loc[3, "x350"] = np.nan
    frame.loc[59, "x350"] = frame["x350"][:59].sum()
    assert "'x350' has" in outcome(lambda: frame, {})


@pytest.mark.filterwarnings("ignore:.*skipped 16 rows")
@pytest.mark.parametrize("width", [300, 2100])
def test_the_header_of_long_lines_is_found_below_many_padded_titles(width):
    values = np.random.default_rng(4).integers(0, 3, (40, width))
    frame = pd.DataFrame(values).add_prefix("x").assign(y=[0, 1] * 20)
    text = ("A title" + "," * width + "\n") * 16 + frame.to_csv(index=False)
    assert_array_equal(outcome(lambda: io.StringIO(text), {})[2], [values, values])


def test_measurements_are_compacted_and_labels_are_not(monkeypatch):
    values = np.random.default_rng(5).normal(size=300).round(5)
    frame = pl.DataFrame({"value": values, "variable": ["1.10", "1.1"] * 150, "x": -values})
    frame[298, "x"] = None
    text = frame.write_csv(null_value="NA")
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", len(text) - 200)
    with open_table(io.StringIO(text), Reading()) as table:
        found = table.read(table.columns).frame
    assert found.schema == frame.schema
    assert found.equals(frame)
    with open_table(io.StringIO(text + "n/k,1.1,0\n"), Reading()) as table:
        assert table.read(["value"]).frame["value"][-1] == "n/k"


def test_only_columns_that_call_for_judgement_are_left_out_of_the_block():
    changes = [(0, 2, "NA"), (0, 3, "007"), (0, 4, "word"), (0, 5, "inf")]
    with open_table(text_file(changes, ",")(), Reading()) as table:
        batch = table.read(table.columns)
    reader = columns.ColumnReader(Reading(), table.notation, batch.places)
    found = reader.plain_block(batch.frame, {name: name for name in table.columns})
    assert set(table.columns) - set(found) == {"x2", "x3", "x4"}
