"""Symmetric matrices and tensors, held as full arrays with an axis for each index."""

from functools import lru_cache, reduce
from math import comb, prod

import numpy as np

from compreg._numerics import Array


def matrix_power(matrix: Array, power: float) -> Array:
    """The symmetric power of a positive definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**power) @ vectors.T


def least_ratio(matrix: Array | float, reference: Array | float) -> float:
    """The least ratio, over directions, of a matrix's variance to the reference's."""
    root = matrix_power(np.atleast_2d(reference), -0.5)
    return float(np.linalg.eigvalsh(root @ np.atleast_2d(matrix) @ root)[0])


def row_products(left: Array, right: Array) -> Array:
    """The flattened outer product of each pair of rows."""
    products = left[..., :, None] * right[..., None, :]
    return products.reshape(*products.shape[:-2], -1)


def row_powers(points: Array, highest: int) -> list[Array]:
    """Each row's flattened outer powers, from the 0th to the highest."""
    powers = [np.ones((len(points), 1)), points]
    while len(powers) <= highest:
        powers.append(row_products(powers[-1], points))
    return powers


@lru_cache(maxsize=8)
def _multi_indices(dimension: int, order: int) -> tuple[Array, Array]:
    """Number the entries by their sorted indices, and count each number's entries."""
    shape = (dimension,) * order
    indices = np.sort(np.indices(shape).reshape(order, -1), axis=0)
    flat = np.ravel_multi_index(tuple(indices), shape)
    _, labels, sizes = np.unique(flat, return_inverse=True, return_counts=True)
    return labels.reshape(shape), sizes


def multiplicities(dimension: int, order: int) -> Array:
    """For each entry, how many entries have the same indices in some order."""
    labels, sizes = _multi_indices(dimension, order)
    return sizes[labels]


def _symmetrize(tensor: Array) -> Array:
    """Average over all orders of the indices."""
    labels, sizes = _multi_indices(len(tensor), tensor.ndim)
    return (np.bincount(labels.ravel(), tensor.ravel()) / sizes)[labels]


def transform(tensor: Array, matrix: Array) -> Array:
    """Multiply along every axis by `matrix`."""
    flat = tensor
    for _ in range(tensor.ndim):
        flat = flat.reshape(len(matrix), -1).T @ matrix.T
    return flat.reshape(tensor.shape)


def pairings(matrix: Array) -> Array:
    """The tensor P_ab P_cd + P_ac P_bd + P_ad P_bc."""
    outer = np.multiply.outer(matrix, matrix)
    return outer + outer.transpose(0, 2, 1, 3) + outer.transpose(0, 2, 3, 1)


def hermite(moments: list[Array], dimension: int) -> Array:
    """The Hermite tensor, with moments of order 0, 2, 4, ... for the powers of u."""
    order = 2 * (len(moments) - 1)
    total = np.zeros(dimension**order)
    for k, moment in enumerate(reversed(moments)):
        ways = comb(order, 2 * k) * prod(range(1, 2 * k, 2))
        term = reduce(np.multiply.outer, [np.eye(dimension)] * k, moment)
        total += (-1) ** k * ways * np.ravel(term)
    return _symmetrize(total.reshape((dimension,) * order))
