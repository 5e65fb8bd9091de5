"""Evaluate a costly smooth function at many points from a small table."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks

_SIZES = (20, 32, 48)
_TOLERANCE = 1e-12
_FEWEST_TO_SPLIT = 20_000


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
            sizes = abs(series) > _TOLERANCE / 10
            rows, columns = (
                np.flatnonzero(sizes.any(axis=k)).max(initial=1) for k in (1, 0)
            )
            series, blocks = series[: rows + 2, : columns + 2], row_blocks(len(x), 5)
            return np.concatenate(
                [_sum(series, x_unit[at], y_unit[at]) for at in blocks]
            )
    # A few far points can spoil the table for all, so try each half of the range.
    wider = max(x, y, key=np.ptp) if len(x) > _FEWEST_TO_SPLIT else np.zeros(1)
    if not 1 < np.ptp(wider) < np.inf:
        return function(x, y)
    found, is_low = np.empty(len(x)), wider < (wider.min() + wider.max()) / 2
    for half in is_low, ~is_low:
        found[half] = tabulate(function, x[half], y[half])
    return found


def _sum(series: Array, x: Array, y: Array) -> Array:
    first, second = _polynomials(x, len(series)), _polynomials(y, series.shape[1])
    return np.einsum("kn,kn->n", series.T @ first, second)


def _polynomials(x: Array, count: int) -> Array:
    """Chebyshev's first `count`, by T(m + k) = 2 T(m) T(k) - T(m - k), in few calls."""
    terms, m = np.empty((count, len(x))), 1
    terms[0], terms[1] = 1, x
    while m + 1 < count:
        k = min(m, count - 1 - m)
        new = np.multiply(2 * terms[m], terms[1 : k + 1], out=terms[m + 1 : m + k + 1])
        new -= terms[m - k : m][::-1]
        m += k
    return terms


def _scaled(nodes: Array, values: Array) -> tuple[Array, Array]:
    """The nodes spread over the values' range, and the values brought into [-1, 1]."""
    low, high = values.min(), values.max()
    middle, half = (low + high) / 2, max((high - low) / 2, 1e-9)
    return middle + half * nodes, (values - middle) / half
