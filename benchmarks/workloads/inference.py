"""An unpenalised fit with its statistics, against statsmodels and glum. The results must agree."""

from typing import Any

import numpy as np

import separatrix as sx
from benchmarks.data import Data, Source, real, simulated
from benchmarks.workload import Agreement, Contender, Workload

NEWTON_TOLERANCES = (1, 0.3, 0.1, 1e-2, 1e-4, 1e-8)
GLUM_TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-6, 1e-8)


def statistics(rows: list[dict[str, Any]], profile: bool) -> list[float]:
    """Each z, or the ends of each interval in standard errors."""
    keys = ("ci_low", "ci_high") if profile else ("estimate",)
    return [row[key] / row["std_error"] for row in rows for key in keys]


def ours(**options: Any) -> Contender:
    def job(data: Data, tol: float | None) -> list[float]:
        fitted = sx.LogisticRegression(C=np.inf).fit(data.X, data.y)
        summary = sx.summary(fitted, data.X, data.y, **options)
        str(summary)
        return statistics(summary.coefficients.to_dicts(), "intervals" in options)

    imports = "separatrix.LogisticRegression", "separatrix.summary"
    return Contender("separatrix", job, imports=imports)


def profile_intervals(result: Any, tol: float) -> list[float]:
    """What a user of statsmodels writes: secants on warm refits that hold one term in an offset."""
    import numpy as np
    from scipy.optimize import newton
    from statsmodels.discrete.discrete_model import Logit

    X, y, ends = result.model.exog, result.model.endog, []
    estimates, errors = np.asarray(result.params), np.asarray(result.bse)

    def miss(step: float, term: int, rest: np.ndarray, start: np.ndarray, target: float) -> float:
        offset = (estimates[term] + step * errors[term]) * X[:, term]
        model = Logit(y, rest, offset=offset, check_rank=False, hasconst=False)
        refit = model.fit(start, disp=0, tol=tol, skip_hessian=True)
        start[:] = refit.params
        return np.copysign(np.sqrt(2 * (result.llf - refit.llf)), step) - target

    for term in range(len(estimates)):
        rest = np.delete(X, term, axis=1)
        slope = np.asarray(result.cov_params())[term] / errors[term]
        for target in -1.959963984540054, 1.959963984540054:
            start = np.delete(estimates + target * slope, term)
            step = newton(miss, target, args=(term, rest, start, target), tol=tol, disp=False)
            ends.append(estimates[term] / errors[term] + step)
    return ends


def statsmodels(model: str, profile: bool = False, **options: Any) -> Contender:
    def job(data: Data, tol: float | None) -> Any:
        import statsmodels.api as sm

        X = np.column_stack([np.ones(len(data.y)), data.X])
        problem = getattr(sm, model)(data.y, X, hasconst=True, check_rank=False)
        result = problem.fit(disp=0, tol=tol, **options)
        str(result.summary())
        return profile_intervals(result, tol) if profile else result.tvalues.T.ravel()

    name = f"statsmodels {model}" + ", refits" * profile
    return Contender(name, job, None, ("statsmodels.api",), NEWTON_TOLERANCES)


def glum_z(X: Any, y: Any, tol: float, robust: bool = False) -> Any:
    """glum's table of coefficients, without its small-sample factor. It has no deviance or AIC."""
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", gradient_tol=tol, drop_first=True)
    table = model.fit(X, y).coef_table(X, y, robust=robust, dispersion=1)
    str(table)
    return table["t_value"] * (len(y) / (len(y) - len(table))) ** 0.5


def summarised(
    name: str, data: Source, model: str = "Logit", errors: str | None = None
) -> Workload:
    def glum(data: Data, tol: float) -> Any:
        return glum_z(data.X, data.y, tol, robust=bool(errors))

    peers = [Contender("glum", glum, None, ("glum",), GLUM_TOLERANCES, threads=(None, 1))]
    peers *= model == "Logit"
    peers.append(statsmodels(model, **({"cov_type": errors} if errors else {})))
    agreement = Agreement(lambda data, z: z, within=1e-6)
    return Workload("Logistic fit with summary", name, data, ours(errors=errors), peers, agreement)


def profiled(name: str, data: Source) -> Workload:
    own, peer = ours(intervals="profile"), statsmodels("Logit", profile=True)
    agreement = Agreement(lambda data, ends: ends, within=1e-5)
    return Workload("Logistic fit with profile intervals", name, data, own, [peer], agreement)


WORKLOADS = [
    summarised("simulated, tall", simulated(1_000_000, 100, correlation=0.7)),
    summarised("simulated, small", simulated(300, 8, correlation=0.5)),
    summarised("cod_rna, robust errors", real("cod_rna"), errors="HC0"),
    summarised("simulated, 4 classes", simulated(30_000, 20, classes=4), "MNLogit"),
    profiled("simulated, 100 rows", simulated(100, 5)),
    profiled("simulated, rare", simulated(50_000, 8, correlation=0.5, share=0.01)),
    profiled("simulated, 40 columns", simulated(3000, 40, correlation=0.5)),
]
