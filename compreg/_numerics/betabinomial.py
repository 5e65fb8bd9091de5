"""The tails of the beta-binomial law, for totals of any size."""

import numpy as np
from scipy import special

from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks
from compreg._numerics.gamma import gamma_terms

_MOST_SUMMED = 100
_NODES, _WEIGHTS = special.roots_hermitenorm(32)


def tails(y: Array, total: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """P(Y < y), P(Y = y) and P(Y > y), for a share that is Beta(a, b)."""
    shape = np.broadcast_shapes(*map(np.shape, (y, total, a, b)))
    y, total, a, b = (np.broadcast_to(v, shape).ravel() for v in (y, total, a, b))
    # Count from the nearer end.
    flip = 2 * y > total
    y, a, b = np.where(flip, total - y, y), np.where(flip, b, a), np.where(flip, a, b)
    out = np.empty((3, len(y)))
    is_small = y <= _MOST_SUMMED
    for method, rows in (_summed, is_small), (_integrated, ~is_small):
        chosen = np.flatnonzero(rows)
        for at in row_blocks(len(chosen), 16) if chosen.size else ():
            out[:, chosen[at]] = method(*(v[chosen[at]] for v in (y, total, a, b)))
    below, equal, above = np.where(flip, out[::-1], out).reshape(3, *shape)
    return below, equal, above


def _log_none(total: Array, a: Array, b: Array) -> Array:
    """Ln P(Y = 0), from Stirling's form, which keeps the digits of a huge a + b."""
    phi = a + b
    arguments = np.concatenate([b + total, b, phi, phi + total])
    rest = gamma_terms(arguments, 0)[0].reshape(4, -1)
    shift = np.log1p(a * total / (b * (phi + total)))
    main = (
        (b - 0.5) * shift
        - total * np.log1p(a / (b + total))
        - a * np.log1p(total / phi)
    )
    return main + rest[0] - rest[1] + rest[2] - rest[3]


def _summed(y: Array, total: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    k = np.arange(y.max())[:, None]
    left = np.maximum(total - k, 1)
    steps = np.log(left * (k + a) / ((k + 1) * (left - 1 + b)))
    logs = _log_none(total, a, b) + np.cumsum(np.vstack([0 * y, steps]), axis=0)
    each = np.exp(np.where(np.arange(len(logs))[:, None] <= y, logs, -np.inf))
    equal = each[y.astype(int), np.arange(len(y))]
    below = np.where(k < y, each[:-1], 0).sum(axis=0)
    return below, equal, np.maximum(1 - below - equal, 0)


def _integrated(
    y: Array, total: Array, a: Array, b: Array
) -> tuple[Array, Array, Array]:
    """Y < y if the share is below the y-th of `total` uniform draws, which is Beta."""
    below = _exceeds(y, total - y + 1, a, b)
    above = _exceeds(total - y, y + 1, b, a)
    return below, np.maximum(1 - below - above, 0), above


def _exceeds(a: Array, b: Array, c: Array, d: Array) -> Array:
    """P(Beta(a, b) > Beta(c, d)), by quadrature over the narrower one's logit."""
    swap = 1 / a + 1 / b > 1 / c + 1 / d
    a, b, c, d = np.where(swap, [d, c, b, a], [a, b, c, d])
    shift = _NODES[:, None] * np.sqrt(1 / a + 1 / b)
    logs = (
        a * shift
        - (a + b) * np.log1p(a / (a + b) * np.expm1(shift))
        + _NODES[:, None] ** 2 / 2
    )
    weights = _WEIGHTS[:, None] * np.exp(logs)
    chances = special.betainc(c, d, special.expit(np.log(a / b) + shift))
    return (weights * chances).sum(axis=0) / weights.sum(axis=0)
