"""Logistic regression on a Dask cluster of two worker processes, against Dask-ML.

The rows are made on the workers and held there before the clock starts.
"""

from dataclasses import dataclass
from multiprocessing.util import Finalize
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.data import Data
from benchmarks.workload import Contender, Objective, Workload

BLOCK_ROWS = 250_000


@dataclass(frozen=True)
class Recipe:
    """Normal columns, neighbours correlated as given, with labels from a logistic model."""

    shape: tuple[int, int]
    correlation: float

    def block(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        columns = np.arange(self.shape[1])
        covariance = self.correlation ** np.abs(columns[:, None] - columns)
        coef = np.random.default_rng(0).standard_normal(len(columns))
        coef *= 2 / np.sqrt(coef @ covariance @ coef)
        random = np.random.default_rng(1 + number)
        X = random.standard_normal((BLOCK_ROWS, len(columns))) @ np.linalg.cholesky(covariance).T
        return X, (random.random(BLOCK_ROWS) < expit(X @ coef)).astype(float)


def on_cluster(data: Data) -> Data:
    """The cluster ends with the process that times the job. Its client rides along as `new`."""
    import dask
    import dask.array as da
    from distributed import Client, wait

    client = Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    # A forked job skips atexit, and Dask would restart the workers that its exit ends.
    Finalize(None, client.close, exitpriority=100)
    rows, columns = data.X.shape
    blocks = [dask.delayed(data.X.block)(number) for number in range(rows // BLOCK_ROWS)]
    X = da.concatenate([da.from_delayed(b[0], (BLOCK_ROWS, columns), float) for b in blocks])
    y = da.concatenate([da.from_delayed(b[1], (BLOCK_ROWS,), float) for b in blocks])
    X, y = client.persist([X, y])
    wait([X, y])
    return Data(X, y, client)


def contender(name: str, estimator: str, tolerances: Any = (None,), **parameters: Any) -> Contender:
    def job(ready: Data, tol: float | None) -> tuple[Any, Data]:
        options = parameters | ({} if tol is None else {"tol": tol})
        return resolve_name(estimator)(**options).fit(ready.X, ready.y), ready

    return Contender(name, job, on_cluster, (estimator, "distributed"), tolerances)


def objective(data: Data, result: tuple[Any, Data]) -> float:
    model, ready = result
    coef = np.ravel(model.coef_)
    scores = ready.X @ coef + float(np.ravel(model.intercept_)[0])
    return float(np.logaddexp(0, (1 - 2 * ready.y) * scores).sum().compute() + coef @ coef / 2)


def dask_ml(solver: str, *tolerances: float) -> Contender:
    estimator = "dask_ml.linear_model.LogisticRegression"
    return contender(f"Dask-ML, {solver}", estimator, tolerances, solver=solver, C=1.0)


WORKLOADS = [
    Workload(
        "Logistic fit on a cluster",
        "simulated, tall",
        lambda folder: Data(Recipe((5_000_000, 50), correlation=0.7)),
        contender("separatrix", "separatrix.LogisticRegression", C=1.0),
        [
            dask_ml("newton", 0.1, 1e-2, 1e-4),
            dask_ml("lbfgs", 1e3, 1e2, 10, 1e-4),
            dask_ml("admm", 1e-4),
        ],
        Objective(objective, within=1e-6),
    ),
]
