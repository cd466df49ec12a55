"""The table of a search, and the rule that picks its winner."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.exceptions import FitFailedWarning

from separatrix.errors import DataError
from separatrix.formatting.plain import jsonable
from separatrix.linalg.arrays import Floats

Rule = Literal["best", "one_se"]
RULES = ("best", "one_se")
#: Means of the same errors, added in another order, differ by less than this.
_TIE = 1e-12


@dataclass(frozen=True)
class Tuning:
    """How every candidate did in cross-validation, and which was chosen."""

    #: What was measured, such as "error" or "log_loss".
    measure: str
    is_loss: bool
    #: Each candidate's parameters. In a saved model, an infinite one is the text "inf".
    candidates: tuple[dict[str, Any], ...]
    #: Candidates by folds. None stands for a fit that failed, or a measure that is undefined.
    by_fold: tuple[tuple[float | None, ...], ...]
    #: The position of the winner.
    best: int
    rule: Rule = "best"
    #: The parameters whose range was widened, and those whose best value is still at its end.
    extended: tuple[str, ...] = ()
    at_edge: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        measure: str,
        is_loss: bool,
        candidates: Sequence[Mapping[str, Any]],
        by_fold: Floats,
        rule: Rule,
        failure: Exception | None = None,
    ) -> Self:
        """Choose a winner. `failure` is the first reason for any NaN in `by_fold`."""
        is_sound = np.isfinite(by_fold).all(axis=1)
        undefined = f"The {measure} is undefined in a fold, as when it has one class: try fewer."
        reason = str(failure or undefined)
        if not is_sound.any():
            raise DataError(
                f"No candidate has a score in every fold, so none can be chosen. {reason}"
            ) from failure
        if not is_sound.all():
            warnings.warn(
                f"{np.count_nonzero(~is_sound)} of {len(candidates)} candidates failed in some "
                f"fold and were passed over, such as {dict(candidates[int(is_sound.argmin())])}. "
                + reason,
                FitFailedWarning,
                stacklevel=3,
            )
        best = choose(by_fold if is_loss else -by_fold, candidates, rule)
        rows = tuple(map(tuple, jsonable(by_fold)))
        return cls(measure, is_loss, tuple(map(dict, candidates)), rows, best, rule)

    @property
    def best_parameters(self) -> dict[str, Any]:
        return {name: self.column(name)[self.best] for name in self.candidates[self.best]}

    @property
    def parameters(self) -> list[str]:
        """The names of those that vary."""
        names = dict.fromkeys(name for candidate in self.candidates for name in candidate)
        return [name for name in names if len(set(map(repr, self.column(name)))) > 1]

    def column(self, name: str) -> list[Any]:
        """Each candidate's value of this parameter, or None where it has none."""
        found = (candidate.get(name) for candidate in self.candidates)
        return [math.inf if isinstance(v, str) and v == "inf" else v for v in found]

    @property
    def n_folds(self) -> int:
        return len(self.by_fold[0])

    @property
    def mean(self) -> Floats:
        """For each candidate. It is NaN if any fold failed."""
        return np.array(self.by_fold, np.float64).mean(axis=1)

    @property
    def standard_error(self) -> Floats:
        return _standard_error(np.array(self.by_fold, np.float64))

    def to_dict(self) -> dict[str, Any]:
        rows = zip(self.candidates, self.mean, self.standard_error, self.by_fold, strict=True)
        keys = "parameters", "mean", "standard_error", "by_fold"
        summary = {name: getattr(self, name) for name in ("measure", "rule", "n_folds", "best")}
        summary |= {
            "best_parameters": self.candidates[self.best],
            "best_mean": self.mean[self.best],
        }
        summary |= {"extended": self.extended, "at_edge": self.at_edge}
        return jsonable(summary | {"candidates": [dict(zip(keys, r, strict=True)) for r in rows]})


def _standard_error(by_fold: Floats) -> Floats:
    n_folds = by_fold.shape[1]
    return by_fold.std(axis=1) / math.sqrt(max(n_folds - 1, 1))


def choose(losses: Floats, candidates: Sequence[Mapping[str, Any]], rule: Rule) -> int:
    """The first candidate of least mean loss, or the simplest within a standard error of that."""
    mean = mean_losses(losses)
    best = int(np.argmax(ranks(mean) == 1))
    if rule == "best":
        return best
    limit = mean[best] + _standard_error(losses[[best]])[0] + _TIE * abs(mean[best])
    near = np.flatnonzero(mean <= limit).tolist()
    return min(near, key=lambda index: (*_complexity(candidates[index]), mean[index]))


def mean_losses(losses: Floats) -> Floats:
    """A candidate that failed in any fold is infinitely bad."""
    return np.where(np.isfinite(losses), losses, np.inf).mean(axis=1)


def ranks(mean: Floats) -> np.ndarray:
    """1 for the least, with ties sharing the lowest rank."""
    return 1 + np.searchsorted(np.sort(mean), mean * (1 - _TIE * np.sign(mean))).astype(np.int32)


def _complexity(candidate: Mapping[str, Any]) -> tuple[float, ...]:
    gamma = candidate.get("gamma", 0)
    return (
        candidate.get("degree", 0),
        float(candidate.get("C", -float(candidate.get("budget", 0)))),  # It may be the text "inf".
        gamma if isinstance(gamma, float | int) else 0,
    )
