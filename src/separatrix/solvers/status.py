"""What every solver says about how it ended, how it reports, and when it goes past `tol`."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TypeAlias

#: Problems of up to this many rows are solved to full precision, whatever the tolerance.
SMALL = 1000

#: Called with the current relative gap, once per outer step.
Monitor: TypeAlias = Callable[[float], None]


class Status(Enum):
    CONVERGED = auto()
    #: The iteration limit came first.
    OUT_OF_STEPS = auto()
    #: Rounding hides any further progress.
    STALLED = auto()
    #: No optimum exists: a hard margin on overlapping classes, or a likelihood under separation.
    UNBOUNDED = auto()


def unmonitored(gap: float) -> None:
    """The monitor that ignores its reports."""
