import gc
import os
import subprocess
import sys

import numba
import pytest

from separatrix.linalg import jit

SMALL_JOB = """
import numpy as np
from separatrix.linalg.kernel_tiles import _aligned
print(len(_aligned(512, np.empty(0))))
"""


def run_job(prelude="", **environment):
    command = [sys.executable, "-c", prelude + SMALL_JOB]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.stdout == "512\n", done.stderr
    return done.stderr


def test_only_the_first_process_compiles_and_it_says_so(tmp_path):
    assert "compiling" in run_job(NUMBA_CACHE_DIR=str(tmp_path))
    assert run_job(NUMBA_CACHE_DIR=str(tmp_path)) == ""


def test_code_runs_where_no_cache_can_be_written():
    nowhere = "import numba.core.caching as c; c.CacheImpl._locator_classes = []"
    assert "compiling" in run_job(nowhere)


@pytest.mark.parametrize("is_on", [True, False])
def test_garbage_collection_is_left_as_it_was_even_by_a_failure(is_on):
    def halve(x):
        return x / 2

    halve.__module__ = jit.__name__
    halve = numba.njit(halve)
    (gc.enable if is_on else gc.disable)()
    try:
        assert (halve(3), gc.isenabled()) == (1.5, is_on)
        with pytest.raises(numba.TypingError):
            halve(None)
        assert gc.isenabled() == is_on
    finally:
        gc.enable()


def test_other_libraries_compile_undisturbed(monkeypatch):
    notes = []
    monkeypatch.setattr(jit.progress, "note_compilation", lambda: notes.append(True))

    def without_module(x):
        return x + 1

    foreign = numba.njit(without_module)
    foreign.__module__ = None
    assert foreign(1) == 2
    assert not notes
