"""Families that compreg does not ship, each written as the architecture says."""

import numpy as np
from scipy.special import expit, gammaln, logit
from scipy.stats import binom

from compreg._families.base import Family
from compreg._families.count_rows import CountFamily
from compreg._families.fractional import safe_means
from compreg._families.links import PRECISION_LINKS
from compreg._families.mixtures import Mixture
from compreg._families.terms import Slot, Terms, Want
from compreg.models.base import ShareModel
from compreg.models.options import mean_link


class Simplex(Family):
    """Barndorff-Nielsen and Jørgensen's law, with the precision φ = 1 / σ²."""

    name = "simplex"
    precision_slot = 1
    link_precision = PRECISION_LINKS["log"]

    def __init__(self, parts, link):
        super().__init__(parts, link)
        self.slots = (*self.slots, Slot.for_precision(self.link_precision))

    def terms(self, data, eta, want):
        shares, phi = self.link(eta[0]), np.exp(eta[1][0])
        (y, rest), (mu, other) = np.exp(data), shares.value
        error = (y / mu - rest / other) / np.sqrt(y * rest)
        value = (eta[1][0] - np.log(2 * np.pi) - phi * error**2) / 2 - 1.5 * data.sum(0)
        slopes = np.array([-y / mu, rest / other]) / np.sqrt(y * rest)
        by_mean = shares.vjp(slopes)
        scores = [-phi * error * by_mean, (1 - phi * error**2)[None] / 2]
        information = {
            (0, 0): (phi * by_mean**2)[None],
            (1, 1): 0 * value[None, None] + 0.5,
        }
        if want == Want.OBSERVED:
            second = shares.curvature(-slopes, -slopes)
            information = {
                (0, 0): information[0, 0] + phi * error * second,
                (0, 1): -scores[0][None],
                (1, 1): (phi * error**2)[None, None] / 2,
            }
        return Terms(value, scores, information)

    def starts(self, data, regress, average):
        return [
            safe_means(self.link, np.exp(data), regress, average),
            0 * average(data[:1]),
        ]


class Multinomial(CountFamily):
    """Counts with no overdispersion, and so no precision."""

    name = "multinomial"
    has_expected_information = True

    def terms(self, data, eta, want):
        shares, totals = self.link(eta[0]), data.sum(0)
        value = gammaln(totals + 1) + (data * shares.log - gammaln(data + 1)).sum(0)
        information = shares.curvature(totals * shares.value, None)
        return Terms(value, [shares.vjp(data)], {(0, 0): information})

    def starts(self, data, regress, average):
        return [safe_means(self.link, data / data.sum(0), regress, average)]

    def variance(self, eta):
        return self.mean(eta) * (1 - self.mean(eta)) / self.row_totals(eta)

    def marginal(self, eta, part):
        return BinomialShare(self.row_totals(eta), self.mean(eta)[part])


class BinomialShare(Mixture):
    def __init__(self, totals, p):
        self.totals, self.p, self.n_rows = totals, p, len(p)

    def cdf_at_logit(self, logit, rows):
        return binom.cdf(
            expit(logit) * self.totals[rows], self.totals[rows], self.p[rows]
        )

    def end_chances(self):
        return (1 - self.p) ** self.totals, 1 - self.p**self.totals

    def logit_cumulants(self):
        return logit(self.p), 1 / (self.totals * self.p * (1 - self.p)), 0 * self.p


class Power(Family):
    """P(Y ≤ y) = y^a, whose median is the link's value."""

    name = "power"
    coefficients_describe = "median"

    def terms(self, data, eta, want):
        shares = self.link(eta[0])
        log_median, first = (
            shares.log[0],
            np.array([1, 0]).reshape(2, *[1] * data[0].ndim),
        )
        a = -np.log(2) / log_median
        value, score = np.log(a) + (a - 1) * data[0], -(1 + a * data[0]) / log_median
        second = -(1 + 2 * a * data[0]) / log_median**2
        information = shares.curvature(first * second, first * score)
        if want == Want.EXPECTED:
            information = shares.curvature(first / log_median**2 + 0 * value, None)
        return Terms(value, [shares.vjp(first * score)], {(0, 0): information})

    def starts(self, data, regress, average):
        return [safe_means(self.link, np.exp(data), regress, average)]

    def mean(self, eta):
        mean = 1 / (1 - self.link(eta[0]).log[0] / np.log(2))
        return np.array([mean, 1 - mean])


class PowerModel(ShareModel):
    _family = Power
    _model_for_parts = "DirichletModel"

    def __init__(self, endog, exog, *, collinear="raise", missing="raise"):
        ShareModel.__init__(**locals())

    def _make_family(self, spec, options):
        return Power(spec.parts, mean_link(spec, options))


class SimplexModel(ShareModel):
    _family = Simplex
    _model_for_parts = "DirichletModel"

    def __init__(
        self,
        endog,
        exog,
        exog_precision=None,
        *,
        absorb=None,
        collinear="raise",
        missing="raise",
    ):
        ShareModel.__init__(**locals())

    def _make_family(self, spec, options):
        return Simplex(spec.parts, mean_link(spec, options))


class MultinomialModel(ShareModel):
    _family = Multinomial

    def __init__(self, endog, exog, *, absorb=None, collinear="raise", missing="raise"):
        ShareModel.__init__(**locals())

    def _make_family(self, spec, options):
        return Multinomial(spec.parts, mean_link(spec, options))
