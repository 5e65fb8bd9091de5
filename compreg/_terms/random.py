"""Random effects: each level of a grouping has its own normal coefficients.

A level's q effects are Λ v, with v standard normal, so that a variance of 0 is an
ordinary point. The block's θ are the free entries of Λ. A grouping is kept as codes,
never as dummies.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from compreg._numerics import Array
from compreg._numerics.blocks import Rows, pick
from compreg._numerics.lowrank import lower_triangle
from compreg._terms.dense import DenseBlock

# An estimate on the boundary is reported just inside it, so that it stays finite.
_LEAST_SD, _MOST_CORRELATION = 1e-10, 1 - 1e-12


@dataclass(frozen=True)
class RandomBlock:
    """The `design`'s coefficients in one `equation`, by level of a `grouping`.

    `codes` gives each row's level, and is negative for one that was not fitted. The
    design's basis is lower triangular. The covariance is unstructured, unless there is
    a `shape`: then the columns are independent, and each has one standard deviation,
    which multiplies that root of the predictors' covariance.
    """

    equation: int
    grouping: str
    design: DenseBlock
    codes: Array
    shape: Array | None = None

    @property
    def q(self) -> int:
        """The number of effects that a level has, predictor by predictor."""
        return self.design.size

    @property
    def size(self) -> int:
        is_full = self.shape is None
        return self.q * (self.q + 1) // 2 if is_full else len(self.design.basis)

    @property
    def covariance_sizes(self) -> list[int]:
        """The size of each unstructured covariance matrix that its θ stand for."""
        return [self.q] if self.shape is None else [1] * self.size

    def take(self, rows: Rows) -> "RandomBlock":
        return replace(self, design=self.design.take(rows), codes=self.codes[rows])

    def has_groups_of(self, other: "RandomBlock") -> bool:
        """Whether two blocks group the rows alike, under whatever labels."""
        return is_nested(self.codes, other.codes) and is_nested(other.codes, self.codes)

    def root(self, theta: Array) -> Array:
        """Λ, for the orthonormal columns. It is linear in θ."""
        if self.shape is None:
            return lower_triangle(theta, self.q)
        return np.kron(self.shape, np.diag(theta))

    def root_gradient(self, by_root: Array) -> Array:
        """Derivatives in Λ, on the last two axes, as derivatives in θ."""
        if self.shape is None:
            return by_root[..., *np.tril_indices(self.q)]
        width, p = len(self.shape), self.size
        split = by_root.reshape(*by_root.shape[:-2], width, p, width, p)
        return np.einsum("...acbc,ab->...c", split, self.shape)

    def free_entries(self, root: Array) -> Array:
        """The θ whose Λ is nearest to a lower triangular `root`."""
        entries = self.root_gradient(root)
        return entries if self.shape is None else entries / (self.shape**2).sum()

    def named_root(self, theta: Array) -> Array:
        """Λ for the design's own columns."""
        return self.design.to_coefficients @ self.root(theta)

    def shift(self, effects: Array, rows: Rows) -> Array:
        """What effects of the design's columns, levels × q, add: predictors × rows."""
        by_row = effects[self.codes[rows]].T
        by_row = by_row.reshape(self.design.width, -1, by_row.shape[-1])
        return (by_row * pick(self.design.matrix.T, rows)).sum(axis=1)

    @cached_property
    def to_coefficients(self) -> Array:
        """The matrix that takes θ to the free entries of the named root."""
        units = np.eye(self.size)
        return np.array([self.free_entries(self.named_root(u)) for u in units]).T

    def sd_and_correlation(self, theta: Array) -> tuple[Array, Array]:
        """The standard deviations, and the correlations if there are any."""
        if self.shape is not None:
            return np.maximum(abs(self.to_coefficients @ theta), _LEAST_SD), np.eye(0)
        root = self.named_root(theta)
        sd = np.maximum(np.linalg.norm(root, axis=1), _LEAST_SD)
        correlation = (root / sd[:, None]) @ (root / sd[:, None]).T
        return sd, np.clip(correlation, -_MOST_CORRELATION, _MOST_CORRELATION)

    def to_params(self, theta: Array) -> Array:
        """The logs of the standard deviations, then the correlations' atanh."""
        sd, correlation = self.sd_and_correlation(theta)
        pairs = correlation[np.tril_indices(len(correlation), -1)]
        return np.concatenate([np.log(sd), np.arctanh(pairs)])

    def params_slopes(self, theta: Array) -> Array:
        """The derivatives of `to_params`, as parameters × θ."""
        sd, correlation = self.sd_and_correlation(theta)
        if self.shape is not None:
            return self.to_coefficients / np.copysign(sd, theta)[:, None]
        # A row of zeros has no direction of its own; any will do for the delta method.
        root = self.named_root(theta) + np.diag(np.where(sd > _LEAST_SD, 0, _LEAST_SD))
        pairs, columns = np.tril_indices(self.q, -1), []
        for unit in np.eye(self.size):
            change = self.named_root(unit) @ root.T / np.outer(sd, sd)
            by_log_sd = change.diagonal()
            moved = change + change.T - correlation * (by_log_sd + by_log_sd[:, None])
            columns.append([*by_log_sd, *(moved / (1 - correlation**2))[pairs]])
        return np.array(columns).T

    def to_theta(self, params: Array) -> Array:
        entries = np.exp(params[: self.q])
        if self.shape is None:
            correlation = np.eye(self.q) * (1 + 1e-13)
            correlation[np.tril_indices(self.q, -1)] = np.tanh(params[self.q :])
            try:
                root = np.linalg.cholesky(correlation)
            except np.linalg.LinAlgError:
                raise ValueError(
                    "These correlations do not make a covariance matrix. Give smaller "
                    "ones, such as 0."
                ) from None
            entries = self.free_entries(entries[:, None] * root)
        return np.linalg.solve(self.to_coefficients, entries)

    def covariance_block(self, theta: Array) -> tuple[DenseBlock, Array, Array]:
        """Each row's covariance of its shifts, as a block that is linear in Σ = Λ Λ'.

        The predictors are that covariance's lower triangle, and the columns are the
        products of the design's. With the block come its θ, and their slopes in ours.
        """
        design, root = self.design, self.root(theta)
        width, p = design.width, len(design.basis)

        def entries(cov: Array) -> Array:
            split = cov.reshape(width, p, width, p).swapaxes(1, 2)
            return split[np.tril_indices(width)].ravel()

        changes = (self.root(unit) @ root.T for unit in np.eye(self.size))
        slopes = np.array([entries(change + change.T) for change in changes]).T
        block = DenseBlock(
            column_products(design.matrix, design.matrix),
            np.kron(design.basis, design.basis),
            width * (width + 1) // 2,
        )
        return block, entries(root @ root.T), slopes


def column_products(first: Array, second: Array) -> Array:
    """Every column of `first` times every one of `second`, as rows × products."""
    products = first[:, :, None] * second[:, None]
    return products.reshape(len(products), -1)


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether every level of `inner` lies within one level of `outer`."""
    parent = np.empty(inner.max() + 1, outer.dtype)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())
