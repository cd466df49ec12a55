"""Only text that follows the standard may go to polars' parser."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from separatrix.tables.delimited import _quotes_are_standard

STANDARD = re.compile(r'(?:(?:"(?:[^"]|"")*"|[^";\n]*)[;\n])*')


@settings(max_examples=1000, derandomize=True)
@given(st.lists(st.sampled_from(['"', '""', '"a"', ";", "\n", "é", " "]), max_size=8).map("".join))
def test_quotes_are_judged_as_the_grammar_judges_them(text):
    text += "\n"
    assert _quotes_are_standard(text.encode(), ";") == bool(STANDARD.fullmatch(text))
