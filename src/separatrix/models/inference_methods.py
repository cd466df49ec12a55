"""The methods by which a logistic model is tested and diagnosed."""

from collections.abc import Iterable
from typing import Any, Unpack

from separatrix.formatting.table import Table
from separatrix.models.formula_inference import table_intervals
from separatrix.tables.options import ReadingOptions


class InferenceMethods:
    """A `Model`'s tests and diagnostics. A loaded model needs its training table as `data`."""

    def term_tests(self: Any, terms: Iterable[str] | None = None, *, data: Any = None) -> Table:
        """Likelihood-ratio tests for dropping each term that is not part of an interaction."""
        return self.inference(data).term_tests(terms)

    def marginal_effects(
        self: Any,
        data: Any = None,
        *,
        level: float = 0.95,
        errors: str | None = None,
        clusters: Any = None,
    ) -> Table:
        """The average effect of each of the table's columns on the probability.

        A number gets its slope, and a category the change from its reference level to each other,
        through every interaction and transformation. The options are those of `summary`.
        """
        return self.inference(data).marginal_effects(level=level, errors=errors, clusters=clusters)

    def influence(self: Any, data: Any = None) -> Table:
        """Residuals, leverage and Cook's distance. "row" counts the table's rows from 0."""
        return self.inference(data).influence()

    def vif(self: Any, data: Any = None) -> Table:
        """Each term's generalised variance inflation factor."""
        return self.inference(data).vif()

    def predict_intervals(
        self: Any, new: Any, *, level: float = 0.95, **reading: Unpack[ReadingOptions]
    ) -> Table:
        """Confidence intervals for the probabilities of a table's rows. No training row is needed.

        Returns
        -------
        Table
            "row", "probability", "ci_low", "ci_high", "log_odds", its "std_error", and the "note"
            of a row that cannot be scored. With many classes, a row for each "class" of each row.
        """
        covariance = self.summary().covariance
        if covariance is None:
            raise ValueError("Intervals for probabilities need an unpenalised fit. Leave out C.")
        return table_intervals(self, new, covariance, level, reading)
