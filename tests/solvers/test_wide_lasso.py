import numpy as np
import pytest
from scipy.special import softmax

import separatrix as sx


@pytest.mark.parametrize(("n_classes", "order"), [(2, "C"), (2, "F"), (3, "C")])
def test_a_wide_dense_lasso_meets_its_optimality_conditions(n_classes, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(500, 1500)) + 1e3, order=order)
    y = np.argmax(X[:, :n_classes] + rng.gumbel(size=(500, n_classes)), axis=1)
    model = sx.LogisticRegression(l1_ratio=1, tol=1e-12).fit(X, y)
    scores = model.decision_function(X)
    scores = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
    errors = (np.eye(n_classes)[y] - softmax(scores, axis=1))[:, -len(model.coef_) :]
    pull, is_used = errors.T @ (X - 1e3), model.coef_ != 0
    assert is_used.sum() > 250
    np.testing.assert_allclose(errors.sum(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(pull[is_used], np.sign(model.coef_[is_used]), atol=1e-4)
    assert np.abs(pull[~is_used]).max() <= 1 + 1e-4
