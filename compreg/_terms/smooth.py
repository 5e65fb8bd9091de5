"""Smooths: dense columns, of which all but a line pay a penalty for their size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from compreg._numerics import Array


@dataclass(frozen=True)
class Smooth:
    """One curve in every predictor of an equation.

    `at` has its parameters' positions, as predictors × columns with the line first.
    For a smoothness of 1, the penalty on θ is |root' θ|² / 2.
    """

    name: str
    at: Array
    root: Array

    @classmethod
    def of(cls, name: str, at: Array, to_coefficients: Array, shape: Array) -> "Smooth":
        """`shape` is a root of the predictors' covariance that favours no part."""
        root = np.tensordot(np.linalg.inv(shape), to_coefficients[at[:, 1:]], 1)
        return cls(name, at, root.reshape(-1, root.shape[-1]).T)


def penalty_root(smooths: Sequence[Smooth], smoothness: Iterable[float]) -> Array:
    """A root of all the penalties together, as θ × anything."""
    each = zip(smooths, smoothness, strict=True)
    return np.hstack([smooth.root * np.sqrt(size) for smooth, size in each])
