"""The middle of a sandwich, summed block by block from the units' scores."""

from dataclasses import dataclass

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._fit.cov_types import CovarianceType
from compreg._fit.likelihood import UnitScores
from compreg._fit.regression import Regression
from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks, thread_map, thread_sum
from compreg._numerics.elimination import CodeSum

# More scores than this are summed in the clusters' order, and never held at once.
_MOST_HELD = 4_000_000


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

    def meat(self, scores: UnitScores, size: int) -> Array:
        """The estimated variance of the total score, which has `size` entries."""
        blocks = row_blocks(self.n_units, max(2, min(size // 6, 40)))
        if self.clusters:
            weighted = _scaled(_scaled(scores, self.probability), self.frequency)
            total = sum(
                self._clustered(weighted, codes, blocks, size)
                for codes in self.clusters
            )
            if len(self.clusters) == 2:
                first, second = self.clusters
                both = first * (second.max() + 1) + second
                total = total - self._clustered(weighted, both, blocks, size)
            return np.asarray(total)
        root = None if self.frequency is None else np.sqrt(self.frequency)
        weighted = _scaled(_scaled(scores, self.probability), root)
        if self.maxlags:
            total = _bartlett(weighted, self.n_units, self.maxlags, blocks)
        else:
            (total,) = thread_sum(lambda rows: (_square(weighted(rows)),), blocks)
        return total * self.factor

    @property
    def factor(self) -> float:
        """Statsmodels' small-sample factor, for rows or for one way of clusters."""
        return self._factor(self.clusters[0].max() + 1 if self.clusters else self.nobs)

    def _factor(self, units: float) -> float:
        if self.n_params is None:
            return 1.0
        return units / (units - 1) * (self.nobs - 1) / (self.nobs - self.n_params)

    def _clustered(
        self, scores: UnitScores, codes: Array, blocks: list[slice], size: int
    ) -> Array:
        """The sum of squares of the clusters' total scores, with its factor."""
        if size * self.n_units <= _MOST_HELD and codes.max() < self.n_units:
            every = np.hstack(list(thread_map(scores, blocks)))
            sums = CodeSum(codes, codes.max() + 1).last(every).T
            return _square(sums) * self._factor((np.bincount(codes) > 0).sum())
        order = np.argsort(codes, kind="stable")
        opens = np.diff(codes[order], prepend=-1) != 0

        def summed(block: slice) -> Array:
            starts = np.flatnonzero(np.concatenate([[True], opens[block][1:]]))
            return np.add.reduceat(scores(order[block]), starts, axis=1)

        # A cluster may run on from one block into the next.
        total, unfinished = np.zeros(()), None
        for block, part in zip(blocks, thread_map(summed, blocks), strict=True):
            if unfinished is not None and opens[block.start]:
                total = total + _square(unfinished)
            elif unfinished is not None:
                part[:, :1] += unfinished
            total, unfinished = total + _square(part[:, :-1]), part[:, -1:]
        total = total + _square(part[:, -1:])
        return total * self._factor(opens.sum())


def sandwich_of(regression: Regression, errors: CovarianceType) -> Sandwich:
    likelihood, sample = regression.likelihood, regression.rows
    n_params, by_row = regression.n_spent, likelihood.units_are_rows
    units = regression.spec.nobs if by_row or errors.clusters else likelihood.n_units
    if likelihood.n_units < 2:
        raise NotAvailableError(
            "The groups link all the rows together, so there are no independent units "
            "for a sandwich. Leave cov_type at its default, or use "
            "bootstrap(parametric=True)."
        )
    if errors.corrected and units <= n_params:
        raise ValueError(
            f"The small-sample factor of cov_type={errors.kind!r} needs more units "
            f"than parameters, and there are {units:g} for {n_params:g}. Use 'HC0', or "
            "use_correction=False."
        )
    return Sandwich(
        likelihood.n_units,
        units,
        sample.freq_weights if by_row else None,
        sample.prob_weights,
        tuple(map(likelihood.per_unit, errors.clusters)),
        errors.maxlags,
        n_params if errors.corrected else None,
    )


def _scaled(scores: UnitScores, factor: Array | None) -> UnitScores:
    return scores if factor is None else lambda rows: scores(rows) * factor[rows]


def _square(scores: Array) -> Array:
    return scores @ scores.T


def _bartlett(scores: UnitScores, n: int, lags: int, blocks: list[slice]) -> Array:
    """Newey and West's sum, as the squares of moving sums of `lags + 1` scores."""

    def windows(block: slice) -> tuple[Array]:
        first = max(0, block.start - lags)
        running = np.cumsum(scores(slice(first, block.stop)), axis=1)
        after = lags if block.stop == n else 0
        running = np.pad(running, [(0, 0), (lags + 1 - (block.start - first), 0)])
        running = np.pad(running, [(0, 0), (0, after)], mode="edge")
        return (_square(running[:, lags + 1 :] - running[:, : -lags - 1]),)

    return thread_sum(windows, blocks)[0] / (lags + 1)
