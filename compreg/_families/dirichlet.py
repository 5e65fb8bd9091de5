"""The Dirichlet family. With two parts and any link, it is the Beta."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from compreg._families.base import Family, OverRows, RowOperator
from compreg._families.fractional import safe_means
from compreg._families.kernel import Kernel, add_parts, draw_log_gamma, log_closure
from compreg._families.links import PRECISION_LINKS, Link, PrecisionLink
from compreg._families.mixtures import BetaMixture, Level, Mixture
from compreg._families.shares import Shares
from compreg._families.terms import Predictors, Slot, Terms, Want
from compreg._numerics import Array
from compreg._numerics.beta import beta_normal_score, beta_quantile
from compreg._numerics.logratios import sum_of_others
from compreg._numerics.lowrank import plus_outer


class Dirichlet(Family):
    """Y ~ Dirichlet(φ μ), with one equation for the mean μ and one for φ."""

    name = "Dirichlet"
    precision_slot: int | None = 1
    has_expected_information = has_beta_margins = True
    adjusts_bias_of = "all"
    # Set by a family that models the zeros, and leaves the other parts to this one.
    allows_absent_parts = False

    def __init__(
        self,
        parts: Sequence[Any],
        link: Link,
        link_precision: PrecisionLink = PRECISION_LINKS["log"],
    ) -> None:
        super().__init__(parts, link)
        self.slots = (*self.slots, Slot.for_precision(link_precision))
        self.link_precision = link_precision

    @classmethod
    def law_name(cls, one_share: bool) -> str:
        return "Beta" if one_share else "Dirichlet"

    def shares(self, eta: Predictors) -> Shares:
        """μ and its derivatives."""
        return self.link(eta[0])

    def log_gradients(self, shares: Shares) -> Array:
        """The derivatives of ln μ, as parts × the mean's predictors."""
        return shares.gradients()

    def alpha(self, eta: Predictors) -> Array:
        return self.shares(eta).value * self.precision(eta)

    def _kernel(
        self, data: Array, eta: Predictors, order: int
    ) -> tuple[Shares, Kernel]:
        """μ, and the density's terms. If parts are absent, the others keep their α."""
        shares, log_phi = self.shares(eta), self.log_precision(eta)
        if not self.allows_absent_parts:
            return shares, Kernel(data, shares.log, shares.value, log_phi, order)
        present = np.isfinite(data)
        kept = shares.value * present
        total = add_parts(kept)
        log_total = np.log(total)
        log_mu, log_phi = shares.log - log_total, log_phi + log_total
        return shares, Kernel(data, log_mu, kept / total, log_phi, order, present)

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        shares, kernel = self._kernel(data, eta, min(want, 2))
        return self.chain(shares, kernel, eta, want)

    def chain(self, shares: Shares, kernel: Any, eta: Predictors, want: Want) -> Terms:
        """Carry the kernel's derivatives from ln α to the predictors."""
        if want == Want.VALUE:
            return Terms(kernel.loglike)
        u, total, link = kernel.score, kernel.total[None], self.link_precision
        first, second = link.slopes(eta[1])
        scores = [shares.vjp(u), first * total if link.power else total]
        if want == Want.SCORE:
            return Terms(kernel.loglike, scores)

        observed, q, q_phi = want == Want.OBSERVED, kernel.of_alpha[2], kernel.of_phi[2]
        by_phi = (add_parts(q) - q_phi)[None]
        if observed:
            q, by_phi = q - u, by_phi - total
        mean = shares.curvature(kernel.alpha + q, u if observed else None)
        cross = shares.vjp(q)
        if kernel.mu is not shares.value:
            # Some parts are absent, so the total of the others moves with the mean.
            by_log_total = shares.vjp(kernel.mu)
            mean = plus_outer(mean, by_log_total, -(kernel.phi + q_phi))
            cross -= q_phi * by_log_total
        if link.power:
            cross = first * cross
            by_phi = first * first * by_phi - observed * second * total
        information = {(0, 0): mean, (0, 1): cross[:, None], (1, 1): by_phi[None]}
        return Terms(kernel.loglike, scores, information)

    def information_slope(
        self, data: Array, eta: Predictors, cov: Array, slots: tuple[int, ...]
    ) -> list[Array]:
        loses_parts = self.allows_absent_parts and self.n_parts > 2
        if slots != (0,) or not self.has_precision_equation or loses_parts:
            return super().information_slope(data, eta, cov, slots)
        if self.allows_absent_parts:
            # A lone part has no density, and so no information.
            cov = cov * np.isfinite(data).all(axis=0)
        shares, kernel = self._kernel(data, eta, 3)
        variance, bias = shares.delta_terms(cov)
        q = kernel.of_alpha[2] - kernel.score
        w, both = kernel.alpha + q, variance + bias
        growth = variance * (kernel.alpha + kernel.of_alpha[3])
        by_mean = shares.vjp(growth + both * w)
        by_mean += shares.curvature_slope(cov, w, kernel.score)
        by_log_phi = add_parts(growth + both * (q - kernel.mu * kernel.of_phi[2]))
        return [by_mean, self.link_precision.slopes(eta[1])[0] * by_log_phi[None]]

    def bias_scores(self, data: Array, eta: Predictors, cov: Array) -> list[Array]:
        shares, kernel = self._kernel(data, eta, 3)
        first, second = self.link_precision.slopes(eta[1][0])
        variance, bias = shares.delta_terms(cov[:-1, :-1])
        of_phi = first * first * cov[-1, -1], second * cov[-1, -1]
        variance = variance + 2 * first * shares.jvp(cov[:-1, -1]) + of_phi[0]
        by_log_alpha = log_alpha_bias(kernel, (variance, bias + of_phi[1]), of_phi)
        return [shares.vjp(by_log_alpha), (first * add_parts(by_log_alpha))[None]]

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        plain, y = regress(self.link.predictors(data)), np.exp(data)
        mean = plain
        if self.link.embedding is not None:
            # Logs are biased where α is small; a scoring step on the shares mends it.
            inverse = 1 / self.link(plain).value
            target = plain + self.link.predictors(y * inverse)
            mean = regress(target, weights=1 / add_parts(inverse))
        mu, divergence, phi = self._scatter(data, mean, average)
        misfit, ratio = phi * divergence / ((self.n_parts - 1) / 2), average(y / mu)
        # If the law has a mode and no row or part is wild, this guess needs no rival.
        tame = phi.min() > self.n_parts and misfit.max() < 50
        if tame and abs(ratio - 1).max() < 0.7 and not self.link_precision.power:
            trend = (
                regress(misfit - 1, equation=1) if self.has_precision_equation else 0
            )
            return [mean, np.log(phi) - np.tanh(trend)]
        safe = safe_means(self.link, y, regress, average)
        means = np.concatenate([mean, plain, safe], axis=1)
        phi = self._scatter(data, means, average)[2]
        return [means, self.link_precision.predictor(np.log(phi))]

    def _scatter(
        self, data: Array, mean: Array, average: RowOperator
    ) -> tuple[Array, Array, Array]:
        """μ, each row's divergence from it, and the φ that those suggest."""
        shares = self.link(mean)
        t = data - shares.log
        divergence = add_parts(shares.value * (np.expm1(t) - t))[None]
        phi = (self.n_parts - 1) / 2 / np.maximum(average(divergence), 1e-34)
        return shares.value, divergence, phi

    def concentration(self, eta: Predictors) -> Array:
        return sum_of_others(self.alpha(eta)).min(axis=0)

    def variance(self, eta: Predictors) -> Array:
        mu = self.shares(eta).value
        return mu * sum_of_others(mu) / (1 + self.precision(eta))

    def link_variance(self, eta: Predictors) -> float:
        of_logs = special.polygamma(1, self.alpha(eta)).sum()
        if self.embedding is not None:
            return float(of_logs * (1 - 1 / self.n_parts))
        return float(of_logs / np.ptp(self.shares(eta).gradients()) ** 2)

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        alpha = np.maximum(self.alpha(eta), 1e-300)
        return BetaMixture(np.ones((1, 1)), alpha[[part]], sum_of_others(alpha)[[part]])

    def to_scipy(self, over_rows: OverRows) -> Any:
        return stats.beta(*over_rows(Dirichlet.alpha))

    def quantile(self, eta: Predictors, q: Level, count: int) -> Array:
        alpha = self.alpha(eta)
        a, b = alpha[:count], sum_of_others(alpha)[:count]
        if np.ndim(q):
            return beta_quantile(a.ravel(), b.ravel(), np.ravel(q)).reshape(a.shape)
        return np.array([beta_quantile(*pair, q) for pair in zip(a, b, strict=True)])

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        alpha = self.alpha(eta)
        arguments = alpha, sum_of_others(alpha), data, log_sum_of_others(data)
        return beta_normal_score(*(values[:count] for values in arguments))

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return log_closure(draw_log_gamma(self.alpha(eta), rng))


def log_sum_of_others(log_y: Array) -> Array:
    """For each part, the log of the other shares' sum, from log shares."""
    if len(log_y) == 2:
        return log_y[::-1]
    return np.log(np.maximum(sum_of_others(np.exp(log_y)), 5e-324))


def log_alpha_bias(
    kernel: Kernel, of_alpha: tuple[Array, Array], of_phi: tuple[Array, Array]
) -> Array:
    """Firth's adjustment in ln α, from `Shares.delta_terms` for ln α and for ln φ."""

    def term(x: Array, remainders: Array, variance: Array, bias: Array) -> Array:
        return variance * (remainders[3] - remainders[2]) + bias * (x + remainders[2])

    of_total = term(kernel.phi, kernel.of_phi, *of_phi)
    return (term(kernel.alpha, kernel.of_alpha, *of_alpha) - kernel.mu * of_total) / 2
