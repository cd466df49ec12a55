"""Logistic regression and support vector machines: exact, fast, and from a table to a model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from separatrix.errors import (
    AliasingWarning,
    DataError,
    NotSeparableError,
    SeparationError,
    SeparationWarning,
)

if TYPE_CHECKING:
    from separatrix.estimators.budget_svc import BudgetSVC
    from separatrix.estimators.hyperplane import Hyperplane
    from separatrix.estimators.logistic import LogisticRegression
    from separatrix.estimators.probability import logit, odds, sigmoid
    from separatrix.estimators.svc import SVC

# Names load on first use, so that `separatrix --help` does not wait for Numba or scikit-learn.
_HOMES: dict[str, str] = {
    "SVC": "estimators.svc",
    "BudgetSVC": "estimators.budget_svc",
    "LogisticRegression": "estimators.logistic",
    "logit": "estimators.probability",
    "odds": "estimators.probability",
    "sigmoid": "estimators.probability",
    "Hyperplane": "estimators.hyperplane",
}

__all__ = [
    "SVC",
    "AliasingWarning",
    "BudgetSVC",
    "DataError",
    "Hyperplane",
    "LogisticRegression",
    "NotSeparableError",
    "SeparationError",
    "SeparationWarning",
    "logit",
    "odds",
    "sigmoid",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'separatrix' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"separatrix.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
