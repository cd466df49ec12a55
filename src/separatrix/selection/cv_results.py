"""A search's steps as the dictionary that GridSearchCV calls `cv_results_`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.selection import paths, tuning


def of(
    candidates: list[dict[str, Any]],
    table: list[list[paths.Step]],
    names: list[str],
    with_training: bool,
) -> dict[str, Any]:
    """`table` has each candidate's step on each fold, and `names` are those of the scores."""
    results: dict[str, Any] = {}

    def summarise(key: str, by_fold: Floats) -> None:
        with np.errstate(invalid="ignore"):
            results[f"mean_{key}"], results[f"std_{key}"] = by_fold.mean(1), by_fold.std(1)

    summarise("fit_time", np.array([[step.fit_seconds for step in row] for row in table]))
    summarise("score_time", np.array([[step.score_seconds for step in row] for row in table]))
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        results[f"param_{name}"] = _parameter_column(candidates, name)
    results["params"] = candidates
    for name in names:
        for part in ("test", "train") if with_training else ("test",):
            by_fold = paths.values(table, key := f"{part}_{name}")
            results |= {f"split{k}_{key}": column for k, column in enumerate(by_fold.T)}
            summarise(key, by_fold)
            if part == "test":
                results[f"rank_{key}"] = tuning.ranks(tuning.mean_losses(-by_fold))
    return results


def _parameter_column(candidates: Sequence[Mapping[str, Any]], name: str) -> Any:
    """Masked where a candidate lacks the parameter."""
    present = [index for index, candidate in enumerate(candidates) if name in candidate]
    values = [candidates[index][name] for index in present]
    is_numeric = all(isinstance(value, int | float | np.number) for value in values)
    column = np.ma.masked_all(len(candidates), np.array(values).dtype if is_numeric else object)
    for index, value in zip(present, values, strict=True):
        column[index] = value
    return column
