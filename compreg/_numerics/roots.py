"""Covariances as roots F with F F' = cov, from which contrasts lose no digits."""

import numpy as np

from compreg._numerics import Array


def root_of(cov: Array) -> Array:
    """A root of a covariance.

    It is complex where the variance is negative, as two-way clusters can make it.
    """
    if not np.isfinite(cov).all():
        return cov
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        scale = np.sqrt(abs(cov.diagonal())) + 1e-150
        sizes, axes = np.linalg.eigh(cov / scale / scale[:, None])
        sizes[abs(sizes) < 1e-13 * sizes[-1]] = 0
        return scale[:, None] * axes * np.emath.sqrt(sizes)


def cov_of(root: Array) -> Array:
    return (root @ root.T).real


def se_of(root: Array) -> Array:
    """The standard error of each row of a root; NaN where the variance is negative."""
    with np.errstate(invalid="ignore"):
        return np.sqrt((root * root).sum(axis=1).real)


def inverse_root(matrix: Array) -> Array:
    """A root of a symmetric matrix's inverse; NaN if there is none."""
    try:
        return np.linalg.inv(root_of(matrix)).T
    except np.linalg.LinAlgError:
        return np.full(matrix.shape, np.nan)
