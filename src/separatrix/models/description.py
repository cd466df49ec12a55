"""The account of a fit, as text and as JSON."""

import dataclasses
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.inference.summaries import Summary
from separatrix.inference.table import Table, number, plain, printable
from separatrix.models import judgement_text
from separatrix.selection.plain import jsonable
from separatrix.tables.account import DataAccount, counted, listing
from separatrix.tables.encoding import INTERCEPT

if TYPE_CHECKING:
    from separatrix.models.model import Model

_WIDTH = 100
_MOST_LISTED = 30
_KERNEL_PARAMETERS = {
    "linear": (),
    "rbf": ("gamma",),
    "poly": ("degree", "gamma", "coef0"),
    "sigmoid": ("gamma", "coef0"),
}


def text(model: "Model", summary: Summary | None, reword: Callable[[str], str] = str) -> str:
    """`reword` puts advice in the reader's terms."""
    sections = [
        _svm_text(model) if summary is None else repr(summary),
        _lines(_wrapped(reword(line), "    ") for line in _data_lines(model)),
        judgement_text.paragraphs(map(reword, judgement_text.choices(model.record))),
        _confusion_text(model),
        _lines(_wrapped(reword(f"Warning: {warning}"), "  ") for warning in model.record.warnings),
    ]
    return "\n\n".join(filter(None, sections))


def to_dict(model: "Model", summary: Summary | None) -> dict[str, Any]:
    account, record = model.account, model.record
    return {
        "model": model.kind,
        "formula": model.formula,
        "response": model.response.label,
        "event": model.response.classes[1] if len(model.classes) == 2 else None,
        "classes": list(model.response.classes),
        "n_rows": account.n_rows,
        "n_used": account.n_used,
        **(_svm_facts(model) if summary is None else summary.to_dict()),
        "threshold": model.threshold,
        **({"threshold_choice": jsonable(record.threshold)} if record.threshold else {}),
        **({"tuning": record.tuning.to_dict()} if record.tuning else {}),
        "converged": bool(model.estimator.converged_),
        "gap": plain(model.estimator.gap_),
        "training_error": record.training_error,
        "training_confusion": [[_count(cell) for cell in row] for row in record.confusion],
        "data": dataclasses.asdict(account)
        | {key: list(map(vars, getattr(account, key))) for key in ("left_out", "remarks")},
        "warnings": list(record.warnings),
    }


def _svm_facts(model: "Model") -> dict[str, Any]:
    fitted, record = model.estimator, model.record
    parameters = {"degree": fitted.degree, "gamma": fitted.gamma_, "coef0": fitted.coef0}
    margin = fitted.margin_
    facts = {
        "kernel": fitted.kernel,
        "C": plain(getattr(fitted, "C", record.cost)),
        "budget": plain(getattr(fitted, "budget", None)),
        **{name: plain(parameters[name]) for name in _KERNEL_PARAMETERS[fitted.kernel]},
        "scaled": bool(np.any(fitted.scale)),
        "probability": bool(fitted.probability),
        "n_support": int(fitted.n_support_.sum()) or None,
        "n_support_by_class": fitted.n_support_.tolist() if len(fitted.support_) else None,
        "margin": list(map(plain, margin)) if np.ndim(margin) else plain(margin),
        "n_violations": record.n_violations,
        "total_slack": record.total_slack,
    }
    if (table := _hyperplane(model)) is not None:
        facts["coefficients"] = table.to_dicts()
    return facts


def _hyperplane(model: "Model") -> Table | None:
    fitted = model.estimator
    if fitted.kernel != "linear" or len(model.classes) > 2:
        return None
    terms = np.array([INTERCEPT, *model.encoding.names], object)
    estimates = np.append(fitted.intercept_, fitted.coef_)
    return Table("Hyperplane, in the data's units", {"term": terms, "estimate": estimates})


def _svm_text(model: "Model") -> str:
    facts, classes = _svm_facts(model), model.response.classes
    kernel = [f"{facts['kernel']} kernel"]
    kernel += [f"{name} = {facts[name]:.4g}" for name in _KERNEL_PARAMETERS[facts["kernel"]]]
    cost = "no slack allowed" if facts["C"] is None else f"C = {facts['C']:.6g}"
    if facts["budget"] is not None:
        cost = f"slack budget {facts['budget']:g}" + (f" (as {cost})" if facts["C"] else "")
    scaling = "numeric columns standardised" if facts["scaled"] else "columns not scaled"
    lines = [
        f"Support vector machine: {model.formula}",
        f"{', '.join(kernel)}; {cost}; {scaling}",
    ]
    if facts["n_support"]:  # A fit to rows that were not in memory keeps none.
        shares = zip(classes, facts["n_support_by_class"], strict=True)
        by_class = listing(f"{name} {count:,}" for name, count in shares)
        lines.append(f"Support vectors: {facts['n_support']:,} ({by_class})")
    if isinstance(facts["margin"], float):
        lines.append(
            f"Margin: {number(facts['margin'])}, with {counted(facts['n_violations'] or 0, 'row')} "
            f"inside or beyond it and a total slack of {round(facts['total_slack'] or 0, 6):.4g}"
        )
    table = _hyperplane(model)
    return _lines(map(printable, lines)) + ("" if table is None else f"\n\n{table!r}")


def _data_lines(model: "Model") -> Iterator[str]:
    account, response = model.account, model.response
    source = "" if account.source.startswith("The ") else f" from {account.source}"
    yield printable(f"Data: {account.n_used:,} of {counted(account.n_rows, 'row')} used{source}")
    facts = [_event_line(model), *_row_lines(account)]
    if model.record.settings.weights is not None:
        facts.append(f"Weights: {model.record.settings.weights or 'as given'}")
    fills = {column.name: column.fill for column in model.encoding.columns}
    by_column = [(remark.column, f"left out: {remark.text}") for remark in account.left_out]
    for name, count in account.filled.items():
        fill = fills.get(name)
        shown = f"{fill:.6g}" if isinstance(fill, float) else repr(fill)
        by_column.append((name, f"{counted(count, 'missing value')} filled with {shown}"))
    by_column += [(remark.column, remark.text) for remark in account.remarks]
    for variable, coding in zip(
        model.encoding.formula.variables, model.encoding.codings, strict=False
    ):
        if coding.levels is not None and model.encoding.formula.has_intercept:
            size = f"{len(coding.levels):,} categories"
            by_column.append((variable.label, f"{size}; the reference is {coding.levels[0]!r}"))
    by_column += [(response.label, f"joined {listing(response.others)}")] * bool(response.others)
    facts += [f"{name or 'File'}: {said}" for name, said in by_column[:_MOST_LISTED]]
    if len(by_column) > _MOST_LISTED:
        facts.append(f"... and {len(by_column) - _MOST_LISTED:,} more, in to_dict() (--json)")
    if any(remark.kind != "constant" for remark in account.left_out):
        facts.append("To use a column that was left out, name it in the formula.")
    yield from (f"  {fact}" for fact in facts)


def _event_line(model: "Model") -> str:
    response = model.response
    if response.kind == "counts":
        return f"Event: a success, the first count of {response.label}"
    if response.event_rule is None:
        return f"Classes of {response.label}: {listing(response.classes, 12)}"
    why = "; it is last in order, and event= (--event) chooses" * (response.event_rule == "last")
    return f"Event: {response.label} = {response.classes[1]}, against {response.classes[0]}{why}"


def _row_lines(account: DataAccount) -> Iterator[str]:
    if account.n_missing:
        worst = sorted(account.missing.items(), key=lambda item: -item[1])
        counts = listing((f"{name} {count:,}" for name, count in worst), _MOST_LISTED)
        yield f"Dropped {counted(account.n_missing, 'row')} with missing values: {counts}"
    if account.n_weightless:
        yield f"Dropped {counted(account.n_weightless, 'row')} with no weight or no trials"


def _confusion_text(model: "Model") -> str:
    record, classes = model.record, [printable(label) for label in model.response.classes]
    total = math.fsum(map(math.fsum, record.confusion))
    is_weighted = record.settings.weights is not None or model.response.kind == "counts"
    error = (
        f"Training error: {record.training_error:.2%} "
        f"({_count(record.training_error * total):,} of {_count(total):,}"
        f"{' by weight' if is_weighted else ' rows'}). Expect more on new data."
    )
    if len(classes) > _MOST_LISTED:
        return error
    title = "Confusion table for the training rows"
    if record.confusion_threshold is not None:
        title += f", at a threshold of {record.confusion_threshold:.4g}"
    elif model.kind == "logistic" and len(classes) == 2:
        title += f", at a threshold of {model.estimator.threshold:g}"
    rows = [["observed \\ predicted", *classes]]
    for label, counts in zip(classes, record.confusion, strict=True):
        rows.append([label, *(f"{_count(count):,}" for count in counts)])
    return _lines([title, *_aligned(rows), error])


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *cells in rows:
        yield "  ".join(["", label.ljust(first), *map(str.rjust, cells, widths)])


def _count(weight: float) -> float:
    return round(weight) if math.isclose(weight, round(weight)) else float(f"{weight:.6g}")


def _wrapped(line: str, indent: str) -> str:
    return textwrap.fill(
        printable(line),
        _WIDTH,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _lines(lines: Any) -> str:
    return "\n".join(lines)
