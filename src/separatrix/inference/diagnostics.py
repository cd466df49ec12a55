"""Which rows pull on a fit, and which terms overlap."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from separatrix.formatting.table import Table
from separatrix.inference.likelihood import sensitivity, softmax
from separatrix.inference.sample import Sample
from separatrix.linalg.arrays import Floats, Ints

#: Leverage this near to 1 is 1.
_PINNED = 1e-9


@dataclass(frozen=True)
class LeftOut:
    """For each row, what one Newton step says of a fit without one of its observations."""

    leverage: Floats
    #: The observation's weighted residual against that fit; NaN where there is no such fit.
    residual: Floats
    #: The squared distance from this fit to that one, in standard errors.
    movement: Floats


def leave_one_out(sample: Sample, root: Floats | None = None) -> LeftOut:
    residual, probability = sample.residuals().T, sample.probability
    variance = sample.design.score_covariances(sample.root if root is None else root)
    classes = range(1, len(probability))
    curvature = np.array([[sensitivity(probability, k, j) for j in classes] for k in classes])
    hat = np.einsum("abi,ibc->iac", curvature * sample.weight_per_copy, variance)
    rest = np.eye(len(classes)) - hat
    single = len(classes) == 1
    pinned = (rest[:, 0, 0] if single else np.linalg.det(rest)) < _PINNED
    rest[pinned] = np.eye(len(classes))
    residual = (
        residual / rest[:, 0] if single else np.linalg.solve(rest, residual[..., None])[..., 0]
    )
    residual[pinned] = np.nan
    movement = np.einsum("ia,iab,ib->i", residual, variance, residual)
    return LeftOut(np.einsum("iaa->i", hat), residual.T, movement)


def squared_pearson(sample: Sample) -> Floats:
    """Each observation's term in Pearson's χ²."""
    result = sample.likelihood.weight / sample.copies

    def fill(rows: slice, probability: Floats) -> None:
        terms = np.square(sample.likelihood.observed_in(rows) - probability)
        with np.errstate(over="ignore"):
            np.divide(terms, probability, out=terms, where=probability > 0)
            result[rows] *= terms.sum(axis=0)

    sample.each_block(fill)
    return result


def influence(sample: Sample) -> Table:
    observed, probability = sample.likelihood.observed, sample.probability
    logs = softmax(sample.scores, sample.likelihood.shift)[1]
    deviance = 2 * (xlogy(observed, observed) - observed * logs).sum(axis=0)
    if len(observed) == 2:
        fitted = probability[1]
        sign = np.sign(observed[1] * probability[0] - observed[0] * fitted)
    else:
        fitted, sign = (observed * probability).sum(axis=0), np.ones(len(deviance))
    left_out = leave_one_out(sample)
    columns = {
        "row": sample.rows,
        "probability": fitted,
        "deviance_residual": sign * np.sqrt(np.maximum(deviance, 0) * sample.weight_per_copy),
        "pearson_residual": sign * np.sqrt(squared_pearson(sample)),
        "leverage": left_out.leverage,
        "cooks_distance": left_out.movement / max(1, sample.root.shape[1]),
    }
    headings = {"pearson_residual": "Pearson residual", "cooks_distance": "Cook's distance"}
    return Table("Residuals and influence", columns, headings)


def variance_inflation(sample: Sample, terms: Mapping[str, Ints]) -> Table:
    """Fox and Monette's generalised VIF, from the correlations of the estimates."""
    basis = sample.basis
    usable = np.isfinite(sample.coefficients[:, basis.positions]) & (basis.positions > 0)
    column = np.broadcast_to(basis.positions - 1, usable.shape)[usable]
    root = sample.root[usable.ravel()]
    root = root / np.linalg.norm(root, axis=1, keepdims=True)
    correlation = root @ root.T
    precision = np.linalg.inv(correlation)
    df, factor = np.zeros(len(terms), int), np.full(len(terms), np.nan)
    for place, columns in enumerate(terms.values()):
        inside = np.flatnonzero(np.isin(column, columns))
        if len(inside):
            block = np.ix_(inside, inside)
            df[place] = len(inside)
            factor[place] = np.linalg.det(correlation[block] @ precision[block])
    return Table(
        "Variance inflation",
        {
            "term": list(terms),
            "df": df,
            "vif": factor,
            "error_inflation": factor ** (0.5 / np.maximum(df, 1)),
        },
    )
