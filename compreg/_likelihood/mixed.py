"""The likelihood of grouped rows, with each group's random intercept integrated out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from compreg._families.averaged import lower_triangle
from compreg._families.base import Want
from compreg._families.dirichlet import Dirichlet
from compreg._likelihood.equations import ALL, Rows
from compreg._likelihood.integration import GroupBlock, Integral
from compreg._likelihood.likelihood import Estimate, Likelihood
from compreg._likelihood.runaway import NoMaximumError, fitted_exactly
from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks, thread_map
from compreg._numerics.lowrank import dense
from compreg._numerics.newton import TOLERANCE
from compreg._numerics.quasi_newton import difference_information, quasi_newton


@dataclass(frozen=True)
class GroupEffects:
    """Intercepts at their modes, their covariance given θ, and their slopes in θ."""

    values: Array
    cov: Array
    slopes: Array


@dataclass(frozen=True)
class MixedLikelihood(Likelihood):
    """`groups` codes each row from 0; the last equation holds L's lower triangle."""

    family: Dirichlet
    groups: Array = field(kw_only=True)
    points: int = field(kw_only=True)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.groups)

    @property
    def n_units(self) -> int:
        return len(self.sizes)

    @property
    def unit_weights(self) -> None:
        return None

    @property
    def has_expected_information(self) -> bool:
        return False

    @cached_property
    def pooled(self) -> Likelihood:
        return Likelihood(self.family, self.data, self.system.first(2), self.weights)

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.groups, kind="stable")

    @cached_property
    def _group_blocks(self) -> list[tuple[slice, GroupBlock]]:
        ends = np.concatenate([[0], np.cumsum(self.sizes)])
        marks = [rows.start for rows in row_blocks(ends[-1], 2 * self.family.n_parts)]
        blocks = []
        for low, high in pairwise(np.unique(np.searchsorted(ends, [*marks, ends[-1]]))):
            rows = self._order[ends[low] : ends[high]]
            weights = None if self.weights is None else self.weights[rows]
            pieces = self.data[:, rows], self.system.take(rows), weights
            block = GroupBlock(self.family, *pieces, self.sizes[low:high])
            blocks.append((slice(low, high), block))
        return blocks

    def _each(
        self,
        theta: Array,
        modes: Array | None,
        reduce: Callable[[GroupBlock, Integral], tuple[Array, ...]],
        points: int,
    ) -> list[Array]:
        """Join what `reduce` keeps of each block. `modes` is a start, and moves."""
        start = (
            np.zeros((self.n_units, self.family.n_parts - 1))
            if modes is None
            else modes
        )

        def one(item: tuple[slice, GroupBlock]) -> tuple[Array, ...]:
            groups, block = item
            integral = block.integrate(theta, start[groups], points)
            start[groups] = np.nan_to_num(integral.modes, nan=0)
            return reduce(block, integral)

        with np.errstate(all="ignore"):
            parts = list(thread_map(one, self._group_blocks))
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    def _objective(self, points: int) -> Callable[[Array], tuple[float, Array]]:
        """θ ↦ value and gradient, each call starting from the modes of the last."""
        modes = np.zeros((self.n_units, self.family.n_parts - 1))

        def reduce(block: GroupBlock, integral: Integral) -> tuple[Array, ...]:
            scores = [(s * block.weights)[:, None] for s in integral.row_scores]
            fixed = block.system.gradient(scores, block.system.columns(ALL))
            root = integral.root_scores.sum(axis=0, keepdims=True)
            return integral.loglike, np.hstack([fixed, root])

        def objective(theta: Array) -> tuple[float, Array]:
            values, gradients = self._each(theta, modes, reduce, points)
            return float(values.sum()), gradients.sum(axis=0)

        return objective

    def _units(self, theta: Array) -> Array:
        """A natural size for a change in each parameter."""
        fixed = theta[: self.pooled.system.size]
        diagonal = self.pooled.at(fixed, Want.EXPECTED)[2].diagonal()
        total = self.system.n_rows if self.weights is None else self.weights.sum()
        units = np.sqrt(total / diagonal)
        mean = self.system.slices[0]
        reach = abs(theta[len(fixed) :]).max()
        units[mean] = np.maximum(np.minimum(units[mean], 1), reach / 10)
        return np.concatenate(
            [units, np.full(len(theta) - len(fixed), units[mean].min())]
        )

    def at(self, theta: Array, want: Want) -> tuple[Array, ...]:
        objective = self._objective(self.points)
        value, gradient = objective(theta)
        if want < Want.OBSERVED:
            return np.array(value), gradient
        information = difference_information(
            objective, theta, gradient, self._units(theta)
        )
        return np.array(value), gradient, information

    def unit_loglikes(self, theta: Array) -> Array:
        return self._each(theta, None, lambda _, found: (found.loglike,), self.points)[
            0
        ]

    def unit_scores(self, theta: Array) -> Callable[[Rows], Array]:
        def reduce(block: GroupBlock, integral: Integral) -> tuple[Array]:
            rows = block.system.row_gradients(
                integral.row_scores, block.system.columns(ALL)
            )
            return (np.hstack([block.group_sums(rows), integral.root_scores]),)

        scores = self._each(theta, None, reduce, self.points)[0].T
        return lambda units: scores[:, units]

    def per_unit(self, values: Array) -> Array:
        by_group = np.empty(self.n_units, values.dtype)
        by_group[self.groups] = values
        if (by_group[self.groups] != values).any():
            raise ValueError(
                "Some of the model's groups span several clusters. In a mixed model, "
                "each cluster must be made of whole groups."
            )
        return by_group

    def root(self, theta: Array) -> Array:
        return lower_triangle(theta[self.system.slices[-1]], self.family.n_parts - 1)

    def intercepts(self, theta: Array, start: Array | None = None) -> Array:
        """Each group's most likely intercept. `start` holds modes, and is updated."""
        (modes,) = self._each(theta, start, lambda _, found: (found.modes,), 1)
        return modes @ self.root(theta).T

    def effects(self, theta: Array) -> GroupEffects:
        modes, cov = self._each(theta, None, lambda _, one: (one.modes, one.cov), 1)
        values, steps = modes @ self.root(theta).T, 1e-6 * self._units(theta)
        slopes = [
            (self.intercepts(theta + shift, modes) - values) / step
            for shift, step in zip(np.diag(steps), steps, strict=True)
        ]
        return GroupEffects(values, cov, np.stack(slopes, axis=2))

    def conditional_predictors(self, theta: Array) -> list[Array]:
        eta = self.system.row_predictors(theta, ALL)
        return [eta[0] + self.intercepts(theta)[self.groups].T, *eta[1:]]

    def take(self, rows: Array) -> Self:
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return replace(super().take(rows), groups=groups)

    def repeated(self, times: Array) -> Self:
        chosen = np.repeat(np.arange(self.n_units), times.astype(int))
        sizes = self.sizes[chosen]
        first = (np.cumsum(self.sizes) - self.sizes)[chosen] - (
            np.cumsum(sizes) - sizes
        )
        rows = self._order[np.repeat(first, sizes) + np.arange(sizes.sum())]
        return replace(self.take(rows), groups=np.repeat(np.arange(len(chosen)), sizes))

    def subsample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Whole groups as far as they go, and at least 50 of them."""
        share = size / self.system.n_rows
        of_groups = min(1, max(share, 50 / self.n_units))
        rows, _ = super().subsample(int(size / of_groups), rng)
        rows = rows[(rng.random(self.n_units) < of_groups)[self.groups[rows]]]
        return rows, np.full(len(rows), share)

    def simulate(self, estimate: Estimate, rng: np.random.Generator) -> Self:
        mean, precision, _ = self.system.row_predictors(estimate.theta, ALL)
        draws = rng.standard_normal((len(mean), self.n_units))
        shifts = (self.root(estimate.theta) @ draws)[:, self.groups]
        return replace(self, data=self.family.draw([mean + shifts, precision], rng))

    def _start(self) -> Array:
        """The pooled fit, and the scatter of one scoring step within each group."""
        fixed = self.pooled.estimate().theta
        steps = []
        for _, block in self._group_blocks:
            eta = block.system.first(2).row_predictors(fixed, ALL)
            _, scores, blocks = self.family.terms(block.data, eta, Want.EXPECTED)
            assert blocks
            curvature = block.group_sums(dense(blocks[0, 0])) + 0.1 * np.eye(block.d)
            steps.append(
                np.linalg.solve(curvature, block.group_sums(scores[0])[..., None])
            )
        shifts = np.concatenate(steps)[:, :, 0]
        cov = 0.6 * shifts.T @ shifts / len(shifts)
        root = np.linalg.cholesky(cov + (0.05 * np.diag(cov.diagonal() + 1e-20)))
        return np.concatenate([fixed, root[np.tril_indices(len(root))]])

    def _fitted_exactly(self, theta: Array, rows: Rows) -> Array:
        return fitted_exactly(
            self.family, self.system.row_predictors(theta, rows), False
        )

    def _escaped(self, points: Array) -> Array:
        return np.array([self._fitted_exactly(points[0], slice(100)).any()])

    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        theta = self._start() if start is None else start
        if not self.root(theta).diagonal().all():
            theta = self._start()
        # Laplace's cheaper surface leads the way to the final one.
        objectives = [self._objective(points) for points in sorted({1, self.points})]
        found = quasi_newton(
            objectives,
            theta,
            self._units,
            self.system.overreach,
            self._escaped,
            maxiter,
        )
        if not found.converged:
            rows = self._fitted_exactly(found.point, ALL)
            if rows.any():
                direction = np.zeros_like(theta)
                direction[self.system.slices[1]] = found.point[self.system.slices[1]]
                raise NoMaximumError(direction, rows, exact=True)
        if not np.isfinite(found.value):
            raise NoMaximumError(None)
        return Estimate(
            found.point,
            found.value,
            found.information,
            found.converged,
            found.iterations,
            self.family,
        )
