"""Long columns of neat amounts and dates take a shortcut, which must change no reading."""

from itertools import product

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from separatrix.tables import cells

DIGITS = st.text("0159.,", min_size=1, max_size=8) | st.sampled_from(["1,234.50", "1.250", "2,500"])
DRESSES = st.sampled_from(["{}", "-{}", "${}", "-${}", "€{}", "£{}", "{}%", "{} kr", "%{}"])
DATES = st.sampled_from(
    [
        *("2024-02-29", "2023-02-29", "0001-01-01", "2024-13-01", "1 May 2024", None),
        *("2024-01-31T23:59:59", "2024-01-31 08:00:00", "2024-01-31 25:00:00"),
    ]
)


def both_ways(read, texts):
    def attempt(long):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cells, "_LONG", long)
            try:
                return read(pl.Series(texts, dtype=pl.String)).to_list()
            except cells.AmbiguousCell as doubt:
                return doubt.cell

    return attempt(1), attempt(10**9)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(DIGITS, min_size=1, max_size=3), DRESSES, st.none() | DRESSES, st.booleans())
def test_amounts(digits, dress, stray, has_comma):
    texts = [None, *map(dress.format, digits), stray and stray.format(7)]
    notation = cells.Notation.named("," if has_comma else None)
    for read in (cells.units, lambda text: cells.numbers(text, notation)):
        quick, plain = both_ways(read, texts)
        assert quick == plain


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(DATES, min_size=1, max_size=3))
def test_dates(texts):
    quick, plain = both_ways(lambda text: cells.days(text, None), texts)
    assert quick == plain


PIECES = ("a", "e", "Q", "kr", "USD", "R", "inf", "May", "Mon", "1", "20", "2024", " ", "-", "_")


def test_nothing_that_passes_for_a_name_is_an_amount_or_a_date():
    texts = ["".join(parts) for n in range(1, 5) for parts in product(PIECES, repeat=n)]
    texts += ["May 1 2024", "Mon 1-May-20", "Infinity"]
    names = pl.Series([text for text in texts if cells.are_names([text])])
    assert {"Q1", "a1e20", "May 2024", "Q-1"} <= set(names)
    assert not cells.numbers(names, cells.Notation()).count()
    assert not names.str.contains(cells.DATE_SHAPE).any()
