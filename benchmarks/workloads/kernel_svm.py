"""Kernel support vector machines against oneDAL, with LIBSVM as the reference that people know."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import floors
from benchmarks.data import Data, Source, real, simulated
from benchmarks.workload import Agreement, Contender, Error, Objective, Workload, call, fit

TOLERANCES = (0.06, 0.02, 0.007, 0.002, 5e-4, 1e-4)


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def kernel(A: Any, B: Any, model: Any) -> np.ndarray:
    gamma = model.gamma
    if model.kernel == "poly":
        return (gamma * dense(A @ B.T) + model.coef0) ** model.degree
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
            total += a[block] @ kernel(X[block], X[: start + 256], model) @ lower
    return total


def score_error(data: Data, result: Any) -> float:
    """The largest difference from the model's own float64 scores, on 2,000 of the rows."""
    model, scores = result
    [(rows, signed, intercept)] = machines(model)
    exact = kernel(data.new[:2000], data.X[rows], model) @ signed + intercept
    return np.abs(np.ravel(scores)[:2000] - exact).max()


def error_rate(data: Data, result: Any) -> float:
    return np.mean(np.ravel(result[1]) != data.y[-len(data.new) :])


def brier_score(data: Data, result: Any) -> float:
    """On new rows that are the last of the training rows. Folds differ, so only scores agree."""
    probabilities = result[1] if isinstance(result, tuple) else result.predict_proba(data.new)
    observed = np.eye(probabilities.shape[1])[data.y[-len(data.new) :]]
    return ((probabilities - observed) ** 2).mean()


def peers(storages: Sequence[str], libsvm: bool, **parameters: Any) -> list[Contender]:
    """`libsvm` says whether LIBSVM has a chance of winning. It gets the last of `storages`."""
    return [
        fit("sklearnex.svm.SVC", cache_size=2000, **parameters).tried_as(
            "oneDAL", tolerances=TOLERANCES, dtypes=("float32", "float64"), storages=storages
        ),
        fit("sklearn.svm.SVC", cache_size=2000, **parameters).tried_as(
            "LIBSVM", tolerances=TOLERANCES, storages=storages[-1:], may_win=libsvm
        ),
    ][:: -1 if libsvm else 1]


def kernel_entries(data: Data, model: Any) -> dict[str, float] | None:
    """A dense product is the floor only for dense rows of two classes."""
    applies = len(model.classes_) == 2 and not sparse.issparse(data.X)
    return floors.kernel_entries(data, model) if applies else None


def fitting(
    name: str,
    data: Source,
    C: float,
    gamma: float,
    storages: Sequence[str] = ("given",),
    libsvm: bool = False,
    family: str = "RBF SVM fit",
    **parameters: Any,
) -> Workload:
    return Workload(
        family,
        name,
        data,
        fit("separatrix.SVC", C=C, gamma=gamma, **parameters),
        peers(storages, libsvm, C=C, gamma=gamma, **parameters),
        Objective(dual_objective, 1e-5),
        tight=1e-7,
        reference="LIBSVM",
        floor=kernel_entries,
    )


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


def calibrated(name: str, svc: str, dtype: str, n_jobs: int, **parameters: Any) -> Contender:
    """scikit-learn's replacement for ``probability=True``: a curve fitted to five folds' scores."""

    def job(data: Data, tol: float | None) -> Any:
        from joblib import parallel_config
        from sklearn.calibration import CalibratedClassifierCV

        model = resolve_name(svc)(cache_size=2000, tol=0.02, **parameters)
        with parallel_config("threading"):
            return CalibratedClassifierCV(model, ensemble=False, n_jobs=n_jobs).fit(data.X, data.y)

    imports = svc, "sklearn.calibration"
    return Contender(f"CalibratedClassifierCV, {name}", job, imports=imports, dtypes=(dtype,))


def probabilities(name: str, data: Source, predict: bool, **parameters: Any) -> Workload:
    sides = [
        fit("separatrix.SVC", probability=True, random_state=0, **parameters),
        calibrated("oneDAL", "sklearnex.svm.SVC", "float32", 1, **parameters),
        calibrated("LIBSVM", "sklearn.svm.SVC", "float64", -1, **parameters),
    ]
    ours, *rivals = [call("predict_proba", side) if predict else side for side in sides]
    return Workload("SVM probabilities", name, data, ours, rivals, Agreement(brier_score, 5e-3))


more = partial(fitting, family="Kernel SVM fit, other kinds of data")
curved = partial(simulated, curved=True)
SMALL = curved(100, 5, new=1)
FASHION = partial(real, "fashion", divide=255, event=6)
SPAMBASE = real("spambase", std=True, new=2000)

WORKLOADS = [
    fitting("spambase", real("spambase", std=True), 10, 1 / 57, libsvm=True),
    fitting("a9a", real("a9a", dense=True), 1, 0.05, ("given", "csr")),
    fitting("ijcnn1", real("ijcnn1"), 32, 2),
    fitting("cod_rna", real("cod_rna"), 10, 0.125),
    fitting("w8a", real("w8a", dense=True), 10, 0.02, ("given", "csr")),
    fitting("covtype, class 2", real("covtype", rows=40_000, std=True, event=2), 10, 0.1),
    fitting("fashion, class 6", FASHION(), 10, 0.01),
    more("letter, 26 classes", real("letter", std=True), 10, 1 / 16, libsvm=True),
    more("reuters, sparse", real("reuters"), 10, 1),
    more("imdb, sparse", real("imdb", rows=4000, tfidf=True), 1, 1),
    more("covtype, rare class", real("covtype", rows=30_000, std=True, event=5), 1, 0.02),
    more("fashion, 10 classes, uint8", real("fashion", rows=3000), 10, 2e-7, libsvm=True).given_as(
        "uint8"
    ),
    more("simulated, noisy", curved(8000, 300, correlation=0.5), 1, 1 / 300),
    more("simulated, large cost", curved(8000, 6), 1000, 1 / 6),
    more("simulated, small cost", curved(15_000, 20), 0.01, 0.05),
    more("simulated, wide", simulated(1000, 1000), 1, 1e-3),
    more("simulated, tall, nearly separable", curved(100_000, 4, signal=100), 10, 0.25),
    more("simulated, float32", curved(10_000, 60, signal=4), 3, 1 / 60).given_as("float32"),
    more("simulated, rare, column-major", curved(20_000, 25, share=0.02), 1, 0.04).given_as(
        storage="fortran"
    ),
    more("simulated, 5 classes", simulated(6000, 15, classes=5, signal=4), 1, 0.07, libsvm=True),
    more("simulated, 30 small classes", simulated(900, 20, classes=30), 1, 0.05, libsvm=True),
    more("simulated, 3 classes, 150 rows", simulated(150, 4, classes=3), 1, 0.25, libsvm=True),
    more("simulated, cubic kernel", curved(6000, 12), 1, 1 / 12, kernel="poly", coef0=1),
    more("simulated, 1,000 rows", curved(1000, 10), 1, 0.1, libsvm=True),
    more("simulated, 100 rows", SMALL, 1, 0.2, libsvm=True),
    prediction("a9a, 10,000 rows", real("a9a", dense=True, rows=15_000, new=10_000), 1, 0.05),
    prediction("ijcnn1, 10,000 rows", real("ijcnn1", rows=25_000, new=10_000), 32, 2),
    prediction("cod_rna, 10,000 rows", real("cod_rna", rows=25_000, new=10_000), 10, 0.125),
    prediction("fashion, 10,000 rows", FASHION(rows=8000, new=10_000), 10, 0.01),
    prediction("imdb, sparse, 4,000 rows", real("imdb", rows=3000, tfidf=True, new=4000), 1, 1),
    prediction(
        "letter, 26 classes, 5,000 rows",
        real("letter", std=True, new=5000),
        C=10,
        gamma=1 / 16,
        libsvm=True,
        method="predict",
        accuracy=Agreement(error_rate, 1e-3),
    ),
    prediction(
        "simulated, float32, 1,000,000 rows", curved(1500, 10, new=1_000_000), 1, 0.1
    ).given_as("float32"),
    prediction("simulated, one row", SMALL, 1, 0.2, libsvm=True),
    probabilities("spambase, fit", SPAMBASE, False, C=10, gamma=1 / 57),
    probabilities("spambase, predict 2,000 rows", SPAMBASE, True, C=10, gamma=1 / 57),
]
