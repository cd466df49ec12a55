"""Time one set-up in a forked child, which an alarm ends as soon as it is too slow to matter.

The parent only imports. It starts no library's threads, so forking it is safe and costs no imports.
"""

import multiprocessing
import pickle
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numba.core.event import install_recorder
from threadpoolctl import threadpool_limits

from benchmarks.data import Data
from benchmarks.workload import Setup, Workload

#: A short job is repeated until this many seconds are spent, and its best time counts.
REPEAT_FOR = 0.6
MOST_REPEATS = 200
#: Seconds allowed for loading, warming up, preparing or checking.
UNTIMED_LIMIT = 300.0


@dataclass(frozen=True)
class Run:
    tol: float | None
    seconds: float
    #: The peak of resident memory above that at the start. Known on Linux only.
    megabytes: float | None
    value: Any = None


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
    repeat: bool = True,
) -> Iterator[Run]:
    """Run at each tolerance until one is accurate, giving each run `limit` seconds."""
    contender, accuracy = setup.contender, workload.accuracy

    def produce() -> Iterator[Run]:
        warnings.simplefilter("ignore")
        given = data.stored_as(setup.dtype, setup.storage)
        ready = contender.prepare(given) if contender.prepare else given
        with threadpool_limits(setup.threads) if setup.threads else nullcontext():
            small = ready if contender.prepare else workload.warm_up(given)
            with suppress(ValueError):  # A slice may lack a class.
                contender.job(small, tolerances[0])
            for tol in tolerances:
                with install_recorder("numba:compiler_lock") as compilations:
                    run, result = _once(contender.job, ready, tol, limit)
                if compilations.buffer:  # The slice did not reach all the compiled code.
                    run, result = _once(contender.job, ready, tol, limit)
                value = accuracy.measure(data, result)
                del result
                accurate = accuracy.error(value, standard) <= accuracy.within
                repeats = min(MOST_REPEATS, int(REPEAT_FOR / run.seconds)) * (accurate and repeat)
                again = [_once(contender.job, ready, tol, UNTIMED_LIMIT)[0] for _ in range(repeats)]
                yield replace(run, seconds=min(r.seconds for r in [run, *again]), value=value)
                if accurate:
                    return

    return in_child(produce)


def _once(job: Callable[..., Any], ready: Any, tol: float | None, limit: float) -> tuple[Run, Any]:
    before = _peak_megabytes(reset=True)
    signal.setitimer(signal.ITIMER_REAL, limit)
    start = time.perf_counter()
    result = job(ready, tol)
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, UNTIMED_LIMIT)
    after = _peak_megabytes()
    return Run(tol, seconds, None if before is None or after is None else after - before), result


def _peak_megabytes(reset: bool = False) -> float | None:
    try:
        if reset:
            Path("/proc/self/clear_refs").write_text("5")
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return None
