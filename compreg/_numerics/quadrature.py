"""Nodes and weights for averages over a standard normal or exponential variable."""

from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtri, roots_laguerre, roots_legendre
from scipy.stats import qmc

from compreg._numerics import Array


@cache
def hermite_grid(dimension: int, points: int) -> tuple[Array, Array]:
    """The product Gauss–Hermite rule: nodes (dimension × K) and weights (K)."""
    nodes, weights = hermegauss(points)
    index = np.indices((points,) * dimension).reshape(dimension, points**dimension)
    return nodes[index], (weights / weights.sum())[index].prod(axis=0)


@cache
def normal_rule(dimension: int, size: int) -> tuple[Array, Array]:
    """A good fixed rule of at most about `size` nodes, a power of 2, in any dimension.

    It is an even grid on the line, Gauss–Hermite while that affords 8 points a side,
    and beyond that symmetric Sobol points with exact first and second moments.
    """
    if dimension == 1:
        nodes = np.linspace(-7, 7, min(size, 128) + 1)[None]
        weights = np.exp(-(nodes[0] ** 2) / 2)
        return nodes, weights / weights.sum()
    points = min(48, int(size ** (1 / max(dimension, 1)) + 1e-9))
    if points >= 8:
        nodes, weights = hermite_grid(dimension, points)
        kept = weights > (1e-13 if dimension < 3 else 1e-9)
        return nodes[:, kept], weights[kept] / weights[kept].sum()
    pairs = max(size // 2, 2 ** (dimension.bit_length() + 1))
    half = ndtri(qmc.Sobol(dimension, seed=0).random(pairs)).T
    half = np.linalg.solve(np.linalg.cholesky(half @ half.T / pairs), half)
    return np.hstack([half, -half]), np.full(2 * pairs, 0.5 / pairs)


@cache
def exponential_rule(points: int) -> tuple[Array, Array]:
    """Gauss–Laguerre; past 40 points, Gauss–Legendre in √x, which is finer."""
    if points <= 40:
        return roots_laguerre(points)
    nodes, weights = roots_legendre(points)
    root = 2.5 * (nodes + 1)
    weights = weights * root * np.exp(-(root**2))
    return root**2, weights / weights.sum()


def gauss_rule(values: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """For each row's discrete law, `size` nodes and weights that match its moments.

    All are nodes × rows. The polynomials come by Stieltjes' recurrence, and the rule by
    Golub and Welsch's method.
    """
    total = weights.sum(axis=0)
    jacobi, norm = np.zeros((values.shape[1], size, size)), np.zeros(values.shape[1])
    before, now = 0 * values, np.sqrt(weights / (total + 1e-300)) + 0 * values
    for j in range(size):
        after = values * now - norm * before
        jacobi[:, j, j] = centre = np.einsum("kn,kn->n", after, now)
        jacobi[:, j, j - 1] += norm
        after -= centre * now
        norm = np.sqrt(np.einsum("kn,kn->n", after, after))
        before, now = now, after / np.where(norm > 1e-9, norm, np.inf)
    nodes, axes = np.linalg.eigh(np.nan_to_num(jacobi))
    return nodes.T, axes[:, 0].T ** 2 * total
