import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from separatrix.formatting.markup import table
from separatrix.formatting.plain import jsonable
from separatrix.formatting.text import aligned, printable


@given(st.text())
def test_no_name_can_steer_a_terminal_or_break_a_line(name):
    shown = printable(f"{name}\x1b[2J\u202e")
    assert shown.endswith(r"\x1b[2J\u202e")
    assert len(shown.splitlines()) == 1


def test_other_scripts_appear_as_typed():
    for name in ("می\u200cرود", "東京\u3000都", "10\xa0kg"):
        assert printable(name) == name


def test_columns_line_up_beside_wide_and_combining_characters():
    rows = [["年齢", "1"], ["e\u0301", "22"], ["age", "3"]]
    assert aligned(rows, indent="").splitlines() == ["年齢   1", "e\u0301     22", "age    3"]


def test_a_table_escapes_every_cell():
    assert "<b>" not in table("<b>", [["<b>"], ["<b>"]])


def test_what_is_not_finite_becomes_null():
    value = {"a": np.array([[1.5, np.nan]]), "b": (np.float32("inf"), np.int64(2), np.True_)}
    assert json.dumps(jsonable(value)) == '{"a": [[1.5, null]], "b": [null, 2, true]}'
