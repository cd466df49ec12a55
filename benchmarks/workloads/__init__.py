"""One module per family of workloads, each with a ``WORKLOADS`` list. See `benchmarks.workload`."""

import pkgutil
from importlib import import_module

from benchmarks.workload import Workload


def discover() -> list[Workload]:
    modules = [
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    workloads = [workload for module in modules for workload in module.WORKLOADS]
    keys = [workload.key for workload in workloads]
    if repeated := {key for key in keys if keys.count(key) > 1}:
        raise ValueError(f"Workloads share a name: {sorted(repeated)}")
    return workloads
