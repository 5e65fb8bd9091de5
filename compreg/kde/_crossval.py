"""Selectors that score each row by the others, on sphered data."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logsumexp

from compreg._numerics import Array
from compreg.kde._lattice import binned_sums
from compreg.kde._pairs import Pairs
from compreg.kde._plugin import normal_factor, peak, variance_term
from compreg.kde._search import best_matrix, best_number
from compreg.kde._sums import gaussian_exponents, leave_one_out

LSCV_FLOOR = 1e-3
LIKELIHOOD_BOUNDS = (1e-8, 10.0)

_LONELY_SUM, _NEIGHBOURS = 0.05, 32


def least_squares(pairs: Pairs) -> Array:
    """The local minimum of LSCV that descent from the normal-scale matrix reaches."""
    d, n = pairs.dimension, pairs.n

    def lscv(matrix: Array) -> tuple[float, Array]:
        once, once_gradient = pairs.density(matrix)
        twice, twice_gradient = pairs.density(2 * matrix)
        own, own_gradient = peak(matrix)
        return (
            twice - 2 * (n * once - own) / (n - 1),
            2 * twice_gradient - 2 * (n * once_gradient - own_gradient) / (n - 1),
        )

    start = normal_factor(n, d)
    size = variance_term(start * np.eye(d), n)[0]
    return best_matrix(lscv, d, start, size, LSCV_FLOOR)


def rescaled(pairs: Pairs, matrix: Array, least: float) -> Array:
    """The multiple of `matrix` that minimises LSCV over the pairs of different rows."""
    n = pairs.n
    copies = pairs.counts @ pairs.counts / n**2

    def others(kernel: Array) -> float:
        return (pairs.density(kernel)[0] - copies * peak(kernel)[0]) / (1 - copies)

    def lscv(scale: float) -> float:
        kernel = scale * matrix
        square = variance_term(kernel, n)[0] + (1 - 1 / n) * others(2 * kernel)
        return square - 2 * others(kernel)

    return matrix * best_number(lscv, 1.3, (least, 4), patience=1, tolerance=1e-3)


def _exact_scores(points: Array, counts: Array) -> Callable[[float], Array]:
    """A function of the kernel's variance: each row's log sum of others' kernels."""
    exponents, own = gaussian_exponents(points, points), np.zeros(len(points))
    return lambda scale: leave_one_out(
        lambda rows: exponents(rows) / scale, own, counts
    )


def _binned_scores(points: Array, counts: Array) -> Callable[[float], Array]:
    """The function of `_exact_scores`, approximated by binning."""
    tree = cache(lambda: KDTree(points, balanced_tree=False, compact_nodes=False))

    def scores(scale: float) -> Array:
        scaled = points / np.sqrt(scale)
        others = binned_sums(scaled, scaled, counts) - 1
        logs = np.log(np.maximum(others, _LONELY_SUM))
        # Binning error would swamp these rows' sums, and they weigh the most.
        lonely = np.flatnonzero(others < _LONELY_SUM)
        if len(lonely):
            distances, rows = tree().query(points[lonely], range(2, _NEIGHBOURS + 2))
            logs[lonely] = logsumexp(-0.5 * distances**2 / scale, 1, counts[rows])
        return logs

    return scores


def pseudo_likelihood(pairs: Pairs) -> Array:
    """The multiple of I that maximises the leave-one-out likelihood."""
    points, counts, d = pairs.points, pairs.counts, pairs.dimension
    binned = pairs.binned
    scores = (_binned_scores if binned else _exact_scores)(points, counts)
    scale = best_number(
        lambda scale: d / 2 * np.log(scale) - counts @ scores(scale) / pairs.n,
        normal_factor(pairs.n, d),
        LIKELIHOOD_BOUNDS,
        patience=1 if binned else 3,
        tolerance=1e-2 if binned else 1e-7,
    )
    return scale * np.eye(d)
