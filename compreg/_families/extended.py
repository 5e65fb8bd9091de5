"""The extended-support Beta of Kosmidis and Zeileis (2024).

Given u, the share is (1 + 2u) B - u censored to [0, 1], with B a Beta variable.
u is exponential with mean ν, and is averaged out by quadrature.
"""

import numpy as np
from scipy import special

from compreg._families.base import Family, RowOperator
from compreg._families.compound import Compound
from compreg._families.dirichlet import Dirichlet
from compreg._families.kernel import Kernel, add_parts
from compreg._families.links import PRECISION_LINKS, Coordinate
from compreg._families.mixtures import BetaMixture, Mixture
from compreg._families.point_masses import scores_with_end_masses
from compreg._families.terms import CONSTANT, Predictors, Slot, Terms, Want
from compreg._numerics import Array
from compreg._numerics.beta import log_beta_cdf
from compreg._numerics.beta_slopes import log_beta_cdf_slopes
from compreg._numerics.lowrank import Block
from compreg._numerics.quadrature import exponential_rule

# Kosmidis and Zeileis's 20 points cannot resolve a tight latent Beta; the rest can.
POINTS = [20, 80, 320, 1280]


class ExtendedBeta(Compound):
    """Equations for the latent mean, the latent precision and ln ν."""

    name = "extended Beta"
    inner: Dirichlet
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
        """The stretch u at each node, as nodes × rows, and the log of its weight."""
        shape = (-1,) + (1,) * (eta[2].ndim - 1)
        u = self.nodes.reshape(shape) * np.exp(eta[2])
        return u, np.log(self.weights).reshape(shape)

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        shares = self.inner.shares(eta)
        u, log_weights = self._stretches(eta)
        log_phi = self.inner.log_precision(eta)
        nodes = _NodeTerms(data, shares.log, log_phi, u, min(want, 2))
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
        counted = latent.times(self.free_values(data)).information or {}
        of_nu = np.full((1, 1, *value.shape), 0.1)
        return Terms(value, scores, counted | {(2, 2): of_nu})

    def free_values(self, data: Array) -> Array:
        """A censored value tells about half as much."""
        return np.isfinite(data).sum(axis=0) / 2

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        candidates = []
        for nu in (0.02, 0.1, 0.4):
            latent = np.log((np.exp(data) + nu) / (1 + 2 * nu))
            means, precisions = self.inner.starts(latent, regress, average)
            mean, precision = means[:, :1], average(precisions[:, :1])
            candidates.append([mean, precision, np.full_like(precision, np.log(nu))])
        return [np.concatenate(each, axis=1) for each in zip(*candidates, strict=True)]

    def _censored(self, eta: Predictors, order: int = 0) -> tuple[Array, ...]:
        """The censoring of each part at c = u / (1 + 2u), as parts × nodes × rows.

        Returns u, P(B < c), and B's density at c times c (1 - c) / φ. With `order` 1,
        the slopes of that chance follow: in the log of the part's α, then of the
        other's.
        """
        u, alpha = self._stretches(eta)[0], self.alpha(eta)
        u = u[:, :1] if np.ptp(eta[2]) == 0 else u
        cut = u / (1 + 2 * u)
        each = [log_beta_cdf_slopes(a, b, cut, order) for a, b in (alpha, alpha[::-1])]
        log_below, *slopes = np.stack(each, axis=1)
        log_edge = alpha[:, None] * np.log(cut) + alpha[::-1, None] * np.log1p(-cut)
        edge = np.exp(log_edge - special.betaln(*alpha)) / add_parts(alpha)
        below = np.exp(np.minimum(log_below, 0))
        return u, below, edge, *(below * slope for slope in slopes)

    def _mean(self, mu: Array, u: Array, below: Array, edge: Array) -> Array:
        """The latent mean, plus what censoring adds at 0, less what it takes at 1."""
        latent = (1 + 2 * u) * mu - u
        added = (1 + 2 * u) * edge - latent * below
        return self.weights @ (latent + added - added[::-1])

    def mean(self, eta: Predictors) -> Array:
        return self._mean(self.inner.mean(eta)[:, None], *self._censored(eta))

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        u, below, edge, *slopes = self._censored(eta, 1)
        shares, phi, width = self.inner.shares(eta), self.precision(eta), 1 + 2 * u
        mu, latent = shares.value[:, None], width * shares.value[:, None] - u
        # What is added at each end, in the log of its own α and then of the other.
        gaps = special.digamma(phi) - special.digamma(mu * phi)
        logs = np.log(u / width) + gaps, np.log1p(-u / width) + gaps[::-1]
        own, other = (
            width * edge * share * (phi * log - 1) - latent * slope
            for share, log, slope in zip((mu, mu[::-1]), logs, slopes, strict=True)
        )
        by_odds = width * mu[0] * mu[1] * (1 - below[0] - below[1])
        by_a = self.weights @ (by_odds + own[0] - other[1])
        by_b = self.weights @ (other[0] - own[1] - by_odds)
        by_u = below * (1 - 2 * mu) + 2 * edge
        gradients = shares.gradients()[:, 0]
        first = np.array(
            [
                by_a * gradients[0] + by_b * gradients[1],
                (by_a + by_b) * self.link_precision.slopes(eta[1][0])[0],
                self.weights @ (u * (mu[0] - mu[1] + by_u[0] - by_u[1])),
            ]
        )
        return self._mean(mu, u, below, edge), np.array([first, -first])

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

    def zero_one_chances(self, eta: Predictors) -> tuple[Array, Array]:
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
        return scores_with_end_masses(lower, upper, data[:1], data[1:], uniform)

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
        kernel = Kernel(log_z, log_mu, np.exp(log_mu), log_phi[None], order)
        self._kernel = kernel
        self.loglike = kernel.loglike - np.log1p(2 * u)  # nodes × rows
        shape = self.loglike.shape

        # At a boundary, the part that is 0 comes first.
        self._censored = at = np.broadcast_to(np.isinf(data).any(axis=0), shape)
        self._at_one = np.broadcast_to(np.isinf(data[1]), shape)[at]
        alpha = self._zero_first(kernel.alpha).reshape(2, len(u), -1)[:, 0]
        cut = np.broadcast_to(u / (1 + 2 * u), shape)[at].reshape(len(u), -1)
        found = log_beta_cdf_slopes(alpha[0], alpha[1], cut, order)
        found = found.reshape(len(found), -1)
        log_mass, slopes, self._second = found[0], found[1:3], found[3:]
        density, self.loglike[at] = self.loglike[at], log_mass
        if order == 0:
            return

        # The derivatives in ln ν of ln(y + u), of ln(1 + 2u), and of their difference.
        self._of_numerator, self._of_width = u / (y[:, None] + u), 2 * u / (1 + 2 * u)
        self._of_latent = self._of_numerator - self._of_width
        by_nu = add_parts((kernel.alpha - 1) * self._of_latent) - self._of_width
        self.score = np.concatenate([kernel.score, by_nu[None]])
        self._density_score = self.score[:, at]
        self.score[:2, at] = np.where(self._at_one, slopes[::-1], slopes)
        self._of_width_at = np.broadcast_to(self._of_width, shape)[at]
        self.score[2, at] = np.exp(density - log_mass) * self._of_width_at / 2

    def _zero_first(self, pair: Array) -> Array:
        pair = np.broadcast_to(pair, (2, *self._censored.shape))[:, self._censored]
        return np.where(self._at_one, pair[::-1], pair)

    def information(self) -> Array:
        """The observed information in (ln α, ln β, ln ν), as 3 × 3 × nodes × rows."""
        kernel, at = self._kernel, self._censored
        out = np.empty((3, *self.score.shape))
        out[:2, :2] = -(kernel.phi + kernel.of_phi[2]) * kernel.mu[:, None] * kernel.mu
        out[[0, 1], [0, 1]] += kernel.alpha + kernel.of_alpha[2] - kernel.score
        out[2, :2] = -kernel.alpha * self._of_latent
        width_slope = self._of_width * (1 - self._of_width)
        latent_slopes = self._of_numerator * (1 - self._of_numerator) - width_slope
        out[2, 2] = width_slope - add_parts((kernel.alpha - 1) * latent_slopes)

        first, second, both = self._second
        out[0, 0][at] = -np.where(self._at_one, second, first)
        out[1, 1][at] = -np.where(self._at_one, first, second)
        out[0, 1][at] = out[1, 0][at] = -both
        log_slopes = self._density_score - self.score[:, at]
        log_slopes[2] += 1 - self._of_width_at
        out[2][:, at] = -self.score[2, at] * log_slopes
        out[:2, 2] = out[2, :2]
        return out
