"""Logistic regression against scikit-learn, LIBLINEAR, oneDAL, glum and skglm."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks.data import Data, Source, real, simulated
from benchmarks.workload import Agreement, Contender, Objective, Workload, call, fit

SKLEARN = "sklearn.linear_model.LogisticRegression"
TOLERANCES = (1e-2, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 1e-7, 1e-8)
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

    return Contender("glum", job, imports=("glum",), tolerances=TOLERANCES, storages=storages)


def skglm(C: float, l1_ratio: float, storages: Sequence[str]) -> Contender:
    def job(data: Data, tol: float | None) -> Any:
        from skglm import SparseLogisticRegression

        alpha = 1 / (C * len(data.y))
        model = SparseLogisticRegression(alpha=alpha, l1_ratio=l1_ratio, tol=tol, max_iter=200)
        return model.fit(data.X, data.y)

    return Contender("skglm", job, imports=("skglm",), tolerances=TOLERANCES, storages=storages)


PEERS = {
    **{name: partial(scikit_learn, name) for name in ("newton-cholesky", "newton-cg", "lbfgs")},
    "saga": partial(scikit_learn, "saga"),
    **{peer.__name__: peer for peer in (liblinear, onedal, glum, skglm)},
}
TALL = "newton-cholesky glum newton-cg lbfgs onedal liblinear"
SMOOTH = "newton-cg lbfgs onedal newton-cholesky"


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
    )


dense = partial(fitting, "Dense logistic fit")
wide = partial(fitting, "Sparse and wide logistic fit")
many = partial(fitting, "Multinomial logistic fit")
lasso = partial(wide, peers="liblinear skglm glum", l1_ratio=1, storages=("given", "fortran"))
IMDB = real("imdb", tfidf=True)
SMALL = simulated(100, 5, new=1)

WORKLOADS = [
    dense("spambase", real("spambase")),
    dense("a9a", real("a9a", dense=True), storages=("given", "csr")),
    dense("covtype, class 2", real("covtype", std=True, event=2)),
    dense("cod_rna", real("cod_rna")),
    dense("fashion, class 6", real("fashion", divide=255, event=6)),
    dense("simulated, 1,000,000 x 100, correlated", simulated(1_000_000, 100, correlation=0.9)),
    dense("simulated, 30,000 x 500, independent", simulated(30_000, 500), SMOOTH),
    wide("imdb TF-IDF, ridge", IMDB, "newton-cg liblinear lbfgs", C=10),
    lasso("imdb TF-IDF, lasso", IMDB, peers="liblinear skglm", C=10, storages=("given", "csc")),
    lasso("khan, class 2, lasso", real("khan", event=2)),
    lasso("simulated, 1,000 x 10,000, lasso", simulated(1000, 10_000, signal=4), C=0.1),
    many(
        "covtype", real("covtype", rows=20_000, std=True), "newton-cholesky newton-cg lbfgs onedal"
    ),
    many("letter", real("letter", std=True), SMOOTH),
    many("fashion", real("fashion", rows=4000, divide=255), "newton-cg lbfgs onedal"),
    many("khan, lasso", real("khan"), "saga", l1_ratio=1),
    fitting("Small logistic jobs", "fit of 100 rows", SMALL, "lbfgs liblinear newton-cholesky"),
    Workload(
        "Small logistic jobs",
        "probabilities for one row",
        SMALL,
        ours=call("predict_proba", fit("separatrix.LogisticRegression")),
        peers=[call("predict_proba", fit(SKLEARN, tol=1e-8)).tried_as("scikit-learn")],
        accuracy=Agreement(lambda data, result: result[1], 1e-5),
    ),
]
