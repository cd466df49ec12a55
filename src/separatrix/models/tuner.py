"""Choose an estimator's parameters by cross-validation on a table's rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from separatrix.estimators import validation
from separatrix.estimators.logistic import LogisticRegression
from separatrix.linalg.arrays import Floats
from separatrix.models import folding, scoring, training
from separatrix.models.record import KERNEL_PARAMETERS, Search
from separatrix.selection import grids, paths
from separatrix.selection.folds import Cut
from separatrix.selection.measures import MEASURES, SCORERS
from separatrix.selection.predictions import Predictions
from separatrix.selection.tuning import RULES, Tuning
from separatrix.tables.account import listing
from separatrix.tables.dataset import Dataset
from separatrix.tables.options import require_choice


def request(
    template: Any, tune: Any, given: Mapping[str, Any], measure: str | None, rule: str
) -> Search | None:
    """Check what the user asked for. `given` has the parameters that they set, or None."""
    require_choice("tune_rule", rule, RULES)
    if tune is None or tune is False:
        if measure is not None or rule != "best":
            raise ValueError("scoring and tune_rule steer tuning. Add tune=True (--tune).")
        return None
    if getattr(template, "firth", False):
        raise ValueError("firth=True takes the place of a penalty, so there is nothing to tune.")
    fixed = tuple(name for name, value in given.items() if value is not None)
    grid = None
    if tune is not True:
        grid = _checked_grid(template, tune, fixed)
    elif hasattr(template, "budget"):
        raise ValueError(
            "tune=True chooses C, and a budget takes C's place. Leave the budget out, or list "
            "some, as in tune={'budget': [10, 20, 40]} (--grid budget=10,20,40)."
        )
    elif set(fixed) >= {"C", *_automatic(template)}:
        raise ValueError(
            f"With {listing(fixed)} given, there is nothing left to tune. Leave C out."
        )
    return Search(grid, fixed, measure_for(template, measure), rule)  # type: ignore[arg-type]


def _automatic(template: Any) -> list[str]:
    kernel = getattr(template, "kernel", "linear")
    return [] if kernel == "linear" else ["degree" if kernel == "poly" else "gamma"]


def measure_for(template: Any, name: str | None) -> str:
    if name is None:
        return "log_loss" if isinstance(template, LogisticRegression) else "error"
    name = SCORERS[name][0] if name in SCORERS else name
    require_choice("scoring", name, tuple(MEASURES))
    if MEASURES[name].needs_probabilities and not scoring.gives_probabilities(template):
        raise ValueError(f"scoring={name!r} needs probabilities: use probability=True as well.")
    return name


def _checked_grid(template: Any, tune: Any, fixed: Sequence[str]) -> dict[str, tuple[Any, ...]]:
    if not isinstance(tune, Mapping) or not tune:
        raise ValueError(
            f"tune must be True or a grid such as {{'C': [0.1, 1, 10]}}, not {tune!r}."
        )
    allowed = [paths.walked_parameter(template)]
    if isinstance(template, LogisticRegression):
        allowed.append("l1_ratio")
    else:
        allowed += KERNEL_PARAMETERS[template.kernel]
    grid, unset = {}, {"gamma": "auto"} if getattr(template, "gamma", "") is None else {}
    for key, values in tune.items():
        name = "C" if key == "cost" else key
        if name not in allowed:
            raise ValueError(f"This model can tune {listing(allowed)}, but not {key!r}.")
        if name in fixed:
            raise ValueError(f"{name} has a value of its own and is in the grid too. Give it once.")
        listed = np.ravel(np.asarray(values, object)).tolist()
        if not listed:
            raise ValueError(f"The grid has no values for {name}.")
        grid[name] = tuple(dict.fromkeys(_as_value(name, value) for value in listed))
        for value in grid[name]:
            paths.with_parameters(template, unset | {name: _live(value)})._check_parameters()
    if (size := math.prod(map(len, grid.values()))) > paths.MOST_CANDIDATES:
        raise ValueError(
            f"The grid has {size:,} candidates. The limit is {paths.MOST_CANDIDATES:,}."
        )
    return grid


def _as_value(name: str, value: Any) -> Any:
    """As a model file holds it."""
    if not isinstance(value, Real) or isinstance(value, bool):
        return value
    if name == "degree" and float(value).is_integer():
        return int(float(value))
    return "inf" if value == math.inf else float(value)


def _live(value: Any) -> Any:
    """As an estimator takes it."""
    return math.inf if value == "inf" else value


@dataclass(frozen=True)
class _Judge:
    measure: str
    #: Class weights say how much each class's errors matter, in held-out rows too.
    factors: Floats | None

    def __call__(self, held_out: Predictions) -> float:
        if self.factors is not None:
            held_out = replace(held_out, weight=held_out.weight * self.factors[held_out.observed])
        return MEASURES[self.measure].of(held_out)


def _class_factors(template: Any, rows: Dataset) -> Floats | None:
    given = template.class_weight
    if given is None:
        return None
    if isinstance(given, Mapping):
        given = training.class_weights(given, rows.response)
    labels = training.estimator_labels(rows.response)
    _, observed, weight = folding.outcomes(rows.y, rows.trials, rows.weight, np.arange(len(rows.y)))
    totals: Any = np.bincount(observed, weight, len(labels))
    return validation.class_factors(given, labels, np.where(totals > 0, totals, totals.max()))


def tune(
    template: Any, rows: Dataset, search: Search, cuts: Sequence[Cut], title: str
) -> tuple[Any, Tuning]:
    """Return the template with the best parameters, and the table behind that choice."""
    # The sigmoid that turns scores into probabilities cannot change their order.
    is_calibrated = getattr(template, "probability", False) and search.measure != "auc"
    searched = template
    if hasattr(template, "probability") and not is_calibrated:
        searched = paths.with_parameters(template, {"probability": False})
    folds = [folding.TableFold(rows, cut) for cut in cuts]
    judge = _Judge(search.measure, _class_factors(template, rows))
    measure = MEASURES[search.measure]
    sign, failures = 1 if measure.is_loss else -1, []

    def losses_of(candidates: Sequence[Mapping[str, Any]]) -> Floats:
        live = [{name: _live(value) for name, value in c.items()} for c in candidates]
        table = paths.try_candidates(searched, live, folds, judge, title=title)
        failures.append(paths.first_failure(table))
        return sign * paths.values(table)

    grown: list[str] = []
    at_edge: list[str] = []
    with folding.quiet_folds():
        if search.grid is None:
            encoding = rows.learn()
            design = rows.encode_all(encoding)
            configured = training.configured(template, rows, encoding, design)[0]
            weight = rows.weight
            if rows.trials is not None:
                weight = rows.trials * (1 if weight is None else weight)
            axes = grids.suggest(configured, design.X, weight, search.fixed)
            candidates, losses, grown, at_edge = grids.explore(axes, losses_of)
        else:
            candidates = grids.expand(search.grid)
            losses = losses_of(candidates)
        failure = next(filter(None, failures), None)
        found = Tuning.of(
            search.measure, measure.is_loss, candidates, sign * losses, search.rule, failure
        )
    found = replace(found, extended=tuple(grown), at_edge=tuple(at_edge))
    return paths.with_parameters(template, found.best_parameters), found
