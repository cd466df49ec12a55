"""Numbers, paragraphs and columns for a terminal."""

import math
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import repeat

INTERCEPT = "(Intercept)"
_WIDTH = 100
#: These shape words in Persian and in Indic scripts, and join emoji.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a name cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if _is_harmless(char) else repr(char)[1:-1] for char in text)


def _is_harmless(char: str) -> bool:
    return char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"


def number(value: float) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else f"{value:+}"
    if value == 0 or 1000 <= abs(value) < 1e6:
        return f"{value + 0:.0f}"
    return f"{value:#.4g}".rstrip(".") if 1e-4 <= abs(value) < 1000 else f"{value:.3e}"


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "<2e-16" if value < 2e-16 else f"{value:#.3g}"


def percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.2%}"


def fixed(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"


def amount(weight: float) -> str:
    """A number of rows, which weights can make fractional."""
    return f"{round(weight):,}" if math.isclose(weight, round(weight)) else f"{weight:,.6g}"


def paragraphs(lines: Iterable[str], hanging: str = "") -> str:
    """Each line, wrapped. What runs over keeps the line's own indent, and `hanging` besides."""

    def wrapped(line: str) -> str:
        if len(line) <= _WIDTH:
            return line.rstrip(" ")
        indent = hanging + "  " * line.startswith(" ")
        return textwrap.fill(
            line, _WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
        )

    return "\n".join(map(wrapped, map(printable, lines)))


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,), indent: str = "  ") -> str:
    """Columns of text, set to the right except for those in `left`."""

    def padded(place: int, column: Sequence[str]) -> list[str]:
        pad = str.ljust if place in left else str.rjust
        if (together := "".join(column)).isascii() and together.isprintable():
            return list(map(pad, column, repeat(max(map(len, column)))))
        cells = list(map(printable, column))
        widest = max(map(_width, cells))
        return [pad(cell, widest + len(cell) - _width(cell)) for cell in cells]

    columns = (padded(*numbered) for numbered in enumerate(zip(*rows, strict=True)))
    return "\n".join((indent + "  ".join(row)).rstrip() for row in zip(*columns, strict=True))


def _width(text: str) -> int:
    """In a terminal, a Chinese character takes two places and a combining accent none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
