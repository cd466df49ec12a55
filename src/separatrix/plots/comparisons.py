"""The figure of a comparison of models."""

from typing import Any

import numpy as np

from separatrix.estimators import validation
from separatrix.plots import canvas
from separatrix.plots.canvas import BLUE, DASHED, GREY, ORANGE
from separatrix.selection.measures import MEASURES


def comparison(
    compared: Any, *, measure: str | None = None, paired: bool = False, ax: Any = None
) -> Any:
    """Draw each model's cross-validated score with its interval, beside the baseline's.

    Parameters
    ----------
    compared : the result of `separatrix.compare`
    measure : {"error", "balanced_error", "auc"}, optional
        By default the one that picked the winner.
    paired : bool, default=False
        Draw each model's difference from the winner. Models are judged on the same rows, so these
        intervals, and not the overlap of the plain ones, show whether two differ.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    if not hasattr(compared, "contenders"):
        raise ValueError(f"Give the result of sx.compare, not a {type(compared).__name__}.")
    measure, contenders = measure or compared.scoring, compared.contenders
    validation.check_choice("measure", measure, tuple(contenders[0].scores))
    title, is_share = MEASURES[measure].title, MEASURES[measure].is_share
    ax, entries, texts = canvas.axes(ax, (6.4, 2.1 + 0.4 * len(contenders))), {}, []
    for row, contender in enumerate(contenders):
        found = (contender.differences if paired else contender.scores)[measure]
        role, color, marker = "worse than the best", GREY, "s"
        if contender.name == compared.winner:
            role, color, marker = "best", ORANGE, "D"
        elif contender.name == "baseline":
            role, color, marker = "no model", GREY, "v"
        elif contender.name in compared.tied:
            role, color, marker = "within chance of the best", BLUE, "o"
        ax.plot([found.low, found.high], [row, row], color=color, linewidth=1.8, gid="interval")
        ax.plot(found.value, row, marker, color=color, mec="white", markersize=7, gid="estimate")
        entries[role] = canvas.dot(color, marker)
        form = "+" * paired + (".1%" if is_share else ".3f")
        value = "" if np.isnan(found.value) else format(found.value, form)
        texts.append(value + f"\n{contender.seconds:.3g} s" * (contender.seconds > 0))
    canvas.rows(ax, [contender.title for contender in contenders], texts)
    if paired:
        ax.axvline(0, color=GREY, linewidth=0.9, linestyle=DASHED, zorder=1)
    ax.locator_params(axis="x", nbins=5)
    if is_share:
        canvas.percent_ticks(ax.xaxis)
    canvas.label(
        ax, f"Difference in {title} from the best" if paired else f"Cross-validated {title}"
    )
    notes = [
        f"Each is tuned inside {compared.n_folds} shared folds, and ranked by "
        f"{MEASURES[compared.scoring].title}. Bars are {100 * compared.level:g}% intervals.",
        "None is clearly better than the baseline." * (not compared.beats_baseline),
        f"Could not be fitted: {', '.join(compared.failures)}." * bool(compared.failures),
    ]
    canvas.heading(ax, "Comparison of models", notes, from_edge=True)
    canvas.legend(ax, [(handle, role) for role, handle in entries.items()])
    return ax
