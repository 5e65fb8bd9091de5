"""Dense columns: numbers, and factors that are written out as dummies."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from compreg._numerics import Array
from compreg._numerics.blocks import (
    Rows,
    pick,
)

ONE = np.ones((1, 1))

_MOST_VALUES_KEPT = 2_000_000
_WIDE = 40


@dataclass(frozen=True)
class DenseBlock:
    """`width` predictors on one design; a design of one row serves every row.

    `matrix` is rows × columns, and `matrix @ basis` has orthogonal columns of RMS 1 on
    the rows that were fitted. The block's θ are the coefficients of those, predictor by
    predictor. A search changes a predictor by at most `max_step` at a time.
    """

    matrix: Array
    basis: Array
    width: int
    max_step: float = np.inf
    offset: Array | None = None

    @property
    def size(self) -> int:
        return self.width * len(self.basis)

    @property
    def to_coefficients(self) -> Array:
        """The matrix that takes its θ to the coefficients of its own columns."""
        if self.width == 1:
            return self.basis
        return np.kron(np.eye(self.width), self.basis)

    @cached_property
    def _kept(self) -> Array:
        return self.basis.T @ self.matrix.T

    def columns(self, rows: Rows) -> Array:
        """The orthonormal columns, as columns × rows."""
        # For a wide design, finding them again costs as much as all the rest of a pass.
        most = _MOST_VALUES_KEPT * (25 if len(self.basis) >= _WIDE else 1)
        if len(self.matrix) == 1 or self.matrix.size <= most:
            return pick(self._kept, rows)
        return self.basis.T @ self.matrix[rows].T

    def take(self, rows: Rows) -> "DenseBlock":
        offset = None if self.offset is None else pick(self.offset, rows)
        return replace(self, matrix=pick(self.matrix.T, rows).T, offset=offset)

    def with_offset(self, offset: Array) -> "DenseBlock":
        """The block with another offset, which need not find its columns again."""
        twin = replace(self, offset=offset)
        vars(twin)["_kept"] = self._kept
        return twin

    def leverage(self, rows: Rows) -> Array:
        """These rows' leverage in the design, times the number of rows."""
        columns = self.columns(rows)
        return np.einsum("pn,pn->n", columns, columns)


def sum_over_rows(values: Array, columns: Array) -> Array:
    """Σ over rows of values (... × rows) times columns (p × rows), as ... × p."""
    if columns.shape[1] == 1:
        return values.sum(axis=-1, keepdims=True) * columns[:, 0]
    flat = np.dot(values.reshape(-1, columns.shape[1]), columns.T)
    return flat.reshape(*values.shape[:-1], -1)


def row_kron(values: Array, columns: Array) -> Array:
    """Kronecker's product by row: ... × a × rows and p × rows give ... × ap × rows."""
    product = values[..., None, :] * columns
    return product.reshape(*values.shape[:-2], -1, product.shape[-1])


def weighted_gram(weights: Array, left: Array, right: Array) -> Array:
    """Σ over rows of weights (... × rows) × left × right, as ... × p × q."""
    if left.shape[::-1] < right.shape[::-1]:
        return weighted_gram(weights, right, left).swapaxes(-1, -2)
    if right.shape[1] == 1:
        return sum_over_rows(weights, left)[..., None] * right[:, 0]
    if left is right and len(left) >= _WIDE and weights.size == left.shape[1]:
        # A product with its own transpose takes half the work.
        scaled = left * np.sqrt(abs(weights.ravel()))
        negative = scaled[:, weights.ravel() < 0]
        summed = scaled @ scaled.T - 2 * (negative @ negative.T)
        return summed.reshape(*weights.shape[:-1], *summed.shape)
    if weights.size == left.shape[1]:
        summed = np.dot(left, (right * weights.ravel()).T)
        return summed.reshape(*weights.shape[:-1], *summed.shape)
    if weights[..., 0].size > len(left):
        # With many weights to a row, it is cheaper to multiply the columns first.
        summed = sum_over_rows(weights, row_kron(left, right))
        return summed.reshape(*weights.shape[:-1], len(left), len(right))
    return sum_over_rows(weights[..., None, :] * right, left).swapaxes(-1, -2)
