"""What a model remembers of its fit. No row of the data is in it."""

from dataclasses import dataclass

from separatrix.tables.account import DataAccount


@dataclass(frozen=True)
class Settings:
    """The choices that reading the same table again, or a new one, must repeat."""

    missing: str = "drop"
    #: The column of weights, or "" where they were given as numbers.
    weights: str | None = None
    na_values: tuple[str, ...] | None = None
    letter_case: str = "auto"


@dataclass(frozen=True)
class Record:
    data: DataAccount
    settings: Settings
    #: The training rows' weight, observed class by predicted class.
    confusion: tuple[tuple[float, ...], ...]
    #: What the estimator warned of.
    warnings: tuple[str, ...] = ()
    #: For an SVM of two classes: rows with positive slack, and their total slack.
    n_violations: int | None = None
    total_slack: float | None = None
    #: The cost that a slack budget came to, for two classes.
    cost: float | None = None

    @property
    def training_error(self) -> float:
        total = sum(map(sum, self.confusion))
        return (total - sum(row[k] for k, row in enumerate(self.confusion))) / total
