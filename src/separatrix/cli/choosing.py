"""The options of tuning, cross-validation and thresholds."""

from collections.abc import Sequence
from typing import Any

from click import Choice, option

from separatrix.cli.options import flag, parsed, together

_MOST_STEPS = 10_000


def _folds(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def _costs(text: str) -> tuple[float, float]:
    try:
        false_positive, false_negative = map(float, text.replace(":", ",").split(","))
    except ValueError:
        raise ValueError(f"--costs takes two numbers, such as 1,5, not {text!r}.") from None
    return false_positive, false_negative


def _grid(settings: Sequence[str]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for setting in settings:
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
    return found


def _values(name: str, text: str) -> list[Any]:
    if ":" not in text:
        return [text if name == "gamma" and text in ("scale", "auto") else float(text)]
    first, last, count = text.split(":")
    start, stop, steps = float(first), float(last), int(count) - 1
    if not (start > 0 and stop > 0 and 0 < steps < _MOST_STEPS):
        raise ValueError(text)
    return [float(f"{start * (stop / start) ** (k / steps):.12g}") for k in range(steps + 1)]


TUNING = together(
    flag("--tune", help="Choose C, and gamma or degree, by cross-validation."),
    parsed(
        "--grid",
        by=_grid,
        multiple=True,
        metavar="NAME=VALUES",
        help="Tune over these: C=0.1,1,10, or C=0.01:1000:50 for 50 steps on a log scale. "
        "May be repeated.",
    ),
    option(
        "--scoring",
        metavar="NAME",
        help="Tune by error, balanced_error, auc, f1, log_loss or brier.",
    ),
    option(
        "--tune-rule",
        type=Choice(["best", "one_se"]),
        help="one_se: the simplest within a standard error of the best.",
    ),
)
FOLDS = together(
    parsed("--cv", by=_folds, metavar="N|COLUMN", help="How many folds, or a column of them."),
    option("--groups", metavar="COLUMN", help="Keep the rows of each group in one fold."),
)
SEED = option("--random-state", type=int, help="Seed for the folds.  [default: 0]")
THRESHOLD = together(
    option(
        "--threshold", type=float, help="Predict the event from this probability, or SVM score, up."
    ),
    parsed(
        "--costs",
        by=_costs,
        metavar="FP,FN",
        help="Threshold: the costs of a false positive and a false negative.",
    ),
    option(
        "--sensitivity", type=float, help="Threshold: the share of events to find in held-out rows."
    ),
)
