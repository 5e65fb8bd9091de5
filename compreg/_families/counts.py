"""Counts whose shares are Dirichlet; for two parts, the beta-binomial."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from compreg._families.averaged import Averaged
from compreg._families.base import Family, OverRows, RowOperator
from compreg._families.compound import Compound
from compreg._families.count_kernel import CountKernel, QuasiKernel
from compreg._families.count_rows import AveragedCounts, CountFamily
from compreg._families.dirichlet import Dirichlet
from compreg._families.kernel import add_parts, log_closure
from compreg._families.mixtures import CountMixture, Mixture
from compreg._families.point_masses import scores_of_counts
from compreg._families.terms import Predictors, Terms, Want
from compreg._numerics import Array
from compreg._numerics.betabinomial import tails
from compreg._numerics.logratios import sum_of_others

# Once overdispersion adds less than this to a variance, φ counts as infinite.
_NO_OVERDISPERSION = 1e-6


class DirichletMultinomial(CountFamily, Compound):
    """The Dirichlet's equations, for shares that are seen only through counts."""

    name = "Dirichlet-multinomial"
    inner: Dirichlet
    allows_infinite_precision = True
    adjusts_bias_of = "mean"

    def __init__(self, inner: Dirichlet) -> None:
        super().__init__(inner)
        self.limit_name = "binomial" if self.n_parts == 2 else "multinomial"

    @classmethod
    def law_name(cls, one_share: bool) -> str:
        return "beta-binomial" if one_share else cls.name

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        shares, phi = self.inner.shares(eta), self.precision(eta)
        if want == Want.EXPECTED:
            quasi = QuasiKernel(CountKernel(data, shares.value, phi, 1))
            return self.inner.chain(shares, quasi, eta, want)
        kernel = CountKernel(data, shares.value, phi, want)
        return self.inner.chain(shares, kernel, eta, want)

    def _effective_size(self, totals: Array, eta: Predictors) -> Array:
        """How many independent draws each row is worth."""
        phi = self.precision(eta)
        return totals * (1 + phi) / (totals + phi)

    def underdispersion(self, data: Array, eta: Predictors) -> Array | None:
        totals, mu = add_parts(data), self.mean(eta)
        size = self._effective_size(totals, eta)
        is_multinomial = size >= totals * (1 - _NO_OVERDISPERSION)
        if not is_multinomial.all(axis=-1).any():
            return None
        pearson = add_parts((data / totals - mu) ** 2 / mu) * size
        return np.where(is_multinomial & (totals > 1), self.n_parts - 1 - pearson, 0)

    def precision_limit(self, data: Array, eta: Predictors) -> Array | None:
        totals = add_parts(data)
        if self.has_precision_equation and (self.precision(eta) > 300 * totals).all():
            return self.link_precision.predictor(np.log([1e10 * totals.max()]))
        return None

    def must_settle(self, eta: Predictors) -> Array:
        overdispersion = np.log1p(1 / self.precision(eta))
        return np.vstack([self.inner.shares(eta).log, overdispersion])

    def bias_scores(self, data: Array, eta: Predictors, cov: Array) -> list[Array]:
        """Firth's for the mean, as in a multinomial of the rows' effective sizes."""
        shares, width = self.inner.shares(eta), len(eta[0])
        gradients = self.inner.log_gradients(shares)
        # Half of this is the relative bias that the predictors' error gives each share.
        if self.has_precision_equation:
            convexity = np.add(*shares.delta_terms(cov[:width, :width]))
        else:
            convexity = np.einsum("jan,abn,jbn->jn", gradients, cov, gradients)
        expected = self._effective_size(add_parts(data), eta) * shares.value
        by_mean = np.einsum("jan,jn->an", gradients, expected * convexity / 2)
        return [by_mean, *(0 * other for other in eta[1:])]

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        totals, logs = add_parts(data), log_closure(np.log(data + 0.5))
        weights = (totals / (totals + 30))[None]
        mean = regress(self.link.predictors(logs), weights=weights)
        mu = self.link(mean).value
        pearson = add_parts((data - totals * mu) ** 2 / mu) / totals
        # By moments, Pearson's ratio is 1 + (m - 1) / (1 + φ).
        excess = average(pearson[None] / (self.n_parts - 1)) - 1
        phi = (average(totals[None]) - 1) / np.maximum(excess, 0.03) - 1
        log_phi = np.log(np.maximum(phi, 0.5))
        if self.link.upper_bound < np.inf:
            flat = np.log(average(np.exp(logs))) + 0 * logs
            mean = np.concatenate([mean, regress(self.link.predictors(flat))], axis=1)
        if self.has_precision_equation:
            return [mean, self.link_precision.predictor(log_phi)]
        return [self.link(mean).log + log_phi]

    def variance(self, eta: Predictors) -> Array:
        mu = self.mean(eta)
        return mu * sum_of_others(mu) / self._effective_size(self.row_totals(eta), eta)

    def _shapes(self, eta: Predictors) -> tuple[Array, Array]:
        """The two shapes of each part's Beta share."""
        alpha = self.alpha(eta).clip(1e-300)
        return alpha, sum_of_others(alpha)

    def zero_one_chances(self, eta: Predictors) -> tuple[Array, Array]:
        (a, b), totals = self._shapes(eta), self.row_totals(eta)
        return tails(0 * a, totals, a, b)[1], tails(0 * a, totals, b, a)[1]

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        a, b = self._shapes(eta)
        return CountMixture(np.ones(1), self.row_totals(eta), a[[part]], b[[part]])

    def to_scipy(self, over_rows: OverRows) -> Any:
        (totals,) = over_rows(lambda family, eta: family.row_totals(eta)[None])
        # SciPy draws only from whole-number types, which cannot hold a missing row.
        totals = totals if np.isnan(totals).any() else totals.astype(np.int64)
        alpha = over_rows(DirichletMultinomial.alpha)
        # Past this precision, SciPy's rounding would exceed all the overdispersion.
        excess = add_parts(alpha) / (2e7 * np.sqrt(np.maximum(totals, 1)))
        if not (excess < 1).any():
            return stats.binom(totals, alpha[0] / add_parts(alpha))
        return stats.betabinom(totals, *(alpha / np.maximum(excess, 1)))

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        a, b = (v[:count] for v in self._shapes(eta))
        return scores_of_counts(*tails(data[:count], add_parts(data), a, b), uniform)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        shares, totals = np.exp(self.inner.draw(eta, rng)), self.row_totals(eta)
        return rng.multinomial(totals.astype(int), shares.T).T.astype(float)

    def averaged(self, targets: Sequence[int]) -> Family:
        return _InNewGroup(self, targets)


class _InNewGroup(AveragedCounts):
    """Each count is then a mixture of beta-binomials."""

    inner: DirichletMultinomial

    def variance(self, eta: Predictors) -> Array:
        shares = Averaged(self.inner.inner, self._targets).variance(eta)
        mean = self.mean(eta)
        return shares + (mean * (1 - mean) - shares) / self.row_totals(eta)

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        by_node: Any = super().marginal(eta, part)
        weights, each = by_node.weights, by_node.each
        a, b = (v.reshape(len(weights), -1) for v in (each.a, each.b))
        return CountMixture(weights, self.row_totals(eta), a, b)

    def zero_one_chances(self, eta: Predictors) -> tuple[Array, Array]:
        each = [self.marginal(eta, j) for j in range(self.n_parts)]
        ends = np.zeros(eta[0].shape[-1]), 1 - 0.5 / self.row_totals(eta)
        zero, below_one = (np.array([law.cdf(y) for law in each]) for y in ends)
        return zero, 1 - below_one
