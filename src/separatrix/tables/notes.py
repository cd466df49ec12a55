"""Why each row cannot be scored."""

import numpy as np
import polars as pl

from separatrix.linalg.arrays import Bools, Ints


class Notes:
    """A row keeps the first reason that it is given."""

    def __init__(self, n_rows: int):
        self.noted = np.zeros(n_rows, bool)
        self._reasons: list[tuple[Ints, str, pl.Series | None]] = []

    def add(self, rows: Bools, reason: str, cells: pl.Series | None = None) -> None:
        """Mark `rows`. Each one's value in `cells` follows the reason."""
        if np.count_nonzero(rows):
            new = np.flatnonzero(rows & ~self.noted)
            self.noted[new] = True
            self._reasons.append((new, reason, None if cells is None else cells.gather(new)))

    def extend(self, later: "Notes") -> None:
        for rows, reason, cells in later._reasons:
            is_new = ~self.noted[rows]
            self.noted[rows] = True
            own = None if cells is None else cells.filter(is_new)
            self._reasons.append((rows[is_new], reason, own))

    @property
    def text(self) -> pl.Series:
        text = pl.Series("note", [None], pl.String).new_from_index(0, len(self.noted))
        for rows, reason, cells in self._reasons:
            if len(rows):
                said = reason if cells is None else f"{reason}: " + cells.cast(pl.String)
                text = text.scatter(rows, said)
        return text
