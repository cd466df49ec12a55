import numpy as np
from numpy.testing import assert_allclose

from separatrix.estimators.scaling import column_scaling
from separatrix.linalg.storage import as_matrix

X = np.array([[1.0, 0.3, 5], [2, 0.3, 1], [7, 0.3, 0], [90, 4, 2]])


def test_weights_count_rows_and_constant_columns_keep_scale_one():
    counts = np.array([2, 1, 4, 0])
    repeated = X.repeat(counts, axis=0)
    center, scale = column_scaling(as_matrix(X), counts.astype(float))
    assert_allclose(center, repeated.mean(axis=0))
    assert_allclose(scale, [repeated[:, 0].std(ddof=1), 1, repeated[:, 2].std(ddof=1)])


def test_weights_that_are_shares_divide_by_their_sum():
    assert_allclose(column_scaling(as_matrix(X), np.full(4, 0.25))[1], X.std(axis=0))


def test_a_mask_leaves_other_columns_alone():
    center, scale = column_scaling(as_matrix(X), np.ones(4), [True, False, False])
    assert_allclose(center, [25, 0, 0])
    assert_allclose(scale, [X[:, 0].std(ddof=1), 1, 1])
