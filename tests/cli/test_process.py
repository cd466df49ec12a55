"""What a command skips at start-up is never missed."""

import json
import os
import subprocess
import sys

import pytest
from references import EXAMPLES

import separatrix as sx

PENGUINS = EXAMPLES / "penguins.csv"


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | environment
    )


@pytest.mark.parametrize("model", ["logistic", "svm"])
def test_a_fit_in_its_own_process_is_the_same_and_imports_less(model):
    expected = getattr(sx, model)("sex ~ .", PENGUINS).to_dict()
    command = "-m", "separatrix", "fit", PENGUINS, "sex ~ .", "--model", model, "--json"
    result = python("-X", "importtime", *command)
    assert json.loads(result.stdout) == expected
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "sklearn.utils.validation" in imported
    assert not imported & {"pandas", "scipy.stats", "scipy.optimize", "numba.np.linalg"}


def test_code_compiles_after_other_code_has_come_from_the_cache(tmp_path):
    (tmp_path / "script.py").write_text("""
from separatrix.cli import process
process.import_libraries()
import numba, numpy as np
kept = numba.njit(cache=True)(lambda n: np.ones(n))
fresh = numba.njit(lambda x: np.sqrt(x).sum())
print(fresh(kept(3)), kept.stats.cache_hits.total())
""")
    runs = (python(tmp_path / "script.py", NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert [result.stdout for result in runs] == ["3.0 0\n", "3.0 1\n"]
