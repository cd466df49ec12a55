"""What tuning and the choice of a threshold came to, in words."""

from collections.abc import Iterator
from typing import Any

from separatrix.formatting.text import fixed, percent
from separatrix.models.record import Record
from separatrix.selection.measures import MEASURES
from separatrix.selection.thresholds import Threshold
from separatrix.selection.tuning import Tuning
from separatrix.tables.account import counted, listing


def choices(record: Record, *, advise: bool = True) -> Iterator[str]:
    """To `advise` is to name options, which only whoever made the fit can use."""
    if record.tuning is not None:
        yield from _tuning(record.tuning, advise)
    if record.threshold is not None:
        yield _threshold(record.threshold)


def _tuning(found: Tuning, advise: bool) -> Iterator[str]:
    measure, best = MEASURES[found.measure], found.best
    winner = ", ".join(f"{name} = {_value(v)}" for name, v in found.best_parameters.items())
    yield (
        f"Tuned: {winner}, "
        f"{'the best' if found.rule == 'best' else 'the simplest within a standard error'} of "
        f"{counted(len(found.candidates), 'candidate')} by {measure.title} in {found.n_folds} folds"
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
    show = percent if measure.is_share else fixed
    yield (
        f"  Its {measure.title} was {show(found.mean[best])}, with a standard error of "
        f"{show(found.standard_error[best])}. A winner's score flatters it"
        + (": evaluate with cv=10 (--cv 10) for a fair one." if advise else ".")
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


def _value(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.7g}"
