"""The public face of this package: a fit with its rows, and all that can be asked of the two."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from separatrix.estimators import validation
from separatrix.estimators.probability import critical_value
from separatrix.formatting.table import Table
from separatrix.formatting.text import INTERCEPT
from separatrix.inference import diagnostics, marginal, ratios, statistics
from separatrix.inference.covariance import Covariance, covariance
from separatrix.inference.gathering import gather
from separatrix.inference.intervals import predicted_intervals, profile_intervals
from separatrix.inference.summaries import Summary
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints


class Inference:
    """Tests, intervals and diagnostics for a fitted `LogisticRegression`.

    Parameters
    ----------
    fitted : LogisticRegression
    X, y, sample_weight, offset, trials
        What was passed to `fit`.
    names : sequence of str, optional
        Names of the columns. By default those of the fitted frame, or x0, x1 and so on.
    terms : mapping of str to columns, optional
        Groups of columns, by name or position, that are tested together, such as a category's
        indicators. Any other column is a term of its own.
    event : str, optional
        What to call the event, which is ``fitted.classes_[1]``.
    classes : sequence of str, optional
        What to call each of ``fitted.classes_``.
    weight_kind : {"frequency", "sampling"}, optional
        Whether a weight counts repeated observations, or weights one observation, as R takes it.
        This affects BIC, degrees of freedom, robust errors and influence. By default weights are
        frequencies if all are whole numbers.
    title : str
        Shown in the summary's heading.
    n_rows : int, optional
        How many rows there were before incomplete ones were removed, for the summary's heading.
    """

    def __init__(
        self,
        fitted: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        trials: Any = None,
        names: Sequence[str] | None = None,
        terms: Mapping[str, Iterable[int | str]] | None = None,
        event: Any = None,
        classes: Sequence[Any] | None = None,
        weight_kind: str | None = None,
        title: str = "",
        n_rows: int | None = None,
    ) -> None:
        self.sample = gather(fitted, X, y, sample_weight, offset, trials, weight_kind)
        self.names = _column_names(fitted, names)
        self.terms = _grouped(self.names, terms or {})
        self.classes = _class_names(fitted, event, classes, counted=trials is not None)
        self.title, self.n_rows = title, n_rows or self.sample.n_rows

    def _threads(self) -> Any:
        return pool.threads(self.sample.estimator.n_jobs)

    def _covariance(self, errors: str | None, clusters: Any) -> Covariance:
        return covariance(self.sample, errors, clusters)

    def _droppable_terms(self) -> list[str]:
        joint = [set(term.split(":")) for term in self.terms if ":" in term]
        return [t for t in self.terms if not any(set(t.split(":")) < each for each in joint)]

    def _effects(self) -> Iterable[tuple[tuple[str, str], Floats]]:
        changes, found = marginal.of_columns(self.sample, self.terms.values())
        return zip(zip(self.names, changes, strict=True), found, strict=True)

    def _require_unpenalised(self, what: str, likelihood: bool = False) -> None:
        if self.sample.penalised:
            raise ValueError(
                f"{what} need an unpenalised fit, and this one has C={self.sample.estimator.C:g}. "
                "Fit with C=inf, adding firth=True if the classes are separated."
            )
        if likelihood and self.sample.class_weighted:
            raise ValueError(
                f"{what} need a true likelihood, which class weights distort. "
                "Fit without class_weight, or use the summary's robust Wald tests."
            )

    def summary(
        self,
        *,
        level: float = 0.95,
        intervals: str = "wald",
        errors: str | None = None,
        clusters: Any = None,
        steps: Mapping[str, float] | None = None,
    ) -> Summary:
        """Estimates, intervals, odds ratios and measures of fit. See `separatrix.summary`."""
        validation.check_choice("intervals", intervals, ("wald", "profile"))
        critical_value(level)
        sample, fitted = self.sample, self.sample.estimator
        robust = errors not in (None, "model") or clusters is not None
        if robust:
            self._require_unpenalised("Robust errors")
        if intervals == "profile":
            self._require_unpenalised("Profile intervals", likelihood=True)
            sample.require_rows("A profile interval")
            if robust:
                raise ValueError("Profile intervals cannot be robust. Use intervals='wald'.")
        first = int(not sample.basis.intercept)
        aliased = np.flatnonzero(fitted.aliased_) + 1 - first
        method = "Firth" if sample.likelihood.firth else "maximum likelihood"
        penalty = {"C": float(fitted.C), "l1_ratio": float(fitted.l1_ratio)}
        with self._threads():
            ends = profile_intervals(sample, level) if intervals == "profile" else None
            return Summary(
                terms=[INTERCEPT, *self.names][first:],
                classes=self.classes,
                equations=self.classes[-len(sample.coefficients) :],
                method="penalised" if sample.penalised else method,
                estimate=sample.coefficients[:, first:],
                aliased=aliased.tolist(),
                statistics=statistics.measure(sample, self.n_rows),
                covariance=None if sample.penalised else self._covariance(errors, clusters),
                penalty=penalty | {"scale": bool(np.any(fitted.scale))}
                if sample.penalised
                else None,
                title=self.title,
                level=level,
                profile=None if ends is None else ends[:, :, first:],
                steps=dict(steps or {}),
                notes=self._notes(robust or errors == "model"),
            )

    def _notes(self, errors_chosen: bool) -> list[str]:
        sample, notes = self.sample, []
        if not sample.estimator.converged_:
            notes.append("The fit did not converge, so none of these figures can be trusted.")
        if sample.penalised or errors_chosen:
            return notes
        if sample.class_weighted:
            notes.append("The classes are weighted, so the standard errors are robust ones.")
        elif sample.sampling_weighted:
            notes.append(
                "The weights are not counts, so these errors depend on their scale, as in R. "
                "For sampling weights, use robust errors (HC1)."
            )
        return notes

    def term_tests(self, terms: Iterable[str] | None = None) -> Table:
        """Likelihood-ratio tests for dropping each term, as R's ``drop1``.

        Parameters
        ----------
        terms : iterable of str, optional
            By default every term that is not part of an interaction, as "a" is of "a:b".

        Returns
        -------
        Table
            "term", "df", "deviance", "aic", "lr" and "p_value". A Firth fit has penalised tests.
        """
        self._require_unpenalised("Likelihood-ratio tests", likelihood=True)
        if terms is None:
            terms = self._droppable_terms()
        chosen = [terms] if isinstance(terms, str) else list(terms)
        for term in chosen:
            if term not in self.terms:
                known = list(self.terms)[:50]
                raise ValueError(f"There is no term {term!r}. The terms are {known}.")
        with self._threads():
            return ratios.term_tests(self.sample, {term: self.terms[term] for term in chosen})

    def marginal_effects(
        self, *, level: float = 0.95, errors: str | None = None, clusters: Any = None
    ) -> Table:
        """The average effect of each column on the probability, holding the others as they are.

        A column of zeros and ones gets the change from 0 to 1, with the other indicators of its
        term at 0. Any other gets the slope. Formula models follow interactions and transformations.

        Returns
        -------
        Table
            "term", "change", "estimate", "std_error", "z", "p_value", "ci_low" and "ci_high", and
            with many classes "class". A column with no finite coefficient has NaN.
        """
        self._require_unpenalised("Marginal effects")
        self.sample.require_rows("A marginal effect")
        with self._threads():
            spread = self._covariance(errors, clusters)
            return marginal.effects_table(list(self._effects()), spread, self.classes, level)

    def predict_intervals(
        self,
        X: Any,
        *,
        offset: Any = None,
        level: float = 0.95,
        errors: str | None = None,
        clusters: Any = None,
    ) -> Table:
        """Confidence intervals for the probabilities of new rows. `clusters` is for the fit's rows.

        Returns
        -------
        Table
            "row", "probability", "ci_low", "ci_high", "log_odds" and its "std_error". With many
            classes there is a row for each "class" of each row.
        """
        self._require_unpenalised("Intervals for probabilities")
        if offset is None and self.sample.likelihood.loss.offset_totals is not None:
            raise ValueError("The fit has an offset, so give offset= for these rows, or offset=0.")
        with self._threads():
            spread = self._covariance(errors, clusters)
            return predicted_intervals(
                self.sample.estimator, X, offset, spread, self.classes, level
            )

    def influence(self) -> Table:
        """Residuals and influence, for each row that the fit used.

        Returns
        -------
        Table
            "row", "probability", "deviance_residual", "pearson_residual", "leverage" and
            "cooks_distance". With frequency weights, each is for one of the row's observations.
            With many classes, the probability is the observed class's and residuals have no sign.
        """
        self._require_unpenalised("Measures of influence")
        self.sample.require_rows("A measure of influence")
        with self._threads():
            return diagnostics.influence(self.sample)

    def vif(self) -> Table:
        """How much the other terms inflate each term's variance, as R's ``car::vif``.

        Returns
        -------
        Table
            "term", "df", "vif", and "error_inflation", which is vif^(1/(2·df)).
        """
        self._require_unpenalised("Variance inflation factors")
        with self._threads():
            return diagnostics.variance_inflation(self.sample, self.terms)


def summary(
    fitted: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    level: float = 0.95,
    intervals: str = "wald",
    errors: str | None = None,
    clusters: Any = None,
    steps: Mapping[str, float] | None = None,
    **description: Any,
) -> Summary:
    """Summarise a fitted `LogisticRegression`. A penalised one gets no errors or p-values.

    Parameters
    ----------
    fitted : LogisticRegression
    X, y, sample_weight
        What was passed to `fit`.
    level : float
        The confidence level of the intervals.
    intervals : {"wald", "profile"}
    errors : {"model", "HC0", "HC1", "HC3"}, optional
        By default "model", the inverse information; with clusters or class weights, "HC0".
    clusters : array of shape (n_rows,), optional
        Each row's cluster, for errors that allow dependence within clusters.
    steps : mapping of str to float, optional
        The change that a column's odds ratio is for, such as ``{"balance": 100}``.
    **description
        `offset`, `trials`, `names`, `event` and the other arguments of `Inference`.

    Returns
    -------
    Summary
    """
    return Inference(fitted, X, y, sample_weight, **description).summary(
        level=level, intervals=intervals, errors=errors, clusters=clusters, steps=steps
    )


def lr_test(*fits: Inference) -> Table:
    """Likelihood-ratio tests between nested fits of the same rows, as R's ``anova``.

    Parameters
    ----------
    *fits : Inference
        Two or more, in any order. That they are nested is checked from the data.

    Returns
    -------
    Table
        From the smallest "model" up: "parameters", "deviance", and the "df", "lr" and "p_value"
        of its test against the one before.
    """
    if len(fits) < 2 or not all(isinstance(fit, Inference) for fit in fits):
        raise TypeError(
            "lr_test takes two or more of sx.Inference(fitted, X, y). "
            "For formula models, call larger.lr_test(smaller)."
        )
    for fit in fits:
        fit._require_unpenalised("Likelihood-ratio tests", likelihood=True)
        fit.sample.require_rows("A test between two fits")
    names = [fit.title or f"fit {place + 1}" for place, fit in enumerate(fits)]
    with fits[0]._threads():
        return ratios.nested_tests([fit.sample for fit in fits], names)


def _column_names(fitted: Any, names: Sequence[str] | None) -> list[str]:
    count = fitted.n_features_in_
    if names is None:
        names = getattr(fitted, "feature_names_in_", None)
    if names is None:
        return [f"x{column}" for column in range(count)]
    if len(names) != count or isinstance(names, str):
        raise ValueError(f"names must list one name for each of the {count} columns of X.")
    return [str(name) for name in names]


def _grouped(names: list[str], terms: Mapping[str, Iterable[int | str]]) -> dict[str, Ints]:
    """Every term's columns, in the order of the columns."""
    places: dict[Any, int] = {name: place for place, name in enumerate(names)}
    owners, every = list(names), range(len(names))
    for term, columns in terms.items():
        for column in [columns] if isinstance(columns, (str, int)) else columns:
            place = places.get(column, column)
            if place not in every:
                raise ValueError(f"The term {term!r} lists {column!r}, which is not a column of X.")
            owners[place] = term  # type: ignore[index]
    if len(set(owners)) == len(owners):
        return dict(zip(owners, np.arange(len(owners))[:, None], strict=True))
    members: dict[str, list[int]] = {}
    for position, owner in enumerate(owners):
        members.setdefault(owner, []).append(position)
    return {term: np.array(columns) for term, columns in members.items()}


def _class_names(
    fitted: Any, event: Any, classes: Sequence[Any] | None, counted: bool
) -> list[str]:
    labels = fitted.classes_.tolist()
    if classes is not None and len(classes) != len(labels):
        raise ValueError(f"classes must give one name for each of {labels}.")
    default = ["failure", "success"] if counted else labels
    names = [str(name) for name in (default if classes is None else classes)]
    if event is None:
        return names
    if len(labels) > 2:
        raise ValueError("A fit with more than two classes has no single event. Use classes=.")
    if event == labels[0]:
        raise ValueError(
            f"This fit models the probability of {labels[1]!r}, and event= only names that class. "
            f"To model {event!r}, fit again on y == {event!r}."
        )
    return [f"not {event}" if counted and classes is None else names[0], str(event)]
