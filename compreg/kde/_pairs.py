"""Means over all pairs of rows of the normal density and its derivatives."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, comb

import numpy as np
from scipy import linalg

from compreg._numerics import Array
from compreg._numerics.blocks import thread_sum
from compreg.kde._lattice import KERNEL_REACH, PAIR_BLUR, count_lags
from compreg.kde._sums import LEAST_EXPONENT, gaussian_factors
from compreg.kde._tensors import (
    hermite,
    matrix_power,
    row_powers,
    row_products,
    transform,
)

_MOST_EXACT_ROWS = {1: 2_000, 2: 2_000, 3: 5_000}
_CELLS_PER_SD = {1: 16, 2: 5, 3: 3}
# A lattice serves any kernel whose SDs are within these multiples of its own.
_NARROWEST, _WIDEST = 2 / 3, 1.6
_MOST_LISTED_VALUES = 400
_BLOCK_ROWS, _BLOCK_COLUMNS = 128, 512


def is_binned(n_rows: int, dimension: int) -> bool:
    """Whether sums over the pairs of this many distinct rows are approximated."""
    return n_rows > _MOST_EXACT_ROWS.get(dimension, n_rows)


def _kernels(exponents: Array, radial: bool) -> Array:
    """Stack exp(-|u|²/2) and, if `radial`, its product with -|u|²/2."""
    stack = np.empty((1 + radial, *exponents.shape))
    np.maximum(exponents, LEAST_EXPONENT, out=exponents)
    np.exp(exponents, out=stack[0])
    if radial:
        np.multiply(stack[0], exponents, out=stack[1])
    return stack


def _exact_moments(z: Array, weights: Array, half: int, radial: bool) -> list[Array]:
    """The moments Σ_ij w_i w_j k(u) u^⊗2h, for h ≤ `half` and each k of `_kernels`.

    Expanding u = z_i - z_j by the binomial theorem turns the sums into matrix
    products, and by symmetry no power of z_j above the h-th is needed.
    """
    n, powers = len(z), row_powers(z, half)
    left, right = gaussian_factors(z, z)
    low = np.hstack(powers[:half]) * weights[:, None]
    top = powers[half] * weights[:, None]

    def strip(start: int) -> tuple[Array, Array]:
        rows = slice(start, start + _BLOCK_ROWS)
        low_sums = np.zeros((1 + radial, *low.shape))
        top_sums = np.zeros((1 + radial, *top[rows].shape))
        for first in range(start, n, _BLOCK_COLUMNS):
            columns = slice(first, first + _BLOCK_COLUMNS)
            kernels = _kernels(left[rows] @ right[:, columns], radial)
            if first == start:
                own = np.arange(kernels.shape[1])
                kernels[:, :, : len(own)] *= 0.5
                kernels[:, own, own] = 0
            low_sums[:, rows] += kernels @ low[columns]
            low_sums[:, columns] += kernels.mT @ low[rows]
            top_sums += kernels @ top[columns]
        return low_sums, 2 * top[rows].T @ top_sums

    low_sums, middle = thread_sum(strip, range(0, n, _BLOCK_ROWS))
    low_sums *= weights[:, None]
    ends = np.cumsum([power.shape[1] for power in powers[:half]])
    sums = np.split(low_sums, ends[:-1], axis=-1)
    moments = []
    for h in range(half + 1):
        balanced = powers[h].T @ sums[h] if h < half else middle
        moment = (-1) ** h * comb(2 * h, h) * balanced
        for m in range(h):
            cross = powers[h].T @ row_products(powers[h - m], sums[m])
            moment += 2 * (-1) ** m * comb(2 * h, m) * cross
        moments.append(moment)
    moments[0][0] += weights @ weights
    return moments


@dataclass(frozen=True)
class _Lags:
    """The pairs' differences, as weighted columns; binning widens them by `blur`."""

    differences: Array
    counts: Array
    blur: Array | float = 0

    @classmethod
    def listed(cls, points: Array, weights: Array) -> "_Lags":
        i, j = np.triu_indices(len(points), 1)
        counts = np.append(2 * weights[i] * weights[j], weights @ weights)
        # The last difference, 0, stands for every row with itself.
        i, j = np.append(i, 0), np.append(j, 0)
        return cls(points.T.take(i, 1) - points.T.take(j, 1), counts)

    @classmethod
    def binned(cls, points: Array, weights: Array, kernel: Array) -> "_Lags":
        cells = _CELLS_PER_SD[len(kernel)]
        step = matrix_power(kernel, 0.5) / cells
        reach = ceil(KERNEL_REACH * _WIDEST * cells)
        nodes, counts = count_lags(points @ np.linalg.inv(step), weights, reach)
        return cls(step @ nodes, counts, PAIR_BLUR * kernel / cells**2)

    def moments(self, whiten: Array, half: int, radial: bool) -> list[Array]:
        u = whiten @ self.differences
        kernels = _kernels(-0.5 * np.einsum("ij,ij->j", u, u), radial) * self.counts
        powers = row_powers(u.T, half)
        return [(power.T * kernels[:, None]) @ power for power in powers]


class Pairs:
    """The n² differences u of a sample whose distinct rows occur `counts` times."""

    def __init__(self, points: Array, counts: Array) -> None:
        self.binned = is_binned(*points.shape)
        self.points, self.counts = points, counts
        self.n, self.dimension = float(counts.sum()), points.shape[1]
        self._lattices: list[tuple[Array, _Lags]] = []

    def density(self, kernel: Array) -> tuple[float, Array]:
        """The mean of φ(u; kernel), and its gradient in the kernel's matrix."""
        whiten, (zeroth, second) = self._moments(kernel, 1)
        value = zeroth.item()
        curvature = (second[0] + second[0].T) / 2 - value * np.eye(self.dimension)
        return value, 0.5 * whiten @ curvature @ whiten

    def derivative(self, kernel: Array, order: int) -> Array:
        """The mean of the tensor of derivatives of φ(u; kernel), of even order."""
        whiten, moments = self._moments(kernel, order // 2)
        return transform(hermite([m[0] for m in moments], self.dimension), whiten)

    def fourth_derivative_of_laplacian(self, sd: float) -> Array:
        """The sixth derivative for a round kernel, summed over one pair of indices.

        It is the fourth Hermite tensor with each u^⊗2h weighted by |u|² - d - 4 - 2h,
        which spares the d⁶ entries of the sixth.
        """
        d = self.dimension
        whiten, moments = self._moments(sd**2 * np.eye(d), 2, radial=True)
        weighted = [-2 * m[1] - (d + 4 + 2 * h) * m[0] for h, m in enumerate(moments)]
        return hermite(weighted, d) * whiten[0, 0] ** 6

    def _moments(
        self, kernel: Array, half: int, radial: bool = False
    ) -> tuple[Array, list[Array]]:
        """The kernel's whitening matrix, and the mean moments of the whitened u."""
        lags = self._lags(kernel, radial)
        values, vectors = np.linalg.eigh(kernel - lags.blur if lags else kernel)
        whiten = (vectors / np.sqrt(values)) @ vectors.T
        if lags:
            moments = lags.moments(whiten, half, radial)
        else:
            moments = _exact_moments(self.points @ whiten, self.counts, half, radial)
        scale = 1 / (self.n**2 * np.sqrt((2 * np.pi * values).prod()))
        return whiten, [scale * moment for moment in moments]

    def _lags(self, kernel: Array, same_shape: bool) -> _Lags | None:
        """The differences as a list, or on a lattice that suits the kernel, or None."""
        if not self.binned:
            return self._listed
        for own, lags in [] if same_shape else self._lattices:
            ratios = linalg.eigvalsh(kernel, own)
            if ratios[0] >= _NARROWEST**2 and ratios[-1] <= _WIDEST**2:
                return lags
        lags = _Lags.binned(self.points, self.counts, kernel)
        self._lattices.append((kernel, lags))
        return lags

    @cached_property
    def _listed(self) -> _Lags | None:
        """Few pairs are quicker to keep than to form again for each kernel."""
        is_small = self.points.size <= _MOST_LISTED_VALUES and self.dimension <= 3
        return _Lags.listed(self.points, self.counts) if is_small else None
