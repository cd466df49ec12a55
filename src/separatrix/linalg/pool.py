"""Threads, at one level only: serial compiled kernels on our own pool, with BLAS held to one.

Numba's threading layers are unsafe under fork or under concurrent callers, and idle BLAS threads
spin, so neither is used.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ThreadState(threading.local):
    #: Threads that work started from this thread may use; None means all.
    width: int | None = None
    #: One event for each `run` that this thread is working for, set when that run is abandoned.
    abandoned: tuple[threading.Event, ...] = ()


class _ProcessState:
    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="separatrix")
        self.lock = threading.Lock()
        self.blas_holders = 0
        #: How many threads each BLAS library had before the first holder came.
        self.blas_threads: list[int] = []


_thread = _ThreadState()
_process = _ProcessState()


def _after_fork() -> None:
    global _process
    if _process.blas_holders:
        _set_blas_threads(_process.blas_threads)
    _process = _ProcessState()
    _machine_cores.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _machine_cores() -> int:
    return joblib.cpu_count()  # Honours CPU affinity and container quotas.


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _set_blas_threads(counts: list[int]) -> None:
    for blas, count in zip(_blas().lib_controllers, counts, strict=True):
        blas.set_num_threads(count)
        # From 3.8, threadpoolctl ignores all threads but the one that set a limit, until that one
        # lets go. Here the last holder to leave lifts the limit, and it may be any thread.
        if hasattr(blas, "clear_controlling_thread"):
            blas.clear_controlling_thread()


def width() -> int:
    """How many threads the caller may use."""
    if _thread.width is not None:
        return _thread.width
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_machine_cores(), int(requested) or 1) if requested.isdigit() else _machine_cores()


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Hold BLAS to one thread and `run` to `n_jobs`, which counts as in scikit-learn."""
    process, outer = _process, _thread.width
    _thread.width = most = width()  # So that the environment is read once for a job.
    if n_jobs is not None:
        _thread.width = min(most, n_jobs) if n_jobs > 0 else max(1, most + 1 + n_jobs)
    with process.lock:
        if not process.blas_holders:
            process.blas_threads = [blas.num_threads for blas in _blas().lib_controllers]
            _set_blas_threads([1] * len(process.blas_threads))
        process.blas_holders += 1
    try:
        yield
    finally:
        _thread.width = outer
        with process.lock:
            process.blas_holders -= 1
            if not process.blas_holders:
                _set_blas_threads(process.blas_threads)


def checkpoint() -> None:
    """Stop a worker whose caller has failed or was interrupted. `run` calls this itself."""
    for event in _thread.abandoned:
        if event.is_set():
            raise CancelledError


def run(task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return ``[task(item) for item in items]``, computed on the pool.

    The caller works too, so it sees Ctrl-C between items. A `run` inside a task is serial.
    """
    queue = list(items)
    helpers = min(width(), len(queue)) - 1 if len(queue) > 1 else 0
    if not helpers:
        done = []
        for item in queue:
            checkpoint()
            done.append(task(item))
        return done

    results: list[Any] = [None] * len(queue)
    unclaimed = iter(range(len(queue)))
    abandoned = threading.Event()
    chain = (*_thread.abandoned, abandoned)
    failures: list[BaseException] = []

    def drain() -> None:
        outer = _thread.width, _thread.abandoned
        _thread.width, _thread.abandoned = 1, chain
        try:
            for index in unclaimed:
                checkpoint()
                results[index] = task(queue[index])
        except BaseException as failure:
            failures.append(failure)
            abandoned.set()
        finally:
            _thread.width, _thread.abandoned = outer

    futures = [_process.executor.submit(drain) for _ in range(helpers)]
    try:
        drain()
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException:
        abandoned.set()
        wait([future for future in futures if not future.cancel()])
        raise
    if failures:
        raise failures[0]
    return results


def spans(length: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(length)`` into nearly equal ``(start, stop)`` pieces of at most `size`.

    The cuts do not depend on the number of threads, so neither do sums over them.
    """
    if length <= max(1, size):
        return [(0, length)]
    count = -(-length // max(1, size))
    return list(pairwise(length * piece // count for piece in range(count + 1)))
