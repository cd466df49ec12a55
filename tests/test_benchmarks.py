"""The benchmark's own logic, with made-up times. Nothing is timed here."""

from dataclasses import replace

import numpy as np
import pytest

import separatrix as sx
from benchmarks import contest, report, results, timing
from benchmarks.data import Data, documents, simulated
from benchmarks.workload import Contender, Error, Workload
from benchmarks.workloads import discover, linear_svm

LADDER = (0.1, 0.01, 0.001)


def peer(name, seconds, error_at_loosest=1e-7, **settings):
    """Its job gives its time, and an error that falls with the square of the tolerance."""

    def job(data, tol):
        return seconds + (tol == LADDER[-1]), error_at_loosest * ((tol or 0) / LADDER[0]) ** 2

    return Contender(name, job, tolerances=LADDER, **settings)


def workload(*peers, **settings):
    return Workload("F", "w", None, peer("ours", 1), peers, Error(None, 1e-5), **settings)


@pytest.fixture
def timed(monkeypatch):
    """The peers that were run, with their tolerances."""
    calls = []

    def runs(workload, data, setup, tolerances, *limits):
        for tol in tolerances:
            seconds, error = setup.contender.job(data, tol)
            calls.extend([(setup.label, tol)] * (tol is not None))
            yield timing.Run(tol, seconds, value=error)
            if error <= workload.accuracy.within:
                return

    monkeypatch.setattr(timing, "runs", runs)
    return calls


def hold(workload, earlier=None, references=False):
    record = contest.hold(workload, Data(None), earlier or {}, 20, references)
    return record | {"hardware": results.hardware()}


def test_the_winner_is_the_fastest_accurate_peer_at_its_loosest_tolerance(timed):
    record = hold(workload(peer("wrong", 0.5, 1), peer("good", 3, 1e-4), peer("slow", 9)))
    assert (record["peer"]["setup"], record["peer"]["tol"], record["ratio"]) == ("good", 0.01, 3)


def test_a_second_run_times_the_winner_its_close_rival_and_new_peers(timed):
    peers = peer("first", 3), peer("close", 3.2), peer("slow", 9)
    earlier = hold(workload(*peers))
    timed.clear()
    record = hold(workload(*peers, peer("new", 2)), earlier)
    assert [name for name, _ in timed] == ["first", "close", "new"]
    assert record["ratio"] == 2


def test_a_reference_gets_its_loosest_tolerance_and_is_kept_only_on_its_machine(timed):
    job = workload(peer("fast", 2, 0.05), peer("LIBSVM", 30, 1e-4, may_win=False))
    job = replace(job, reference="LIBSVM")
    earlier = hold(job, references=True)
    assert [tol for name, tol in timed if name == "LIBSVM"] == [0.001, 0.01]
    assert earlier["references"]["LIBSVM"]["tol"] == 0.01
    timed.clear()
    assert report.over_libsvm(hold(job, earlier, references=True)) == 30
    assert [name for name, _ in timed] == ["fast"]
    assert hold(job, earlier | {"hardware": "another"})["references"] == {}


@pytest.mark.parametrize(
    ("ratios", "failed", "expected"),
    [
        ([4, 16], False, ["2", "8.00x", "4.00x", "yes"]),
        ([1, 64, None], False, ["2 of 3", "8.00x", "1.00x", "**no**: 1 under 2x"]),
        ([2, 8], False, ["2", "4.00x", "2.00x", "**no**: the mean is short"]),
        ([4, 16], True, ["2 of 3", "8.00x", "4.00x", "**no**: not accurate"]),
    ],
)
def test_a_target_needs_its_mean_its_least_and_accuracy(ratios, failed, expected):
    records = [{"ratio": ratio, "failed": False} for ratio in ratios]
    records += [{"ratio": 100, "failed": True}] * failed
    _, *figures, _, met = report.target("Fits", records, mean=5, least=2)
    assert [*figures, met] == expected


def test_every_svm_and_logistic_fit_counts_towards_one_target():
    fits = [
        {"family": each.family, "name": each.name}
        for each in discover()
        if each.rivals and each.family.split(",")[0].endswith(("SVM fit", "logistic fit"))
    ]
    patterns = report.KERNEL_FITS, report.LOGISTIC_FITS, report.LINEAR_SVM_FITS
    assert sum(len(report.matching(pattern, fits)) for pattern in patterns) == len(fits) > 50


def test_the_page_lists_every_recorded_loss():
    records = list(results.read(results.RESULTS).values())
    lost = [each for each in report.counted(records) if each["ratio"] < 1]
    text = "".join(report.losses(records))
    assert text.count(", lost") == len(lost)
    assert all(f"| {each['family']}: {each['name']} |" in text for each in lost)


def test_peers_see_the_values_that_we_are_given():
    job = replace(workload(), data=simulated(20, 3)).given_as("float32", "fortran")
    data, [setup] = job.data(None), job.ours.setups()
    given = data.stored_as(setup.dtype, setup.storage).X
    assert (given.dtype, given.flags.f_contiguous, data.X.dtype) == ("float32", True, "float64")
    np.testing.assert_array_equal(given, data.X)


def test_simulated_data_is_as_described():
    assert simulated(50_000, 3, share=0.02)(None).y.mean() == pytest.approx(0.02, rel=0.15)
    text = documents(300, 1000, classes=3)(None)
    np.testing.assert_allclose(text.X.power(2).sum(axis=1), 1)
    assert set(text.y) == {0, 1, 2}


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_svm_is_judged_by_its_objective(classes):
    data = simulated(200, 4, classes=classes)(None)
    model = sx.LinearSVC().fit(data.X, data.y)
    assert abs(linear_svm.excess(data, model)) < 1e-6
    model.coef_ = 1.2 * model.coef_
    assert linear_svm.excess(data, model) > 1e-3
