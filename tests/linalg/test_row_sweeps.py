import numpy as np
import pytest
from scipy import sparse

from separatrix.linalg import columns, pool, row_sweeps
from separatrix.linalg.storage import as_matrix

FORMS = {
    "in place": lambda X: X,
    "far": lambda X: X + 2.0**30,
    "column-major": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse": sparse.csr_array,
}


@pytest.mark.parametrize("scale", [1.0, 4.0])
@pytest.mark.parametrize("form", FORMS)
def test_stored_rows_stand_for_the_centred_ones(form, scale):
    X = np.random.default_rng(0).integers(0, 4, (32, 7)).astype(float)
    matrix = as_matrix(FORMS[form](X))
    moments, centred = matrix.moments(np.ones(32)), (X - X.mean(axis=0)) / scale
    matrix = matrix.standardised(moments.mean, np.full(7, scale))
    rows = row_sweeps.rows_of(matrix, moments.spread / scale)
    np.testing.assert_allclose(rows.squared_lengths, (centred**2).sum(axis=1))
    row = -rows.shift
    columns.add_line(*rows.arrays, 5, 1.0, row)
    np.testing.assert_allclose(row, centred[5], atol=1e-12)
    np.testing.assert_allclose(rows.products(), centred @ centred.T, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_a_bordered_table_is_ones_then_centred_columns_then_zeros(form):
    X = np.random.default_rng(0).integers(0, 4, (32, 9)).astype(float)
    X[:, 4] = 3
    matrix = as_matrix(FORMS[form](X))
    moments = matrix.moments(np.ones(32))
    table = row_sweeps.bordered(matrix.standardised(moments.mean, np.ones(9)), moments.spread)
    np.testing.assert_allclose(table[:, :10], np.c_[np.ones(32), X - X.mean(axis=0)])
    assert not table[:, 10:].any()


def test_dense_rows_are_copied_in_pieces_so_that_ctrl_c_is_noticed(monkeypatch):
    X, checks = np.asfortranarray(np.random.default_rng(0).normal(size=(50, 7))), []
    monkeypatch.setattr(row_sweeps, "_CELLS_PER_PIECE", 8 * 21)
    monkeypatch.setattr(pool, "checkpoint", lambda: checks.append(1))
    rows = row_sweeps.rows_of(as_matrix(X), np.ones(7))
    assert len(checks) >= 17
    np.testing.assert_allclose(rows.squared_lengths, (X**2).sum(axis=1))
