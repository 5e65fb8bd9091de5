"""The quasi-likelihood Σ y ln μ of Papke and Wooldridge (1996) and Mullahy (2015)."""

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._families.base import Family, RowOperator
from compreg._families.kernel import add_parts
from compreg._families.links import Link
from compreg._families.terms import Predictors, Terms, Want
from compreg._numerics import Array
from compreg._numerics.logratios import close, sum_of_others


class Fractional(Family):
    """A model of the mean alone."""

    name = "fractional"
    has_likelihood = False
    has_expected_information = takes_exact_values = True

    def encode(self, response: Array) -> Array:
        return close(response)

    def decode(self, data: Array) -> Array:
        return data

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        shares = self.link(eta[0])
        value = add_parts(data * shares.log)
        if want == Want.VALUE:
            return Terms(value)
        scores = [shares.vjp(data)]
        if want == Want.SCORE:
            return Terms(value, scores)
        if want == Want.OBSERVED:
            return Terms(value, scores, {(0, 0): shares.curvature(None, data)})
        return Terms(value, scores, {(0, 0): shares.curvature(shares.value, None)})

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        return [safe_means(self.link, data, regress, average)]

    def residual_variance(self, eta: Predictors) -> Array:
        mu = self.mean(eta)
        return mu * sum_of_others(mu)

    def zero_one_chances(self, eta: Predictors) -> tuple[Array, Array]:
        raise self.lacks("chance of a zero or a one")

    def lacks(self, what: str) -> NotAvailableError:
        return NotAvailableError(
            f"A fractional model describes only the mean, so it has no {what}. For "
            "that, use ExtendedBetaModel, InflatedBetaModel or InflatedDirichletModel."
        )


def safe_means(
    link: Link, shares: Array, regress: RowOperator, average: RowOperator
) -> Array:
    """Two guesses that no extreme share can spoil: from shrunken shares, and flat."""
    centre = average(shares)
    shrunk = np.log(0.9 * shares + 0.1 * centre)
    flat = np.broadcast_to(np.log(centre), shrunk.shape)
    return regress(link.predictors(np.concatenate([shrunk, flat], axis=1)))
