"""One part's law, as a mixture over the patterns in which the others are present."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from compreg._families.mixtures import BetaMixture
from compreg._numerics import Array
from compreg._numerics.quadrature import gauss_rule

_MOST_PATTERNS = 256
_GAUSS_NODES = 10


class Totals(NamedTuple):
    """The total α of the parts present, and its chances; both are patterns × rows."""

    values: Array
    weights: Array

    def with_part(self, alpha: Array, chance: Array) -> "Totals":
        """With one more part, which is present by this chance."""
        values, weights = self if len(self.values) < _MOST_PATTERNS else self._merged()
        return Totals(
            np.vstack([values, values + alpha]),
            np.vstack([weights * (1 - chance), weights * chance]),
        )

    def _merged(self) -> tuple[Array, Array]:
        """Half as many, with close totals joined at their mean; 0 stays apart."""
        values, size, n = self.values, len(self.values) // 2, self.values.shape[1]
        bins = np.ceil(np.sqrt(np.fmax(values / values.max(axis=0), 0)) * (size - 1))
        cells = (bins.astype(np.intp) * n + np.arange(n)).ravel()
        weights, moments = (
            np.bincount(cells, v.ravel(), size * n).reshape(size, n)
            for v in (self.weights, self.weights * values)
        )
        return moments / (weights + 1e-300), weights


def totals_of_others(
    alpha: Array, chance: Array, with_zeros: Collection[int], wanted: Collection[int]
) -> Iterator[tuple[int, Totals]]:
    """For each `wanted` part in order, the `Totals` of all the other parts.

    `alpha` and the `chance` of being present are parts × rows. The parts are halved
    again and again, so that those in one half share the work on the other.
    """

    def descend(totals: Totals, parts: range) -> Iterator[tuple[int, Totals]]:
        if len(parts) == 1:
            yield parts[0], totals
            return
        halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        for half, others in halves, halves[::-1]:
            if any(j in wanted for j in half):
                certain = alpha[[j for j in others if j not in with_zeros]].sum(axis=0)
                found = totals._replace(values=totals.values + certain)
                for j in filter(with_zeros.__contains__, others):
                    found = found.with_part(alpha[j], chance[j])
                yield from descend(found, half)

    return descend(Totals(0 * alpha[:1], np.ones_like(alpha[:1])), range(len(alpha)))


def beta_over(others: Totals, alpha: Array, zero: Array, inside: Array) -> BetaMixture:
    """The law of a part with this `alpha`, mixed over the `others`' total.

    By row, it has the chance `zero` of being 0, and `inside` of lying in (0, 1).
    """
    has_others = others.values.any(axis=1) | (len(others.values) == 1)
    rest, weights = (v[has_others] for v in others)
    weights = weights * (rest > 0)
    weights /= np.maximum(weights.sum(axis=0), 1e-300)
    rest = np.where(rest > 0, rest, rest.max(axis=0))
    if len(rest) > 2 * _GAUSS_NODES:
        # Where the patterns' laws overlap, a few stand for them all.
        logs = np.log(rest)
        mean = (weights * logs).sum(axis=0)
        variance = (weights * (logs - mean) ** 2).sum(axis=0)
        if (variance < 1 / alpha + np.exp(-mean)).all():
            logs, weights = gauss_rule(logs, weights, _GAUSS_NODES)
            rest = np.exp(logs)
    return BetaMixture(weights * inside, alpha[None], rest, None, zero)
