import math

import numpy as np
import pytest
from references import textbook_data
from scipy import sparse

import separatrix as sx


def test_the_textbooks_two_lines():
    X, y = textbook_data("separable_10.csv")
    best, other = sx.Hyperplane([-1, 1], 2.5), sx.Hyperplane([1.4, -1], -5)
    assert best.margin(X, y) == pytest.approx(1.5 / math.sqrt(2), rel=1e-14)
    assert other.margin(X, y) == pytest.approx(0.4649906, abs=1e-7)
    assert (best.slope, best.line_intercept) == (1, -2.5)
    assert (other.slope, other.line_intercept) == (1.4, -5)
    assert other.margin(X, y, positive="blue") == other.margin(X, y)
    assert other.margin(X, y, positive="magenta") < 0


@pytest.mark.parametrize("size", [1, 1e-200, 1e200])
@pytest.mark.parametrize("container", [list, np.array, sparse.csr_array])
def test_geometry_ignores_the_length_of_coef(size, container):
    line = sx.Hyperplane([[3 * size, 4 * size]], [-10 * size])
    points = container([[6, 3], [0, 0]])
    np.testing.assert_allclose(line.signed_distance(points), [4, -2])
    np.testing.assert_allclose(line.distance(points), [4, 2])
    np.testing.assert_allclose(line.unit_normal, [0.6, 0.8])
    assert line.side(points).tolist() == [1, -1]


def test_one_point_gives_one_number():
    line = sx.Hyperplane([3, 4], -10)
    assert (line.score([6, 3]), line.distance((6, 3)), line.side([2, 1])) == (20, 4, 0)
    assert sx.Hyperplane(2, -4).signed_distance(1) == -1


def test_a_vertical_line():
    line = sx.Hyperplane([2, 0], 1)
    assert line.slope == math.inf
    assert math.isnan(line.line_intercept)


def test_zero_coef_puts_the_boundary_at_infinity():
    flat = sx.Hyperplane([0, 0], -1)
    assert (flat.side([5, 5]), flat.distance([5, 5])) == (-1, math.inf)
    assert flat.unit_normal.tolist() == [0, 0]
    assert flat.margin([[0, 1], [1, 0]], ["a", "b"]) == -math.inf
    with pytest.raises(ValueError, match="no line"):
        _ = flat.slope


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sx.Hyperplane([[1, 2], [3, 4]], [0, 1]), "one intercept"),
        (lambda: sx.Hyperplane([1, np.nan]), "finite"),
        (lambda: sx.Hyperplane([1, 2, 3]).slope, "2 dimensions"),
        (lambda: sx.Hyperplane([1, 2]).side([1, 2, 3]), "has 3 values"),
        (lambda: sx.Hyperplane([1, 2]).side([[1, np.nan]]), "row 0, column 1"),
        (lambda: sx.Hyperplane([1]).margin([[1], [2], [3]], [0, 1, 2]), "two classes"),
        (lambda: sx.Hyperplane([1]).margin([[1], [2]], [0, 1], positive=2), "classes are"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
