"""The profile likelihood of θ, with a free effect for each level of some factors.

The effects α are never written out as dummies. With H = Z' W Z their information and E
theirs with θ, they follow θ by -B = -H⁻¹ E, and θ's own information is I - E' B.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from compreg._families.terms import Predictors, Want
from compreg._fit.groupings import Groupings, elimination_order
from compreg._fit.least_squares import LeastSquares
from compreg._fit.likelihood import Estimate, Likelihood, UnitScores
from compreg._fit.rows import RowLikelihood
from compreg._fit.runaway import NoMaximumError, check_maximum
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, Rows, thread_sum
from compreg._numerics.elimination import BlockCholesky
from compreg._numerics.newton import (
    CONVERGED,
    OUT_OF_STEPS,
    SINGULAR,
    TOLERANCE,
    Maximum,
    solve_definite,
)
from compreg._terms.random import RandomBlock, is_nested

# Factors repeat one another's levels, so H gets this ridge; it slows no search.
_RIDGE = 1e-9
_LEAST_TOLERANCE = 1e-12


class Levels:
    """Solves with H = Z' W Z, for W as predictors × predictors × rows.

    Lists run by grouping, and their arrays have levels × predictors in front.
    """

    def __init__(self, groups: Groupings, weights: Array) -> None:
        cells = groups.gram(weights)
        diagonals = (np.einsum("gaa->ga", v) for (s, t), v in cells.items() if s == t)
        scales = [(_RIDGE * abs(one).mean() + 1e-300) ** -0.5 for one in diagonals]
        scaled = {(s, t): v * (scales[s] * scales[t]) for (s, t), v in cells.items()}
        self._scales, self._factor = scales, BlockCholesky(groups.pattern, scaled)

    def _scaled(self, values: list[Array]) -> list[Array]:
        return [v * scale for v, scale in zip(values, self._scales, strict=True)]

    def solve(self, right: list[Array]) -> list[Array]:
        return self._scaled(self._factor.solve(self._scaled(right)))

    def rank(self) -> int:
        """How many levels are not redundant. A redundant one's pivot is only ridge."""
        logs = self._factor.half_log_determinant()
        are_free = (2 * v > np.log(5 * len(logs) * min(len(v), 1e4)) for v in logs[1:])
        return len(logs[0]) + sum(int(flags.sum()) for flags in are_free)


class Point(NamedTuple):
    """The profile at θ and some `effects`, which would still move by `step`.

    `effect_slopes` is B, as levels × predictors × θ. `gain` is that step's Newton
    decrement.
    """

    theta: Array
    effects: list[Array]
    value: float
    gradient: Array
    information: Array
    levels: Levels
    step: list[Array]
    effect_slopes: list[Array]
    gain: float

    def moved(
        self, step: Array, moves: list[Array], length: float
    ) -> tuple[Array, list[Array]]:
        """θ and the effects, after `length` times a step in each."""
        pairs = zip(self.effects, moves, strict=True)
        return self.theta + length * step, [a + length * b for a, b in pairs]


class Within(NamedTuple):
    """The mean's design less its levels' `means`, and the `rank` of those levels.

    `matrix` is rows × columns. `means` runs by grouping, as levels × 1 × columns.
    """

    matrix: Array
    means: list[Array]
    rank: int


@dataclass(frozen=True)
class AbsorbedLikelihood(Likelihood):
    """The mean also has the effects of these `factors`, and so no intercept."""

    factors: tuple[RandomBlock, ...] = field(kw_only=True)

    @property
    def grouped_blocks(self) -> tuple[RandomBlock, ...]:
        return self.factors

    def _groupings(self, width: int) -> Groupings:
        """The factors, with an effect for each of `width` predictors."""
        blocks = [
            replace(b, design=replace(b.design, width=width)) for b in self.factors
        ]
        return Groupings(blocks, [width], self.order, np.zeros(self.n_units, np.intp))

    @cached_property
    def order(self) -> tuple[list[str], int]:
        codes = {block.grouping: block.codes for block in self.factors}
        return elimination_order(codes, dict.fromkeys(codes, 1))

    @cached_property
    def groups(self) -> Groupings:
        return self._groupings(self.system.equations[0].width)

    @cached_property
    def within(self) -> Within:
        mean = self.system.equations[0]
        groups = self.groups if mean.width == 1 else self._groupings(1)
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
        return Within(left[0].T, total, levels.rank())

    @cached_property
    def _rows(self) -> RowLikelihood:
        """On the design within levels, which keeps the digits of raw years."""
        mean, *others = self.system.equations
        mean = replace(mean, matrix=self.within.matrix)
        system = System([mean, *others], self.n_units)
        return RowLikelihood(self.family, self.data, system, self.weights, self.penalty)

    def given(self, effects: list[Array]) -> RowLikelihood:
        """The rows' likelihood with these effects as an offset."""
        mean, *others = self._rows.system.equations
        shift = self.groups.shift(effects)[:, None]
        mean = mean.with_offset(shift if mean.offset is None else shift + mean.offset)
        return replace(self._rows, system=System([mean, *others], self.n_units))

    def _point(
        self, theta: Array, effects: list[Array], want: Want, least: float = -np.inf
    ) -> Point | None:
        """The profile's terms at these effects; None if its value is below `least`.

        It raises LinAlgError unless H is positive definite.
        """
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
            totals = self.penalized(theta[None], thread_sum(block, rows.blocks))
        value, gradient, information = (v[0] for v in totals)
        if not (value >= least and np.isfinite(information).all()):
            return None
        levels = Levels(self.groups, weights[:, : widths[0]])
        sums = [self.groups.collect(scores[:, None])]
        by_equation = system.by_equation(weights.swapaxes(0, 1))
        for of_equation, columns in zip(by_equation, system.columns(ALL), strict=True):
            sums += [self.groups.collect(one[:, None] * columns) for one in of_equation]
        right = [np.dstack(each) for each in zip(*sums, strict=True)]
        solved = levels.solve(right)
        pairs = zip(right, solved, strict=True)
        inner = np.sum([np.tensordot(a, b, ((0, 1), (0, 1))) for a, b in pairs], axis=0)
        profile = gradient - inner[1:, 0], information - inner[1:, 1:]
        step, slopes = [v[:, :, 0] for v in solved], [v[:, :, 1:] for v in solved]
        return Point(theta, effects, value, *profile, levels, step, slopes, inner[0, 0])

    def _climb(
        self,
        theta: Array,
        effects: list[Array],
        maxiter: int,
        tolerance: float,
        is_free: bool,
    ) -> tuple[Point, Maximum]:
        """Newton's method on the effects, and on θ too if it `is_free`."""
        point, step, is_concave = self._direction(theta, effects, -np.inf, is_free)
        if point is None:
            raise NoMaximumError(None)
        # Toward an infinite precision, the curvature is lost in rounding sooner.
        least_gain = 1e-9 if self.family.allows_infinite_precision else _LEAST_TOLERANCE
        limit, status = self.system.equations[0].max_step, OUT_OF_STEPS
        for steps in range(maxiter + 1):
            pairs = zip(point.step, point.effect_slopes, strict=True)
            moves = [move - slopes @ step for move, slopes in pairs]
            if point.gain + point.gradient @ step < max(tolerance, least_gain):
                theta, effects = point.moved(step, moves, 1)
                point = point._replace(theta=theta, effects=effects)
                status = CONVERGED if is_concave else SINGULAR
                break
            if steps == maxiter:
                break
            # At first, a level that is far from its maximum is held back alone. That
            # may not lead uphill, as Newton's own direction does.
            held = [v.clip(-limit / 2, limit / 2) for v in moves] if steps < 8 else None
            found = held and self._search(point, step, held, is_free)
            if not (found := found or self._search(point, step, moves, is_free)):
                break
            point, step, is_concave = found
        outcome = point.theta, point.value, point.information, step, steps, status
        return point, Maximum(*(np.array([v]) for v in outcome))

    def _search(
        self, point: Point, step: Array, moves: list[Array], is_free: bool
    ) -> tuple[Point, Array, bool] | None:
        """Halve a step until the value does not fall; None if it always does."""
        limit = self.system.equations[0].max_step
        least = point.value - 1e-12 * abs(point.value)
        ratio = self._rows.system.step_ratio(step[None])[0]
        length = 1 / max(1, ratio, *(abs(v).max() / limit for v in moves))
        while length > 1e-9:
            trial = point.moved(step, moves, length)
            better, next_step, is_concave = self._direction(*trial, least, is_free)
            if better is not None:
                return better, next_step, is_concave
            length /= 2
        return None

    def _direction(
        self, theta: Array, effects: list[Array], least: float, is_free: bool
    ) -> tuple[Point | None, Array, bool]:
        """The profile, Newton's step in θ, and whether the likelihood is concave.

        Where it is not, the step is by the expected information.
        """
        for want in (Want.OBSERVED, Want.EXPECTED):
            try:
                point = self._point(theta, effects, want, least)
            except np.linalg.LinAlgError:
                continue
            if point is None:
                break
            as_batch = point.information[None], point.gradient[None]
            (step,), (is_definite,) = solve_definite(*as_batch)
            if not is_free or is_definite or want == Want.EXPECTED:
                step = np.where(is_free and is_definite, step, 0)
                return point, step, want == Want.OBSERVED
        return None, 0 * theta, False

    @cached_property
    def _last(self) -> list[Point]:
        """The latest maximum over the effects, from which the next one starts."""
        return []

    def _flat_start(self) -> tuple[Array, list[Array]]:
        """θ and the effects that give the intercept-only model's start."""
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
        """`profile`, with the expected information."""
        return self._point(theta, self.profile(theta).effects, Want.EXPECTED)

    def absorbed_leverage(self, clusters: Sequence[Array] = ()) -> Array:
        leverage, levels = np.zeros(1), 0
        for codes in (block.codes for block in self.factors):
            if not any(is_nested(codes, cluster) for cluster in clusters):
                leverage = leverage + 1 / np.bincount(codes, self.weights)[codes]
                levels += codes.max() + 1
        independent = min(1, self.within.rank / max(levels, 1))
        return leverage.clip(0, 1) * independent * (self.family.n_parts - 1)

    def at(self, theta: Array, want: Want) -> tuple[Array, ...]:
        point = self.expected(theta) if want == Want.EXPECTED else self.profile(theta)
        return np.array(point.value), point.gradient, point.information

    def as_rows(self, theta: Array) -> RowLikelihood:
        return self.given(self.profile(theta).effects)

    def effect_slopes(self, theta: Array, rows: Rows) -> Array:
        each = zip(self.profile(theta).effect_slopes, self.groups.sums, strict=True)
        first, *others = (slopes[sums.codes[rows]] for slopes, sums in each)
        return -sum(others, first).transpose(1, 2, 0)

    def unit_loglikes(self, theta: Array) -> Array:
        return self.as_rows(theta).unit_loglikes(theta)

    def unit_scores(self, theta: Array) -> UnitScores:
        given = self.as_rows(theta)

        def scores(rows: Rows) -> Array:
            by_eta = given.row_terms(theta, rows, Want.SCORE).scores
            direct = given.system.row_gradients(by_eta, given.system.columns(rows))
            slopes = self.effect_slopes(theta, rows)
            return direct + np.einsum("an,akn->kn", by_eta[0], slopes)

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
        return self._conclude(self.given(point.effects), found)

    def _conclude(self, rows: RowLikelihood, found: Maximum) -> Estimate:
        check_maximum(self.family, rows.system, found)
        return self.concluded(found)

    def null(self) -> Likelihood:
        return RowLikelihood(self.family, self.data, self.system, self.weights).null()

    def take(self, rows: Array) -> Self:
        factors = tuple(block.take(rows) for block in self.factors)
        return replace(super().take(rows), factors=factors)


class AbsorbedLeastSquares(AbsorbedLikelihood):
    """The effects do not depend on the errors' covariance, which is found last."""

    def _conclude(self, rows: RowLikelihood, found: Maximum) -> Estimate:
        given = LeastSquares(self.family, self.data, rows.system, self.weights)
        return replace(given.estimate(), theta=found.point[0])

    def solved(self) -> Self:
        return replace(self, family=self.estimate().family)

    def null(self) -> Likelihood:
        return LeastSquares(self.family, self.data, self.system, self.weights).null()
