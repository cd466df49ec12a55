"""Time one set-up in a forked child, which an alarm ends as soon as it is too slow to matter.

The parent only imports. It starts no library's threads, so forking it is safe and costs no imports.
"""

import ctypes
import multiprocessing
import pickle
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

from numba.core.event import install_recorder
from threadpoolctl import threadpool_limits

from benchmarks.data import Data
from benchmarks.workload import Setup, Workload

#: A short job is repeated until this many seconds are spent, and its best time counts.
REPEAT_FOR = 0.4
MOST_REPEATS = 200
#: A job under this many seconds runs at least twice, so that the slower side has a second try too.
TWICE_UNDER = 10.0
#: Seconds allowed for loading, warming up, preparing or checking.
UNTIMED_LIMIT = 300.0


@dataclass(frozen=True)
class Run:
    tol: float | None
    seconds: float
    #: The peak of resident memory above that at the start. Known on Linux only.
    megabytes: float | None = None
    value: Any = None
    floor: dict[str, float] | None = None


class TooSlowError(Exception):
    """The child was ended by its alarm."""


def in_child(produce: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    """Yield what `produce` yields in a child process, then raise whatever ended it early."""

    def child() -> None:
        signal.setitimer(signal.ITIMER_REAL, UNTIMED_LIMIT)
        try:
            for item in produce():
                pickle.dump(item, channel, protocol=5)
                channel.flush()
        except Exception as failure:
            pickle.dump(failure, channel)
            channel.flush()

    with tempfile.TemporaryFile() as channel:
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        channel.seek(0)
        while channel.peek(1):
            item = pickle.load(channel)
            if isinstance(item, Exception):
                raise item
            yield item
    if process.exitcode == -signal.SIGALRM:
        raise TooSlowError
    if process.exitcode:
        raise ChildProcessError(f"ended with code {process.exitcode}")


def load(workload: Workload, folder: Path | None) -> Data:
    [data] = in_child(lambda: iter([workload.data(folder)]))
    return data


def runs(
    workload: Workload,
    data: Data,
    setup: Setup,
    tolerances: Sequence[float | None],
    standard: Any,
    limit: float,
    repeat_under: float = inf,
) -> Iterator[Run]:
    """Run at each tolerance until one is accurate, giving each run `limit` seconds.

    An accurate run is repeated if it took less than `repeat_under` seconds.
    """
    contender, accuracy = setup.contender, workload.accuracy

    def produce() -> Iterator[Run]:
        warnings.simplefilter("ignore")
        given = data.stored_as(setup.dtype, setup.storage)
        ready = contender.prepare(given) if contender.prepare else given
        with threadpool_limits(setup.threads) if setup.threads else nullcontext():
            small = ready if contender.prepare else workload.warm_up(given)
            with suppress(ValueError):  # A slice may lack a class.
                warming = _once(contender.job, small, tolerances[0], UNTIMED_LIMIT)[0]
            for tol in tolerances:
                with install_recorder("numba:compiler_lock") as compilations:
                    run, result = _weighed(contender.job, ready, tol, limit)
                if compilations.buffer:  # The slice did not reach all the compiled code.
                    run, result = _weighed(contender.job, ready, tol, limit)
                value = accuracy.measure(data, result)
                accurate = accuracy.error(value, standard) <= accuracy.within
                # A warm-up that did the whole job counts as one of its runs.
                made = [run, warming] if small is ready and tol == tolerances[0] else [run]
                wanted = max(1 + (run.seconds < TWICE_UNDER), 1 + REPEAT_FOR // run.seconds)
                repeat = accurate and run.seconds < repeat_under
                while repeat and len(made) < min(wanted, MOST_REPEATS):
                    made.append(_once(contender.job, ready, tol, UNTIMED_LIMIT)[0])
                floored = repeat and contender is workload.ours and workload.floor
                floor = workload.floor(given, result) if floored else None
                del result
                yield Run(tol, min(each.seconds for each in made), run.megabytes, value, floor)
                if accurate:
                    return

    return in_child(produce)


def _once(job: Callable[..., Any], ready: Any, tol: float | None, limit: float) -> tuple[Run, Any]:
    signal.setitimer(signal.ITIMER_REAL, limit)
    start = time.perf_counter()
    result = job(ready, tol)
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, UNTIMED_LIMIT)
    return Run(tol, seconds), result


def _weighed(*arguments: Any) -> tuple[Run, Any]:
    """As `_once`, with the memory."""
    try:
        ctypes.CDLL(None).malloc_trim(
            0
        )  # Or the job could reuse freed pages and seem to need none.
        Path("/proc/self/clear_refs").write_text("5")
    except (OSError, AttributeError):
        return _once(*arguments)
    before = _peak_megabytes()
    run, result = _once(*arguments)
    return replace(run, megabytes=max(_peak_megabytes() - before, 0)), result


def _peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
