"""Restricted maximum likelihood for a modelled precision, in the working model.

Maximum likelihood overstates the precision. Its coefficients want the shift δ that
solves Z'(d - h - d exp(Z δ)) = 0, for rows of d free values and leverage h. Arrays may
have batch axes in front.
"""

from dataclasses import dataclass

import numpy as np

from compreg._inference.small_sample.working import gram
from compreg._numerics import Array

# However well a row is fitted, it keeps this share of its values for the precision.
_LEAST_LEFT = 1e-3
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Reweighted:
    """The mean's covariance before the `shift`, `plain`, and a `root` of it after.

    `white` is the design in the coordinates of that root, as values × k × rows, and `z`
    the precision's, as m × rows. A row stands for `counts` like it, and has `values`
    free values, of which the fit has `left` some and the design's columns have `used`
    some. `prior` is the precision's penalty.
    """

    plain: Array
    shift: Array
    root: Array
    white: Array
    z: Array
    counts: Array
    values: Array
    left: Array
    used: Array
    prior: Array | float

    @classmethod
    def solve(
        cls,
        design: Array,
        z: Array,
        values: Array,
        counts: Array,
        absorbed: Array | float = 0,
        priors: tuple[Array | float, Array | float] = (0, 0),
    ) -> "Reweighted":
        """Find the shift, for a design that is whitened by the fitted information.

        `absorbed` is the leverage of absorbed levels; `priors` are the two penalties.
        """
        plain = np.linalg.inv(gram(design, counts) + priors[0])
        ratio = np.ones(counts.shape)
        shift, cov = np.zeros((*counts.shape[:-1], z.shape[-2], 1)), plain
        for _ in range(50):
            root = np.linalg.cholesky(cov)
            white = root.mT[..., None, :, :] @ design
            white *= np.sqrt(ratio)[..., None, None, :]
            used = (white * white).sum(axis=(-3, -2))
            left = np.maximum(values - absorbed - used, _LEAST_LEFT * values)
            slope = gram(z[..., None, :, :], counts * values * ratio) + 2 * priors[1]
            gap = z @ (counts * (left - values * ratio))[..., None]
            penalty = 2 * (priors[1] * shift.mT).sum(axis=-1, keepdims=True)
            step = np.linalg.solve(slope, gap - penalty)
            largest = abs(step.mT @ z).max(axis=-1, keepdims=True)
            if not (largest > _TOLERANCE).any():
                break
            shift += step / np.maximum(1, largest) * (largest > _TOLERANCE)
            ratio = np.exp(shift.mT @ z)[..., 0, :]
            cov = np.linalg.inv(gram(design, counts * ratio) + priors[0])
        shift = (shift + step)[..., 0]
        return cls(plain, shift, root, white, z, counts, values, left, used, priors[1])

    def _information(self, values: Array) -> Array:
        return gram(self.z[..., None, :, :], self.counts * values) / 2 + self.prior

    @property
    def rough_precision_root(self) -> Array:
        """A root of the precision's covariance; exact if the terms are factors."""
        return np.linalg.cholesky(np.linalg.inv(self._information(self.left)))

    def kenward_roger(self) -> tuple[Array, Array, Array]:
        """Kenward and Roger's three pieces.

        They are a root of the precision's covariance; the `Variations` that its error
        makes in the mean's covariance; and that covariance without bias.
        """
        z, white, counts = self.z, self.white, self.counts
        each = [gram(white, counts * z[..., j, :]) for j in range(z.shape[-2])]
        slopes = np.stack(each, axis=-3)
        flat = slopes.reshape(*slopes.shape[:-2], -1)
        exact = self._information(self.left - self.used) + flat @ flat.mT / 2
        is_definite = np.linalg.eigvalsh(exact)[..., :1, None] > 0
        information = np.where(is_definite, exact, self._information(self.left))
        precision_root = np.linalg.cholesky(np.linalg.inv(information))
        changes = (precision_root.mT @ flat).reshape(slopes.shape)
        by_row = ((precision_root.mT @ z) ** 2).sum(axis=-2)
        excess = gram(white, counts * by_row) - (changes @ changes).sum(axis=-3)
        inflation = np.eye(white.shape[-2]) + 2 * excess
        return precision_root, changes, self.root @ inflation @ self.root.mT
