"""RBF support vector machines against oneDAL, with LIBSVM as the reference that people know."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.data import Data, Source, real, simulated
from benchmarks.workload import Agreement, Contender, Error, Objective, Workload, call, fit

TOLERANCES = (0.06, 0.02, 0.007, 0.002, 5e-4, 1e-4)


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def rbf(A: Any, B: Any, gamma: float) -> np.ndarray:
    squares = [np.asarray((M.multiply(M) if sparse.issparse(M) else M * M).sum(1)) for M in (A, B)]
    exponent = dense((2 * gamma * A) @ B.T)
    exponent -= gamma * squares[0].reshape(-1, 1)
    exponent -= gamma * squares[1].reshape(1, -1)
    return np.exp(exponent, out=exponent)


def machines(model: Any) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Rows, signed multipliers and intercept for each pair of classes, from LIBSVM's layout."""
    coef, intercepts = dense(model.dual_coef_), np.ravel(model.intercept_)
    support = np.ravel(model.support_).astype(int)
    if len(coef) == 1:
        return [(support, coef[0], intercepts[0])]
    members = np.split(np.arange(len(support)), np.cumsum(model.n_support_)[:-1])
    pairs = []
    for (i, j), intercept in zip(combinations(range(len(members)), 2), intercepts, strict=True):
        signed = np.r_[coef[j - 1, members[i]], coef[i, members[j]]]
        pairs.append((support[np.r_[members[i], members[j]]], signed, intercept))
    return pairs


def dual_objective(data: Data, model: Any) -> float:
    """½aᵀKa − Σ|a|, summed over the pairs of classes."""
    total = 0.0
    for rows, signed, intercept in machines(model):
        X, a = data.X[rows[signed != 0]], signed[signed != 0]
        # The last term takes back what rounding gains by breaking the constraint Σa = 0.
        total += -np.abs(a).sum() + intercept * a.sum()
        for start in range(0, len(a), 256):
            block = slice(start, start + 256)
            lower = np.r_[a[:start], a[block] / 2]  # K is symmetric, so half of it is enough.
            total += a[block] @ rbf(X[block], X[: start + 256], model.gamma) @ lower
    return total


def score_error(data: Data, result: Any) -> float:
    """The largest difference from the model's own float64 scores, on 2,000 of the rows."""
    model, scores = result
    [(rows, signed, intercept)] = machines(model)
    exact = rbf(data.new[:2000], data.X[rows], model.gamma) @ signed + intercept
    return np.abs(np.ravel(scores)[:2000] - exact).max()


def error_rate(data: Data, result: Any) -> float:
    return np.mean(np.ravel(result[1]) != data.y[-len(data.new) :])


def peers(storages: Sequence[str], libsvm: bool, **parameters: Any) -> list[Contender]:
    """`libsvm` says whether LIBSVM has a chance of winning."""
    return [
        fit("sklearnex.svm.SVC", cache_size=2000, **parameters).tried_as(
            "oneDAL", tolerances=TOLERANCES, dtypes=("float32", "float64"), storages=storages
        ),
        fit("sklearn.svm.SVC", cache_size=2000, **parameters).tried_as(
            "LIBSVM", tolerances=TOLERANCES, reference=not libsvm
        ),
    ][:: -1 if libsvm else 1]


def fitting(
    name: str,
    data: Source,
    C: float,
    gamma: float,
    storages: Sequence[str] = ("given",),
    libsvm: bool = False,
    family: str = "RBF SVM fit",
) -> Workload:
    ours = fit("separatrix.SVC", C=C, gamma=gamma)
    rivals = peers(storages, libsvm, C=C, gamma=gamma)
    return Workload(family, name, data, ours, rivals, Objective(dual_objective, 1e-5), tight=1e-7)


def prediction(
    name: str,
    data: Source,
    C: float,
    gamma: float,
    libsvm: bool = False,
    method: str = "decision_function",
    accuracy: Error | None = None,
) -> Workload:
    ours = call(method, fit("separatrix.SVC", C=C, gamma=gamma))
    rivals = [
        call(method, peer).tried_as(peer.name, tolerances=(None,))
        for peer in peers(("given",), libsvm, C=C, gamma=gamma)
    ]
    accuracy = accuracy or Error(score_error, 1e-4)
    return Workload("RBF SVM prediction", name, data, ours, rivals, accuracy)


MORE = "RBF SVM fit, other kinds of data"
NOISY = simulated(8000, 300, correlation=0.5, curved=True)
SMALL = simulated(100, 5, curved=True, new=1)

WORKLOADS = [
    fitting("spambase", real("spambase", std=True), 10, 1 / 57, libsvm=True),
    fitting("a9a", real("a9a", dense=True), 1, 0.05, ("given", "csr")),
    fitting("ijcnn1", real("ijcnn1"), 32, 2),
    fitting("cod_rna", real("cod_rna"), 10, 0.125),
    fitting("w8a", real("w8a", dense=True), 10, 0.02, ("given", "csr")),
    fitting("covtype, class 2", real("covtype", rows=40_000, std=True, event=2), 10, 0.1),
    fitting("fashion, class 6", real("fashion", divide=255, event=6), 10, 0.01),
    fitting("letter, 26 classes", real("letter", std=True), 10, 1 / 16, libsvm=True, family=MORE),
    fitting("reuters, sparse", real("reuters"), 10, 1, family=MORE),
    fitting("simulated, noisy", NOISY, 1, 1 / 300, family=MORE),
    fitting("simulated, large cost", simulated(8000, 6, curved=True), 1000, 1 / 6, family=MORE),
    fitting("simulated, small cost", simulated(15_000, 20, curved=True), 0.01, 0.05, family=MORE),
    fitting("simulated, wide", simulated(1000, 1000), 1, 1e-3, family=MORE),
    fitting(
        "covtype, rare class", real("covtype", rows=30_000, std=True, event=5), 1, 0.02, family=MORE
    ),
    fitting("simulated, 100 rows", SMALL, 1, 0.2, libsvm=True, family=MORE),
    prediction("a9a, 10,000 rows", real("a9a", dense=True, rows=15_000, new=10_000), 1, 0.05),
    prediction("ijcnn1, 10,000 rows", real("ijcnn1", rows=25_000, new=10_000), 32, 2),
    prediction("cod_rna, 10,000 rows", real("cod_rna", rows=25_000, new=10_000), 10, 0.125),
    prediction(
        "letter, 26 classes, 5,000 rows",
        real("letter", std=True, new=5000),
        C=10,
        gamma=1 / 16,
        libsvm=True,
        method="predict",
        accuracy=Agreement(error_rate, 1e-3),
    ),
    prediction("simulated, one row", SMALL, 1, 0.2, libsvm=True),
    Workload(
        "The cost of SVM probabilities",
        "spambase, probability=True",
        real("spambase", std=True),
        ours=fit("separatrix.SVC", C=10, gamma=1 / 57, probability=True, random_state=0),
        peers=[fit("separatrix.SVC", C=10, gamma=1 / 57).tried_as("our plain fit")],
        accuracy=Objective(dual_objective, 1e-5),
        rivals=False,
    ),
]
