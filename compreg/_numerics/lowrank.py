"""Symmetric matrices, one a row of data, that are a diagonal plus a few products."""

from dataclasses import dataclass

import numpy as np

from compreg._numerics import Array


@dataclass(frozen=True)
class LowRank:
    """diag(d) + Σ (a b' + b a'). Each array has the matrix's axis first."""

    diagonal: Array
    pairs: tuple[tuple[Array, Array], ...] = ()

    def __mul__(self, factor: Array) -> "LowRank":
        pairs = tuple((a, b * factor) for a, b in self.pairs)
        return LowRank(self.diagonal * factor, pairs)


Block = Array | LowRank


def plus_outer(block: Block, vector: Array, factor: Array) -> Block:
    """Add factor · v v' to a block."""
    if isinstance(block, LowRank):
        return LowRank(block.diagonal, (*block.pairs, (vector, vector * (factor / 2))))
    return block + vector[:, None] * (vector * factor)


def dense(block: Block) -> Array:
    """The block with both of the matrix's axes first."""
    if not isinstance(block, LowRank):
        return block
    size = len(block.diagonal)
    out = np.zeros((size, *block.diagonal.shape))
    out[range(size), range(size)] = block.diagonal
    for a, b in block.pairs:
        product = a[:, None] * b
        out += product + product.swapaxes(0, 1)
    return out


def lower_triangle(entries: Array, size: int) -> Array:
    """A triangular matrix from its entries, row by row; later axes are kept."""
    matrix = np.zeros((size, size, *entries.shape[1:]))
    matrix[np.tril_indices(size)] = entries
    return matrix


def semidefinite_root(cov: Array) -> Array:
    """Cholesky's factor of each row's covariance, which may be singular."""
    root = np.zeros_like(cov)
    for j in range(len(cov)):
        rest = cov[j:, j] - (root[j:, :j] * root[j, :j]).sum(axis=1)
        pivot = np.where(rest[0] > 1e-13 * cov[j, j], rest[0], np.inf)
        root[j:, j] = rest / np.sqrt(pivot)
    return root
