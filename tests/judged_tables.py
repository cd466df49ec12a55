"""A small table with a known signal, and the command line, for tests that judge models."""

import numpy as np
import polars as pl
import pytest
from references import EXAMPLES

from separatrix.cli import main

PENGUINS = EXAMPLES / "penguins.csv"


def table(seed=0, n=200):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n))
    y = np.where(2 * a + b + random.logistic(size=n) > 0.5, "yes", "no")
    return pl.DataFrame({"y": y, "a": a, "b": 50 * b, "part": random.integers(0, 4, n)})


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    printed = capsys.readouterr()
    assert stop.value.code == 0, printed.err
    return printed.out
