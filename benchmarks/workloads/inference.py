"""An unpenalised fit with its statistics, against statsmodels. The results must agree."""

from typing import Any

import numpy as np

import separatrix as sx
from benchmarks.data import Data, Source, real, simulated
from benchmarks.workload import Agreement, Contender, Workload


def ours(**options: Any) -> Contender:
    def job(data: Data, tol: float | None) -> np.ndarray:
        fitted = sx.LogisticRegression(C=np.inf).fit(data.X, data.y)
        summary = sx.summary(fitted, data.X, data.y, **options)
        str(summary)
        return summary.coefficients["z"]

    imports = "separatrix.LogisticRegression", "separatrix.summary"
    return Contender("separatrix", job, imports=imports)


def statsmodels(model: str, **options: Any) -> Contender:
    def job(data: Data, tol: float | None) -> np.ndarray:
        import statsmodels.api as sm

        X = np.column_stack([np.ones(len(data.y)), data.X])
        result = getattr(sm, model)(data.y, X, hasconst=True).fit(disp=0, tol=tol, **options)
        str(result.summary())
        return result.tvalues.T.ravel()

    return Contender(f"statsmodels {model}", job, None, ("statsmodels.api",), (1e-2, 1e-4, 1e-8))


def summarised(
    name: str, data: Source, model: str = "Logit", errors: str | None = None
) -> Workload:
    peer = statsmodels(model, **({"cov_type": errors} if errors else {}))
    agreement = Agreement(lambda data, z: z, within=1e-6)
    return Workload("Logistic fit with summary", name, data, ours(errors=errors), [peer], agreement)


WORKLOADS = [
    summarised("simulated, tall", simulated(1_000_000, 100, correlation=0.7)),
    summarised("simulated, small", simulated(300, 8, correlation=0.5)),
    summarised("cod_rna, robust errors", real("cod_rna"), errors="HC0"),
    summarised("simulated, 4 classes", simulated(30_000, 20, classes=4), "MNLogit"),
]
