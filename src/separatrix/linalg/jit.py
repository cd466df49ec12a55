"""The one way in which this package compiles a function."""

import gc
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

from separatrix import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, so that loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def compiled(function: Function) -> Function:
    """Compile to serial code that releases the GIL and is cached on disk."""
    return _compile(function, _nrt=True)  # Or it would follow a `lean` caller.


def lean(function: Function) -> Function:
    """`compiled`, for a function that neither allocates nor returns an array.

    Its arrays are not reference-counted, which costs two atomic instructions for each argument and
    each slice, and can outweigh the work in a function that is called once for each row.
    """
    return _compile(function, _nrt=False)


def _compile(function: Function, **options: Any) -> Function:
    # Numba notices edits only to the defining file. The cache is named after the qualified name,
    # so this suffix also retires it when a compiled helper in another file changes.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    options |= {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, no_cfunc_wrapper=True, **options)(function)
    except RuntimeError:  # No directory is writable.
        return numba.njit(**options)(function)


@cache
def _fingerprint(module_name: str) -> str:
    """Hash a module's source, and that of the modules whose compiled code it can call."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(module.__file__ or "").read_bytes())
    homes = {
        getattr(value, "__module__", None) or getattr(value, "__name__", "")
        for value in vars(module).values()
        if type(value).__module__.startswith("numba") or isinstance(value, type(sys))
    }
    for home in sorted({__name__, *homes} - {module_name} if module_name != __name__ else ()):
        if home.startswith("separatrix."):
            digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:8]


class _CompilationListener(event.Listener):
    """Says that we are compiling, and holds off garbage collection, which slows that."""

    #: The outermost function, if collection was on when it started. Numba's lock guards this.
    _holder: Any = None

    def on_start(self, started: event.Event) -> None:
        # Other libraries compile too, and some of their functions have no module.
        if str(getattr(started.data["dispatcher"], "__module__", "")).startswith("separatrix."):
            progress.note_compilation()
            if gc.isenabled():
                self._holder = started.data["dispatcher"]
                gc.disable()

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] is self._holder:
            self._holder = None
            gc.enable()


event.register("numba:compile", _CompilationListener())
