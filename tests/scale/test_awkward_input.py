"""Dask input as it comes from filters and hand-made partitions, and fits that are cut short."""

import os
import signal
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scale_data import customers, write_parts

import separatrix as sx

random = np.random.default_rng(0)
X = random.normal(size=(600, 3))
y = X[:, 0] > random.logistic(size=600)


def test_partitions_with_columns_in_another_order():
    frame = pd.DataFrame(X, columns=list("abc"))
    parts = [frame[:300], frame[300:][list("bca")]]
    lazy = dd.from_map(lambda number: parts[number], [0, 1], meta=frame[:0])
    ours, plain = (sx.LogisticRegression(tol=1e-16).fit(rows, y) for rows in (lazy, frame))
    assert_allclose(ours.coef_, plain.coef_, atol=1e-7)
    assert_allclose(plain.decision_function(lazy).compute(), plain.decision_function(frame))


def test_score_with_chunks_of_unknown_size():
    rows, labels = da.from_array(X, (200, 3)), da.from_array(y, 200)
    model, lazy, chosen = sx.LogisticRegression().fit(X, y), rows[:, 1] > 0, X[:, 1] > 0
    assert model.score(rows[lazy], labels[lazy]) == model.score(X[chosen], y[chosen])


@pytest.mark.parametrize(
    "model", [sx.LogisticRegression(), sx.LinearSVC(), sx.SVC(kernel="linear"), sx.SVC()]
)
def test_a_device_gathers_dask_input(model, monkeypatch):
    pytest.importorskip("torch")
    model.set_params(device="cpu:0")
    expected = model.fit(X, y).decision_function(X)
    rows = da.from_array(X, (200, 3))
    model.fit(rows, da.from_array(y, 250))
    assert_allclose(model.decision_function(rows).compute(), expected, atol=1e-6)
    monkeypatch.setenv("SEPARATRIX_MEMORY_MB", "0")
    with pytest.raises(sx.DataError, match="a device needs all the rows"):
        model.fit(rows, y)


STOPPED = """
import os, signal, time
from separatrix.cli import main
from separatrix.models import training

def stop(*arguments):
    print(len(os.listdir(os.environ["TMPDIR"])), flush=True)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(30)

training.train = stop
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="Windows ends a process without a signal")
def test_a_killed_command_leaves_no_temporary_files(tmp_path):
    folder, scratch = write_parts(customers(), tmp_path / "rows", "csv"), tmp_path / "scratch"
    scratch.mkdir()
    done = subprocess.run(
        [sys.executable, "-c", STOPPED, "fit", folder, "left ~ age"],
        env=os.environ | {"TMPDIR": str(scratch), "SEPARATRIX_MEMORY_MB": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout) == (128 + signal.SIGTERM, "1\n")
    assert not list(scratch.iterdir())
