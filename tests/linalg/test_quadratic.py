import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from separatrix.linalg.quadratic import minimise_quadratic


@given(st.integers(0, 10_000), st.integers(1, 60), st.integers(1, 80), st.sampled_from([0, 0.01]))
def test_the_minimum_meets_its_conditions_at_any_rank(seed, size, rank, ridge):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(rank, size)) + 2 * rng.normal(size=(rank, 1))
    hessian, gradient = root.T @ root, root.T @ rng.normal(size=rank)
    start, lasso = rng.normal(size=size), 10 ** rng.uniform(-2, 0, size) * (np.arange(size) > 0)
    terms = np.array([start, gradient, np.full(size, ridge), lasso])
    coef, fall = minimise_quadratic(hessian, terms, negligible=0.0, slack=0.0)

    def value(coef):
        step = coef - start
        return (gradient + hessian @ step / 2) @ step + (ridge * abs(coef) / 2 + lasso) @ abs(coef)

    slope = gradient + hessian @ (coef - start) + ridge * coef
    violation = np.where(coef != 0, abs(slope + lasso * np.sign(coef)), abs(slope) - lasso)
    # The search ends once a sweep gains under 1e-5 of the fall.
    assert np.all(violation <= np.sqrt(1e-4 * fall * (hessian.diagonal() + ridge)) + 1e-12)
    assert fall == pytest.approx(value(start) - value(coef), rel=1e-8, abs=1e-12)
