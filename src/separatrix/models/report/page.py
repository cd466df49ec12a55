"""One self-contained page about a fit. It has no scripts, and loads nothing from anywhere."""

import copy
import math
import warnings
from collections.abc import Iterable, Iterator
from importlib import metadata, resources
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.errors import DataError
from separatrix.formatting.markup import Html, bullets, join, table, tag
from separatrix.formatting.text import amount, fixed, percent
from separatrix.inference.summaries import Summary
from separatrix.linalg.spread_matrix import needs_memory
from separatrix.models import labelled, overlap
from separatrix.models.display import choice_text, evaluation_text, fit_html, fit_text
from separatrix.models.evaluation import Evaluation
from separatrix.models.model import _Training
from separatrix.models.report import figures, findings
from separatrix.tables.options import ReadingOptions
from separatrix.tables.streaming import SpreadDataset

if TYPE_CHECKING:
    from separatrix.models.model import Model

_FOLDS_IF_TUNED = 5
_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
)


def page(
    model: "Model",
    data: Any,
    test: Any,
    cv: Any,
    groups: Any,
    summary: Summary | None,
    title: str | None,
    reading: ReadingOptions,
) -> str:
    model = _with_rows(model, data, groups, reading)
    if summary is not None:
        own = model._summary
        if own is None or not np.array_equal(summary.estimate, own.estimate, equal_nan=True):
            raise ValueError("summary must come from this model's own summary().")
        model._summary = summary
    found, troubles = _judge(model, test, cv, groups, reading)
    troubles += findings.troubles(model, found)
    summary = model._readable_summary(None)[0] if model.kind == "logistic" else None
    kind = "Logistic regression" if summary else "Support vector machine"
    title = title or f"{kind} for {model.response.label}"
    listed = bullets(map(findings.without_flags, dict.fromkeys(troubles)))
    body = [
        tag("h1", title),
        tag("p", tag("code", model.formula)),
        tag("p", findings.purpose(model)),
        _tiles(model, found),
        tag("section", tag("h2", "Read with care"), listed, class_="trouble")
        if troubles
        else tag("p", "The checks on the data and the fit found no trouble.", class_="aside"),
        _section("What the model says", _meaning(model, summary)),
        _section("How well it predicts", _performance(found)),
        _section("How its settings were chosen", _choices(model)),
        _section("The data", _data(model)),
        _section("The fit in detail", [fit_html.details(model, summary)]),
        tag("footer", f"Made by Separatrix {metadata.version('separatrix')}."),
    ]
    style = Html(resources.files(__package__).joinpath("style.css").read_text("utf-8"))
    head = tag("head", _HEAD, tag("title", title), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, tag('body', tag('main', *body)), lang='en')}\n"


def _with_rows(model: "Model", data: Any, groups: Any, reading: ReadingOptions) -> "Model":
    """A copy of the model that has its training rows, so that the table is read once."""
    holder = copy.copy(model)
    holder._training = model._training
    if data is None:
        if model._training is None:
            raise DataError(
                "A report needs the training rows, which a saved model does not hold. "
                "Give the training table as data=."
            )
        if isinstance(model._training.rows, SpreadDataset):
            needs_memory("A report")
        return holder
    options = model._reading(reading)
    rows = labelled.rows_to_refit(model, data, options, None, groups)[0]
    holder._training = _Training(data, options, rows)
    advice = " Give that as data=, and other rows as test= (--test)."
    overlap.require_training_table(model, rows, advice)
    return holder


def _judge(
    model: "Model", test: Any, cv: Any, groups: Any, reading: ReadingOptions
) -> tuple[Evaluation, list[str]]:
    """The fairest estimate to be had, and what went wrong in getting it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if test is not None or cv is None or cv is False:
                found = model.evaluate(test, **reading)
            else:
                is_slow = cv is True and model.tuning and model.account.n_used >= 100
                is_slow = is_slow and groups is None and model.record.settings.groups is None
                found = model.evaluate(cv=_FOLDS_IF_TUNED if is_slow else cv, groups=groups)
        except ValueError as failure:
            if test is not None or cv is not True or groups is not None:
                raise
            found = model.evaluate()
            warnings.warn(f"Cross-validation was not possible. {failure}", stacklevel=1)
    said = [str(warning.message) for warning in caught]
    if found.basis == "training":
        said.append("Performance is measured on the training rows. Expect worse on new ones.")
    elif found.basis in ("partly training", "validation"):
        said.append("Some test rows fitted the model or chose its threshold, so they flatter it.")
    return found, said


def _section(heading: str, parts: Iterable[str]) -> Html:
    content = join(parts)
    return tag("section", tag("h2", heading), content) if content else Html()


def _grid(images: Iterable[Html]) -> Html:
    return tag("div", *images, class_="figures")


def _tiles(model: "Model", found: Evaluation) -> Html:
    account, basis = model.account, found.basis.capitalize()
    tiles = [
        ("Rows used", f"{account.n_used:,}", f"of {account.n_rows:,}"),
        (
            f"{basis} error",
            f"{found.error:.1%}",
            f"{found.error_low:.1%} to {found.error_high:.1%}",
        ),
        ("Error with no model", f"{found.baseline_error:.1%}", "by the commonest class"),
    ]
    if not math.isnan(found.auc_low):
        tiles += [
            (f"{basis} AUC", f"{found.auc:.3f}", f"{found.auc_low:.3f} to {found.auc_high:.3f}")
        ]
    cells = (tag("div", tag("span", a), tag("strong", b), tag("small", c)) for a, b, c in tiles)
    return tag("div", *cells, class_="tiles")


def _meaning(model: "Model", summary: Summary | None) -> Iterator[Html]:
    if summary is None:
        yield bullets(findings.of_svm(model))
    elif not findings.has_odds_ratios(summary):
        yield tag("p", "The model gives each class a probability, and predicts the likeliest.")
    else:
        yield tag(
            "p",
            "The model works in odds: a probability of 80% is odds of 4 to 1. Each column "
            "multiplies the odds by its own factor, the odds ratio, while the others stay the "
            "same. These are patterns in the data, which need not be causes.",
        )
        yield bullets(findings.of_logistic(model, summary))
    yield _grid(figures.of_fit(model))


def _performance(found: Evaluation) -> Iterator[Html]:
    if found.basis == "cross-validated":
        again = " The settings were chosen afresh each time." * found.is_nested
        yield tag(
            "p",
            f"The rows were split into {found.n_folds} parts, and each part was predicted by a fit "
            f"to the others. This is cross-validation.{again}",
        )
    else:
        used = evaluation_text.rows_used(found.n_rows, found.left_out, found.source)
        yield tag("p", f"This is {found.basis} performance, on {used}.")
    yield bullets(
        [*findings.of_performance(found), *evaluation_text.caveats(found, found.left_out)]
    )
    yield _grid(figures.of_performance(found))
    if len(found.classes) <= evaluation_text.MOST_CLASSES_LISTED:
        rows = [
            [
                *(str(c.label), amount(c.weight)),
                *map(percent, (c.sensitivity, c.precision)),
                *map(fixed, (c.f1, c.auc)),
            ]
            for c in found.by_class
        ]
        head = ["class", "rows", "sensitivity", "precision", "F1", "AUC"]
        yield table(f"{found.basis.capitalize()} figures for each class", [head, *rows])
    if found.log_loss is not None and found.brier is not None:
        scores = f"Log-loss {fixed(found.log_loss)}; Brier score {fixed(found.brier)}."
        yield tag(
            "p", f"{scores} Both judge the probabilities, and lower is better.", class_="aside"
        )


def _choices(model: "Model") -> Iterator[Html]:
    yield bullets(map(str.strip, choice_text.choices(model.record, advise=False)))
    if model.tuning is not None:
        yield _grid(figures.of_tuning(model))


def _data(model: "Model") -> Iterator[Html]:
    yield tag("p", f"{fit_text.data_used(model)}.")
    yield bullets(map(findings.without_flags, fit_text.data_facts(model)))
