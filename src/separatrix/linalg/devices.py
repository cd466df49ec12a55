"""PyTorch devices: which one a job runs on, how arrays get there and back, and its precision.

A device is a ``torch.device``, or None for our own compiled code. PyTorch is imported only once a
tensor or a device's name has asked for it.
"""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from separatrix.errors import DataError
from separatrix.linalg import pool

Device: TypeAlias = Any
Tensor: TypeAlias = Any

# Smaller tiles would crawl, and larger ones would save no time and delay Ctrl-C.
_SMALLEST_TILE_BYTES, _LARGEST_TILE_BYTES = 1 << 22, 1 << 29
_WAY_OUT = "Use device='cpu' (--device cpu)"


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def check_name(name: Any) -> None:
    if name is not None and not re.fullmatch(r"(cpu|cuda)(:(0|[1-9][0-9]?))?", str(name)):
        raise ValueError(f"device must be 'cpu', 'cuda' or such as 'cuda:1', not {name!r}.")


def is_pytorch(name: Any) -> bool:
    """Whether this name asks for PyTorch, whatever the input."""
    return name is not None and str(name) != "cpu"


def named(name: Any) -> Device:
    """The device of this name, or ValueError if this machine lacks it."""
    check_name(name)
    if not is_pytorch(name):
        return None
    try:
        import torch
    except ImportError as error:
        raise ValueError(
            f"The device {str(name)!r} needs PyTorch. Install it with: "
            'pip install "separatrix[gpu]"'
        ) from error
    device = torch.device(name)
    if device.type == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        found = f"only {count}, numbered from 0" if count else "no CUDA GPU"
        raise ValueError(
            f"There is no device {str(name)!r}: PyTorch {torch.__version__} finds {found}. "
            f"{_WAY_OUT}, or check the driver and that PyTorch was built for CUDA."
        )
    # "cuda" alone means the calling thread's current device, and our threads have their own.
    return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device


def choose(name: Any, X: Any, *, fitting: bool) -> Device:
    """Where to work on X. Only a fit insists on the named device: a model predicts anywhere."""
    if name is None:
        return X.device if is_tensor(X) and X.device.type in ("cpu", "cuda") else None
    if not fitting:
        with suppress(ValueError):
            return None if sparse.issparse(X) else named(name)
        return None
    device = named(name)
    if device is not None and sparse.issparse(X):
        raise DataError(
            f"The features are sparse, and the device {str(name)!r} takes only dense ones. "
            f"{_WAY_OUT}, which is made for sparse data, or pass X.toarray() to an estimator."
        )
    return device


def plain(tensor: Tensor) -> Tensor:
    """A dense tensor's values, cut loose from its gradients."""
    import torch

    if tensor.layout != torch.strided or tensor.is_meta:
        raise DataError(
            "A tensor must be dense and hold its values. Pass a sparse one as .to_dense(), or as "
            "a SciPy sparse array."
        )
    return tensor.detach()


def to_host(value: Any) -> Any:
    """A tensor as a NumPy array, with half precision widened. Anything else is unchanged."""
    if not is_tensor(value):
        return value
    tensor = plain(value).cpu()
    is_narrow = tensor.is_floating_point() and tensor.itemsize < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)


def placed(values: Any, device: Device) -> Any:
    """An array or a tensor on this device, in its own precision."""
    if device is None:
        return to_host(values)
    import torch

    with _memory_explained(device):
        if is_tensor(values):
            return values.to(device)
        is_regular = values.flags.forc and min(values.strides) >= 0
        return torch.tensor(values if is_regular else np.array(values, order="C"), device=device)


def tile_bytes(device: Device) -> int:
    """The size of one temporary array, of which every thread may hold a few."""
    if device.type == "cpu":
        return _SMALLEST_TILE_BYTES
    from torch import cuda

    spare = cuda.memory_reserved(device) - cuda.memory_allocated(device)
    free = cuda.mem_get_info(device)[0] + spare
    return int(np.clip(free // (8 * pool.width()), _SMALLEST_TILE_BYTES, _LARGEST_TILE_BYTES))


@contextmanager
def _memory_explained(device: Device) -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f"The data does not fit in the free memory of {device}. {_WAY_OUT}, or fewer rows."
        ) from error


class _FullPrecision:
    """Holds off TF32 and bfloat16 products. They are set for the process, so holders count."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._saved: list[tuple[Any, str]] = []
        self._older = "highest"

    def __enter__(self) -> None:
        import torch

        with self._lock:
            backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
            if not self._saved and any(b.fp32_precision not in ("none", "ieee") for b in backends):
                self._saved = [(backend, backend.fp32_precision) for backend in backends]
                for backend in backends:
                    backend.fp32_precision = "ieee"
                # PyTorch's older switch can be read only now, and must agree with the newer ones.
                self._older = torch.get_float32_matmul_precision()
                torch.set_float32_matmul_precision("highest")
            self._holders += 1

    def __exit__(self, *failure: object) -> None:
        import torch

        with self._lock:
            self._holders -= 1
            if self._saved and not self._holders:
                torch.set_float32_matmul_precision(self._older)
                for backend, precision in self._saved:
                    backend.fp32_precision = "none"  # An inherited setting must stay inherited.
                    if backend.fp32_precision != precision:
                        backend.fp32_precision = precision
                self._saved = []


_full_precision = _FullPrecision()


@contextmanager
def computing(device: Device) -> Iterator[None]:
    """Make float32 products true float32, whatever the caller has set for a network's sake."""
    import torch

    with _full_precision, torch.autocast(device.type, enabled=False), _memory_explained(device):
        yield
