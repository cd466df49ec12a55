"""Evaluations, tuning, thresholds and comparisons, in words and tables."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from separatrix.inference.table import printable
from separatrix.models.record import Record
from separatrix.selection.measures import MEASURES
from separatrix.selection.metrics import Calibration
from separatrix.selection.thresholds import Threshold
from separatrix.selection.tuning import Tuning
from separatrix.tables.account import counted, listing

if TYPE_CHECKING:
    from separatrix.models.comparison import Comparison
    from separatrix.models.evaluation import Evaluation

_WIDTH = 100
_MOST_CLASSES_IN_A_TABLE, _MOST_CLASSES_LISTED = 30, 200
_RARE = 0.1
_SHARES = ("error", "balanced_error")


def evaluation(found: "Evaluation", reword: Callable[[str], str] = str) -> str:
    sections = [
        paragraphs(map(reword, _basis(found))),
        _confusion(found) if len(found.classes) <= _MOST_CLASSES_IN_A_TABLE else "",
        _figures(found),
        _by_class(found) if 2 < len(found.classes) <= _MOST_CLASSES_LISTED else "",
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
    yield from left_out(found.left_out)


def rows_used(n_rows: int, reasons: Mapping[str, int], source: str) -> str:
    used = f"{n_rows - sum(reasons.values()):,} of " * bool(reasons)
    return f"{used}{counted(n_rows, 'row')}" + f" from {source}" * (not source.startswith("The "))


def left_out(reasons: Mapping[str, int]) -> list[str]:
    counts = listing((f"{reason} ({count:,})" for reason, count in reasons.items()), 20)
    return [f"Not judged: {counts}"] * bool(reasons)


def _confusion(found: "Evaluation") -> str:
    title = "Confusion table"
    if found.event is not None:
        at = "each fold's threshold" if found.threshold is None else f"{found.threshold:.4g}"
        kind = "score" if found.log_loss is None else "probability"
        title += f", predicting {found.event} from a {kind} of {at} up"
    rows = [["observed \\ predicted", *found.classes]]
    rows += [[c, *map(_count, row)] for c, row in zip(found.classes, found.confusion, strict=True)]
    return f"{printable(title)}\n{aligned(rows)}"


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
            [one.label, _count(one.weight), *rates, fixed(one.f1), fixed(one.auc), interval]
        )
    return f"Each class against the rest\n{aligned(rows)}"


def _calibration(bins: Calibration, event: str | None) -> str:
    rows = [["rows", "predicted", "observed"]]
    for weight, *shares in zip(bins.weight, bins.predicted, bins.observed, strict=True):
        rows.append([_count(weight), *map(percent, shares)])
    title = f"Calibration of the probability of {event or 'the predicted class'}"
    return f"{printable(title)}: off by {percent(bins.error)} on average\n{aligned(rows, left=())}"


def choices(record: Record) -> Iterator[str]:
    """What was chosen on the way to a fit."""
    if record.tuning is not None:
        yield from _tuning(record.tuning)
    if record.threshold is not None:
        yield _threshold(record.threshold)


def _tuning(found: Tuning) -> Iterator[str]:
    title, best = MEASURES[found.measure].title, found.best
    yield (
        f"Tuned: {parameters(found.best_parameters)}, "
        f"{'the best' if found.rule == 'best' else 'the simplest within a standard error'} of "
        f"{counted(len(found.candidates), 'candidate')} by {title} in {found.n_folds} folds"
    )
    ranges = []
    for name in found.parameters:
        values = list(dict.fromkeys(found.column(name)))
        is_range = len(values) > 4 and not any(isinstance(value, str) for value in values)
        shown = map(_value, (min(values), max(values)) if is_range else values)
        ranges.append(f"{name} {(' to ' if is_range else ', ').join(shown)}")
    if ranges:
        widened = f" (widened for {listing(found.extended)})" * bool(found.extended)
        yield f"  Tried {'; '.join(ranges)}{widened}"
    if found.at_edge:
        yield f"  The best {listing(found.at_edge)} is at the end of its range, still improving."
    show = percent if found.measure in _SHARES else fixed
    yield (
        f"  Its {title} was {show(found.mean[best])}, with a standard error of "
        f"{show(found.standard_error[best])}. A winner's score flatters it: evaluate with "
        "cv=10 (--cv 10) for a fair one."
    )


def _threshold(chosen: Threshold) -> str:
    why = "as given"
    if chosen.costs is not None:
        why = "for costs of {:g} per false positive and {:g} per false negative".format(
            *chosen.costs
        )
    elif chosen.target_sensitivity is not None:
        why = f"for a sensitivity of {100 * chosen.target_sensitivity:g}%"
    if chosen.sensitivity is not None and chosen.specificity is not None:
        why += (
            f". In {chosen.chosen_on}, it gave a sensitivity of {percent(chosen.sensitivity)} "
            f"and a specificity of {percent(chosen.specificity)}"
        )
    return f"Threshold: {chosen.value:.4g}, {why}."


def parameters(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {_value(value)}" for name, value in values.items())


def _value(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.7g}"


def percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.2%}"


def fixed(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"


def _count(weight: float) -> str:
    return f"{round(weight):,}" if math.isclose(weight, round(weight)) else f"{weight:,.6g}"


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,), indent: str = "  ") -> str:
    """Columns of text, set to the right except for those in `left`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = (
        ((str.ljust if k in left else str.rjust)(cell, widths[k]) for k, cell in enumerate(row))
        for row in cells
    )
    return "\n".join((indent + "  ".join(row)).rstrip() for row in padded)


def paragraphs(lines: Iterable[str]) -> str:
    options: Any = {"break_on_hyphens": False, "break_long_words": False}
    return "\n".join(
        textwrap.fill(
            printable(line), _WIDTH, subsequent_indent="  " * line.startswith(" "), **options
        )
        for line in lines
    )


def comparison(found: "Comparison", reword: Callable[[str], str] = str) -> str:
    rows = rows_used(found.n_rows, found.left_out, found.source)
    heading = [
        f"Comparison of models for {found.formula}, on {rows}",
        f"Each was tuned inside each of the same {found.n_folds} folds, and judged on the rows "
        f"held out. Intervals are {100 * found.level:g}%.",
        *left_out(found.left_out),
    ]
    criteria = list(dict.fromkeys(["error", found.scoring, "auc"]))
    titles = [cell for key in criteria for cell in (MEASURES[key].title, "interval")]
    scores, differences = [["model", *titles, "seconds"]], [["model", *titles]]
    for one in found.contenders:
        seconds = f"{one.seconds:.1f}" * bool(one.parameters)
        scores.append([one.title, *_estimates(one.scores, criteria, ""), seconds])
        if one.name != found.winner:
            differences.append([one.title, *_estimates(one.differences, criteria, "+")])
    return "\n\n".join(
        [
            paragraphs(heading),
            aligned(scores),
            f"Paired differences from the {found[found.winner].title}\n{aligned(differences)}",
            paragraphs(map(reword, _verdict(found))),
        ]
    )


def _estimates(estimates: Mapping[str, Any], criteria: Sequence[str], sign: str) -> Iterator[str]:
    for key in criteria:
        one, style = estimates[key], sign + (".2%" if key in _SHARES else ".3f")
        yield "-" if math.isnan(one.value) else format(one.value, style)
        yield "-" if math.isnan(one.low) else f"{one.low:{style}} to {one.high:{style}}"


def _verdict(found: "Comparison") -> Iterator[str]:
    winner, title = found[found.winner], MEASURES[found.scoring].title
    if not found.beats_baseline:
        yield (
            f"By {title}, no model is clearly better than always predicting the commonest class: "
            "the differences are within chance."
        )
    else:
        yield f"The {winner.title} has the best {title}, and is clearly better than the baseline."
        if found.tied:
            yield f"Within chance of it: {listing(found[name].title for name in found.tied)}."
    if found.scoring == "error" and winner.metrics.baseline_error < _RARE:
        yield (
            f"Only {percent(winner.metrics.baseline_error)} of rows are outside the commonest "
            "class, so error says little. Try scoring='auc' (--scoring auc)."
        )
    yield from (f"Left out {name}. {reason}" for name, reason in found.failures.items())
