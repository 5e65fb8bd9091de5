"""What every objective offers: a log-likelihood, summed over independent units."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from compreg._families.base import Family
from compreg._families.terms import Predictors, Want
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, Rows, row_blocks, thread_map
from compreg._numerics.newton import CONVERGED, TOLERANCE, Maximum
from compreg._terms.random import RandomBlock

# Some units in; their unweighted scores out, as θ × units.
UnitScores = Callable[[Rows], Array]


@dataclass(frozen=True)
class Estimate:
    """Where a search ended. `family` carries whatever was estimated outside θ."""

    theta: Array
    llf: float
    information: Array
    converged: bool
    iterations: int
    family: Family


@dataclass(frozen=True)
class Likelihood(ABC):
    """A family's log-likelihood for encoded `data`, parts × rows, and row `weights`.

    The units are the rows themselves, or whole groups of them. The smooths' `penalty`
    is a root R, θ × anything; |R' θ|² / 2 is taken from every value but an estimate's.
    """

    family: Family
    data: Array
    system: System
    weights: Array | None = None
    penalty: Array | None = None
    # Where its rows stood, if they have been taken from others.
    origin: Array | None = None

    units_are_rows = True

    @property
    def n_units(self) -> int:
        return self.system.n_rows

    @property
    def unit_weights(self) -> Array | None:
        return self.weights if self.units_are_rows else None

    @abstractmethod
    def at(self, theta: Array, want: Want) -> tuple[Array, ...]:
        """The value, then the gradient and the θ × θ information as far as wanted."""

    def value(self, theta: Array) -> float:
        return float(self.at(theta, Want.VALUE)[0])

    @abstractmethod
    def unit_loglikes(self, theta: Array) -> Array:
        """Each unit's log-likelihood, unweighted."""

    @abstractmethod
    def unit_scores(self, theta: Array) -> UnitScores:
        """A function that gives any units' unweighted scores, as θ × units."""

    @abstractmethod
    def start(self) -> Array:
        """A θ from which to search."""

    @abstractmethod
    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        """The maximum. Raises `NoEstimateError` where there is none."""

    @abstractmethod
    def rough_errors(self, theta: Array) -> Array:
        """Roughly each parameter's standard error, were the others known."""

    def penalized(self, theta: Array, found: Sequence[Any]) -> tuple[Any, ...]:
        """Take the penalty from a value, and from any gradient and information."""
        if self.penalty is None:
            return tuple(found)
        root, size = self.penalty, theta @ self.penalty
        changes = -(size * size).sum(axis=-1) / 2, -size @ root.T, root @ root.T
        return tuple(a + b for a, b in zip(found, changes, strict=False))

    def unpenalized(self, estimate: Estimate) -> Estimate:
        """An estimate whose `llf` has the penalty added back."""
        (penalty,) = self.penalized(estimate.theta, [0.0])
        return replace(estimate, llf=estimate.llf - penalty)

    def concluded(self, found: Maximum) -> Estimate:
        """The estimate at which Newton's method ended."""
        top = found.point[0], float(found.value[0]), found.information[0]
        outcome = bool(found.status[0] == CONVERGED), int(found.iterations[0])
        return self.unpenalized(Estimate(*top, *outcome, self.family))

    def solved(self) -> Self:
        """The likelihood with whatever its family holds outside θ at its estimate."""
        return self

    @property
    def pooled(self) -> "Likelihood":
        """The likelihood without any random effects."""
        return self

    @property
    def grouped_blocks(self) -> tuple[RandomBlock, ...]:
        """The blocks that have effects by level: random ones, or absorbed factors."""
        return ()

    def null(self) -> "Likelihood":
        """The likelihood with just an intercept in each equation."""
        return replace(self, system=self.system.intercepts_only(), penalty=None)

    def null_value(self, estimate: Estimate) -> float:
        """The maximum of `null`, given this one's `estimate`; NaN if not found."""
        null = self.null().estimate()
        return null.llf if null.converged else np.nan

    def as_rows(self, theta: Array) -> "Likelihood":
        """The likelihood with any absorbed effects held where θ puts them."""
        return self

    def effect_slopes(self, theta: Array, rows: Rows) -> Array | None:
        """How absorbed effects move the mean with θ, as predictors × θ × rows."""
        return None

    def absorbed_leverage(self, clusters: Sequence[Array] = ()) -> Array:
        """Roughly each row's leverage from absorbed levels that cross `clusters`."""
        return np.zeros(1)

    def per_unit(self, values: Array) -> Array:
        """Each unit's value, from values by row that are constant within units."""
        return values

    def conditional_predictors(self, theta: Array) -> Predictors:
        """Every row's predictors, given whatever its groups add to them."""
        return self.system.row_predictors(theta, ALL)

    def take(self, rows: Array) -> Self:
        """The likelihood of the rows at these positions."""
        weights = None if self.weights is None else self.weights[rows]
        data, system = self.data[:, rows], self.system.take(rows)
        origin = rows if self.origin is None else self.origin[rows]
        return replace(self, data=data, system=system, weights=weights, origin=origin)

    def repeated(self, times: Array) -> Self:
        """The likelihood with each unit counted so many `times`, which may be 0."""
        rows = np.flatnonzero(times)
        weights = times * (1.0 if self.weights is None else self.weights)
        return replace(self.take(rows), weights=weights[rows])

    def subsample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """About `size` rows, favouring those of high leverage, and their chances."""
        designs = [e for e in self.system.equations if len(e.matrix) > 1]
        n, seed = self.system.n_rows, int(rng.integers(2**63))

        def block(rows: slice) -> tuple[Array, Array]:
            importance = np.ones(rows.stop - rows.start)
            for equation in designs:
                importance += equation.leverage(rows) / len(equation.basis)
            chance = np.minimum(importance * (size / n / (1 + len(designs))), 1)
            drawn = np.random.default_rng([seed, rows.start]).random(len(chance))
            chosen = np.flatnonzero(drawn < chance)
            return rows.start + chosen, chance[chosen]

        rows, chances = zip(*thread_map(block, row_blocks(n, 2)), strict=True)
        return np.concatenate(rows), np.concatenate(chances)

    def simulate(self, estimate: Estimate, rng: np.random.Generator) -> Self:
        """The likelihood of a response drawn from the fit."""
        eta = self.conditional_predictors(estimate.theta)
        return replace(self, data=estimate.family.like(self.data).draw(eta, rng))
