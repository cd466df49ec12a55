"""A model's figures, report and notebook display. matplotlib loads only when one is asked for."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from separatrix.errors import DataError
from separatrix.inference.summaries import Summary
from separatrix.models.display import fit_html
from separatrix.tables import writing
from separatrix.tables.account import listing
from separatrix.tables.options import ReadingOptions
from separatrix.tables.sources import file_behind

if TYPE_CHECKING:
    from separatrix.plots.view import View

PERFORMANCE = ("roc", "precision_recall", "calibration", "confusion", "thresholds")
KINDS = ("boundary", "effect", "odds_ratios", "coefficient_path", "tuning", *PERFORMANCE)
_FORMATS = ("png", "svg", "pdf")
_OF_EVALUATE = ("cv", "groups", "weights", "level", "random_state")
_DOTS_PER_INCH = 160


class PlotMethods:
    """A part of `Model`. Its private methods make it a `plots.view.Viewable`."""

    def plot(
        self: Any,
        kind: str | None = None,
        data: Any = None,
        *,
        output: str | os.PathLike[str] | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Any:
        """Draw one of the figures of `separatrix.plots`.

        Parameters
        ----------
        kind : str, optional
            "boundary", "effect", "odds_ratios", "coefficient_path", "tuning", "roc",
            "precision_recall", "calibration", "confusion" or "thresholds". By default the
            boundary or, if no predictor is numeric, an effect.
        data : path or frame, optional
            Labelled rows. By default the training rows, which a loaded model does not have.
        output : path, optional
            A .png, .svg or .pdf file to write, with no need of a screen.
        ax : matplotlib Axes, optional
        **options
            The figure's own, such as ``features=`` or ``new=``; for figures of performance, those
            of `evaluate`, such as ``cv=10``; and the options for reading a table.

        Returns
        -------
        matplotlib Axes
        """
        from separatrix import plots
        from separatrix.models.formula_view import Source
        from separatrix.plots import canvas

        kind = _kind(self, kind)
        if output is not None:
            inputs = [self._source, file_behind(data), file_behind(options.get("new"))]
            path = _figure_path(output, inputs)
            ax = canvas.blank() if ax is None else ax
        reading: Any = {n: options.pop(n) for n in ReadingOptions.__annotations__ if n in options}
        draw = getattr(plots, kind)
        own = [
            name
            for name, p in inspect.signature(draw).parameters.items()
            if p.kind == p.KEYWORD_ONLY
        ]
        allowed = (
            _OF_EVALUATE if kind in PERFORMANCE else [n for n in own if n not in ("ax", "names")]
        )
        for name in options.keys() - set(allowed):
            raise ValueError(
                f"The {kind} figure has no option {name}. It has {listing(allowed, 20)}."
            )
        if kind in PERFORMANCE:
            ax = draw(self.evaluate(data, **options, **reading), ax=ax)
        elif kind == "tuning":
            ax = draw(self, ax=ax, **options)
        else:
            ax = draw(self, None if data is None else Source(data, reading), ax=ax, **options)
        if output is not None:
            with writing.atomically(path) as file:
                ax.figure.figure.savefig(file, format=path.suffix[1:].lower(), dpi=_DOTS_PER_INCH)
        return ax

    def report(
        self: Any,
        path: str | os.PathLike[str],
        data: Any = None,
        *,
        test: Any = None,
        cv: Any = True,
        groups: Any = None,
        summary: Summary | None = None,
        title: str | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Path:
        """Write one self-contained HTML page about the fit, for a reader who has not seen it.

        Parameters
        ----------
        path : path
        data : path or frame, optional
            The training table, which a loaded model needs.
        test : path or frame, optional
            Labelled rows on which to judge the model, in place of cross-validation.
        cv, groups
            As in `evaluate`. By default 10 folds, or 5 where each must be tuned again. False
            reports the training error, labelled as such.
        summary : Summary, optional
            One of this model's own, for other intervals, errors or steps than the default.
        title : str, optional

        Returns
        -------
        Path
        """
        from separatrix.models.report.page import page

        target = report_path(path, [self._source, file_behind(data), file_behind(test)])
        html = page(self, data, test, cv, groups, summary, title, reading)
        with writing.atomically(target) as file:
            file.write(html.encode("utf-8"))
        return target

    def _repr_html_(self: Any) -> str:
        return fit_html.card(self, self._summary)

    def _view(self: Any, data: Any) -> "View":
        from separatrix.models import formula_view

        return formula_view.view_of(self, data)

    def _readable_summary(self: Any, data: Any) -> tuple[Summary, Mapping[str, str]]:
        from separatrix.models import formula_view

        rows = None if data is None and self._training is None else self._view(data)
        levels = formula_view.levels_of(self.encoding).items()
        names = {name: "{}: {} vs {}".format(*parts) for name, parts in levels}
        return formula_view.readable_summary(self, self._summary, rows), names


def report_path(
    path: str | os.PathLike[str], inputs: list[Path | None], beside: str | None = None
) -> Path:
    """`beside` is a file that is about to be written too."""
    target = writing.check_destination(path, inputs)
    if beside is not None and Path(beside).expanduser().resolve() == target.resolve():
        raise DataError("The model and its report need different names.")
    if target.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"A report is a web page, so end its name in .html, not {target.name!r}.")
    return target


def _figure_path(output: str | os.PathLike[str], inputs: list[Path | None]) -> Path:
    path = writing.check_destination(output, inputs)
    if path.suffix[1:].lower() not in _FORMATS:
        raise DataError(f"Cannot write {path.name!r}. Name a .png, .svg or .pdf file.")
    return path


def has_axis(model: Any) -> bool:
    """Whether some predictor is a number, and so can be an axis of a boundary plot."""
    formula = model.encoding.formula
    numbers = {c.name for c in model.encoding.columns if c.kind not in ("text", "logical")}
    numbers -= {v.columns[0] for v in formula.variables if v.is_categorical and v.columns}
    return not numbers.isdisjoint(formula.predictor_columns)


def _kind(model: Any, kind: Any) -> str:
    if kind is None:
        has_effect = len(model.classes) == 2 or hasattr(model.estimator, "predict_proba")
        has_effect &= bool(model.encoding.formula.terms)
        return "boundary" if has_axis(model) else "effect" if has_effect else "confusion"
    if not isinstance(kind, str) or kind.replace("-", "_") not in KINDS:
        given = repr(kind) if isinstance(kind, str) else f"a {type(kind).__name__}"
        raise ValueError(
            f"The kind of figure must be one of {', '.join(KINDS)}, not {given}. "
            "A table goes in data=, and a file to write in output= (-o)."
        )
    return kind.replace("-", "_")
