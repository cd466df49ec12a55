"""A small table of results that prints well, shows in a notebook and turns into JSON."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS_SHOWN = 200
_ROWS_SHOWN_OF_A_LONG_TABLE = 20
_HEADINGS = {"std_error": "std. error", "p_value": "p", "aic": "AIC", "vif": "VIF", "lr": "LR"}


def plain(value: Any) -> Any:
    """The value as valid JSON, in which NaN and infinity are null."""
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a name cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def number(value: float) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else f"{value:+}"
    if value == 0 or 1000 <= abs(value) < 1e6:
        return f"{value + 0:.0f}"
    return f"{value:#.4g}".rstrip(".") if 1e-4 <= abs(value) < 1000 else f"{value:.3e}"


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "<2e-16" if value < 2e-16 else f"{value:#.3g}"


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else printable(str(value))
    if column in ("z", "deviance", "aic", "lr") and math.isfinite(value):
        return f"{value:.2f}"
    return p_value(value) if column == "p_value" else number(value)


class Table:
    """Named columns of equal length. ``table["p_value"]`` is a NumPy array.

    Attributes
    ----------
    title : str
    columns : dict of str to ndarray
        A value that does not exist is NaN.
    """

    def __init__(
        self,
        title: str,
        columns: Mapping[str, Sequence[Any] | NDArray[Any]],
        headings: Mapping[str, str] | None = None,
    ) -> None:
        self.title = title
        self.columns = {name: np.asarray(values) for name, values in columns.items()}
        self._headings = _HEADINGS | dict(headings or {})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, column: str) -> NDArray[Any]:
        if column not in self.columns:
            raise KeyError(f"There is no column {column!r}. The columns are {list(self.columns)}.")
        return self.columns[column]

    def to_dicts(self) -> list[dict[str, Any]]:
        """One dictionary for each row, holding only valid JSON."""
        rows = zip(*(values.tolist() for values in self.columns.values()), strict=True)
        return [dict(zip(self.columns, map(plain, row), strict=True)) for row in rows]

    def to_frame(self) -> "pl.DataFrame":
        """The table as a polars frame, with null for NaN."""
        import polars as pl

        columns = {
            name: values.tolist() if values.dtype == object else values
            for name, values in self.columns.items()
        }
        return pl.DataFrame(columns, nan_to_null=True)

    def _shown(self) -> tuple[list[list[str]], list[bool], str]:
        """Each column's heading and cells, whether it is text, and a line about rows left out."""
        count = len(self) if len(self) <= _MOST_ROWS_SHOWN else _ROWS_SHOWN_OF_A_LONG_TABLE
        columns = [
            [
                printable(self._headings.get(name, name.replace("_", " "))),
                *(_cell(name, value) for value in values[:count].tolist()),
            ]
            for name, values in self.columns.items()
        ]
        is_text = [any(isinstance(v, str) for v in each[:count]) for each in self.columns.values()]
        return columns, is_text, f"... and {len(self) - count:,} more rows" * (count < len(self))

    def __repr__(self) -> str:
        columns, is_text, rest = self._shown()
        padded = [
            [(str.ljust if left else str.rjust)(cell, max(map(len, cells))) for cell in cells]
            for cells, left in zip(columns, is_text, strict=True)
        ]
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join(filter(None, [printable(self.title), *lines, rest]))

    def _repr_html_(self) -> str:
        columns, is_text, rest = self._shown()

        def line(tag: str, cells: Sequence[str]) -> str:
            return "".join(
                f'<{tag} style="text-align:{"left" if left else "right"};padding:0.15em 0.6em">'
                f"{escape(cell)}</{tag}>"
                for cell, left in zip(cells, is_text, strict=True)
            )

        head, *rows = zip(*columns, strict=True)
        body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
        return (
            '<table><caption style="caption-side:top;text-align:left;font-weight:bold">'
            f"{escape(printable(self.title))}</caption><thead><tr>{line('th', head)}</tr></thead>"
            f"<tbody>{body}</tbody></table>" + (f"<p>{rest}</p>" if rest else "")
        )
