"""Starting values: a family's guesses at the predictors, turned into parameters."""

from collections.abc import Callable

import numpy as np

from compreg._families.base import Family
from compreg._likelihood.equations import ALL, Equation, System, sum_over_rows
from compreg._numerics import Array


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
    share = (
        np.full(n, 1 / n) if weights is None else weights / weights.sum(-1)[..., None]
    )
    fits = [_LeastSquares(equation, share) for equation in system.equations]

    def average(values: Array) -> Array:
        return (values * share).sum(axis=-1, keepdims=True)

    with np.errstate(all="ignore"):
        guesses = family.starts(data[:, None], fits[0].smooth, average)
        count = guesses[0].shape[1]
        theta = np.empty((count, batch, system.size))
        for fit, guess, at in zip(fits, guesses, system.slices, strict=True):
            part = fit.coefficients(guess).transpose(1, 2, 0, 3)
            theta[:, :, at] = part.reshape(*part.shape[:2], -1)
        members = np.arange(count * batch) % batch
        found = values(theta.reshape(len(members), -1), members).reshape(count, batch)
    best = np.argmax(np.where(np.isfinite(found), found, -np.inf), axis=0)
    return theta[best, np.arange(batch)]


class _LeastSquares:
    """Weighted regression on one equation; targets end in batch × rows."""

    def __init__(self, equation: Equation, share: Array) -> None:
        self._columns, self._offset = equation.columns(ALL), equation.offset
        self._share = share
        if self._columns.shape[1] == 1:
            share = np.ones(1)
        gram = (self._columns * share[..., None, :]) @ self._columns.T
        # The ridge lets a resample that lacks some level go on to a proper diagnosis.
        self._inverse = np.linalg.inv(gram + 1e-14 * np.eye(len(self._columns)))

    def coefficients(self, target: Array) -> Array:
        if self._offset is not None:
            target = target - self._offset
        summed = sum_over_rows(target * self._share, self._columns)
        if self._inverse.ndim == 2:
            return summed @ self._inverse
        return np.einsum("...bp,bpq->...bq", summed, self._inverse)

    def smooth(self, target: Array) -> Array:
        fitted = self.coefficients(target) @ self._columns
        return fitted if self._offset is None else fitted + self._offset
