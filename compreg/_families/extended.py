"""The extended-support Beta of Kosmidis and Zeileis (2024).

Given u, the share is (1 + 2u) B - u censored to [0, 1], with B a Beta variable.
u is exponential with mean ν, and is averaged out by quadrature.
"""

import numpy as np
from scipy import special

from compreg._families.base import (
    CONSTANT,
    Family,
    Predictors,
    RowOperator,
    Slot,
    Terms,
    Want,
    numerical_jacobian,
)
from compreg._families.compound import Compound
from compreg._families.dirichlet import Dirichlet
from compreg._families.kernel import Kernel, add_parts
from compreg._families.links import PRECISION_LINKS, Coordinate
from compreg._families.mixtures import BetaMixture, Mixture
from compreg._families.point_masses import spread_over_jumps
from compreg._numerics import Array
from compreg._numerics.beta import log_beta_cdf
from compreg._numerics.lowrank import Block
from compreg._numerics.quadrature import exponential_rule

# Kosmidis and Zeileis's 20 points cannot resolve a tight latent Beta; the rest can.
POINTS = [20, 80, 320, 1280]
_STENCIL = np.array([[1, -1, 0, 0, 1, -1], [0, 0, 1, -1, 1, -1]])[:, :, None]


class ExtendedBeta(Compound):
    """Equations for the latent mean, the latent precision and ln ν."""

    name = "extended Beta"
    inner: Dirichlet
    mean_slots = (0, 1, 2)
    has_point_masses = takes_exact_values = True
    last_limit = 5.0
    most_points = POINTS[-1]
    coefficients_describe = "latent share, before it is censored"

    def __init__(self, latent: Dirichlet, points: int | None) -> None:
        super().__init__(latent)
        self.points, self._are_chosen = points or POINTS[0], points is not None
        self.nodes, self.weights = exponential_rule(self.points)
        self.cost = self.points // 2 + 1
        support = Slot(
            CONSTANT,
            (Coordinate("log_nu", "support"),),
            max_step=1.0,
            scale=("Exceedance ν", PRECISION_LINKS["log"]),
            runaway="the exact zeros and ones are too many, for the values between "
            "them, to come from censoring one Beta variable. Use InflatedBetaModel or "
            "FractionalModel.",
        )
        self.slots = (*latent.slots, support)

    def refinements(self) -> list[Family]:
        finer = [] if self._are_chosen else POINTS[1:]
        return [ExtendedBeta(self.inner, points) for points in finer]

    def _stretches(self, eta: Predictors) -> tuple[Array, Array]:
        """U and the log of its weight at each node, on a new first axis."""
        shape = (-1,) + (1,) * (eta[2].ndim - 1)
        return self.nodes.reshape(shape) * np.exp(eta[2]), np.log(self.weights).reshape(
            shape
        )

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        shares = self.inner.shares(eta)
        u, log_weights = self._stretches(eta)
        nodes = _NodeTerms(
            data, shares.log, self.inner.log_precision(eta), u, min(want, 2)
        )
        joint = nodes.loglike + log_weights
        top = joint.max(axis=0)
        posterior = np.exp(joint - top)
        total = posterior.sum(axis=0)
        value = top + np.log(total)
        if want == Want.VALUE:
            return Terms(value)

        # From (ln α, ln β, ln ν) to the three predictors.
        posterior /= total
        score = np.einsum("ak...,k...->a...", nodes.score, posterior)
        first, second = self.link_precision.slopes(eta[1][0])
        jacobian = np.zeros((3, *score.shape))
        jacobian[:2, 0] = shares.gradients()[:, 0]
        jacobian[:2, 1] = first
        jacobian[2, 2] = 1
        scores = np.einsum("ab...,a...->b...", jacobian, score)
        if want == Want.SCORE:
            return Terms(value, list(scores[:, None]))
        if want == Want.EXPECTED:
            matrix = scores[:, None] * scores
        else:
            deviations = nodes.score - score[:, None]
            inner = np.einsum("abk...,k...->ab...", nodes.information(), posterior)
            inner -= np.einsum("ak...,bk...->ab...", deviations * posterior, deviations)
            half = np.einsum("ab...,bc...->ac...", inner, jacobian)
            matrix = np.einsum("ba...,bc...->ac...", jacobian, half)
            matrix[:1, :1] += shares.curvature(None, score[:2])
            matrix[1, 1] -= second * (score[0] + score[1])
        blocks: dict[tuple[int, int], Block] = {
            (e, f): matrix[e, f][None, None] for e in range(3) for f in range(e, 3)
        }
        return Terms(value, list(scores[:, None]), blocks)

    def working_terms(self, data: Array, eta: Predictors) -> Terms:
        """The latent Beta's information, and an equal share for each row of ν's."""
        value, scores, _ = self.terms(data, eta, Want.SCORE)
        latent = self.inner.terms(np.full(data.shape, -np.log(2)), eta, Want.EXPECTED)
        blocks = {
            k: v * self.free_values(data) for k, v in (latent.information or {}).items()
        }
        return Terms(
            value, scores, blocks | {(2, 2): np.full((1, 1, *value.shape), 0.1)}
        )

    def free_values(self, data: Array) -> Array:
        """A censored value tells about half as much."""
        return np.isfinite(data).sum(axis=0) / 2

    def starts(
        self, data: Array, smooth: RowOperator, average: RowOperator
    ) -> Predictors:
        candidates = []
        for nu in (0.02, 0.1, 0.4):
            latent = np.log((np.exp(data) + nu) / (1 + 2 * nu))
            mean, precision = (
                v[:, :1] for v in self.inner.starts(latent, smooth, average)
            )
            precision = average(precision)
            candidates.append([mean, precision, np.full_like(precision, np.log(nu))])
        return [np.concatenate(each, axis=1) for each in zip(*candidates, strict=True)]

    def _censored(self, eta: Predictors) -> tuple[Array, Array, Array]:
        """By node: u, and each part's P(B < c) and its density times c (1 - c) / φ."""
        u, alpha = self._stretches(eta)[0], self.alpha(eta)[:, None]
        cut = u / (1 + 2 * u)
        log_edge = alpha * np.log(cut) + alpha[::-1] * np.log1p(-cut)
        edge = np.exp(log_edge - special.betaln(*alpha)) / add_parts(alpha)
        return u, special.betainc(alpha, alpha[::-1], cut), edge

    def mean(self, eta: Predictors) -> Array:
        u, below, edge = self._censored(eta)
        latent = (1 + 2 * u) * self.inner.shares(eta).value[:, None] - u
        shortfall = (1 + 2 * u) * edge - latent * below
        return self.weights @ (latent + shortfall - shortfall[::-1])

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        return numerical_jacobian(self, eta)

    def variance(self, eta: Predictors) -> Array:
        # Moments of B over the uncensored range, by the recurrence in its first shape.
        u, below, edge = self._censored(eta)
        mu, phi = self.inner.shares(eta).value[0], self.precision(eta)
        width, cut = 1 + 2 * u, u / (1 + 2 * u)
        inside = 1 - below[0] - below[1]
        first = mu * inside + edge[0] - edge[1]
        second = (mu * phi + 1) * first + phi * (cut * edge[0] - (1 - cut) * edge[1])
        mean = self.weights @ (width * first - u * inside + below[1])
        square = width * (width * second / (phi + 1) - 2 * u * first) + u * u * inside
        return np.tile(self.weights @ (square + below[1]) - mean**2, (2, 1))

    def boundary(self, eta: Predictors) -> tuple[Array, Array]:
        zero = self.weights @ self._censored(eta)[1]
        return zero, zero[::-1]

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        a, b = self.alpha(eta)[[part, 1 - part], None]
        return BetaMixture(self.weights[:, None], a, b, self._stretches(eta)[0])

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        u, log_weights = self._stretches(eta)
        alpha, log_z = self.alpha(eta)[:, None], _log_latent(np.exp(data), u)
        each = log_beta_cdf(alpha, alpha[::-1], log_z, log_z[::-1])
        lower, upper = special.logsumexp(each + log_weights, axis=1)[:, None]
        return spread_over_jumps(lower, upper, data[:1], data[1:], uniform)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        latent = np.exp(self.inner.draw(eta, rng))
        u = rng.choice(self.nodes, latent.shape[1], p=self.weights) * np.exp(eta[2])
        return self.encode(np.clip((1 + 2 * u) * latent - u, 0, 1))


def _log_latent(y: Array, u: Array) -> Array:
    """Logs of the Beta variable, and of its complement, that give y at each node."""
    return np.log((y[:, None] + u) / (1 + 2 * u))


class _NodeTerms:
    """The log-likelihood at each node, and its derivatives in (ln α, ln β, ln ν)."""

    def __init__(
        self, data: Array, log_mu: Array, log_phi: Array, u: Array, order: int
    ) -> None:
        y, log_mu = np.exp(data), log_mu[:, None]
        log_z = _log_latent(y, u)
        self._kernel = kernel = Kernel(
            log_z, log_mu, np.exp(log_mu), log_phi[None], order
        )
        self.loglike = kernel.loglike - np.log1p(2 * u)  # nodes × rows
        shape = self.loglike.shape

        # At a boundary, the part that is 0 comes first.
        self._censored = at = np.broadcast_to(np.isinf(data).any(axis=0), shape)
        self._at_one = np.broadcast_to(np.isinf(data[1]), shape)[at]
        alpha, log_cut = (self._zero_first(v) for v in (kernel.alpha, log_z))
        density, log_mass = self.loglike[at], log_beta_cdf(*alpha, *log_cut)
        self.loglike[at] = log_mass
        if order == 0:
            return

        # The derivatives in ln ν of ln(y + u), of ln(1 + 2u), and of their difference.
        self._near, self._wide = u / (y[:, None] + u), 2 * u / (1 + 2 * u)
        self._drift = self._near - self._wide
        by_nu = add_parts((kernel.alpha - 1) * self._drift) - self._wide
        self.score = np.concatenate([kernel.score, by_nu[None]])
        self._density_score = self.score[:, at]
        # The incomplete Beta function has no closed derivatives in its shapes.
        step = 2e-4 / np.sqrt(1 + alpha.min(axis=0))
        around = log_beta_cdf(*alpha[:, None] * np.exp(_STENCIL * step), *log_cut)
        self._second_differences = (around[::2] + around[1::2] - 2 * log_mass) / step**2
        slopes = (around[:4:2] - around[1:4:2]) / (2 * step)
        self.score[:2, at] = np.where(self._at_one, slopes[::-1], slopes)
        self._wide_at = np.broadcast_to(self._wide, shape)[at]
        self.score[2, at] = np.exp(density - log_mass) * self._wide_at / 2

    def _zero_first(self, pair: Array) -> Array:
        pair = np.broadcast_to(pair, (2, *self._censored.shape))[:, self._censored]
        return np.where(self._at_one, pair[::-1], pair)

    def information(self) -> Array:
        kernel, at = self._kernel, self._censored
        out = np.empty((3, *self.score.shape))
        out[:2, :2] = -(kernel.phi + kernel.of_phi[2]) * kernel.mu[:, None] * kernel.mu
        out[[0, 1], [0, 1]] += kernel.alpha + kernel.of_alpha[2] - kernel.score
        out[2, :2] = -kernel.alpha * self._drift
        wide_slope = self._wide * (1 - self._wide)
        drift_slopes = self._near * (1 - self._near) - wide_slope
        out[2, 2] = wide_slope - add_parts((kernel.alpha - 1) * drift_slopes)

        first, second, diagonal = self._second_differences
        out[0, 0][at] = -np.where(self._at_one, second, first)
        out[1, 1][at] = -np.where(self._at_one, first, second)
        out[0, 1][at] = out[1, 0][at] = (first + second - diagonal) / 2
        log_slopes = self._density_score - self.score[:, at]
        log_slopes[2] += 1 - self._wide_at
        out[2][:, at] = -self.score[2, at] * log_slopes
        out[:2, 2] = out[2, :2]
        return out
