"""Names for the array types that appear in signatures, and float64's precision."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
#: A two-dimensional NumPy array or a SciPy CSR array, of float32 or float64.
Features: TypeAlias = Any

EPSILON = 2.0**-52
