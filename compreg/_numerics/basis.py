"""An orthonormal basis for a design's columns, and the test of its rank."""

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks, thread_map, thread_sum

# Legitimate designs, such as a year and its square, come down to about 1e-6.
_DEPENDENT_BELOW = 1e-10
_GRAM_TRUSTED_ABOVE = 1e-3


class DependentColumnError(ValueError):
    """A column is a combination of earlier ones, which are listed as `partners`."""

    def __init__(self, column: int, partners: list[int]) -> None:
        super().__init__(column, partners)
        self.column, self.partners = column, partners


def tall_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Row blocks for matrix products, which like more rows than columns."""
    return row_blocks(n_rows, min(n_columns, 16) // 4 + 1)


def orthonormalizer(matrix: Array) -> Array:
    """The upper triangular T for which `matrix @ T` has orthogonal columns of RMS 1."""
    n, p = matrix.shape
    blocks = tall_blocks(n, p)
    (gram,) = thread_sum(lambda rows: (matrix[rows].T @ matrix[rows],), blocks)
    lengths = np.sqrt(gram.diagonal())
    if not lengths.all():
        raise DependentColumnError(int(np.argmin(lengths)), [])
    root, failed = lapack.dpotrf(gram / lengths / lengths[:, None])
    if failed or not root.diagonal().min() > _GRAM_TRUSTED_ABOVE:
        root = _householder_root(matrix, lengths, blocks)
    return lapack.dtrtri(root)[0] * (np.sqrt(n) / lengths[:, None])


def _householder_root(matrix: Array, lengths: Array, blocks: list[slice]) -> Array:
    p = len(lengths)
    root = np.zeros((p, p))
    for part in thread_map(lambda rows: _triangle(matrix[rows] / lengths), blocks):
        root = _triangle(np.vstack([root, part]))
    small = abs(root.diagonal()) < _DEPENDENT_BELOW
    if small.any():
        j = int(np.argmax(small))
        weights = solve_triangular(root[:j, :j], root[:j, j])
        raise DependentColumnError(j, np.flatnonzero(abs(weights) > 1e-7).tolist())
    return root * np.sign(root.diagonal())[:, None]


def _triangle(matrix: Array) -> Array:
    return qr(matrix, mode="r", check_finite=False)[0][: matrix.shape[1]]
