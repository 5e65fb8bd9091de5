"""Linear predictors from θ, and the chain rule back to θ, for the dense blocks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from compreg._numerics import Array
from compreg._numerics.basis import tall_blocks
from compreg._numerics.blocks import Rows, consecutive, pick, thread_map
from compreg._numerics.lowrank import Block, LowRank
from compreg._terms.dense import ONE, DenseBlock, row_kron, sum_over_rows, weighted_gram


class System:
    """A dense block for each equation, on some rows.

    θ runs by equation, then predictor, then column. A `columns` argument is what the
    method of that name returned for the rows in hand.
    """

    def __init__(self, equations: Iterable[DenseBlock], n_rows: int) -> None:
        self.equations, self.n_rows = tuple(equations), n_rows
        self.slices = consecutive(equation.size for equation in self.equations)
        self.size = self.slices[-1].stop

    def take(self, rows: Array) -> "System":
        return System((equation.take(rows) for equation in self.equations), len(rows))

    def intercepts_only(self) -> "System":
        flat = (replace(e, matrix=ONE, basis=ONE) for e in self.equations)
        return System(flat, self.n_rows)

    def coefficients(self, theta: Array, equation: int) -> Array:
        """An equation's part of θ, as predictors × columns."""
        return theta[self.slices[equation]].reshape(self.equations[equation].width, -1)

    def columns(self, rows: Rows) -> list[Array]:
        return [equation.columns(rows) for equation in self.equations]

    def predictors(self, theta: Array, columns: list[Array], rows: Rows) -> list[Array]:
        """η by equation, as predictors × batch × rows, for `theta` as batch × θ."""
        out = []
        for equation, at, x in zip(self.equations, self.slices, columns, strict=True):
            weights = theta[:, at].reshape(len(theta), equation.width, -1)
            eta = np.dot(weights.swapaxes(0, 1).reshape(-1, len(x)), x)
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
            for score, basis in zip(scores, columns, strict=True)
        ]
        return np.concatenate(parts, axis=1)

    def row_gradients(self, scores: Sequence[Array], columns: list[Array]) -> Array:
        """Scores in η, as ... × predictors × rows, turned into ... × θ × rows."""
        pairs = zip(scores, columns, strict=True)
        return np.concatenate([row_kron(score, basis) for score, basis in pairs], -2)

    def by_equation(self, values: Array) -> list[Array]:
        """Split all the predictors, on the first axis, by equation."""
        return [values[at] for at in consecutive(e.width for e in self.equations)]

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
                summed = weighted_gram(_in_full(block, shape), columns[e], columns[f])
                summed = summed.transpose(2, 0, 3, 1, 4)
                summed = summed.reshape(batch, self.equations[e].size, -1)
            out[:, self.slices[e], self.slices[f]] = summed
            if e != f:
                out[:, self.slices[f], self.slices[e]] = summed.swapaxes(1, 2)
        return out

    def predictor_cov(self, cov: Array, rows: Rows, slots: Sequence[int]) -> Array:
        """The covariance of the predictors of `slots`, from that of θ: a × a × rows."""
        columns = [self.equations[e].columns(rows) for e in slots]
        places = consecutive(self.equations[e].width for e in slots)
        size = places[-1].stop
        out = np.empty((size, size, max(c.shape[1] for c in columns)))
        for i, e in enumerate(slots):
            for j, f in enumerate(slots[: i + 1]):
                left, right = columns[i], columns[j]
                between = cov[self.slices[e], self.slices[f]].reshape(-1, len(right))
                shape = self.equations[e].width, len(left), -1, right.shape[1]
                half = (between @ right).reshape(shape)
                block = np.einsum("apb...,p...->ab...", half, left)
                first, second = places[i], places[j]
                out[first, second], out[second, first] = block, block.swapaxes(0, 1)
        return out

    @cached_property
    def _step_scale(self) -> Array:
        limits = [1 / equation.max_step for equation in self.equations]
        return np.repeat(limits, [equation.size for equation in self.equations])

    def step_ratio(self, steps: Array) -> Array:
        """For each step in θ, its largest change in a predictor over that allowed."""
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
        out += row_kron(a, columns) @ row_kron(b, columns).swapaxes(1, 2)
    out += out.swapaxes(1, 2)
    diagonal = np.einsum("bipiq->ibpq", out.reshape(batch, width, p, width, p))
    diagonal += weighted_gram(_in_full(block.diagonal, shape), columns, columns)
    return out
