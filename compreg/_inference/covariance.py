"""The middle of a sandwich, summed block by block from the units' scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from compreg._likelihood.equations import Rows
from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks, thread_map, thread_sum

Scores = Callable[[Rows], Array]


@dataclass(frozen=True)
class Sandwich:
    """How the units' scores add up to a variance.

    A unit stands for `frequency` independent copies of itself, each of which counts
    `probability` times. `clusters` holds one or two arrays of codes from 0. With
    `n_params`, statsmodels' small-sample factors for `nobs` rows are applied.
    """

    n_units: int
    nobs: float
    frequency: Array | None = None
    probability: Array | None = None
    clusters: tuple[Array, ...] = ()
    maxlags: int | None = None
    n_params: int | None = None

    def meat(self, scores: Scores, size: int) -> Array:
        """The estimated variance of the total score, which has `size` entries."""
        blocks = row_blocks(self.n_units, max(2, min(size // 6, 40)))
        if self.clusters:
            weighted = _scaled(_scaled(scores, self.probability), self.frequency)
            total = sum(
                self._clustered(weighted, codes, blocks) for codes in self.clusters
            )
            if len(self.clusters) == 2:
                first, second = self.clusters
                both = first * (second.max() + 1) + second
                total = total - self._clustered(weighted, both, blocks)
            return np.asarray(total)
        root = None if self.frequency is None else np.sqrt(self.frequency)
        weighted = _scaled(_scaled(scores, self.probability), root)
        if self.maxlags:
            total = _bartlett(weighted, self.n_units, self.maxlags, blocks)
        else:
            (total,) = thread_sum(lambda rows: (_square(weighted(rows)),), blocks)
        return total * self.nobs / (self.nobs - (self.n_params or 0))

    def _clustered(self, scores: Scores, codes: Array, blocks: list[slice]) -> Array:
        order = np.argsort(codes, kind="stable")
        opens = np.diff(codes[order], prepend=-1) != 0

        def sums(block: slice) -> Array:
            starts = np.flatnonzero(np.concatenate([[True], opens[block][1:]]))
            return np.add.reduceat(scores(order[block]), starts, axis=1)

        # A cluster may run on from one block into the next.
        total, unfinished = np.zeros(()), None
        for block, part in zip(blocks, thread_map(sums, blocks), strict=True):
            if unfinished is not None and opens[block.start]:
                total = total + _square(unfinished)
            elif unfinished is not None:
                part[:, :1] += unfinished
            total, unfinished = total + _square(part[:, :-1]), part[:, -1:]
        total = total + _square(part[:, -1:])
        if self.n_params is None:
            return total
        count = opens.sum()
        return (
            total * count / (count - 1) * (self.nobs - 1) / (self.nobs - self.n_params)
        )


def _scaled(scores: Scores, factor: Array | None) -> Scores:
    return scores if factor is None else lambda rows: scores(rows) * factor[rows]


def _square(scores: Array) -> Array:
    return scores @ scores.T


def _bartlett(scores: Scores, n: int, lags: int, blocks: list[slice]) -> Array:
    """Newey and West's sum, as the squares of moving sums of `lags + 1` scores."""

    def windows(block: slice) -> tuple[Array]:
        first = max(0, block.start - lags)
        running = np.cumsum(scores(slice(first, block.stop)), axis=1)
        after = lags if block.stop == n else 0
        running = np.pad(running, [(0, 0), (lags + 1 - (block.start - first), 0)])
        running = np.pad(running, [(0, 0), (0, after)], mode="edge")
        return (_square(running[:, lags + 1 :] - running[:, : -lags - 1]),)

    return thread_sum(windows, blocks)[0] / (lags + 1)


def root_of(cov: Array) -> Array:
    """A matrix F with F F' = cov, from which contrasts lose no digits.

    It is complex where the variance is negative, as two-way clusters can make it.
    """
    if not np.isfinite(cov).all():
        return cov
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        scale = np.sqrt(abs(cov.diagonal())) + 1e-150
        sizes, axes = np.linalg.eigh(cov / scale / scale[:, None])
        sizes[abs(sizes) < 1e-13 * sizes[-1]] = 0
        return scale[:, None] * axes * np.emath.sqrt(sizes)


def cov_of(root: Array) -> Array:
    return (root @ root.T).real


def se_of(root: Array) -> Array:
    """The standard error of each row of a root; NaN where the variance is negative."""
    with np.errstate(invalid="ignore"):
        return np.sqrt((root * root).sum(axis=1).real)
