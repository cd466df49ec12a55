import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import separatrix as sx
from separatrix.solvers.kernel_selection import Selection, least_comfortable

seeds = st.integers(0, 2**32 - 1)


def comforts(seed, n_rows, violating=0.5):
    """Each row would move one way, and some cannot move at all."""
    rng = np.random.default_rng(seed)
    values = np.round(rng.random(n_rows) - violating, rng.integers(1, 9))
    side = rng.choice(3, n_rows, p=rng.dirichlet([1, 1, 1]))
    return np.where(side == np.arange(2)[:, None], values, np.inf)


@given(seeds, st.integers(1, 600), st.integers(601, 30_000), st.booleans())
def test_the_least_comfortable_are_those_that_a_sort_finds(seed, count, n_rows, is_sorted):
    comfort = comforts(seed, n_rows)[0]
    comfort = np.sort(comfort) if is_sorted else comfort
    found = least_comfortable(comfort, count)
    assert len(set(found)) == count
    assert_array_equal(np.sort(comfort[found]), np.sort(comfort)[:count])


@given(seeds, st.integers(48, 500), st.integers(1300, 9000), st.floats(0, 1))
def test_picks_are_distinct_and_hold_the_worst_pair(seed, count, n_rows, violating):
    selection, rng = Selection(), np.random.default_rng(seed)
    for turn in range(4):
        comfort = comforts(seed + turn, n_rows, violating)
        picks = selection.pick(comfort, count)
        assert len(set(picks)) == len(picks)
        assert np.isfinite(comfort[:, picks].min(axis=0)).all()
        for side in comfort:
            assert side[picks].min(initial=np.inf) == side.min()
            assert np.sum(side[picks] < 0) == min(count, np.sum(side < 0))
        selection.learn(rng.choice([0, 1, np.nan]) * (rng.random(len(picks) + 9) < 0.05))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_overlapping_classes_take_few_rounds(is_sorted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.logistic(size=len(X)) > 0
    order = np.lexsort((X[:, 0], y)) if is_sorted else slice(None)
    model = sx.SVC(C=1).fit(X[order], y[order])
    assert model.converged_
    # The worst violators alone would add about thirty support vectors in a round.
    assert len(model.support_) / model.n_iter_[0] > 100
