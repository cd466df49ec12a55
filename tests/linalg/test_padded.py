import numpy as np
import pytest

from separatrix.linalg import padded, simd, triangular


def table_of(values):
    table = padded.aligned(len(values), padded.padded_width(values.shape[1]))
    table[:] = 0
    table[:, : values.shape[1]] = values
    return table


@pytest.mark.parametrize("count", range(1, 9))
def test_a_table_starts_on_a_whole_vector(count):
    assert padded.aligned(count, 8).ctypes.data % simd.VECTOR_BYTES == 0


@pytest.mark.parametrize("share", [0, 0.1, 1])
@pytest.mark.parametrize(("n", "p"), [(1, 1), (50, 8), (203, 13), (130, 41)])
def test_products_and_solves_match_numpy(n, p, share):
    random = np.random.default_rng(0)
    table, chosen = table_of(random.normal(size=(n, p))), np.empty(n, np.intp)
    weight, width = random.random(n) * (random.random(n) < share), table.shape[1]
    coef, scores = random.normal(size=width), np.empty(n)
    padded.set_scores(table, coef, weight, scores)
    np.testing.assert_allclose(scores, weight * (table @ coef), atol=1e-12)

    sums = coef.copy()
    padded.add_rows(table, weight, chosen, sums)
    np.testing.assert_allclose(sums, coef + weight @ table, atol=1e-12)

    gram, true = np.eye(width), np.eye(width) + (table.T * weight) @ table
    tiles = padded.aligned(2 * padded.TILE, width)
    assert padded.add_gram(table, weight, chosen, tiles, gram) == np.count_nonzero(weight)
    np.testing.assert_allclose(np.triu(gram), np.triu(true), atol=1e-12)

    assert padded.factorise(gram, p)
    solved = coef[:p].copy()
    triangular.solve_factored(gram, solved)
    np.testing.assert_allclose(true[:p, :p] @ solved, coef[:p], atol=1e-11)


def test_an_indefinite_matrix_has_no_factor():
    matrix = np.eye(8)
    matrix[2, 5] = 2
    assert not padded.factorise(matrix, 6)
