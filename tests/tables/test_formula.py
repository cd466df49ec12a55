"""Formulas expand and encode as R's do, and no text makes the parser do anything else."""

import contextlib

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from separatrix import DataError
from separatrix.tables import grammar
from separatrix.tables.dataset import prepare
from separatrix.tables.formula import expand
from separatrix.tables.options import Reading
from separatrix.tables.sources import open_table

RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "x": RNG.uniform(1, 2, 400),
        "z z": RNG.normal(size=400),
        "a": RNG.choice(list("pqr"), 400),
        "b": RNG.choice(list("uv"), 400),
        "k": RNG.integers(1, 61, 400),
        "y": RNG.integers(0, 2, 400),
    }
)


def encoded(formula, frame=FRAME):
    with open_table(frame, Reading()) as table:
        rows = prepare(formula, table, Reading())
    encoding = rows.learn()
    return encoding, rows.encode_all(encoding).X


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("a * b", "aq ar bv aq:bv ar:bv"),
        ("a:b", "ap:bu aq:bu ar:bu ap:bv aq:bv ar:bv"),
        ("a + a:b", "aq ar ap:bv aq:bv ar:bv"),
        ("0 + x + a + b", "x ap aq ar bv"),
        ("a - 1", "ap aq ar"),
        ("x:a + x", "x x:aq x:ar"),
        ("(x + b + k)^2 - b:k", "x bv k x:bv x:k"),
        (". - `z z` - k - a", "x bv"),
        ('C(a, ref="r") + I(x>1.5)', "ap aq I(x>1.5)TRUE"),
        ("poly(x,2):b", "poly(x,2)1:bu poly(x,2)2:bu poly(x,2)1:bv poly(x,2)2:bv"),
        ("1", "(Intercept)"),
    ],
)
def test_columns_are_those_of_r(right, names):
    encoding, X = encoded(f"y ~ {right}")
    assert [name.replace(" ", "") for name in encoding.names] == names.split()
    assert X.shape[1] == len(encoding.names)


def test_arithmetic_has_the_usual_precedence():
    x, z, a = (FRAME[name].to_numpy() for name in ("x", "z z", "a"))
    _, X = encoded("y ~ I(-x^2 + 2^-x*3) + log(x):sqrt(x) + I(`z z` > 0 & !a == 'p' | x < 1.1)")
    expected = [-(x**2) + 3 * 2**-x, (z > 0) & (a != "p") | (x < 1.1), np.log(x) * np.sqrt(x)]
    assert np.allclose(X, np.column_stack(expected))


def test_poly_is_the_orthonormal_basis():
    x = FRAME["x"].to_numpy()
    q, r = np.linalg.qr(np.vander(x - x.mean(), 5, increasing=True))
    assert np.allclose(encoded("y ~ poly(x, 4)")[1], (q * np.sign(np.diag(r)))[:, 1:])


def test_many_levels_stay_sparse_and_each_column_is_what_its_name_says():
    encoding, X = encoded("y ~ x * C(k) + b:C(k)")
    assert sparse.issparse(X)
    x, k, b = (FRAME[name].to_numpy() for name in "xkb")
    parts = {"x": x, "bv": b == "v"} | {f"k{level}": k == level for level in range(61)}
    expected = [np.prod([parts[p] for p in name.split(":")], axis=0) for name in encoding.names]
    assert np.array_equal(X.toarray(), np.column_stack(expected))
    assert [term.sources for term in encoding.terms] == [("x",), ("k",), ("x", "k"), ("k", "b")]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ z z", "backticks"),
        ("y ~ x +", "needs a column name"),
        ("y", "no '~'"),
        ("y ~ x / k", r"inside I\(\)"),
        ("y ~ __import__('os')", "no function"),
        ("y ~ x + x^2", r"write I\(x\^2\)"),
        ("y ~ lgo(x)", "Did you mean log"),
        ("y ~ log(a)", "needs numbers"),
        ("y ~ log(k - 1)", "no finite value in row"),
        ("y ~ C(a, ref=s)", "no level 's'"),
        ("y ~ I(a == 'P')", "Did you mean 'p'"),
        ("x ~ a", "does not look like classes"),
        ("y ~ y", "is the response"),
        pytest.param("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nests", id="deep"),
        pytest.param("y ~ " + "*".join(f"v{i}" for i in range(40)), "expands", id="wide"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(DataError, match=message):
        encoded(formula)


def test_a_long_sum_is_not_deep():
    assert len(expand("y ~ " + " + ".join(f"v{i}" for i in range(5000))).terms) == 5000


PIECES = [*"xaky.+-*:^()/,012!&>=`~", "I(", "C(", "poly(", "log(", "offset(", "'p'", "==", "TRUE"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "a", "k", ".", "0", "1", "2", "'p'", "TRUE", "`z z`"]),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from([*"+-*:^/>&", "=="]), inner)
        | st.builds("{}({})".format, st.sampled_from(["", "-", "I", "C", "log", "offset"]), inner)
        | st.builds("poly({}, {})".format, inner, inner)
    ),
    max_leaves=5,
)


@settings(max_examples=400)
@given(EXPRESSIONS | st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join) | st.text())
def test_any_text_gives_a_finite_matrix_or_a_data_error(right):
    for formula in (f"y ~ {right}", f"{right} ~ x"):
        with contextlib.suppress(DataError):
            encoding, X = encoded(formula)
            assert X.shape == (400, len(encoding.names))
            assert np.isfinite(X.sum())


@given(EXPRESSIONS)
def test_a_tree_is_written_as_it_is_read(right):
    tree = grammar.parse(f"y ~ {right}")[1]
    assert grammar.parse(f"y ~ {grammar.written(tree)}")[1] == tree
