"""Why each row cannot be scored."""

from typing import Any

import numpy as np
import polars as pl

from separatrix.linalg.arrays import Bools


class Notes:
    """A row keeps the first reason that it is given."""

    def __init__(self, n_rows: int):
        self.noted = np.zeros(n_rows, bool)
        self.text = pl.repeat(None, n_rows, dtype=pl.String, eager=True).alias("note")

    def add(self, rows: Bools, reason: str, cells: pl.Series | None = None) -> None:
        """Mark `rows`. Each one's value in `cells` follows the reason."""
        if rows.any():
            new: Any = np.flatnonzero(rows & ~self.noted)
            self.noted[new] = True
            said = reason if cells is None else f"{reason}: " + cells.gather(new).cast(pl.String)
            self.text = self.text.scatter(new, said)
