"""A summary as text and as HTML, both from one list of paragraphs and tables."""

import math
from typing import TYPE_CHECKING

import numpy as np

from separatrix.formatting import markup
from separatrix.formatting.table import Table
from separatrix.formatting.text import INTERCEPT, number, p_value, paragraphs
from separatrix.inference.wald import interval_headings

if TYPE_CHECKING:
    from separatrix.inference.summaries import Summary

_MOST_PENALISED_TERMS = 100
_MOST_NAMED = 8


def text(summary: "Summary") -> str:
    return "\n\n".join(
        repr(part) if isinstance(part, Table) else paragraphs(part) for part in _parts(summary)
    )


def html(summary: "Summary") -> markup.Html:
    body = (
        part.to_html() if isinstance(part, Table) else markup.paragraph(part)
        for part in _parts(summary)
    )
    return markup.tag("div", *body, class_="separatrix-summary")


def _parts(summary: "Summary") -> list[Table | list[str]]:
    table = summary.coefficients
    tables = [_penalised(summary, table)] if summary.penalty else _unpenalised(summary, table)
    notes = [*_status_notes(table, summary.covariance is not None), *summary.notes]
    return [_heading(summary), *tables, _measures(summary), *([notes] if notes else [])]


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _heading(summary: "Summary") -> list[str]:
    statistics, classes = summary.statistics, summary.classes
    kind = "Logistic regression" if len(classes) == 2 else "Multinomial logistic regression"
    if summary.penalty:
        C, ratio = summary.penalty["C"], summary.penalty["l1_ratio"]
        name = {0: "L2 penalty", 1: "L1 penalty"}.get(ratio, f"elastic net, l1_ratio = {ratio:g}")
        method = f"{name}, C = {C:g}" + ", on scaled columns" * bool(summary.penalty["scale"])
    else:
        method = {"Firth": "Firth's bias reduction"}.get(summary.method, summary.method)
    if summary.event is not None:
        outcome = f"Event: {classes[1]} (against {classes[0]})"
    elif len(summary.equations) < len(classes):
        outcome = f"Classes: {len(classes)}, each against {classes[0]}"
    else:
        outcome = f"Classes: {len(classes)}"
    rows = f"Rows used: {statistics.n_used:,}"
    if statistics.n_used != statistics.n_rows:
        rows += f" of {statistics.n_rows:,}"
    if statistics.n_observations != statistics.n_used:
        rows += f", standing for {_count(statistics.n_observations)} observations"
    return [
        f"{kind} ({method})" + f": {summary.title}" * bool(summary.title),
        f"{outcome}. {rows}.",
    ]


def _labels(table: Table, per_step: bool = False) -> dict[str, np.ndarray]:
    terms = table["term"]
    if per_step:
        steps = zip(terms, table["step"], strict=True)
        terms = np.array(
            [t if step == 1 else f"{t}, per {step:,.10g}" for t, step in steps], object
        )
    return ({"class": table["class"]} if "class" in table.columns else {}) | {"term": terms}


def _unpenalised(summary: "Summary", table: Table) -> list[Table]:
    level, errors = summary.level, summary.covariance.kind if summary.covariance else "model"
    ends = interval_headings(level) | interval_headings(level, "odds_ratio_low", "odds_ratio_high")
    details = f"{'Wald' if summary.profile is None else 'profile-likelihood'} intervals"
    if errors != "model":
        details += f" and robust errors ({errors})"
    names = "estimate", "std_error", "z", "p_value", "ci_low", "ci_high"
    columns = _labels(table) | {name: table[name] for name in names}
    if np.isnan(table["estimate"]).any():
        columns[""] = np.where(np.isnan(table["estimate"]), table["status"], "")
    tables = [Table(f"Coefficients, as log-odds, with {details}", columns, ends)]

    shown = ~np.isnan(table["estimate"]) & (table["term"] != INTERCEPT)
    ratio_names = "odds_ratio", "odds_ratio_low", "odds_ratio_high"
    ratios = _labels(table, per_step=True) | {name: table[name] for name in ratio_names}
    if shown.any():
        tables.append(
            Table("Odds ratios", {n: values[shown] for n, values in ratios.items()}, ends)
        )
    return tables


def _penalised(summary: "Summary", table: Table) -> Table:
    estimate, title = table["estimate"], "Coefficients, as log-odds"
    columns = _labels(table) | {"estimate": estimate}
    if summary.event is not None:
        columns["odds_ratio"] = np.where(table["term"] == INTERCEPT, np.nan, table["odds_ratio"])
        if summary.steps:
            columns["per"] = np.array([f"{step:,.10g}" for step in table["step"]])
    zeros = int((estimate == 0).sum())
    shown = np.arange(len(estimate))
    if len(estimate) > _MOST_PENALISED_TERMS:
        shown = np.argsort(-np.abs(estimate), kind="stable")[: min(30, len(estimate) - zeros)]
        title += f": the {len(shown)} largest of {len(estimate):,}"
    title += f" ({zeros:,} exactly zero)" * bool(zeros)
    return Table(title, {name: values[shown] for name, values in columns.items()})


def _measures(summary: "Summary") -> list[str]:
    s = summary.statistics
    r2 = f"Pseudo-R²: {s.pseudo_r2:.3f} (McFadden), {s.nagelkerke_r2:.3f} (Nagelkerke)"
    if summary.penalty:
        return [
            f"Deviance: {s.deviance:.2f} (null {s.null_deviance:.2f})",
            r2,
            "The penalty shrinks the coefficients, so they have no standard errors or p-values.",
        ]
    lines = [
        f"Residual deviance: {s.deviance:.2f} on {_count(s.df_residual)} degrees of freedom",
        f"Null deviance: {s.null_deviance:.2f} on {_count(s.df_null)} degrees of freedom",
        f"Log-likelihood: {s.log_likelihood:.2f}   AIC: {s.aic:.2f}   BIC: {s.bic:.2f}",
        r2,
    ]
    if not math.isnan(s.lr_p_value):
        p = p_value(s.lr_p_value)
        lines.append(
            f"Against the null model: LR = {number(s.lr_statistic)} on {_count(s.lr_df)} df, "
            + (f"p < {p[1:]}" if p[0] == "<" else f"p = {p}")
        )
    return lines


def _status_notes(table: Table, has_intervals: bool) -> list[str]:
    def named(*statuses: str) -> str:
        rows = zip(table["term"].tolist(), table["status"].tolist(), strict=True)
        terms = list({term: None for term, status in rows if status in statuses})
        more = len(terms) - _MOST_NAMED
        return ", ".join(terms[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)

    notes = []
    if terms := named("aliased"):
        notes.append(f"Aliased, being constant or a combination of earlier terms: {terms}.")
    if terms := named("+inf", "-inf", "undetermined"):
        notes.append(
            f"Some rows are predicted perfectly (quasi-separation), so there is no finite estimate "
            f"or Wald test for: {terms}. The other terms are estimated from the remaining rows. "
            "Firth's method gives a finite estimate for every term."
        )
    lost = (table["status"] == "estimated") & (
        np.isnan(table["ci_low"]) | np.isnan(table["ci_high"])
    )
    if has_intervals and lost.any():
        notes.append(
            "Where an interval's end is blank, the likelihood is too flat to find it. "
            "If the weights are tiny, scale them to a mean of 1."
        )
    return notes
