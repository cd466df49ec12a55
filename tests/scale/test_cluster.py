"""Fits on a real scheduler with two worker processes."""

import json
import os
import signal
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import get_task_stream
from numpy.testing import assert_allclose
from scale_data import customers, write_parts
from scipy import sparse

import separatrix as sx
from separatrix.cli import fit
from separatrix.linalg.cluster import Cluster, connected
from separatrix.tables import digest


def simulated(rows=60_000, columns=20):
    random = da.random.default_rng(0)
    X = random.normal(size=(rows, columns), chunks=(rows // 6, columns))
    return X, X @ np.linspace(-1, 1, columns) > random.logistic(size=rows, chunks=rows // 6)


def workers_of(stream):
    return {task["worker"] for task in stream.data}


@pytest.fixture
def rounds(monkeypatch):
    """A list of what to do before each round, which also counts them."""
    reduce, done, actions = Cluster.reduce, [], {}

    def counted(self, *arguments):
        done.append(actions.get(len(done), lambda: None)())
        return reduce(self, *arguments)

    monkeypatch.setattr(Cluster, "reduce", counted)
    return done, actions


@pytest.mark.parametrize("options", [{}, {"C": 0.001, "l1_ratio": 1}, {"C": np.inf}])
def test_same_coefficients_in_few_rounds(client, rounds, options):
    X, y = simulated()
    with get_task_stream() as stream:
        ours = sx.LogisticRegression(**options).fit(X, y)
    assert len(workers_of(stream)) == 2
    assert len(rounds[0]) <= 15
    plain = sx.LogisticRegression(tol=1e-14, **options).fit(X.compute(), y.compute())
    assert_allclose(ours.coef_, plain.coef_, atol=2e-5)


def test_sparse_blocks_and_the_linear_svm(client):
    X, y = simulated(6000, 10)
    X = (X * (abs(X) > 1)).map_blocks(sparse.csr_array)
    ours = sx.LinearSVC().fit(X, y)
    plain = sx.LinearSVC(tol=1e-10).fit(X.compute(), y.compute())
    assert_allclose(ours.coef_, plain.coef_, atol=1e-5)
    assert (ours.predict(X).compute() == plain.predict(X.compute())).mean() > 0.999


def test_a_dask_frame(client):
    frame, formula = customers().to_pandas(), "left ~ age + spend + plan + town"
    ours, plain = sx.logistic(formula, dd.from_pandas(frame, 4)), sx.logistic(formula, frame)
    assert_allclose(ours.summary().coefficients["z"], plain.summary().coefficients["z"], 1e-6)


def test_few_columns_of_a_dask_frame_from_parquet(client, tmp_path):
    X, y = simulated(6000, 12)
    frame = dd.from_dask_array(X, [f"x{j}" for j in range(12)])
    frame.assign(y=dd.from_dask_array(y)).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    assert len(frame[["y", "x0"]].to_delayed()) < frame.npartitions
    ours, plain = sx.logistic("y ~ x0", frame), sx.logistic("y ~ x0", frame.compute())
    assert_allclose(ours.summary().coefficients["z"], plain.summary().coefficients["z"], 1e-6)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_the_command_line(cluster, rounds, tmp_path, form):
    folder = write_parts(customers(), tmp_path, form)
    command = [str(folder), "left ~ age + plan", "--json"]
    plain = json.loads(CliRunner().invoke(fit.run, command).stdout)
    assert not rounds[0]
    result = CliRunner().invoke(fit.run, [*command, "--scheduler", cluster.scheduler_address])
    assert rounds[0]
    assert json.loads(result.stdout)["deviance"] == pytest.approx(plain["deviance"], rel=1e-12)


def test_a_scheduler_without_dask_gives_the_install_command(cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with (
        pytest.raises(ValueError, match=r"separatrix\[dask\]"),
        connected(cluster.scheduler_address),
    ):
        pass


def test_searches_spread_their_paths(cluster):
    X, y = (part.compute() for part in simulated(300, 4))
    frame = customers().head(300).select("left", "age", "spend")

    def searches():
        search = sx.PathSearchCV(sx.SVC(), {"C": [0.1, 10], "gamma": [0.1, 1]}, cv=3).fit(X, y)
        found = sx.compare("left ~ .", frame, models=["logistic", "linear"], cv=2)
        return search.cv_results_["mean_test_score"].tolist(), found.winner

    plain = searches()
    with cluster.get_client() as client, get_task_stream(client) as stream:
        assert searches() == plain
    assert len(workers_of(stream)) == 2


def test_a_kernel_fit_too_large_for_a_worker(client):
    with pytest.raises(sx.DataError, match="over a third of the 2,048 MB"):
        sx.SVC().fit(da.ones((2_000_000, 50), chunks=(200_000, 50)), da.arange(2_000_000) % 2)


def test_a_worker_killed_in_the_middle_of_a_fit(client, rounds):
    X, y = simulated()
    whole = sx.LogisticRegression().fit(X, y)
    done, actions = rounds
    address, victim = next(iter(client.run(os.getpid).items()))

    def kill():
        assert client.has_what()[address]
        os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        return "killed"

    actions[2 * len(done) - 3] = kill
    again = sx.LogisticRegression().fit(X, y)
    assert "killed" in done[:-1]
    assert_allclose(again.coef_, whole.coef_, rtol=1e-12)
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


def test_fills_and_screening_on_the_cluster(client, monkeypatch):
    monkeypatch.setattr(digest, "_SAMPLE_CELLS", 0)
    frame = customers().to_pandas()
    formula, options = "left ~ . - age + poly(age, 2)", {"missing": "impute", "tol": 1e-18}
    ours = sx.logistic(formula, dd.from_pandas(frame, 3), **options)
    plain = sx.logistic(formula, frame, **options)
    assert ours.account.left_out == plain.account.left_out
    assert_allclose(ours.estimator.coef_, plain.estimator.coef_, rtol=1e-6, atol=1e-7)
