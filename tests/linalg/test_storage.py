import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from separatrix.linalg import pool, storage
from separatrix.linalg.storage import as_matrix, compacted

STORAGE = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "csr": sparse.csr_array,
}


@pytest.fixture(params=STORAGE)
def store(request):
    return lambda X: as_matrix(STORAGE[request.param](X))


@pytest.mark.parametrize("n_rows", [1, 7, 60_001])
@pytest.mark.parametrize("offset", [0, 2**22])
def test_products_match_numpy(store, n_rows, offset):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, (n_rows, 11)) * (rng.random((n_rows, 11)) < 0.5) / 2
    X[:, 3] += offset
    center, scale = X.mean(axis=0) + 0.1, rng.uniform(0.5, 2, 11)
    matrix, Z = store(X).standardised(center, scale), (X - center) / scale
    weight = rng.random(n_rows) * (np.arange(n_rows) % 3 != 1)
    bordered = np.column_stack([np.ones(n_rows), Z])

    def close(actual, expected, tolerance=1e-12):
        assert_allclose(actual, expected, atol=tolerance * max(1, np.abs(expected).max()), rtol=0)

    for shape in [(), (1,), (3,)]:
        coef, values = rng.normal(size=(11, *shape)), rng.normal(size=(n_rows, *shape))
        close(matrix.times(coef), Z @ coef)
        close(matrix.transposed_times(values), Z.T @ values)
    for k in (1, 3):
        coef = rng.normal(size=(k, 12))
        swept = matrix.sweep(coef, lambda rows, scores: np.tanh(scores) * weight[rows])
        close(swept, np.tanh(coef @ bordered.T) * weight @ bordered)
    close(matrix.gram(weight), Z.T * weight @ Z)
    close(matrix.bordered_gram(weight, rough=True), bordered.T * weight @ bordered, 1e-5)
    close(matrix.squared_lengths(), (Z**2).sum(axis=1))
    close(matrix.take(np.array([0, n_rows - 1, 0])).to_dense(), Z[[0, -1, 0]])
    array, shift = matrix.take_columns(np.array([1, 3])).by_column()
    close(array.toarray() - shift, Z[:, [1, 3]])
    moments, mean = matrix.moments(weight), np.average(Z, axis=0, weights=weight)
    close(moments.mean, mean)
    close(moments.spread, np.sqrt(np.average((Z - mean) ** 2, axis=0, weights=weight)))


@pytest.mark.parametrize("kind", ["rows", "columns", "csr"])
def test_moments_of_extreme_and_constant_columns(kind):
    base = np.array([1.0, 0.0, 5.0, 2.0])
    X = np.column_stack([base * 1e-170, base * 1e170, base + 1.7e15, np.full(4, 0.1)])
    X = np.vstack([X, [1e300, 0, 0, 7]])
    moments = as_matrix(STORAGE[kind](X)).moments(np.array([0.1, 0.1, 0.1, 0.1, 0]))
    assert_allclose(moments.spread, base.std() * np.array([1e-170, 1e170, 1, 0]), rtol=1e-13)
    assert_allclose(moments.mean, [2e-170, 2e170, 1.7e15 + 2, 0.1], rtol=1e-13)


def test_sums_do_not_depend_on_the_number_of_threads(store):
    rng = np.random.default_rng(1)
    matrix, values = store(rng.normal(size=(50_000, 20))), rng.random(50_000)
    with pool.threads(1):
        serial = matrix.transposed_times(values), matrix.gram(values)
    with pool.threads():
        assert_array_equal(matrix.transposed_times(values), serial[0])
        assert_array_equal(matrix.gram(values), serial[1])


def test_a_large_array_is_compacted_only_if_the_fit_stays_in_a_quarter_of_it(monkeypatch):
    monkeypatch.setattr(storage, "_LARGE_BYTES", 0)
    draws = np.random.default_rng(2).random((6000, 100))
    assert not sparse.issparse(compacted(1.0 * (draws < 0.12)))
    assert sparse.issparse(compacted(1.0 * (draws < 0.08)))


def test_only_arrays_of_mostly_zeros_are_compacted():
    rng = np.random.default_rng(2)
    full = rng.normal(size=(15_000, 40))
    X = full * (rng.random(full.shape) < 0.05)
    X[9, 39] = np.nan
    assert_array_equal(compacted(X).toarray(), X)
    assert compacted(full) is full
