"""Weighted sums of normal densities: their values, draws, marginals and integrals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks
from compreg.kde._lattice import binned_sums
from compreg.kde._pairs import is_binned
from compreg.kde._sums import LEAST_EXPONENT, gaussian_exponents, log_sums

_MOST_ROUGH_PAIRS = 2e6


def log_scales(covariances: Array) -> Array:
    """The log of each normal's density at its mean."""
    return -np.linalg.slogdet(2 * np.pi * covariances)[1] / 2


def log_normals(
    points: Array, means: Array, covariances: Array
) -> Callable[[slice], Array]:
    """A function that gives k normals' log densities at a block of points, m × k."""
    whiten = np.linalg.inv(np.linalg.cholesky(covariances))
    centres, scales = whiten @ means[:, :, None], log_scales(covariances)

    def exponents(at: slice) -> Array:
        z = whiten @ points[at].T - centres
        return scales - np.einsum("kji,kji->ki", z, z).T / 2

    return exponents


class Normals(NamedTuple):
    """m normals with a covariance each, or m kernels that share one.

    The shapes are m, m × d and (m or 1) × d × d. Kernels also know their `rows`: the
    ascending numbers of the distinct rows that they sit on. In a cross-validated
    estimate, `fold` is the fold that their fit left out.
    """

    weights: Array
    means: Array
    covariances: Array
    rows: Array | None = None
    fold: int = 0

    @classmethod
    def kernels(cls, points: Array, covariance: Array) -> "Normals":
        """Kernels of equal weight, one on each of the points."""
        n = len(points)
        return cls(np.full(n, 1 / n), points, covariance[None], np.arange(n))

    def log_density(
        self, points: Array, rough: bool = False, without: Array | None = None
    ) -> Array:
        """The log of the sum at each point, less the kernel on its row in `without`."""
        if self.rows is None:
            used = self.weights > 0
            exponents = log_normals(points, self.means[used], self.covariances[used])
            return log_sums(exponents, len(points), self.weights[used])
        # Principal axes, so that the bins are the same for any order of the parts.
        variances, axes = np.linalg.eigh(self.covariances[0])
        whiten = axes / np.sqrt(variances)
        targets, sources = ((x - self.means[0]) @ whiten for x in (points, self.means))
        without = np.full(len(points), -1) if without is None else without
        # The position of the kernel to leave out at each point, or -1 for none.
        own = np.searchsorted(self.rows[:-1], without)
        own[self.rows[own] != without] = -1
        m, d = sources.shape
        logs, exact = np.full(len(points), -np.inf), np.arange(len(points))
        if is_binned(m, d) or (rough and d < 3 and m * len(own) > _MOST_ROUGH_PAIRS):
            squares = np.square(targets - sources[own]).sum(axis=1).clip(max=999)
            left_out = (own >= 0) * self.weights[own] * np.exp(-squares / 2)
            sums = binned_sums(targets, sources, self.weights) - left_out
            np.log(sums, out=logs, where=sums > 0.02 * left_out)
            # Taking its own kernel from a lone row's sum leaves mostly binning error.
            exact = np.flatnonzero((own >= 0) & (sums < left_out) & (not rough))
        exponents = gaussian_exponents(targets[exact], sources)
        logs[exact] = log_sums(exponents, len(exact), self.weights, own[exact])
        return logs + log_scales(self.covariances)

    def mapped(self, matrix: Array, shift: Array | float = 0) -> "Normals":
        """The distribution of `points @ matrix + shift`."""
        return self._replace(
            means=self.means @ matrix + shift,
            covariances=matrix.T @ self.covariances @ matrix,
        )


def joined(terms: Sequence[Normals], fold: int = 0) -> Normals:
    """Concatenate the terms' weights, means and covariances."""
    weights, means, covariances = (
        np.concatenate([term[k] for term in terms]) for k in range(3)
    )
    return Normals(weights, means, covariances, fold=fold)


def _grouped(terms: Sequence[Normals]) -> tuple[Normals, Array]:
    """Join the terms, kernels first, and count the normals of each covariance."""
    terms = sorted(terms, key=lambda term: term.rows is None)
    counts = [(len(term.weights), len(term.covariances)) for term in terms]
    return joined(terms), np.concatenate([np.full(k, m // k) for m, k in counts])


def draw(terms: Sequence[Normals], size: int, rng: np.random.Generator) -> Array:
    """Random points from a sum whose weights add up to 1, size × d."""
    (weights, means, covariances, *_), sizes = _grouped(terms)
    chosen = rng.choice(len(weights), size, p=weights)
    groups = np.searchsorted(np.cumsum(sizes), chosen, side="right")
    points = rng.standard_normal((size, means.shape[1]))
    for k, root in enumerate(np.linalg.cholesky(covariances)):
        points[groups == k] = points[groups == k] @ root.T
    return points + means[chosen]


def overlap(first: Sequence[Normals], second: Sequence[Normals] | None = None) -> float:
    """The integral of the product of two sums, or of the square of one.

    Two normals give φ(difference of means; sum of covariances). For the normals that
    share a covariance, all those exponents are one product of matrices.
    """
    (a, a_sizes), (b, b_sizes) = _grouped(first), _grouped(second or first)
    a_starts, b_starts = (np.r_[0, np.cumsum(sizes)] for sizes in (a_sizes, b_sizes))
    total = 0.0
    for g, covariance in enumerate(a.covariances):
        # A square is symmetric, so it takes the later groups twice and no earlier one.
        own, skip = slice(*a_starts[g : g + 2]), 0 if second else g
        later, sizes = slice(b_starts[skip], None), b_sizes[skip:]
        x, y = a.means[own] - a.means[own.start], b.means[later] - a.means[own.start]
        sums = covariance + b.covariances[skip:]
        precisions = np.repeat(np.linalg.inv(sums), sizes, axis=0)
        slopes = np.einsum("jk,jkl->jl", y, precisions)
        intercepts = np.repeat(log_scales(sums), sizes) - (y * slopes).sum(axis=1) / 2
        right = np.vstack([precisions.reshape(len(y), -1).T / -2, slopes.T, intercepts])
        squares = (x[:, :, None] * x[:, None]).reshape(len(x), -1)
        left = np.column_stack([squares, x, np.ones(len(x))])
        weights = b.weights[later].copy()
        if not second:
            weights[len(x) :] *= 2
        for at in row_blocks(len(x), len(y)):
            terms = np.maximum(left[at] @ right, intercepts.max() + LEAST_EXPONENT)
            total += a.weights[own][at] @ np.exp(terms, out=terms) @ weights
    return float(total)
