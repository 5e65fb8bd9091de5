"""Starting values: a family's guesses at the predictors, turned into parameters."""

from collections.abc import Callable

import numpy as np

from compreg._families.base import Family
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import ALL
from compreg._terms.dense import DenseBlock, sum_over_rows, weighted_gram


def best_start(
    family: Family,
    data: Array,
    system: System,
    weights: Array | None,
    values: Callable[[Array, Array], Array],
) -> Array:
    """For each member of the batch, the candidate with the highest likelihood."""
    data = data if data.ndim == 3 else data[:, None]
    batch, n = data.shape[1:]
    share = None if weights is None else weights / weights.mean(-1)[..., None]
    fits = [_LeastSquares(equation, share) for equation in system.equations]

    def regress(
        target: Array, equation: int = 0, weights: Array | None = None
    ) -> Array:
        if weights is None:
            return fits[equation].regress(target)
        both = weights[0] * (np.ones(n) if share is None else share)
        return _LeastSquares(system.equations[equation], both).regress(target)

    def average(values: Array) -> Array:
        return (values if share is None else values * share).sum(-1, keepdims=True) / n

    with np.errstate(all="ignore"):
        guesses = family.starts(data[:, None], regress, average)
        count = guesses[0].shape[1]
        theta = np.empty((count, batch, system.size))
        for fit, guess, at in zip(fits, guesses, system.slices, strict=True):
            part = fit.coefficients(guess).transpose(1, 2, 0, 3)
            theta[:, :, at] = part.reshape(*part.shape[:2], -1)
        if count == 1:
            return theta[0]
        members = np.arange(count * batch) % batch
        found = values(theta.reshape(len(members), -1), members).reshape(count, batch)
    best = np.argmax(np.where(np.isfinite(found), found, -np.inf), axis=0)
    return theta[best, np.arange(batch)]


class _LeastSquares:
    """Regression on one equation; targets end in batch × rows."""

    def __init__(self, equation: DenseBlock, weights: Array | None) -> None:
        self._columns, self._offset = equation.columns(ALL), equation.offset
        self._weights = weights
        if weights is not None:
            gram = weighted_gram(weights, self._columns, self._columns)
            # The ridge lets a resample that lacks a level go on to a proper diagnosis.
            np.einsum("...ii->...i", gram)[:] += 1e-14 * gram[..., :1, 0] + 1e-300
            self._inverse = np.linalg.inv(gram)

    def coefficients(self, target: Array) -> Array:
        if self._offset is not None:
            target = target - self._offset
        if self._weights is not None:
            summed = sum_over_rows(target * self._weights, self._columns)
            return (summed[..., None, :] @ self._inverse)[..., 0, :]
        # Without weights, the columns are orthonormal.
        if target.shape[-1] < self._columns.shape[1]:
            return target * self._columns.mean(axis=1)
        return sum_over_rows(target, self._columns) / target.shape[-1]

    def regress(self, target: Array) -> Array:
        fitted = self.coefficients(target) @ self._columns
        return fitted if self._offset is None else fitted + self._offset
