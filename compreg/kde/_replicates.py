"""Number the rows by specimen: from the user's `groups`, or by finding replicates.

Replicates are small sets of rows that lie closer together than chance allows. Links
are pairs of row numbers, m × 2, the likeliest replicates first.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import chdtri

from compreg._checks.messages import count, first_at, show
from compreg._checks.numbers import Table, as_pandas, in_order
from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks, thread_map
from compreg.kde._tensors import matrix_power

# Holding out a larger share of the rows at once leaves a poor estimate.
_LARGEST_SHARE = 0.25
_FEWEST_ROWS, _MOST_ROWS, _SCREENED = 20, 20_000, 2_000
_LARGEST_SET, _NEIGHBOURS = 6, 18
_GAPS, _CLEAR_GAP = np.array([1, 2, 3, 5]), 2


def read_groups(groups: Any, table: Table, copies: Array | None) -> Array | None:
    """Number the rows by their labels in `groups`; None if all the labels differ.

    Groups are merged if rows of theirs have the same number in `copies`.
    """
    n = len(table.index)
    if np.ndim(groups) != 1 or len(groups) != n:
        raise ValueError(
            f"groups needs a label for each of the {count(n, 'row')}, "
            "as in groups=frame['specimen']."
        )
    if table.labelled:
        groups = in_order(groups, table.index, "groups", "the data's index")
    numbers, labels = pd.factorize(pd.Series(as_pandas(groups)))
    if numbers.min() < 0:
        raise ValueError(
            f"groups has a missing label ({first_at(numbers < 0, table.index)}). Give "
            "a row that has no replicates a label of its own."
        )
    if len(labels) == n:
        return None
    if len(labels) <= len(table.columns):
        raise ValueError(
            f"groups names {count(len(labels), 'specimen')}, too few for "
            f"{len(table.columns)} parts. To compare kinds of rows, estimate a density "
            "for each and use plot_densities."
        )
    sizes = np.bincount(numbers)
    if sizes.max() > max(_LARGEST_SHARE * n, _LARGEST_SET):
        raise ValueError(
            f"The group {show(labels[sizes.argmax()])} has {sizes.max():,} of the "
            f"{n:,} rows, too many to hold out as one specimen. Give a row that has no "
            "replicates a label of its own."
        )
    if copies is None:
        return numbers
    links = sparse.coo_array((np.ones(n), (numbers, n + copies)), (2 * n, 2 * n))
    joined = connected_components(links, directed=False)[1][numbers]
    # Copies in many groups are a common value, and would chain them all together.
    is_chained = np.bincount(joined).max() > 2 * sizes.max() + _LARGEST_SET
    return numbers if is_chained else pd.factorize(joined)[0]


def find_replicates(shares: Array) -> Array | None:
    """Number distinct rows so that replicates share one; None if few have any."""
    n = len(shares)
    if not _FEWEST_ROWS <= n <= _MOST_ROWS:
        return None
    # A zero is a small value, and must not set its row apart from all others.
    logs = np.log(shares + ~shares.all(axis=0) * shares.max(axis=0) + 1e-300)
    logs -= logs.mean(axis=1, keepdims=True)
    logs -= logs.mean(axis=0)
    if n > _SCREENED:
        # A slab keeps replicates together, where a random sample would part them.
        slab = np.argsort(logs[:, logs.var(axis=0).argmax()])[:_SCREENED]
        if find_replicates(shares[np.sort(slab)]) is None:
            return None
    # Noise may be alike in all parts, or follow their spreads.
    metrics = [logs, _whitened(logs, logs)] if n > logs.shape[1] else [logs]
    neighbours = [_neighbours(points) for points in metrics]
    by_place = max((_links_by_place(*found) for found in neighbours), key=len)
    by_gap = max((_links_by_gap(*found) for found in neighbours), key=len)
    # Places tell best which rows belong together, unless they miss many clear sets.
    numbers = _number_sets(by_place, n, _LARGEST_SET)
    if np.not_equal(*numbers[by_gap.T]).sum() > len(by_gap) / 4:
        return _sets_within_noise(logs, by_gap)
    links = np.vstack([by_place, by_gap])
    return _number_sets(links, n, _LARGEST_SET) if len(links) else None


def set_means(shares: Array, numbers: Array) -> Array:
    """The mean of the rows that have each number."""
    sums = np.column_stack([np.bincount(numbers, column) for column in shares.T])
    return sums / np.bincount(numbers)[:, None]


def _whitened(logs: Array, deviations: Array) -> Array:
    """Whiten `logs` by the covariance of `deviations`, shrunk towards its diagonal."""
    m, n_parts = deviations.shape
    scatter = deviations.T @ deviations / m
    ridge = np.diag(np.diag(scatter) + 1e-9 * np.trace(scatter) + 1e-30)
    return logs @ matrix_power(scatter + ridge * 2 * n_parts / m, -0.5)


def _neighbours(points: Array) -> tuple[Array, Array]:
    """The distances and numbers of each row's nearest others, rows × neighbours."""
    tree, ranks = KDTree(points), range(2, _NEIGHBOURS + 2)
    blocks = row_blocks(len(points), 8 * points.shape[1])
    found = thread_map(lambda rows: tree.query(points[rows], ranks), blocks)
    distances, nearest = map(np.vstack, zip(*found, strict=True))
    return distances, nearest


def _links(distances: Array, nearest: Array, chosen: Array) -> Array:
    """Link each row to its `chosen` neighbours, the shortest links first."""
    rows, ranks = np.nonzero(chosen)
    return np.c_[rows, nearest[rows, ranks]][np.argsort(distances[rows, ranks])]


def _links_by_place(distances: Array, nearest: Array) -> Array:
    """Link near rows that follow each other in the file, or are a fixed lag apart.

    Sorted rows and time series also resemble their next rows. But that likeness fades
    slowly with the lag and links long chains, where replicates' breaks off.
    """
    n, ranks = len(nearest), np.arange(_NEIGHBOURS)
    lags = np.abs(nearest - np.arange(n)[:, None])
    # By chance, the three nearest neighbours would give each short lag six times.
    counts, chance = np.bincount(lags[:, :3].ravel(), minlength=n + 2), 6
    # Sets of one size end at a cliff in the counts; mixed sizes give a steep slope.
    is_common = counts[:n] > 3 * np.maximum(counts[1:-1], counts[2:]).clip(chance) + 12
    beyond = max(counts[_LARGEST_SET:_NEIGHBOURS].mean() / chance, 1)
    if counts[1] > 12 * chance * beyond**1.5:
        is_common[:_LARGEST_SET] |= counts[:_LARGEST_SET] > 3 * chance * beyond
    for lag in np.flatnonzero(is_common[:_LARGEST_SET]):
        is_common[:lag] = True
    is_next = (lags < _LARGEST_SET) & (ranks < max(n / 10, 6))
    chains = _number_sets(_links(distances, nearest, is_next), n, n)
    if np.mean(np.bincount(chains)[chains] > 3 * _LARGEST_SET) > 0.5:
        is_common[:_NEIGHBOURS] = False
    return _links(distances, nearest, is_common[lags] & (ranks < max(n / 15, 4)))


def _links_by_gap(distances: Array, nearest: Array) -> Array:
    """Link sets of mutual neighbours with a gap around them, if there are too many.

    For independent rows, k log(r[k + 1] / r[k]) of the distances r is exponential
    whatever the density, with the local dimension as its rate.
    """
    n = len(nearest)
    steps = np.diff(np.log(distances + 1e-300)) * np.arange(1, _NEIGHBOURS)
    near, far = np.split(steps, [_LARGEST_SET - 1], axis=1)
    gaps = far.shape[1] * np.log1p(near / (far.sum(axis=1, keepdims=True) + 1e-9))
    for k, gap in enumerate(gaps.T):
        members = np.sort(np.c_[np.arange(n), nearest[:, : k + 1]])
        is_closed = (members[members] == members[:, None]).all(axis=(1, 2))
        gap[:] = is_closed * gap[members].mean(axis=1)
    widest = gaps.max(axis=1, keepdims=True)
    # Fitted to independent rows, which leave more gaps on a curve than in a volume.
    chance = 1.25 * np.exp(-0.72 * _GAPS) * np.sqrt(min(np.median(far.mean(1)), 1))
    # Noise that fills the gaps among crowded rows still leaves those among lone ones.
    found = np.cumsum(widest[np.argsort(-distances[:, -1])] > _GAPS, axis=0)
    sizes = np.array([n // 4, n // 2, n])
    expected = sizes[:, None] * chance
    limits = 1.1 * expected + 3.2 * np.sqrt(2.5 * expected * (1 - chance)) + 3
    is_excess = (found[sizes - 1] > limits).any()
    within = np.arange(_NEIGHBOURS) <= gaps.argmax(axis=1, keepdims=True)
    return _links(distances, nearest, within & (widest > _CLEAR_GAP) & is_excess)


def _sets_within_noise(logs: Array, clear: Array) -> Array:
    """Number the sets, using the noise of the `clear` links to link crowded rows."""
    (n, n_parts), links = logs.shape, clear
    numbers = _number_sets(clear, n, _LARGEST_SET)
    largest = np.quantile(np.bincount(numbers)[numbers[np.unique(clear)]], 0.75)
    for _ in range(3):
        points = _whitened(logs, logs[links[:, 0]] - logs[links[:, 1]])
        usual = np.median(np.linalg.norm(np.subtract(*points[links.T]), axis=1))
        reach = usual * np.sqrt(np.divide(*chdtri(n_parts - 1, [0.002, 0.5])))
        distances, nearest = _neighbours(points)
        is_near = np.arange(_NEIGHBOURS) < largest + 1
        near = _links(distances, nearest, (distances <= reach) & is_near)
        numbers = _number_sets(near, n, largest)
        links = near[np.equal(*numbers[near.T])]
    # If many lone rows have no replicate, neither have many of the crowded ones.
    lone = np.argsort(distances[:, -1])[-n // 4 :]
    is_general = np.isin(lone, links).mean() > 0.7
    return _number_sets(
        np.vstack([links, clear]) if is_general else clear, n, _LARGEST_SET
    )


def _number_sets(links: Array, n: int, largest: float) -> Array:
    """Number the sets that the links make, skipping any that would make one larger."""
    sets = [[row] for row in range(n)]
    for i, j in links.tolist():
        if sets[i] is not sets[j] and len(both := sets[i] + sets[j]) <= largest:
            for row in both:
                sets[row] = both
    return pd.factorize(np.array([rows[0] for rows in sets]))[0]
