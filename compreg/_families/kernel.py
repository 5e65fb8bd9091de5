"""The Dirichlet log-density and its derivatives in λ = ln α, free of cancellation.

With t = ln y - ln μ and KL = Σ μ (expm1(t) - t), the log-density is

    ½ (D - 1) ln(φ / 2π) + Σ (½ ln μ - ln y - S(α)) + S(φ) - φ KL,

where S, h and q are the remainders of `gamma_terms`. The score is
u = α t + h(α) - μ h(φ), and the expected information diag(α + q(α)) - (φ + q(φ)) μ μ'.
"""

import numpy as np

from compreg._numerics import Array
from compreg._numerics.gamma import gamma_terms

_LOG_2PI = np.log(2 * np.pi)
# Below this precision, -Σ μ t is KL to within 1e-12 of a log-likelihood unit.
_PLAIN_KL_BELOW = 2e3


class Kernel:
    """The terms up to the `order`-th derivative; parts not `present` are left out.

    `log_y`, `log_mu` and `score` are parts × rows. `of_alpha` and `of_phi` hold the
    remainders, by order on a first axis, and `total` is the score's sum over parts.
    """

    def __init__(
        self,
        log_y: Array,
        log_mu: Array,
        mu: Array,
        log_phi: Array,
        order: int,
        present: Array | None = None,
    ) -> None:
        self.mu, self.phi = mu, np.exp(log_phi)
        self.alpha = alpha = mu * self.phi
        shapes = alpha if present is None else np.where(present, alpha, 1)
        both = gamma_terms(np.concatenate([shapes.ravel(), self.phi.ravel()]), order)
        self.of_alpha = both[:, : alpha.size].reshape(-1, *alpha.shape)
        self.of_phi = both[:, alpha.size :].reshape(-1, *self.phi.shape)
        dimension = len(mu) - 1
        if present is not None:
            log_y, log_mu = np.where(present, log_y, 0), np.where(present, log_mu, 0)
            self.of_alpha = self.of_alpha * present
            dimension = present.sum(axis=0) - 1

        t = log_y - log_mu
        self.score = alpha * t
        if self.phi.max() < _PLAIN_KL_BELOW:
            misfit = -add_parts(self.score)
        else:
            misfit = add_parts(alpha * (np.expm1(t) - t))
        self.loglike = add_parts(0.5 * log_mu - self.of_alpha[0] - log_y) - misfit
        self.loglike += 0.5 * dimension * (log_phi - _LOG_2PI) + self.of_phi[0]
        if order > 0:
            self.score += self.of_alpha[1] - mu * self.of_phi[1]
            self.total = add_parts(self.of_alpha[1]) - self.of_phi[1] - misfit


def add_parts(values: Array) -> Array:
    """The sum over the first axis. For two parts, NumPy's own is much slower."""
    return values[0] + values[1] if len(values) == 2 else values.sum(axis=0)


def log_closure(logs: Array) -> Array:
    """Logs of the shares that are in proportion to exp(logs)."""
    logs = logs - logs.max(axis=0)
    if len(logs) == 2:
        return logs - np.log1p(np.exp(logs[0] + logs[1]))
    return logs - np.log(np.exp(logs).sum(axis=0))


def draw_log_gamma(alpha: Array, rng: np.random.Generator) -> Array:
    """Logs of Gamma(α) draws, which do not underflow when α is tiny."""
    if alpha.min() > 0.1:
        return np.log(rng.standard_gamma(alpha))
    logs = np.log(rng.standard_gamma(alpha + 1))
    return logs - rng.standard_exponential(alpha.shape) / alpha
