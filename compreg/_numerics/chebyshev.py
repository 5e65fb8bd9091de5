"""Evaluate a costly smooth function at many points from a small table."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks

_SIZES = (20, 32, 48)
_TOLERANCE = 1e-12


def tabulate(function: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    """`function(x, y)` on flat arrays, by interpolation if that is right to rounding.

    A table is used only once its last coefficients have died out; otherwise, and for
    few points, the function itself is called.
    """
    for size in _SIZES:
        if len(x) < 4 * size**2:
            break
        nodes = chebyshev.chebpts1(size)
        (x_nodes, x_unit), (y_nodes, y_unit) = _scaled(nodes, x), _scaled(nodes, y)
        table = function(np.repeat(x_nodes, size), np.tile(y_nodes, size))
        if not np.isfinite(table).all():
            break
        fit = np.linalg.inv(chebyshev.chebvander(nodes, size - 1))
        series = fit @ table.reshape(size, size) @ fit.T
        last = max(abs(series[-2:]).max(), abs(series[:, -2:]).max())
        if last < _TOLERANCE:
            blocks = row_blocks(len(x), 10)
            return np.concatenate(
                [_sum(series, x_unit[at], y_unit[at]) for at in blocks]
            )
    return function(x, y)


def _sum(series: Array, x: Array, y: Array) -> Array:
    terms = np.empty((len(series), 2, len(x)))
    terms[0], terms[1] = 1, (x, y)
    twice = 2 * terms[1]
    for k in range(2, len(series)):
        np.multiply(twice, terms[k - 1], out=terms[k])
        terms[k] -= terms[k - 2]
    return np.einsum("kn,kn->n", series.T @ terms[:, 0], terms[:, 1])


def _scaled(nodes: Array, values: Array) -> tuple[Array, Array]:
    """The nodes spread over the values' range, and the values brought into [-1, 1]."""
    low, high = values.min(), values.max()
    middle, half = (low + high) / 2, max((high - low) / 2, 1e-9)
    return middle + half * nodes, (values - middle) / half
