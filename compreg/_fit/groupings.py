"""The random blocks on some rows, as one sparse design Z that is never formed."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

from compreg._numerics import Array
from compreg._numerics.blocks import ALL, consecutive
from compreg._numerics.elimination import CodeSum, Pattern
from compreg._terms.random import RandomBlock, is_nested


def elimination_order(
    codes: Mapping[str, Array], effects: Mapping[str, int]
) -> tuple[list[str], int]:
    """The groupings, a chain of nested ones first; and the length of that chain.

    Each has the rows' `codes`, and so many `effects` a level. The chain is chosen so
    as to leave the fewest effects to a dense matrix.
    """
    levels = {name: len(_compact(own)[0]) for name, own in codes.items()}
    names = sorted(codes, key=levels.__getitem__, reverse=True)

    def chain_from(first: int) -> list[str]:
        chain = [names[first]]
        for name in names[first + 1 :]:
            chain += [name] * is_nested(codes[chain[-1]], codes[name])
        return chain

    def effects_in(chain: list[str]) -> int:
        return sum(levels[name] * effects[name] for name in chain)

    chain = max(map(chain_from, range(len(names))), key=effects_in)
    return chain + [name for name in names if name not in chain], len(chain)


def independent_units(
    codes: Mapping[str, Array], names: list[str], chain: int
) -> Array:
    """A code for each row, shared by all the rows that groups link together."""
    units = codes[names[chain - 1]]
    for name in names[chain:]:
        ends = units, codes[name] + units.max() + 1
        links = sparse.coo_array((np.ones(len(units)), ends), (ends[1].max() + 1,) * 2)
        units = connected_components(links, directed=False)[1][units]
    return _compact(units)[1]


def _compact(codes: Array) -> tuple[Array, Array]:
    """The codes that occur, in order, and each row's position among them."""
    if codes.max() > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    occurs = np.bincount(codes) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[codes]


class Groupings:
    """The design Z of some blocks, of which those on one grouping act as one.

    Lists run by grouping, in the order of `names`, and a level has all its blocks' q
    effects. `slots` are the equations that have effects, and `active` has the positions
    of their A predictors among all the equations'.
    """

    def __init__(
        self,
        blocks: Sequence[RandomBlock],
        widths: Sequence[int],
        order: tuple[list[str], int],
        units: Array,
    ) -> None:
        (self.names, self._chain), self.blocks = order, blocks
        self.slots = tuple(sorted({block.equation for block in blocks}))
        equations = np.repeat(np.arange(len(widths)), widths)
        self.active = np.flatnonzero(np.isin(equations, self.slots))
        self.members = [
            [b for b, block in enumerate(blocks) if block.grouping == name]
            for name in self.names
        ]
        found = [_compact(blocks[members[0]].codes) for members in self.members]
        self.levels = [levels for levels, _ in found]
        self.sums = [CodeSum(codes, len(levels)) for levels, codes in found]
        self.unit_labels, units = _compact(units)
        self.n_units = len(self.unit_labels)
        self.units = CodeSum(units, self.n_units)
        self.unit_of_level = [np.empty(one.size, np.intp) for one in self.sums]
        for sums, unit in zip(self.sums, self.unit_of_level, strict=True):
            unit[sums.codes] = units
        # For each effect, its predictor among the active ones, and its column.
        self._predictor, self._columns = list[Array](), list[Array | None]()
        for members in self.members:
            predictors, columns = [], list[Array]()
            for block in (blocks[b] for b in members):
                design = block.design
                first = np.searchsorted(equations[self.active], block.equation)
                predictors.append(first + np.arange(design.size) // len(design.basis))
                columns += list(np.tile(design.columns(ALL), (design.width, 1)))
            are_ones = all(len(z) == 1 and z[0] == 1 for z in columns)
            stacked = None if are_ones else np.array(np.broadcast_arrays(*columns))
            self._predictor.append(np.concatenate(predictors))
            self._columns.append(stacked)

    def roots(self, thetas: Sequence[Array]) -> list[Array]:
        """Each grouping's Λ, from each block's θ."""
        each = list(map(RandomBlock.root, self.blocks, thetas))
        grouped = ([each[b] for b in members] for members in self.members)
        return [
            roots[0] if len(roots) == 1 else block_diag(*roots) for roots in grouped
        ]

    @cached_property
    def places(self) -> list[tuple[int, slice]]:
        """For each block, its grouping and its place among that grouping's effects."""
        places = dict[int, tuple[int, slice]]()
        for t, members in enumerate(self.members):
            effects = consecutive(self.blocks[b].q for b in members)
            places |= {b: (t, at) for b, at in zip(members, effects, strict=True)}
        return [places[b] for b in range(len(self.blocks))]

    def zeros(self) -> list[Array]:
        """Effects of 0, as levels × q."""
        pairs = zip(self.sums, self._predictor, strict=True)
        return [np.zeros((one.size, len(predictors))) for one, predictors in pairs]

    @cached_property
    def _cells(self) -> dict[tuple[int, int], tuple[Array, Array, CodeSum]]:
        """For s ≤ t, the two levels of each pair that occurs, and each row's pair."""
        cells = {}
        for s, t in combinations_with_replacement(range(len(self.names)), 2):
            size = self.sums[t].size
            if s == t:
                cells[s, t] = np.arange(size), np.arange(size), self.sums[t]
                continue
            pairs, codes = _compact(self.sums[s].codes * size + self.sums[t].codes)
            cells[s, t] = *np.divmod(pairs, size), CodeSum(codes, len(pairs))
        return cells

    @cached_property
    def pattern(self) -> Pattern:
        cells = {pair: found[:2] for pair, found in self._cells.items()}
        sizes, widths = [one.size for one in self.sums], list(map(len, self._predictor))
        return Pattern(sizes, widths, self._chain, cells)

    @cached_property
    def level_sums(self) -> dict[tuple[int, int], list[Callable[[Array], Array]]]:
        """For s ≤ t, what sums cells by their level of s, and by their level of t."""
        found: dict[tuple[int, int], list[Callable[[Array], Array]]] = {}
        for (s, t), (first, second) in self.pattern.cells.items():
            sums = CodeSum(first, self.sums[s].size), CodeSum(second, self.sums[t].size)
            found[s, t] = [np.asarray if s == t else one.first for one in sums]
        return found

    @cached_property
    def _is_one_each(self) -> list[bool]:
        """Whether a grouping has just one effect for each predictor, in order."""
        each = np.arange(len(self.active))
        return [np.array_equal(own, each) for own in self._predictor]

    def _to_effects(self, t: int, values: Array) -> Array:
        """Multiply values by predictor, on the first axis, by each effect's column."""
        by_effect = values if self._is_one_each[t] else values[self._predictor[t]]
        return self._times_columns(t, by_effect)

    def _to_predictors(self, t: int, values: Array) -> Array:
        """Sum effects, on the first axis, by the predictor that they shift."""
        if self._is_one_each[t]:
            return values
        select = np.eye(len(self.active))[:, self._predictor[t]]
        return (select @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def _times_columns(self, t: int, values: Array) -> Array:
        """Multiply q × ... × rows by each effect's column."""
        if (columns := self._columns[t]) is None:
            return values
        return values * columns.reshape(len(columns), *[1] * (values.ndim - 2), -1)

    def shift(self, effects: list[Array], roots: list[Array] | None = None) -> Array:
        """Z b, as A × ... × rows, for b as levels × q × ...; with `roots`, Z Λ v."""
        shifts = []
        for t, b in enumerate(effects):
            b = np.moveaxis(b, 0, -1) if roots is None else roots[t] @ b.T
            by_row = self._times_columns(t, b.take(self.sums[t].codes, axis=-1))
            shifts.append(self._to_predictors(t, by_row))
        return sum(shifts[1:], shifts[0])

    def collect(self, values: Array) -> list[Array]:
        """Z' s, as levels × q × ..., for s as A × ... × rows."""
        return [
            one.last(self._to_effects(t, values)) for t, one in enumerate(self.sums)
        ]

    def gram(self, weights: Array) -> dict[tuple[int, int], Array]:
        """Z' W Z by cell, as cells × q_s × q_t, for W as A × A × rows."""
        found = {}
        for (s, t), (_, _, cells) in self._cells.items():
            half = self._to_effects(t, weights).swapaxes(0, 1)
            found[s, t] = cells.last(self._to_effects(s, half))
        return found

    def row_cov(self, cov: dict[tuple[int, int], Array]) -> Array:
        """Each row's part of Z Σ Z', as A × A × rows, for Σ by cell."""
        total: Array = np.zeros(())
        for (s, t), cells in cov.items():
            by_row = cells.transpose(1, 2, 0).take(self._cells[s, t][2].codes, axis=2)
            for grouping in (s, t):
                by_row = self._times_columns(grouping, by_row)
                by_row = self._to_predictors(grouping, by_row).swapaxes(0, 1)
            total = total + (by_row if s == t else by_row + by_row.swapaxes(0, 1))
        return total

    def level_to_unit(self, t: int, values: Array) -> Array:
        """Add up values of a grouping's levels, on the first axis."""
        return CodeSum(self.unit_of_level[t], self.n_units).first(values)

    def by_unit(self, by_row: Array | None, by_level: list[Array]) -> Array:
        """Add up values of the rows and of each grouping's levels."""
        total = sum(self.level_to_unit(*pair) for pair in enumerate(by_level))
        return np.asarray(total if by_row is None else total + self.units.first(by_row))
