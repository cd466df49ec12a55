"""Start-up and exit, which are most of a small job's time.

These are liberties that a program may take with its own process, and a library may not.
"""

import atexit
import gc
import os
import signal
import sys
from typing import Any

from separatrix.cli import startup

_NEWEST_NUMBA_TRIED = (0, 68)


def adopt() -> None:
    """Set up a process that will run one command, and end."""
    # Imports make a million lasting objects, and searching them for garbage finds none.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Fits use their own threads. OpenBLAS's would only spin while the imports go on.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # An orderly exit removes temporary files, which may be as large as the table.
    for name in {"SIGTERM", "SIGHUP"}.intersection(dir(signal)):
        if signal.getsignal(stop := getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))


def import_libraries() -> None:
    """Import the large ones without the parts that a command is unlikely to reach."""
    startup.import_scikit_learn()
    if "numba" not in sys.modules:
        _import_numba()


def _import_numba() -> None:
    """Before it loads cached code, Numba sets up its whole compiler. The runtime is enough.

    Whatever is not in the cache is compiled as usual, since compiling does its own setting up.
    Numba has no public way to ask for this, so a release that has not been tried is left alone.
    """
    import numba

    if numba.version_info.short > _NEWEST_NUMBA_TRIED:
        return
    from numba.core.caching import Cache
    from numba.core.runtime import rtsys

    load = Cache.load_overload

    def load_with_runtime_only(cache: Any, signature: Any, context: Any) -> Any:
        context.refresh = lambda: rtsys.initialize(context)
        try:
            return load(cache, signature, context)
        finally:
            del context.refresh

    Cache.load_overload = load_with_runtime_only
