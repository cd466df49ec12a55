"""The options of tuning, cross-validation and thresholds."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typer import Option

_MOST_STEPS = 10_000

Tune = Annotated[bool, Option("--tune", help="Choose C, and gamma or degree, by cross-validation.")]
Grid = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUES",
        help="Tune over these: C=0.1,1,10, or C=0.01:1000:50 for 50 steps on a log scale. "
        "May be repeated.",
    ),
]
Folds = Annotated[
    str | None, Option("--cv", metavar="N|COLUMN", help="How many folds, or a column of them.")
]
Groups = Annotated[
    str | None, Option(metavar="COLUMN", help="Keep the rows of each group in one fold.")
]
Scoring = Annotated[
    str | None,
    Option(metavar="NAME", help="Tune by error, balanced_error, auc, f1, log_loss or brier."),
]
TuneRule = Annotated[
    Literal["best", "one_se"] | None,
    Option(help="one_se: the simplest within a standard error of the best."),
]
Threshold = Annotated[
    float | None, Option(help="Predict the event from this probability, or SVM score, up.")
]
Costs = Annotated[
    str | None,
    Option(metavar="FP,FN", help="Threshold: the costs of a false positive and a false negative."),
]
Sensitivity = Annotated[
    float | None, Option(help="Threshold: the share of events to find in held-out rows.")
]
Seed = Annotated[int | None, Option("--random-state", help="Seed for the folds.  [default: 0]")]


def folds(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.removeprefix("-").isdecimal() else text


def costs(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        false_positive, false_negative = map(float, text.replace(":", ",").split(","))
    except ValueError:
        raise ValueError(f"--costs takes two numbers, such as 1,5, not {text!r}.") from None
    return false_positive, false_negative


def grid(settings: Sequence[str] | None) -> dict[str, list[Any]] | None:
    found: dict[str, list[Any]] = {}
    for setting in settings or ():
        name, _, values = setting.partition("=")
        name = name.strip().replace("-", "_")
        try:
            listed = [value for part in values.split(",") for value in _values(name, part.strip())]
        except ValueError:
            raise ValueError(
                "--grid takes NAME=V1,V2,... or NAME=FIRST:LAST:COUNT, with positive ends and a "
                f"count from 2 to {_MOST_STEPS:,}, not {setting!r}."
            ) from None
        found.setdefault(name, []).extend(listed)
    return found or None


def _values(name: str, text: str) -> list[Any]:
    if ":" not in text:
        return [text if name == "gamma" and text in ("scale", "auto") else float(text)]
    first, last, count = text.split(":")
    start, stop, steps = float(first), float(last), int(count) - 1
    if not (start > 0 and stop > 0 and 0 < steps < _MOST_STEPS):
        raise ValueError(text)
    return [float(f"{start * (stop / start) ** (k / steps):.12g}") for k in range(steps + 1)]
