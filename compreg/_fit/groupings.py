"""The random blocks on some rows, as one sparse design Z that is never formed."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, combinations_with_replacement

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

from compreg._numerics import Array
from compreg._numerics.elimination import CodeSum, Pattern
from compreg._terms.dense import ALL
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
    """Blocks that share a grouping act as one, whose levels have all their q effects.

    Lists run by grouping, in the order of `names`. `slots` are the equations that have
    random effects, and `active` their A predictors among all the equations'.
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
        edges = [0, *accumulate(widths)]
        self.active = np.concatenate([np.arange(*edges[e : e + 2]) for e in self.slots])
        self.members = [
            [b for b, block in enumerate(blocks) if block.grouping == name]
            for name in self.names
        ]
        found = [_compact(blocks[own[0]].codes) for own in self.members]
        self.levels = [levels for levels, _ in found]
        self.sums = [CodeSum(codes, len(levels)) for levels, codes in found]
        self.unit_labels, units = _compact(units)
        self.n_units = len(self.unit_labels)
        self.units = CodeSum(units, self.n_units)
        self.unit_of_level = [np.empty(one.size, np.intp) for one in self.sums]
        # For each effect, its predictor among the active ones, and its column.
        self._predictor, self._columns = list[Array](), list[Array | None]()
        for own, one, unit in zip(
            self.members, self.sums, self.unit_of_level, strict=True
        ):
            unit[one.codes] = units
            designs = [blocks[b].design for b in own]
            first = [
                np.searchsorted(self.active, edges[blocks[b].equation]) for b in own
            ]
            each = zip(designs, first, strict=True)
            self._predictor.append(
                np.concatenate(
                    [at + np.arange(d.size) // len(d.basis) for d, at in each]
                )
            )
            columns = [
                z for d in designs for z in np.tile(d.columns(ALL), (d.width, 1))
            ]
            are_ones = all(len(z) == 1 and z[0] == 1 for z in columns)
            self._columns.append(
                None if are_ones else np.array(np.broadcast_arrays(*columns))
            )

    def roots(self, thetas: Sequence[Array]) -> list[Array]:
        """Each grouping's Λ, from each block's θ."""
        each = [block.root(own) for block, own in zip(self.blocks, thetas, strict=True)]
        return [
            each[own[0]] if len(own) == 1 else block_diag(*(each[b] for b in own))
            for own in self.members
        ]

    @cached_property
    def places(self) -> list[tuple[int, slice]]:
        """For each block, its grouping and its place among that grouping's effects."""
        places = dict[int, tuple[int, slice]]()
        for t, own in enumerate(self.members):
            edges = [0, *accumulate(self.blocks[b].q for b in own)]
            places |= {b: (t, slice(*edges[i : i + 2])) for i, b in enumerate(own)}
        return [places[b] for b in range(len(self.blocks))]

    def zeros(self) -> list[Array]:
        pairs = zip(self.sums, self._predictor, strict=True)
        return [np.zeros((one.size, len(own))) for one, own in pairs]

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
        cells = {
            pair: (first, second) for pair, (first, second, _) in self._cells.items()
        }
        sizes, widths = [one.size for one in self.sums], list(map(len, self._predictor))
        return Pattern(sizes, widths, self._chain, cells)

    @cached_property
    def level_sums(self) -> dict[tuple[int, int], list[Callable[[Array], Array]]]:
        """For s ≤ t, what sums cells by their level of s, and by their level of t."""
        return {
            pair: [
                np.asarray
                if pair[0] == pair[1]
                else CodeSum(own, self.sums[t].size).first
                for t, own in zip(pair, levels, strict=True)
            ]
            for pair, levels in self.pattern.cells.items()
        }

    @cached_property
    def _is_one_each(self) -> list[bool]:
        """Whether a grouping has just one effect for each predictor, in order."""
        each = np.arange(len(self.active))
        return [np.array_equal(own, each) for own in self._predictor]

    def _to_effects(self, t: int, values: Array) -> Array:
        """Multiply values by predictor, on the first axis, by each effect's column."""
        own = values if self._is_one_each[t] else values[self._predictor[t]]
        return self._times_columns(t, own)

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
        for t, own in enumerate(effects):
            own = np.moveaxis(own, 0, -1) if roots is None else roots[t] @ own.T
            by_row = self._times_columns(t, own.take(self.sums[t].codes, axis=-1))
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
            own = cells.transpose(1, 2, 0).take(self._cells[s, t][2].codes, axis=2)
            for grouping in (s, t):
                own = self._to_predictors(grouping, self._times_columns(grouping, own))
                own = own.swapaxes(0, 1)
            total = total + (own if s == t else own + own.swapaxes(0, 1))
        return total

    def level_to_unit(self, t: int, values: Array) -> Array:
        """Add up values of a grouping's levels, on the first axis."""
        return CodeSum(self.unit_of_level[t], self.n_units).first(values)

    def by_unit(self, by_row: Array | None, by_level: list[Array]) -> Array:
        """Add up values of the rows and of each grouping's levels."""
        total = sum(self.level_to_unit(*pair) for pair in enumerate(by_level))
        return np.asarray(total if by_row is None else total + self.units.first(by_row))
