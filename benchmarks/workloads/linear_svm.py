"""Linear support vector machines against LIBLINEAR.

LIBLINEAR penalises the intercept and we do not, so each fit is judged against the optimum of its
own problem. That favours LIBLINEAR, whose problem is the easier one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.data import Data, Source, real, simulated
from benchmarks.workload import Error, Workload, fit

TOLERANCES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 1e-3, 1e-4)


def primal(X: Any, sign: np.ndarray, model: Any, penalise_intercept: bool) -> float:
    coef, intercept = np.ravel(model.coef_), model.intercept_[0]
    slack = np.maximum(1 - sign * (X @ coef + intercept), 0)
    loss = slack.sum() if model.loss == "hinge" else slack @ slack
    return (coef @ coef + penalise_intercept * intercept**2) / 2 + model.C * loss


def excess(data: Data, model: Any) -> float:
    """How far the model's objective is above the optimum, which a fit to a gap of 1e-7 gives."""
    from separatrix import LinearSVC

    X, sign = data.X, np.where(data.y == data.y.max(), 1.0, -1.0)
    penalised = not isinstance(model, LinearSVC)
    value, C = primal(X, sign, model, penalised), model.C
    if penalised:
        # With a column of ones and each row's mirror image, the free intercept is zero.
        ones = np.ones((len(sign), 1))
        if sparse.issparse(X):
            X = sparse.vstack([(X := sparse.hstack([X, ones], "csr")), -X], "csr")
        else:
            X = np.vstack([(X := np.hstack([X, ones])), -X])
        sign, C = np.r_[sign, -sign], C / 2
    best = LinearSVC(C, loss=model.loss, tol=1e-7).fit(X, sign)
    return value / primal(X, sign, best, False) - 1


def fitting(
    name: str, data: Source, C: float, loss: str = "hinge", duals: Sequence[bool] = (True,)
) -> Workload:
    peers = [
        fit(
            "sklearn.svm.LinearSVC", C=C, loss=loss, dual=dual, max_iter=10**6, random_state=0
        ).tried_as(
            "LIBLINEAR" if dual else "LIBLINEAR, primal",
            tolerances=TOLERANCES if dual else (0.1, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6),
        )
        for dual in duals
    ]
    ours = fit("separatrix.LinearSVC", C=C, loss=loss)
    family = f"Linear SVM fit, {loss.replace('_', ' ')}"
    return Workload(family, name, data, ours, peers, Error(excess, 1e-4))


COVTYPE = real("covtype", std=True, event=2)
IMDB = real("imdb", tfidf=True)

WORKLOADS = [
    fitting("a9a, sparse", real("a9a"), 1),
    fitting("a9a, dense", real("a9a", dense=True), 1),
    fitting("cod_rna", real("cod_rna"), 1),
    fitting("covtype, class 2", COVTYPE, 1),
    fitting("spambase", real("spambase", std=True), 10),
    fitting("imdb, TF-IDF", IMDB, 1),
    fitting("ijcnn1", real("ijcnn1"), 1),
    fitting("w8a, sparse", real("w8a"), 1),
    fitting("fashion, class 6", real("fashion", divide=255, event=6), 1),
    fitting("reuters, sparse", real("reuters"), 1),
    fitting("khan, class 2", real("khan", event=2), 1),
    fitting("simulated, 100 rows", simulated(100, 5), 1),
    *(
        fitting(name, data, 1, "squared_hinge", (False, True))
        for name, data in [
            ("a9a, sparse", real("a9a")),
            ("covtype, class 2", COVTYPE),
            ("imdb, TF-IDF", IMDB),
            ("simulated, 200,000 x 50", simulated(200_000, 50, correlation=0.5)),
        ]
    ),
]
