"""Numbers and dates out of text, as people and spreadsheets write them.

Each reader takes a column of text and gives null wherever a cell is not what it reads.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from separatrix.linalg.arrays import Bools, Floats

#: What stands for a missing value among numbers or dates, in lower case.
MARKERS = {
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "none", "nil"),
    *("missing", "\\n", "-", "--", "–", "—", "?", "."),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}
MICROSECONDS_PER_DAY = 86_400e6

_THOUSANDS_BY_POINT = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
#: A number whose mark cannot be grouping thousands.
_PLAIN_DECIMAL = re.compile(r"-?(?:0(?=.\d+$)|\d+(?!.\d{3}$))([.,])\d+")
_DIGIT = re.compile(r"\d")
_CURRENCY = (
    r"(?:(?:US|CA|AU|NZ|HK|[ACRS])?\$|[€£¥₹₩₽₺₪฿]|\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD"
    r"|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|kr|zł|Kč|Ft|Fr)\b\.?)"
)
#: A name such as Q1, B2B or Group 3. Dates that start with a letter have two numbers and a space.
_NAME = re.compile(r"(?a)(?!(?i:inf(inity)?) *$)[A-Za-z]([\w-]*|[A-Za-z_ -]*\d*)")
#: The commonest ways to write an amount and a date, which need none of the slower clean-up.
_NEAT_AMOUNTS = {
    **{sign: f"^-?[{sign}][0-9.,]+$" for sign in "$€£"},
    **{sign: f"^-?[0-9.,]+{sign}$" for sign in ("%", "")},
}
_LONG = 1000
_NEAT_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2})?$"
_UNAMBIGUOUS_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"),
    *("%d-%B-%y", "%d %B %y"),
)
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_AMBIGUOUS_DAYS = tuple(
    mark.join([*order, year])
    for mark in "/.-"
    for year in ("%Y", "%y")
    for order in (("%d", "%m"), ("%m", "%d"))
    if (mark, order[0]) != (".", "%m")
)
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M:%S %p", " %I:%M %p")
DATE_SHAPE = (
    f"^{_WEEKDAY}"
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})"
    r"|\d\d?[ -]\p{L}{3,9}\.?[ -]\d{2,4}|\p{L}{3,9}\.? \d\d?,? \d{4})([ T]\d\d?:\d\d.*)?$"
)


@dataclass(frozen=True)
class Notation:
    """What a table says of its decimal mark, for columns that could be read either way."""

    decimal: str | None = None
    #: The user chose `decimal`, so no column may overrule it.
    is_forced: bool = False
    #: Whether 1.234 may be a thousand and more, as in a file separated by semicolons.
    doubts_points: bool = False

    @classmethod
    def of(cls, sample: Iterable[str], decimal: str | None, *, doubts_points: bool) -> "Notation":
        """Let the cells that can be read only one way vote."""
        if decimal is not None:
            return cls.named(decimal)
        lead, elaborate = 0, []  # The lead is of points over commas.
        for cell in sample:
            if "." in cell or "," in cell:
                if plain := _PLAIN_DECIMAL.fullmatch(cell):
                    lead += 1 if plain[1] == "." else -1
                elif _DIGIT.search(cell):
                    elaborate.append(cell)
        if elaborate and len(elaborate) >= abs(lead):
            by_point, by_comma = _readings(pl.Series(elaborate))
            lead += by_point.count() - by_comma.count()
        if lead == 0:
            return cls(None, doubts_points=doubts_points)
        return cls("." if lead > 0 else ",", doubts_points=lead < 0)

    @classmethod
    def named(cls, decimal: str | None) -> "Notation":
        """Just what the user has said, if anything."""
        return cls(decimal, is_forced=decimal is not None, doubts_points=decimal == ",")


class AmbiguousCell(Exception):
    """A cell has two readings, and setting `option` to one of `values` would choose."""

    def __init__(self, cell: str, readings: str, option: str, values: tuple[str, str]):
        self.cell, self.readings, self.option, self.values = cell, readings, option, values


def is_marker(cell: str | None) -> bool:
    return cell is None or cell.strip().lower() in MARKERS


def are_markers(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in(list(MARKERS)).fill_null(True)


def has_digits(texts: Iterable[str]) -> bool:
    return _DIGIT.search("".join(texts)) is not None


def are_names(texts: Sequence[str]) -> bool:
    """Whether it is plain that none is an amount or a date, which is slow to find by trying."""
    return all(map(_NAME.fullmatch, texts)) and not re.search(_CURRENCY, "\n".join(texts))


def plain_numbers(text: pl.Series, notation: Notation) -> pl.Series | None:
    """The quick way, for a column that holds nothing but ordinary numbers and missing values."""
    if notation.is_forced and notation.decimal == ",":
        return None
    for cells in (text.head(64), text):
        numbers = cells.cast(pl.Float64, strict=False)
        if not only_gaps_are_unread(cells, numbers):
            return None
    if notation.doubts_points and text.str.contains(_THOUSANDS_BY_POINT).any():
        return None
    return numbers


def only_gaps_are_unread(text: pl.Series, numbers: pl.Series) -> bool:
    if numbers.null_count() == text.null_count():
        return True
    unread = text.filter(numbers.is_null())
    return is_marker(unread[0]) and all(map(is_marker, unread.unique()))


def numbers_and_oddities(text: pl.Series, notation: Notation) -> tuple[Floats, Bools]:
    """Each cell as a plain number, and whether it is neither that nor NA, or may be a code: 007."""
    numbers = text.cast(pl.Float64, strict=False)
    is_odd = (text >= "00") & (text < "0:")  # Sorted as text, these start with 0 and a digit.
    if numbers.null_count() > text.null_count():
        is_odd |= numbers.is_null() & (text != "NA")
    if notation.is_forced and notation.decimal == ",":
        is_odd |= text.str.contains("[^-0-9]")
    elif notation.doubts_points:
        is_odd |= text.str.contains(_THOUSANDS_BY_POINT)
    return numbers.to_numpy(), is_odd.fill_null(False).to_numpy()


def numbers(text: pl.Series, notation: Notation) -> pl.Series:
    """Read numbers with either decimal mark, grouped thousands, a currency sign or a percent."""
    by_point, by_comma = _readings(text)
    if by_point.count() == by_comma.count() == 0:
        return by_point
    mark = notation.decimal
    if by_point.count() != by_comma.count() and not notation.is_forced:
        mark = "." if by_point.count() > by_comma.count() else ","
    differs = by_point != by_comma
    if mark is None:
        doubtful = differs & (text.str.contains("[,，]") | notation.doubts_points)
        if doubtful.any():
            at = doubtful.arg_true()[0]
            either = f"{by_point[at]:g} or {by_comma[at]:g}"
            raise AmbiguousCell(text[at], either, "decimal", (".", ","))
    values, other = (by_comma, by_point) if mark == "," else (by_point, by_comma)
    if values.has_nulls() and not (notation.is_forced or differs.any()):
        # Both marks may be typed in one column. That leaves no doubt unless one groups thousands.
        is_grouped = values.is_not_null() & text.str.contains(r"[.,]\d+[.,]")
        values = values if is_grouped.any() else values.fill_null(other)

    # A column has one unit. Cells in another, such as 12 among percentages, are left unread.
    unit = units(text).set(values.is_null(), None)
    usual = usual_unit(unit)
    if usual is None:
        return values
    if usual != "%":
        return values.set((unit != usual).fill_null(False), None)
    odd = unit.ne_missing("%") & (values != 0).fill_null(False)
    return (values / 100).set(odd, None)


def units(text: pl.Series) -> pl.Series:
    """Each cell's currency or percent sign."""
    if (sign := _neat_sign(text)) is not None:
        each = pl.when(pl.first().is_not_null()).then(pl.lit(sign or None, pl.String))
        return text.to_frame().select(each).to_series()
    return text.str.extract(f"({_CURRENCY}|%)")


def usual_unit(signs: pl.Series) -> str | None:
    known = signs.drop_nulls()
    if known.is_empty():
        return None
    return known[0] if (known == known[0]).all() else known.mode().sort()[0]


def _neat_sign(text: pl.Series) -> str | None:
    """The sign, or "", of a long column whose cells are all digits and marks with that sign."""
    if text.count() < _LONG:
        return None
    sign = text.drop_nulls()[0].strip("-0123456789.,")
    return sign if sign in _NEAT_AMOUNTS and _all_match(text, _NEAT_AMOUNTS[sign]) else None


def _all_match(text: pl.Series, pattern: str) -> bool:
    return all(cells.str.contains(pattern).all() for cells in (text.head(64), text))


def marks_needed(text: pl.Series) -> dict[str, pl.Series]:
    """For each decimal mark, which cells are numbers only by that one."""
    by_point, by_comma = (reading.is_not_null() for reading in _readings(text))
    return {".": by_point & ~by_comma, ",": by_comma & ~by_point}


def _readings(text: pl.Series) -> list[pl.Series]:
    """The numbers if a point is the decimal mark, and if a comma is."""
    cell = pl.col("cell")
    if (sign := _neat_sign(text)) is not None:
        bare, spacers = text.str.replace(sign, "", literal=True).to_frame("cell"), ""
    else:
        bare = text.to_frame("cell").select(pl.when(~cell.str.contains("[A-Za-z]{4}")).then(cell))
        if not bare["cell"].count():
            return [bare["cell"].cast(pl.Float64)] * 2
        bare, spacers = bare.select(_bare(cell)), "'’ "
    return bare.select(_with_mark(cell, mark, spacers).alias(mark) for mark in ".,").get_columns()


def _bare(cell: pl.Expr) -> pl.Expr:
    return (
        cell.str.normalize("NFKC")
        # A spreadsheet's accounting format writes zero as a dash.
        .str.replace(rf"^\s*({_CURRENCY}\s*-|-\s*{_CURRENCY})\s*$", "0")
        # These keep a spreadsheet from retyping a cell: '12 and ="12".
        .str.replace(r"""^\s*(?:'|="(.*)"\s*$)""", "${1}")
        .str.replace_all(rf"\s*({_CURRENCY}|%$)\s*", "")
        .str.strip_chars()
        .str.replace("^[−–]", "-")
        .str.replace(r"^([\d.,']+\.\d+|[\d.']+,\d+)-$", "-${1}")
        .str.replace(r"^\(([\d.,' ]+)\)$", "-${1}")
    )


def _with_mark(cell: pl.Expr, mark: str, spacers: str) -> pl.Expr:
    """Thousands may be grouped by the other mark, or by any of `spacers`."""
    other = "," if mark == "." else "."
    group = f"[{other}{spacers}]"
    grouped = rf"^[+-]?[1-9]\d{{0,2}}(({group}\d{{2}})*{group}\d{{3}})+([{mark}]\d*)?$"
    ungrouped = (
        pl.when(cell.str.contains(grouped))
        .then(cell.str.replace_all(group if spacers else other, "", literal=not spacers))
        .when(~cell.str.contains(other, literal=True))
        .then(cell)
    )
    pointed = ungrouped.str.replace(",", ".", literal=True) if mark == "," else ungrouped
    return pointed.cast(pl.Float64, strict=False).fill_nan(None)


def days(text: pl.Series, date_format: str | None) -> pl.Series:
    """Days since 1970, in UTC. A date such as 01/02/2024 is read only by `date_format`."""
    if date_format is None and text.count() >= _LONG and _all_match(text, _NEAT_DATE):
        between = text.drop_nulls()[0][10:11]
        result = _days_by(text, "%Y-%m-%d" + (between and f"{between}%H:%M:%S"))
        if result.count() == text.count():
            return result
    text = text.str.strip_chars()
    result = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    if date_format is not None:
        result = _days_by(text, date_format)
    shaped = text.str.contains(DATE_SHAPE).fill_null(False)
    text = text.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(" ?(Z|UTC)$", "")
    text = text.str.replace(f"^{_WEEKDAY}", "")
    for day in (date_format, *_UNAMBIGUOUS_DAYS):
        if day is not None and (shaped & result.is_null()).any():
            result = result.fill_null(_days_with_clocks(text, day))
    return result


def find_date_format(text: pl.Series) -> str | None:
    """The order of day and month that reads the most cells, where the order matters."""
    text = text.str.extract(rf"^{_WEEKDAY}(\d\d?[-/.]\d\d?[-/.]\d+)").drop_nulls()
    if text.is_empty():
        return None
    text = text.unique(maintain_order=True)
    readings = {day: _days_with_clocks(text, day) for day in _AMBIGUOUS_DAYS}
    first, second = sorted(readings, key=lambda day: -readings[day].count())[:2]
    if readings[first].count() == 0:
        return None
    differs = readings[first] != readings[second]
    if readings[first].count() == readings[second].count() and differs.any():
        cell = text.filter(differs)[0]
        raise AmbiguousCell(cell, "day first or month first", "date_format", (first, second))
    return first


def _days_with_clocks(text: pl.Series, day: str) -> pl.Series:
    # Left to itself, %Y would read 01/02/24 as a date in the year 24, or the year 1.
    if "%Y" in day:
        text = text.set(~text.str.contains(r"^[^:]*\d{4}").fill_null(False), None)
    result = _days_by(text, day)
    if text.str.contains(":", literal=True).any() and "%H" not in day:
        for clock in _CLOCKS[1:]:
            if result.count() < text.count():
                result = result.fill_null(_days_by(text, day + clock))
    return result


def _days_by(text: pl.Series, pattern: str) -> pl.Series:
    moments = text.str.to_datetime(pattern, strict=False, time_unit="us")
    return moments.to_physical() / MICROSECONDS_PER_DAY


def number_text(value: float) -> str:
    """The shortest text that reads back as `value`: 3, not 3.0."""
    return repr(float(value) + 0.0).removesuffix(".0")
