"""What a fit's numbers mean, and what is wrong with it, in words for a reader who is no expert."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from separatrix.inference.summaries import Summary
from separatrix.models.evaluation import Evaluation
from separatrix.models.formula_view import levels_of
from separatrix.plots.canvas import brief, class_name
from separatrix.tables.account import counted, listing

if TYPE_CHECKING:
    from separatrix.models.model import Model

_MOST_EXPLAINED = 6
_FEWEST_PER_COEFFICIENT = 10
_HIGH_INFLATION = 10
_MOST_TERMS_CHECKED = 200
_KERNELS = {
    "linear": "The boundary between the classes is flat: a line, or a plane.",
    "poly": "The polynomial kernel lets the boundary curve.",
    "rbf": "The radial kernel lets the boundary curve freely: a row is judged by the training "
    "rows that are near it.",
    "sigmoid": "The sigmoid kernel lets the boundary curve. It has no true margin.",
}


def purpose(model: "Model") -> str:
    response, used = model.response, counted(model.account.n_used, "row")
    if len(response.classes) > 2:
        aim = f"which of {len(response.classes):,} classes of {response.label} a row is in"
    elif response.kind == "counts":
        aim = f"the chance of a success in {response.label}"
    else:
        aim = f"whether {response.label} is {response.classes[1]} or {response.classes[0]}"
    return f"This model predicts {aim}. It was fitted to {used}."


def has_odds_ratios(summary: Summary) -> bool:
    """With many classes and no reference among them, one coefficient says nothing."""
    return len(summary.equations) < len(summary.classes)


def of_logistic(model: "Model", summary: Summary) -> Iterator[str]:
    """The strongest odds ratios that can be read alone."""
    table, encoding = summary.coefficients, model.encoding
    uses = [source for term in encoding.terms for source in term.sources]
    entangled = [name for name in dict.fromkeys(uses) if uses.count(name) > 1]
    alone = {
        encoding.names[column]
        for term in encoding.terms
        if len(term.parts) == 1 and not set(term.sources) & set(entangled)
        for column in term.span
    }
    levels, numbers = levels_of(encoding), {t.label for t in encoding.terms if len(t.span) == 1}
    readable = [term in alone and (term in levels or term in numbers) for term in table["term"]]
    rows = np.flatnonzero(readable & np.isfinite(table["estimate"]) & (table["estimate"] != 0))
    strength = table["estimate"] * table["step"] if summary.penalty else table["z"]
    for row in rows[np.argsort(-np.abs(strength[rows]), kind="stable")][:_MOST_EXPLAINED]:
        term, ratio = table["term"][row], table["odds_ratio"][row]
        change = f"Each rise of {table['step'][row]:,.10g} in {term}"
        if term in levels:
            change = "A change of {0} from {2} to {1}".format(*levels[term])
        odds = f"the odds of {summary.event or class_name(table['class'][row])}"
        odds += "" if summary.event else f" against {class_name(summary.classes[0])}"
        said = f"{change} multiplies {odds} by {brief(ratio)}"
        low, high = table["odds_ratio_low"][row], table["odds_ratio_high"][row]
        if not np.isnan(low):
            said += f" ({100 * summary.level:g}% interval {brief(low)} to {brief(high)})"
            said += ". The data cannot tell whether it raises or lowers them" * bool(low < 1 < high)
        yield f"{said}."
    if entangled:
        yield (
            f"More than one term uses {listing(entangled)}, so no single odds ratio describes "
            f"{'it' if len(entangled) == 1 else 'them'}. Read the effect figures."
        )


def of_svm(model: "Model") -> Iterator[str]:
    fitted, record = model.estimator, model.record
    count = int(fitted.n_support_.sum())
    yield _KERNELS[fitted.kernel]
    yield (
        f"{count:,} of the {model.account.n_used:,} rows ({count / model.account.n_used:.0%}) are "
        "support vectors. They are the borderline cases, and they alone decide the boundary."
    )
    if isinstance(fitted.margin_, float) and np.isfinite(fitted.margin_):
        yield (
            "The margin is the band around the boundary that the fit tries to keep clear. "
            f"Inside it, or on the wrong side: {counted(record.n_violations or 0, 'row')}."
        )
    if len(model.classes) > 2 and fitted.probability:
        yield (
            "Each pair of classes has a boundary. Their scores are combined into probabilities, "
            "which can bend the border between classes, and the likeliest class is predicted."
        )
    elif len(model.classes) > 2:
        yield "Each pair of classes has a boundary, and the class with most wins is predicted."
    if not fitted.probability:
        yield "The model gives scores, not probabilities. A larger score is only a clearer case."


def of_performance(found: Evaluation) -> Iterator[str]:
    rows = {
        "training": "the training rows",
        "partly training": "these rows, which include training rows,",
        "validation": "the rows that chose its threshold",
        "test": "the test rows",
        "cross-validated": "unseen rows",
    }[found.basis]
    yield (
        f"The model gets {found.error:.1%} of {rows} wrong ({100 * found.level:g}% interval "
        f"{found.error_low:.1%} to {found.error_high:.1%}). Always predicting the commonest class "
        f"would get {found.baseline_error:.1%} wrong."
    )
    if found.event is None or np.isnan(found.auc):
        return
    other, event = map(class_name, found.classes)
    said = (
        f"It recognises {found.sensitivity:.1%} of the rows that are {event}, and "
        f"{found.specificity:.1%} of those that are {other}."
    )
    if not np.isnan(found.precision):
        said += f" When it predicts {event}, it is right {found.precision:.1%} of the time."
    yield said
    yield (
        f"Given one row of each class, it ranks them correctly {found.auc:.1%} of the time. This "
        "is the AUC, for which guessing gets 50%."
    )


def troubles(model: "Model", found: Evaluation) -> Iterator[str]:
    account, record = model.account, model.record
    yield from record.warnings
    if account.n_missing > 0.1 * account.n_rows:
        worst = max(account.missing, key=lambda name: account.missing[name])
        yield (
            f"{account.n_missing / account.n_rows:.0%} of the rows were dropped for missing "
            f"values, above all in {worst}. If they differ from the rest, the results may mislead."
        )
    if found.error_high >= found.baseline_error and not found.auc_low > 0.5:
        yield "The model is not clearly better than always predicting the commonest class."
    elif missed := [class_name(c.label) for c in found.by_class if c.sensitivity < 0.5]:
        way = " Another threshold would find more, at the price of more false alarms."
        yield f"The model misses most rows of {listing(missed)}." + way * (found.event is not None)
    if found.basis != "training" and found.error_low > record.training_error + 0.05:
        yield (
            f"The error is {record.training_error:.1%} on the training rows and {found.error:.1%} "
            "on others, so the model has learned some noise. A simpler one may do as well."
        )
    if record.tuning is not None and record.tuning.at_edge:
        edge = listing(record.tuning.at_edge)
        yield f"The best {edge} is at the end of the range tried, so a better one may lie beyond."
    if model.kind == "logistic" and not model.estimator.penalised:
        yield from _doubts_about_estimates(model)


def _doubts_about_estimates(model: "Model") -> Iterator[str]:
    smallest = min(map(sum, model.record.confusion))
    size = model.encoding.width - int(model.estimator.aliased_.sum())
    if smallest < _FEWEST_PER_COEFFICIENT * size:
        yield (
            f"The smallest class has {smallest:,.0f} rows for {counted(size, 'coefficient')}. With "
            f"fewer than {_FEWEST_PER_COEFFICIENT} for each, odds ratios tend to be exaggerated."
        )
    uses = [source for term in model.encoding.terms for source in term.sources]
    # Powers and interactions inflate each other by design, and that does no harm.
    if 1 < len(uses) == len(set(uses)) and model.encoding.width <= _MOST_TERMS_CHECKED:
        try:
            table = model.vif()
        except ValueError:
            return
        if len(inflated := table["term"][table["error_inflation"] ** 2 > _HIGH_INFLATION]):
            yield (
                f"The other columns largely repeat what is in {listing(inflated)}, so the odds "
                "ratios of these are uncertain one by one. Predictions are not harmed."
            )


def without_flags(text: str) -> str:
    """Asides about options are for whoever made the fit, not for the reader of a page."""
    return re.sub(r"; [^;]*=\S* \(--[a-z-]+[^;]*$| \(--[a-z-]+[^)]*\)", "", text)
