"""Profile likelihood: walk from the maximum to an interval's end, or to a restricted maximum.

An end of the interval for c·θ solves: maximise c·θ subject to ℓ(θ) ≥ ℓ̂ − χ²/2. As in Venzon and
Moolgavkar's method, each step solves that problem for a quadratic model of ℓ, so an end costs a
few passes over the data, not a series of refits. With many rows the information hardly changes
across the interval. All ends then share the one at the maximum, and move together in one pass.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from separatrix.inference.likelihood import Likelihood, Point
from separatrix.linalg.arrays import Floats

#: A step this long, in standard errors, leaves an error of about its square.
_SHORT_STEP = 1e-4
_MOST_STEPS = 300
_MOST_HALVINGS = 600
_MOST_RESTARTS = 4
_EXTRA_STARTS = 12
_ENDS_PER_PASS = 128


def interval_ends(
    likelihood: Likelihood, estimate: Floats, root: Floats, contrasts: Floats, floor: float
) -> Floats:
    """For each row c of `contrasts`, the largest c·θ at which the objective is still `floor`."""
    ends = np.full(len(contrasts), np.nan)
    if not likelihood.firth:
        for start in range(0, len(contrasts), _ENDS_PER_PASS):
            batch = slice(start, start + _ENDS_PER_PASS)
            ends[batch] = _ends_together(likelihood, estimate, root, contrasts[batch], floor)
    for unsettled in np.flatnonzero(np.isnan(ends)):
        ends[unsettled] = interval_end(likelihood, estimate, contrasts[unsettled], floor)
    return ends


def _towards_end(
    excess: Floats, gradients: Floats, contrasts: Floats, root: Floats
) -> tuple[Floats, Floats]:
    """Steps to the model's ends, in standard errors, and their Lagrange multipliers.

    Where the model never rises to the floor, the step is Newton's towards the maximum.
    """
    slope, aim = gradients @ root, contrasts @ root
    room = np.maximum(2 * excess + (slope * slope).sum(axis=-1), 0)
    multiplier = np.sqrt(room / np.maximum((aim * aim).sum(axis=-1), np.finfo(float).tiny))
    return slope + multiplier[..., None] * aim, multiplier


def _ends_together(
    likelihood: Likelihood, estimate: Floats, root: Floats, contrasts: Floats, floor: float
) -> Floats:
    """Ends by the information at the maximum, or NaN where that converges too slowly."""
    ends, lengths = np.full(len(contrasts), np.nan), np.full(len(contrasts), np.inf)
    points = np.tile(estimate, (len(contrasts), 1))
    moving = np.arange(len(contrasts))
    values, gradients = likelihood.at_many(estimate[None])
    while True:
        steps, _ = _towards_end(values - floor, gradients, contrasts[moving], root)
        points[moving] += steps @ root.T
        length = np.linalg.norm(steps, axis=1)
        # The model's relative error is the rate at which steps shrink; the end's is rate·length².
        rate = length / lengths[moving]
        settled = np.isfinite(lengths[moving]) & (rate * length**2 < _SHORT_STEP**2 / 10)
        ends[moving[settled]] = (points * contrasts).sum(axis=1)[moving[settled]]
        lengths[moving] = length
        moving = moving[~settled & (rate < 0.6)]
        if not len(moving):
            return ends
        values, gradients = likelihood.at_many(points[moving])


def interval_end(likelihood: Likelihood, start: Floats, contrast: Floats, floor: float) -> float:
    """The largest c·θ at which the objective is `floor`, or NaN if there is no such limit."""

    def propose(point: Point) -> tuple[Floats, Floats, Floats]:
        excess = np.asarray(point.value - floor)
        step, multiplier = _towards_end(excess, point.gradient, contrast, point.root)
        return point.root, step, multiplier * contrast

    best = np.nan
    for _ in range(_MOST_RESTARTS):
        end = _walk(likelihood, start, propose)
        if np.isnan(end).any() or abs(likelihood.value(end) - floor) > 1e-4 + 1e-13 * abs(floor):
            break
        best = float(np.fmax(best, contrast @ end))
        if not likelihood.firth:
            break
        # Firth's objective need not be concave. Another ridge may pass this end above the floor.
        ridges = [
            restricted_maximum(likelihood, contrast[None], guess)
            for guess in _scattered(likelihood, contrast, best)
        ]
        higher = [(value, top) for top, value in ridges if value > floor + 1e-6]
        if not higher:
            break
        start = max(higher, key=lambda ridge: ridge[0])[1]
    return best


def _scattered(likelihood: Likelihood, contrast: Floats, value: float) -> Floats:
    """Points with c·θ = value. Second ridges are a trait of very few rows, so those get more."""
    size = len(contrast)
    count = _EXTRA_STARTS if len(likelihood.design) < 10 * size and size <= 12 else 0
    points = np.vstack([np.zeros(size), np.random.default_rng(0).normal(0, 3, (count, size))])
    return points + np.outer(value - points @ contrast, contrast / (contrast @ contrast))


def restricted_maximum(likelihood: Likelihood, held: Floats, start: Floats) -> tuple[Floats, float]:
    """The maximum, and its value, with held·θ as at the start. Firth's penalty is the whole one."""

    def propose(point: Point) -> tuple[Floats, Floats, Floats]:
        root = point.root @ linalg.null_space(held @ point.root)
        return root, point.gradient @ root, np.zeros_like(point.gradient)

    top = _walk(likelihood, start, propose)
    return top, np.nan if np.isnan(top).any() else likelihood.value(top)


@np.errstate(over="ignore", invalid="ignore")  # A walk with no end runs off, and returns NaN.
def _walk(
    likelihood: Likelihood,
    parameters: Floats,
    propose: Callable[[Point], tuple[Floats, Floats, Floats]],
) -> Floats:
    """Take proposed steps root·step, each shortened until it raises ℓ(θ) + tilt·θ. NaN if lost."""
    halvings = 0
    for _ in range(_MOST_STEPS):
        point = likelihood.at(parameters)
        if not np.isfinite(point.value):
            break
        root, step, tilt = propose(point)
        move, promise = root @ step, step @ step
        if not np.isfinite(promise):
            break
        if promise < (_SHORT_STEP / 10) ** 2:
            return parameters + move
        rounding = 1e-14 * abs(point.value)
        while halvings < _MOST_HALVINGS:
            gain = likelihood.value(parameters + move) - point.value + tilt @ move
            if gain >= promise / 4 - rounding:
                break
            move, promise, halvings = move / 2, promise / 2, halvings + 1
        else:
            break
        parameters = parameters + move
    return np.full_like(parameters, np.nan)
