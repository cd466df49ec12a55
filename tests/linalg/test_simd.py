import numpy as np
import pytest

from separatrix.linalg import simd
from separatrix.linalg.jit import compiled


@compiled
def powers_of_two(x, out):
    for at in range(0, len(x), simd.lanes(x)):
        simd.store(out, at, simd.exp2(simd.load(x, at)))


@compiled
def summed_expression(x):
    summed = simd.filled(x, 0)
    for at in range(0, len(x), simd.lanes(x)):
        value = simd.load(x, at)
        summed += simd.where_less(value, 0, 0 - value, simd.fma(value, value, 1) / 2)
    return simd.total(summed) + simd.item(x, 3)


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 80), (np.float64, 1000)])
def test_exp2_is_right_to_rounding(dtype, reach):
    x = np.linspace(-reach, reach, 80_000).astype(dtype)
    x[:2] = 0, -np.inf
    out = np.empty_like(x)
    powers_of_two(x, out)
    np.testing.assert_allclose(out[2:], np.exp2(x[2:].astype(float)), rtol=2 * np.finfo(dtype).eps)
    assert out[0] == 1
    assert 0 < out[1] < 1e-24


def test_vector_arithmetic_matches_numpy():
    x = np.random.default_rng(0).normal(size=64)
    expected = np.where(x < 0, -x, (x * x + 1) / 2).sum() + x[3]
    assert summed_expression(x) == pytest.approx(expected, rel=1e-13)
