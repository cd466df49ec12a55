"""Where to cut: the event is predicted where its probability, or score, is at least a threshold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.selection.predictions import Predictions
from separatrix.selection.ranking import Ranking

_ERRORS = ("false_positive", "false_negative")


@dataclass(frozen=True)
class Threshold:
    """A threshold, and the reason for it."""

    rule: Literal["given", "costs", "sensitivity"]
    #: None until it has been chosen.
    value: float | None = None
    #: Of a false positive, and of a false negative.
    costs: tuple[float, float] | None = None
    target_sensitivity: float | None = None
    #: What it gave on the held-out scores that chose it, and where those came from.
    sensitivity: float | None = None
    specificity: float | None = None
    chosen_on: str | None = None
    #: Of the table that chose it, if one did, by which that table is recognised.
    checksum: float | None = None

    @classmethod
    def asked(
        cls, value: float | None, costs: Any = None, sensitivity: float | None = None
    ) -> Self | None:
        """Check a user's request, which is at most one of the three."""
        if sum(way is not None for way in (value, costs, sensitivity)) > 1:
            raise ValueError("threshold, costs and sensitivity each set the threshold. Give one.")
        if costs is not None:
            return cls("costs", costs=_as_costs(costs))
        if sensitivity is not None:
            validation.check_number("sensitivity", sensitivity, 0, 1, ends="(]")
            return cls("sensitivity", target_sensitivity=float(sensitivity))
        if value is not None:
            validation.check_number("threshold", value, -math.inf)
        return None if value is None else cls("given", float(value))

    def from_costs(self) -> Self:
        """Where the two errors have the same expected cost, given true probabilities."""
        assert self.costs is not None
        return replace(self, value=self.costs[0] / sum(self.costs))

    def from_scores(self, held_out: Predictions, chosen_on: str) -> Self:
        """The highest threshold that reaches the target sensitivity, or that costs least."""
        is_event = held_out.observed == 1
        if is_event.all() or not is_event.any():
            raise DataError("Choosing a threshold takes held-out rows of both classes.")
        found = Ranking.of(held_out.values(), is_event, held_out.weight).curve(most_points=math.inf)
        if self.costs is None:
            assert self.target_sensitivity is not None
            point = int(np.argmax(found.sensitivity >= self.target_sensitivity - 1e-12))
        else:
            share = held_out.mean(is_event)
            alarms, misses = (1 - share) * (1 - found.specificity), share * (1 - found.sensitivity)
            point = int(np.argmin(self.costs[0] * alarms + self.costs[1] * misses))
        # Halfway to the next score down, so that rounding cannot move a row across.
        levels = found.threshold[1:]
        edges = (levels[:-1] + levels[1:]) / 2
        top, bottom = (1.0, 0.0) if held_out.are_log_odds else (levels[0] + 1, levels[-1] - 1)
        return replace(
            self,
            value=float(
                np.r_[top, np.where(edges > levels[1:], edges, levels[:-1]), bottom][point]
            ),
            sensitivity=float(found.sensitivity[point]),
            specificity=float(found.specificity[point]),
            chosen_on=chosen_on,
        )


def _as_costs(costs: Any) -> tuple[float, float]:
    if isinstance(costs, Mapping) and set(costs) <= set(_ERRORS):
        costs = [costs.get(name, 1.0) for name in _ERRORS]
    if isinstance(costs, Mapping) or np.shape(costs) != (2,):
        raise ValueError(
            "costs gives the cost of each kind of error, as in "
            f"{{'false_positive': 1, 'false_negative': 5}}, not {costs!r}."
        )
    for name, cost in zip(_ERRORS, costs, strict=True):
        validation.check_number(f"The cost of a {name.replace('_', ' ')}", cost, 0)
    return float(costs[0]), float(costs[1])
