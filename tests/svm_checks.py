"""Independent float64 mathematics to judge a fitted SVM by."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist


def kernel_values(A, B, kernel, gamma=1.0, degree=3, coef0=0.0):
    A, B = (M.toarray() if sparse.issparse(M) else np.asarray(M, float) for M in (A, B))
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kernel == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + coef0
    return inner**degree if kernel == "poly" else np.tanh(inner)


def model_kernel(model, A, B):
    return kernel_values(A, B, model.kernel, model.gamma_, model.degree, model.coef0)


def plain_scores(model, X):
    return model_kernel(model, X, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_


def duality_gap(model, X, y, weight=1.0):
    """The primal objective less the dual one, over the dual, after checking feasibility."""
    sign, coef = np.where(y == model.classes_[1], 1.0, -1.0), model.dual_coef_[0]
    cost = model.C * np.broadcast_to(weight, sign.shape)
    alpha = coef * sign[model.support_]
    assert (alpha > 0).all()
    assert (alpha <= cost[model.support_] * (1 + 1e-9)).all()
    assert abs(coef.sum()) <= 1e-9 * alpha.sum()
    scores = plain_scores(model, X)
    squared_norm = coef @ (scores[model.support_] - model.intercept_)
    dual = alpha.sum() - squared_norm / 2
    # Any multiple of the fit is a primal point, and the best of them is the fair one to use.
    stretches = [1.0, 1 / np.clip((sign * scores)[cost > 0].min(), 0.5, 1)]
    stretches += [1 + 10.0**power for power in range(-14, -2)]
    primal = min(
        t * t * squared_norm / 2 + cost @ np.maximum(0, 1 - t * sign * scores) for t in stretches
    )
    return (primal - dual) / dual


def noisy_rings(n_rows, n_columns=3, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    X[:2, :2] = [0.1, 0], [2, 1]
    y = (X[:, :2] ** 2).sum(axis=1) + noise * rng.normal(size=n_rows) > 1.4
    y[:2] = False, True
    return X, y.astype(int)


def blobs(n_rows, n_classes, n_columns=4, seed=0, spread=1.5):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    centres = spread * rng.normal(size=(n_classes, n_columns))
    return centres[y] + rng.normal(size=(n_rows, n_columns)), y
