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
    from separatrix import plots
    from separatrix.estimators.budget_svc import BudgetSVC
    from separatrix.estimators.hyperplane import Hyperplane
    from separatrix.estimators.linear_svc import LinearSVC
    from separatrix.estimators.logistic import LogisticRegression
    from separatrix.estimators.probability import logit, odds, sigmoid
    from separatrix.estimators.svc import SVC
    from separatrix.inference.analysis import Inference, lr_test, summary
    from separatrix.inference.summaries import Summary
    from separatrix.models.comparison import Comparison, compare
    from separatrix.models.evaluation import Evaluation
    from separatrix.models.files import load
    from separatrix.models.fitting import logistic, svm
    from separatrix.models.model import Model
    from separatrix.selection.search import PathSearchCV

# Names load on first use, so that `separatrix --help` does not wait for Numba or scikit-learn.
_HOMES: dict[str, str] = {
    "PathSearchCV": "selection.search",
    "compare": "models.comparison",
    "Comparison": "models.comparison",
    "Evaluation": "models.evaluation",
    "load": "models.files",
    "logistic": "models.fitting",
    "svm": "models.fitting",
    "Model": "models.model",
    "LinearSVC": "estimators.linear_svc",
    "Inference": "inference.analysis",
    "lr_test": "inference.analysis",
    "summary": "inference.analysis",
    "Summary": "inference.summaries",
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
    "Comparison",
    "DataError",
    "Evaluation",
    "Hyperplane",
    "Inference",
    "LinearSVC",
    "LogisticRegression",
    "Model",
    "NotSeparableError",
    "PathSearchCV",
    "SeparationError",
    "SeparationWarning",
    "Summary",
    "compare",
    "load",
    "logistic",
    "logit",
    "lr_test",
    "odds",
    "plots",
    "sigmoid",
    "summary",
    "svm",
]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("separatrix.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'separatrix' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"separatrix.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
