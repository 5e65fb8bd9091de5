"""The estimated random effects, and how uncertain they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compreg._numerics import Array
from compreg._numerics.blocks import Rows, pick
from compreg._terms.random import RandomBlock


@dataclass(frozen=True)
class Effects:
    """By block, the effects of the design's own columns at their mode.

    `values` are levels × q, and their `slopes` in θ are levels × q × θ. `cov` holds,
    for a pair of blocks, their covariance given θ: levels × q × J × q. There J runs
    over the second block's levels or, where the pair has `partners`, is just the level
    that those name for each level of the first.
    """

    values: list[Array]
    slopes: list[Array]
    cov: dict[tuple[int, int], Array]
    partners: dict[tuple[int, int], Array]

    def between(self, pair: tuple[int, int], first: Array, second: Array) -> Array:
        """The covariance of some levels of two blocks, as pairs × q × q."""
        if pair not in self.partners:
            return self.cov[pair][first, :, second]
        related = self.partners[pair][first] == second
        return self.cov[pair][first, :, 0] * related[:, None, None]

    def variances(self, block: int, cov: Array) -> Array:
        """Each effect's variance, levels × q, allowing for θ's covariance `cov`."""
        levels, slopes = np.arange(len(self.values[block])), self.slopes[block]
        given = np.einsum("gaa->ga", self.between((block, block), levels, levels))
        return given + ((slopes @ cov) * slopes).sum(axis=2)


@dataclass(frozen=True)
class GivenEffects:
    """The effects of some blocks, by position, on rows whose levels were all fitted."""

    effects: Effects
    blocks: dict[int, RandomBlock]

    def add_to(self, eta: Sequence[Array], rows: Rows) -> list[Array]:
        eta = list(eta)
        for b, block in self.blocks.items():
            shift = block.shift(self.effects.values[b], rows)
            eta[block.equation] = eta[block.equation] + shift
        return eta

    def error(self, by_eta: dict[int, Array], rows: Rows) -> tuple[Array, Array]:
        """For m quantities a row: their slopes in θ, and their variance given θ.

        `by_eta` has, by equation, their derivatives as m × predictors × rows. The
        results are m × rows × θ and m × rows.
        """
        by_effect, slopes, variance = {}, np.zeros(()), np.zeros(())
        for b, block in self.blocks.items():
            if block.equation in by_eta:
                z = pick(block.design.matrix.T, rows)
                each = by_eta[block.equation][:, :, None] * z
                by_effect[b] = each.reshape(len(each), block.q, -1).transpose(2, 0, 1)
                by_theta = self.effects.slopes[b][block.codes[rows]]
                slopes = slopes + by_effect[b] @ by_theta
        for a, b in self.effects.cov:
            if a in by_effect and b in by_effect:
                levels = (self.blocks[one].codes[rows] for one in (a, b))
                half = by_effect[a] @ self.effects.between((a, b), *levels)
                variance = variance + (half * by_effect[b]).sum(axis=2) * (1 + (a != b))
        return (slopes.swapaxes(0, 1), variance.T) if by_effect else (slopes, variance)
