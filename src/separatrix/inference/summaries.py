"""A logistic fit's estimates and statistics, apart from the rows that they came from."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from separatrix.estimators import validation
from separatrix.estimators.probability import critical_value
from separatrix.formatting.markup import Html
from separatrix.formatting.plain import jsonable
from separatrix.formatting.table import Table
from separatrix.inference import summary_display
from separatrix.inference.covariance import Covariance
from separatrix.inference.design import Basis
from separatrix.inference.statistics import Statistics
from separatrix.inference.wald import wald
from separatrix.linalg.arrays import Floats

_TEXT = ("terms", "classes", "equations", "notes")


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """The account of a logistic fit. Print it, show it in a notebook, or call `to_dict`.

    Attributes
    ----------
    coefficients : Table
        One row for each term of each equation, with the columns that `to_dict` lists.
    statistics : Statistics
        Deviances, information criteria, pseudo-R² and counts of rows.
    covariance_matrix : ndarray
        In the order of `coefficients`, with NaN for terms that have no finite estimate.
    """

    terms: list[str]
    classes: list[str]
    #: The class whose score each row of `estimate` gives.
    equations: list[str]
    #: "maximum likelihood", "Firth" or "penalised".
    method: str
    #: (equations, terms): infinite under separation, and NaN where there is no estimate.
    estimate: Floats
    aliased: list[int]
    statistics: Statistics
    covariance: Covariance | None = None
    #: C, l1_ratio and scale, for a penalised fit.
    penalty: dict[str, Any] | None = None
    #: What was modelled, such as the formula.
    title: str = ""
    level: float = 0.95
    #: The ends of profile-likelihood intervals, (2, equations, terms), if those were asked for.
    profile: Floats | None = None
    steps: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        critical_value(self.level)
        for term, step in self.steps.items():
            if term not in self.terms:
                raise ValueError(f"steps names {term!r}, but the terms are {self.terms[:50]}.")
            validation.check_number(f"steps[{term!r}]", step, 0)

    def with_options(
        self, *, level: float | None = None, steps: Mapping[str, float] | None = None
    ) -> "Summary":
        """The same summary at another confidence level, or with odds ratios per other steps."""
        level = self.level if level is None else level
        if self.profile is not None and level != self.level:
            raise ValueError("Profile intervals at another level need the rows. Summarise again.")
        return replace(self, level=level, steps=self.steps if steps is None else dict(steps))

    @property
    def event(self) -> str | None:
        """The class whose probability is modelled, if there are two."""
        return self.classes[1] if len(self.classes) == 2 else None

    def _roots(self) -> tuple[Floats, Floats]:
        """The covariance root of each coefficient times its unit, and that unit."""
        if self.covariance is None:
            raise ValueError("A penalised fit has no standard errors. Fit with C=inf for those.")
        root, unit = self.covariance.coefficient_root()
        basis = self.covariance.basis
        places = basis.positions - (not basis.intercept)
        roots = np.zeros((*self.estimate.shape, root.shape[2]))
        units = np.full(self.estimate.shape, np.nan)
        roots[:, places], units[:, places] = root, unit
        units[~np.isfinite(self.estimate)] = np.nan
        return roots.reshape(units.size, -1), units.ravel()

    @property
    def covariance_matrix(self) -> Floats:
        roots, units = self._roots()
        return (roots @ roots.T) / units / units[:, None]

    @property
    def coefficients(self) -> Table:
        estimate, equations = self.estimate.ravel(), len(self.equations)
        error = np.full(len(estimate), np.nan)
        if self.covariance is not None:
            roots, units = self._roots()
            error = np.linalg.norm(roots, axis=1) / units
        columns: dict[str, Any] = {
            **(
                {}
                if self.event is not None
                else {"class": np.repeat(self.equations, len(self.terms))}
            ),
            "term": np.array(self.terms * equations, object),
            **wald(estimate, error, self.level),
        }
        if self.profile is not None:
            columns["ci_low"], columns["ci_high"] = self.profile.reshape(2, -1)
        step = np.array([self.steps.get(term, 1) for term in self.terms] * equations, float)
        with np.errstate(over="ignore"):
            columns["odds_ratio"] = np.exp(step * estimate)
            columns["odds_ratio_low"] = np.exp(step * columns["ci_low"])
            columns["odds_ratio_high"] = np.exp(step * columns["ci_high"])
        status = np.full(self.estimate.shape, "undetermined", object)
        status[self.estimate > 0], status[self.estimate < 0] = "+inf", "-inf"
        status[:, self.aliased] = "aliased"
        status[np.isfinite(self.estimate)] = "estimated"
        return Table("Coefficients", columns | {"step": step, "status": status.ravel()})

    def to_dict(self) -> dict[str, Any]:
        """Everything as valid JSON, with null for what is infinite or does not exist.

        Besides the fields of `statistics`, "coefficients" lists for each term its "term",
        "estimate", "std_error", "z", "p_value", "ci_low", "ci_high", "odds_ratio",
        "odds_ratio_low", "odds_ratio_high", "step" and "status", and with many classes its "class".
        """
        return {
            "method": self.method,
            "event": self.event,
            "classes": list(self.classes),
            "reference": self.classes[0] if len(self.equations) < len(self.classes) else None,
            **jsonable(self.statistics),
            "penalty": self.penalty and dict(self.penalty),
            "errors": self.covariance and self.covariance.kind,
            "intervals": self.covariance and ("wald" if self.profile is None else "profile"),
            "level": jsonable(self.level),
            "coefficients": self.coefficients.to_dicts(),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return summary_display.text(self)

    def to_html(self) -> Html:
        """A fragment of HTML, in which every name is escaped."""
        return summary_display.html(self)

    _repr_html_ = to_html

    def to_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """JSON values and named arrays from which `from_state` rebuilds this. No row is in them."""
        values = {name: getattr(self, name) for name in (*_TEXT, "method", "aliased", "penalty")}
        values |= {
            "title": self.title,
            "level": jsonable(self.level),
            "steps": {term: float(step) for term, step in self.steps.items()},
            "statistics": jsonable(self.statistics),
        }
        arrays: dict[str, Any] = {"estimate": self.estimate}
        if self.profile is not None:
            arrays["profile"] = self.profile
        if self.covariance is not None:
            basis = self.covariance.basis
            values |= {"errors": self.covariance.kind, "intercept": basis.intercept}
            arrays |= {"center": basis.center, "scale": basis.scale, "kept": basis.kept}
            arrays |= {"parameters": self.covariance.estimate, "root": self.covariance.root}
        return values, arrays

    @classmethod
    def from_state(cls, values: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Summary":
        """Rebuild a summary from untrusted values, or raise ValueError."""
        try:
            shape = len(values["equations"]), len(values["terms"])
            summary = cls(
                **{name: _strings(values[name]) for name in _TEXT},
                method=str(values["method"]),
                estimate=_array(arrays, "estimate", *shape),
                aliased=[range(shape[1])[place] for place in values["aliased"]],
                statistics=_statistics(values["statistics"]),
                covariance=_covariance(values, arrays) if "errors" in values else None,
                penalty=values["penalty"] and dict(values["penalty"]),
                title=str(values["title"]),
                level=values["level"],
                profile=_array(arrays, "profile", 2, *shape) if "profile" in arrays else None,
                steps=dict(values["steps"]),
            )
            repr(summary)  # Reads every part, so that damage shows now.
        except (KeyError, TypeError, IndexError, ValueError, OverflowError) as failure:
            raise ValueError(f"The saved summary is damaged: {failure!r}") from failure
        return summary


def _strings(values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise TypeError("expected a list of names")
    return values


def _array(arrays: Mapping[str, Any], name: str, *shape: int) -> Floats:
    if arrays[name].dtype != np.float64 or arrays[name].shape != shape:
        raise ValueError(f"{name} must be a float64 array of shape {shape}")
    return arrays[name]


def _statistics(values: Mapping[str, Any]) -> Statistics:
    known = {each.name: values[each.name] for each in dataclasses.fields(Statistics)}
    if not all(value is None or isinstance(value, int | float) for value in known.values()):
        raise TypeError("statistics must be numbers")
    known = {name: np.nan if value is None else value for name, value in known.items()}
    return Statistics(**known)


def _covariance(values: Mapping[str, Any], arrays: Mapping[str, Any]) -> Covariance:
    intercept = bool(values["intercept"])
    columns = len(values["terms"]) - intercept
    kept = np.setdiff1d(np.arange(columns), np.array(values["aliased"], int) - intercept)
    if not np.array_equal(kept, arrays["kept"]):
        raise ValueError("kept does not match the aliased terms")
    center, scale = (_array(arrays, name, columns) for name in ("center", "scale"))
    basis = Basis(center, scale, kept, intercept)
    size = len(values["equations"]) * basis.size
    root = _array(arrays, "root", size, min(size, arrays["root"].shape[-1]))
    return Covariance(basis, _array(arrays, "parameters", size), root, str(values["errors"]))
