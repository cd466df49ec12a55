import os
import subprocess
import sys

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


FITS = """
import numpy as np, separatrix as sx
X = np.random.default_rng(0).normal(size=(1300, 21))
y = X[:, 0] * X[:, 1] + X[:, 2] > 0
models = sx.SVC(tol=1e-5), sx.LogisticRegression()
scores = np.concatenate([model.fit(X, y).decision_function(X[:50]) for model in models])
"""


def test_a_processor_with_narrow_vectors_gives_the_same_fits(tmp_path):
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    plain.pop("NUMBA_CPU_FEATURES", None)
    script = FITS + f"np.save({str(tmp_path / 'scores')!r}, scores)"
    subprocess.run([sys.executable, "-c", script], env=plain, check=True, capture_output=True)
    here = {}
    exec(FITS, here)
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), here["scores"], atol=2e-4)


def test_vector_arithmetic_matches_numpy():
    x = np.random.default_rng(0).normal(size=64)
    expected = np.where(x < 0, -x, (x * x + 1) / 2).sum() + x[3]
    assert summed_expression(x) == pytest.approx(expected, rel=1e-13)
