"""A fitted model on some rows: whatever follows from its predictors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from compreg._families.base import Family, Predictors
from compreg._likelihood.equations import System
from compreg._likelihood.mixed import GroupEffects
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows, thread_map

# Blocks for draws have their own size, so that a seed always gives the same values.
_DRAWN_AT_ONCE = 16_384


@dataclass(frozen=True)
class Fitted:
    """A family on a system's rows, at θ with covariance `cov`."""

    family: Family
    system: System
    theta: Array
    cov: Array

    def eta(self, rows: slice) -> Predictors:
        return self.system.row_predictors(self.theta, rows)

    def predictor_cov(self, rows: slice, slots: tuple[int, ...]) -> Array:
        return self.system.predictor_cov(self.cov, rows, slots)

    def mean_predictor_cov(self, rows: slice) -> Array:
        return self.predictor_cov(rows, self.family.mean_slots)

    @property
    def width(self) -> int:
        """About how many intermediate values a row takes."""
        return self.family.n_parts * self.family.cost

    def rows(
        self, function: Callable[[Predictors, slice], Array], width: int = 1
    ) -> Array:
        """Join `function(eta, rows)` over blocks; rows are on the last axis."""

        def block(rows: slice) -> Array:
            with np.errstate(all="ignore"):
                return function(self.eta(rows), rows)

        return fill_rows(block, self.system.n_rows, self.width * width, axis=-1)

    def each(self, function: Callable[[Predictors], Array], width: int = 1) -> Array:
        return self.rows(lambda eta, _: function(eta), width)

    def predictor(self, equation: int) -> Array:
        return self.each(lambda eta: eta[equation])

    def predictor_and_se(self, equation: int) -> Array:
        def block(eta: Predictors, rows: slice) -> Array:
            variance = np.einsum("aan->an", self.predictor_cov(rows, (equation,)))
            return np.concatenate(np.broadcast_arrays(eta[equation], np.sqrt(variance)))

        return self.rows(block, self.family.n_parts // 2)

    def quantile(self, q: float, count: int) -> Array:
        def block(rows: slice) -> Array:
            with np.errstate(all="ignore"):
                return self.family.quantile(self.eta(rows), q, count)

        # A single law's quantiles come from a table, which pays best over many rows.
        family = self.family
        width = max(family.components * family.cost, family.n_parts / 4) / 4
        return fill_rows(block, self.system.n_rows, width, axis=-1)

    def mean_and_se(self) -> Array:
        """The mean shares, and below them their delta-method standard errors."""

        def block(eta: Predictors, rows: slice) -> Array:
            mean, variance = self.family.mean_variance(
                eta, self.mean_predictor_cov(rows)
            )
            return np.concatenate(
                [
                    mean,
                    np.sqrt(
                        np.where(
                            abs(variance) < 1e-16 * mean**4, abs(variance), variance
                        )
                    ),
                ]
            )

        return self.rows(block, self.family.n_parts // 2)

    def draw(self, rng: np.random.Generator) -> Array:
        """Shares drawn for each row. Rounding never puts a density's draw on 0 or 1."""
        n, seed = self.system.n_rows, int(rng.integers(2**63))

        def block(start: int) -> Array:
            eta = self.eta(slice(start, min(n, start + _DRAWN_AT_ONCE)))
            with np.errstate(all="ignore"):
                logs = self.family.draw(eta, np.random.default_rng([seed, start]))
            inside = np.clip(
                np.exp(logs), np.finfo(float).tiny, 1 - np.finfo(float).epsneg
            )
            if not self.family.has_point_masses:
                return inside
            present = np.isfinite(logs)
            return np.where(present & (present.sum(axis=0) > 1), inside, present)

        return np.hstack(list(thread_map(block, range(0, n, _DRAWN_AT_ONCE))))


@dataclass(frozen=True)
class FittedInGroups(Fitted):
    """Rows of known groups, whose intercepts are estimated, and so uncertain too."""

    effects: GroupEffects
    groups: Array

    def eta(self, rows: slice) -> Predictors:
        mean, *rest = super().eta(rows)
        return [mean + self.effects.values[self.groups[rows]].T, *rest]

    def predictor_cov(self, rows: slice, slots: tuple[int, ...]) -> Array:
        if slots != (0,):
            return super().predictor_cov(rows, slots)
        groups, equation = self.groups[rows], self.system.equations[0]
        slopes = self.effects.slopes[groups]
        columns = equation.columns(rows).T
        for j in range(equation.width):
            slopes[:, j, j * len(equation.basis) : (j + 1) * len(equation.basis)] += (
                columns
            )
        cov = slopes @ self.cov @ slopes.mT + self.effects.cov[groups]
        return cov.transpose(1, 2, 0)
