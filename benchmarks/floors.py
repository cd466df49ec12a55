"""The least time in which this machine could do a fit's unavoidable work."""

from timeit import repeat
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.data import Data


def seconds_per_entry(columns: int) -> float:
    """One entry of a float32 matrix product, at the best size of tile, shared among all cores."""
    rates = []
    with threadpool_limits(1):
        for size in 128, 256, 512, 1024:
            left, right = np.ones((size, columns), "f4"), np.ones((columns, size), "f4")
            names = {"matmul": np.matmul, "operands": (left, right, left @ right)}
            rates.append(min(repeat("matmul(*operands)", number=1, globals=names)) / size**2)
    return min(rates) / joblib.cpu_count()


def seconds_per_byte() -> float:
    """Reading an array that no cache can hold, on all cores."""
    values = np.ones(64 << 20)
    return min(repeat(lambda: values @ values, number=1)) / values.nbytes


def kernel_entries(data: Data, model: Any) -> dict[str, float]:
    """Checking an SVM's optimality takes the kernel between each row and each support vector."""
    (rows, columns), support = data.X.shape, len(model.support_)
    return {"support": support, "seconds": rows * support * seconds_per_entry(columns)}


def one_pass(data: Data, model: Any) -> dict[str, float]:
    X = data.X
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    return {"bytes": size, "seconds": size * seconds_per_byte()}
