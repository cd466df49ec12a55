"""Hashed features leave most columns empty, which must change no result and cost little."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from svm_checks import blobs

import separatrix as sx


def spread_out(X, width):
    rows, step = sparse.csr_array(X), width // X.shape[1]
    return sparse.csr_array((rows.data, rows.indices * step + 3, rows.indptr), (len(X), width))


@pytest.mark.parametrize("scale", [False, True, "mask"])
@pytest.mark.parametrize("model", [sx.LinearSVC(), sx.SVC(kernel="linear"), sx.SVC(gamma=0.2)])
def test_empty_columns_change_nothing(model, scale):
    X, y = blobs(60, 3)
    wide = spread_out(X, 4000)
    scales = (np.arange(4) < 2, np.arange(4000) < 2000) if scale == "mask" else (scale, scale)
    expected = clone(model).set_params(scale=scales[0]).fit(X, y)
    found = clone(model).set_params(scale=scales[1]).fit(wide, y)
    scores = found.decision_function(wide)
    np.testing.assert_allclose(scores, expected.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("model", [sx.LinearSVC(), sx.SVC(kernel="linear")])
def test_empty_columns_cost_a_linear_fit_little_memory(model):
    X, y = blobs(60, 2)
    model.fit(spread_out(X, 4000), y)
    tracemalloc.start()
    model.fit(spread_out(X, 1 << 20), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * model.coef_.nbytes


def test_a_width_beyond_the_limit_is_refused():
    with pytest.raises(sx.DataError, match="limit is 268,435,456"):
        sx.SVC().fit(sparse.csr_array((2, 1 << 32)), [0, 1])
