"""Large inputs are scored in blocks, and must give what the formulas give."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

import separatrix as sx
from separatrix.estimators.linear import highest
from separatrix.linalg.sparse import is_canonical

STORAGES = [np.asarray, np.asfortranarray, sparse.csr_array]


def rows_and_labels(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 12))
    return X, np.array(list("abcd"))[
        (X[:300, :n_classes] + rng.gumbel(size=(300, n_classes))).argmax(1)
    ]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_blocks_give_the_formulas_answers(storage, n_classes):
    X, y = rows_and_labels(n_classes)
    X[-2:] *= 1e4
    model = sx.LogisticRegression().fit(X[:300], y)
    offset = np.random.default_rng(1).normal(size=(len(X), len(model.coef_))).squeeze()
    scores = (X @ model.coef_.T + model.intercept_).squeeze() + offset
    expected = special.softmax(scores if n_classes > 2 else np.c_[0 * scores, scores], axis=1)
    np.testing.assert_allclose(model.decision_function(storage(X), offset), scores, atol=1e-10)
    np.testing.assert_allclose(model.predict_proba(storage(X), offset), expected, 1e-10, 1e-300)
    assert (model.predict(storage(X), offset) == model.classes_[expected.argmax(1)]).all()

    machine = sx.LinearSVC().fit(X[:300], y)
    scores = X @ machine.coef_.T + machine.intercept_
    codes = scores.argmax(1) if n_classes > 2 else (scores[:, 0] > 0).astype(int)
    assert (machine.predict(storage(X)) == machine.classes_[codes]).all()


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("C", [1, 1e-9])
def test_a_missing_value_is_named_even_under_zero_coefficients(storage, n_classes, C):
    X, y = rows_and_labels(n_classes)
    model = sx.LogisticRegression(C=C, l1_ratio=1).fit(X[:300], y)
    model.coef_[:, 7], X[59_000, 7] = 0, np.nan
    for method in model.predict, model.predict_proba:
        with pytest.raises(sx.DataError, match=r"59,?000"):
            method(storage(X))


def test_ties_go_to_the_first_class():
    scores = np.random.default_rng(0).integers(0, 3, size=(5, 2000)).astype(float)
    assert (highest(scores) == scores.argmax(axis=0)).all()


@given(st.lists(st.lists(st.integers(-1, 4), max_size=3), min_size=1, max_size=4).filter(any))
def test_only_ascending_columns_in_range_are_canonical(rows):
    columns = np.array([column for row in rows for column in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    X = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(rows), 4))
    assert is_canonical(X) == all(row == sorted(set(row) & set(range(4))) for row in rows)
