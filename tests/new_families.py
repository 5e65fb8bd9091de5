"""Two families that compreg does not ship, each written as the architecture says."""

import numpy as np
from scipy.special import gammaln

from compreg import BetaModel
from compreg._families.base import Family
from compreg._families.count_rows import CountFamily
from compreg._families.fractional import safe_means
from compreg._families.links import PRECISION_LINKS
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

    def starts(self, data, smooth, average):
        return [
            safe_means(self.link, np.exp(data), smooth, average),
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

    def starts(self, data, smooth, average):
        return [safe_means(self.link, data / data.sum(0), smooth, average)]


class SimplexModel(ShareModel):
    _family = Simplex
    __init__ = BetaModel.__init__

    def _make_family(self, spec, options):
        return Simplex(spec.parts, mean_link(spec, options))


class MultinomialModel(ShareModel):
    _family = Multinomial

    def __init__(self, endog, exog, *, absorb=None, collinear="raise", missing="raise"):
        ShareModel.__init__(**locals())

    def _make_family(self, spec, options):
        return Multinomial(spec.parts, mean_link(spec, options))
