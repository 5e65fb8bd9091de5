"""Counts whose shares are Dirichlet; for two parts, the beta-binomial."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from compreg._checks.numbers import Table
from compreg._checks.parts import check_counts
from compreg._families.averaged import Averaged
from compreg._families.base import Family, Predictors, RowOperator, Terms, Want
from compreg._families.compound import Compound
from compreg._families.count_kernel import CountKernel, QuasiKernel
from compreg._families.dirichlet import Dirichlet
from compreg._families.kernel import add_parts, log_closure
from compreg._families.mixtures import CountMixture, Mixture
from compreg._families.point_masses import spread_between
from compreg._numerics import Array
from compreg._numerics.betabinomial import tails
from compreg._numerics.logratios import sum_of_others

# Once overdispersion adds less than this to a variance, φ counts as infinite.
_NO_OVERDISPERSION = 1e-6


class DirichletMultinomial(Compound):
    """The Dirichlet's equations. Its data are the counts, and it predicts their shares.

    `totals` are those of the rows in hand, for whatever depends on them.
    """

    name = "Dirichlet-multinomial"
    inner: Dirichlet
    takes_counts = takes_exact_values = has_point_masses = can_reduce_bias = True
    totals: Array | None = None

    @classmethod
    def law_name(cls, one_share: bool) -> str:
        return "beta-binomial" if one_share else cls.name

    @classmethod
    def check_response(cls, table: Table) -> None:
        check_counts(table)

    def encode(self, response: Array) -> Array:
        return response

    def decode(self, data: Array) -> Array:
        return data

    def with_totals(self, totals: Array | None) -> Family:
        twin = copy.copy(self)
        twin.totals = totals
        return twin

    def like(self, data: Array) -> Family:
        return self.with_totals(add_parts(data))

    def row_totals(self, eta: Predictors) -> Array:
        if self.totals is None:
            raise ValueError(
                "This depends on each row's total count. Pass totals=, as a number, an "
                "array or a column's name."
            )
        # An average over groups takes the same rows once for each of its nodes.
        return np.resize(self.totals, eta[0].shape[-1])

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        shares, phi = self.inner.shares(eta), self.precision(eta)
        kernel = CountKernel(
            data, shares.value, phi, 1 if want == Want.EXPECTED else want
        )
        used = QuasiKernel(kernel) if want == Want.EXPECTED else kernel
        return self.inner.chain(shares, used, eta, want)

    def free_values(self, data: Array) -> Array:
        return (self.n_parts - 1.0) * (add_parts(data) > 1)

    def _weight(self, totals: Array, eta: Predictors) -> Array:
        """How many independent draws a row is worth."""
        phi = self.precision(eta)
        return totals * (1 + phi) / (totals + phi)

    def shortfall(self, data: Array, eta: Predictors) -> Array | None:
        totals, mu = add_parts(data), self.mean(eta)
        weight = self._weight(totals, eta)
        if (weight < totals * (1 - _NO_OVERDISPERSION)).any(axis=-1).all():
            return None
        pearson = add_parts((data / totals - mu) ** 2 / mu) * weight
        is_plain = weight >= totals * (1 - _NO_OVERDISPERSION)
        return np.where(is_plain & (totals > 1), self.n_parts - 1 - pearson, 0)

    def bounded(self, eta: Predictors) -> Array:
        return np.vstack(
            [self.inner.shares(eta).log, np.log1p(1 / self.precision(eta))]
        )

    def tightness(self, eta: Predictors) -> Array:
        """Counts keep their own scatter, and are never fitted exactly."""
        return np.zeros(eta[0].shape[1:])

    def bias_scores(self, data: Array, eta: Predictors, cov: Array) -> list[Array]:
        """Firth's for the mean, as in a multinomial of the rows' effective sizes."""
        shares, width = self.inner.shares(eta), len(eta[0])
        gradients = self.inner.log_gradients(shares)
        weight = self._weight(add_parts(data), eta)
        if self.precision_slot:
            bend = np.add(*shares.delta_terms(cov[:width, :width]))
        else:
            bend = np.einsum("jan,abn,jbn->jn", gradients, cov, gradients)
        by_mean = np.einsum("jan,jn->an", gradients, weight * shares.value * bend / 2)
        return [by_mean, *(0 * own for own in eta[1:])]

    def starts(
        self, data: Array, smooth: RowOperator, average: RowOperator
    ) -> Predictors:
        totals = add_parts(data)
        logs = log_closure(np.log(data + 0.5))
        mean = smooth(
            self.link.predictors(logs), weights=(totals / (totals + 30))[None]
        )
        mu = self.link(mean).value
        pearson = (
            add_parts((data - totals * mu) ** 2 / mu) / totals / (self.n_parts - 1)
        )
        # By moments, Pearson's ratio is 1 + (m - 1) / (1 + φ).
        size, excess = average(totals[None]) - 1, average(pearson[None]) - 1
        log_phi = np.log(np.maximum(size / np.maximum(excess, 0.03) - 1, 0.5))
        means = [mean]
        if self.link.upper_bound < np.inf:
            means.append(
                smooth(self.link.predictors(np.log(average(np.exp(logs))) + 0 * logs))
            )
        mean = np.concatenate(means, axis=1)
        if not self.precision_slot:
            return [self.link(mean).log + log_phi]
        return [mean, self.link_precision.predictor(log_phi)]

    @property
    def is_softmax(self) -> bool:
        return self.inner.is_softmax

    def mean(self, eta: Predictors) -> Array:
        return self.inner.mean(eta)

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        return self.inner.mean_jacobian(eta)

    def mean_variance(self, eta: Predictors, cov: Array) -> tuple[Array, Array]:
        return self.inner.mean_variance(eta, cov)

    def variance(self, eta: Predictors) -> Array:
        mu = self.mean(eta)
        return mu * sum_of_others(mu) / self._weight(self.row_totals(eta), eta)

    def _shapes(self, eta: Predictors) -> tuple[Array, Array]:
        alpha = self.alpha(eta).clip(1e-300)
        return alpha, sum_of_others(alpha)

    def boundary(self, eta: Predictors) -> tuple[Array, Array]:
        (a, b), totals = self._shapes(eta), self.row_totals(eta)
        return tails(0 * a, totals, a, b)[1], tails(0 * a, totals, b, a)[1]

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        a, b = self._shapes(eta)
        return CountMixture(np.ones(1), self.row_totals(eta), a[[part]], b[[part]])

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        a, b = (v[:count] for v in self._shapes(eta))
        return spread_between(*tails(data[:count], add_parts(data), a, b), uniform)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        shares = np.exp(self.inner.draw(eta, rng))
        return rng.multinomial(self.row_totals(eta).astype(int), shares.T).T.astype(
            float
        )

    def averaged(self, targets: Sequence[int]) -> Family:
        return _InNewGroup(self, targets)


class _InNewGroup(Averaged):
    inner: Any

    def with_totals(self, totals: Array | None) -> Family:
        return _InNewGroup(self.inner.with_totals(totals), self._targets)

    def row_totals(self, eta: Predictors) -> Array:
        return self.inner.row_totals(eta)

    def variance(self, eta: Predictors) -> Array:
        shares = Averaged(self.inner.inner, self._targets).variance(eta)
        mean = self.mean(eta)
        return shares + (mean * (1 - mean) - shares) / self.inner.row_totals(eta)

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        over: Any = super().marginal(eta, part)
        a, b = (v.reshape(len(over.weights), -1) for v in (over.each.a, over.each.b))
        return CountMixture(over.weights, self.inner.row_totals(eta), a, b)

    def boundary(self, eta: Predictors) -> tuple[Array, Array]:
        each = [self.marginal(eta, j) for j in range(self.n_parts)]
        ends = np.zeros(eta[0].shape[-1]), 1 - 0.5 / self.inner.row_totals(eta)
        zero, below_one = (np.array([law.cdf(y) for law in each]) for y in ends)
        return zero, 1 - below_one
