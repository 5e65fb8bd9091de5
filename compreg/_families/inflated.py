"""The Dirichlet family with absent parts; for two parts, the inflated Beta.

Each part that has zeros is absent with its own log-odds, independently, given that
some part is present. The parts present are Dirichlet with their own α.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy import special

from compreg._families.base import RowOperator
from compreg._families.compound import Compound
from compreg._families.dirichlet import Dirichlet, log_sum_of_others
from compreg._families.kernel import add_parts, draw_log_gamma, log_closure
from compreg._families.links import Coordinate, log_complement
from compreg._families.mixtures import Mixture
from compreg._families.patterns import beta_over, totals_of_others
from compreg._families.point_masses import scores_with_end_masses
from compreg._families.terms import Predictors, Slot, Terms, Want
from compreg._numerics import Array
from compreg._numerics.beta import log_beta_cdf
from compreg._numerics.logratios import sum_of_others
from compreg._numerics.lowrank import LowRank, dense, plus_outer

_STEP = 0.25


class Inflated(Compound):
    """The Dirichlet's equations, and one for the absence of the parts `with_zeros`."""

    name = "inflated"
    inner: Dirichlet
    has_point_masses = takes_exact_values = True

    def __init__(self, present: Dirichlet, with_zeros: Sequence[int]) -> None:
        super().__init__(present)
        present.allows_absent_parts = True
        self.with_zeros, self.inflation_slot = list(with_zeros), len(present.slots)
        self.mean_slots = (0, self.inflation_slot)
        self.mean_cost = 1 if self.n_parts == 2 else 12
        self.components = 1 if self.n_parts == 2 else 2 ** min(len(with_zeros), 8)
        labels = [f"zero[{part}]" for part in self.parts]
        self.coefficients_describe = "parts that are present"
        if self.one_share:
            labels = ["zero", "one"]
            self.coefficients_describe = "values between 0 and 1"
        names = (
            Coordinate(labels[j], f"{labels[j]} (log-odds)", j) for j in with_zeros
        )
        self.slots = (*present.slots, Slot("inflation", tuple(names)))

    def _log_odds(self, eta: Predictors) -> Array:
        """Each part's log-odds of absence."""
        odds = np.full((self.n_parts, *eta[-1].shape[1:]), -np.inf)
        odds[self.with_zeros] = eta[-1]
        return odds

    def _chances(self, eta: Predictors) -> tuple[Array, Array, Array]:
        """Logs of each part's chance of absence and presence, and of any presence."""
        odds = self._log_odds(eta)
        shared = np.log1p(np.exp(-abs(odds)))
        absent, present = np.minimum(odds, 0) - shared, np.minimum(-odds, 0) - shared
        return absent, present, log_complement(absent.sum(axis=0))

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        value, scores, information = self.inner.terms(data, eta, want)
        present = np.isfinite(data)
        log_absent, log_present, log_any = self._chances(eta)
        value = value + add_parts(np.where(present, log_present, log_absent)) - log_any
        if want == Want.VALUE:
            return Terms(value)
        p_absent, p_present = (
            np.exp(v[self.with_zeros]) for v in (log_absent, log_present)
        )
        # The odds that no part would be present, which the law rules out.
        none, is_present = np.expm1(-log_any), present[self.with_zeros]
        score = np.where(is_present, -p_absent, p_present) + none * p_present
        if information is not None:
            diagonal = np.broadcast_to(p_absent * p_present * (1 + none), score.shape)
            vector, e = np.broadcast_to(p_present, score.shape), len(scores)
            block = plus_outer(LowRank(diagonal), vector, -none * (1 + none))
            information[e, e] = dense(block) if len(score) <= 2 else block
        return Terms(value, [*scores, score], information)

    def information_slope(
        self, data: Array, eta: Predictors, cov: Array, slots: tuple[int, ...]
    ) -> list[Array]:
        """The information has no block between the absences and the rest."""
        inner = tuple(e for e in slots if e != self.inflation_slot)
        k = sum(len(eta[e]) for e in inner)
        slopes = [np.zeros((len(one), data.shape[-1])) for one in eta]
        if inner:
            given = data, eta[:-1], cov[:k, :k], inner
            slopes[:-1] = self.inner.information_slope(*given)
        if inner != slots:
            log_absent, log_present, log_any = self._chances(eta)
            a, p = (np.exp(v[self.with_zeros]) for v in (log_absent, log_present))
            none, cov = np.expm1(-log_any), cov[k:, k:]
            diagonal, cov_p = np.einsum("aan->an", cov) * a * p, (cov * p).sum(axis=1)
            trace = (diagonal - (1 + 2 * none) * p * cov_p).sum(axis=0)
            by_none = trace + 2 * a * cov_p
            slopes[-1] = (1 + none) * (diagonal * (p - a) + none * p * by_none)
        return slopes

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        present, y = np.isfinite(data), np.exp(data)
        rate = np.clip(average(~present[self.with_zeros]), 1e-9, 1 - 1e-9)
        # An absent part is filled in with its usual share among the rows that have it.
        mixed = present & (present.sum(axis=0) > 1)
        usual = average(y * mixed) / average(mixed)
        filled = log_closure(np.where(mixed, data, np.log(usual)))
        return [*self.inner.starts(filled, regress, average), special.logit(rate)]

    def _integrand(self, eta: Predictors) -> tuple[Array, Array, Array, Array]:
        """The pieces of E Y_j = ∫ μ_j r_j Π_k (1 - p_k + p_k e^(-t μ_k)) dt / P(any).

        They are the nodes t, μ, each part's tilted chance of presence r, and the
        weights times the product. Axes are parts, nodes, rows.
        """
        mu = self.inner.shares(eta).value[:, None]
        absent, present, log_any = self._chances(eta)
        s = np.arange(-8, np.log(40 / max(mu.min(), 1e-30)) + _STEP, _STEP)[:, None]
        squeeze = np.exp(-s - 4.5)
        t = np.exp(s - squeeze)
        alive = np.exp(present)[:, None] * np.exp(np.maximum(-t * mu, -600))
        factors = np.exp(absent)[:, None] + alive
        weights = _STEP * t * (1 + squeeze) * factors.prod(axis=0) * np.exp(-log_any)
        return t, mu, alive / factors, weights

    def mean(self, eta: Predictors) -> Array:
        if self.n_parts == 2:
            zero, one = self.zero_one_chances(eta)
            return one + (1 - zero - one) * self.inner.shares(eta).value
        _, mu, tilted, weights = self._integrand(eta)
        return mu[:, 0] * (tilted * weights).sum(axis=1)

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        shares, j = self.inner.shares(eta), np.arange(self.n_parts)
        gradients = self.inner.log_gradients(shares)
        _, log_present, log_any = self._chances(eta)
        present = np.exp(log_present)
        if self.n_parts == 2:
            zero, one = self.zero_one_chances(eta)
            inside, mean = 1 - zero - one, self.mean(eta)
            by_mean = (inside * shares.value)[:, None] * gradients
            by_odds = zero * (1 - np.eye(2)[:, :, None] - mean[:, None])
        else:
            t, mu, tilted, weights = self._integrand(eta)
            terms = mu * tilted * weights
            mean = terms.sum(axis=1)
            by_mu = -_sum_over_nodes(terms, t * mu * tilted)
            by_mu[j, j] += (terms * (1 - t * mu * (1 - tilted))).sum(axis=1)
            by_mean = np.einsum("jkn,kan->jan", by_mu, gradients)
            by_odds = mean[:, None] * (present * np.exp(-log_any))
            by_odds -= _sum_over_nodes(terms, tilted)
            by_odds[j, j] -= (terms * (1 - tilted)).sum(axis=1)
        return mean, np.concatenate([by_mean, by_odds[:, self.with_zeros]], axis=1)

    def variance(self, eta: Predictors) -> Array:
        phi = self.precision(eta)
        t, mu, tilted, weights = self._integrand(eta)
        second = (mu * phi + 1) * -np.expm1(-t / phi) * mu * tilted * weights
        return np.maximum(second.sum(axis=1) - self.mean(eta) ** 2, 0)

    def _log_boundary(self, eta: Predictors) -> tuple[Array, Array, Array]:
        """Logs of P(Y = 0), of P(0 < Y < 1) and of P(Y = 1), for each part."""
        absent, present, log_any = self._chances(eta)
        no_other = sum_of_others(absent)
        any_other = log_complement(no_other) - log_any
        return absent + any_other, present + any_other, present + no_other - log_any

    def zero_one_chances(self, eta: Predictors) -> tuple[Array, Array]:
        zero, _, one = self._log_boundary(eta)
        return np.exp(zero), np.exp(one)

    def marginals(self, eta: Predictors, parts: Collection[int]) -> Iterator[Mixture]:
        """Each is a mixture over the total α of the other parts that are present."""
        alpha, chance = self.alpha(eta), np.exp(self._chances(eta)[1])
        zero, inside, _ = np.exp(self._log_boundary(eta))
        for j, rest in totals_of_others(alpha, chance, self.with_zeros, parts):
            yield beta_over(rest, alpha[j], zero[j], inside[j])

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        return next(self.marginals(eta, [part]))

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        """Inside (0, 1), a part's place is judged given which others are present."""
        present, alpha = np.isfinite(data), self.alpha(eta)
        rest = sum_of_others(alpha * present)
        log_rest = np.where(rest > 0, log_sum_of_others(data), -np.inf)
        a, b, log_y, log_rest = (v[:count] for v in (alpha, rest, data, log_rest))
        at = present[:count] & (b > 0)
        lower, upper = np.full((2, *a.shape), -np.inf)
        lower[at] = log_beta_cdf(a[at], b[at], log_y[at], log_rest[at])
        upper[at] = log_beta_cdf(b[at], a[at], log_rest[at], log_y[at])
        zero, inside, one = (v[:count] for v in self._log_boundary(eta))
        lower = np.logaddexp(zero, inside + lower)
        upper = np.logaddexp(one, inside + upper)
        return scores_with_end_masses(lower, upper, log_y, log_rest, uniform)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        absent, log_present, _ = self._chances(eta)
        # While no part is present yet, one must be among those still to come.
        any_to_come = log_complement(np.cumsum(absent[::-1], axis=0)[::-1])
        present = np.zeros(absent.shape, dtype=bool)
        empty = np.ones(absent.shape[1], dtype=bool)
        for j, log_uniform in enumerate(np.log1p(-rng.random(absent.shape))):
            present[j] = log_uniform <= log_present[j] - empty * any_to_come[j]
            empty &= ~present[j]
        logs = draw_log_gamma(self.alpha(eta), rng)
        return log_closure(np.where(present, logs, -np.inf))


def _sum_over_nodes(left: Array, right: Array) -> Array:
    """Σ_t left[j, t, n] right[k, t, n], as parts × parts × rows."""
    by_row = left.transpose(2, 0, 1).copy() @ right.transpose(2, 1, 0).copy()
    return by_row.transpose(1, 2, 0)
