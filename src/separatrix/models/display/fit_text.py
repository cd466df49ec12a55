"""The account of a fit, in words."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from separatrix.formatting.text import aligned, amount, number, paragraphs, printable
from separatrix.inference.summaries import Summary
from separatrix.models.display import choice_text, evaluation_text, fit_facts
from separatrix.models.record import KERNEL_PARAMETERS
from separatrix.tables.account import DataAccount, counted, listing, origin

if TYPE_CHECKING:
    from separatrix.models.model import Model

_MOST_LISTED = 30


def text(model: "Model", summary: Summary | None, reword: Callable[[str], str] = str) -> str:
    """`reword` puts advice in the reader's terms."""
    data = [f"Data: {data_used(model)}", *(f"  {fact}" for fact in data_facts(model))]
    plane = fit_facts.hyperplane(model) if summary is None else None
    training = [training_error(model)]
    if (table := training_confusion(model)) is not None:
        training[:0] = table[0], aligned(table[1])
    sections = [
        "\n".join(map(printable, svm_lines(model))) if summary is None else repr(summary),
        "" if plane is None else repr(plane),
        paragraphs(map(reword, data), "  "),
        paragraphs(map(reword, choice_text.choices(model.record))),
        "\n".join(training),
        paragraphs((reword(f"Warning: {warning}") for warning in model.record.warnings), "  "),
    ]
    return "\n\n".join(filter(None, sections))


def svm_lines(model: "Model") -> list[str]:
    facts, classes = fit_facts.of_svm(model), model.response.classes
    kernel = [f"{facts['kernel']} kernel"]
    kernel += [f"{name} = {facts[name]:.4g}" for name in KERNEL_PARAMETERS[facts["kernel"]]]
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
    return lines


def data_used(model: "Model") -> str:
    account = model.account
    return f"{account.n_used:,} of {counted(account.n_rows, 'row')} used{origin(account.source)}"


def data_facts(model: "Model") -> list[str]:
    account, response = model.account, model.response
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
    return facts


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


def training_confusion(model: "Model") -> tuple[str, list[list[str]]] | None:
    """The table's title and rows, unless it has too many classes to show."""
    record, classes = model.record, model.response.classes
    if len(classes) > evaluation_text.MOST_CLASSES_IN_A_TABLE:
        return None
    title = "Confusion table for the training rows"
    if record.confusion_threshold is not None:
        title += f", at a threshold of {record.confusion_threshold:.4g}"
    elif model.kind == "logistic" and len(classes) == 2:
        title += f", at a threshold of {model.estimator.threshold:g}"
    return title, evaluation_text.confusion_rows(classes, record.confusion)


def training_error(model: "Model") -> str:
    record = model.record
    total = math.fsum(map(math.fsum, record.confusion))
    is_weighted = record.settings.weights is not None or model.response.kind == "counts"
    return (
        f"Training error: {record.training_error:.2%} "
        f"({amount(record.training_error * total)} of {amount(total)}"
        f"{' by weight' if is_weighted else ' rows'}). Expect more on new data."
    )
