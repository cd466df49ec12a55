"""Cross-validated searches against GridSearchCV, LogisticRegressionCV and glum.

Every contender uses the same folds, refits its winner, and returns each candidate's mean score.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmarks.data import Data, Source, real, simulated
from benchmarks.files import EXAMPLES
from benchmarks.workload import Agreement, Contender, Workload

TEXTBOOK = EXAMPLES / "almost_separable_440.csv"
SEARCH = "separatrix.PathSearchCV"
SVM_TOLERANCES = (0.02, 1e-3)
BOTH = ("float64", "float32")
LOGISTIC_TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6)


def textbook(folder: Path | None) -> Data:
    table = np.genfromtxt(TEXTBOOK, delimiter=",", names=True, dtype=None)
    table = table[np.argsort(table["fold"], kind="stable")]  # So that plain KFold finds the folds.
    return Data(np.column_stack([table["x_1"], table["x_2"]]), (table["class"] != "blue") * 1)


def folds(count: int) -> Any:
    from sklearn.model_selection import KFold, StratifiedKFold

    return KFold(10) if count == 10 else StratifiedKFold(count, shuffle=True, random_state=0)


def ours(estimator: str, grid: dict[str, Any], count: int, scoring: Any, **fixed: Any) -> Contender:
    def job(data: Data, tol: float | None) -> np.ndarray:
        search = resolve_name(SEARCH)(resolve_name(estimator)(**fixed), grid, folds(count), scoring)
        return search.fit(data.X, data.y).cv_results_["mean_test_score"]

    return Contender("separatrix", job, imports=(SEARCH, estimator))


def grid_search(
    name: str, svc: str, grid: dict[str, Any], count: int, threads: int, scale: bool, **fixed: Any
) -> Contender:
    """LIBSVM's fits go to forked processes. oneDAL's own threads would not survive a fork."""

    def job(data: Data, tol: float | None) -> np.ndarray:
        from joblib import parallel_config
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import StandardScaler

        cache = {} if "Linear" in svc else {"cache_size": 2000}
        steps = [("scale", StandardScaler())] * scale
        steps.append(("svc", resolve_name(svc)(tol=tol, **cache, **fixed)))
        named = {f"svc__{key}": values for key, values in grid.items()}
        search = GridSearchCV(Pipeline(steps), named, cv=folds(count), n_jobs=threads)
        with parallel_config("threading" if "sklearnex" in svc else "multiprocessing"):
            return search.fit(data.X, data.y).cv_results_["mean_test_score"]

    dtypes = ("float32",) if "sklearnex" in svc else ("float64",)
    return Contender(name, job, imports=(svc,), tolerances=SVM_TOLERANCES, dtypes=dtypes)


def svm(
    name: str, data: Source, grid: dict[str, Any], count: int, scale: bool, **fixed: Any
) -> Workload:
    peers = [
        grid_search(f"GridSearchCV, {label}", svc, grid, count, threads, scale, **fixed)
        for label, svc, threads in (
            ("oneDAL, fits side by side", "sklearnex.svm.SVC", -1),
            ("LIBSVM", "sklearn.svm.SVC", -1),
            ("oneDAL", "sklearnex.svm.SVC", 1),
        )
    ]
    own = ours("separatrix.SVC", grid, count, None, scale=scale, **fixed)
    return Workload("SVM tuning", name, data, own, peers, Agreement(_scores, 5e-3))


def linear_svm(name: str, data: Source) -> Workload:
    grid = {"C": np.logspace(-3, 1, 10)}
    peers = [
        grid_search(label, "sklearn.svm.LinearSVC", grid, 5, -1, False, dual=dual)
        for label, dual in (
            ("GridSearchCV, LIBLINEAR, primal", False),
            ("GridSearchCV, LIBLINEAR", True),
        )
    ]
    own = ours("separatrix.LinearSVC", grid, 5, None)
    return Workload("SVM tuning", name, data, own, peers, Agreement(_scores, 5e-3))


def logistic_regression_cv(solver: str, costs: np.ndarray, l1_ratio: float) -> Contender:
    def job(data: Data, tol: float | None) -> np.ndarray:
        from joblib import parallel_config
        from sklearn.linear_model import LogisticRegressionCV

        search = LogisticRegressionCV(
            Cs=costs,
            l1_ratios=(l1_ratio,),
            cv=folds(5),
            scoring="neg_log_loss",
            solver=solver,
            tol=tol,
            max_iter=10_000,
            intercept_scaling=100,
            n_jobs=-1,
            use_legacy_attributes=False,
        )
        with parallel_config("threading"):
            return search.fit(data.X, data.y).scores_.mean(axis=0).ravel()

    name = f"LogisticRegressionCV, {solver}"
    return Contender(name, job, tolerances=LOGISTIC_TOLERANCES, dtypes=BOTH, threads=(1,))


def glum(costs: np.ndarray, l1_ratio: float) -> Contender:
    def job(data: Data, tol: float | None) -> np.ndarray:
        from glum import GeneralizedLinearRegressorCV

        n_rows = len(data.y)
        search = GeneralizedLinearRegressorCV(
            family="binomial",
            alphas=1 / (costs * n_rows * 0.8),
            l1_ratio=l1_ratio,
            cv=list(folds(5).split(data.X, data.y)),
            gradient_tol=tol,
            max_iter=1000,
        ).fit(data.X, data.y)
        return -search.deviance_path_.mean(axis=0).ravel() / 2

    return Contender("glum", job, imports=("glum",), tolerances=LOGISTIC_TOLERANCES)


def logistic(name: str, data: Source, l1_ratio: float) -> Workload:
    costs = np.logspace(-3, 1, 20)
    solvers = ("liblinear",) if l1_ratio else ("newton-cholesky", "lbfgs")
    peers = [logistic_regression_cv(solver, costs, l1_ratio) for solver in solvers]
    peers.insert(0 if l1_ratio else len(peers), glum(costs, l1_ratio))
    own = ours("separatrix.LogisticRegression", {"C": costs}, 5, "neg_log_loss", l1_ratio=l1_ratio)
    name = f"{name}, {'lasso' if l1_ratio else 'ridge'}, 20 costs x 5 folds"
    return Workload("Logistic tuning", name, data, own, peers, Agreement(_scores, 1e-4))


def _scores(data: Data, result: np.ndarray) -> np.ndarray:
    return result


WORKLOADS = [
    svm(
        "textbook, linear, 50 costs x 10 folds",
        textbook,
        {"C": np.logspace(3, -2, 50)},
        10,
        scale=True,
        kernel="linear",
    ),
    svm(
        "spambase, 9 costs x 4 gammas x 5 folds",
        real("spambase", std=True),
        {"C": np.logspace(-1, 3, 9), "gamma": 4.0 ** np.arange(-2, 2) / 57},
        5,
        scale=False,
    ),
    linear_svm("reuters, LinearSVC, 10 costs x 5 folds", real("reuters")),
    logistic("simulated, 100 rows", simulated(100, 5), 0),
    *(
        logistic(name, data, l1_ratio)
        for name, data in (
            ("spambase", real("spambase", std=True)),
            ("a9a", real("a9a", rows=8000, dense=True)),
            ("simulated, 20,000 x 50", simulated(20_000, 50, correlation=0.5)),
        )
        for l1_ratio in (0, 1)
    ),
]
