"""The unit of all cross-validation: one fold and one setting of the other parameters, walking C.

A `Path` is picklable and `walk` is a plain function of it, so paths can run anywhere. `run` is the
one place that hands them out.
"""

import itertools
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from separatrix import progress
from separatrix.estimators import logistic_path
from separatrix.estimators.logistic import CERTAIN_SCORE
from separatrix.linalg import cluster, pool
from separatrix.linalg.arrays import Floats
from separatrix.selection.folds import Fold, HeldOut, Split
from separatrix.selection.predictions import Predictions

if TYPE_CHECKING:
    from separatrix.linalg.kernel_store import KernelStore

Candidate = Mapping[str, Any]
MOST_CANDIDATES = 100_000
#: Fits this small are mostly Python, so threads would only wait for each other.
_FEW_ROWS, _FEW_COLUMNS = 200, 30


@dataclass(frozen=True)
class Path:
    fold: Fold
    #: Unfitted, with every parameter set but the one that is walked.
    estimator: Any
    #: The values of C (or of a slack budget), from the simplest model on.
    costs: tuple[float, ...]
    #: What to keep of each fit: a function of its held-out predictions or, if `needs_estimator`,
    #: of the fitted estimator and the `Split`.
    judge: Callable[..., Any]
    needs_estimator: bool = False


@dataclass(frozen=True)
class Step:
    """How one cost did on one fold."""

    verdict: Any = None
    failure: Exception | None = None
    fit_seconds: float = 0.0
    score_seconds: float = 0.0


def walked_parameter(estimator: Any) -> str:
    return "budget" if hasattr(estimator, "budget") else "C"


def with_parameters(estimator: Any, parameters: Candidate) -> Any:
    """An unfitted copy. Our estimators never change a parameter, so none needs copying."""
    return type(estimator)(**estimator.get_params(deep=False) | dict(parameters))


def try_candidates(
    estimator: Any,
    candidates: Sequence[Candidate],
    folds: Sequence[Fold],
    judge: Callable[..., Any],
    *,
    needs_estimator: bool = False,
    title: str = "Cross-validating",
) -> list[list[Step]]:
    """Each candidate's step on each fold. Those that differ only in C share a path."""
    name = walked_parameter(estimator)
    families: dict[Any, list[tuple[float, int]]] = {}
    for index, candidate in enumerate(candidates):
        others = tuple((k, _identity(v)) for k, v in sorted(candidate.items()) if k != name)
        families.setdefault(others, []).append(
            (candidate.get(name, getattr(estimator, name)), index)
        )

    paths, owners = [], []
    for family in families.values():
        costs, indices = zip(*sorted(family, reverse=name == "budget"), strict=True)
        template = with_parameters(estimator, candidates[indices[0]])
        paths += [Path(fold, template, costs, judge, needs_estimator) for fold in folds]
        owners += [indices] * len(folds)
    table: list[list[Step]] = [[] for _ in candidates]
    for indices, steps in zip(owners, run(paths, title), strict=True):
        for index, step in zip(indices, steps, strict=True):
            table[index].append(step)
    return table


def _identity(value: Any) -> Any:
    return value if isinstance(value, str | float | int | None) else id(value)


def run(paths: Sequence[Path], title: str) -> list[list[Step]]:
    """Walk every path, on a Dask cluster if there is one, or else on the caller's threads."""
    total, finished = sum(len(path.costs) for path in paths), itertools.count(1)
    # A user's own kernel function may not expect company.
    is_serial = any(callable(getattr(path.estimator, "kernel", None)) for path in paths)
    with pool.threads(1 if is_serial else None), progress.bar(title) as show:

        def counted(steps: Iterable[Step]) -> list[Step]:
            seen = []
            for step in steps:
                seen.append(step)
                done = next(finished)
                show(done / total, f"{done:,} of {total:,} fits")
            return seen

        if cluster.client() is not None:
            return cluster.run(_walked, paths, on_done=counted)
        n_rows, n_columns = paths[0].fold.shape
        if n_rows <= _FEW_ROWS and n_columns <= _FEW_COLUMNS:
            store = _store_for(paths[0], 1)
            return [counted(walk(path, store)) for path in paths]
        store = _store_for(paths[0], min(pool.width(), len(paths)))
        return pool.run(lambda path: counted(walk(path, store)), paths)


def _walked(path: Path) -> list[Step]:
    return list(walk(path))


def _store_for(path: Path, workers: int) -> "KernelStore":
    from separatrix.linalg.kernel_store import KernelStore

    return KernelStore(int(getattr(path.estimator, "cache_size", 0) * 2**20), workers)


def walk(path: Path, store: "KernelStore | None" = None) -> Iterator[Step]:
    """Fit each cost from the last one's solution. Paths in one process may share a `store`."""
    from separatrix.estimators import svm_path  # A plain logistic fit never loads the SVMs.

    started, store = time.perf_counter(), store or _store_for(path, 1)
    parameters: dict[str, Any] = {"warm_start": svm_path.is_convex(path.estimator)}
    if hasattr(path.estimator, "cache_size"):
        parameters["cache_size"] = path.estimator.cache_size / store.workers
    split = path.fold.load(with_parameters(path.estimator, parameters))
    with closing(_shortcut(path, split, store)) as known:
        for cost, scores in zip(path.costs, known, strict=False):
            pool.checkpoint()
            try:
                yield _step(path, split, cost, scores, started)
            except ValueError as failure:
                yield Step(failure=failure.with_traceback(None))
            started = time.perf_counter()


def _step(path: Path, split: Split, cost: float, scores: Floats | None, started: float) -> Step:
    estimator = split.estimator
    if scores is None:
        setattr(estimator, walked_parameter(estimator), cost)
        estimator.fit(split.X, **split.arguments)
    fitted = time.perf_counter()
    if path.needs_estimator:
        verdict = path.judge(estimator, split)
    else:
        scores = held_out_scores(estimator, split.held_out) if scores is None else scores
        verdict = path.judge(predictions(estimator, scores, split.held_out))
    return Step(verdict, None, fitted - started, time.perf_counter() - fitted)


def _shortcut(
    path: Path, split: Split, store: "KernelStore"
) -> Generator[Floats | None, None, None]:
    """Held-out scores for each cost without a whole fit, or None where it takes one."""
    from separatrix.estimators import svm_path

    fold = split.estimator, path.costs, split.X, split.arguments, split.held_out.X
    with suppress(ValueError):  # Whole fits take over, and say for each cost what is wrong.
        if not path.needs_estimator and svm_path.suits(split.estimator):
            yield from svm_path.held_out_scores(*fold, split.origin, store)
        elif not path.needs_estimator and logistic_path.suits(split.estimator):
            yield from logistic_path.held_out_scores(*fold, split.held_out.offset)
    while True:
        yield None


def held_out_scores(estimator: Any, held_out: HeldOut) -> Floats:
    offset = {} if held_out.offset is None else {"offset": held_out.offset}
    if getattr(estimator, "decision_function_shape", "ovr") != "ovr":
        estimator.decision_function_shape = "ovr"
    return estimator.decision_function(held_out.X, **offset)


def predictions(estimator: Any, scores: Floats, held_out: HeldOut) -> Predictions:
    """A class that the fold's training rows lacked gets no chance."""
    n_classes, are_log_odds = len(held_out.classes), hasattr(estimator, "predict_proba")
    if len(estimator.classes_) < n_classes:
        known = scores if scores.ndim == 2 else scores[:, None] * (-0.5, 0.5)
        scores = np.full((len(known), n_classes), min(known.min(), 0) - CERTAIN_SCORE)
        scores[:, np.searchsorted(held_out.classes, estimator.classes_)] = known
    if scores.ndim == 2:
        predicted = scores.argmax(axis=1)
    elif hasattr(estimator, "threshold"):
        predicted = (special.expit(scores) >= estimator.threshold).astype(np.intp)
    else:
        predicted = (scores > 0).astype(np.intp)
    weight = np.ones(len(scores)) if held_out.weight is None else held_out.weight
    return Predictions(held_out.observed, predicted, scores, are_log_odds, weight, held_out.rows)


def values(table: Sequence[Sequence[Step]], key: Any = None) -> Floats:
    """The verdicts, or their entries at `key`, as candidates by folds. A failure is NaN."""
    return np.array(
        [
            [math.nan if s.failure else s.verdict if key is None else s.verdict[key] for s in steps]
            for steps in table
        ],
        dtype=np.float64,
    )


def first_failure(table: Sequence[Sequence[Step]]) -> Exception | None:
    return next((step.failure for steps in table for step in steps if step.failure), None)
