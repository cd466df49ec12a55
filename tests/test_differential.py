"""Awkward random problems: a fit that claims to have converged is never beaten by Clarabel's.

A quick slice runs by default. SEPARATRIX_PROBLEMS=7000 sets how many problems to try, and
SEPARATRIX_FIRST_SEED where to start. A failure names its seed.
"""

import os
import warnings
from collections import Counter
from functools import partial

import awkward
import numpy as np
import pytest
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from svm_checks import kernel_values

import separatrix as sx
from separatrix.linalg.storage import as_matrix
from separatrix.solvers import linear_svm_small
from separatrix.solvers.linear_svm import solve_linear_svm
from separatrix.solvers.status import Status

PROBLEMS = int(os.environ.get("SEPARATRIX_PROBLEMS", 560))
FIRST_SEED = int(os.environ.get("SEPARATRIX_FIRST_SEED", 0))
SMALL, LARGE = (2, 60), (1500, 5000)
EPSILON = np.finfo(float).eps


def fitted(model, problem):
    """Fit, and check that a warning is given just when the fit falls short."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("error", RuntimeWarning)
        model.fit(problem.stored, problem.y, problem.weight)
    assert model.converged_ != any(one.category is ConvergenceWarning for one in caught)
    return model


def verdict(ours, theirs, tol):
    """A rival that is itself far from the optimum proves little, so such problems are counted."""
    assert ours <= theirs * (1 + tol)
    return "optimal" if theirs <= ours * (1 + 1e-3) else "better"


def svm_objective(X, sign, upper, squared, coef):
    """The objective with the best intercept, forgiving the last few digits of each score."""
    scores = X @ coef
    forgiven = 1e-12 * (1 + np.abs(X) @ np.abs(coef))
    if np.isinf(upper[0]):
        half_width = (scores[sign > 0].min() - scores[sign < 0].max()) / 2
        return coef @ coef / 2 / half_width**2 if half_width > 0 else np.inf

    def slack(intercept):
        return np.maximum(1 - sign * (scores + intercept) - forgiven, 0)

    kinks = np.sort(sign - scores)
    if squared:
        ends = kinks[0] - 1, kinks[-1] + 1
        kinks = [optimize.brentq(lambda b: (upper * sign) @ slack(b), *ends, xtol=1e-15)]
    return coef @ coef / 2 + min(upper @ slack(b) ** (1 + squared) for b in kinks)


def judge_linear(problem, C, squared, coef, tol):
    upper = C * problem.weight
    objective = partial(svm_objective, problem.Z * problem.units, problem.sign, upper, squared)
    ours = objective(coef)
    rival = awkward.svm_coef(problem.Z, problem.units, problem.sign, upper, squared, ours)
    return verdict(ours, objective(rival), tol)


def assert_slack_matches_scores(model, problem, tol=1e-9):
    """The intercept, the scores of new rows and `slack_` all tell one story."""
    slack = np.maximum(1 - problem.sign * model.decision_function(problem.stored), 0)
    rounding = 0
    if hasattr(model, "coef_"):
        rounding = 50 * EPSILON * np.abs(problem.X).max(axis=0) @ np.abs(model.coef_[0])
    assert np.all(np.abs(slack - model.slack_) <= tol * (1 + slack) + rounding)


def linear_svm(model, seed, rows):
    problem = awkward.awkward_problem(seed, rows)
    is_impossible = np.isinf(problem.C) and not awkward.is_separable(problem.Z, problem.sign)
    model = model(problem.C)
    if is_impossible:
        with pytest.raises(sx.NotSeparableError):
            fitted(model, problem)
        return "no solution"
    assert fitted(model, problem).converged_
    alpha = model.dual_coef_[0] * problem.sign[model.support_]
    squared = getattr(model, "loss", "") == "squared_hinge"
    assert alpha.min() > 0
    assert squared or np.all(alpha <= problem.C * problem.weight[model.support_] * (1 + 1e-12))
    assert abs(model.dual_coef_.sum()) <= (1e-10 if rows is SMALL else 1e-6) * alpha.sum()
    assert_slack_matches_scores(model, problem)
    return judge_linear(problem, problem.C, squared, model.coef_[0], tolerance(model, rows))


def tolerance(model, rows):
    return 1e-7 if rows is SMALL else model.tol


def budget_svm(kernel, seed, rows):
    problem, random = awkward.awkward_problem(seed, rows), np.random.default_rng([seed, 1])
    model = sx.BudgetSVC(1, kernel=kernel, scale=kernel != "linear")
    most = 2 * np.bincount(problem.y, problem.weight).min()
    if kernel == "linear":
        least = awkward.least_slack(problem.Z, problem.sign, problem.weight)
    else:  # A radial kernel separates all but equal rows.
        twins = np.unique(problem.Z + 0.0, axis=0, return_inverse=True)[1].ravel()
        sides = [np.bincount(twins, problem.weight * (problem.y == side)) for side in (0, 1)]
        least = 2 * np.minimum(*sides).sum()
    model.budget = least + random.choice([-0.05, 0.01, 0.3, 0.7, 0.99]) * (most - least)
    if model.budget < 0 or least > most * (1 - 1e-7):
        model.budget = least / 2 if least > 1e-6 * most else 0.5 * most
    if model.budget < least:
        with pytest.raises(sx.NotSeparableError):
            fitted(model, problem)
        return "no solution"
    try:
        if not fitted(model, problem).converged_:
            return "short"
    except sx.NotSeparableError:
        assert kernel != "linear"  # Only a cost beyond float64 would meet the budget.
        return "refused"
    # A fit that is optimal at some cost, and spends the budget, solves the budget's problem.
    spent = problem.weight @ model.slack_
    assert model.budget * (1 - model.tol) <= spent <= model.budget * (1 + 1e-6)
    if kernel == "linear":
        assert_slack_matches_scores(model, problem)
        return judge_linear(problem, model.C_, False, model.coef_[0], tolerance(model, rows))
    assert_kernel_optimum(model, model.C_, problem, rows)
    return "optimal"


def kernel_matrix(model, problem):
    """The fit's scaling and gamma are set before it can fail, so this serves for a refusal too."""
    X = problem.Z * problem.units if model.kernel == "rbf" else problem.X - model.center_
    X = X / model.scale_
    return kernel_values(X, X, model.kernel, model.gamma_, model.degree, model.coef0)


def kernel_rival(K, sign, upper, size):
    """Clarabel's objective, on columns whose inner products are the kernel."""
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-12 * values[-1]
    Z, units = vectors[:, kept], np.sqrt(values[kept])
    coef = awkward.svm_coef(Z, units, sign, upper, False, size)
    return svm_objective(Z * units, sign, upper, False, coef)


def assert_kernel_optimum(model, C, problem, rows):
    """Judge by a duality gap computed from nothing, and where it is small enough, by Clarabel."""
    whole, sign, upper = kernel_matrix(model, problem), problem.sign, C * problem.weight
    K, coef = whole[:, model.support_], model.dual_coef_[0]
    scores, alpha = K @ coef + model.intercept_, coef * sign[model.support_]
    noise = 20 * EPSILON * (np.abs(K) @ np.abs(coef)).max()
    assert alpha.min() > 0
    assert np.all(alpha <= upper[model.support_] * (1 + 1e-9))
    assert abs(coef.sum()) <= 1e-9 * alpha.sum()
    error = np.abs(model.decision_function(problem.stored) - scores)
    assert np.all(error <= 1e-4 * (1 + np.abs(scores)) + noise)
    assert_slack_matches_scores(model, problem, (1e-8 if rows is SMALL else 2e-3) + 2 * noise)

    squared_norm = coef @ K[model.support_] @ coef
    dual, margins = alpha.sum() - squared_norm / 2, sign * scores + noise
    # Any multiple of the fit is a primal point.
    stretches = [1, 1 / max(margins.min(), 0.5), *(1 + np.logspace(-14, -2, 25))]
    primal = min(
        t * t * squared_norm / 2 + upper[short] @ (1 - t * margins[short])
        for t in stretches
        for short in [t * margins < 1 - 4 * EPSILON]
    )
    allowed = max(tolerance(model, rows), 2 * model.gap_ if rows is SMALL else 0)
    assert primal - dual <= allowed * dual + noise * alpha.sum()
    if rows is SMALL:
        assert (
            primal <= kernel_rival(whole, sign, upper, dual) * (1 + allowed) + noise * alpha.sum()
        )


def kernel_svm(kernel, seed, rows):
    problem, random = awkward.awkward_problem(seed, rows), np.random.default_rng([seed, 1])
    scale = bool(random.random() < 0.5)
    gamma = 10.0 ** random.integers(-2, 2) / problem.Z.shape[1] if scale else "scale"
    degree, coef0 = int(random.integers(1, 5)), float(random.integers(2))
    model, upper = (
        sx.SVC(problem.C, kernel, degree, gamma, coef0, scale=scale),
        problem.C * problem.weight,
    )
    try:
        outcome = "optimal" if fitted(model, problem).converged_ else "short"
    except sx.NotSeparableError:
        outcome = "no solution"
    except sx.DataError as error:
        if "ill-conditioned" not in str(error):
            raise
        outcome = "refused"
    if outcome == "optimal":
        assert_kernel_optimum(model, problem.C, problem, rows)
        return outcome
    # The only excuse is multipliers so large that float64 cannot hold the scores.
    K = kernel_matrix(model, problem)
    if np.isfinite(problem.C):
        assert outcome != "no solution"
        assert upper.sum() * K.max() > 1e11
    elif rows is SMALL and K.any():
        assert kernel_rival(K, problem.sign, upper, 1e4 / K.max()) * K.max() > 1e10
    return outcome


def logistic_objective(X, y, weight, l1, l2, coef):
    """With the best intercepts near the given ones, which offsets leave with few digits."""
    chances = special.softmax(X @ coef[:, :-1].T + coef[:, -1], axis=1)
    curvature = np.diag(weight @ chances) - (weight * chances.T) @ chances
    loss, gradient = awkward.logistic_loss(X, y, weight, coef)
    moved = coef.copy()
    moved[:, -1] -= np.linalg.lstsq(curvature, gradient[:, -1], rcond=1e-10)[0].clip(-1e-3, 1e-3)
    loss = min(loss, awkward.logistic_loss(X, y, weight, moved)[0])
    return loss + l1 * np.abs(coef[:, :-1]).sum() + l2 * np.sum(coef[:, :-1] ** 2) / 2


def logistic(l1_ratio, n_classes, seed, rows):
    """An `l1_ratio` of None is no penalty."""
    problem = awkward.awkward_problem(seed, rows, n_classes)
    C = np.inf if l1_ratio is None else problem.C if np.isfinite(problem.C) else 1.0
    model = sx.LogisticRegression(C, l1_ratio=l1_ratio or 0.0)
    if l1_ratio is None:
        is_complete, is_partial = awkward.separated_contests(problem.Z, problem.y)
        if is_complete:
            with pytest.raises(sx.SeparationError):
                fitted(model, problem)
            return "no solution"
    assert fitted(model, problem).converged_
    assert model.direction_.any() == (l1_ratio is None and is_partial)

    l1, l2 = model.l1_ratio / C, (1 - model.l1_ratio) / C
    terms = problem.y, problem.weight, l1, l2
    objective = partial(logistic_objective, problem.Z * problem.units, *terms)
    theirs = objective(awkward.logistic_coef(problem.Z, problem.units, *terms))
    if model.direction_.any():
        logs = model.predict_log_proba(problem.stored)[np.arange(len(problem.y)), problem.y]
        return verdict(-problem.weight @ logs, theirs, 1e-4)
    ours = np.c_[model.coef_, model.intercept_ + model.coef_ @ problem.offsets]
    ours = np.r_[np.zeros((n_classes - len(ours), ours.shape[1])), ours]
    ours[:, -1] -= ours[0, -1]  # A large shift in every score would only add rounding.
    reached = objective(ours)
    onward = objective(awkward.descended(problem.Z, problem.units, *terms, ours, reached))
    assert reached <= onward * (1 + 1e-7)
    return verdict(reached, theirs, 1e-7)


KINDS = {
    "ridge": partial(logistic, 0.0, 2),
    "lasso": partial(logistic, 1.0, 2),
    "elastic net": partial(logistic, 0.5, 2),
    "unpenalised": partial(logistic, None, 2),
    "multinomial ridge": partial(logistic, 0.0, 3),
    "multinomial lasso": partial(logistic, 1.0, 3),
    "multinomial unpenalised": partial(logistic, None, 3),
    "hinge": partial(linear_svm, partial(sx.LinearSVC, loss="hinge")),
    "squared hinge": partial(linear_svm, sx.LinearSVC),
    "linear kernel": partial(linear_svm, partial(sx.SVC, kernel="linear")),
    "rbf": partial(kernel_svm, "rbf"),
    "poly": partial(kernel_svm, "poly"),
    "linear budget": partial(budget_svm, "linear"),
    "rbf budget": partial(budget_svm, "rbf"),
}


def outcomes(kind, count, rows):
    tally = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        try:
            tally[KINDS[kind](seed, rows)] += 1
        except BaseException as failure:
            failure.add_note(f"The problem is {kind!r} with seed {seed} and {rows} rows.")
            raise
    print(kind, dict(tally))
    return tally


@pytest.mark.parametrize("kind", KINDS)
def test_small_problems(kind):
    tally = outcomes(kind, -(-PROBLEMS // len(KINDS)), SMALL)
    assert tally["optimal"] + tally["no solution"] >= tally.total() / 2


@pytest.mark.parametrize(
    "kind", ["ridge", "lasso", "hinge", "squared hinge", "rbf", "poly", "rbf budget"]
)
def test_problems_large_enough_for_a_rough_search(kind):
    outcomes(kind, 1 + PROBLEMS // 500, LARGE)


@pytest.mark.parametrize("kind", ["hinge", "squared hinge"])
def test_the_linear_methods_for_rows_beyond_the_cache(kind, monkeypatch):
    monkeypatch.setattr(linear_svm_small, "_MOST_CELLS", 0)
    outcomes(kind, PROBLEMS // len(KINDS), SMALL)
    outcomes(kind, 1 + PROBLEMS // 500, LARGE)


@pytest.mark.parametrize(
    ("kind", "seed", "rows"),
    [
        ("multinomial unpenalised", 200200, SMALL),  # Ties under separation, beside Unix times.
        ("multinomial ridge", 710133, SMALL),  # Next to nothing holds the classes' common part.
        ("multinomial lasso", 710152, SMALL),  # The null model is the optimum.
        ("linear kernel", 200030, SMALL),  # Repeated rows of very different weights.
        ("linear kernel", 200399, SMALL),
        ("rbf budget", 200014, LARGE),
    ],
)
def test_problems_at_the_edge_of_rounding(kind, seed, rows):
    assert KINDS[kind](seed, rows) == "optimal"


@pytest.mark.parametrize("squared", [False, True])
def test_the_linear_solver_at_a_tight_tolerance(squared):
    # On seed 5762, the multipliers collapse within a stage, which could fake convergence.
    for seed in [5762, *range(FIRST_SEED, FIRST_SEED + PROBLEMS // len(KINDS))]:
        problem = awkward.awkward_problem(seed)
        X, upper = as_matrix(problem.stored), problem.C * problem.weight
        found = solve_linear_svm(X, problem.sign, upper, tol=1e-8, squared=squared)
        if np.isfinite(problem.C) or awkward.is_separable(problem.Z, problem.sign):
            assert found.status is Status.CONVERGED
            judge_linear(problem, problem.C, squared, found.coef, 1e-7)


@pytest.mark.parametrize("seed", [9, 46])
def test_a_weak_lasso_on_more_columns_than_distinct_rows_takes_few_steps(seed):
    problem = awkward.awkward_problem(seed)
    model = fitted(sx.LogisticRegression(problem.C, l1_ratio=1, max_iter=100), problem)
    assert model.n_iter_ < 100
    assert np.count_nonzero(model.coef_) < len(np.unique(problem.Z, axis=0))


@pytest.mark.parametrize("seed", [76, 181, 354])
def test_a_budget_is_spent_in_spite_of_large_offsets(seed):
    assert budget_svm("linear", seed, SMALL) == "optimal"


@pytest.mark.parametrize(("n_classes", "seed"), [(3, 446), (3, 496), (3, 584), (5, 382)])
def test_a_weak_ridge_gets_past_rows_that_have_no_curvature(n_classes, seed):
    assert logistic(0.0, n_classes, seed, SMALL) in ("optimal", "better")
