"""A fit gives the same model beside other threads, in a forked child and after an interrupt."""

import itertools
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from svm_checks import blobs, noisy_rings
from threadpoolctl import threadpool_info

import separatrix as sx
from separatrix.linalg import pool

TALL, CLASSES = blobs(30_000, 2, 20, spread=0.3), blobs(3000, 4, 10, spread=0.7)
SPARSE = sparse.csr_array(TALL[0] * (TALL[0] > 1)), TALL[1]
#: Each is large enough to use the pool.
CASES = {
    "ridge": (sx.LogisticRegression(), TALL),
    "sparse lasso": (sx.LogisticRegression(0.01, l1_ratio=1), SPARSE),
    "multinomial": (sx.LogisticRegression(np.inf), CLASSES),
    "linear": (sx.LinearSVC(loss="hinge"), TALL),
    "one against the rest": (sx.LinearSVC(), CLASSES),
    "radial": (sx.SVC(), noisy_rings(3000)),
    "calibrated pairs": (sx.SVC(probability=True), CLASSES),
    "budget": (sx.BudgetSVC(500, "rbf"), noisy_rings(1500)),
    "search": (sx.PathSearchCV(sx.SVC(), {"C": [1, 10]}, cv=3), noisy_rings(1000)),
}


def scores(name):
    model, (X, y) = CASES[name]
    return clone(model).fit(X, y).decision_function(X)


expected = cache(scores)


def test_fits_from_several_threads_at_once():
    names, before = list(CASES) * 3, threadpool_info()
    with ThreadPoolExecutor(6) as callers:
        results = list(callers.map(scores, names))
    assert threadpool_info() == before
    for name, result in zip(names, results, strict=True):
        assert_array_equal(result, expected(name), name)


@pytest.mark.parametrize("name", CASES)
def test_one_model_predicts_for_several_threads_at_once(name):
    model, (X, y) = CASES[name]
    model = clone(model).fit(X, y)
    with ThreadPoolExecutor(4) as callers:
        for result in callers.map(model.decision_function, [X] * 4):
            assert_array_equal(result, expected(name))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_in_a_child_forked_while_another_thread_is_fitting():
    answers, stop = list(map(expected, CASES)), threading.Event()

    def keep_fitting():
        while not stop.is_set():
            scores("radial")

    with ThreadPoolExecutor(1) as beside:
        busy = beside.submit(keep_fitting)
        try:
            with multiprocessing.get_context("fork").Pool(1) as child:
                stop.set()
                results = child.map_async(scores, CASES).get(80)
        finally:
            stop.set()
        busy.result()
    for name, result, answer in zip(CASES, results, answers, strict=True):
        assert_array_equal(result, answer, name)


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_an_interrupted_fit_leaves_no_model_and_the_next_is_right(name, warm_start, monkeypatch):
    model, (X, y) = CASES[name]
    model, before, checkpoint = clone(model), threadpool_info(), pool.checkpoint
    getattr(model, "estimator", model).set_params(warm_start=warm_start)

    def fit(interrupted_at):
        calls = itertools.count()

        def interrupting():
            if next(calls) == interrupted_at:
                raise KeyboardInterrupt
            checkpoint()

        with monkeypatch.context() as patch:
            patch.setattr(pool, "checkpoint", interrupting)
            model.fit(X, y)
        return next(calls)

    fit(None)
    for share in (0, 0.4, 0.8):
        moment = int(share * fit(None))
        with pytest.raises(KeyboardInterrupt):
            fit(moment)
        with pytest.raises(NotFittedError):
            model.predict(X)
    assert threadpool_info() == before
    found = model.fit(X, y).decision_function(X)
    assert_allclose(found, expected(name), rtol=0, atol=0.05 if warm_start else 0)
