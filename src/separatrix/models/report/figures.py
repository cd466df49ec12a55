"""The figures that suit a model, as images inside a page."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from matplotlib import style

from separatrix import plots
from separatrix.formatting.markup import Html, tag
from separatrix.models.evaluation import Evaluation
from separatrix.models.plot_methods import has_axis
from separatrix.models.report.findings import has_odds_ratios
from separatrix.plots import canvas, field

if TYPE_CHECKING:
    from separatrix.models.model import Model

#: Narrow enough that its text can be read on a phone.
_SIZE = (5.0, 4.0)
#: The browser sets the text, in any script. The salt makes the same fit give the same page.
_STYLE = ["default", {"svg.fonttype": "none", "svg.hashsalt": "separatrix"}]
_MOST_EFFECTS = 4


def _figure(draw: Callable[..., Any], subject: Any, caption: str, **options: Any) -> Html:
    content = io.BytesIO()
    with style.context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        ax = draw(subject, ax=canvas.blank(_SIZE), **options)
        if draw is plots.boundary and not ax.findobj(lambda each: each.get_gid() == "boundary"):
            return Html()  # A slice that misses the boundary shows nothing of the fit.
        ax.figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
    name = draw.__name__.replace("_", " ") + (
        f" of {options['feature']}" if "feature" in options else ""
    )
    image = tag("img", src=Html(source), alt=f"Figure: {name}")
    return tag("figure", image, *([tag("figcaption", caption)] if caption else []))


def of_fit(model: "Model") -> Iterator[Html]:
    if not model.encoding.formula.terms:
        return
    summary = model._summary
    if summary is not None and has_odds_ratios(summary):
        caption = "Right of the line at 1, a term raises the odds; left of it, it lowers them."
        yield _figure(plots.odds_ratios, model, caption, max_terms=12)
    if has_axis(model):
        caption = "Each mark is a row. The solid line is where the prediction changes."
        yield _figure(plots.boundary, model, caption, max_points=800, resolution=200)
    if len(model.classes) == 2 or hasattr(model.estimator, "predict_proba"):
        caption = "How the prediction moves with one column, while the others stay as stated."
        bands = {} if summary is None else {"summary": summary, "level": summary.level}
        for feature in field.by_influence(model._view(None), numeric=False)[:_MOST_EFFECTS]:
            yield _figure(plots.effect, model, caption, feature=feature.name, **bands)
            caption = ""


def of_performance(found: Evaluation) -> Iterator[Html]:
    yield _figure(plots.confusion, found, "Correct predictions lie on the diagonal.")
    if math.isnan(found.auc):  # The rows are all of one class.
        return
    yield _figure(plots.roc, found, "The nearer the top left corner, the better the ranking.")
    if found.event is not None:
        caption = "Moving the threshold trades one kind of error for the other."
        yield _figure(plots.thresholds, found, caption)
        if found.by_class[1].weight < 0.25 * found.n or found.calibration is None:
            caption = "Finding more of the events means that more of the alarms are false."
            yield _figure(plots.precision_recall, found, caption)
    if found.calibration is not None:
        caption = "On the diagonal, the probabilities can be taken at face value."
        yield _figure(plots.calibration, found, caption)


def of_tuning(model: "Model") -> Iterator[Html]:
    yield _figure(
        plots.tuning, model, "C is the price of a poor fit: the higher, the more flexible."
    )
    if model.kind == "logistic" and model.estimator.penalised:
        caption = "A stronger penalty pulls the coefficients towards zero."
        yield _figure(plots.coefficient_path, model, caption)
