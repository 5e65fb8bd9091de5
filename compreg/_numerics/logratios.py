"""Log-ratio bases, which are cached and so must not be changed, and their inverse."""

from functools import lru_cache

import numpy as np

from compreg._numerics import Array


@lru_cache(maxsize=16)
def ilr_contrasts(n_parts: int) -> Array:
    """The D × (D-1) matrix V with ilr(x) = ln(x) @ V."""
    k = np.arange(1, n_parts)
    part = np.arange(n_parts)[:, None]
    return ((part < k) - k * (part == k)) / np.sqrt(k * (k + 1))


@lru_cache(maxsize=16)
def alr_embedding(n_parts: int, reference: int) -> Array:
    """The D × (D-1) matrix that gives the reference part a log-ratio of 0."""
    return np.delete(np.eye(n_parts), reference, axis=1)


@lru_cache(maxsize=16)
def alr_contrasts(n_parts: int, reference: int) -> Array:
    """The D × (D-1) matrix A with alr(x) = ln(x) @ A."""
    contrasts = alr_embedding(n_parts, reference).copy()
    contrasts[reference] = -1
    return contrasts


def softmax(logs: Array) -> Array:
    """Shares proportional to exp(logs), with the parts on the first axis."""
    shares = np.exp(logs - logs.max(axis=0))
    shares /= shares.sum(axis=0)
    return shares


def sum_of_others(parts: Array) -> Array:
    """For each part on the first axis, the sum of the rest, with no subtraction."""
    if len(parts) == 2:
        return parts[::-1]
    others = np.zeros_like(parts)
    for j in range(1, len(parts)):
        np.add(others[j - 1 : j], parts[j - 1 : j], out=others[j : j + 1])
    after = parts[-1].copy()
    for j in range(len(parts) - 2, -1, -1):
        others[j] += after
        after += parts[j]
    return others
