"""The log-likelihood of independent rows, and its maximum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from compreg._families.base import Family, Terms, Want
from compreg._likelihood.equations import ALL, Rows, System
from compreg._likelihood.runaway import check_maximum
from compreg._likelihood.starts import best_start
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows, row_blocks, thread_map, thread_sum
from compreg._numerics.newton import CONVERGED, TOLERANCE, Maximum, maximize

_PILOT_ROWS = 10_000


@dataclass(frozen=True)
class Estimate:
    """A fit. `family` carries whatever was estimated outside θ."""

    theta: Array
    llf: float
    information: Array
    converged: bool
    iterations: int
    family: Family


@dataclass(frozen=True)
class Likelihood:
    """Σ weights × a family's row terms, summed over cache-sized blocks.

    For many responses on one design, `data` and `weights` have a batch axis before
    the rows.
    """

    family: Family
    data: Array
    system: System
    weights: Array | None = None

    @property
    def n_units(self) -> int:
        """The number of independent units, which here are the rows."""
        return self.system.n_rows

    @property
    def unit_weights(self) -> Array | None:
        return self.weights

    @property
    def has_expected_information(self) -> bool:
        return self.family.has_expected_information

    @cached_property
    def blocks(self) -> list[slice]:
        # A wide design needs tall blocks, or adding up their matrices would dominate.
        width = self.family.n_parts * self.family.cost
        return row_blocks(
            self.system.n_rows, min(width, 20_000 // self.system.size + 1)
        )

    def evaluate(self, theta: Array, members: Rows, want: Want) -> tuple[Array, ...]:
        """The value, then the gradient and the information if wanted, for a batch."""

        def block(rows: slice) -> tuple[Array, ...]:
            columns = self.system.columns(rows)
            eta = self.system.predictors(theta, columns, rows)
            batch = members if self.data.ndim == 3 else None
            terms = self.family.terms(self.data[:, batch, rows], eta, want)
            if self.weights is not None:
                terms = terms.times(self.weights[batch, rows])
            value, scores, blocks = terms
            out = [value.sum(axis=-1)]
            if want >= Want.SCORE:
                out.append(self.system.gradient(scores, columns))
            if want >= Want.OBSERVED and blocks:
                out.append(self.system.information(blocks, columns, value.shape))
            return tuple(out)

        return thread_sum(block, self.blocks)

    def at(self, theta: Array, want: Want) -> tuple[Array, ...]:
        """`evaluate` for one θ."""
        with np.errstate(all="ignore"):
            return tuple(part[0] for part in self.evaluate(theta[None], ALL, want))

    def value(self, theta: Array) -> float:
        return float(self.at(theta, Want.VALUE)[0])

    def row_terms(self, theta: Array, rows: Rows, want: Want) -> Terms:
        """The family's unweighted terms on some rows."""
        eta = self.system.row_predictors(theta, rows)
        with np.errstate(all="ignore"):
            return self.family.terms(self.data[:, rows], eta, want)

    def unit_loglikes(self, theta: Array) -> Array:
        """Each unit's log-likelihood, unweighted."""
        return fill_rows(
            lambda rows: self.row_terms(theta, rows, Want.VALUE).loglike,
            self.n_units,
            self.family.n_parts * self.family.cost,
        )

    def unit_scores(self, theta: Array) -> Callable[[Rows], Array]:
        """A function from some units to their unweighted scores, as θ × units."""

        def scores(rows: Rows) -> Array:
            by_predictor = self.row_terms(theta, rows, Want.SCORE).scores
            return self.system.row_gradients(by_predictor, self.system.columns(rows))

        return scores

    def per_unit(self, values: Array) -> Array:
        """Values given by row, by unit."""
        return values

    def conditional_predictors(self, theta: Array) -> list[Array]:
        """Every row's predictors, given whatever its unit adds to them."""
        return self.system.row_predictors(theta, ALL)

    def take(self, rows: Array) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        data, system = self.data[:, rows], self.system.take(rows)
        return replace(self, data=data, system=system, weights=weights)

    def repeated(self, times: Array) -> Self:
        """The likelihood with each unit counted so many `times`, which may be 0."""
        rows = np.flatnonzero(times)
        weights = times * (1.0 if self.weights is None else self.weights)
        return replace(self.take(rows), weights=weights[rows])

    def subsample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """About `size` rows, favouring rare levels and far values; their chances."""
        designs = [e for e in self.system.equations if len(e.matrix) > 1]
        n, seed = self.system.n_rows, int(rng.integers(2**63))

        def block(rows: slice) -> tuple[Array, Array]:
            pull = np.ones(rows.stop - rows.start)
            for equation in designs:
                pull += equation.leverage(rows) / len(equation.basis)
            chance = np.minimum(pull * (size / n / (1 + len(designs))), 1)
            drawn = np.random.default_rng([seed, rows.start]).random(len(chance))
            chosen = np.flatnonzero(drawn < chance)
            return rows.start + chosen, chance[chosen]

        rows, chances = zip(*thread_map(block, row_blocks(n, 2)), strict=True)
        return np.concatenate(rows), np.concatenate(chances)

    def simulate(self, estimate: Estimate, rng: np.random.Generator) -> Self:
        """The likelihood of a response drawn from the fit."""
        eta = self.system.row_predictors(estimate.theta, ALL)
        return replace(self, data=estimate.family.draw(eta, rng))

    def maximize(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Maximum:
        """Run Newton's method for each member of the batch."""

        def objective(theta: Array, members: Array, exact: bool) -> tuple[Array, ...]:
            return self.evaluate(
                theta, members, Want.OBSERVED if exact else Want.EXPECTED
            )

        limit = self.family.last_limit
        return maximize(
            objective,
            self._start() if start is None else start,
            maxiter=maxiter,
            tolerance=tolerance,
            overreach=self.system.overreach,
            escaped=None if limit is None else lambda theta: theta[:, -1] > limit,
        )

    def _start(self) -> Array:
        size = max(_PILOT_ROWS, 30 * len(self.system.equations[0].basis))
        if self.data.ndim == 2 and self.system.n_rows > 3 * size:
            rows, chance = self.subsample(size, np.random.default_rng(0))
            pilot = self.take(rows).repeated(chance.min() / chance)
            guess = pilot._guess()
            found = pilot.maximize(guess, maxiter=25, tolerance=1)
            # A pilot that is still moving has met a separation that the rest may lack.
            settled = (
                found.status == CONVERGED
                and pilot.system.overreach(found.step * 10) <= 1
            )
            start = found.point if settled else guess
            # Under an identity or log link, the other rows may fall out of range.
            if self.family.always_in_range or np.isfinite(self.value(start[0])):
                return start
        return self._guess()

    def _guess(self) -> Array:
        return best_start(
            self.family, self.data, self.system, self.weights, self._values
        )

    def _values(self, theta: Array, members: Array) -> Array:
        return self.evaluate(theta, members, Want.VALUE)[0]

    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        """The maximum. Raises `NoMaximumError` where there is none."""
        found = self.maximize(
            None if start is None else start[None], maxiter, tolerance
        )
        check_maximum(self.family, self.system, found)
        return Estimate(
            found.point[0],
            float(found.value[0]),
            found.information[0],
            bool(found.status[0] == CONVERGED),
            int(found.iterations[0]),
            self.family,
        )
