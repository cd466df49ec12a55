"""An encoding's fills and polynomials, learned again from every row of a table in pieces.

Each function takes `rows`: for each piece, the columns and the weights of the rows that are used.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.linalg.spread import Spread, total
from separatrix.tables.coding import Coding, moments
from separatrix.tables.encoding import Encoding
from separatrix.tables.expressions import evaluate_numbers
from separatrix.tables.formula import Variable, categorical_columns
from separatrix.tables.values import Categories, Values, as_categories, filled, typical_value

_Used = tuple[Mapping[str, Values], Floats | None]
_BITS = 11
_SIGN = np.uint64(1 << 63)


def with_fills(encoding: Encoding, rows: Spread) -> Encoding:
    """Each column's `typical_value`."""
    labels = categorical_columns(encoding.formula.variables)
    columns = [column for column in encoding.columns if column.fill is not None]
    discrete = [c for c in columns if c.kind in ("text", "logical") or c.name in labels]
    fills = _medians([c.name for c in columns if c not in discrete], rows)
    counts = total(_counts, rows, [c.name for c in discrete]) if discrete else ()
    for column, count in zip(discrete, counts, strict=True):
        values: Values
        if column.kind == "text":
            levels = column.spellings
            values = Categories(np.arange(len(levels)), levels)
        else:
            levels = tuple(count)
            values = np.array(levels, np.float64)
        weight = np.array([count[level] for level in levels])
        fills[column.name] = typical_value(values, weight, is_label=True)
    return replace(
        encoding, columns=tuple(replace(c, fill=fills.get(c.name)) for c in encoding.columns)
    )


def _counts(used: _Used, names: Sequence[str]) -> tuple[Counter[str], ...]:
    inputs, weight = used
    columns = (as_categories(getattr(inputs[name], "numbers", inputs[name])) for name in names)
    return tuple(Counter(dict(zip(c.levels, c.counts(weight), strict=True))) for c in columns)


def _medians(names: Sequence[str], rows: Spread) -> dict[str, Any]:
    """Each pass finds some more leading bits of the two middle values, from a histogram."""
    if not names:
        return {}
    found, below, half = np.zeros((len(names), 2), np.uint64), np.zeros((len(names), 2)), None
    for shift in (*range(64 - _BITS, 0, -_BITS), 0):
        running = below[..., None] + total(_histograms, rows, names, found, shift).cumsum(axis=2)
        half = running[:, 0, -1:] / 2 if half is None else half
        passed = np.stack([running[:, 0] < half, running[:, 1] <= half], axis=1)
        # Rounding must not lead past the last bin that holds anything.
        digit = (passed & (running < running[..., -1:])).sum(axis=2)
        before = np.concatenate([below[..., None], running], axis=2)
        below = np.take_along_axis(before, digit[..., None], 2)[..., 0]
        found |= digit.astype(np.uint64) << np.uint64(shift)
    middle = np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float64)
    return dict(zip(names, middle.mean(axis=1).tolist(), strict=True))


def _histograms(used: _Used, names: Sequence[str], found: np.ndarray, shift: int) -> Floats:
    inputs, weight = used
    width = _BITS if shift else 64 % _BITS
    result = np.zeros((len(names), 2, 1 << width))
    for j, name in enumerate(names):
        is_known, bits = ~np.isnan(inputs[name]), inputs[name].view(np.uint64)
        keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # These sort as the numbers do.
        for side in range(2):
            digits = (keys ^ found[j, side]) >> np.uint64(shift)
            own = is_known & (digits < 1 << width)
            chosen = None if weight is None else weight[own]
            result[j, side] = np.bincount(digits[own].astype(np.intp), chosen, 1 << width)
    return result


def with_polynomials(encoding: Encoding, rows: Spread) -> Encoding:
    """This takes one pass for each degree."""
    fills = {column.name: column.fill for column in encoding.columns}
    codings = list(encoding.codings)
    for place, variable in enumerate(encoding.formula.variables):
        if degree := len(codings[place].centres):
            sums = partial(total, _moments, rows, variable, fills)
            codings[place] = Coding.orthonormal(degree, sums)
    return replace(encoding, codings=tuple(codings))


def _moments(
    used: _Used,
    variable: Variable,
    fills: Mapping[str, Any],
    centres: Sequence[float],
    norms: Sequence[float],
) -> tuple[float, float]:
    inputs = {name: filled(used[0][name], fills[name]) for name in variable.columns}
    x = evaluate_numbers(variable.expression, inputs)
    return moments(x[np.isfinite(x)], centres, norms)  # Other rows are reported when encoded.
