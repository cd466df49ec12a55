"""The compiled pass over an array and its coarse stand-in, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special

from separatrix.linalg.losses import Binomial, Multinomial
from separatrix.linalg.rows import Rows
from separatrix.linalg.storage import as_matrix

SEEDS = st.integers(0, 2**32 - 1)


def random_loss(rng, n, k):
    weight, offset = rng.random(n) * (rng.random(n) < 0.9), rng.normal(size=(k, n))
    if k == 1:
        return Binomial(rng.integers(0, 3, n) / 2, weight, offset)
    return Multinomial(rng.integers(0, k, n), weight, offset, k)


def by_definition(X, loss, coef):
    """The loss, its gradient and its Hessian."""
    Z = np.column_stack([np.ones(len(X)), X])
    scores = coef @ Z.T + loss.offset
    if loss.k == 1:
        scores, observed = np.vstack([0 * scores, scores]), np.array([1 - loss.target, loss.target])
    else:
        observed = np.eye(loss.k)[loss.target].T
    log_p = special.log_softmax(scores, axis=0)
    p = np.exp(log_p)[-loss.k :]
    bend = (np.eye(loss.k)[:, :, None] * p - p[:, None] * p) * loss.weight
    hessian = (Z.T * bend[:, :, None] @ Z).transpose(0, 2, 1, 3).reshape(coef.size, -1)
    gradient = (p - observed[-loss.k :]) * loss.weight @ Z
    return -(observed * log_p * loss.weight).sum(), gradient, hessian


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@given(SEEDS, st.integers(1, 300), st.integers(0, 41), st.sampled_from([1, 1, 3, 9, 18]))
def test_a_pass_matches_the_definition_at_any_size(store, seed, n, p, k):
    rng = np.random.default_rng(seed)
    X, loss, coef = rng.normal(size=(n, p)), random_loss(rng, n, k), rng.normal(size=(k, 1 + p))
    rows = Rows(as_matrix(store(X)), loss)
    at = rows.expand(coef)
    for found, expected in zip(
        (at.loss, at.gradient, rows.hessian(at)), by_definition(X, loss, coef), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integers_keep_their_sign(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    X, coef = rng.integers(limits.min, limits.max, (70, 19), dtype), rng.normal(size=19)
    assert_allclose(as_matrix(X).times(coef), X @ coef, rtol=1e-12)


@pytest.mark.parametrize("k", [1, 3, 300])
def test_a_tiny_loss_keeps_its_digits_and_an_even_one_is_the_log_of_the_classes(k):
    loss = (Multinomial if k > 1 else Binomial)(
        np.ones(1, float if k == 1 else int), np.ones(1), k=k
    )
    scores, curvature = np.zeros((k, 1)), np.empty((k, 1))
    even = loss.differentiate(slice(0, 1), scores.copy(), curvature, 0.0)
    assert even == pytest.approx(np.log(max(k, 2)), rel=1e-14)
    scores[min(1, k - 1)] = 60
    tiny = loss.differentiate(slice(0, 1), scores, curvature, 0.0)
    assert tiny == pytest.approx(max(k - 1, 1) * np.exp(-60), rel=1e-12, abs=0)


@pytest.mark.parametrize("rough", [False, True])
def test_a_gram_matrix_of_several_panels(rough):
    rng = np.random.default_rng(0)
    Z, weight = np.column_stack([np.ones(450), rng.normal(size=(450, 511))]), rng.random(450)
    gram = as_matrix(Z[:, 1:]).bordered_gram(weight, rough=rough)
    assert_allclose(gram, Z.T * weight @ Z, rtol=0, atol=1e-3 if rough else 1e-11)


@pytest.mark.parametrize("order", "CF")
def test_a_sampled_hessian_is_near_the_whole_one(order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(40_000, 5)), order=order)
    rows = Rows(as_matrix(X), random_loss(rng, len(X), 1))
    at = rows.expand(rng.normal(size=(1, 6)))
    ratios = np.linalg.eigvals(np.linalg.solve(rows.hessian(at), rows.hessian(at, 4000)))
    assert 0 < np.abs(ratios - 1).max() < 0.15


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f8", "F"), ("f4", "C")])
def test_coarse_rows_are_close_even_with_a_rare_column(dtype, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(1, 3, (9000, 61)), dtype, order)
    X[:, 7] = np.arange(9000) == 8000
    matrix = as_matrix(X)
    moments = matrix.moments(np.ones(9000))
    rows = Rows(matrix.standardised(moments.mean, moments.spread), random_loss(rng, 9000, 1))
    coef = rng.normal(size=(1, 62)) / 8
    true, near = rows.expand(coef), rows.coarse().expand(coef)
    assert near.loss == pytest.approx(true.loss, rel=1e-3)
    assert 0 < np.abs(near.gradient - true.gradient).max() < 1e-2 * np.abs(true.gradient).max()
