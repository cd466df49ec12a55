"""A CUDA GPU against our own compiled code. There is no workload on a machine without one."""

import shutil
from importlib.util import find_spec

from benchmarks.data import simulated
from benchmarks.workload import Objective, Workload, fit
from benchmarks.workloads.kernel_svm import dual_objective


def has_cuda() -> bool:
    if not (shutil.which("nvidia-smi") and find_spec("torch")):
        return False
    import torch

    # Unlike is_available, this does not start CUDA, which forked jobs could then not use.
    return torch.cuda.device_count() > 0


RBF_FIT = Workload(
    "A GPU against our CPU path",
    "RBF SVM fit, simulated, 200,000 x 100",
    simulated(200_000, 100, signal=8, curved=True),
    ours=fit("separatrix.SVC", C=1, gamma=0.01, device="cuda"),
    peers=[fit("separatrix.SVC", C=1, gamma=0.01, device="cpu").tried_as("our CPU path")],
    accuracy=Objective(dual_objective, 1e-5),
    rivals=False,
)

WORKLOADS = [RBF_FIT] if has_cuda() else []
