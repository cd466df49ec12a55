"""A comparison of models, in words and tables."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from separatrix.formatting.text import aligned, paragraphs, percent
from separatrix.models.display.evaluation_text import caveats, rows_used
from separatrix.selection.measures import MEASURES
from separatrix.tables.account import listing

if TYPE_CHECKING:
    from separatrix.models.comparison import Comparison

_RARE = 0.1


def text(found: "Comparison", reword: Callable[[str], str] = str) -> str:
    rows = rows_used(found.n_rows, found.left_out, found.source)
    heading = [
        f"Comparison of models for {found.formula}, on {rows}",
        f"Each was tuned inside each of the same {found.n_folds} folds, and judged on the rows "
        f"held out. Intervals are {100 * found.level:g}%.",
        *caveats(found[found.winner].metrics, found.left_out),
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
        one, style = estimates[key], sign + (".2%" if MEASURES[key].is_share else ".3f")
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
