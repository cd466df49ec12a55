import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from svm_checks import kernel_values

from separatrix.linalg import duplicates
from separatrix.linalg.kernel_cache import ActiveKernel
from separatrix.linalg.kernel_matrix import PADDING, CallableKernel, ComputedKernel
from separatrix.linalg.kernel_points import MIXED, Embedding, Kernel
from separatrix.linalg.kernel_tiles import dense_tiles


def computed(kernel, left, right, dtype=np.float64):
    embedding = Embedding(kernel, right)
    return ComputedKernel(embedding, embedding.points(left, dtype), embedding.points(right, dtype))


def unscaled(name, gamma, n_columns):
    return Kernel(name, gamma, 3, 0.0, np.zeros(n_columns), np.ones(n_columns))


@given(
    name=st.sampled_from(["rbf", "poly", "sigmoid"]),
    n_rows=st.sampled_from([1, 5, 7, 70]),
    n_columns=st.sampled_from([1, 17, 65, 600]),
    width=st.sampled_from([1, 9, 200]),
    density=st.sampled_from([0.02, 0.2, 1.0]),
    storage=st.tuples(*[st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array])] * 2),
    dtype=st.sampled_from([np.float32, np.float64]),
    degree=st.integers(0, 4),
    is_scaled=st.booleans(),
)
def test_blocks_and_products_match_the_formulas(
    name, n_rows, n_columns, width, density, storage, dtype, degree, is_scaled
):
    rng = np.random.default_rng(n_rows + width)
    left, right = (
        rng.normal(size=(n, width)) * (rng.random((n, width)) < density)
        for n in (n_rows, n_columns)
    )
    center, scale = is_scaled * rng.normal(size=width), 1 + is_scaled * rng.random(width)
    kernel = Kernel(name, 0.5 / width, degree, 0.3, center, scale)
    expected = kernel_values(
        (left - center) / scale, (right - center) / scale, name, kernel.gamma, degree, 0.3
    )
    matrix = computed(kernel, storage[0](left), storage[1](right), dtype)
    rows, columns = rng.permutation(n_rows), rng.permutation(n_columns)
    expected, coef = expected[np.ix_(rows, columns)], rng.normal(size=(n_columns, 2))
    atol = 300 * np.finfo(dtype).eps * max(1, np.abs(expected).max())
    np.testing.assert_allclose(matrix.block(rows, columns), expected, atol=atol)
    np.testing.assert_allclose(matrix.times(rows, columns, coef), expected @ coef, atol=9 * atol)
    one = coef[:, 0]
    np.testing.assert_allclose(matrix.times(rows, columns, one), expected @ one, atol=9 * atol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_sums_stay_finite_when_the_last_column_is_an_outlier(storage, dtype):
    X = np.vstack([np.zeros((40_000, 1)), np.linspace(5, 56, 2000)[:, None]])
    matrix = computed(unscaled("rbf", 1.0, 1), storage(X), storage(X), dtype)
    rows = np.arange(40_000, len(X))
    for last in rows[::97]:
        sums = matrix.times(rows, np.array([0, last]), np.ones(2))
        np.testing.assert_allclose(sums, np.exp(-((X[rows, 0] - X[last]) ** 2)), atol=2e-3)


@pytest.mark.parametrize("width", [47, 48, 49, 800])
def test_mixed_precision_is_closer_than_float32(width):
    X = np.random.default_rng(0).normal(size=(300, width))
    rows, expected = np.arange(300), kernel_values(X, X, "rbf", 0.5 / width)
    rough, mixed = (
        computed(unscaled("rbf", 0.5 / width, width), X, X, dtype).block(rows, rows) - expected
        for dtype in (np.float32, MIXED)
    )
    assert mixed.std() < 0.6 * rough.std() < 1e-7


@pytest.mark.parametrize("size", [100, 129, 300])
def test_a_square_block_from_one_triangle_is_the_whole_block(size):
    X = np.random.default_rng(0).normal(size=(400, 200))
    matrix, rows = computed(unscaled("rbf", 0.005, 200), X, X), np.arange(400)[::-1][:size].copy()
    square = matrix.square(rows)
    assert square.shape == (size, -(-size // PADDING) * PADDING)
    np.testing.assert_allclose(square[:, :size], kernel_values(X[rows], X[rows], "rbf", 0.005))
    assert np.isfinite(square).all()


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_near_rows_stay_accurate_in_a_column_of_vast_range(storage):
    rng = np.random.default_rng(0)
    times = 1.7e9 + 1e8 * rng.integers(0, 3, 90) + rng.integers(0, 4, 90)
    X = np.column_stack([times, rng.normal(size=90)])
    everything = np.arange(90)
    block = computed(unscaled("rbf", 0.5, 2), storage(X), storage(X)).block(everything, everything)
    np.testing.assert_allclose(block, kernel_values(X, X, "rbf", 0.5), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_absurdly_distant_rows_have_a_radial_kernel_of_zero(storage, dtype):
    right, left = np.eye(3), np.array([[1e300, -1e300, 0], [1e30, 0, 0]])
    matrix = computed(unscaled("rbf", 1, 3), storage(left), storage(right), dtype)
    np.testing.assert_allclose(matrix.block(np.arange(2), np.arange(3)), 0, atol=1e-20)


@pytest.mark.parametrize("n_slots", [0, 1, 7, 100])
def test_the_cache_never_changes_a_result(n_slots):
    rng = np.random.default_rng(0)
    X, computed_entries = rng.normal(size=(60, 3)), []

    def dot(A, B):
        computed_entries.append(len(A) * len(B))
        return A @ B.T

    rows = np.arange(60)
    active = ActiveKernel(CallableKernel(dot, X, X), rows, n_slots * 60 * 8)
    for step in range(30):
        if step % 10 == 9:
            kept = np.flatnonzero(rng.random(len(rows)) < 0.7)
            active.keep_only(kept)
            rows = rows[kept]
        K, chosen = X[rows] @ X[rows].T, rng.permutation(len(rows))[:9]
        coef, wanted = rng.normal(size=9), rng.random(len(rows)) < n_slots / 20
        np.testing.assert_allclose(active.times(chosen, coef, wanted), K[:, chosen] @ coef)
        np.testing.assert_allclose(active.block(chosen)[:, :9], K[np.ix_(chosen, chosen)])
    if n_slots == 100:
        assert sum(computed_entries) <= 60 * 60


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_only_equal_rows_are_merged_even_when_keys_collide(storage):
    X = storage(np.array([[1e20, 0], [1e20, 1e-9], [1e20, 0], [0, 0], [0, 0]]))
    keys = duplicates.row_keys(X)
    assert keys[0] == keys[1]
    assert duplicates.first_equal(X, keys, np.arange(5)).tolist() == [0, 1, 0, 3, 3]


def test_strided_indices_compile_nothing_new():
    X, rows = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20)
    matrix = computed(unscaled("rbf", 1.0, 3), X, X)
    whole, n_compiled = matrix.block(rows, rows), len(dense_tiles.signatures)
    np.testing.assert_array_equal(matrix.block(rows[::2], rows[::3]), whole[::2, ::3])
    assert len(dense_tiles.signatures) == n_compiled
