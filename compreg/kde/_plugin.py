"""Selectors that estimate the density's curvature with pilot kernels, on sphered data.

Duong and Hazelton (2003, 2005); Chacón and Duong (2010).
"""

import numpy as np

from compreg._numerics import Array
from compreg.kde._pairs import Pairs
from compreg.kde._search import best_matrix
from compreg.kde._tensors import multiplicities, pairings


def normal_factor(n: float, d: int) -> float:
    """The multiple of the covariance that is the best bandwidth for normal data."""
    return (4 / ((d + 2) * n)) ** (2 / (d + 4))


def peak(kernel: Array) -> tuple[float, Array]:
    """The normal density at its centre, and its gradient in the covariance."""
    height = np.linalg.det(2 * np.pi * kernel) ** -0.5
    return height, -0.5 * height * np.linalg.inv(kernel)


def variance_term(matrix: Array, n: float) -> tuple[float, Array]:
    """The integrated variance of the estimator, and its gradient."""
    height, gradient = peak(2 * matrix)
    return height / n, 2 * gradient / n


def _normal_pilot(pairs: Pairs, order: int) -> float:
    """The best pilot's SD for derivatives of this order, if the data were normal."""
    d = pairs.dimension
    return np.sqrt(2) * (2 / (pairs.n * (d + order))) ** (1 / (d + order + 2))


def _minimise_amise(psi4: Array, n: float) -> Array:
    """The matrix of least AMISE, given the mean fourth derivatives, d × d × d × d."""
    d = len(psi4)
    identity, quadratic = np.eye(d), psi4.reshape(d * d, d * d)

    def amise(matrix: Array) -> tuple[float, Array]:
        variance, gradient = variance_term(matrix, n)
        bias = (quadratic @ matrix.ravel()).reshape(d, d)
        return variance + np.vdot(bias, matrix) / 4, gradient + bias / 2

    curvature = np.einsum("aabb", psi4)
    best_round = (d * variance_term(identity, n)[0] / curvature) ** (2 / (d + 4))
    return best_matrix(amise, d, best_round, variance_term(best_round * identity, n)[0])


def samse_pilot(pairs: Pairs, invariant: bool) -> float:
    """The round pilot's SD that minimises the summed squared bias of the ψ of order 4.

    Summing over all d⁴ entries is invariant to rotation; the published sum takes
    each distinct entry once.
    """
    d = pairs.dimension
    weights = 1 if invariant else 1 / multiplicities(d, 4)
    k = pairings(np.eye(d)) * (2 * np.pi) ** (-d / 2)
    b = pairs.fourth_derivative_of_laplacian(_normal_pilot(pairs, 6))
    kk = np.vdot(weights * k, k)
    kb = np.vdot(weights * k, b)
    bb = np.vdot(weights * b, b)
    root = np.sqrt(((d + 2) * kb) ** 2 + 8 * (d + 4) * kk * bb)
    return (4 * (d + 4) * kk / (pairs.n * (root - (d + 2) * kb))) ** (1 / (d + 6))


def plugin(pairs: Pairs, invariant: bool = True) -> Array:
    """The two-stage plug-in matrix with a round pilot."""
    pilot = samse_pilot(pairs, invariant) ** 2 * np.eye(pairs.dimension)
    return _minimise_amise(pairs.derivative(pilot, 4), pairs.n)


def _full_pilot(pairs: Pairs, sixth_order_sd: float) -> Array:
    """The pilot matrix that minimises the squared bias of the ψ of order 4."""
    d, n = pairs.dimension, pairs.n
    identity = np.eye(d)
    psi6 = pairs.derivative(sixth_order_sd**2 * identity, 6).reshape(d**4, d**2)

    def squared_bias(pilot: Array) -> tuple[float, Array]:
        precision, height = np.linalg.inv(pilot), peak(pilot)[0] / n
        diagonal = height * pairings(precision).ravel()
        bias = diagonal + psi6 @ pilot.ravel() / 2
        folded = (bias.reshape(d**2, d**2) @ precision.ravel()).reshape(d, d)
        gradient = (bias @ psi6).reshape(d, d) - (bias @ diagonal) * precision
        return bias @ bias, gradient - 12 * height * precision @ folded @ precision

    # The round pilot at which the two terms of the bias are equally large.
    smoothing = np.linalg.norm(psi6 @ identity.ravel()) / 2
    diagonal = np.linalg.norm(pairings(identity)) * peak(identity)[0] / n
    start = float(diagonal / smoothing) ** (2 / (d + 6))
    return best_matrix(squared_bias, d, start, float(start * smoothing) ** 2)


def unconstrained(pairs: Pairs) -> Array:
    """The two-stage plug-in matrix with a full pilot matrix."""
    pilot = _full_pilot(pairs, _normal_pilot(pairs, 6))
    return _minimise_amise(pairs.derivative(pilot, 4), pairs.n)


def smoothed_cross_validation(pairs: Pairs) -> Array:
    """The SCV matrix, with a full pilot matrix scaled as in R's ks."""
    d, n = pairs.dimension, pairs.n
    doubled_pilot = _full_pilot(pairs, _normal_pilot(pairs, 6) / np.sqrt(2))
    constant = pairs.density(doubled_pilot)[0]

    def scv(matrix: Array) -> tuple[float, Array]:
        variance, gradient = variance_term(matrix, n)
        twice, twice_gradient = pairs.density(2 * matrix + doubled_pilot)
        once, once_gradient = pairs.density(matrix + doubled_pilot)
        value = variance + twice - 2 * once + constant
        return value, gradient + 2 * (twice_gradient - once_gradient)

    start = min(normal_factor(n, d), np.trace(doubled_pilot) / d)
    return best_matrix(scv, d, start, variance_term(start * np.eye(d), n)[0])
