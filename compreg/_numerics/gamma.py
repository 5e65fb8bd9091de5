"""The log-gamma function and its derivatives, less the terms that would cancel."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import bernoulli

from compreg._numerics import Array

_DEGREE = 5
_PLAIN_LOG_BELOW = 200.0
_PAIRED = np.array([[0.0], [4.0], [6.0]])


def _economised_series() -> Array:
    """Stirling's series for lnΓ, ψ, ψ′ and ψ″ at z ≥ 6, as polynomials in 1/z²."""
    n = np.arange(2, 32, 2)
    numbers = bernoulli(30)[n]
    rows = []
    for series in (numbers / (n * (n - 1)), numbers / n, numbers, numbers * (n + 1)):
        chebyshev = Polynomial(series).convert(kind=Chebyshev, domain=[0, 1 / 36])
        rows.append(chebyshev.cutdeg(_DEGREE).convert(kind=Polynomial).coef)
    return np.array(rows)


_SERIES = _economised_series()


def gamma_terms(x: Array, order: int) -> Array:
    """The first `order + 1` of four remainders, for a flat array, to about 1e-14.

    They are S = lnΓ(x) - (x - ½) ln x + x - ½ ln 2π, h = x (ln x - ψ(x)),
    q = x² ψ′(x) - x, and x dq/dx. All stay of order 1 however large x is.

    The argument is raised by 6, and the six terms of each recurrence are paired:
    (x + i)(x + 5 - i) is x (x + 5) plus 0, 4 or 6.
    """
    w = 1 / (x + 6)
    powers = np.empty((_DEGREE + 1, len(x)))
    powers[0] = 1
    w2 = np.multiply(w, w, out=powers[1])
    np.multiply(w2, w2, out=powers[2])
    np.multiply(w2, powers[2], out=powers[3])
    np.multiply(powers[1:3], powers[3], out=powers[4:])
    out = _SERIES[: order + 1] @ powers
    pairs = x * (x + 5) + _PAIRED
    ratio = x * w
    # log1p costs twice as much as log, and only a large x magnifies the difference.
    shift = -np.log(ratio)
    if not x.max() < _PLAIN_LOG_BELOW:
        np.log1p(6 / x, out=shift, where=x > _PLAIN_LOG_BELOW)

    stirling = out[0]
    stirling *= w
    stirling += (x - 0.5) * shift
    stirling -= np.log(pairs[0] * pairs[1] * pairs[2] * powers[3]) + 6
    if order == 0:
        return out

    inverse = np.reciprocal(pairs, out=pairs)
    s = 2 * x + 5
    first = inverse[0] + inverse[1] + inverse[2]
    h = out[1]
    h *= w2
    h += s * first
    h += 0.5 * w - shift
    h *= x
    if order == 1:
        return out

    squares = inverse * inverse
    second = squares[0] + squares[1] + squares[2]
    q = out[2]
    q *= w
    q += 0.5
    q *= w2
    q += s * s * second - 2 * first
    q *= x * x
    q -= 6 * ratio
    if order == 2:
        return out

    squares *= inverse
    cubes = s * (s * s * (squares[0] + squares[1] + squares[2]) - 3 * second)
    tail = 2 * cubes + w * w2 * (1 + w * out[3])
    out[3] = 2 * q + 6 * ratio * (1 + ratio) - x * x * x * tail
    return out
