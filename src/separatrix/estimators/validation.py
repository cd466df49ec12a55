"""Turn what users pass into arrays that solvers can trust, or say what is wrong with it."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_array

from separatrix.errors import DataError
from separatrix.linalg import cluster, devices, pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.sparse import is_canonical

_CELLS_PER_CHECK = 1 << 20
_GLIMPSE, _MANY_ENTRIES = 1000, 100_000
_MOST_SPARSE_COLUMNS = 1 << 28


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, ends: str = "()"
) -> None:
    """Require a number in an interval whose `ends` are open "(" or closed "["."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        if above and (number <= high if ends[1] == "]" else number < high):
            return
    interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
    raise ValueError(f"{name} must be a number in {interval}, not {value!r}.")


def check_integer(name: str, value: Any, low: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < low:
        raise ValueError(f"{name} must be a whole number of at least {low}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if (not isinstance(value, str | int) and np.ndim(value)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")


def as_features(X: Any, *, keep_integers: bool = False, device: devices.Device = None) -> Features:
    """Return X as a 2-D float array, as CSR with no repeated entries, or as a tensor on `device`.

    X is never changed.
    """
    if cluster.is_dask(X):
        X = cluster.gathered(X)
    if device is not None:
        is_ready = devices.is_tensor(X) and X.ndim == 2 and X.numel() and not X.is_complex()
        tensor = devices.placed(devices.plain(X) if is_ready else as_features(X), device)
        return tensor if tensor.is_floating_point() and tensor.itemsize > 1 else tensor.double()
    X = devices.to_host(X)
    if type(X) is np.ndarray and X.ndim == 2 and X.size:
        if X.dtype in (np.float64, np.float32):
            return X
        # Each type needs its own compiled code, which only a large array repays.
        if keep_integers and X.size > 1 << 20 and X.dtype.kind in "biu" and X.dtype.isnative:
            return X.view(np.uint8) if X.dtype.kind == "b" else X
    if nw.dependencies.is_into_dataframe(X):
        _reject_text_columns(X)
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 2 and shape[0] == 0:
        raise DataError("X has no rows. Check any filter or split that produced it.")
    X = check_array(X, accept_sparse="csr", dtype=(np.float64, np.float32), ensure_all_finite=False)
    if sparse.issparse(X):
        if X.shape[1] > _MOST_SPARSE_COLUMNS:
            raise DataError(
                f"X has {X.shape[1]:,} columns, and the limit is {_MOST_SPARSE_COLUMNS:,}, since a "
                "fit keeps numbers for each. Drop the empty ones, or hash to fewer."
            )
        X = sparse.csr_array(X)
        # Compiled code follows the indices without checking them.
        if X.nnz < _MANY_ENTRIES or not is_canonical(X):
            X.check_format()
            if not X.has_canonical_format:
                X = X.copy()
                X.sum_duplicates()
    return X


def _reject_text_columns(frame: Any) -> None:
    for name, dtype in nw.from_native(frame).collect_schema().items():
        if dtype in (nw.String, nw.Categorical, nw.Enum) or dtype.is_temporal():
            raise DataError(
                f"Column {name!r} of X holds {dtype} values, not numbers. Encode it, or use "
                "sx.logistic or sx.svm, which take a formula and do that."
            )


def reject_non_finite(X: Features, column_names: Sequence[str] | None = None) -> None:
    """Name the first cell that is NaN or infinite."""
    if devices.is_tensor(X) and X.amin().isfinite() & X.amax().isfinite():
        return
    X = devices.to_host(X)
    is_sparse = sparse.issparse(X)
    cells = X.data[:, None] if is_sparse else X
    pieces = pool.spans(len(cells), _CELLS_PER_CHECK // cells.shape[1])
    finite = pool.run(lambda span: np.isfinite(cells[slice(*span)]).all(), pieces)
    if all(finite):
        return
    start, stop = pieces[finite.index(np.False_)]
    row, column = np.argwhere(~np.isfinite(cells[start:stop]))[0] + (start, 0)
    value = cells[row, column]
    if is_sparse:
        row, column = np.searchsorted(X.indptr, row, side="right") - 1, X.indices[row]
    name = column if column_names is None else repr(str(column_names[column]))
    raise DataError(
        f"X has {'NaN' if np.isnan(value) else 'infinity'} in row {row}, column {name} "
        "(counting from 0). Remove that row, or fill in the value."
    )


def as_column(name: str, values: Any, n_rows: int) -> NDArray[Any]:
    """Return one value for each row of X."""
    column = np.asarray(devices.to_host(values))
    if column.ndim == 2 and column.shape[1] == 1:
        warnings.warn(
            f"A column-vector {name} was passed when a 1d array was expected; it was flattened.",
            DataConversionWarning,
            stacklevel=2,
        )
        column = column[:, 0]
    if column.ndim != 1:
        raise DataError(f"{name} should be a 1d array, but its shape is {column.shape}.")
    if len(column) != n_rows:
        raise DataError(
            f"X has {n_rows} rows and {name} has {len(column)}: inconsistent numbers of samples. "
            "Give one value for each row."
        )
    return column


def as_numbers(name: str, values: Any, n_rows: int, *, low: float = -math.inf) -> Floats:
    """Return one finite float64 of at least `low` for each row. A scalar serves every row."""
    if isinstance(values, Real):
        values = np.full(n_rows, values)
    numbers = np.ascontiguousarray(as_column(name, values, n_rows), dtype=np.float64)
    valid = np.isfinite(numbers) & (numbers >= low)
    if not valid.all():
        row = int(np.argmin(valid))
        rule = "finite and not negative" if low == 0 else "finite"
        raise DataError(
            f"{name} is {numbers[row]} in row {row} (counting from 0). Every value must be {rule}."
        )
    return numbers


def as_frequencies(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    return as_numbers("sample_weight", sample_weight, n_rows, low=0)


def encode_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], Ints]:
    """Return the sorted classes, and each row's position among them."""
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None.")
    labels = as_column("y", y, n_rows)
    if labels.dtype.kind in "OT":
        return _encode_objects(labels)
    if labels.dtype.kind == "c":
        raise DataError("Complex data not supported: y must hold class labels.")
    if labels.dtype.kind in "biuf":
        low, high = labels.min(), labels.max()
        is_high = labels == high
        # Two classes and small numbers need no sort, which costs as much as a narrow fit.
        if low < high and np.count_nonzero(is_high | (labels == low)) == n_rows:
            classes, codes = np.array([low, high]), is_high.astype(np.intp)
        elif labels.dtype.kind in "iu" and 0 <= low <= high < n_rows:
            is_present = np.bincount(labels.astype(np.intp, copy=False)) > 0
            classes = is_present.nonzero()[0].astype(labels.dtype)
            codes = (is_present.cumsum() - 1).take(labels.astype(np.intp, copy=False))
        else:
            classes, codes = np.unique(labels, return_inverse=True)
        _reject_continuous(classes, codes)
        return classes, codes
    return np.unique(labels, return_inverse=True)


def _encode_objects(labels: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    if labels.dtype.kind == "O" and len(labels) > 4 * _GLIMPSE:
        # Rows usually share a few objects, whose addresses are quicker to compare than their text.
        addresses, step = np.frombuffer(labels.tobytes(), np.intp), len(labels) // _GLIMPSE
        seen, first = np.unique(addresses[::step], return_index=True)
        if len(seen) < _GLIMPSE / 4 and all(type(one) is str for one in labels[first * step]):
            places = seen.searchsorted(addresses)
            if (seen.take(places, mode="clip") == addresses).all():
                classes, codes = _encode_objects(labels[first * step])
                return classes, codes.take(places)
    values = labels.tolist()
    distinct = set(values)
    if not all(isinstance(label, str) for label in distinct):
        if all(isinstance(label, Real | np.bool_) for label in distinct):
            return encode_labels(np.array(values), len(values))
        row = next(row for row, label in enumerate(values) if not isinstance(label, str))
        raise DataError(
            f"Unknown label type: y has {values[row]!r} in row {row} (counting from 0). Labels "
            "must be all text or all whole numbers; remove rows whose label is missing."
        )
    position = {label: code for code, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(position.__getitem__, values), np.intp, len(values))
    return np.array(list(position), dtype=object), codes


def _reject_continuous(classes: NDArray[Any], codes: Ints) -> None:
    if classes.dtype.kind != "f":
        return
    for valid, advice in (
        (np.isfinite(classes), "Remove rows whose label is missing (NaN) or infinity."),
        (classes == np.floor(classes), "Unknown label type: continuous. Cut y into classes."),
    ):
        if not valid.all():
            row = int(np.argmin(valid[codes]))
            raise DataError(f"y is {classes[codes[row]]} in row {row} (counting from 0). {advice}")


def class_factors(class_weight: Any, classes: NDArray[Any], totals: Floats) -> Floats:
    """Return each class's multiplier. `totals` is the summed row weight of each class."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / (len(classes) * totals)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so extra keys are a mistake only if a class is left unnamed too.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {labels}.")
    for label, factor in class_weight.items():
        check_number(f"class_weight[{label!r}]", factor, 0, ends="[)")
    return np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
