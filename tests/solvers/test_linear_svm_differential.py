"""Awkward small problems, checked against Clarabel and a linear program."""

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from separatrix.linalg.storage import as_matrix
from separatrix.solvers.linear_svm import solve_linear_svm
from separatrix.solvers.status import Status


def awkward_problem(seed, most_rows=60):
    """Plain columns Z, and the units and offsets in which the solver will see them."""
    random = np.random.default_rng(seed)
    n, p = random.integers(2, most_rows), random.choice([1, 2, 3, 5, 12, 40])
    Z = random.normal(size=(n, p))
    Z = np.round(Z * (grid := random.choice([0.5, 1, 4, 1024]))) / grid
    if random.random() < 0.3:
        Z = Z[random.integers(0, max(2, n // 2), n)]
    if random.random() < 0.2:
        Z[:, -1] = random.choice([0, 1]) * Z[:, 0]
    score = Z @ random.normal(size=p) + random.choice([0, 0.3, 3]) * random.normal(size=n)
    sign = np.where(score > np.quantile(score, random.choice([0.5, 0.7, 0.95])), 1.0, -1.0)
    if abs(sign.sum()) == n:
        sign[0] *= -1
    # Powers of two, from 1e-8 to 1e8, keep ties and collinearity exact.
    units = 2.0 ** (random.integers(-27, 28, random.choice([1, p])) * (random.random() < 0.6))
    offsets = (random.random(p) < random.choice([0, 0.5])) * 1.7e9 * units
    C = 10.0 ** random.integers(-6, 13) if random.random() < 0.8 else np.inf
    weight = np.exp(2 * random.normal(size=n)) if random.random() < 0.3 else np.ones(n)
    return Z, units * np.ones(p), offsets, sign, C * weight


def objective(X, sign, upper, squared, coef):
    """The objective with the best intercept, forgiving the last few digits of each score."""
    scores = X @ coef
    forgiven = 1e-12 * (1 + np.abs(X) @ np.abs(coef))
    if np.isinf(upper[0]):
        half_width = (scores[sign > 0].min() - scores[sign < 0].max()) / 2
        return coef @ coef / 2 / half_width**2 if half_width > 0 else np.inf

    def loss(intercept):
        slack = np.maximum(1 - sign * (scores + intercept) - forgiven, 0)
        return upper @ slack ** (1 + squared)

    candidates = list(sign - scores)
    if squared:
        kinks = np.sort(candidates)
        for between in (kinks[1:] + kinks[:-1]) / 2:
            cost = upper * (sign * (scores + between) < 1)
            candidates += [cost @ (sign - scores) / cost.sum()] if cost.any() else []
    return coef @ coef / 2 + min(map(loss, candidates))


def clarabel_coef(Z, units, sign, upper, squared):
    n, p = Z.shape
    slacks = 0 if np.isinf(upper[0]) else n
    cost = upper[:slacks]
    size = max(np.median(units**-2.0), cost.max(initial=0))
    P = sparse.diags(np.r_[units**-2.0, 0, 2 * cost * squared] / size, format="csc")
    q = np.r_[np.zeros(p + 1), cost * (not squared)] / size
    margins = np.c_[sign[:, None] * Z, sign, np.eye(n)[:, :slacks]]
    A = -sparse.csc_matrix(np.r_[margins, np.eye(p + 1 + slacks)[p + 1 :]])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-13
    bounds, cones = -np.r_[np.ones(n), np.zeros(slacks)], [clarabel.NonnegativeConeT(n + slacks)]
    answer = clarabel.DefaultSolver(P, q, A, bounds, cones, settings).solve().x
    return np.nan_to_num(answer[:p]) / units


def check(seed, squared, most_rows=60):
    Z, units, offsets, sign, upper = awkward_problem(seed, most_rows)
    X = Z * units + offsets
    stored = sparse.csr_array(X) if seed % 4 == 0 else X
    found = solve_linear_svm(as_matrix(stored), sign, upper, tol=1e-8, squared=squared)

    if np.isinf(upper[0]):
        margins = sign[:, None] * np.c_[Z, np.ones(len(Z))]
        lp = linprog(np.zeros(Z.shape[1] + 1), -margins, -np.ones(len(Z)), bounds=(None, None))
        assert (found.status is Status.UNBOUNDED) == (lp.status == 2)
        if lp.status == 2:
            return
    assert found.status is Status.CONVERGED
    assert found.alpha.min() >= 0
    assert squared or np.all(found.alpha <= upper)
    assert abs(found.alpha @ sign) <= 1e-10 * found.alpha.sum()
    ours, theirs = (
        objective(Z * units, sign, upper, squared, coef)
        for coef in (found.coef, clarabel_coef(Z, units, sign, upper, squared))
    )
    assert ours <= theirs * (1 + 1e-7)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("first", range(0, 300, 100))
def test_never_worse_than_clarabel(first, squared):
    for seed in range(first, first + 100):
        check(seed, squared)


def test_multipliers_that_collapse_within_a_stage_do_not_fake_convergence():
    check(5762, squared=True)
