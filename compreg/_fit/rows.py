"""The log-likelihood of independent rows, and its maximum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from compreg._families.terms import Terms, Want
from compreg._fit.likelihood import Estimate, Likelihood, UnitScores
from compreg._fit.runaway import check_maximum
from compreg._fit.starts import best_start
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, Rows, fill_rows, row_blocks, thread_sum
from compreg._numerics.newton import CONVERGED, TOLERANCE, Maximum, maximize

_PILOT_ROWS = 10_000


@dataclass(frozen=True)
class RowLikelihood(Likelihood):
    """Σ weights × a family's row terms, summed over cache-sized blocks.

    For many responses on one design, `data` and `weights` have a batch axis before
    the rows.
    """

    @cached_property
    def blocks(self) -> list[slice]:
        # A wide design needs tall blocks, or adding up their matrices would dominate.
        width = self.family.n_parts * self.family.cost
        width = min(width, 20_000 // self.system.size + 1)
        return row_blocks(self.system.n_rows, width)

    def block_sums(
        self, theta: Array, members: Rows, rows: slice, want: Want
    ) -> tuple[Any, ...]:
        """Some rows' weighted `Terms`, then their part of what `evaluate` sums."""
        columns = self.system.columns(rows)
        eta = self.system.predictors(theta, columns, rows)
        batch = members if self.data.ndim == 3 else None
        terms = self.family.terms(self.data[:, batch, rows], eta, want)
        if self.weights is not None:
            terms = terms.times(self.weights[batch, rows])
        value, scores, blocks = terms
        out = [terms, value.sum(axis=-1)]
        if want >= Want.SCORE:
            out.append(self.system.gradient(scores, columns))
        if want >= Want.OBSERVED and blocks:
            out.append(self.system.information(blocks, columns, value.shape))
        return tuple(out)

    def evaluate(self, theta: Array, members: Rows, want: Want) -> tuple[Array, ...]:
        """`at` for some `members` of the batch, with `theta` as members × θ."""

        def sums(rows: slice) -> tuple[Any, ...]:
            return self.block_sums(theta, members, rows, want)[1:]

        return self.penalized(theta, thread_sum(sums, self.blocks))

    def objective(self, theta: Array, members: Array, exact: bool) -> tuple[Array, ...]:
        """What Newton's method takes: the observed information, or its stand-in."""
        return self.evaluate(theta, members, Want.OBSERVED if exact else Want.EXPECTED)

    def at(self, theta: Array, want: Want) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):
            return tuple(part[0] for part in self.evaluate(theta[None], ALL, want))

    def rough_errors(self, theta: Array) -> Array:
        return abs(self.at(theta, Want.EXPECTED)[2].diagonal()) ** -0.5

    def row_terms(self, theta: Array, rows: Rows, want: Want) -> Terms:
        """The family's unweighted terms on some rows."""
        eta = self.system.row_predictors(theta, rows)
        with np.errstate(all="ignore"):
            return self.family.terms(self.data[:, rows], eta, want)

    def unit_loglikes(self, theta: Array) -> Array:
        return fill_rows(
            lambda rows: self.row_terms(theta, rows, Want.VALUE).loglike,
            self.n_units,
            self.family.n_parts * self.family.cost,
        )

    def unit_scores(self, theta: Array) -> UnitScores:
        def scores(rows: Rows) -> Array:
            by_predictor = self.row_terms(theta, rows, Want.SCORE).scores
            return self.system.row_gradients(by_predictor, self.system.columns(rows))

        return scores

    def maximize(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Maximum:
        """Run Newton's method for each member of the batch."""
        limit = self.family.last_limit
        return maximize(
            self.objective,
            self._starts() if start is None else start,
            maxiter=maxiter,
            tolerance=tolerance,
            step_ratio=self.system.step_ratio,
            escaped=None if limit is None else lambda theta: theta[:, -1] > limit,
        )

    def start(self) -> Array:
        return self._starts()[0]

    def _starts(self) -> Array:
        """A start for each member of the batch; with many rows, from a pilot fit."""
        size = max(_PILOT_ROWS, 30 * len(self.system.equations[0].basis))
        if self.data.ndim == 2 and self.system.n_rows > 3 * size:
            start = self._pilot_estimate(size)
            # Under an identity or log link, the other rows may fall out of range.
            if not self.family.limits() or np.isfinite(self.value(start)):
                return start[None]
        return self._guess()

    def _pilot_estimate(self, size: int) -> Array:
        rows, chance = self.subsample(size, np.random.default_rng(0))
        pilot = self.take(rows).repeated(chance.min() / chance)
        guess = pilot._guess()
        found = pilot.maximize(guess, maxiter=25, tolerance=1)
        # A pilot that is still moving has met a separation that the rest may lack.
        if found.status != CONVERGED or pilot.system.step_ratio(found.step * 10) > 1:
            return guess[0]
        theta, information = found.point[0], found.information[0] / chance.min()
        if self.penalty is not None:
            return theta
        # A short step on the pilot's information is cheaper than Newton's.
        step = np.linalg.solve(information, self.at(theta, Want.SCORE)[1])
        return theta + step if step @ step < 0.1 else theta

    def _guess(self) -> Array:
        def values(theta: Array, members: Array) -> Array:
            return self.evaluate(theta, members, Want.VALUE)[0]

        return best_start(self.family, self.data, self.system, self.weights, values)

    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        starts = None if start is None else start[None]
        found = self.maximize(starts, maxiter, tolerance)
        check_maximum(self.family, self.system, found)
        return self.concluded(found)
