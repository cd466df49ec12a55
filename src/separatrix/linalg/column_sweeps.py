"""Coordinate descent on the problem of `quadratic`, where H is Xᵀ·curvature·X and is never formed.

Each coefficient moves together with its intercept, as if its column were centred. Between sweeps
comes a leap to the minimum in the plane of the last three points, which halves the sweeps needed.

Adding the same to a column's coefficient in every class changes only the penalty. Under a weak one,
single coefficients could only creep that way, so each sweep ends with that move.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.columns import Columns, line_dot
from separatrix.linalg.jit import lean
from separatrix.linalg.losses import Loss
from separatrix.linalg.quadratic import coordinate_minimum


class _Class(NamedTuple):
    """What stays the same between sweeps over one class's coefficients."""

    #: Where its columns are stored.
    places: Ints
    visits: Ints
    #: Each row's curvature.
    weight: Floats
    #: For each column: the weighted mean as stored, the sum of squares about it, the true mean.
    moments: Floats
    #: The position of its first slope among the chosen coefficients.
    offset: int


class ColumnSweeps:
    def __init__(
        self, store: Columns, places: Ints, loss: Loss, curvature: Floats, chosen: Bools
    ) -> None:
        self._arrays, self._loss, self._curvature = store.arrays, loss, curvature
        self._has_intercept, self._classes, end = bool(chosen[0, 0]), [], 0
        for k, row in enumerate(chosen):
            own, weight = places[row[1:]], loss.own_curvature(curvature, k) + 1e-150
            end += self._has_intercept + len(own)
            moments = np.empty((3, len(own)))
            _set_moments(*store.arrays, own, weight, self._has_intercept, moments)
            moments[2] = moments[0] - store.shift[own]
            self._classes.append(_Class(own, _visits(store, own), weight, moments, end - len(own)))
        #: A row of positions for each column that is chosen in all of several classes.
        is_shared = np.logical_and(chosen.all(axis=0), len(chosen) > 1)
        self._shared = (chosen.cumsum().reshape(chosen.shape) - 1).T[1:][is_shared[1:]].copy()
        # At the present point and the two before it: the coefficients, how far they have moved each
        # row's scores, and how far that has moved the loss's slopes in those scores.
        self._coef = np.empty((3, end))
        self._moved, self._response = np.zeros((2, 3, *curvature.shape))

    def minimise(
        self, terms: Floats, slack: float, aim: float, most_sweeps: int
    ) -> tuple[Floats, float, int]:
        """Nearly the minimiser, how far the quadratic falls, and how many sweeps that took.

        They end once one gains under the share `slack` of what all have gained. A fall under `aim`
        ends the fit, so then they must also show that no slow gain is left.
        """
        self._coef[:], gained = terms[0], 0.0
        coef, moved, response = self._coef[0], self._moved[0], self._response[0]
        points = self._coef, self._moved.reshape(3, -1), self._response.reshape(3, -1)
        for count in range(1, most_sweeps + 1):
            gain = _leap(terms, *points) if count > 1 else 0.0
            for k, fixed in enumerate(self._classes):
                pool.checkpoint()
                given: Any = *self._arrays, *fixed, self._has_intercept
                gain += _sweep(terms, coef, moved[k], response[k], *given)
                self._respond(slice(k + 1, k + 2) if k + 1 < len(moved) else slice(None))
            if len(self._shared):
                gain += _shift_columns(terms, coef, self._shared)
            gained += gain
            if gain <= slack * gained and (gained > aim or gain <= 1e-3 * aim):
                break
            if gain <= 1e-6 * aim:  # That may be only rounding, which leaps would magnify.
                break
        start, gradient, ridge, lasso = terms
        change = (gradient + ridge * (coef + start) / 2) @ (coef - start)
        change += lasso @ (np.abs(coef) - np.abs(start)) + np.vdot(moved, response) / 2
        return coef, max(-float(change), gained), count

    def _respond(self, classes: slice) -> None:
        chance, moved, response = self._curvature, self._moved[0], self._response[0]
        if len(moved) == 1:
            np.multiply(self._classes[0].weight, moved, out=response)
        else:
            relative = moved[classes] - np.einsum("ki,ki->i", chance, moved)
            response[classes] = self._loss.weight * chance[classes] * relative


def _visits(store: Columns, places: Ints) -> Ints:
    """The order of a sweep. Rare columns settle last and cost least, so they come several times."""
    visits = np.arange(len(places))
    if store.lines is None and len(places):
        length = store.lengths(places) + 16.0
        visits = visits.repeat(np.clip(2 * np.sqrt(length.mean() / length), 1, 8).astype(int))
    return np.random.default_rng(0).permutation(visits)


@lean
def _set_moments(
    starts: Ints, rows: Ints, data: Floats, places: Ints, weight: Floats, centre: bool, out: Floats
) -> None:
    total = 1e-300
    for i in range(len(weight)):
        total += weight[i]
    for c in range(len(places)):
        first = second = 0.0
        begin, end = starts[places[c]], starts[places[c] + 1]
        if end - begin == len(weight):
            for i in range(end - begin):
                first += weight[i] * data[begin + i]
                second += weight[i] * data[begin + i] * data[begin + i]
        else:
            for entry in range(begin, end):
                weighted = weight[rows[entry]] * data[entry]
                first += weighted
                second += weighted * data[entry]
        out[0, c] = first / total if centre else 0.0
        out[1, c] = max(second - first * out[0, c], 1e-12 * second + 1e-100)


@lean
def _sweep(
    terms: Floats, coef: Floats, moved: Floats, response: Floats, starts: Ints, rows: Ints,
    data: Floats, places: Ints, visits: Ints, weight: Floats, moments: Floats, offset: int,
    has_intercept: bool,
) -> float:  # fmt: skip
    """Move one class's coefficients and `moved`, and spoil `response`. Return the gain."""
    total_response = total_weight = 0.0
    for i in range(len(weight)):
        total_response += response[i]
        total_weight += weight[i]
        moved[i] -= response[i] / weight[i]
    pull = terms[1, offset - 1] if has_intercept else 0.0
    lift = -(pull + total_response) / total_weight if has_intercept else 0.0
    gain, level = lift * lift * total_weight / 2, lift
    for c in visits:
        j, first, last = offset + c, starts[places[c]], starts[places[c] + 1]
        mean, curvature, centre = moments[0, c], moments[1, c], moments[2, c]
        slope = terms[1, j] - centre * pull - mean * total_response
        slope += line_dot(starts, rows, data, places[c], response)
        best = coordinate_minimum(coef[j], slope, curvature, terms[2, j], terms[3, j])
        change = best - coef[j]
        if change != 0:
            coef[j] = best
            gain += (curvature + terms[2, j]) * change * change / 2
            total_response += change * mean * total_weight
            lift, level = lift - centre * change, level - mean * change
            if last - first == len(weight):
                for i in range(last - first):
                    response[i] += change * data[first + i] * weight[i]
            else:
                for entry in range(first, last):
                    response[rows[entry]] += change * data[entry] * weight[rows[entry]]
    if has_intercept:
        coef[offset - 1] += lift
    for i in range(len(weight)):
        moved[i] += response[i] / weight[i] + level
    return gain


@lean
def _shift_columns(terms: Floats, coef: Floats, shared: Ints) -> float:
    """Add to each row of positions the constant that suits the penalty best. Return the gain."""
    gain, k = 0.0, shared.shape[1]
    for c in range(len(shared)):
        ridge, lasso = terms[2, shared[c, 0]], terms[3, shared[c, 0]]
        for _ in range(k):  # From one kink to the next.
            slope, signs, zeros, above, below = 0.0, 0, 0, math.inf, -math.inf
            for own in range(k):
                value = coef[shared[c, own]]
                slope += terms[1, shared[c, own]] + ridge * value
                if value > 0:
                    signs, above = signs + 1, min(above, value)
                elif value < 0:
                    signs, below = signs - 1, max(below, value)
                else:
                    zeros += 1
            slope += lasso * signs
            rate, kink = abs(slope) - lasso * zeros, above if slope > 0 else -below
            # Only rounding in the gradient could ask for all of them to move away from zero.
            if kink == math.inf or not rate > 1e-9 * lasso:
                break
            length = min(kink, rate / (k * ridge + 1e-300))
            gain += length * (rate - length * k * ridge / 2)
            for own in range(k):
                coef[shared[c, own]] -= length if slope > 0 else -length
            if length < kink:
                break
    return gain


@lean
def _leap(terms: Floats, coef: Floats, moved: Floats, response: Floats) -> float:
    """Go on from point 0, away from points 1 and 2, and age the points. Return the gain."""
    # The slopes and curvatures of the smooth part along the two directions, u and v.
    su = sv = uu = uv = vv = lu = lv = 0.0
    for i in range(moved.shape[1]):
        u, v = moved[0, i] - moved[1, i], moved[0, i] - moved[2, i]
        su += u * response[0, i]
        sv += v * response[0, i]
        uu += u * (response[0, i] - response[1, i])
        uv += u * (response[0, i] - response[2, i])
        vv += v * (response[0, i] - response[2, i])
    for j in range(coef.shape[1]):
        u, v, ridge = coef[0, j] - coef[1, j], coef[0, j] - coef[2, j], terms[2, j]
        slope = terms[1, j] + ridge * coef[0, j]
        su, sv = su + u * slope, sv + v * slope
        uu, uv, vv = uu + ridge * u * u, uv + ridge * u * v, vv + ridge * v * v
        side = coef[0, j] if coef[0, j] != 0 else coef[2, j]
        pull = terms[3, j] if side > 0 else -terms[3, j]
        lu, lv = lu + u * pull, lv + v * pull
    determinant, gain, a, b = uu * vv - uv * uv, 0.0, 0.0, 0.0
    if determinant > 1e-8 * uu * vv:
        a = ((sv + lv) * uv - (su + lu) * vv) / determinant
        b = ((su + lu) * uv - (sv + lv) * uu) / determinant
        for _ in range(3):  # Signs may change on the way.
            gain = -(a * su + b * sv + a * a * uu / 2 + a * b * uv + b * b * vv / 2)
            for j in range(coef.shape[1]):
                reached = coef[0, j] + a * (coef[0, j] - coef[1, j]) + b * (coef[0, j] - coef[2, j])
                gain -= terms[3, j] * (abs(reached) - abs(coef[0, j]))
            if gain > 0:
                break
            a, b = a / 2, b / 2
    if not gain > 0:
        a = b = gain = 0.0
    for points in (coef, moved, response):
        for i in range(points.shape[1]):
            now = points[0, i]
            now += a * (now - points[1, i]) + b * (now - points[2, i])
            points[0, i], points[1, i], points[2, i] = now, now, points[1, i]
    return gain
