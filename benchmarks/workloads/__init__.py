"""One module per family of workloads, each with a ``WORKLOADS`` list. See `benchmarks.workload`."""

from importlib import import_module

from benchmarks.workload import Workload

#: In the order of the benchmark page.
MODULES = """
    kernel_svm logistic linear_svm linear_prediction inference tuning table_fits table_models plots
    cluster gpu growth
"""


def discover() -> list[Workload]:
    modules = [import_module(f"{__name__}.{name}") for name in MODULES.split()]
    workloads = [workload for module in modules for workload in module.WORKLOADS]
    keys = [workload.key for workload in workloads]
    if repeated := {key for key in keys if keys.count(key) > 1}:
        raise ValueError(f"Workloads share a name: {sorted(repeated)}")
    return workloads
