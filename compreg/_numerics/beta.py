"""Tails and quantiles of the Beta distribution, accurate at both ends."""

import numpy as np
from scipy import special

from compreg._numerics import Array
from compreg._numerics.chebyshev import tabulate

_UNDERFLOW = 1e-290
_NEAR_ONE = np.log1p(-1e-4)


def log_beta_cdf(a: Array, b: Array, log_x: Array, log_rest: Array) -> Array:
    """Ln F(x) for Beta(a, b), given ln x and ln(1 - x)."""
    a, b, log_x, log_rest = np.broadcast_arrays(a, b, log_x, log_rest)
    near_one = log_x > _NEAR_ONE
    if near_one.any():
        # x itself has lost the digits of 1 - x. betaincc is exact but slow.
        p, q = np.where(near_one, b, a), np.where(near_one, a, b)
        x = np.exp(np.where(near_one, log_rest, log_x))
        cdf = special.betainc(p, q, x)
        cdf[near_one] = 1 - cdf[near_one]
        small = near_one & (cdf < 1e-3)
        cdf[small] = special.betaincc(p[small], q[small], x[small])
    else:
        cdf = special.betainc(a, b, np.exp(log_x))
    out = np.log(np.maximum(cdf, _UNDERFLOW))
    far = cdf < _UNDERFLOW
    if far.any():
        out[far] = _log_far_tail(a[far], b[far], log_x[far], log_rest[far])
    return out


def _log_far_tail(a: Array, b: Array, log_x: Array, log_rest: Array) -> Array:
    """The continued fraction of DLMF 8.17.22, which is short this far out."""
    x = np.exp(log_x)
    fraction = np.ones_like(x)
    for m in range(30, -1, -1):
        top = a + 2 * m
        fraction = 1 + (m + 1) * (b - m - 1) * x / ((top + 1) * (top + 2)) / fraction
        fraction = 1 - (a + m) * (a + b + m) * x / (top * (top + 1)) / fraction
    return a * log_x + b * log_rest - special.betaln(a, b) - np.log(a * fraction)


def _smaller_tail(
    a: Array, b: Array, log_x: Array, log_rest: Array, upper: Array
) -> Array:
    return log_beta_cdf(
        np.where(upper, b, a),
        np.where(upper, a, b),
        np.where(upper, log_rest, log_x),
        np.where(upper, log_x, log_rest),
    )


def beta_normal_score(a: Array, b: Array, log_x: Array, log_rest: Array) -> Array:
    """Φ⁻¹(F(x)) for Beta(a, b), from the smaller tail."""
    upper = log_x - log_rest > np.log(a / b)
    log_tail = _smaller_tail(a, b, log_x, log_rest, upper)
    # A very skewed law has nearly all its mass on one side of the mean.
    wrong = log_tail > -1e-3
    if wrong.any():
        upper ^= wrong
        chosen = (v[wrong] for v in (a, b, log_x, log_rest, upper))
        log_tail[wrong] = _smaller_tail(*chosen)
    score = special.ndtri_exp(log_tail)
    return np.where(upper, -score, score)


def logit_quantile_guess(a: Array, b: Array, z: Array) -> Array:
    """Near the logit of the quantile Φ(z); Abramowitz and Stegun's 26.5.22."""
    first, second = (1 / np.maximum(2 * v - 1, 0.4) for v in (a, b))
    h, lam = 2 / (first + second), (z * z - 3) / 6
    skew = (second - first) * (lam + 5 / 6 - 2 / (3 * h))
    return np.log(a / b) + 2 * (z * np.sqrt(abs(h + lam)) / h + skew)


def beta_quantile(a: Array, b: Array, q: float | Array) -> Array:
    """The q-quantile of Beta(a, b), for flat arrays of shapes, and perhaps of q."""
    if np.ndim(q):
        return special.betaincinv(a, b, q)

    def logit_quantile(log_a: Array, log_b: Array) -> Array:
        a, b = np.exp(log_a), np.exp(log_b)
        x = special.betaincinv(a, b, q)
        rest, high = 1 - x, x > 0.99
        rest[high] = special.betainccinv(b[high], a[high], q)
        with np.errstate(divide="ignore"):
            return np.log(x) - np.log(rest)

    return special.expit(tabulate(logit_quantile, np.log(a), np.log(b)))
