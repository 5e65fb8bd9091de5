"""The derivatives of many shares, without a matrix of parts × parts for each row.

If the shares are μ = softmax(E η), then ∂ ln μ / ∂η = E - 1 m', with m = E' μ.
"""

from dataclasses import dataclass

import numpy as np

from compreg._families.base import Family
from compreg._numerics import Array
from compreg._terms.dense import row_kron, sum_over_rows

_MANY = 8


def has_many_softmax_parts(family: Family) -> bool:
    return family.n_parts >= _MANY and family.is_softmax


@dataclass(frozen=True)
class SoftmaxJacobian:
    """The sum, over the `terms` (a, m), of diag(a) (E - 1 m') in each row."""

    embedding: Array
    terms: tuple[tuple[Array, Array], ...]

    def __mul__(self, by_row: Array) -> "SoftmaxJacobian":
        terms = tuple((a * by_row, m) for a, m in self.terms)
        return SoftmaxJacobian(self.embedding, terms)

    def __sub__(self, other: "SoftmaxJacobian") -> "SoftmaxJacobian":
        terms = (*self.terms, *((-a, m) for a, m in other.terms))
        return SoftmaxJacobian(self.embedding, terms)

    def times(self, shift: Array) -> Array:
        """Its product with a change in the predictors, as parts × rows."""
        logs = self.embedding @ shift
        return np.sum([a * (logs - (m * shift).sum(axis=0)) for a, m in self.terms], 0)

    def summed(self, columns: Array) -> Array:
        """Its products with columns, summed over rows: parts × predictors × columns."""
        by_part = sum_over_rows(np.sum([a for a, _ in self.terms], axis=0), columns)
        total = self.embedding[:, :, None] * by_part[:, None]
        for a, m in self.terms:
            total -= (a @ row_kron(m, columns).T).reshape(total.shape)
        return total


def share_variances(embedding: Array, mean: Array, columns: Array, cov: Array) -> Array:
    """The shares' variances, parts × rows, given that of the mean's θ, `cov`."""
    (_, d), p = embedding.shape, len(columns)
    centres = row_kron(embedding.T @ mean, columns)
    cov_centres = cov @ centres
    across = embedding @ (cov_centres.reshape(d, p, -1) * columns).sum(axis=1)
    half = (embedding @ cov.reshape(d, -1)).reshape(-1, p, d, p)
    by_part = np.einsum("jpbq,jb->jpq", half, embedding).reshape(-1, p * p)
    squares = by_part @ row_kron(columns, columns)
    return mean**2 * (squares - 2 * across + (centres * cov_centres).sum(axis=0))
