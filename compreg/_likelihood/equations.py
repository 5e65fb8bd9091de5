"""Linear predictors from parameters, and the chain rule back to the parameters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy.linalg import solve_triangular

from compreg._numerics import Array
from compreg._numerics.basis import tall_blocks
from compreg._numerics.blocks import thread_map
from compreg._numerics.lowrank import Block, LowRank

Rows = slice | Array
ALL = slice(None)
CONSTANT = np.ones((1, 1))

_MOST_VALUES_KEPT = 2_000_000
_WIDE = 40


def pick(values: Array, rows: Rows) -> Array:
    """Select along the last axis, unless it has one entry that serves every row."""
    return values if values.shape[-1] == 1 else values[..., rows]


@dataclass(frozen=True)
class Equation:
    """`width` predictors on one design; a design of one row serves every row.

    `matrix @ basis` has orthonormal columns on the rows that were fitted.
    """

    matrix: Array
    basis: Array
    width: int
    max_step: float
    offset: Array | None = None

    @property
    def size(self) -> int:
        return self.width * len(self.basis)

    @cached_property
    def _kept(self) -> Array:
        return self.basis.T @ self.matrix.T

    def columns(self, rows: Rows) -> Array:
        """The basis's columns on these rows, with the rows on the last axis."""
        # For a wide design, finding them again costs as much as all the rest of a pass.
        most = _MOST_VALUES_KEPT * (25 if len(self.basis) >= _WIDE else 1)
        if len(self.matrix) == 1 or self.matrix.size <= most:
            return pick(self._kept, rows)
        return self.basis.T @ self.matrix[rows].T

    def take(self, rows: Rows) -> "Equation":
        offset = None if self.offset is None else pick(self.offset, rows)
        return replace(self, matrix=pick(self.matrix.T, rows).T, offset=offset)

    def leverage(self, rows: Rows) -> Array:
        """These rows' leverage in the design, times the number of rows."""
        columns = self.columns(rows)
        return np.einsum("pn,pn->n", columns, columns)


class System:
    """A model's equations on some rows. θ runs by equation, predictor, then column."""

    def __init__(self, equations: Iterable[Equation], n_rows: int) -> None:
        self.equations, self.n_rows = tuple(equations), n_rows
        edges = [0, *accumulate(equation.size for equation in self.equations)]
        self.slices = [slice(*edges[e : e + 2]) for e in range(len(self.equations))]
        self.size = edges[-1]

    def take(self, rows: Array) -> "System":
        return System((equation.take(rows) for equation in self.equations), len(rows))

    def first(self, count: int) -> "System":
        return System(self.equations[:count], self.n_rows)

    def intercepts_only(self) -> "System":
        flat = (replace(e, matrix=CONSTANT, basis=CONSTANT) for e in self.equations)
        return System(flat, self.n_rows)

    @cached_property
    def to_params(self) -> Array:
        """The upper triangular matrix that takes θ to the designs' own coefficients."""
        matrix, at = np.zeros((self.size, self.size)), 0
        for equation in self.equations:
            p = len(equation.basis)
            for _ in range(equation.width):
                matrix[at : at + p, at : at + p] = equation.basis
                at += p
        return matrix

    @cached_property
    def from_params(self) -> Array:
        return solve_triangular(self.to_params, np.eye(self.size))

    def columns(self, rows: Rows) -> list[Array]:
        return [equation.columns(rows) for equation in self.equations]

    def predictors(self, theta: Array, columns: list[Array], rows: Rows) -> list[Array]:
        """η by equation, as predictors × batch × rows, for a batch of θ."""
        out = []
        for equation, at, basis in zip(
            self.equations, self.slices, columns, strict=True
        ):
            weights = (
                theta[:, at].reshape(len(theta), equation.width, -1).swapaxes(0, 1)
            )
            eta = np.dot(weights.reshape(-1, len(basis)), basis)
            eta = eta.reshape(equation.width, len(theta), -1)
            if equation.offset is not None:
                eta = eta + pick(equation.offset, rows)
            out.append(eta)
        return out

    def row_predictors(self, theta: Array, rows: Rows) -> list[Array]:
        """η by equation, as predictors × rows, for one θ."""
        n = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        etas = self.predictors(theta[None], self.columns(rows), rows)
        return [np.broadcast_to(eta[:, 0], (len(eta), n)) for eta in etas]

    def gradient(self, scores: Sequence[Array], columns: list[Array]) -> Array:
        """Sum scores in η, as predictors × batch × rows, into batch × θ."""
        parts = [
            sum_over_rows(score, basis).swapaxes(0, 1).reshape(score.shape[1], -1)
            for score, basis in zip(scores, columns, strict=False)
        ]
        return np.concatenate(parts, axis=1)

    def row_gradients(self, scores: Sequence[Array], columns: list[Array]) -> Array:
        """Scores in η, as predictors × rows, turned into θ × rows."""
        pairs = zip(scores, columns, strict=False)
        return np.concatenate([_spread(score, basis) for score, basis in pairs])

    def information(
        self,
        blocks: Mapping[tuple[int, int], Block],
        columns: list[Array],
        shape: tuple[int, ...],
    ) -> Array:
        """Sum information in η, on batch × rows of this `shape`, into batch × θ × θ."""
        batch = shape[0]
        out = np.zeros((batch, self.size, self.size))
        for (e, f), block in blocks.items():
            if isinstance(block, LowRank):
                summed = _low_rank_information(block, columns[e], shape)
            else:
                summed = weighted_gram(
                    _in_full(block, shape), columns[e], columns[f]
                ).transpose(2, 0, 3, 1, 4)
                summed = summed.reshape(batch, self.equations[e].size, -1)
            out[:, self.slices[e], self.slices[f]] = summed
            if e != f:
                out[:, self.slices[f], self.slices[e]] = summed.swapaxes(1, 2)
        return out

    def predictor_cov(self, cov: Array, rows: Rows, slots: Sequence[int]) -> Array:
        """Each row's covariance of the predictors of `slots`, given that of θ."""
        columns = [self.equations[e].columns(rows) for e in slots]
        edges = [0, *accumulate(self.equations[e].width for e in slots)]
        out = np.empty((edges[-1], edges[-1], max(c.shape[1] for c in columns)))
        for i, e in enumerate(slots):
            for j, f in enumerate(slots[: i + 1]):
                left, right = columns[i], columns[j]
                half = (
                    cov[self.slices[e], self.slices[f]].reshape(-1, len(right)) @ right
                )
                half = half.reshape(
                    self.equations[e].width, len(left), -1, right.shape[1]
                )
                block = np.einsum("apb...,p...->ab...", half, left)
                out[edges[i] : edges[i + 1], edges[j] : edges[j + 1]] = block
                out[edges[j] : edges[j + 1], edges[i] : edges[i + 1]] = block.swapaxes(
                    0, 1
                )
        return out

    @cached_property
    def _step_scale(self) -> Array:
        limits = [1 / equation.max_step for equation in self.equations]
        return np.repeat(limits, [equation.size for equation in self.equations])

    def overreach(self, steps: Array) -> Array:
        """The largest change in any predictor, over its limit, for each step."""
        scaled = steps * self._step_scale
        # No row of an orthonormal basis is longer than √n, so short steps need no pass.
        bound = np.sqrt(self.n_rows * (scaled * scaled).sum(axis=1))
        if bound.max() <= 1:
            return bound

        def largest(rows: slice) -> Array:
            top = np.zeros(len(steps))
            for equation, at in zip(self.equations, self.slices, strict=True):
                change = scaled[:, at].reshape(-1, len(equation.basis))
                change = np.dot(change, equation.columns(rows)).reshape(len(steps), -1)
                top = np.maximum(top, abs(change).max(axis=1))
            return top

        return np.maximum.reduce(list(thread_map(largest, tall_blocks(self.n_rows, 1))))


def sum_over_rows(values: Array, columns: Array) -> Array:
    """Σ over rows of values × columns, with the columns on the last axis."""
    if columns.shape[1] == 1:
        return values.sum(axis=-1, keepdims=True) * columns[:, 0]
    flat = np.dot(values.reshape(-1, columns.shape[1]), columns.T)
    return flat.reshape(*values.shape[:-1], -1)


def _spread(values: Array, columns: Array) -> Array:
    """Each predictor's values times each column, with those two axes merged."""
    product = values[..., None, :] * columns
    return product.reshape(*values.shape[:-2], -1, product.shape[-1])


def weighted_gram(weights: Array, left: Array, right: Array) -> Array:
    """Σ over rows of weights × left × right, with the columns on the last two axes."""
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
        summed = sum_over_rows(weights, _spread(left, right))
        return summed.reshape(*weights.shape[:-1], len(left), len(right))
    return sum_over_rows(weights[..., None, :] * right, left).swapaxes(-1, -2)


def _in_full(values: Array, shape: tuple[int, ...]) -> Array:
    """Terms that are the same in every row must still be counted once for each."""
    if values.shape[-2:] == shape:
        return values
    return np.broadcast_to(values, values.shape[:-2] + shape)


def _low_rank_information(
    block: LowRank, columns: Array, shape: tuple[int, ...]
) -> Array:
    width, batch = len(block.diagonal), shape[0]
    p = len(columns)
    out = np.zeros((batch, width * p, width * p))
    for a, b in block.pairs:
        a, b = (_in_full(v, shape).swapaxes(0, 1) for v in (a, b))
        out += _spread(a, columns) @ _spread(b, columns).swapaxes(1, 2)
    out += out.swapaxes(1, 2)
    own = np.einsum("bipiq->ibpq", out.reshape(batch, width, p, width, p))
    own += weighted_gram(_in_full(block.diagonal, shape), columns, columns)
    return out
