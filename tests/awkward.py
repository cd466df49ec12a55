"""Seeded random problems with everything that upsets a solver, and Clarabel's answers to them."""

from dataclasses import dataclass

import clarabel
import numpy as np
from scipy import sparse
from scipy.optimize import linprog, minimize


@dataclass
class Awkward:
    """Plain columns Z, and the units and offsets in which an estimator sees them."""

    Z: np.ndarray
    units: np.ndarray
    offsets: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    C: float
    is_sparse: bool

    @property
    def X(self):
        return self.Z * self.units + self.offsets

    @property
    def stored(self):
        return sparse.csr_array(self.X) if self.is_sparse else self.X

    @property
    def sign(self):
        return 2.0 * self.y - 1


def awkward_problem(seed, rows=(2, 60), n_classes=2):
    random = np.random.default_rng(seed)
    n, p = max(random.integers(*rows), n_classes), random.choice([1, 2, 3, 5, 12, 40])
    Z = random.normal(size=(n, p))
    Z = np.round(Z * (grid := random.choice([0.5, 1, 4, 1024]))) / grid
    if random.random() < 0.3:
        Z = Z[random.integers(0, max(2, n // 2), n)]
    if random.random() < 0.2:
        Z[:, -1] = random.choice([0, 1]) * Z[:, 0]
    score = Z @ random.normal(size=p) + random.choice([0, 0.3, 3]) * random.normal(size=n)
    cuts = np.quantile(score, np.linspace(0, random.choice([0.5, 0.7, 0.95]), n_classes)[1:])
    y = (score[:, None] > cuts).sum(axis=1)
    if len(set(y)) < n_classes:
        y[:n_classes] = np.arange(n_classes)[::-1]
    # Powers of two, from 1e-8 to 1e8, keep ties and collinearity exact.
    units = 2.0 ** (random.integers(-27, 28, random.choice([1, p])) * (random.random() < 0.6))
    offsets = (random.random(p) < random.choice([0, 0.5])) * 1.7e9 * units
    C = 10.0 ** random.integers(-6, 13) if random.random() < 0.8 else np.inf
    weight = np.exp(2 * random.normal(size=n)) if random.random() < 0.3 else np.ones(n)
    return Awkward(Z, units * np.ones(p), offsets, y, weight, C, seed % 4 == 0)


def _minimise(quadratic, linear, A, b, cones, tol=1e-13):
    """Clarabel's last point. It is only a rival, to be judged by the objective that it reaches."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tol
    P, A = sparse.diags(quadratic, format="csc"), sparse.csc_matrix(A)
    return np.nan_to_num(clarabel.DefaultSolver(P, linear, A, b, cones, settings).solve().x)


def _margins(Z, sign):
    return sign[:, None] * np.c_[Z, np.ones(len(Z))]


def least_slack(Z, sign, weight):
    """The least total hinge loss of any hyperplane."""
    n, p = Z.shape
    A = -sparse.hstack([sparse.csr_array(_margins(Z, sign)), sparse.eye(n)])
    bounds = [(None, None)] * (p + 1) + [(0, None)] * n
    return linprog(np.r_[np.zeros(p + 1), weight], A, -np.ones(n), bounds=bounds).fun


def is_separable(Z, sign):
    return least_slack(Z, sign, np.ones(len(Z))) < 0.5  # Overlapping classes need at least 2.


def svm_coef(Z, units, sign, upper, squared, size):
    """Coefficients for the columns Z·units, given the rough `size` of the least objective."""
    n, p = Z.shape
    slacks = 0 if np.isinf(upper[0]) else n
    # Clarabel needs ordinary numbers, and a cost far above the objective is never paid anyway.
    cost, shrink = np.minimum(upper[:slacks], 1e6 * size), np.minimum(1, units * np.sqrt(size))
    Z, units = Z * shrink, units / shrink
    quadratic = np.r_[units**-2.0, 0, 2 * cost * squared] / size
    linear = np.r_[np.zeros(p + 1), cost * (not squared)] / size
    margins = sparse.hstack([sparse.csr_array(_margins(Z, sign)), sparse.eye(n, slacks)])
    A = -sparse.vstack([margins, sparse.eye(slacks, p + 1 + slacks, p + 1)])
    b, cones = -np.r_[np.ones(n), np.zeros(slacks)], [clarabel.NonnegativeConeT(n + slacks)]
    return _minimise(quadratic, linear, A, b, cones)[:p] / units


def logistic_coef(Z, units, y, weight, l1, l2):
    """A row for each class, with the intercept last. With two classes the first row is zero."""
    (n, p), k = Z.shape, y.max() + 1
    first = int(k == 2)
    m, design = (k - first) * (p + 1), np.c_[Z, np.ones(n)]
    # The variables are the coefficients, their sizes, each row's loss t, and shares u that sum to
    # at most 1, with exp(a class's lead over the row's own − t) ≤ u.
    leads = np.eye(k)[None, :, first:] - np.eye(k)[y][:, None, first:]
    leads = sparse.csr_array((leads[..., None] * design[:, None, None, :]).reshape(n * k, m))
    by_row, shares = sparse.kron(sparse.eye(n), np.ones((k, 1))), sparse.eye(n * k)
    blocks = [
        [sparse.eye(m), -sparse.eye(m), None, None],
        [-sparse.eye(m), -sparse.eye(m), None, None],
        [None, None, None, by_row.T],
        [-leads, None, by_row, None],
        [None, None, None, 0 * shares],
        [None, None, None, -shares],
    ]
    plain = 2 * m + n
    order = np.r_[np.arange(plain), plain + np.arange(3 * n * k).reshape(3, -1).T.ravel()]
    b = np.r_[np.zeros(2 * m), np.ones(n), np.tile([0.0, 1, 0], n * k)]
    # Columns that the penalty holds near zero are shrunk, so that Clarabel sees ordinary numbers.
    shrink = np.r_[1 / np.maximum(1, (l1 + np.sqrt(l2)) / (units * weight.sum())), 1]
    shrink, inverse = np.tile(shrink, k - first), np.tile(np.r_[1 / units, 0], k - first)
    blocks[3][0] = -leads @ sparse.diags(shrink)
    quadratic = np.r_[l2 * (inverse * shrink) ** 2, np.zeros(m + n + n * k)] / weight.mean()
    linear = np.r_[np.zeros(m), l1 * inverse * shrink, weight, np.zeros(n * k)] / weight.mean()
    cones = [clarabel.NonnegativeConeT(plain)] + [clarabel.ExponentialConeT()] * (n * k)
    found = (
        _minimise(quadratic, linear, sparse.bmat(blocks, "csr")[order], b, cones, 1e-10)[:m]
        * shrink
    )
    return np.r_[np.zeros((first, p + 1)), found.reshape(-1, p + 1) / np.r_[units, 1]]


def logistic_loss(X, y, weight, coef):
    """The loss and its gradient, to full relative precision however well the rows are fitted."""
    design, own = np.c_[X, np.ones(len(X))], np.arange(len(coef)) == y[:, None]
    scores = design @ coef.T
    leads = np.where(own, -np.inf, scores - scores[own][:, None])
    losses = np.logaddexp(0, np.logaddexp.reduce(leads, axis=1))
    slopes = np.exp(leads - losses[:, None])
    slopes[own] = -slopes.sum(axis=1)
    return weight @ losses, (weight * slopes.T) @ design


def descended(Z, units, y, weight, l1, l2, start, size):
    """Where L-BFGS-B gets from `start`. It serves when the loss is too small for Clarabel."""
    to_plain = np.r_[units, 1]
    penalised = np.r_[1 / units, 0]
    moves = (np.arange(len(start)) > 0)[:, None] | (len(start) > 2)

    def objective(parts):
        rising, falling = parts.reshape(2, *start.shape)
        coef = (rising - falling) * moves
        loss, gradient = logistic_loss(Z, y, weight, coef)
        gradient = (gradient + l2 * penalised**2 * coef) * moves
        loss += (
            l1 * ((rising + falling) @ penalised).sum() + l2 * np.sum((coef * penalised) ** 2) / 2
        )
        return loss / size, (np.array([gradient, -gradient]) + l1 * penalised).ravel() / size

    parts = np.maximum([start * to_plain, -start * to_plain], 0).ravel()
    options = {"ftol": 1e-13, "gtol": 0, "maxfun": 100}
    bounds = [(0, None)] * len(parts)
    parts = minimize(objective, parts, jac=True, bounds=bounds, options=options).x
    return np.subtract(*parts.reshape(2, *start.shape)) * moves / to_plain


def separated_contests(Z, y):
    """Whether some direction wins every row's contest with each other class, and whether any."""
    k, design = y.max() + 1, np.c_[Z, np.ones(len(Z))]
    leads = (np.eye(k)[y][:, None, :] - np.eye(k))[..., None] * design[:, None, None, :]
    leads = leads[np.arange(k) != y[:, None]].reshape(len(Z) * (k - 1), -1)
    count, width = leads.shape
    A = sparse.hstack([sparse.csr_array(-leads), sparse.eye(count)])
    bounds = [(None, None)] * width + [(0, 1)] * count
    won = -linprog(np.r_[np.zeros(width), -np.ones(count)], A, np.zeros(count), bounds=bounds).fun
    return won > count - 0.5, won > 0.5
