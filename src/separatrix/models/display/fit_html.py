"""The account of a fit as HTML, for a notebook and for the report."""

from typing import TYPE_CHECKING

from separatrix.formatting.markup import Html, bullets, join, paragraph, table, tag
from separatrix.inference.summaries import Summary
from separatrix.models.display import choice_text, fit_facts, fit_text

if TYPE_CHECKING:
    from separatrix.models.model import Model


def card(model: "Model", summary: Summary | None) -> Html:
    """It sets no colours, so it suits a light or a dark notebook."""
    confusion, data = fit_text.training_confusion(model), f"Data: {fit_text.data_used(model)}"
    parts = [
        details(model, summary),
        paragraph(choice_text.choices(model.record)),
        "" if confusion is None else table(*confusion),
        tag("p", fit_text.training_error(model)),
        *(tag("p", tag("strong", "Warning: "), warning) for warning in model.record.warnings),
        tag("details", tag("summary", data), bullets(fit_text.data_facts(model))),
    ]
    return tag("div", *parts, class_="separatrix-model")


def details(model: "Model", summary: Summary | None) -> Html:
    """A logistic fit's summary, or an SVM's kernel, margin and hyperplane."""
    if summary is not None:
        return summary.to_html()
    (heading, *facts), plane = fit_text.svm_lines(model), fit_facts.hyperplane(model)
    lines = paragraph([tag("strong", heading), *facts])
    return lines if plane is None else join([lines, plane.to_html()])
