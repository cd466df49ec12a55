"""Dense rows are copied for the sweeps a piece at a time, so that Ctrl-C is noticed."""

import numpy as np

from separatrix.linalg import pool, row_sweeps
from separatrix.linalg.storage import as_matrix


def test_dense_rows_are_copied_in_pieces(monkeypatch):
    X, checks = np.random.default_rng(0).normal(size=(50, 7)), []
    whole = row_sweeps.rows_of(as_matrix(X))
    monkeypatch.setattr(row_sweeps, "_CELLS_PER_COPY", 21)
    monkeypatch.setattr(pool, "checkpoint", lambda: checks.append(1))
    pieces = row_sweeps.rows_of(as_matrix(X))
    assert len(checks) >= 17
    np.testing.assert_array_equal(pieces.squared_lengths, whole.squared_lengths)
