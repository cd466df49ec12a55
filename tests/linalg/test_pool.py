import multiprocessing
import os
import threading
from concurrent.futures import CancelledError

import pytest
from threadpoolctl import threadpool_info

from separatrix.linalg import pool


def test_results_keep_their_order_and_nested_runs_are_serial():
    def task(item):
        return item, set(pool.run(lambda _: threading.get_ident(), range(20)))

    results = pool.run(task, range(50))
    assert [item for item, _ in results] == list(range(50))
    assert all(len(threads) == 1 for _, threads in results)


def test_an_interrupt_stops_the_other_workers(monkeypatch):
    monkeypatch.setattr(pool._thread, "width", 2)
    caller, started, stopped = threading.get_ident(), threading.Event(), []

    def task(_):
        if threading.get_ident() == caller:
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        try:
            while True:
                pool.checkpoint()
        except CancelledError:
            stopped.append(True)
            raise

    with pytest.raises(KeyboardInterrupt):
        pool.run(task, range(2))
    assert stopped == [True]


def test_limits_are_honoured_and_then_restored(monkeypatch):
    before = threadpool_info()
    with pool.threads(1):
        assert pool.width() == 1
        assert all(blas["num_threads"] == 1 for blas in pool._blas().info())
    assert threadpool_info() == before
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert pool.width() == 1


def test_blas_is_held_and_restored_when_callers_overlap():
    before, entered, may_leave = threadpool_info(), threading.Event(), threading.Event()

    def first_in_first_out():
        with pool.threads():
            entered.set()
            may_leave.wait(30)

    other = threading.Thread(target=first_in_first_out)
    other.start()
    entered.wait(30)
    with pool.threads():
        may_leave.set()
        other.join()
        assert all(blas["num_threads"] == 1 for blas in pool._blas().info())
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_pool_works_after_a_fork():
    pool.run(abs, range(100))
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(pool.run, (abs, [-1, -2, -3])).get(60) == [1, 2, 3]


def test_spans_cover_the_range_in_even_pieces():
    assert pool.spans(10, 4) == [(0, 3), (3, 6), (6, 10)]
