"""The Dirichlet family. With two parts and any link, it is the Beta."""

from collections.abc import Callable

import numpy as np

from compreg._families.base import (
    Family,
    Predictors,
    RowOperator,
    Slot,
    Terms,
    Want,
    safe_means,
)
from compreg._families.kernel import Kernel, add_parts, draw_log_gamma, log_closure
from compreg._families.mixtures import BetaMixture, Mixture
from compreg._numerics import Array
from compreg._numerics.beta import beta_normal_score, beta_quantile
from compreg._numerics.links import PRECISION_LINKS, Link, PrecisionLink
from compreg._numerics.logratios import sum_of_others
from compreg._numerics.lowrank import plus_outer
from compreg._numerics.shares import Shares


class Dirichlet(Family):
    """Y ~ Dirichlet(φ μ), with one equation for the mean μ and one for φ."""

    name = "Dirichlet"
    precision_slot: int | None = 1

    def __init__(
        self, link: Link, link_precision: PrecisionLink = PRECISION_LINKS["log"]
    ) -> None:
        self.link, self.link_precision = link, link_precision
        self.slots = (
            Slot("mean", link.n_parts - 1, link.max_step),
            Slot("precision", 1, link_precision.max_step),
        )

    def log_precision(self, eta: Predictors) -> Array:
        return self.link_precision.log(eta[1][0])

    def precision(self, eta: Predictors) -> Array:
        return np.exp(self.log_precision(eta))

    def shares(self, eta: Predictors) -> Shares:
        """μ, which is the mean unless a subclass adds point masses."""
        return self.link(eta[0])

    def log_gradients(self, shares: Shares) -> Array:
        """The derivatives of ln μ, as parts × the mean's predictors."""
        return shares.gradients()

    def alpha(self, eta: Predictors) -> Array:
        return self.shares(eta).value * self.precision(eta)

    def _kernel(
        self, data: Array, eta: Predictors, order: int
    ) -> tuple[Shares, Kernel]:
        shares = self.shares(eta)
        log_phi = self.log_precision(eta)
        return shares, Kernel(data, shares.log, shares.value, log_phi, order)

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        shares, kernel = self._kernel(data, eta, min(want, 2))
        return self._chain(shares, kernel, eta, want)

    def _chain(
        self, shares: Shares, kernel: Kernel, eta: Predictors, want: Want
    ) -> Terms:
        """Carry the kernel's derivatives from ln α to the predictors."""
        if want == Want.VALUE:
            return Terms(kernel.loglike)
        u, total, link = kernel.score, kernel.total[None], self.link_precision
        slope, bend = link.slopes(eta[1])
        scores = [shares.pull(u), slope * total if link.power else total]
        if want == Want.SCORE:
            return Terms(kernel.loglike, scores)

        observed, q, q_phi = want == Want.OBSERVED, kernel.of_alpha[2], kernel.of_phi[2]
        own = (add_parts(q) - q_phi)[None]
        if observed:
            q, own = q - u, own - total
        mean, cross = (
            shares.curvature(kernel.alpha + q, u if observed else None),
            shares.pull(q),
        )
        if kernel.mu is not shares.value:
            # Some parts are absent, so the total of the others moves with the mean.
            drift = shares.pull(kernel.mu)
            mean = plus_outer(mean, drift, -(kernel.phi + q_phi))
            cross -= q_phi * drift
        if link.power:
            cross, own = slope * cross, slope * slope * own - observed * bend * total
        information = {(0, 0): mean, (0, 1): cross[:, None], (1, 1): own[None]}
        return Terms(kernel.loglike, scores, information)

    def terms_with_slope(
        self, data: Array, eta: Predictors
    ) -> tuple[Terms, Callable[[Array], list[Array]]]:
        """The observed terms, and C ↦ the gradient of tr(C I) for the mean's block."""
        shares, kernel = self._kernel(data, eta, 3)

        def slopes(cov: Array) -> list[Array]:
            own, bent = shares.spread(cov)
            q = kernel.of_alpha[2] - kernel.score
            w, both = kernel.alpha + q, own + bent
            growth = own * (kernel.alpha + kernel.of_alpha[3])
            by_mean = shares.pull(growth + both * w)
            by_mean += shares.curvature_slope(cov, w, kernel.score)
            by_log_phi = add_parts(growth + both * (q - kernel.mu * kernel.of_phi[2]))
            return [by_mean, self.link_precision.slopes(eta[1])[0] * by_log_phi[None]]

        return self._chain(shares, kernel, eta, Want.OBSERVED), slopes

    def bias_scores(self, data: Array, eta: Predictors, cov: Array) -> list[Array]:
        """Firth's adjustment to the scores, given the predictors' covariance."""
        shares, kernel = self._kernel(data, eta, 3)
        slope, bend = self.link_precision.slopes(eta[1][0])
        own, bent = shares.spread(cov[:-1, :-1])
        own_phi, bent_phi = slope * slope * cov[-1, -1], bend * cov[-1, -1]
        own = own + 2 * slope * shares.push(cov[:-1, -1]) + own_phi
        by_log_alpha = log_alpha_bias(kernel, own, bent + bent_phi, own_phi, bent_phi)
        return [shares.pull(by_log_alpha), (slope * add_parts(by_log_alpha))[None]]

    def starts(
        self, data: Array, smooth: RowOperator, average: RowOperator
    ) -> Predictors:
        plain, y = smooth(self.link.predictors(data)), np.exp(data)
        mean = plain
        if self.link.embedding is not None:
            # Logs are biased where α is small; a scoring step on the shares mends it.
            inverse = 1 / self.link(plain).value
            target = plain + self.link.predictors(y * inverse)
            mean = smooth(target, weights=1 / add_parts(inverse))
        mu, divergence, phi = self._scatter(data, mean, average)
        misfit, ratio = phi * divergence / ((self.n_parts - 1) / 2), average(y / mu)
        # If the law has a mode and no row or part is wild, this guess needs no rival.
        tame = phi.min() > self.n_parts and misfit.max() < 50
        if tame and abs(ratio - 1).max() < 0.7 and not self.link_precision.power:
            trend = smooth(misfit - 1, equation=1) if self.precision_slot == 1 else 0
            return [mean, np.log(phi) - np.tanh(trend)]
        means = np.concatenate(
            [mean, plain, safe_means(self.link, y, smooth, average)], axis=1
        )
        phi = self._scatter(data, means, average)[2]
        return [means, self.link_precision.predictor(np.log(phi))]

    def _scatter(
        self, data: Array, mean: Array, average: RowOperator
    ) -> tuple[Array, Array, Array]:
        """μ, each row's divergence from it, and the φ that those suggest."""
        shares = self.link(mean)
        t = data - shares.log
        divergence = add_parts(shares.value * (np.expm1(t) - t))[None]
        return (
            shares.value,
            divergence,
            (self.n_parts - 1) / 2 / np.maximum(average(divergence), 1e-34),
        )

    def tightness(self, eta: Predictors) -> Array:
        return sum_of_others(self.alpha(eta)).min(axis=0)

    def variance(self, eta: Predictors) -> Array:
        mu = self.shares(eta).value
        return mu * sum_of_others(mu) / (1 + self.precision(eta))

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        alpha = self.alpha(eta)
        return BetaMixture(np.ones((1, 1)), alpha[[part]], sum_of_others(alpha)[[part]])

    def quantile(self, eta: Predictors, q: float, count: int) -> Array:
        if self.has_point_masses:
            return super().quantile(eta, q, count)
        alpha = self.alpha(eta)
        pairs = zip(alpha[:count], sum_of_others(alpha), strict=False)
        return np.array([beta_quantile(a, b, q) for a, b in pairs])

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        alpha = self.alpha(eta)
        arguments = alpha, sum_of_others(alpha), data, log_sum_of_others(data)
        return beta_normal_score(*(values[:count] for values in arguments))

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return log_closure(draw_log_gamma(self.alpha(eta), rng))


def log_sum_of_others(log_y: Array) -> Array:
    if len(log_y) == 2:
        return log_y[::-1]
    return np.log(np.maximum(sum_of_others(np.exp(log_y)), 5e-324))


def log_alpha_bias(
    kernel: Kernel, own: Array, bent: Array, own_phi: Array, bent_phi: Array
) -> Array:
    """Firth's adjustment in ln α.

    For ln α and for ln φ, `own` is the variance, and `bent` the trace of the Hessian
    times the parameters' covariance.
    """

    def term(x: Array, remainders: Array, own: Array, bent: Array) -> Array:
        return own * (remainders[3] - remainders[2]) + bent * (x + remainders[2])

    of_total = term(kernel.phi, kernel.of_phi, own_phi, bent_phi)
    return (term(kernel.alpha, kernel.of_alpha, own, bent) - kernel.mu * of_total) / 2
