"""The log of the Beta distribution function, and its derivatives in the shapes."""

import numpy as np
from scipy import special

from compreg._numerics import Array
from compreg._numerics.beta import log_beta_cdf

# The series has more terms than its second shape, so past this differences are quicker.
_MOST_FOR_SERIES = 400
_STENCIL = np.array([[1, -1, 0, 0, 1, -1], [0, 0, 1, -1, 1, -1]])[:, :, None, None]


def log_beta_cdf_slopes(a: Array, b: Array, x: Array, order: int) -> Array:
    """Ln F(x) for Beta(a, b) in each row, at nodes × rows of x below ½.

    On a new first axis, up to the `order`-th, its derivatives in ln a and ln b follow:
    (a), (b); then (a, a), (b, b), (a, b).
    """
    x = np.broadcast_to(x, (len(x), len(a)))
    quick = (b < _MOST_FOR_SERIES) & (x == x[:, :1]).all(axis=0)
    found = np.empty(((1, 3, 6)[order], *x.shape))
    if quick.any():
        found[..., quick] = _by_series(a[quick], b[quick], x[:, :1], order)
    if (slow := ~quick).any():
        found[..., slow] = _by_differences(a[slow], b[slow], x[:, slow], order)
    return found


def _by_series(a: Array, b: Array, x: Array, order: int) -> list[Array]:
    """DLMF 8.17.8. Its terms are a row's coefficients times a node's powers."""
    n = np.arange(int(b.max() + 12 * np.sqrt(b.max()) + 45))
    above, below = 1 / (a + b + n[:, None]), 1 / (a + 1 + n[:, None])
    terms, powers = np.cumprod(below / (2 * above), axis=0), (2 * x) ** (n + 1)
    total, log_x, log_rest = 1 + powers @ terms, np.log(x), np.log1p(-x)
    value = a * log_x + b * log_rest - special.betaln(a, b) + np.log(total / a)
    if not order:
        return [value]

    def average(values: Array) -> Array:
        return powers @ (terms * values) / total

    # Each coefficient's log has these derivatives.
    in_b = np.cumsum(above, axis=0)
    in_a = in_b - np.cumsum(below, axis=0)
    mean_a, mean_b, shapes = average(in_a), average(in_b), np.array([a + 1, b, a + b])
    of_a, of_b, of_sum = special.digamma(shapes)
    by_a = a * (log_x - of_a + of_sum + mean_a)
    by_b = b * (log_rest - of_b + of_sum + mean_b)
    if order == 1:
        return [value, by_a, by_b]
    of_a, of_b, of_sum = special.zeta(2, shapes)
    shared = of_sum - average(np.cumsum(above**2, axis=0))
    twice_a = average(in_a**2 + np.cumsum(below**2, axis=0)) - mean_a**2 - of_a
    twice_b = average(in_b**2) - mean_b**2 - of_b
    return [
        value,
        by_a,
        by_b,
        by_a + a * a * (shared + twice_a),
        by_b + b * b * (shared + twice_b),
        a * b * (shared + average(in_a * in_b) - mean_a * mean_b),
    ]


def _by_differences(a: Array, b: Array, x: Array, order: int) -> list[Array]:
    logs = np.log(x), np.log1p(-x)
    value = log_beta_cdf(a, b, *logs)
    if not order:
        return [value]
    step = 2e-4 / np.sqrt(1 + np.minimum(a, b))
    factors = np.exp(_STENCIL[:, : 2 + 2 * order] * step)
    around = log_beta_cdf(a * factors[0], b * factors[1], *logs)
    slopes = (around[:4:2] - around[1:4:2]) / (2 * step)
    if order == 1:
        return [value, *slopes]
    twice_a, twice_b, both = (around[::2] + around[1::2] - 2 * value) / step**2
    return [value, *slopes, twice_a, twice_b, (both - twice_a - twice_b) / 2]
