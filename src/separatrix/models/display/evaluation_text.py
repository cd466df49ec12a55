"""An evaluation, in words and tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from separatrix.formatting.text import aligned, amount, fixed, paragraphs, percent, printable
from separatrix.selection.metrics import Calibration, Metrics
from separatrix.tables.account import counted, listing, origin

if TYPE_CHECKING:
    from separatrix.models.evaluation import Evaluation

MOST_CLASSES_IN_A_TABLE, MOST_CLASSES_LISTED = 30, 200


def text(found: "Evaluation", reword: Callable[[str], str] = str) -> str:
    sections = [
        paragraphs(map(reword, _basis(found))),
        _confusion(found) if len(found.classes) <= MOST_CLASSES_IN_A_TABLE else "",
        _figures(found),
        _by_class(found) if 2 < len(found.classes) <= MOST_CLASSES_LISTED else "",
        _calibration(found.calibration, found.event) if found.calibration else "",
    ]
    return "\n\n".join(filter(None, sections))


def _basis(found: "Evaluation") -> Iterator[str]:
    rows = rows_used(found.n_rows, found.left_out, found.source)
    if found.basis == "training":
        yield f"Training performance, on {rows}"
        yield "These rows fitted the model, so they flatter it. Judge it with cv=10 (--cv 10)."
    elif found.basis == "partly training":
        yield f"Partly training performance, on {rows}"
        yield "Some of these rows fitted the model, so they flatter it. Leave those out."
    elif found.basis == "validation":
        yield f"Validation performance, on {rows}"
        yield (
            "These rows chose the threshold, so they flatter the figures that depend on it. "
            "Judge it on another table, or with cv=10 (--cv 10)."
        )
    elif found.basis == "test":
        yield f"Test performance, on {rows}"
    else:
        yield f"Cross-validated performance, in {found.n_folds} folds of {rows}"
        if found.is_nested:
            yield "What was chosen by cross-validation was chosen again inside each fold."
    yield from caveats(found, found.left_out)


def rows_used(n_rows: int, reasons: Mapping[str, int], source: str) -> str:
    used = f"{n_rows - sum(reasons.values()):,} of " * bool(reasons)
    return f"{used}{counted(n_rows, 'row')}{origin(source)}"


def caveats(found: Metrics, left_out: Mapping[str, int]) -> Iterator[str]:
    if left_out:
        counts = (f"{reason} ({count:,})" for reason, count in left_out.items())
        yield f"Not judged: {listing(counts, 20)}"
    if found.is_auc_pooled:
        yield (
            "Few folds hold both classes, so the AUC ranks rows across folds, which understates "
            "it. Use fewer, larger folds."
        )


def _confusion(found: "Evaluation") -> str:
    title = "Confusion table"
    if found.event is not None:
        at = "each fold's threshold" if found.threshold is None else f"{found.threshold:.4g}"
        kind = "score" if found.log_loss is None else "probability"
        title += f", predicting {found.event} from a {kind} of {at} up"
    return f"{printable(title)}\n{aligned(confusion_rows(found.classes, found.confusion))}"


def confusion_rows(classes: Sequence[str], counts: Any) -> list[list[str]]:
    rows = ([label, *map(amount, row)] for label, row in zip(classes, counts, strict=True))
    return [["observed \\ predicted", *classes], *rows]


def _figures(found: "Evaluation") -> str:
    def interval(low: str, high: str) -> str:
        return f"{100 * found.level:g}% interval {low} to {high}" if low != "-" else ""

    def about(meaning: str) -> str:
        return "mean of the classes" if found.event is None else meaning

    errors = interval(percent(found.error_low), percent(found.error_high))
    event = found.event
    rows = [
        [f"{found.basis.capitalize()} error", percent(found.error), errors],
        ["Baseline error", percent(found.baseline_error), "always predicting the commonest class"],
        ["Sensitivity", percent(found.sensitivity), about(f"of {event} rows are found")],
        ["Specificity", percent(found.specificity), about(f"of {found.classes[0]} rows are found")],
        ["Precision", percent(found.precision), about(f"of {event} predictions are right")],
        ["F1", fixed(found.f1), about("")],
        ["AUC", fixed(found.auc), interval(fixed(found.auc_low), fixed(found.auc_high))],
    ]
    if found.log_loss is not None and found.brier is not None:
        rows += [["Log-loss", fixed(found.log_loss), ""], ["Brier score", fixed(found.brier), ""]]
    return aligned(rows, left=(0, 2), indent="")


def _by_class(found: "Evaluation") -> str:
    rows = [["class", "rows", "sensitivity", "specificity", "precision", "F1", "AUC", "interval"]]
    for one in found.by_class:
        rates = map(percent, (one.sensitivity, one.specificity, one.precision))
        interval = f"{fixed(one.auc_low)} to {fixed(one.auc_high)}"
        rows.append(
            [one.label, amount(one.weight), *rates, fixed(one.f1), fixed(one.auc), interval]
        )
    return f"Each class against the rest\n{aligned(rows)}"


def _calibration(bins: Calibration, event: str | None) -> str:
    rows = [["rows", "predicted", "observed"]]
    for weight, *shares in zip(bins.weight, bins.predicted, bins.observed, strict=True):
        rows.append([amount(weight), *map(percent, shares)])
    title = f"Calibration of the probability of {event or 'the predicted class'}"
    return f"{printable(title)}: off by {percent(bins.error)} on average\n{aligned(rows, left=())}"
