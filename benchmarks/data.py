"""Data for workloads: float64, shuffled with a fixed seed, and loaded only when needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit


class MissingDataError(Exception):
    """The workload needs a file that the data folder does not have."""


@dataclass(frozen=True)
class Data:
    #: An array or a CSR matrix. Anything else that pickles, such as a path, is passed on as it is.
    X: Any
    y: Any = None
    #: Rows to predict.
    new: Any = None

    def head(self, rows: int = 1500) -> "Data":
        """A slice to warm up on."""
        if not _is_matrix(self.X):
            return self
        return Data(*(part if part is None else part[:rows] for part in (self.X, self.y, self.new)))

    def stored_as(self, dtype: str, storage: str) -> "Data":
        def convert(X: Any) -> Any:
            if not _is_matrix(X):
                return X
            if storage == "dense":
                X = X.toarray() if sparse.issparse(X) else X
            elif storage == "fortran":
                X = np.asfortranarray(X.toarray() if sparse.issparse(X) else X)
            elif storage != "given":
                X = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix}[storage](X)
            return X.astype(dtype, copy=False)

        return replace(self, X=convert(self.X), new=convert(self.new))


#: Makes the data, given the data folder if there is one.
Source: TypeAlias = Callable[[Path | None], Data]


def _is_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray) or sparse.issparse(X)


def locate(folder: Path | None, name: str) -> Path:
    if folder is None or not (folder / name).exists():
        raise MissingDataError(f"needs {name} in the folder given to --data")
    return folder / name


def real(
    name: str,
    *,
    rows: int | None = None,
    event: int | None = None,
    std: bool = False,
    divide: float = 1,
    dense: bool = False,
    tfidf: bool = False,
    new: int = 0,
) -> Source:
    """The set in ``name.npz``: `X` and `y`, or CSR's `data`, `indices`, `indptr`, `shape` and `y`.

    `event` sets that class against the rest, and `std` standardises the columns. The last `new`
    rows are the ones to predict; they are training rows too unless `rows` leaves them out.
    """

    def load(folder: Path | None) -> Data:
        with np.load(locate(folder, f"{name}.npz")) as file:
            y = file["y"]
            if "X" in file:
                X = file["X"]
            else:
                parts = file["data"], file["indices"], file["indptr"]
                X = sparse.csr_matrix(parts, shape=tuple(file["shape"]))
        order = np.random.default_rng(0).permutation(len(y))
        X, y = X[order].astype(np.float64) / divide, y[order]
        if tfidf:
            from sklearn.feature_extraction.text import TfidfTransformer

            X = TfidfTransformer().fit_transform(X)
        if sparse.issparse(X):
            X = X.toarray() if dense or std else X.sorted_indices()
        if std:
            spread = X[:rows].std(axis=0)
            X = (X - X[:rows].mean(axis=0)) / np.where(spread > 0, spread, 1)
        labels = np.unique(y, return_inverse=True)[1] if event is None else (y == event).astype(int)
        return Data(X[:rows], labels[:rows], X[-new:] if new else None)

    return load


def simulated(
    rows: int,
    columns: int,
    *,
    correlation: float = 0.0,
    classes: int = 2,
    signal: float = 2.0,
    curved: bool = False,
    share: float = 0.5,
    new: int = 0,
) -> Source:
    """Normal columns, neighbours correlated as given, with labels drawn from a logistic model.

    `signal` is the standard deviation of the scores. `curved` adds products of columns to them.
    `share` is about how many of the rows are events.
    """

    def load(folder: Path | None) -> Data:
        random, total = np.random.default_rng(0), rows + new
        X = random.standard_normal((total, columns))
        if correlation:
            lag = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
            mixing = np.linalg.cholesky(correlation**lag).T
            for start in range(0, total, 10_000):
                X[start : start + 10_000] = X[start : start + 10_000] @ mixing
        scores = X @ random.standard_normal((columns, classes if classes > 2 else 1))
        if curved:
            scores = scores / scores.std() + X[:, :1] * X[:, 1:2]
        scores *= signal / scores.std()
        if classes == 2:
            if share != 0.5:
                scores -= np.quantile(scores[:, 0] + random.logistic(size=total), 1 - share)
            y = (random.random(total) < expit(scores[:, 0])).astype(int)
        else:
            y = np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
        return Data(X[:rows], y[:rows], X[rows:] if new else None)

    return load


def documents(rows: int, words: int, *, classes: int = 2, new: int = 0) -> Source:
    """Sparse rows of unit length, each of 60 words drawn by Zipf's law, with logistic labels."""

    def load(folder: Path | None) -> Data:
        random, total = np.random.default_rng(0), rows + new
        drawn = (words ** random.random(60 * total)).astype(int)
        X = sparse.csr_matrix((np.log(2.0 + drawn), (np.arange(60 * total) // 60, drawn)))
        X.resize(total, words)
        X.data /= np.repeat(np.sqrt(X.power(2) @ np.ones(words)), np.diff(X.indptr))
        scores = X @ random.standard_normal((words, classes))
        scores -= scores.mean(axis=0)
        y = np.argmax(4 * scores / scores.std() + random.gumbel(size=scores.shape), axis=1)
        return Data(X[:rows], y[:rows], X[rows:] if new else None)

    return load
