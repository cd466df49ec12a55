"""Signs of life in long work: a bar when stderr is a terminal, and a note while compiling."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.7
# The outermost task owns the terminal: a search shows one bar, and its fits show none.
_terminal = threading.Lock()


@contextmanager
def bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield ``update(fraction_done, detail)``, which any thread may call."""
    is_terminal = getattr(sys.stderr, "isatty", lambda: False)()
    if not (is_terminal and _terminal.acquire(blocking=False)):
        yield lambda fraction, detail: None
        return

    started = time.monotonic()
    display: Progress | None = None
    drawing = threading.Lock()

    def update(fraction: float, detail: str) -> None:
        nonlocal display
        if time.monotonic() - started < _QUIET_SECONDS:
            return
        with drawing:
            display = display or _start_display(title)
            display.update(display.task_ids[0], completed=fraction, detail=detail)

    try:
        yield update
    finally:
        _terminal.release()
        if display is not None:
            display.stop()


@contextmanager
def gap_bar(title: str, tol: float) -> Iterator[Callable[[float], None]]:
    """Yield ``report(gap)``. The bar fills as the gap closes from 1 to `tol`, on a log scale."""
    smallest = 1.0
    with bar(title) as update:

        def report(gap: float) -> None:
            nonlocal smallest
            smallest = max(min(smallest, gap), tol)
            fraction = math.log(smallest) / math.log(min(tol, 0.5))
            update(fraction, f"gap {gap:.1e}, aiming for {tol:.0e}")

        yield report


@cache
def note_compilation() -> None:
    """Explain the wait, once in a process."""
    logging.getLogger("separatrix").warning(
        "Separatrix is compiling code for this machine. That takes a few seconds."
    )


def _start_display(title: str) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.add_task(title, total=1.0, detail="")
    display.start()
    return display
