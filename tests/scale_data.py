"""Tables for the tests of fits that are not in memory."""

import numpy as np
import polars as pl


def customers(n=20_000):
    """It has gaps, a row counter, and categories too rare for a sample to be sure of."""
    random = np.random.default_rng(0)
    age, spend = random.uniform(18, 80, n), random.normal(size=n)
    left = (age - 50) / 20 + spend > random.logistic(size=n)
    town = random.choice([f"town{k}" for k in range(60)], n).astype(object)
    for k in range(10):
        rows = 1000 * k + np.array([1, 2])
        town[rows], left[rows] = f"rare{k}", [True, False]
    frame = pl.DataFrame(
        {
            "row": np.arange(n),
            "seq": np.arange(n) + 1,
            "age": age,
            "spend": np.where(np.arange(n) % 100 == 7, np.nan, spend),
            "plan": random.choice(["basic", "plus", "pro"], n),
            "town": town.tolist(),
            "w": random.integers(0, 3, n),
            "left": np.where(left, "yes", "no"),
        }
    )
    return frame.fill_nan(None)


def write_parts(frame, folder, form, rows=5000):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(frame.iter_slices(rows)):
        getattr(part, f"write_{form}")(folder / f"part-{number}.{form}")
    return folder
