"""scikit-learn's scorers, as judges of a path's steps. Verdicts are keyed as in `cv_results_`."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from separatrix.selection.folds import Split
from separatrix.selection.measures import MEASURES, SCORERS
from separatrix.selection.predictions import Predictions


@dataclass(frozen=True)
class FromScores:
    scorers: dict[str, str]

    def __call__(self, held_out: Predictions) -> dict[str, float]:
        verdict = {}
        for name, scorer in self.scorers.items():
            measure, shift, factor = SCORERS[scorer]
            verdict[f"test_{name}"] = shift + factor * MEASURES[measure].of(held_out)
        return verdict


@dataclass(frozen=True)
class FromEstimator:
    scorers: dict[str, Any]
    scores_training: bool

    def __call__(self, estimator: Any, split: Split) -> dict[str, float]:
        out, fitted = split.held_out, split.arguments
        parts = {"test": (out.X, out.classes[out.observed], out.weight)}
        if self.scores_training:
            parts["train"] = split.X, fitted["y"], fitted.get("sample_weight")
        verdict: dict[str, float] = {}
        for part, rows in parts.items():
            for name, scorer in self.scorers.items():
                found = scores(name, scorer, estimator, *rows)
                verdict |= {f"{part}_{key}": value for key, value in found.items()}
        return verdict


def scores(name: str, scorer: Any, estimator: Any, X: Any, y: Any, weight: Any) -> dict[str, float]:
    """A function may return several scores, under names of its own."""
    is_weighted = weight is not None and takes_weights(scorer)
    found = scorer(estimator, X, y, **{"sample_weight": weight} if is_weighted else {})
    named = found if isinstance(found, Mapping) else {name: found}
    return {key: float(value) for key, value in named.items()}


def takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)
