"""Linear support vector machines against LIBLINEAR, and against LIBSVM where the rows are few.

LIBLINEAR penalises the intercept and we do not, so each fit is judged against the optimum of its
own problem. That favours LIBLINEAR, whose problem is the easier one.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.data import Data, Source, documents, real, simulated
from benchmarks.workload import Error, Workload, fit
from benchmarks.workloads.kernel_svm import dense

TOLERANCES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 1e-3, 1e-4, 1e-5, 1e-6)


def primal(X: Any, y: np.ndarray, model: Any, penalise_intercept: bool) -> float:
    """Summed over the classes, each against the rest, where there are more than two."""
    coef, intercept = dense(model.coef_), dense(model.intercept_)
    sign = np.where(y[:, None] == np.unique(y)[-len(coef) :], 1.0, -1.0)
    slack = np.maximum(1 - sign * (X @ coef.T + intercept), 0)
    loss = np.sum(slack if getattr(model, "loss", "hinge") == "hinge" else slack**2)
    return (np.sum(coef**2) + penalise_intercept * np.sum(intercept**2)) / 2 + model.C * loss


def optimum(X: Any, event: np.ndarray, C: float, loss: str, penalise_intercept: bool) -> float:
    """The objective of a fit to a gap of 1e-7."""
    from separatrix import LinearSVC

    if penalise_intercept:
        # With a column of ones and each row's mirror image, the free intercept is zero.
        ones = np.ones((len(event), 1))
        if sparse.issparse(X):
            X = sparse.vstack([(X := sparse.hstack([X, ones], "csr")), -X], "csr")
        else:
            X = np.vstack([(X := np.hstack([X, ones])), -X])
        event, C = np.r_[event, ~event], C / 2
    return primal(X, event, LinearSVC(C, loss=loss, tol=1e-7).fit(X, event), False)


def excess(data: Data, model: Any) -> float:
    """How far the model's objective is above the optimum of its own problem."""
    penalised = type(model).__module__.startswith("sklearn.") and hasattr(model, "loss")
    loss = getattr(model, "loss", "hinge")
    events = np.unique(data.y)[-len(model.intercept_) :]
    best = sum(optimum(data.X, data.y == each, model.C, loss, penalised) for each in events)
    return primal(data.X, data.y, model, penalised) / best - 1


def fitting(
    name: str,
    data: Source,
    C: float = 1,
    loss: str = "hinge",
    storages: Sequence[str] = ("given",),
    libsvm: bool = False,
) -> Workload:
    peers = [
        fit(
            "sklearn.svm.LinearSVC", C=C, loss=loss, dual=dual, max_iter=10**6, random_state=0
        ).tried_as(
            "LIBLINEAR" if dual else "LIBLINEAR, primal",
            tolerances=TOLERANCES
            if dual
            else (1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6),
            storages=storages,
        )
        for dual in ((True,) if loss == "hinge" else (False, True))
    ]
    peers += [
        fit(svc, kernel="linear", C=C, cache_size=2000).tried_as(
            label, tolerances=(0.03, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)
        )
        for label, svc in [("LIBSVM", "sklearn.svm.SVC"), ("oneDAL", "sklearnex.svm.SVC")] * libsvm
    ]
    ours = fit("separatrix.LinearSVC", C=C, loss=loss)
    family = f"Linear SVM fit, {loss.replace('_', ' ')}"
    return Workload(family, name, data, ours, peers, Error(excess, 1e-4))


squared = partial(fitting, loss="squared_hinge")
COVTYPE = real("covtype", std=True, event=2)
IMDB = real("imdb", tfidf=True)

WORKLOADS = [
    fitting("a9a, sparse", real("a9a")),
    fitting("a9a, dense", real("a9a", dense=True), storages=("given", "csr")),
    fitting("cod_rna", real("cod_rna")),
    fitting("covtype, class 2", COVTYPE),
    fitting("spambase", real("spambase", std=True), 10, libsvm=True),
    fitting("imdb, TF-IDF", IMDB),
    fitting("ijcnn1", real("ijcnn1")),
    fitting("w8a, sparse", real("w8a")),
    fitting("fashion, class 6", real("fashion", divide=255, event=6)),
    fitting("reuters, sparse", real("reuters")),
    fitting("khan, class 2", real("khan", event=2), libsvm=True),
    fitting("simulated, small cost, float32", simulated(100_000, 40), 1e-3).given_as("float32"),
    fitting("simulated text, large cost", documents(20_000, 50_000), 100),
    fitting("simulated, 1,000 rows", simulated(1000, 20), libsvm=True),
    fitting("simulated, 100 rows", simulated(100, 5), libsvm=True),
    squared("a9a, sparse", real("a9a")),
    squared("covtype, class 2", COVTYPE),
    squared("imdb, TF-IDF", IMDB),
    squared("letter, 26 classes, uint8", real("letter")).given_as("uint8"),
    squared("simulated, 200,000 x 50", simulated(200_000, 50, correlation=0.5)),
    squared("simulated, rare, column-major", simulated(1_000_000, 10, share=0.01)).given_as(
        storage="fortran"
    ),
    squared("simulated text, 10 classes", documents(20_000, 30_000, classes=10)),
]
