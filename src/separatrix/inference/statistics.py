"""How well a model fits as a whole."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from separatrix.inference.diagnostics import squared_pearson
from separatrix.inference.sample import Sample


@dataclass(frozen=True)
class Statistics:
    """Measures of a whole fit. One that does not apply, such as a penalised fit's AIC, is NaN."""

    #: Rows given, and rows that the fit used.
    n_rows: int
    n_used: int
    #: The sum of frequency weights; otherwise `n_used`.
    n_observations: float
    n_parameters: int
    converged: bool
    log_likelihood: float
    #: With Firth's penalty added.
    penalised_log_likelihood: float
    deviance: float
    null_deviance: float
    df_residual: float
    df_null: float
    aic: float
    bic: float
    pearson_chi2: float
    #: McFadden's.
    pseudo_r2: float
    cox_snell_r2: float
    nagelkerke_r2: float
    #: The likelihood-ratio test against the null model.
    lr_statistic: float
    lr_df: float
    lr_p_value: float


def saturated(sample: Sample) -> float:
    """The log-likelihood of a model that fits each row's shares exactly."""
    if sample.trials is None:
        return 0.0
    observed = sample.likelihood.observed
    return float(xlogy(observed, observed).sum(axis=0) @ sample.likelihood.weight)


def orderings(sample: Sample) -> float:
    """The binomial coefficients' part of the log-likelihood."""
    if sample.trials is None:
        return 0.0
    counts = sample.likelihood.observed * sample.trials
    ways = gammaln(sample.trials + 1) - gammaln(counts + 1).sum(axis=0)
    return float(ways @ (sample.likelihood.weight / sample.trials))


def _has_constant(sample: Sample) -> bool:
    return sample.basis.intercept or len(sample.constant_columns) > 0


def null_value(sample: Sample) -> float:
    """The log-likelihood of the model with only the intercept and offset that the fit has."""
    loss = sample.likelihood.loss
    if loss.offset_totals is not None:
        return sample.refit(sample.constant_columns).value
    counts = loss.class_totals()
    shares = counts / counts.sum() if _has_constant(sample) else 1 / len(counts)
    return float(xlogy(counts, shares).sum())


def firth_penalty(sample: Sample) -> float:
    """½ log det(information) in the data's units. Centring leaves the determinant as it is."""
    if not sample.likelihood.firth or sample.root.shape[1] < len(sample.root):
        return math.nan
    scaling = sample.likelihood.equations * np.log(sample.basis.scale[sample.basis.kept]).sum()
    return float(scaling - np.linalg.slogdet(sample.root)[1])


def chi_square_tail(statistic: float, df: float) -> float:
    return float(chdtrc(df, max(statistic, 0))) if df > 0 else math.nan


def _row_sums(sample: Sample) -> tuple[float, float, float]:
    return saturated(sample), orderings(sample), float(squared_pearson(sample) @ sample.copies)


def measure(sample: Sample, n_rows: int) -> Statistics:
    value, null = sample.value, null_value(sample)
    best, ways, pearson = sample.total(_row_sums)
    log_likelihood, likelihood = value + ways, sample.likelihood
    n, equations = sample.observations, likelihood.equations
    k = math.nan if sample.penalised else len(sample.estimate)
    k_null = equations * _has_constant(sample)
    total = likelihood.loss.total_weight
    cox_snell = -math.expm1(min(2 * (null - value) / total, 700))
    testable = not (sample.penalised or likelihood.firth or sample.class_weighted)
    statistic = max(2 * (value - null), 0) if testable else math.nan
    return Statistics(
        n_rows=n_rows,
        n_used=sample.n_used,
        n_observations=n,
        n_parameters=len(sample.estimate),
        converged=bool(sample.estimator.converged_),
        log_likelihood=log_likelihood,
        penalised_log_likelihood=log_likelihood + firth_penalty(sample),
        deviance=max(2 * (best - value), 0.0),
        null_deviance=max(2 * (best - null), 0.0),
        df_residual=n * equations - k,
        df_null=n * equations - k_null,
        aic=2 * k - 2 * log_likelihood,
        bic=k * math.log(n) - 2 * log_likelihood,
        pearson_chi2=pearson,
        pseudo_r2=1 - value / null,
        cox_snell_r2=cox_snell,
        nagelkerke_r2=cox_snell / -math.expm1(2 * null / total),
        lr_statistic=statistic,
        lr_df=k - k_null,
        lr_p_value=chi_square_tail(statistic, k - k_null) if testable else math.nan,
    )
