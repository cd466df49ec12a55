"""The cost at which a support vector machine spends a given budget of slack.

The total slack is a continuous, piecewise linear function of the cost, which never rises. So the
cost is bracketed, and then found by Brent's method, which is exact once it is on the right piece.
"""

from collections.abc import Callable

from scipy.optimize import brentq

_FACTOR = 4.0
_MOST_WIDENINGS = 100


def find_cost(overspend: Callable[[float], float | None], first_cost: float) -> float | None:
    """Return a root of `overspend`, or None if it has none within reach.

    `overspend` gives the total slack less the budget, exactly 0 when that is near enough, and None
    at a cost too large to solve for.
    """
    cost, value = first_cost, overspend(first_cost)
    for widening in range(_MOST_WIDENINGS):
        if not value:
            return None if value is None else cost
        # Columns in very different units leave long plateaus, so the stride grows.
        factor = _FACTOR ** (1 + widening // 4)
        next_cost = cost * factor if value > 0 else cost / factor
        next_value = overspend(next_cost)
        if next_value and (next_value > 0) != (value > 0):
            known = {cost: value, next_cost: next_value}
            return brentq(
                lambda trial, known=known: known.get(trial) or overspend(trial) or 0.0,
                *sorted(known),
                xtol=1e-300,
                rtol=1e-13,
                disp=False,
            )
        cost, value = next_cost, next_value
    return None
