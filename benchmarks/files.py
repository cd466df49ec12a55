"""Tables on disk for workloads. `Data.X` is then a dict of paths, under names that scripts use."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import Data, Source, locate

EXAMPLES = Path(__file__).parents[1] / "examples"
LOAN_NUMBERS, LOAN_CATEGORIES = ["balance", "income", "age"], ["student", "region"]


def scratch(name: str) -> Path:
    """A path in the run's own temporary folder, which workloads share."""
    return Path(tempfile.gettempdir()) / name


def public(name: str) -> Source:
    return lambda folder: Data({"table": str(locate(folder, name))})


def example(name: str) -> Source:
    return lambda folder: Data({"table": str(EXAMPLES / name)})


def loans_file(rows: int) -> str:
    """A CSV file of simulated loans: three numbers, two categories and whether each defaulted."""
    import polars as pl

    if not (path := scratch(f"loans-{rows}.csv")).exists():
        random = np.random.default_rng(0)
        balance = random.gamma(3, 280, rows).round(2)
        columns = {
            "balance": balance,
            "income": random.normal(35_000, 12_000, rows).round(2),
            "age": random.integers(18, 80, rows),
            "student": pl.Series(["No", "Yes"]).gather(random.integers(0, 2, rows)),
            "region": pl.Series(list("ABCDEFGH")).gather(random.integers(0, 8, rows)),
            "default": (random.logistic(size=rows) < balance / 400 - 3).astype(int),
        }
        pl.DataFrame(columns).write_csv(path)
    return str(path)


def loans(rows: int, new: int = 0) -> Source:
    """A `table` to train on; with `new`, also one to score and a place `out` for the scores."""

    def write(folder: Path | None) -> Data:
        scoring = {"new": loans_file(new), "out": str(scratch("scored.csv"))} if new else {}
        return Data({"table": loans_file(rows), **scoring})

    return write


def csv_table(source: Source) -> Source:
    """Columns ``column_0`` and so on, and ``y``."""

    def write(folder: Path | None) -> Data:
        import polars as pl

        data, path = source(folder), str(scratch("table.csv"))
        pl.DataFrame(data.X.round(4)).with_columns(y=data.y).write_csv(path)
        return Data({"table": path})

    return write


def libsvm_text(source: Source) -> Source:
    def write(folder: Path | None) -> Data:
        from sklearn.datasets import dump_svmlight_file

        data, path = source(folder), str(scratch("rows.txt"))
        dump_svmlight_file(data.X, data.y, path, zero_based=False)
        return Data({"table": path})

    return write
