"""Small tables for tests of figures and reports."""

import numpy as np
import polars as pl
from references import EXAMPLES

import separatrix as sx

PENGUINS = EXAMPLES / "penguins.csv"
ODD = ["<b>x</b>", "$a^$", "[red]"]


def table():
    random = np.random.default_rng(0)
    a, b, group = np.exp(random.normal(size=240) / 2), random.normal(size=240), np.arange(240) % 3
    y = random.random(240) < sx.sigmoid(3 * np.log(a) + 2 * b + group - 1)
    return pl.DataFrame({"a": a, "b": b, "g": np.array(list("uvw"))[group], "y": y})


def odd():
    """With names and labels that look like markup or mathematics."""
    rows = table()
    labels = np.where(rows["y"], "$y^$", "_<i>n</i>")
    named = rows.rename(dict(zip("abg", ODD, strict=True))).with_columns(y=labels)
    return named.with_columns(named["[red]"].replace({"u": "<script>", "v": "$v^$"}))
