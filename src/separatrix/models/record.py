"""What a model remembers of its fit. No row of the data is in it."""

from dataclasses import dataclass

from separatrix.selection.thresholds import Threshold
from separatrix.selection.tuning import Rule, Tuning
from separatrix.tables.account import DataAccount

#: The kernels of a formula model, and the parameters that each uses.
KERNEL_PARAMETERS = {
    "linear": (),
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}


@dataclass(frozen=True)
class Settings:
    """The choices that reading the same table again, or a new one, must repeat."""

    missing: str = "drop"
    #: The column of weights, or "" where they were given as numbers.
    weights: str | None = None
    na_values: tuple[str, ...] | None = None
    letter_case: str = "auto"
    #: The column whose groups stay together in folds, or "" where they were given as labels.
    groups: str | None = None


@dataclass(frozen=True)
class Search:
    """What tuning was asked to do, so that a cross-validation can do it again."""

    #: The values of each parameter, or None for a grid chosen from the data.
    grid: dict[str, tuple[int | float | str, ...]] | None
    #: The parameters that the user set, which such a grid leaves alone.
    fixed: tuple[str, ...]
    measure: str
    rule: Rule = "best"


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
    #: One number from all the training rows, by which they are recognised in any order.
    checksum: float | None = None
    search: Search | None = None
    tuning: Tuning | None = None
    threshold: Threshold | None = None
    #: The threshold at which `confusion` was counted, if one was set.
    confusion_threshold: float | None = None

    @property
    def cut(self) -> float | None:
        """The threshold's value, if one was set."""
        return None if self.threshold is None else self.threshold.value

    @property
    def training_error(self) -> float:
        total = sum(map(sum, self.confusion))
        return (total - sum(row[k] for k, row in enumerate(self.confusion))) / total
