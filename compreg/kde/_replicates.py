"""Find replicate analyses: rows that are far closer together than chance allows."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from compreg._numerics import Array

_FEWEST_ROWS, _MOST_ROWS, _PROBES = 20, 20_000, 300
_LARGEST_SET = 6
# Replicates are within this share of the way to the next row, and this far in logs.
_GAP, _MOST_NOISE = 0.25, 0.15


def _set_sizes(distances: Array, dimension: int) -> Array:
    """How many of each row's nearest rows, itself first, lie before a gap."""
    inner, outer = distances[:, :_LARGEST_SET], distances[:, 1 : _LARGEST_SET + 1]
    gaps = inner <= np.minimum(_GAP * outer, _MOST_NOISE * np.sqrt(dimension))
    return _LARGEST_SET - gaps[:, ::-1].argmax(axis=1)


def replicate_numbers(shares: Array) -> Array | None:
    """Number distinct rows so that replicates share one; None if few have any."""
    n, dimension = len(shares), shares.shape[1] - 1
    if not _FEWEST_ROWS <= n <= _MOST_ROWS:
        return None
    logs = np.ma.log(shares)
    points = (logs - logs.mean(axis=1, keepdims=True)).filled(-800)
    tree, probes = KDTree(points), points
    if n > _PROBES:
        ranks = np.linspace(0, n - 1, _PROBES).astype(int)
        probes = points[np.argsort(np.square(points).sum(axis=1))[ranks]]
    distances = tree.query(probes, 2 * _LARGEST_SET + 1)[0]
    # Chance leaves more gaps along a curve than in a volume, so measure the dimension.
    growth = np.median(distances[:, -1] / distances[:, _LARGEST_SET].clip(1e-300))
    chance = _GAP ** np.clip(1 / np.log2(max(growth, 1.01)), 1, dimension)
    share = np.mean(_set_sizes(distances, dimension) > 1)
    if share <= 2 * chance + 2.5 / np.sqrt(len(probes)):
        return None
    distances, nearest = tree.query(points, _LARGEST_SET + 1)
    within = np.arange(_LARGEST_SET + 1) < _set_sizes(distances, dimension)[:, None]
    return pd.factorize(np.where(within, nearest, n).min(axis=1))[0]


def set_means(shares: Array, numbers: Array) -> Array:
    """The mean of the rows that have each number."""
    sums = np.column_stack([np.bincount(numbers, column) for column in shares.T])
    return sums / np.bincount(numbers)[:, None]
