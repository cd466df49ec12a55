"""Logistic regression against scikit-learn, LIBLINEAR, oneDAL, glum and skglm."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks import floors
from benchmarks.data import Data, Source, documents, real, simulated
from benchmarks.workload import Contender, Objective, Workload, fit

SKLEARN = "sklearn.linear_model.LogisticRegression"
TOLERANCES = (0.3, 0.1, 0.03, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 1e-7, 1e-8)
BOTH = ("float64", "float32")


def objective(data: Data, model: Any, C: float, l1_ratio: float) -> float:
    coef = np.atleast_2d(model.coef_).astype(np.float64)
    scores = data.X @ coef.T + np.asarray(model.intercept_, np.float64)
    if len(coef) == 1:
        loss = np.logaddexp(0, (1 - 2 * data.y) * scores[:, 0]).sum()
    else:
        loss = (logsumexp(scores, axis=1) - scores[np.arange(len(scores)), data.y]).sum()
    return loss + (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2) / C


def scikit_learn(solver: str, C: float, l1_ratio: float, storages: Sequence[str]) -> Contender:
    return fit(SKLEARN, C=C, l1_ratio=l1_ratio, solver=solver, max_iter=10_000).tried_as(
        f"scikit-learn, {solver}",
        tolerances=TOLERANCES,
        dtypes=BOTH,
        storages=storages,
        threads=(None,) if solver == "saga" else (None, 1),
    )


def liblinear(C: float, l1_ratio: float, storages: Sequence[str]) -> Contender:
    """It penalises the intercept, so that is scaled up until the penalty no longer counts."""
    settings = {"solver": "liblinear", "intercept_scaling": 1e3 if l1_ratio else 100}
    return fit(SKLEARN, C=C, l1_ratio=l1_ratio, max_iter=10_000, **settings).tried_as(
        "LIBLINEAR", tolerances=TOLERANCES, storages=storages
    )


def onedal(C: float, l1_ratio: float, storages: Sequence[str]) -> Contender:
    return fit("sklearnex.linear_model.LogisticRegression", C=C, max_iter=10_000).tried_as(
        "oneDAL", tolerances=TOLERANCES, dtypes=BOTH
    )


def glum(C: float, l1_ratio: float, storages: Sequence[str]) -> Contender:
    def job(data: Data, tol: float | None) -> Any:
        from glum import GeneralizedLinearRegressor

        alpha = 1 / (C * len(data.y))
        return GeneralizedLinearRegressor(
            family="binomial", alpha=alpha, l1_ratio=l1_ratio, gradient_tol=tol, max_iter=1000
        ).fit(data.X, data.y)

    return Contender("glum", job, None, ("glum",), TOLERANCES, BOTH, storages, (None, 1))


def skglm(C: float, l1_ratio: float, storages: Sequence[str]) -> Contender:
    def job(data: Data, tol: float | None) -> Any:
        from skglm import SparseLogisticRegression

        alpha = 1 / (C * len(data.y))
        model = SparseLogisticRegression(alpha=alpha, l1_ratio=l1_ratio, tol=tol, max_iter=200)
        return model.fit(data.X, data.y)

    # It works by columns, and compiles for seconds in each process, so one storage is tried.
    return Contender("skglm", job, None, ("skglm",), TOLERANCES, storages=storages[-1:])


PEERS = {
    **{name: partial(scikit_learn, name) for name in ("newton-cholesky", "newton-cg", "lbfgs")},
    "saga": partial(scikit_learn, "saga"),
    **{peer.__name__: peer for peer in (liblinear, onedal, glum, skglm)},
}
TALL = "newton-cholesky glum newton-cg lbfgs onedal liblinear"
SMOOTH = "lbfgs newton-cg onedal newton-cholesky"
TEXT = "newton-cg liblinear lbfgs"


def fitting(
    family: str,
    name: str,
    data: Source,
    peers: str = TALL,
    C: float = 1,
    l1_ratio: float = 0,
    storages: Sequence[str] = ("given",),
) -> Workload:
    """`peers` names those that can solve the problem, likely winners first."""
    return Workload(
        family,
        name,
        data,
        fit("separatrix.LogisticRegression", C=C, l1_ratio=l1_ratio),
        [PEERS[peer](C, l1_ratio, storages) for peer in peers.split()],
        Objective(partial(objective, C=C, l1_ratio=l1_ratio), 1e-6),
        tight=1e-12,
        floor=floors.one_pass,
    )


dense = partial(fitting, "Dense logistic fit")
wide = partial(fitting, "Sparse and wide logistic fit")
many = partial(fitting, "Multinomial logistic fit")
lasso = partial(wide, peers="liblinear skglm", l1_ratio=1, storages=("given", "fortran"))
IMDB = real("imdb", tfidf=True)
BY_COLUMN = ("given", "csc")

WORKLOADS = [
    dense("spambase", real("spambase")),
    dense("a9a", real("a9a", dense=True), storages=("given", "csr")),
    dense("covtype, class 2", real("covtype", std=True, event=2)),
    dense("covtype, raw, int32", real("covtype", rows=50_000, event=1)).given_as("int32"),
    dense("cod_rna", real("cod_rna")),
    dense("fashion, class 6", real("fashion", divide=255, event=6)),
    dense("simulated, 1,000,000 x 100, correlated", simulated(1_000_000, 100, correlation=0.9)),
    dense("simulated, 30,000 x 500, independent", simulated(30_000, 500), SMOOTH),
    dense("simulated, rare", simulated(500_000, 20, correlation=0.5, share=0.002)),
    dense("simulated, large C", simulated(20_000, 150, correlation=0.7, signal=30), C=1e4),
    dense("simulated, small C", simulated(100_000, 80, correlation=0.3), SMOOTH, C=1e-4),
    dense("simulated, float32", simulated(200_000, 60, correlation=0.6)).given_as("float32"),
    dense("simulated, column-major", simulated(150_000, 70, correlation=0.8)).given_as(
        storage="fortran"
    ),
    dense("simulated, 1,000 rows", simulated(1000, 20, correlation=0.5)),
    dense("simulated, 100 rows", simulated(100, 5, new=1), "lbfgs liblinear newton-cholesky"),
    wide("imdb TF-IDF, ridge", IMDB, TEXT, C=10),
    wide("w8a, ridge", real("w8a"), f"{TEXT} newton-cholesky glum"),
    wide("simulated text, ridge", documents(200_000, 100_000), TEXT),
    wide("simulated, 500 x 8,000, ridge", simulated(500, 8000), f"{TEXT} onedal"),
    lasso("imdb TF-IDF, lasso", IMDB, C=10, storages=BY_COLUMN),
    lasso("khan, class 2, lasso", real("khan", event=2)),
    lasso("simulated, 1,000 x 10,000, lasso", simulated(1000, 10_000, signal=4), C=0.1),
    lasso(
        "simulated, tall, elastic net",
        simulated(50_000, 100, correlation=0.7),
        peers="glum skglm",
        C=0.01,
        l1_ratio=0.5,
    ),
    many(
        "covtype", real("covtype", rows=20_000, std=True), "newton-cholesky newton-cg lbfgs onedal"
    ),
    many("letter", real("letter", std=True), SMOOTH),
    many("fashion", real("fashion", rows=4000, divide=255), "newton-cg lbfgs onedal"),
    many("khan, lasso", real("khan"), "saga", l1_ratio=1),
    many("simulated, 5 classes", simulated(200_000, 30, correlation=0.5, classes=5), SMOOTH),
    many("simulated text, 10 classes", documents(20_000, 30_000, classes=10), "newton-cg lbfgs"),
]
