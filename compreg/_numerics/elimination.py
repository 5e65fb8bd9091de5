"""Cholesky's factor of a matrix whose blocks follow nested and crossed groupings.

Grouping t has G_t levels of q_t unknowns each, and its own block is block diagonal. The
first `chain` groupings are each nested in the next, so eliminating them in turn keeps
that form. The rest are crossed, and are factored as one dense matrix of m unknowns.

A level of the chain has a *front*: its q rows, against its own columns, then those of
its ancestors, then the m crossed ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from compreg._numerics import Array


class CodeSum:
    """Sums values that share a code. `size` codes run from 0."""

    def __init__(self, codes: Array, size: int) -> None:
        self.codes, self.size = codes, size

    @cached_property
    def _indicator(self) -> sparse.csc_array:
        n = len(self.codes)
        return sparse.csc_array(
            (np.ones(n), self.codes, np.arange(n + 1)), (self.size, n)
        )

    def first(self, values: Array) -> Array:
        """Sum along the first axis."""
        flat = values.reshape(len(values), -1)
        if flat.shape[1] == 1:
            summed = np.bincount(self.codes, flat[:, 0], self.size)
        else:
            summed = self._indicator @ flat
        return summed.reshape(self.size, *values.shape[1:])

    def last(self, values: Array) -> Array:
        """Sum along the last axis, which becomes the first."""
        flat = values.reshape(-1, values.shape[-1])
        if len(flat) > 4:
            summed = self.first(flat.T)
        else:
            summed = np.array([np.bincount(self.codes, v, self.size) for v in flat]).T
        return summed.reshape(self.size, *values.shape[:-1])


def times(a: Array, b: Array) -> Array:
    """Stacked matrix products; NumPy's own are slow for an inner length of 1."""
    return a * b if a.shape[-1] == 1 else a @ b


@dataclass(frozen=True)
class Pattern:
    """Which blocks are not zero.

    `cells` gives, for groupings s ≤ t, the levels of each in the pairs that occur,
    sorted. For s in the chain and t its ancestor, those are one a level of s.
    """

    levels: Sequence[int]
    widths: Sequence[int]
    chain: int
    cells: Mapping[tuple[int, int], tuple[Array, Array]]

    @cached_property
    def starts(self) -> list[int]:
        """Where each grouping's columns start in the first front, and where all end."""
        each = (
            q if t < self.chain else q * size
            for t, (q, size) in enumerate(zip(self.widths, self.levels, strict=True))
        )
        return [0, *accumulate(each)]

    @property
    def crossed(self) -> range:
        return range(self.chain, len(self.levels))

    @cached_property
    def parents(self) -> list[CodeSum]:
        """For each step of the chain but the last, each level's place in the next."""
        return [
            CodeSum(self.cells[s, s + 1][1], self.levels[s + 1])
            for s in range(self.chain - 1)
        ]

    def view(self, fronts: list[Array], dense: Array, s: int, t: int) -> Array:
        """The block of s ≤ t as G_s × q_s × (G_t, or 1 in the chain) × q_t."""
        origin = self.starts[min(s, self.chain)]
        columns = slice(self.starts[t] - origin, self.starts[t + 1] - origin)
        if s < self.chain:
            block = fronts[s][:, :, columns]
        else:
            rows = slice(self.starts[s] - origin, self.starts[s + 1] - origin)
            block = dense[rows, columns]
        return block.reshape(self.levels[s], self.widths[s], -1, self.widths[t])

    def at_cells(self, s: int, t: int) -> tuple[Array | slice, slice, Array | int]:
        """The index of the cells in a `view`."""
        first, second = self.cells[s, t]
        if t < self.chain:
            return slice(None), slice(None), 0
        return first, slice(None), second


class BlockCholesky:
    """The factor of I + Q, where Q has the given blocks, as cells × q_s × q_t.

    It raises LinAlgError unless that is positive definite.
    """

    def __init__(
        self, pattern: Pattern, blocks: Mapping[tuple[int, int], Array]
    ) -> None:
        self.pattern, starts, chain = pattern, pattern.starts, pattern.chain
        m = starts[-1] - starts[chain]
        fronts = [
            np.zeros((pattern.levels[s], pattern.widths[s], starts[-1] - starts[s]))
            for s in range(chain)
        ]
        dense = np.zeros((m, m))
        for (s, t), block in blocks.items():
            block = block + np.eye(pattern.widths[s]) if s == t else block
            pattern.view(fronts, dense, s, t)[pattern.at_cells(s, t)] = block

        # For each step, the inverse root R of its own block, and R times the rest.
        self.roots, self._rests, carried = list[Array](), list[Array](), None
        for s, front in enumerate(fronts):
            q, above = pattern.widths[s], starts[chain] - starts[s + 1]
            if carried is not None:
                front += carried[:, :q]
            root = _inverse_root(front[:, :, :q])
            rest = times(root, front[:, :, q:])
            if above:
                update = -times(rest[:, :, :above].mT, rest)
                update += 0 if carried is None else carried[:, q:, q:]
                carried = pattern.parents[s].first(update)
            if m:
                flat = rest[:, :, above:].reshape(-1, m)
                dense -= np.ascontiguousarray(flat).T @ flat if above else flat.T @ flat
            self.roots.append(root)
            self._rests.append(rest)
        self._upper = dense
        if m:
            self._upper, failed = lapack.dpotrf(dense)
            if failed or not np.isfinite(self._upper).all():
                raise np.linalg.LinAlgError

    def _split(self, crossed: Array) -> list[Array]:
        """The m crossed unknowns, on the first axis, by grouping."""
        pattern, origin = self.pattern, self.pattern.starts[self.pattern.chain]
        edges, rest = np.subtract(pattern.starts, origin), crossed.shape[1:]
        return [
            crossed[edges[t] : edges[t + 1]].reshape(-1, pattern.widths[t], *rest)
            for t in pattern.crossed
        ]

    def half_log_determinant(self) -> list[Array]:
        """By grouping, each level's share of ½ ln |I + Q|."""
        chain = [-np.log(np.einsum("gaa->ga", root)) for root in self.roots]
        return [
            v.sum(axis=1) for v in chain + self._split(np.log(self._upper.diagonal()))
        ]

    def solve(self, right: Sequence[Array]) -> list[Array]:
        """Solve for r right-hand sides, given and returned as G_t × q_t × r."""
        pattern, r = self.pattern, right[0].shape[-1]
        each = [right[t].reshape(-1, r) for t in pattern.crossed]
        crossed = np.concatenate(each) if each else np.zeros((0, r))
        m, halves, carried = len(crossed), [], None
        for s, (root, rest) in enumerate(zip(self.roots, self._rests, strict=True)):
            q, above = pattern.widths[s], rest.shape[2] - m
            side = right[s] if carried is None else right[s] + carried[:, :q]
            half = times(root, side)
            if above:
                update = -times(rest[:, :, :above].mT, half)
                update += 0 if carried is None else carried[:, q:]
                carried = pattern.parents[s].first(update)
            if m:
                crossed -= rest[:, :, above:].reshape(-1, m).T @ half.reshape(-1, r)
            halves.append(half)
        if m:
            crossed = lapack.dpotrs(self._upper, crossed)[0]
        found, ancestors = self._split(crossed), np.zeros(0)
        for s in reversed(range(pattern.chain)):
            half, rest = halves[s], self._rests[s]
            if above := rest.shape[2] - m:
                ancestors = ancestors[pattern.parents[s].codes]
                half -= times(rest[:, :, :above], ancestors)
            if m:
                flat = rest[:, :, above:].reshape(-1, m) @ crossed
                half -= flat.reshape(half.shape)
            found.insert(0, times(self.roots[s].mT, half))
            ancestors = np.hstack([found[0], ancestors]) if above else found[0]
        return found

    def inverse(self) -> dict[tuple[int, int], Array]:
        """The inverse on the fronts and the dense part, as `Pattern.view` shapes it."""
        pattern, m = self.pattern, len(self._upper)
        root = solve_triangular(self._upper, np.eye(m), check_finite=False)
        dense, fronts, known = root @ root.T, list[Array](), np.zeros(0)
        for s in reversed(range(pattern.chain)):
            root, rest = self.roots[s], self._rests[s]
            (size, q, _), above = root.shape, rest.shape[2] - m
            slopes = -times(root.mT, rest)
            cross = slopes[:, :, above:]
            if m:
                cross = (cross.reshape(-1, m) @ dense).reshape(size, q, m)
            if above:
                known = known[pattern.parents[s].codes]
                cross += times(slopes[:, :, :above], known[:, :, above:])
                cross = np.dstack([slopes @ known.mT, cross])
            own = times(root.mT, root)
            if above or m:
                own += cross @ slopes.mT
            fronts.insert(0, np.dstack([own, cross]))
            if s and above:
                below = np.dstack([cross[:, :, :above].mT, known])
                known = np.hstack([fronts[0], below])
            else:
                known = fronts[0]
        return {pair: pattern.view(fronts, dense, *pair) for pair in pattern.cells}


def _inverse_root(blocks: Array) -> Array:
    """The inverse of each block's lower Cholesky factor."""
    if blocks.shape[1] == 1:
        if not blocks.min() > 0:
            raise np.linalg.LinAlgError
        return blocks**-0.5
    lower = np.linalg.cholesky(blocks)
    if not np.isfinite(lower).all():
        raise np.linalg.LinAlgError
    inverse = np.zeros_like(lower)
    for j in range(lower.shape[1]):
        inverse[:, j, :j] = -(lower[:, j, None, :j] @ inverse[:, :j, :j])[:, 0]
        inverse[:, j, j] = 1
        inverse[:, j] /= lower[:, j, j, None]
    return inverse
