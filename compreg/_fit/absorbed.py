"""The profile likelihood of θ, with a free effect for each level of some factors.

The effects α are never written out as dummies. With H = Z' W Z their information and E
theirs with θ, they follow θ by -B = -H⁻¹ E, and θ's own information is I - E' B.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from compreg._families.base import Predictors, Want
from compreg._fit.groupings import Groupings, elimination_order
from compreg._fit.least_squares import LeastSquares
from compreg._fit.likelihood import Estimate, Likelihood, UnitScores
from compreg._fit.rows import RowLikelihood
from compreg._fit.runaway import NoMaximumError, check_maximum
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import thread_sum
from compreg._numerics.elimination import BlockCholesky
from compreg._numerics.newton import (
    CONVERGED,
    OUT_OF_STEPS,
    SINGULAR,
    TOLERANCE,
    Maximum,
    solve_definite,
)
from compreg._terms.dense import ALL, Rows
from compreg._terms.random import RandomBlock, is_nested

# Factors repeat one another's levels, so H gets this ridge; it slows no search.
_RIDGE = 1e-9
_LEAST_TOLERANCE = 1e-12


class Levels:
    """Solves with H, for W as predictors × predictors × rows.

    Lists run by grouping, and have levels × predictors in front.
    """

    def __init__(self, groups: Groupings, weights: Array) -> None:
        cells = groups.gram(weights)
        usual = (
            abs(np.einsum("gaa->ga", cells[t, t])).mean()
            for t in range(len(groups.names))
        )
        self._scales = [(_RIDGE * one + 1e-300) ** -0.5 for one in usual]
        scaled = {
            (s, t): v * (self._scales[s] * self._scales[t])
            for (s, t), v in cells.items()
        }
        self._factor = BlockCholesky(groups.pattern, scaled)

    def solve(self, right: list[Array]) -> list[Array]:
        scaled = [v * scale for v, scale in zip(right, self._scales, strict=True)]
        return [
            v * scale
            for v, scale in zip(self._factor.solve(scaled), self._scales, strict=True)
        ]

    def rank(self) -> int:
        """How many levels are not redundant; such a one's pivot is only the ridges."""
        logs = self._factor.half_log_determinant()
        are_free = (2 * v > np.log(5 * len(logs) * min(len(v), 1e4)) for v in logs[1:])
        return len(logs[0]) + sum(int(own.sum()) for own in are_free)


class Point(NamedTuple):
    """The profile at θ and some `effects`, which would still move by `step`.

    `drift` is B, as levels × predictors × θ, and `gain` the decrement of that step.
    """

    theta: Array
    effects: list[Array]
    value: float
    gradient: Array
    information: Array
    levels: Levels
    step: list[Array]
    drift: list[Array]
    gain: float


@dataclass(frozen=True)
class AbsorbedLikelihood(Likelihood):
    """The mean also has the effects of these `factors`, and so no intercept."""

    factors: tuple[RandomBlock, ...] = field(kw_only=True)

    def _groupings(self, factors: tuple[RandomBlock, ...], width: int) -> Groupings:
        return Groupings(
            factors, [width], self.order, np.zeros(1, np.intp).repeat(self.n_units)
        )

    @cached_property
    def order(self) -> tuple[list[str], int]:
        codes = {block.grouping: block.codes for block in self.factors}
        return elimination_order(codes, dict.fromkeys(codes, 1))

    @cached_property
    def groups(self) -> Groupings:
        return self._groupings(self.factors, self.system.equations[0].width)

    @cached_property
    def within(self) -> tuple[Array, list[Array], int]:
        """The mean's design less its levels' means; those means; the levels' rank."""
        mean, groups = self.system.equations[0], self.groups
        if mean.width > 1:
            single = (
                replace(b, design=replace(b.design, width=1)) for b in self.factors
            )
            groups = self._groupings(tuple(single), 1)
        levels = Levels(groups, np.ones((1, 1, self.n_units)))
        left = (mean.matrix - (centre := mean.matrix.mean(axis=0))).T[None]
        total = [np.zeros((*v.shape, len(centre))) for v in groups.zeros()]
        total[0] += centre
        for _ in range(2):
            size = np.einsum("apn,apn->p", left, left)
            means = levels.solve(groups.collect(left))
            left = left - groups.shift(means)
            total = [a + b for a, b in zip(total, means, strict=True)]
            # Only a column that has all but vanished needs the ridge's trace taken out.
            kept = left[0] @ left[0].T / np.sqrt(np.outer(size, size))
            if np.linalg.eigvalsh(kept)[0] > 1e-6:
                break
        return left[0].T, total, levels.rank()

    @cached_property
    def _rows(self) -> RowLikelihood:
        """On the design within levels, which keeps the digits of raw years."""
        mean, *others = self.system.equations
        system = System([replace(mean, matrix=self.within[0]), *others], self.n_units)
        return RowLikelihood(self.family, self.data, system, self.weights, self.penalty)

    def given(self, effects: list[Array]) -> RowLikelihood:
        """The rows' likelihood with these effects as an offset."""
        mean, *others = self._rows.system.equations
        shift = self.groups.shift(effects)[:, None]
        mean = replace(
            mean, offset=shift if mean.offset is None else shift + mean.offset
        )
        # The columns stay as they were, and need not be worked out again.
        vars(mean)["_kept"] = self._rows.system.equations[0]._kept
        return replace(self._rows, system=System([mean, *others], self.n_units))

    def _point(
        self, theta: Array, effects: list[Array], want: Want, least: float = -np.inf
    ) -> Point | None:
        """None if the value is below `least`; LinAlgError unless H is definite."""
        rows, n = self.given(effects), self.n_units
        system, widths = rows.system, [e.width for e in rows.system.equations]
        scores = np.empty((widths[0], n))
        weights = np.empty((widths[0], sum(widths), n))

        def block(at: slice) -> tuple[Array, ...]:
            terms, *sums = rows.block_sums(theta[None], ALL, at, want)
            scores[:, at] = terms.scores[0][:, 0]
            weights[..., at] = terms.matrix([0])[:, :, 0]
            return tuple(sums)

        with np.errstate(all="ignore"):
            value, gradient, information = (
                v[0]
                for v in self.penalized(theta[None], thread_sum(block, rows.blocks))
            )
        if not (value >= least and np.isfinite(information).all()):
            return None
        levels = Levels(self.groups, weights[:, : widths[0]])
        sums = [self.groups.collect(scores[:, None])]
        by_equation = system.by_equation(weights.swapaxes(0, 1))
        for own, columns in zip(by_equation, system.columns(ALL), strict=True):
            sums += [self.groups.collect(one[:, None] * columns) for one in own]
        right = [np.dstack(each) for each in zip(*sums, strict=True)]
        solved = levels.solve(right)
        inner = sum(
            np.tensordot(a, b, ((0, 1), (0, 1)))
            for a, b in zip(right, solved, strict=True)
        )
        profile = gradient - inner[1:, 0], information - inner[1:, 1:]  # type: ignore[index]
        step, drift = [v[:, :, 0] for v in solved], [v[:, :, 1:] for v in solved]
        return Point(theta, effects, value, *profile, levels, step, drift, inner[0, 0])  # type: ignore[index]

    def _climb(
        self,
        theta: Array,
        effects: list[Array],
        maxiter: int,
        tolerance: float,
        is_free: bool,
    ) -> tuple[Point, Maximum]:
        """Newton's method on the effects, and on θ too if it `is_free`."""
        point: Any = None
        least, length, status, steps = -np.inf, 1.0, OUT_OF_STEPS, -1
        # Toward an infinite precision, the curvature is lost in rounding sooner.
        least_gain = 1e-9 if self.family.takes_counts else _LEAST_TOLERANCE
        step, moves = 0 * theta, [0 * v for v in effects]
        while steps < maxiter and length > 1e-9:
            trial = (
                theta + length * step,
                [a + length * b for a, b in zip(effects, moves, strict=True)],
            )
            found, is_concave = self._direction(trial, least, is_free)
            if found is None:
                if point is None:
                    raise NoMaximumError(None)
                length /= 2
                continue
            (point, step), steps = found, steps + 1
            theta, effects, least = *trial, point.value - 1e-12 * abs(point.value)
            moves = [u - b @ step for u, b in zip(point.step, point.drift, strict=True)]
            if point.gain + point.gradient @ step < max(tolerance, least_gain):
                status = CONVERGED if is_concave else SINGULAR
                point = point._replace(
                    theta=theta + step,
                    effects=[a + b for a, b in zip(effects, moves, strict=True)],
                )
                break
            limit = self.system.equations[0].max_step
            # A level far from its maximum is held back alone, while the search is
            # young.
            moves = (
                [v.clip(-limit / 2, limit / 2) for v in moves] if steps < 8 else moves
            )
            ratio = max(
                self._rows.system.step_ratio(step[None])[0],
                *(abs(v).max() / limit for v in moves),
            )
            length = 1 / max(1, ratio)
        outcome = point.theta, point.value, point.information, step, steps, status
        return point, Maximum(*(np.array([v]) for v in outcome))

    def _direction(
        self, trial: Any, least: float, is_free: bool
    ) -> tuple[tuple[Point, Array] | None, bool]:
        """The profile and the step in θ; by the stand-in, where it is not concave."""
        for want in (Want.OBSERVED, Want.EXPECTED):
            try:
                point = self._point(*trial, want, least)  # type: ignore[call-arg]
            except np.linalg.LinAlgError:
                continue
            if point is None:
                break
            step, is_definite = solve_definite(
                point.information[None], point.gradient[None]
            )
            if not is_free or is_definite[0] or want == Want.EXPECTED:
                return (
                    point,
                    np.where(is_free & is_definite, step[0], 0),
                ), want == Want.OBSERVED
        return None, False

    @cached_property
    def _last(self) -> list[Point]:
        """The latest maximum over the effects, from which the next one starts."""
        return []

    def _flat_start(self) -> tuple[Array, list[Array]]:
        flat, effects = self.null().start(), self.groups.zeros()
        widths = [equation.width for equation in self.system.equations]
        constants = np.split(flat, np.cumsum(widths)[:-1])
        effects[0] += constants[0]
        each = zip(constants[1:], self.system.equations[1:], strict=True)
        others = (np.outer(c, e.matrix.mean(axis=0) @ e.basis).ravel() for c, e in each)
        return np.concatenate([np.zeros(self.system.slices[0].stop), *others]), effects

    def profile(self, theta: Array) -> Point:
        """The maximum over the effects, at this θ."""
        last = self._last[:]
        if last and np.array_equal(last[0].theta, theta):
            return last[0]
        effects = last[0].effects if last else self._flat_start()[1]
        point, _ = self._climb(theta, effects, 100, 0, is_free=False)
        self._last[:] = [point]
        return point

    def expected(self, theta: Array) -> Any:
        """The same, with the expected information."""
        return self._point(theta, self.profile(theta).effects, Want.EXPECTED)

    def absorbed_leverage(self, clusters: Sequence[Array] = ()) -> Array:
        across = [
            b for b in self.factors if not any(is_nested(b.codes, c) for c in clusters)
        ]
        total = sum(
            (1 / np.bincount(b.codes, self.weights)[b.codes] for b in across),
            np.zeros(1),
        )
        levels = sum(b.codes.max() + 1 for b in across)
        return (
            total.clip(0, 1)
            * min(1, self.within[2] / max(levels, 1))
            * (self.family.n_parts - 1)
        )

    def at(self, theta: Array, want: Want) -> tuple[Array, ...]:
        point = self.expected(theta) if want == Want.EXPECTED else self.profile(theta)
        return np.array(point.value), point.gradient, point.information

    def as_rows(self, theta: Array) -> RowLikelihood:
        return self.given(self.profile(theta).effects)

    def drift(self, theta: Array, rows: Rows) -> Array:
        each = zip(self.profile(theta).drift, self.groups.sums, strict=True)
        return -sum(b[one.codes[rows]] for b, one in each).transpose(1, 2, 0)  # type: ignore[union-attr]

    def unit_loglikes(self, theta: Array) -> Array:
        return self.as_rows(theta).unit_loglikes(theta)

    def unit_scores(self, theta: Array) -> UnitScores:
        own = self.as_rows(theta)

        def scores(rows: Rows) -> Array:
            by_eta = own.row_terms(theta, rows, Want.SCORE).scores
            direct = own.system.row_gradients(by_eta, own.system.columns(rows))
            return direct + np.einsum("an,akn->kn", by_eta[0], self.drift(theta, rows))

        return scores

    def conditional_predictors(self, theta: Array) -> Predictors:
        return self.as_rows(theta).conditional_predictors(theta)

    def start(self) -> Array:
        return self._flat_start()[0]

    def rough_errors(self, theta: Array) -> Array:
        return self.as_rows(theta).rough_errors(theta)

    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        theta, effects = self._flat_start()
        if start is not None:
            # From the flat start's precision, the effects are found far more surely.
            mean = self.system.slices[0]
            theta[mean] = start[mean]
        point, found = self._climb(theta, effects, maxiter, tolerance, True)
        self._last[:] = [point]
        rows = self.given(point.effects)
        if self.family.is_least_squares:
            return self._with_covariance(rows, point)
        check_maximum(self.family, rows.system, found)
        outcome = bool(found.status[0] == CONVERGED), int(found.iterations[0])
        return self.unpenalized(
            Estimate(point.theta, point.value, point.information, *outcome, self.family)
        )

    def _with_covariance(self, rows: RowLikelihood, point: Point) -> Estimate:
        """Least squares: the effects do not depend on the errors' covariance."""
        given = LeastSquares(rows.family, rows.data, rows.system, rows.weights)
        solution = given.estimate()
        return replace(solution, theta=point.theta)

    def solved(self) -> "AbsorbedLikelihood":
        """For least squares, the same with the errors' covariance at its estimate."""
        return replace(self, family=self.estimate().family)

    def null(self) -> Likelihood:
        kind = LeastSquares if self.family.is_least_squares else RowLikelihood
        return kind(self.family, self.data, self.system.intercepts_only(), self.weights)

    def take(self, rows: Array) -> Any:
        return replace(
            super().take(rows), factors=tuple(b.take(rows) for b in self.factors)
        )
