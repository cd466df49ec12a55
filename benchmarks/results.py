"""The results file: one record for each workload, with the machine that it was measured on."""

import json
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib

from separatrix.linalg import simd

Record = dict[str, Any]
RESULTS = Path(__file__).parent / "results.json"
_PACKAGES = (
    "separatrix numpy scipy numba scikit-learn scikit-learn-intelex glum skglm statsmodels"
    " pandas polars"
)


def read(path: Path) -> dict[str, Record]:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def merge(path: Path, key: str, record: Record) -> None:
    records = read(path) | {key: record | {"hardware": hardware(), "versions": _versions()}}
    draft = path.with_suffix(".partial")
    draft.write_text(json.dumps(records, indent=1) + "\n", encoding="utf-8")
    draft.replace(path)


@cache
def hardware() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0]
        processor = processor.partition(":")[2].strip()
    vectors = f"{8 * simd.VECTOR_BYTES}-bit vectors"
    return f"{joblib.cpu_count()} cores of {processor} with {vectors}, {platform.system()}"


@cache
def _versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for package in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{package} {metadata.version(package)}")
    return ", ".join(found)
