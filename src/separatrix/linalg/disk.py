"""Blocks in files on this machine, of which only one for each thread is open at a time."""

import tempfile
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from itertools import count
from pathlib import Path
from typing import Any

import joblib

from separatrix.errors import DataError
from separatrix.linalg import pool
from separatrix.linalg.spread import Home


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
