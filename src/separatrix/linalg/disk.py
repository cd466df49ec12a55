"""Blocks in files on this machine, of which only one for each thread is open at a time."""

import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from itertools import count
from pathlib import Path
from typing import Any

import joblib

from separatrix.errors import DataError
from separatrix.linalg import pool
from separatrix.linalg.spread import Home

_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_allowed() -> float:
    """In bytes: SEPARATRIX_MEMORY_MB, or the least that machine, container and ulimit allow."""
    if setting := os.environ.get("SEPARATRIX_MEMORY_MB"):
        if not setting.isdecimal():
            raise ValueError(f"SEPARATRIX_MEMORY_MB must be a whole number, not {setting!r}.")
        return int(setting) * 2.0**20
    if not hasattr(os, "sysconf"):  # Windows
        return 8 * 2.0**30
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in _LIMIT_FILES:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    return min(limit for limit in limits if limit > 0)


class Load(partial):
    """A handle that is called for its value."""


class Disk(Home):
    """What it keeps goes in a private temporary folder, which lasts as long as it does."""

    def __init__(self) -> None:
        self._numbers = count()

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="separatrix-", ignore_cleanup_errors=True)

    def store(self, value: Any) -> Load:
        path = Path(self._folder.name, str(next(self._numbers)))
        try:
            joblib.dump(value, path)
        except OSError as error:
            raise DataError(
                f"A table too large for memory is held in {path.parent.parent}, which failed: "
                f"{error.strerror}. Set TMPDIR to a folder on a disk with more room."
            ) from None
        handle = Load(joblib.load, path, mmap_mode="c")
        weakref.finalize(handle, path.unlink, missing_ok=True)
        return handle

    def later(self, load: Callable[[], Any]) -> Load:
        return Load(load)

    def reduce(self, job: Callable[..., Any], blocks: Sequence[tuple], join: Any) -> Any:
        joined: list[Any] = []
        for start, stop in pool.spans(len(blocks), 4 * pool.width()):
            joined = [reduce(join, joined + pool.run(partial(_do, job), blocks[start:stop]))]
        return joined[0]

    def keep(self, job: Callable[..., Any], blocks: Sequence[tuple]) -> list[Any]:
        self._folder  # noqa: B018  (made once, before the threads need it)
        return pool.run(lambda block: self.store(_do(job, block)), blocks)


def _do(job: Callable[..., Any], block: tuple) -> Any:
    return job(*(handle() if isinstance(handle, Load) else handle for handle in block))
