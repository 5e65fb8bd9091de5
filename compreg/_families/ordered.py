"""The ordered Beta of Kubinec (2023): one predictor for the exact values and the rest.

With cutpoints k₀ < k₁ on the mean's predictor η, P(0) = expit(k₀ - η) and
P(1) = expit(η - k₁). Between them the share is Beta.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from compreg._families.base import RowOperator
from compreg._families.compound import Compound
from compreg._families.dirichlet import Dirichlet
from compreg._families.inflated import Inflated
from compreg._families.links import Coordinate
from compreg._families.mixtures import Mixture
from compreg._families.terms import CONSTANT, Predictors, Slot, Terms, Want
from compreg._numerics import Array

_SIGNS = np.array([1.0, -1.0])


class OrderedBeta(Compound):
    """The Beta's equations, and a cutpoint for each of the `boundaries`, 0 or 1."""

    name = "ordered Beta"
    inner: Dirichlet
    has_point_masses = takes_exact_values = True
    mean_slots = (0, 2)
    coefficients_describe = (
        "values between 0 and 1, and the odds of passing each cutpoint"
    )

    def __init__(self, between: Dirichlet, boundaries: Sequence[int]) -> None:
        super().__init__(between)
        # Given its chances of 0 and 1, a row has the inflated Beta's law.
        self._law, self._ends = Inflated(between, boundaries), list(boundaries)
        names = (
            Coordinate(f"cut:{('lower', 'upper')[j]}", "cutpoints") for j in boundaries
        )
        self.slots = (*between.slots, Slot(CONSTANT, tuple(names)))

    def _signs(self, ndim: int) -> Array:
        """1 for the lower boundary and -1 for the upper, on the first of the axes."""
        return _SIGNS[self._ends].reshape(-1, *[1] * (ndim - 1))

    def _log_odds(self, eta: Predictors) -> Array:
        """The log-odds of being at each boundary, as boundaries × rows."""
        return self._signs(eta[0].ndim) * (eta[2] - eta[0])

    def _gap(self, eta: Predictors) -> Array:
        """k₁ - k₀ by row, which is infinite if there is only one cutpoint."""
        if len(self._ends) == 1:
            return np.full(eta[2].shape[1:], np.inf)
        return eta[2][1] - eta[2][0]

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        value, scores, information = self.inner.terms(data, eta, want)
        odds, at = self._log_odds(eta), np.isinf(data[self._ends])
        inside, gap = ~at.any(axis=0), self._gap(eta)
        # P(between) is the product of not being at either end, times 1 - exp(-gap).
        counted = at | inside
        of_ends = special.log_expit(np.where(at, odds, -odds)) * counted
        value = value + of_ends.sum(axis=0) + inside * np.log(-np.expm1(-gap))
        if want == Want.VALUE:
            return Terms(value)
        chance, signs = special.expit(odds), self._signs(at.ndim)
        by_cut, by_gap = signs * (at - chance) * counted, inside / np.expm1(gap)
        scores = [scores[0] - by_cut.sum(axis=0), scores[1], by_cut - signs * by_gap]
        if information is not None:
            variance = chance * (1 - chance) * counted
            cuts = signs * signs[:, None] * (by_gap * (1 + by_gap))
            np.einsum("aa...->a...", cuts)[:] += variance
            information[0, 0] = information[0, 0] + variance.sum(axis=0)
            information |= {(0, 2): -variance[None], (2, 2): cuts}
        return Terms(value, scores, information)

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        mean, precision, odds = self._law.starts(data, regress, average)
        return [mean, precision, average(mean) + self._signs(odds.ndim) * odds]

    def _inflated(self, eta: Predictors) -> Predictors:
        """The inflated Beta's predictors: each end's log-odds against the rest."""
        odds, gap = self._log_odds(eta), self._gap(eta)
        between = special.log_expit(-odds).sum(axis=0) + np.log(-np.expm1(-gap))
        return [eta[0], eta[1], special.log_expit(odds) - between]

    def zero_one_chances(self, eta: Predictors) -> tuple[Array, Array]:
        chances = np.zeros((2, eta[0].shape[-1]))
        chances[self._ends] = special.expit(self._log_odds(eta))
        return chances, chances[::-1]

    def mean(self, eta: Predictors) -> Array:
        zero, one = self.zero_one_chances(eta)
        return one + (1 - zero - one) * self.inner.mean(eta)

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        zero, one = self.zero_one_chances(eta)
        inside, slope = self.inner.mean_jacobian(eta)
        by_cut = -(zero * (1 - zero) * inside)[self._ends]
        by_mean = (1 - zero[0] - one[0]) * slope[0] - by_cut.sum(axis=0)
        first = np.vstack([by_mean, by_cut])
        return one + (1 - zero - one) * inside, np.array([first, -first])

    def variance(self, eta: Predictors) -> Array:
        return self._law.variance(self._inflated(eta))

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        return self._law.marginal(self._inflated(eta), part)

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        return self._law.normal_scores(data, self._inflated(eta), count, uniform)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return self._law.draw(self._inflated(eta), rng)
