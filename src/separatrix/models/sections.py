"""The account of a fit as HTML, for a notebook and for the report."""

from typing import TYPE_CHECKING

from separatrix.models import description, judgement_text
from separatrix.models.markup import Html, bullets, join, scrolling, table, tag

if TYPE_CHECKING:
    from separatrix.models.model import Model

_MOST_CLASSES_IN_A_TABLE = 30


def card(model: "Model") -> Html:
    """It sets no colours, so it suits a light or a dark notebook."""
    summary = model._summary
    heading, *_ = description._data_lines(model)
    parts = [
        svm_details(model) if summary is None else scrolling(Html(summary.to_html())),
        tag("p", *lines(list(judgement_text.choices(model.record)))),
        _training_confusion(model),
        *(tag("p", tag("strong", "Warning: "), warning) for warning in model.record.warnings),
        tag("details", tag("summary", heading), data_facts(model)),
    ]
    return tag("div", *parts, class_="separatrix-model")


def lines(texts: list[str]) -> list[str]:
    return [part for text in texts for part in (Html("<br>"), text.strip())][1:]


def data_facts(model: "Model") -> Html:
    return bullets(line.strip() for line in list(description._data_lines(model))[1:])


def svm_details(model: "Model") -> Html:
    heading, *facts = description._svm_text(model).split("\n\n")[0].splitlines()
    plane = description._hyperplane(model)
    coefficients = Html() if plane is None else scrolling(Html(plane._repr_html_()))
    return join([tag("p", tag("strong", heading), Html("<br>"), *lines(facts)), coefficients])


def _training_confusion(model: "Model") -> Html:
    *above, error = description._confusion_text(model).splitlines()
    classes, counts = model.response.classes, model.record.confusion
    if not above or len(classes) > _MOST_CLASSES_IN_A_TABLE:
        return tag("p", error)
    rows = [
        [label, *(f"{description._count(count):,}" for count in row)]
        for label, row in zip(classes, counts, strict=True)
    ]
    return join([table(above[0], ["observed \\ predicted", *classes], rows), tag("p", error)])
