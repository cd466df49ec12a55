"""A small table of results that prints well, shows in a notebook and turns into JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from separatrix.formatting import markup
from separatrix.formatting.plain import jsonable
from separatrix.formatting.text import aligned, number, p_value, printable

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS_SHOWN = 200
_ROWS_SHOWN_OF_A_LONG_TABLE = 20
_HEADINGS = {"std_error": "std. error", "p_value": "p", "aic": "AIC", "vif": "VIF", "lr": "LR"}


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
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
        rows: list[dict[str, Any]] = [{} for _ in range(len(self))]
        for name, values in self.columns.items():
            for row, value in zip(rows, jsonable(values), strict=True):
                row[name] = value
        return rows

    def to_frame(self) -> "pl.DataFrame":
        """The table as a polars frame, with null for NaN."""
        import polars as pl

        columns = {
            name: values.tolist() if values.dtype == object else values
            for name, values in self.columns.items()
        }
        return pl.DataFrame(columns, nan_to_null=True)

    def _shown(self) -> tuple[list[Sequence[str]], list[int], str]:
        """The heading and the rows, which columns hold text, and a line about rows left out."""
        count = len(self) if len(self) <= _MOST_ROWS_SHOWN else _ROWS_SHOWN_OF_A_LONG_TABLE
        shown = {name: values[:count].tolist() for name, values in self.columns.items()}
        head = [self._headings.get(name, name.replace("_", " ")) for name in shown]
        cells = ([_cell(name, value) for value in values] for name, values in shown.items())
        left = [k for k, values in enumerate(shown.values()) if str in map(type, values)]
        rest = f"... and {len(self) - count:,} more rows" * (count < len(self))
        return [head, *zip(*cells, strict=True)], left, rest

    def __repr__(self) -> str:
        rows, left, rest = self._shown()
        return "\n".join(filter(None, [printable(self.title), aligned(rows, left, ""), rest]))

    def to_html(self) -> markup.Html:
        """A fragment of HTML, in which every name is escaped."""
        rows, left, rest = self._shown()
        shown = markup.table(self.title, rows, left)
        return markup.join([shown, markup.tag("p", rest) if rest else ""])

    _repr_html_ = to_html
