"""A boundary plot on a 300 x 300 grid, drawn to pixels, against DecisionBoundaryDisplay.

The peer draws only its shaded scores. We also draw the rows, the margins and the legend.
"""

from dataclasses import replace
from typing import Any

import numpy as np

import separatrix as sx
from benchmarks.data import Data, Source, simulated
from benchmarks.workload import Contender, Error, Workload, fit

_IMPORTS = ("matplotlib.figure", "matplotlib.backends.backend_agg")
_RESOLUTION = 300


def drawing(fitting: Contender, draw: Any, *imports: str) -> Contender:
    def job(ready: tuple[Any, Data], tol: float | None) -> Any:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        ax = Figure().add_subplot()
        draw(*ready, ax)
        FigureCanvasAgg(ax.figure).draw()
        return ready[0], ax

    return replace(
        fitting,
        prepare=lambda data: (fitting.job(data, None), data),
        job=job,
        imports=(*fitting.imports, *_IMPORTS, *imports),
    )


def ours(fitted: Any, data: Data, ax: Any) -> None:
    sx.plots.boundary(fitted, data.X, data.y, resolution=_RESOLUTION, ax=ax)


def theirs(fitted: Any, data: Data, ax: Any) -> None:
    from sklearn.inspection import DecisionBoundaryDisplay

    is_binary = len(fitted.classes_) == 2
    DecisionBoundaryDisplay.from_estimator(
        fitted,
        data.X,
        grid_resolution=_RESOLUTION,
        response_method="decision_function" if is_binary else "predict",
        ax=ax,
    )


def stray(data: Data, result: Any) -> float:
    """The share of our boundary around which the prediction does not change.

    The peer shades the fit's own answers and draws no line, so it need only have drawn something.
    """
    fitted, ax = result
    if not type(fitted).__module__.startswith("separatrix"):
        return float(not (ax.collections or ax.images))
    lines = [each.get_paths()[0] for each in ax.collections if each.get_gid() == "boundary"]
    points = np.vstack([line.vertices for line in lines])
    cell = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) / _RESOLUTION
    around = [fitted.predict(points + cell * way) for way in ((1, 1), (1, -1), (-1, 1), (-1, -1))]
    return float(np.mean(np.ptp(around, axis=0) == 0))


def boundary(name: str, data: Source) -> Workload:
    display = "sklearn.inspection.DecisionBoundaryDisplay"
    peers = [
        drawing(fit("sklearnex.svm.SVC"), theirs, display).tried_as(
            "DecisionBoundaryDisplay with oneDAL", dtypes=("float32", "float64")
        ),
    ]
    mine = drawing(fit("separatrix.SVC"), ours, "separatrix.plots")
    return Workload("Boundary plot", name, data, mine, peers, Error(stray, within=0.01))


WORKLOADS = [
    boundary("RBF, 10,000 rows", simulated(10_000, 2, curved=True)),
    boundary("RBF, 5,000 rows, 4 classes", simulated(5_000, 2, classes=4)),
]
