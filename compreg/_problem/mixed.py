"""A mixed model: θ holds a covariance's root, and users see SDs and correlations."""

from functools import cached_property
from typing import Any

import numpy as np

from compreg._families.averaged import Averaged, lower_triangle
from compreg._families.base import NotAvailableError, Slot, Terms, Want
from compreg._families.dirichlet import Dirichlet
from compreg._likelihood.mixed import MixedLikelihood
from compreg._numerics import Array
from compreg._problem.problem import Problem

_DEFAULT_POINTS = {1: 15, 2: 7, 3: 3, 4: 3}
# An estimate on the boundary is reported just inside it, so that it stays finite.
LEAST_SD, MOST_CORRELATION = 1e-10, 1 - 1e-12


class MixedProblem(Problem):
    family: Dirichlet

    @cached_property
    def averaged(self) -> Averaged:
        return Averaged(self.family)

    @property
    def slots(self) -> tuple[Slot, ...]:
        return self.averaged.slots

    @property
    def has_expected_information(self) -> bool:
        return False

    @property
    def dimension(self) -> int:
        return self.spec.n_parts - 1

    @property
    def points(self) -> int:
        return self.options.get("quadrature") or _DEFAULT_POINTS.get(self.dimension, 1)

    @cached_property
    def likelihood(self) -> MixedLikelihood:
        sample = self.rows
        assert sample.groups is not None
        pieces = self.family, self.data, self.system, sample.weights
        return MixedLikelihood(*pieces, groups=sample.groups, points=self.points)

    def weighted_row_terms(self, params: Any, want: Want) -> Terms:
        raise NotAvailableError(
            "A mixed model's likelihood has terms by group, not by row."
        )

    def root(self, theta: Array) -> Array:
        return lower_triangle(theta[self.system.slices[-1]], self.dimension)

    def spread(self, theta: Array) -> tuple[Array, Array]:
        """The intercepts' standard deviations, and their correlation matrix."""
        root = self.root(theta)
        sd = np.maximum(np.linalg.norm(root, axis=1), LEAST_SD)
        correlation = (root / sd[:, None]) @ (root / sd[:, None]).T
        return sd, np.clip(correlation, -MOST_CORRELATION, MOST_CORRELATION)

    def to_params(self, theta: Array) -> Array:
        params, (sd, correlation) = super().to_params(theta), self.spread(theta)
        pairs = correlation[np.tril_indices(self.dimension, -1)]
        params[self.system.slices[-1]] = np.concatenate([np.log(sd), np.arctanh(pairs)])
        return params

    def params_slopes(self, theta: Array) -> Array:
        d, at = self.dimension, self.system.slices[-1]
        sd, correlation = self.spread(theta)
        root, pairs = self.root(theta), np.tril_indices(d, -1)
        # A row of zeros has no direction of its own; any will do for the delta method.
        root = root + np.diag(np.where(sd > LEAST_SD, 0, LEAST_SD))
        slopes = super().params_slopes(theta).copy()
        for column, unit in enumerate(np.eye(at.stop - at.start), start=at.start):
            change = lower_triangle(unit, d) @ root.T / np.outer(sd, sd)
            by_log_sd = change.diagonal()
            moved = change + change.T - correlation * (by_log_sd + by_log_sd[:, None])
            slopes[at, column] = np.concatenate(
                [by_log_sd, (moved / (1 - correlation**2))[pairs]]
            )
        return slopes

    def theta_slopes(self, theta: Array) -> Array:
        slopes, at = super().theta_slopes(theta).copy(), self.system.slices[-1]
        slopes[at, at] = np.linalg.pinv(self.params_slopes(theta)[at, at])
        return slopes

    def to_theta(self, params: Any) -> Array:
        theta, d, at = super().to_theta(params), self.dimension, self.system.slices[-1]
        correlation = np.eye(d)
        correlation[np.tril_indices(d, -1)] = np.tanh(theta[at][d:])
        try:
            root = np.linalg.cholesky(correlation + 1e-13 * np.eye(d))
        except np.linalg.LinAlgError:
            raise ValueError(
                "These correlations do not make a covariance matrix."
            ) from None
        theta[at] = (np.exp(theta[at][:d, None]) * root)[np.tril_indices(d)]
        return theta
