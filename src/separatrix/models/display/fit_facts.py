"""The account of a fit as data, for JSON and for the text and HTML that are made from it."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.formatting.plain import jsonable
from separatrix.formatting.table import Table
from separatrix.formatting.text import INTERCEPT
from separatrix.inference.summaries import Summary
from separatrix.models.record import KERNEL_PARAMETERS

if TYPE_CHECKING:
    from separatrix.models.model import Model


def to_dict(model: "Model", summary: Summary | None) -> dict[str, Any]:
    account, record = model.account, model.record
    plane = hyperplane(model) if summary is None else None
    return {
        "model": model.kind,
        "formula": model.formula,
        "response": model.response.label,
        "event": model.response.classes[1] if len(model.classes) == 2 else None,
        "classes": list(model.response.classes),
        "n_rows": account.n_rows,
        "n_used": account.n_used,
        **(of_svm(model) if summary is None else summary.to_dict()),
        **({} if plane is None else {"coefficients": plane.to_dicts()}),
        "threshold": model.threshold,
        **({"threshold_choice": jsonable(record.threshold)} if record.threshold else {}),
        **({"tuning": record.tuning.to_dict()} if record.tuning else {}),
        "converged": bool(model.estimator.converged_),
        "gap": jsonable(model.estimator.gap_),
        "training_error": record.training_error,
        "training_confusion": [[_rounded(cell) for cell in row] for row in record.confusion],
        "data": dataclasses.asdict(account)
        | {key: list(map(vars, getattr(account, key))) for key in ("left_out", "remarks")},
        "warnings": list(record.warnings),
    }


def of_svm(model: "Model") -> dict[str, Any]:
    fitted, record = model.estimator, model.record
    parameters = {"degree": fitted.degree, "gamma": fitted.gamma_, "coef0": fitted.coef0}
    return {
        "kernel": fitted.kernel,
        "C": jsonable(getattr(fitted, "C", record.cost)),
        "budget": jsonable(getattr(fitted, "budget", None)),
        **{name: jsonable(parameters[name]) for name in KERNEL_PARAMETERS[fitted.kernel]},
        "scaled": bool(np.any(fitted.scale)),
        "probability": bool(fitted.probability),
        "n_support": int(fitted.n_support_.sum()) or None,
        "n_support_by_class": fitted.n_support_.tolist() if len(fitted.support_) else None,
        "margin": jsonable(fitted.margin_),
        "n_violations": record.n_violations,
        "total_slack": record.total_slack,
    }


def hyperplane(model: "Model") -> Table | None:
    fitted = model.estimator
    if fitted.kernel != "linear" or len(model.classes) > 2:
        return None
    terms = np.array([INTERCEPT, *model.encoding.names], object)
    estimates = np.append(fitted.intercept_, fitted.coef_)
    return Table("Hyperplane, in the data's units", {"term": terms, "estimate": estimates})


def _rounded(weight: float) -> float:
    return round(weight) if math.isclose(weight, round(weight)) else float(f"{weight:.6g}")
