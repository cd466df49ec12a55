from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import TEXTBOOK, textbook_data
from scipy import sparse

from separatrix.linalg import pool
from separatrix.linalg.storage import as_matrix
from separatrix.solvers import linear_svm_small
from separatrix.solvers.linear_svm import solve_linear_svm
from separatrix.solvers.status import Status


@pytest.fixture(params=["in one loop", "as if large"])
def either_size(request, monkeypatch):
    if request.param == "as if large":
        monkeypatch.setattr(linear_svm_small, "_MOST_CELLS", 0)


def solve(X, sign, C, tol=1e-4, **options):
    return solve_linear_svm(as_matrix(X), sign, C * np.ones(len(sign)), tol=tol, **options)


def simulated(n, p, noise=0.5, density=None, seed=0):
    random = np.random.default_rng(seed)
    X = (
        random.normal(size=(n, p))
        if density is None
        else sparse.random_array((n, p), density=density, format="csr", rng=random)
    )
    score = X @ random.normal(size=p)
    score = (score - score.mean()) / score.std() + noise * random.normal(size=n)
    return X, np.where(score > 0.3, 1.0, -1.0)


def textbook_gap(X, sign, C, found, squared=False):
    """Primal less dual, from their definitions, after checking that the dual point is feasible."""
    alpha = found.alpha
    assert alpha.min() >= 0
    assert squared or np.all(alpha <= C)
    assert abs(alpha @ sign) <= 1e-10 * alpha.sum()
    slack = np.maximum(1 - sign * (X @ found.coef + found.intercept), 0)
    if np.all(np.isinf(C)):
        primal = found.coef @ found.coef / 2 / (1 - slack.max()) ** 2
    else:
        primal = found.coef @ found.coef / 2 + np.sum(C * slack ** (1 + squared))
    pull = X.T @ (alpha * sign)
    dual = alpha.sum() - pull @ pull / 2 - squared * np.sum(alpha**2 / (4 * C))
    return 1 - dual / primal


SHAPES = {
    "small": (200, 4, 0.5, None),
    "medium": (900, 60, 0.5, None),
    "tall": (20_000, 6, 0.5, None),
    "square": (1500, 120, 0.5, None),
    "roomy": (650, 450, 0.5, None),
    "wide": (60, 1500, 0.5, None),
    "sparse": (3000, 80, 0.5, 0.1),
    "text": (2500, 6000, 0.5, 0.004),
}


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize(("C", "tol"), [(1, 1e-4), (1e-3, 1e-10), (30, 1e-10)])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.usefixtures("either_size")
def test_the_reported_gap_is_the_true_one(shape, C, tol, squared):
    X, sign = simulated(*SHAPES[shape])
    found = solve(X, sign, C, tol, squared=squared)
    assert found.status is Status.CONVERGED
    assert found.gap <= (tol if len(sign) > 1000 else 1e-10)
    assert textbook_gap(X, sign, C, found, squared) == pytest.approx(found.gap, abs=1e-9)


@pytest.mark.parametrize("shape", [(30_000, 5, 0), (2500, 80, 0), (1200, 6000, 0.5, 0.004)])
def test_a_large_hard_margin_is_exact(shape):
    X, sign = simulated(*shape)
    found = solve(X, sign, np.inf)
    assert found.status is Status.CONVERGED
    assert abs(textbook_gap(X, sign, np.inf, found)) < 1e-8


@pytest.mark.parametrize("shape", [(30_000, 5, 0), (2500, 80, 0), (2500, 20_000, 0.5, 0.001)])
def test_one_contradiction_rules_out_a_hard_margin(shape):
    X, sign = simulated(*shape)
    rows = np.r_[0 : len(sign), 7]
    assert solve(X[rows], np.r_[sign, -sign[7]], np.inf).status is Status.UNBOUNDED


@pytest.mark.parametrize("C", [1e6, 1e10, 1e30, np.inf])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, 1.7e9), (1e-2, 0), (1e8, 0), (3, -1e12)])
def test_the_textbooks_margin_in_any_units(C, unit, offset):
    X, y = textbook_data("separable_10.csv")
    found = solve(X * unit + offset, np.where(y == "magenta", 1.0, -1.0), C)
    np.testing.assert_allclose(found.coef * unit, [-2 / 3, 2 / 3], rtol=1e-12)
    assert found.intercept == pytest.approx(5 / 3, abs=1e-12 + 1e-15 * abs(offset))
    assert np.flatnonzero(found.alpha).tolist() == [0, 6, 9]


@pytest.mark.parametrize("name", ["overlapping_cost0.1", "overlapping_cost1"])
def test_the_textbooks_soft_margins(name):
    case = TEXTBOOK["cases"][name]
    X, y = textbook_data(case["data"])
    found = solve(X, np.where(y == "magenta", 1.0, -1.0), case["settings"]["cost"])
    np.testing.assert_allclose(found.coef, case["optimum"]["coef"], rtol=1e-10)
    assert found.intercept == pytest.approx(case["optimum"]["intercept"], rel=1e-10)


@pytest.mark.parametrize("bits", [10, 25, 40])
def test_a_thin_gap_is_told_from_none(bits):
    sign, along = np.array([1.0, 1, -1, -1]), np.array([0.0, 3, 1, 2])
    found = solve(np.c_[along, along + (sign > 0) * 2.0**-bits], sign, np.inf)
    assert found.status is Status.CONVERGED
    # A change in the last bit of a value moves the answer by this much.
    np.testing.assert_allclose(found.coef / 2.0 ** (bits + 1), [-1, 1], rtol=2.0 ** (bits - 51))
    assert solve(np.c_[along, along], sign, np.inf).status is Status.UNBOUNDED


def test_with_no_free_multiplier_the_intercept_is_the_midpoint():
    found = solve(np.array([[0.0], [1], [2], [7]]), np.array([-1.0, -1, 1, 1]), 0.01)
    assert found.alpha.tolist() == [0.01] * 4
    assert found.coef[0] == pytest.approx(0.08)
    assert found.intercept == pytest.approx((-1 + (1 - 0.56)) / 2)


@pytest.mark.parametrize("C", [1e-6, 1, 1e8])
@pytest.mark.parametrize(("n", "seed"), [(300, 1), (1500, 2), (1500, 3), (5000, 1), (5000, 5)])
@pytest.mark.usefixtures("either_size")
def test_a_swamped_class_gives_exact_zeros(n, seed, C):
    random = np.random.default_rng(seed)
    X, sign = random.normal(size=(n, 3)), np.where(np.arange(n) % 20, -1.0, 1.0)
    found = solve((X + 0.3 * (sign[:, None] > 0)) * [1, 500, 1e4], sign, C)
    assert found.status is Status.CONVERGED
    assert (found.coef.tolist(), found.intercept) == ([0, 0, 0], -1)


@pytest.mark.parametrize("units", [[1e3, 1, 3e-8], [6e-5] * 3])
def test_exact_zeros_where_a_column_moves_no_score(units):
    X = np.random.default_rng(1).normal(size=(300, 3))
    sign = np.where(np.arange(300) % 20, -1.0, 1.0)
    assert not solve(X * units, sign, 0.01).coef.any()


@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.usefixtures("either_size")
def test_a_tiny_cost_still_finds_the_direction(n):
    X, sign = simulated(n, 4)
    loose, tight = (solve(X, sign, 1e-8, tol).coef for tol in (1e-4, 1e-12))
    assert np.linalg.norm(loose - tight) < 0.05 * np.linalg.norm(tight)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("shape", ["small", "square", "text"])
@pytest.mark.usefixtures("either_size")
def test_any_start_leads_to_the_same_optimum(shape, squared):
    X, sign = simulated(*SHAPES[shape])
    cold = solve(X, sign, 1, 1e-9, squared=squared)
    for start in (solve(X, sign, 0.7), solve(X, sign, 50), solve(X, np.roll(sign, 1), 1)):
        warm = solve(X, sign, 1, 1e-9, start=start, squared=squared)
        assert warm.status is Status.CONVERGED
        np.testing.assert_allclose(warm.coef, cold.coef, atol=2e-3)


@given(st.integers(0, 10_000), st.sampled_from([0.01, 1, 1e4]), st.booleans())
def test_a_weight_is_a_repeated_row(seed, C, squared):
    X, sign = simulated(30, 3, seed=seed)
    counts = np.random.default_rng(seed).integers(1, 4, 30)
    weighted = solve(X, sign, C * counts, squared=squared)
    repeated = solve(X.repeat(counts, axis=0), sign.repeat(counts), C, squared=squared)
    np.testing.assert_allclose(weighted.coef, repeated.coef, rtol=1e-7, atol=1e-9)
    assert weighted.intercept == pytest.approx(repeated.intercept, rel=1e-7, abs=1e-9)


@pytest.mark.usefixtures("either_size")
def test_running_out_of_steps_is_reported():
    gaps = []
    found = solve(*simulated(3000, 10), 1, 1e-10, max_steps=2, monitor=gaps.append)
    assert (found.status, found.steps, found.gap) == (Status.OUT_OF_STEPS, 2, min(gaps))


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.usefixtures("either_size")
def test_a_large_cost_on_barely_separable_rows_takes_few_steps(monkeypatch, squared):
    X, sign = simulated(1100, 400)
    turns = []
    monkeypatch.setattr(linear_svm_small, "_CALL_COST", 0)
    monkeypatch.setattr(pool, "checkpoint", lambda: turns.append(None))
    assert textbook_gap(X, sign, 1e4, solve(X, sign, 1e4, squared=squared), squared) <= 1e-4
    assert len(turns) < 300


@pytest.mark.parametrize("squared", [False, True])
def test_pauses_for_ctrl_c_do_not_change_the_answer(monkeypatch, squared):
    X, sign = simulated(500, 60)
    straight, pauses = solve(X, sign, 100, squared=squared), []
    monkeypatch.setattr(linear_svm_small, "_CALL_COST", 0)
    monkeypatch.setattr(pool, "checkpoint", lambda: pauses.append(None))
    paused = solve(X, sign, 100, squared=squared)
    assert len(pauses) > paused.steps == straight.steps
    np.testing.assert_array_equal(paused.coef, straight.coef)


@pytest.mark.usefixtures("either_size")
def test_threads_do_not_change_the_answer():
    X, sign = simulated(30_000, 20)
    alone = solve(X, sign, 1)
    for found in pool.run(lambda _: solve(X, sign, 1), range(3)):
        np.testing.assert_array_equal(found.coef, alone.coef)


@pytest.mark.parametrize("p", [1, 40])
@pytest.mark.usefixtures("either_size")
def test_a_huge_squared_cost_on_separable_data_gives_the_hard_margin(p):
    X, sign = simulated(3000, p, noise=0)
    X = np.round(X * 4) if p == 1 else X
    sign = np.where(X[:, 0] > 2, 1.0, -1.0) if p == 1 else sign
    found = solve(X, sign, 1e18, 1e-9, squared=True)
    assert found.status is Status.CONVERGED
    np.testing.assert_allclose(found.coef, solve(X, sign, np.inf).coef, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("C", [1e-4, 3e-3, 1e3])
@pytest.mark.parametrize("kind", ["offset", "twins", "contradiction", "low rank"])
def test_a_few_long_rows_are_solved_exactly(kind, C, squared):
    X, sign = simulated(70, 300)
    if kind == "low rank":
        X = X[:, :5] @ X[:5]
    elif kind != "offset":
        X[:10], sign[:10] = X[10:20], sign[10:20] * (1 if kind == "twins" else -1)
    found = solve(X + 20 * (kind == "offset"), sign, C, squared=squared)
    found = replace(found, intercept=found.intercept + 20 * (kind == "offset") * found.coef.sum())
    assert found.status is Status.CONVERGED
    assert abs(textbook_gap(X, sign, C, found, squared)) < 1e-7


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_long_rows_with_sentinels_take_little_work(monkeypatch, storage, squared):
    X, sign = simulated(80, 900)
    X[[3, 9, 20, 41], [0, 1, 1, 2]] = 99999999
    X[70:], sign[70:] = X[60:70], -sign[60:70]
    X[:, 5] = 7
    # Every loop of the solver stops here once a turn.
    turns = []
    monkeypatch.setattr(pool, "checkpoint", lambda: turns.append(None))
    found = solve(storage(X), sign, 10, squared=squared)
    assert found.status is Status.CONVERGED
    assert abs(textbook_gap(X, sign, 10, found, squared)) < 1e-7
    assert found.coef[5] == 0
    assert len(turns) < 1000  # Conjugate gradients alone take about 4,000.


@pytest.mark.parametrize("squared", [False, True])
def test_nearly_empty_rows_at_a_large_cost_take_little_work(monkeypatch, squared):
    X, sign = simulated(600, 3000, density=7e-4)
    turns = []
    monkeypatch.setattr(pool, "checkpoint", lambda: turns.append(None))
    found = solve(X, sign, 1e4, squared=squared)
    assert found.gap <= 1e-12
    assert abs(textbook_gap(X, sign, 1e4, found, squared)) < 1e-9
    assert len(turns) < 100  # Newton's method takes thousands.


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.usefixtures("either_size")
def test_a_sentinel_beyond_the_margin_changes_nothing(squared):
    X, sign = simulated(3000, 5, noise=1.5)
    X *= [1e-2, 1, 400, 1e-3, 5000]
    plain = solve(X[2:], sign[2:], 30, 1e-10, squared=squared)
    for row, column in enumerate([0, 3]):
        X[row, column], sign[row] = 99999999, np.sign(plain.coef[column])
    found = solve(X, sign, 30, 1e-10, squared=squared)
    assert found.status is Status.CONVERGED
    assert X[2:] @ found.coef == pytest.approx(X[2:] @ plain.coef, abs=1e-3)
