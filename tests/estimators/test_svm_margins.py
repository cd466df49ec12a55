"""The maximal margin classifier and the slack budget."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import HARD_INPUTS, textbook_data
from scipy.optimize import minimize
from svm_checks import blobs, kernel_values, noisy_rings, plain_scores

import separatrix as sx
from separatrix.estimators.svm_spaces import KernelSpace


def dot(A, B):
    return A @ B.T


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("model", [sx.SVC(np.inf, "linear"), sx.BudgetSVC(0), sx.SVC(np.inf, dot)])
def test_the_ten_points_in_any_units(model, unit):
    X, y = textbook_data("separable_10.csv")
    model.fit(X * unit, y)
    assert model.margin_ / unit == pytest.approx(1.5 / np.sqrt(2), rel=1e-9)
    assert (model.support_ + 1).tolist() == [1, 7, 10]
    assert not model.slack_.any()
    if model.kernel == "linear":
        line = model.hyperplane_
        assert (line.slope, line.line_intercept / unit) == pytest.approx((1, -2.5), rel=1e-9)


@pytest.mark.parametrize("kernel", ["linear", dot])
def test_overlapping_classes_have_no_hard_margin(kernel):
    case = HARD_INPUTS["hard-margin-impossible"]
    with pytest.raises(sx.NotSeparableError, match=r"cannot be separated.*finite C"):
        sx.SVC(np.inf, kernel).fit(np.array(case["X"], float), case["y"])


def test_the_error_gives_the_least_budget_or_the_contradicting_rows():
    with pytest.raises(sx.NotSeparableError, match=r"budget of at least 7\.08\."):
        sx.SVC(np.inf, "linear").fit(*textbook_data("overlapping_14.csv"))
    with pytest.raises(sx.NotSeparableError, match="Rows 0 and 2"):
        sx.SVC(np.inf).fit([[1.0], [2.0], [1.0]], [0, 0, 1])


@pytest.mark.parametrize("n_rows", [80, 3000])
def test_a_polynomial_hard_margin_exists_only_if_the_ring_is_clean(n_rows):
    model = sx.SVC(np.inf, "poly", degree=2, coef0=1)
    with pytest.raises(sx.NotSeparableError):
        model.fit(*noisy_rings(n_rows))
    X, y = noisy_rings(n_rows, noise=0)
    margins = (2 * y - 1) * plain_scores(model.fit(X, y), X)
    assert margins.min() == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(margins[model.support_], 1, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", dot])
def test_a_thin_gap_is_found(kernel):
    X = np.array([[0, 0], [1, 0], [0.5, 1e-4], [0.5, 1], [0.2, -1]])
    assert sx.SVC(np.inf, kernel).fit(X, [0, 0, 1, 1, 0]).margin_ == pytest.approx(5e-5, rel=1e-6)


@pytest.mark.parametrize("kernel", ["linear", dot])
@pytest.mark.parametrize(("budget", "margin"), [(8, 3.276964), (13, 24.52937)])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_textbook_budgets(kernel, budget, margin, unit):
    X, y = textbook_data("overlapping_14.csv")
    model = sx.BudgetSVC(budget, kernel).fit(X * unit, y)
    assert model.margin_ / unit == pytest.approx(margin, rel=1e-6)
    assert model.slack_.sum() == pytest.approx(budget, rel=1e-9)
    same = sx.SVC(model.C_, kernel).fit(X * unit, y)
    assert same.margin_ == pytest.approx(model.margin_, rel=1e-8)


@pytest.mark.parametrize("kernel", ["linear", dot])
def test_budgets_out_of_range_give_the_range(kernel):
    X, y = textbook_data("overlapping_14.csv")
    with pytest.raises(sx.NotSeparableError, match=r"infeasible.*at least 7\.08 and below 14\."):
        sx.BudgetSVC(7.079, kernel).fit(X, y)
    with pytest.raises(ValueError, match=r"unbounded.*at least 7\.08 and below 14\."):
        sx.BudgetSVC(14, kernel).fit(X, y)
    assert sx.BudgetSVC(7.08, kernel).fit(X, y).slack_.sum() == pytest.approx(7.08)
    with pytest.raises(ValueError, match="No budget is valid"):
        sx.BudgetSVC(1, kernel).fit(np.array([[0.0], [1], [2], [3], [4]]), [0, 0, 1, 0, 0])


@given(seed=st.integers(0, 10**6), share=st.floats(0.01, 0.95))
def test_a_budget_gives_the_widest_margin_that_it_can_buy(seed, share):
    X, y = noisy_rings(12, 2, seed)
    weight, sign = np.random.default_rng(seed).integers(1, 4, 12), 2 * y - 1
    budget = share * 2 * np.bincount(y, weight).min()
    model = sx.BudgetSVC(budget, "rbf", gamma=2).fit(X, y, weight)
    assert weight @ model.slack_ <= budget * (1 + 1e-9)
    # Weak duality: no fit within the budget has a smaller ‖β‖²/2 than this bound.
    coef, vectors = model.dual_coef_[0], model.support_vectors_
    squared_norm = coef @ kernel_values(vectors, vectors, "rbf", 2) @ coef
    assert (coef * sign[model.support_] <= model.C_ * weight[model.support_] * (1 + 1e-9)).all()
    bound = np.abs(coef).sum() - squared_norm / 2 - model.C_ * budget
    assert 0.5 / model.margin_**2 == pytest.approx(bound, rel=1e-6)


def test_a_linear_budget_matches_a_general_solver():
    X, y = blobs(30, 2, 2, seed=3, spread=1.0)
    sign = 2 * y - 1
    constraints = [
        {"type": "ineq", "fun": lambda v: sign * (X @ v[:2] + v[2]) - 1 + v[3:]},
        {"type": "ineq", "fun": lambda v: np.append(v[3:], 20 - v[3:].sum())},
    ]
    found = minimize(lambda v: v[:2] @ v[:2], np.ones(33), constraints=constraints, tol=1e-12)
    assert sx.BudgetSVC(20).fit(X, y).margin_ == pytest.approx(found.fun**-0.5, rel=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_each_pair_of_a_larger_problem_gets_the_budget(kernel):
    X, y = blobs(2400, 3, spread=1.0)
    model = sx.BudgetSVC(1100, kernel).fit(X, y)
    assert model.C_.shape == model.margin_.shape == (3,)
    for a, b in (0, 1), (0, 2), (1, 2):
        spent = model.slack_[y == a, b].sum() + model.slack_[y == b, a].sum()
        assert 1100 * (1 - 1e-4) <= spent <= 1100 * (1 + 1e-9)


def test_a_hopeless_budget_is_refused_before_any_large_fit_at_a_huge_cost(monkeypatch):
    X, y = blobs(1500, 2, 2, spread=1.0)
    costs, solve = [], KernelSpace.solve

    def watched(space, pair, cost, *rest):
        costs.append(cost * (len(pair.rows) == len(X)))
        return solve(space, pair, cost, *rest)

    monkeypatch.setattr(KernelSpace, "solve", watched)
    with pytest.raises(sx.NotSeparableError, match="infeasible") as error:
        sx.BudgetSVC(10, "rbf").fit(X, y)
    assert max(costs) < 1000
    advised = float(re.search(r"at least ([\d.]+) and", str(error.value))[1])
    assert sx.BudgetSVC(advised, "rbf").fit(X, y).converged_


def test_a_lower_end_that_is_not_known_is_not_quoted():
    with pytest.raises(ValueError, match=r"unbounded.*below 1500, and above their overlap\."):
        sx.BudgetSVC(2000, "poly").fit(*blobs(1500, 2, 2, spread=1.0))


def test_crowded_overlap_is_found_without_fitting_every_row(monkeypatch):
    X, y = blobs(20_000, 2, 3, spread=0.5)
    sizes, solve = [], KernelSpace.solve

    def watched(space, pair, *rest):
        sizes.append(len(pair.rows))
        assert len(pair.rows) <= 1000
        return solve(space, pair, *rest)

    monkeypatch.setattr(KernelSpace, "solve", watched)
    with pytest.raises(sx.NotSeparableError, match="within rounding"):
        sx.SVC(np.inf).fit(X, y)
    assert sizes


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_budgets_probabilities_treat_weights_as_repeated_rows(kernel):
    for seed in range(25):
        X, y = blobs(30, 2, 3, seed, spread=6.0)
        weight = np.random.default_rng(seed).integers(1, 3, 30)
        model = sx.BudgetSVC(1, kernel, coef0=1, probability=True)
        weighted = model.fit(X, y, weight).predict_proba(X)
        repeated = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).predict_proba(X)
        np.testing.assert_allclose(weighted, repeated, atol=1e-6)
