"""Sums over many points in up to three dimensions, by binning.

Each point is spread over 3^d nodes by the quadratic B-spline. Wherever the point
lies, that adds a variance of exactly 1/4 cell² on each axis, which the kernel gives
back. Space is cut into tiles around the data, so an outlier never coarsens the
lattice. Points are columns here, in units of cells.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy import fft, ndimage
from scipy.spatial.distance import cdist

from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks

MOST_DIMENSIONS = 3
PAIR_BLUR = 0.5
KERNEL_REACH = 7

_TILE_SIDE = {1: 100_000, 2: 768, 3: 128}
_CELLS_PER_SD = 3


@dataclass(frozen=True)
class _Cloud:
    """Weighted points, d × n."""

    points: Array
    weights: Array

    def where(self, mask: Array) -> "_Cloud":
        if mask.all():
            return self
        return _Cloud(self.points.compress(mask, axis=1), self.weights[mask])

    def __len__(self) -> int:
        return len(self.weights)


@dataclass(frozen=True)
class _Box:
    """The part of the lattice that has this lowest `corner` and `shape`."""

    corner: Array
    shape: tuple[int, ...]

    @classmethod
    def around(cls, *clouds: _Cloud) -> "_Box":
        low = np.rint(np.min([c.points.min(axis=1) for c in clouds], axis=0)) - 1
        high = np.rint(np.max([c.points.max(axis=1) for c in clouds], axis=0)) + 1
        return cls(low, tuple(int(side) for side in high - low + 1))

    def is_sparse(self, n_pairs: int, reach: int) -> bool:
        """Whether it is less work to visit each pair than each node."""
        return bool(n_pairs <= np.prod(np.add(self.shape, reach)))

    def _stencil(self, points: Array) -> Iterator[tuple[slice, Array, Array]]:
        """For each of the 3^d offsets, yield a block's rows, nodes and shares."""
        strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        steps = list(product(range(3), repeat=len(points)))
        shifts = (np.array(steps) - 1) @ strides
        for rows in row_blocks(points.shape[1], len(points)):
            nearest = np.rint(points[:, rows])
            t = points[:, rows] - nearest
            spline = [0.5 * (0.5 - t) ** 2, 0.75 - t * t, 0.5 * (0.5 + t) ** 2]
            node = (strides @ (nearest - self.corner[:, None])).astype(np.intp)
            for step, shift in zip(steps, shifts, strict=True):
                shares = (spline[k][axis] for axis, k in enumerate(step))
                yield rows, node + shift, reduce(np.multiply, shares)

    def bin(self, cloud: _Cloud) -> Array:
        grid = np.zeros(self.shape)
        for rows, nodes, shares in self._stencil(cloud.points):
            np.add.at(grid.ravel(), nodes, shares * cloud.weights[rows])
        return grid

    def interpolate(self, grid: Array, points: Array) -> Array:
        values = np.zeros(points.shape[1])
        for rows, nodes, shares in self._stencil(points):
            values[rows] += shares * grid.take(nodes)
        return values


def _tiles(own: _Cloud, near: _Cloud, reach: int) -> Iterator[tuple[_Cloud, _Cloud]]:
    """Cut `own` into tiles, each with the points of `near` that are within reach."""
    if not len(own):
        return
    low, high = own.points.min(axis=1), own.points.max(axis=1)
    if near is not own:
        above = near.points >= low[:, None] - reach
        near = near.where((above & (near.points <= high[:, None] + reach)).all(axis=0))
    if not len(near):
        return
    axis, side = np.argmax(high - low), _TILE_SIDE[len(low)]
    if high[axis] - low[axis] <= side + 1:
        yield own, near
        return
    # Cutting around the median keeps the bulk of the data in one piece.
    offsets = own.points[axis] - np.median(own.points[axis, :: len(own) // 999 + 1])
    for piece in (offsets < -side / 2, np.abs(offsets) <= side / 2, offsets > side / 2):
        yield from _tiles(own.where(piece), near, reach)


def _lags_by_fft(own: _Cloud, near: _Cloud, box: _Box, reach: int) -> Array:
    size = [fft.next_fast_len(max(s, reach + 1) + reach, True) for s in box.shape]
    spectrum = fft.rfftn(box.bin(own), size)
    spectrum *= (spectrum if near is own else fft.rfftn(box.bin(near), size)).conj()
    window: Any = np.ix_(*[np.arange(-reach, reach + 1)] * len(size))
    return fft.irfftn(spectrum, size)[window]


def _lags_by_pair(own: _Cloud, near: _Cloud, reach: int) -> Array:
    distances = cdist(own.points.T, near.points.T, "chebyshev")
    i, j = np.nonzero(distances < reach - 1)
    lags = _Cloud(
        own.points[:, i] - near.points[:, j], own.weights[i] * near.weights[j]
    )
    d = len(own.points)
    return _Box(np.full(d, -reach), (2 * reach + 1,) * d).bin(lags)


def count_lags(points: Array, weights: Array, reach: int) -> tuple[Array, Array]:
    """The differences of all pairs of rows, blurred by a variance of `PAIR_BLUR`.

    Returns nodes within `reach` of 0, one column for each ± pair, and their weights.
    """
    d = points.shape[1]
    cloud = _Cloud(np.ascontiguousarray(points.T), weights)
    counts, sparse = np.zeros((2, *(2 * reach + 1,) * d))
    for own, near in _tiles(cloud, cloud, reach):
        box = _Box.around(near)
        if box.is_sparse(len(own) * len(near), reach):
            sparse += _lags_by_pair(own, near, reach)
        else:
            counts += _lags_by_fft(own, near, box, reach)
    if sparse.any():
        # These were spread once, not twice, and lack half of the blur.
        for axis in range(d):
            sparse = ndimage.convolve1d(sparse, [1 / 8, 3 / 4, 1 / 8], axis)
    flat, centre = (counts + sparse).ravel(), counts.size // 2
    flat = (flat + flat[::-1])[centre:]
    flat[0] /= 2
    nodes = np.indices(counts.shape, dtype=float).reshape(d, -1)[:, centre:] - reach
    inside = (nodes * nodes).sum(axis=0) <= reach**2
    return nodes.compress(inside, axis=1), flat[inside]


def binned_sums(targets: Array, sources: Array, weights: Array) -> Array:
    """Approximate Σ_j w_j exp(-|target - source_j|² / 2) for each row of `targets`."""
    cells, d = _CELLS_PER_SD, targets.shape[1]
    reach = KERNEL_REACH * cells
    # The targets carry their row numbers in place of weights.
    wanted = _Cloud(np.multiply(targets.T, cells, order="C"), np.arange(len(targets)))
    given = _Cloud(np.multiply(sources.T, cells, order="C"), weights)
    sums = np.zeros(len(targets))
    for own, near in _tiles(wanted, given, reach):
        box = _Box.around(own, near)
        if box.is_sparse(len(own) * len(near), reach):
            squares = cdist(own.points.T, near.points.T, "sqeuclidean") / cells**2
            sums[own.weights] = np.exp(-0.5 * np.minimum(squares, 999)) @ near.weights
        else:
            sd = np.sqrt(cells**2 - PAIR_BLUR)
            grid = box.bin(near)
            grid = ndimage.gaussian_filter(grid, sd, mode="constant", radius=reach)
            grid *= (2 * np.pi * cells**2) ** (d / 2)
            sums[own.weights] = box.interpolate(grid, own.points)
    return sums
