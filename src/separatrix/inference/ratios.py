"""Likelihood-ratio tests: of each term, and between nested fits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from separatrix.errors import DataError
from separatrix.formatting.table import Table
from separatrix.inference import statistics
from separatrix.inference.design import Design
from separatrix.inference.profile import restricted_maximum
from separatrix.inference.sample import Refit, Sample
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints


def term_tests(sample: Sample, terms: Mapping[str, Ints]) -> Table:
    """Drop each term in turn, keeping the same rows."""
    columns, full = np.arange(len(sample.basis.scale)), sample.likelihood.value(sample.estimate)
    values, df = np.empty(len(terms)), np.empty(len(terms), int)
    for place, dropped in enumerate(terms.values()):
        smaller = sample.refit(np.setdiff1d(columns, dropped))
        df[place] = sample.likelihood.equations * (sample.basis.size - smaller.design.basis.size)
        values[place] = _value_within(sample, smaller) if df[place] else full
    ratio = np.maximum(2 * (full - values), 0)
    table: dict[str, Any] = {"term": list(terms), "df": df}
    if not sample.likelihood.firth:
        table["deviance"] = 2 * (sample.total(statistics.saturated) - values)
        ways = sample.total(statistics.orderings)
        table["aic"] = 2 * (len(sample.estimate) - df - values - ways)
    kind = "Penalised likelihood" if sample.likelihood.firth else "Likelihood"
    return Table(f"{kind}-ratio tests for dropping each term", table | _tested(ratio, df))


def nested_tests(samples: Sequence[Sample], names: Sequence[str]) -> Table:
    """Test each fit against the next smaller one."""
    order = sorted(range(len(samples)), key=lambda place: len(samples[place].estimate))
    samples, names = [samples[place] for place in order], [names[place] for place in order]
    sizes = np.array([len(sample.estimate) for sample in samples])
    ratio = np.full(len(samples), np.nan)
    for place in range(1, len(samples)):
        smaller, larger = samples[place - 1 : place + 1]
        _require_same_rows(smaller, larger)
        if _embedding(larger.design, smaller.design, _offset_change(smaller, larger)) is None:
            raise DataError(
                f"{names[place - 1]} is not a special case of {names[place]}, so a likelihood-"
                "ratio test does not apply. Compare their AIC, or cross-validate them."
            )
        full = larger.likelihood.value(larger.estimate)
        ratio[place] = max(2 * (full - _value_within(larger, smaller)), 0)
    df = np.diff(sizes, prepend=sizes[0])
    table: dict[str, Any] = {
        "model": list(names),
        "parameters": sizes,
        "deviance": np.array([2 * (statistics.saturated(each) - each.value) for each in samples]),
        "df": np.array([None, *df[1:].tolist()]),
    }
    return Table("Likelihood-ratio tests between nested fits", table | _tested(ratio, df))


def _tested(ratio: Floats, df: Ints) -> dict[str, Floats]:
    return {"lr": ratio, "p_value": np.array(list(map(statistics.chi_square_tail, ratio, df)))}


def _value_within(larger: Sample, smaller: Sample | Refit) -> float:
    """The best value of the larger model's objective among the smaller model's fits."""
    if not larger.likelihood.firth:
        return smaller.value
    larger.require_rows("A penalised likelihood-ratio test")
    # Each model has its own penalty, so the smaller one's own objective is not comparable.
    inside = _embedding(larger.design, smaller.design, np.empty((0, len(larger.design))))
    if inside is None:
        return np.nan
    zeros = np.kron(np.eye(larger.likelihood.equations), linalg.null_space(inside.T).T)
    return restricted_maximum(larger.likelihood, zeros, np.zeros(zeros.shape[1]))[1]


def _require_same_rows(first: Sample, second: Sample) -> None:
    one, other = first.likelihood, second.likelihood
    if len(first.rows) != len(second.rows):
        raise DataError(
            f"The fits used {len(first.rows):,} and {len(second.rows):,} rows, so they cannot be "
            "compared. Fit both to the rows that are complete for the larger model."
        )
    same_outcome = np.array_equal(one.observed, other.observed)
    if not (same_outcome and np.array_equal(one.weight, other.weight)):
        raise DataError("The fits have different outcomes or weights. Fit both to the same rows.")
    if one.firth != other.firth:
        raise ValueError("Only one of the fits uses Firth's method. Fit both in the same way.")


def _offset_change(smaller: Sample, larger: Sample) -> Floats:
    change = np.zeros((larger.likelihood.equations, len(larger.rows)))
    for sign, sample in ((1, smaller), (-1, larger)):
        if sample.offset is not None:
            change += sign * sample.offset
    if larger.likelihood.firth and change.any():
        raise DataError("Firth fits can be compared only if they have the same offset.")
    return change


def _embedding(big: Design, small: Design, offsets: Floats) -> Floats | None:
    """B such that small = big·B, or None unless big's columns span small's and the offsets."""

    def targets(rows: Ints) -> Floats:
        return np.column_stack([small.take(rows).to_dense(), offsets[:, rows].T])

    def misfit(rows: Ints) -> Floats:
        wanted = targets(rows)
        errors = wanted - big.take(rows).to_dense() @ solution
        return np.array([(errors**2).sum(axis=0), (wanted**2).sum(axis=0)])

    pieces = big.pieces(big.basis.size)
    cross = sum(big.take(rows).to_dense().T @ targets(rows) for rows in pieces)
    solution = np.linalg.solve(big.gram(np.ones(len(big))), cross)
    errors, sizes = np.sum(pool.run(misfit, pieces), axis=0)
    return solution[:, : small.basis.size] if (errors <= 1e-12 * sizes).all() else None
