"""Scoring tables with a model, and saving and loading it, against a scikit-learn Pipeline."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import joblib
import numpy as np

import separatrix as sx
from benchmarks import files
from benchmarks.data import Data, simulated
from benchmarks.scripts import command, script
from benchmarks.workload import Agreement, Contender, Workload

IMPORTS = ("pandas", "polars", "sklearn.compose", "sklearn.linear_model", "sklearn.svm")
SCORING = """
import {library}
frame = {library}.read_csv(new{options})
probability = pipeline.predict_proba(frame)[:, 1]
result = {library}.DataFrame({{"prediction": probability >= 0.5, "probability": probability}})
result.{write}
"""
SCORING_SCRIPTS = {
    "polars": SCORING.format(library="polars", options="", write="write_csv(out)"),
    "pandas": SCORING.format(
        library="pandas", options=", engine='pyarrow'", write="to_csv(out, index=False)"
    ),
}


def our_model(data: Data, kind: str = "logistic") -> Any:
    return getattr(sx, kind)("default ~ .", data.X["table"])


def their_model(data: Data, kind: str = "logistic", library: str = "sklearn") -> Any:
    import polars as pl
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = pl.read_csv(data.X["table"])
    encoder = make_column_transformer(
        (StandardScaler(), files.LOAN_NUMBERS),
        (OneHotEncoder(drop="first", sparse_output=False), files.LOAN_CATEGORIES),
    )
    if kind == "svm":
        estimator = resolve_name(f"{library}.svm.SVC")(gamma=1 / 11)
    else:
        estimator = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    return make_pipeline(encoder, estimator).fit(frame.drop("default"), frame["default"])


def new_rows(data: Data) -> Any:
    import pandas as pd

    return pd.read_csv(data.X["new"])


def our_answers(model: Any, frame: Any) -> Any:
    return model.predict(frame).iloc[:, 1]


def their_answers(model: Any, frame: Any) -> Any:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(frame)[:, 1]
    return model.decision_function(frame)


def agreement(measure: Callable[[Data, Any], Any], kind: str) -> Agreement:
    """Two SVMs agree only as far as the peer's default tolerance takes it."""
    return Agreement(measure, within=1e-6 if kind == "logistic" else 1e-2)


def frame_scoring(name: str, kind: str, rows: int, new: int) -> Workload:
    def side(label: str, fit: Any, answers: Any, *imports: str) -> Contender:
        return Contender(
            label,
            lambda ready, tol: answers(*ready),
            lambda data: (fit(data, kind), new_rows(data)),
            (*IMPORTS, *imports),
        )

    ours = side("separatrix", our_model, our_answers, "separatrix.logistic")
    peer = side("scikit-learn", their_model, their_answers)
    if kind == "svm":
        onedal = partial(their_model, library="sklearnex")
        peer = side("scikit-learn, oneDAL", onedal, their_answers, "sklearnex.svm")
    accuracy = agreement(lambda data, answers: np.asarray(answers)[::1000], kind)
    return Workload("Scoring a table", name, files.loans(rows, new), ours, [peer], accuracy)


def number_scoring(library: str, columns: int, new: int) -> Workload:
    """A frame of nothing but numbers, which scikit-learn takes as one array."""

    def frame(X: Any, **more: Any) -> Any:
        named = {f"x{j}": column.copy() for j, column in enumerate(X.T)}
        return resolve_name(f"{library}.DataFrame")(named | more)

    def our_fit(data: Data) -> tuple[Any, Any]:
        return sx.logistic("y ~ .", frame(data.X, y=data.y)), frame(data.new)

    def their_fit(data: Data) -> tuple[Any, Any]:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        estimator = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
        pipeline = make_pipeline(StandardScaler(), estimator)
        return pipeline.fit(frame(data.X), data.y), frame(data.new)

    def our_job(ready: tuple[Any, Any], tol: float | None) -> Any:
        return ready[0].predict(ready[1])["probability"]

    return Workload(
        "Scoring a table",
        f"{library} frame of numbers, {new:,} x {columns}",
        simulated(5000, columns, new=new),
        Contender("separatrix", our_job, our_fit, (*IMPORTS, "separatrix.logistic")),
        [Contender("scikit-learn", lambda ready, tol: their_answers(*ready), their_fit, IMPORTS)],
        agreement(lambda data, answers: np.asarray(answers)[::100], "logistic"),
    )


def write_scores(ready: Data, tol: float | None) -> None:
    from separatrix.tables.writing import write_table

    write_table(ready.X["model"].predict_batches(ready.X["new"]), Path(ready.X["out"]))


def written_probabilities(data: Data, result: None) -> np.ndarray:
    import polars as pl

    sample = pl.read_csv(data.X["out"])["probability"].gather_every(1000).to_numpy()
    Path(data.X["out"]).unlink()  # So that no contender is credited with another's file.
    return sample


OUR_FILE_SCORING = Contender(
    "separatrix",
    write_scores,
    lambda data: Data(data.X | {"model": our_model(data)}),
    ("separatrix.logistic",),
)


def file_scoring(new: int) -> Workload:
    peers = [
        script(
            f"{library}, scikit-learn",
            text,
            new_process=False,
            prepare=lambda data: Data(data.X | {"pipeline": their_model(data)}),
            imports=IMPORTS,
        )
        for library, text in SCORING_SCRIPTS.items()
    ]
    name, data = f"CSV to CSV, {new:,} rows", files.loans(20_000, new)
    accuracy = Agreement(written_probabilities, within=1e-6)
    return Workload("Scoring a table", name, data, OUR_FILE_SCORING, peers, accuracy)


def command_scoring(new: int) -> Workload:
    in_process = file_scoring(new)

    def with_saved_models(folder: Path | None) -> Data:
        data = in_process.data(folder)
        our_model(data).save(ours := files.scratch("loans.sx"))
        joblib.dump(their_model(data), theirs := files.scratch("loans.joblib"))
        return Data(data.X | {"ours": str(ours), "theirs": str(theirs)})

    loading = "import joblib\npipeline = joblib.load(theirs)"
    return replace(
        in_process,
        name=f"whole command, loading included, {new:,} rows",
        data=with_saved_models,
        ours=command("predict", "{ours}", "{new}", "-o", "{out}"),
        peers=[
            script(f"joblib, {library}, scikit-learn", loading + text, new_process=True)
            for library, text in SCORING_SCRIPTS.items()
        ],
    )


#: How each side writes a model to a path and reads it back.
STORES = {
    "separatrix": (lambda model, path: model.save(path), lambda path: sx.load(path)),
    "pickle": (
        lambda model, path: path.write_bytes(pickle.dumps(model, protocol=5)),
        lambda path: pickle.loads(path.read_bytes()),
    ),
    "joblib": (joblib.dump, joblib.load),
}


def storing(action: str, kind: str, rows: int) -> Workload:
    def side(store: str) -> Contender:
        save, load = STORES[store]
        fit = our_model if store == "separatrix" else their_model

        def prepare(data: Data) -> tuple[Any, Path]:
            save(model := fit(data, kind), path := files.scratch(f"{store}.sx"))
            return model, path

        def job(ready: tuple[Any, Path], tol: float | None) -> tuple[str, Path]:
            save(*ready) if action == "save" else load(ready[1])
            return store, ready[1]

        return Contender(store, job, prepare, (*IMPORTS, "separatrix.load"))

    def answers(data: Data, result: tuple[str, Path]) -> Any:
        store, path = result
        score = our_answers if store == "separatrix" else their_answers
        return np.asarray(score(STORES[store][1](path), new_rows(data)))

    ours, *peers = map(side, STORES)
    name = f"{action}, {'SVM' if kind == 'svm' else kind}, fitted to {rows:,} rows"
    data = files.loans(rows, new=100)
    return Workload("Saving and loading", name, data, ours, peers, agreement(answers, kind))


WORKLOADS = [
    frame_scoring("pandas frame, one row", "logistic", 20_000, 1),
    frame_scoring("pandas frame, 1,000,000 rows", "logistic", 20_000, 1_000_000),
    frame_scoring("pandas frame, SVM, 100,000 rows", "svm", 5000, 100_000),
    number_scoring("pandas", 200, 10_000),
    number_scoring("polars", 30, 200_000),
    file_scoring(3_000_000),
    command_scoring(100),
    command_scoring(1_000_000),
    *(
        storing(action, kind, rows)
        for kind, rows in [("logistic", 20_000), ("svm", 5000)]
        for action in ("save", "load")
    ),
]
