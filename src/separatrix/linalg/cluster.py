"""Blocks and tasks under Dask: on the current client's workers, or else on Dask's own threads.

Dask is imported only by those who already hold one of its objects, or who name a scheduler.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from operator import call
from typing import Any
from uuid import uuid4

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg import pool
from separatrix.linalg.memory import memory_allowed
from separatrix.linalg.spread import Home, Spread, total
from separatrix.linalg.spread_matrix import stacked

#: How many results one task joins.
_FAN_IN = 16
_is_named = ContextVar("is_named", default=False)


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def client() -> Any:
    """The current client, or None. A task that is already on a worker has none."""
    distributed = sys.modules.get("distributed")
    if distributed is None or hasattr(distributed.worker.thread_state, "execution_state"):
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def was_named() -> bool:
    """Whether this work was given a scheduler, and did not just happen to find a client."""
    return _is_named.get()


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Use the scheduler at this address, if there is one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("A scheduler needs Dask: pip install 'separatrix[dask]'") from None
    try:
        connection = Client(address, timeout=5)
    except (OSError, ValueError):
        raise ValueError(
            f"No Dask scheduler answers at {address!r}. Start one with `dask scheduler`, and give "
            "the address that it prints, such as tcp://HOST:8786."
        ) from None
    with connection:
        try:
            connection.wait_for_workers(1, timeout=30)
        except TimeoutError:
            raise ValueError(
                f"The scheduler has no workers. Start some with `dask worker {address}`."
            ) from None
        token = _is_named.set(True)
        try:
            yield
        finally:
            _is_named.reset(token)


class Cluster(Home):
    """Handles are Dask's delayed values, whose history lets it rebuild those that it loses."""

    def reduce(self, job: Callable[..., Any], blocks: Sequence[tuple], join: Any) -> Any:
        import dask

        level, merge = self._tasks(job, blocks), dask.delayed(_Merge(join), name=_name("join"))
        while len(level) > 1:
            level = [merge(*level[slice(*span)]) for span in pool.spans(len(level), _FAN_IN)]
        return level[0].compute(optimize_graph=client() is None)

    def store(self, value: Any) -> Any:
        import dask

        return dask.delayed(client().scatter([value], hash=False)[0])

    def later(self, load: Callable[[], Any]) -> Any:
        return held([task(load)()])[0]

    def keep(self, job: Callable[..., Any], blocks: Sequence[tuple]) -> list[Any]:
        return held(self._tasks(job, blocks))

    def _tasks(self, job: Callable[..., Any], blocks: Sequence[tuple]) -> list[Any]:
        delayed = task(job)
        return [delayed(*block) for block in blocks]


def run(
    function: Callable[[Any], Any], items: Sequence[Any], on_done: Callable[[Any], Any]
) -> list[Any]:
    """``[function(item) for item in items]``, on the workers. What items share is sent once."""
    from distributed import as_completed

    connection = client()
    [work] = connection.scatter([_Alone(partial(_at, function, items))], broadcast=True, hash=False)
    futures = connection.map(call, [work] * len(items), range(len(items)), pure=False)
    try:
        for future in as_completed(futures, loop=connection.loop):
            on_done(future.result())
        return connection.gather(futures)
    finally:
        connection.cancel(futures)


def _at(function: Callable[[Any], Any], items: Sequence[Any], index: int) -> Any:
    return function(items[index])


def task(job: Callable[..., Any]) -> Any:
    """A delayed function. The job is sent to each worker once, however many blocks it has."""
    import dask

    return dask.delayed(_Alone(job), name=_name("block"))


def gathered(X: Any) -> Any:
    """All of a Dask array or frame, for a fit that cannot work in blocks."""
    is_frame = hasattr(X, "columns")
    blocks = X.to_delayed() if is_frame else X.rechunk({1: -1}).to_delayed().ravel()
    size = total(_bytes_in, Spread.of(Cluster(), list(blocks)))
    _require_room(size)
    return X.compute() if is_frame else stacked(list(map(from_pydata, computed(blocks))))


def computed(values: Sequence[Any]) -> tuple[Any, ...]:
    import dask

    return dask.compute(*values)


def _require_room(size: float) -> None:
    """A fit in memory holds its rows, and a working copy or two."""
    workers = {} if (found := client()) is None else found.scheduler_info(n_workers=-1)["workers"]
    limits = [worker["memory_limit"] for worker in workers.values() if worker["memory_limit"]]
    room = min([memory_allowed(), *limits])
    if 3 * size > room:
        raise DataError(
            "A kernel SVM, a search or a device needs all the rows in one process. X takes "
            f"{size / 2**20:,.0f} MB, which is over a third of the {room / 2**20:,.0f} MB that one "
            "has. Fit a sample of the rows, or a LinearSVC or LogisticRegression, which work on "
            "blocks of any number of rows if they are given no device."
        )


def from_pydata(block: Any) -> Any:
    """A block of the `sparse` package as SciPy's, and any other as it is."""
    return block.to_scipy_sparse() if hasattr(block, "to_scipy_sparse") else block


def _bytes_in(block: Any) -> int:
    from dask.sizeof import sizeof

    return block.nbytes if isinstance(block, np.ndarray) else sizeof(from_pydata(block))


def held(values: list[Any]) -> list[Any]:
    """Workers hold these, and spill what does not fit. With no cluster they are read afresh."""
    return values if (found := client()) is None else found.persist(values)


def _name(kind: str) -> str:
    return f"separatrix-{kind}-{uuid4().hex}"


class _Alone:
    """Dask already runs a task on each core, so a task keeps to one thread."""

    def __init__(self, job: Callable[..., Any]) -> None:
        self._job = job

    def __call__(self, *arguments: Any) -> Any:
        with pool.threads(1):
            return self._job(*arguments)


class _Merge:
    def __init__(self, join: Callable[[Any, Any], Any]) -> None:
        self._join = join

    def __call__(self, *results: Any) -> Any:
        return reduce(self._join, results)
