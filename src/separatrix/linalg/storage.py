"""The one place that asks how features are stored."""

from scipy import sparse

from separatrix.linalg.arrays import Features
from separatrix.linalg.dense import DenseMatrix
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.sparse import SparseMatrix


def as_matrix(features: Features) -> Matrix:
    """Wrap validated features. Only an array that is contiguous in neither order is copied."""
    return SparseMatrix(features) if sparse.issparse(features) else DenseMatrix(features)
