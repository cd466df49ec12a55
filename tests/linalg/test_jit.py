import os
import subprocess
import sys

import numba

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


def test_other_libraries_compile_undisturbed(monkeypatch):
    notes = []
    monkeypatch.setattr(jit.progress, "note_compilation", lambda: notes.append(True))

    def without_module(x):
        return x + 1

    foreign = numba.njit(without_module)
    foreign.__module__ = None
    assert foreign(1) == 2
    assert not notes
