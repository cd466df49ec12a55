"""Our time and memory at some number of rows and at ten times as many. There are no peers."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import separatrix as sx
from benchmarks import files, floors
from benchmarks.data import Data, Source, simulated
from benchmarks.workload import Contender, Error, Workload, fit
from benchmarks.workloads.cluster import BLOCK_ROWS, Recipe
from benchmarks.workloads.table_models import OUR_FILE_SCORING, our_model

FAMILY = "Ten times the rows"
CONVERGED = Error(lambda data, model: not getattr(model, "estimator", model).converged_, within=0)


def parquet_folder(rows: int) -> Source:
    def write(data_folder: Any) -> Data:
        import polars as pl

        (folder := files.scratch(f"parts-{rows}")).mkdir()
        for number in range(rows // BLOCK_ROWS):
            X, y = Recipe((rows, 50), 0.7).block(number)
            frame, path = pl.DataFrame(X).with_columns(y=y.astype(bool)), f"{number}.parquet"
            frame.write_parquet(folder / path, compression="lz4", row_group_size=25_000)
        return Data(folder)

    return write


def stream(data: Data, tol: float | None) -> Any:
    os.environ["SEPARATRIX_MEMORY_MB"] = "500"  # Every job has a process of its own.
    return sx.logistic("y ~ .", data.X)


def share_unscored(data: Data, result: None) -> float:
    import polars as pl

    scored = pl.scan_csv(data.X["out"]).select(pl.col("probability").count()).collect().item()
    return abs(1 - scored / pl.scan_csv(data.X["new"]).select(pl.len()).collect().item())


def pair(
    job: str,
    rows: int,
    data: Callable[[int], Source],
    ours: Contender,
    accuracy: Error = CONVERGED,
    **settings: Any,
) -> list[Workload]:
    return [
        Workload(
            FAMILY, f"{job}, {n:,} rows", data(n), ours, [], accuracy, rivals=False, **settings
        )
        for n in (rows, 10 * rows)
    ]


tall = partial(simulated, columns=30, correlation=0.5)
by_formula = partial(Contender, "separatrix", imports=("separatrix.logistic",))

WORKLOADS = [
    *pair("logistic fit, 30 columns", 200_000, tall, fit("separatrix.LogisticRegression")),
    *pair("linear SVM fit, 30 columns", 200_000, tall, fit("separatrix.LinearSVC", loss="hinge")),
    *pair(
        "RBF SVM fit, 10 columns",
        5000,
        partial(simulated, columns=10, curved=True, signal=6),
        fit("separatrix.SVC"),
        floor=floors.kernel_entries,
    ),
    *pair(
        "reading a CSV file and fitting",
        300_000,
        files.loans,
        by_formula(lambda data, tol: our_model(data)),
    ),
    *pair(
        "scoring a CSV file",
        300_000,
        partial(files.loans, 20_000),
        OUR_FILE_SCORING,
        Error(share_unscored, within=0),
    ),
    *pair("streamed fit from Parquet, 50 columns", 500_000, parquet_folder, by_formula(stream)),
]
