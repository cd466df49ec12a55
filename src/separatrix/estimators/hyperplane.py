"""The geometry of a hyperplane β0 + x·β = 0, fitted or written down by hand."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.linalg.arrays import Floats


class Hyperplane:
    """The points x where ``intercept + x @ coef`` is zero.

    Methods take one point, and then return one number, or a matrix with a point in each row.

    A fit can give ``coef = 0``, which puts every point on the same side. The boundary is then
    infinitely far away: distances are infinite, and there is no normal and no line.

    Parameters
    ----------
    coef : array of shape (n_features,)
        A vector perpendicular to the hyperplane, which points to its positive side.
    intercept : float, default=0.0
        The score at the origin.

    Examples
    --------
    >>> line = Hyperplane([3, 4], -10)
    >>> line.distance([6, 3]), line.side([0, 0]), line.slope
    (4.0, -1, -0.75)
    """

    def __init__(self, coef: Any, intercept: Any = 0.0) -> None:
        # A two-class estimator's coef_ and intercept_ each have an extra axis of length one.
        vector = np.array(coef, dtype=np.float64, ndmin=1)
        vector = vector[0] if vector.shape[:-1] == (1,) else vector
        if vector.ndim != 1 or not vector.size or np.size(intercept) != 1:
            raise ValueError(
                "A hyperplane has one coefficient for each column and one intercept, but the "
                f"shapes are {np.shape(coef)} and {np.shape(intercept)}."
            )
        self.coef: Floats = vector
        self.intercept = float(np.asarray(intercept, dtype=np.float64).item())
        if not (np.isfinite(vector).all() and math.isfinite(self.intercept)):
            raise ValueError("A hyperplane's coef and intercept must be finite numbers.")

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, separator=", ", threshold=10)
        return f"Hyperplane(coef={coef}, intercept={self.intercept:.8g})"

    @property
    def norm(self) -> float:
        """The length of `coef`."""
        return norm(self.coef)

    @property
    def unit_normal(self) -> Floats:
        """The vector of length one that points to the positive side; zeros if `coef` is zero."""
        return self.coef / (self.norm or 1.0)

    @property
    def slope(self) -> float:
        """In two dimensions, m in x2 = m·x1 + c. Infinite for a vertical line."""
        first, second = self._line_coefficients()
        return -first / second + 0.0 if second else math.inf

    @property
    def line_intercept(self) -> float:
        """In two dimensions, c in x2 = m·x1 + c. NaN for a vertical line."""
        _, second = self._line_coefficients()
        return -self.intercept / second + 0.0 if second else math.nan

    def score(self, X: Any) -> Any:
        """``intercept + x @ coef`` for each point."""
        scores = self._scores(X)
        return scores.item() if _is_one_point(X) else scores

    def side(self, X: Any) -> Any:
        """1 for a point on the side that `coef` points to, -1 on the other, 0 on the hyperplane."""
        sides = np.sign(self._scores(X)).astype(np.intp)
        return sides.item() if _is_one_point(X) else sides

    def signed_distance(self, X: Any) -> Any:
        """The perpendicular distance to each point, negative on the negative side."""
        distances = self._signed_distances(X)
        return distances.item() if _is_one_point(X) else distances

    def distance(self, X: Any) -> Any:
        """The perpendicular distance to each point."""
        return abs(self.signed_distance(X))

    def margin(self, X: Any, y: Any, *, positive: Any = None) -> float:
        """The least distance to a labelled point, negative if some point is on the wrong side.

        Parameters
        ----------
        X : array of shape (n_rows, n_features)
        y : array of shape (n_rows,)
            Labels of two classes.
        positive : label, optional
            The class that belongs on the positive side. By default the classes take whichever
            sides suit them, so that the margin does not depend on the sign of `coef`.
        """
        distances = self._signed_distances(X)
        classes, codes = validation.encode_labels(y, len(distances))
        labels = classes.tolist()
        if len(labels) != 2:
            raise DataError(f"A margin lies between two classes, but y has {len(labels)}.")
        if positive is not None and positive not in labels:
            raise ValueError(f"positive is {positive!r}, but the classes are {labels}.")
        choices = (0, 1) if positive is None else (labels.index(positive),)
        return max(float(np.where(codes == code, distances, -distances).min()) for code in choices)

    def _scores(self, X: Any) -> Floats:
        points = validation.as_features(np.reshape(X, (1, -1)) if _is_one_point(X) else X)
        if points.shape[1] != len(self.coef):
            raise DataError(
                f"The hyperplane has {len(self.coef)} coefficients, but each point has "
                f"{points.shape[1]} values. Give one point in each row."
            )
        validation.reject_non_finite(points)
        return points @ self.coef + self.intercept

    def _signed_distances(self, X: Any) -> Floats:
        scores, size = self._scores(X), self.norm
        return scores / size if size else np.where(scores, np.copysign(np.inf, scores), 0.0)

    def _line_coefficients(self) -> tuple[float, float]:
        if len(self.coef) != 2:
            raise ValueError(f"Only in 2 dimensions is a hyperplane a line, not {len(self.coef)}.")
        if not self.coef.any():
            raise ValueError("coef is zero, so all points get the same score and there is no line.")
        return float(self.coef[0]), float(self.coef[1])


def norm(vector: Floats) -> float:
    """The length of a vector, without overflow or underflow."""
    return float(blas.dnrm2(vector))


def _is_one_point(X: Any) -> bool:
    return isinstance(X, Real) or (not sparse.issparse(X) and np.ndim(X) == 1)
