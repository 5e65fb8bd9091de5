"""The Dirichlet-multinomial's log-probability and its derivatives in λ = ln α.

For counts y of total m, the posterior mean share is p = (y + α) / (m + φ), and
e = y - m p = φ p - α. With the remainders S of `gamma_terms`, ln P is

    -Σ [y ln(1 + e / m p) + α ln(1 - e / φ p)] + C(φ, m) - Σ C(α, y),

where C(α, y) = ½ ln(2π y (y + α) / α) + S(y) + S(α) - S(y + α), or 0 for y = 0. No term
grows with m or with φ.
"""

import numpy as np

from compreg._families.kernel import add_parts
from compreg._numerics import Array
from compreg._numerics.gamma import gamma_terms

# The part of C that is the data's alone, for small counts.
_SMALL = np.arange(1.0, 4096)
_TABLE = np.r_[0, np.log(2 * np.pi * _SMALL) / 2 + gamma_terms(_SMALL, 0)[0]]


class CountKernel:
    """The terms up to the `order`-th derivative, under `Kernel`'s names.

    The information is diag(alpha + q - u) - (phi + q_φ) μ μ'.
    """

    def __init__(self, y: Array, mu: Array, phi: Array, order: int) -> None:
        self.mu, self.totals, self.precision = mu, (m := add_parts(y)), phi
        alpha, shrink = mu * phi, phi / (m + phi)
        gap = (y - m * mu) * shrink
        gap -= mu * add_parts(gap)
        after = y + alpha
        up = np.log1p(gap / alpha)
        down = np.log1p(np.where(y > 0, gap * (m + phi) / (m * after), 0))
        # Where a part's share has all but vanished, 1 + e / α has lost its digits.
        np.log(after * shrink / alpha, out=up, where=gap < -0.5 * alpha)
        of_alpha = _differences(alpha, y, after, order)
        of_phi = _differences(phi, m, m + phi, order)
        self.loglike = add_parts(alpha * up - y * down - of_alpha[0]) + of_phi[0]
        if order > 0:
            self.score = alpha * up + of_alpha[1] - mu * of_phi[1]
            self.total = add_parts(self.score)
        if order > 1:
            self.phi = m * shrink
            self.alpha, self.of_phi = mu * self.phi, of_phi
            self.of_alpha = {2: alpha * gap / after + of_alpha[2]}


class QuasiKernel:
    """A definite stand-in for the information, from the first two moments."""

    def __init__(self, kernel: CountKernel) -> None:
        self.mu = kernel.mu
        self.loglike = kernel.loglike
        self.score = kernel.score
        self.total = kernel.total
        m, phi = kernel.totals, kernel.precision
        self.phi = m * (1 + phi) / (m + phi)
        self.alpha, self.of_alpha = self.mu * self.phi, {2: 0 * self.score}
        elasticity = phi * (m - 1) / ((m + phi) * (1 + phi))
        self.of_phi = {2: -(len(self.mu) - 1) / 2 * elasticity**2 - 1e-12 * elasticity}


def _differences(alpha: Array, y: Array, after: Array, order: int) -> list[Array]:
    """C(α, y), and the remainders of its first and second derivatives in ln α."""
    before = gamma_terms(alpha.ravel(), order).reshape(-1, *alpha.shape)
    later = gamma_terms(after.ravel(), order).reshape(-1, *after.shape)
    of_count = _TABLE.take(y.astype(int), mode="clip")
    if y.max() >= len(_TABLE):
        large = y.clip(len(_TABLE))
        stirling = np.log(2 * np.pi * large) / 2 + 1 / (12 * large) - large**-3 / 360
        of_count = np.where(y < len(_TABLE), of_count, stirling)
    share = alpha / after
    found = [of_count - np.log(share) / 2 + before[0] - later[0]]
    if order > 0:
        found.append(before[1] - share * later[1])
    if order > 1:
        found.append(before[2] - share**2 * later[2])
    return found
