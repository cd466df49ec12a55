"""What a workload is: data, our job, the peers' jobs, and the accuracy that all must reach.

A family is a module in ``workloads/``, named in its ``__init__.py``::

    WORKLOADS = [
        Workload(
            "Logistic fit", "spambase", real("spambase"),
            ours=fit("separatrix.LogisticRegression", C=1),
            peers=[fit("sklearn.linear_model.LogisticRegression", C=1).tried_as(
                "scikit-learn, L-BFGS", tolerances=(1e-3, 1e-4), threads=(None, 1))],
            accuracy=Objective(penalised_loss, within=1e-6),
        ),
    ]

Any other job is ``Contender("name", lambda data, tol: ..., imports=("module",))``.
Importing a family must compute nothing, since every job is forked from the importing process.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmarks.data import Data, Source


@dataclass(frozen=True)
class Contender:
    """One library's way to do the job, and the settings to search. List likely winners first."""

    name: str
    #: The timed part: ``job(data, tol)``, where tol is None for the library's default.
    job: Callable[[Any, float | None], Any]
    #: Untimed work, such as the fit before a prediction. The job gets its result in place of data.
    prepare: Callable[[Data], Any] | None = None
    #: Modules, or names in them, to load once for all runs. A peer that lacks one is left out.
    imports: tuple[str, ...] = ()
    #: From loose to tight.
    tolerances: Sequence[float | None] = (None,)
    dtypes: Sequence[str] = ("float64",)
    #: Of "given", "dense", "fortran", "csr" and "csc".
    storages: Sequence[str] = ("given",)
    #: Limits on BLAS and OpenMP threads; None is every core.
    threads: Sequence[int | None] = (None,)
    #: False keeps a slow peer out of the search. See `Workload.reference`.
    may_win: bool = True

    def tried_as(self, name: str, **settings: Any) -> "Contender":
        return replace(self, name=name, **settings)

    def setups(self) -> list["Setup"]:
        return [Setup(self, *each) for each in product(self.storages, self.dtypes, self.threads)]


@dataclass(frozen=True)
class Setup:
    contender: Contender
    storage: str
    dtype: str
    threads: int | None

    @property
    def label(self) -> str:
        parts = [
            self.contender.name,
            self.dtype != "float64" and self.dtype,
            self.storage != "given" and self.storage,
            self.threads and f"{self.threads} thread" + "s" * (self.threads > 1),
        ]
        return ", ".join(part for part in parts if isinstance(part, str))


def fit(estimator: str, /, **parameters: Any) -> Contender:
    """Time ``estimator(**parameters).fit(X, y)``, for a class given by its dotted name."""

    def job(data: Data, tol: float | None) -> Any:
        tolerance = {} if tol is None else {"tol": tol}
        return resolve_name(estimator)(**parameters | tolerance).fit(data.X, data.y)

    return Contender(estimator.partition(".")[0], job, imports=(estimator,))


def call(method: str, fitting: Contender) -> Contender:
    """Time a fitted model's `method` on the new rows. The result is ``(model, output)``."""
    return replace(
        fitting,
        prepare=lambda data: (fitting.job(data, None), data.new),
        job=lambda ready, tol: (ready[0], getattr(ready[0], method)(ready[1])),
    )


@dataclass(frozen=True)
class Error:
    """``measure(data, result)`` is the error itself. It is always given the float64 data."""

    measure: Callable[[Data, Any], Any]
    within: float

    def error(self, value: Any, standard: Any) -> float:
        return float(value)

    def standard(self, value: Any, standard: Any) -> Any:
        """What to judge by, now that `value` has been seen. Our own value is seen first."""
        return None


class Objective(Error):
    """``measure`` is an objective to minimise, judged relative to the best known."""

    def error(self, value: Any, standard: Any) -> float:
        best = self.standard(value, standard)
        return float((value - best) / abs(best))

    def standard(self, value: Any, standard: Any) -> Any:
        return float(value if standard is None else np.fmin(value, standard))


class Agreement(Error):
    """``measure`` gives numbers in which a peer must match us: absolutely, or relatively over 1.

    A workload in which peers finish and none agrees has failed.
    """

    def error(self, value: Any, standard: Any) -> float:
        ours = self.standard(value, standard)
        return float(np.max(np.abs(np.asarray(value, float) - ours) / np.maximum(np.abs(ours), 1)))

    def standard(self, value: Any, standard: Any) -> Any:
        return np.asarray(value, float) if standard is None else standard


@dataclass(frozen=True)
class Workload:
    #: The heading under which workloads share a geometric mean.
    family: str
    name: str
    data: Source
    ours: Contender
    peers: Sequence[Contender]
    accuracy: Error
    #: For an `Objective`: a search also runs ours once at this tolerance, to find the best value.
    tight: float | None = None
    warm_up: Callable[[Data], Data] = Data.head
    #: False where the other side is no rival, such as our own plain fit beside a calibrated one.
    rivals: bool = True
    #: The name of a peer that people know, whose time ``--references`` records even if it loses.
    reference: str | None = None
    #: ``floor(data, our result)`` gives the least "seconds" that the machine needs, and any counts.
    floor: Callable[[Data, Any], dict[str, float] | None] | None = None

    def given_as(self, dtype: str = "float64", storage: str = "given") -> "Workload":
        """Hand us the rows in another form. Peers still choose theirs, and see the same values."""

        def rounded(folder: Path | None) -> Data:
            return self.data(folder).stored_as(dtype, "given").stored_as("float64", "given")

        ours = replace(self.ours, dtypes=(dtype,), storages=(storage,))
        return replace(self, data=rounded, ours=ours)

    @property
    def key(self) -> str:
        return f"{self.family}: {self.name}"
