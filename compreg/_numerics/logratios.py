"""Log-ratio bases, which are cached and so must not be changed, and their inverse."""

from functools import lru_cache, reduce

import numpy as np

from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks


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


def softmax_moments(logs: Array, shifts: Array, weights: Array, kind: str) -> Array:
    """Weighted averages of softmax(logs + shift) over nodes, for each row.

    `logs` is parts × rows, and `shifts` parts × nodes. The `kind` is the "mean" or the
    "square" of each share, or the products of all "triples". The shares factor into a
    row's part and a node's, so that no pair of a row and a node needs an exp.
    """
    own, nodes = (np.exp(np.maximum(v - v.max(axis=0), -150)) for v in (logs, shifts))

    power = {"mean": 1, "square": 2, "triples": 3}[kind]
    factors, back = np.tile(np.arange(len(logs)), (power, 1)), np.arange(len(logs))
    if kind == "triples":
        shape = (len(logs),) * 3
        ordered = np.ravel_multi_index(tuple(np.sort(np.indices(shape), axis=0)), shape)
        distinct, back = np.unique(ordered, return_inverse=True)
        factors, back = np.array(np.unravel_index(distinct, shape)), back.reshape(shape)
    weighted, out = (
        reduce(np.multiply, (v[at] for at in factors)) for v in (nodes, own)
    )
    weighted *= weights
    for rows in row_blocks(own.shape[1], len(weights) // 6 + 1):
        totals = nodes.T @ own[:, rows]
        np.reciprocal(totals, out=totals)
        out[:, rows] *= weighted @ reduce(np.multiply, [totals] * power)
    return out[back]


def close(response: Array) -> Array:
    """Shares, as parts × rows, from amounts; from one share y, the pair (y, 1 - y)."""
    if len(response) == 1:
        return np.concatenate([response, 1 - response])
    shares = np.array(response, order="C")
    shares /= shares.sum(axis=0)
    return shares
