"""The likelihood of grouped rows, with their random effects integrated out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from compreg._families.base import Predictors, Want
from compreg._fit.effects import Effects
from compreg._fit.groupings import Groupings, elimination_order, independent_units
from compreg._fit.laplace import Integral, Integrand, Mode
from compreg._fit.likelihood import Estimate, Likelihood, UnitScores
from compreg._fit.rows import RowLikelihood
from compreg._fit.runaway import NoEstimateError, NoMaximumError, fitted_exactly
from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks, thread_map
from compreg._numerics.newton import TOLERANCE
from compreg._numerics.search import (
    Peak,
    Smooth,
    difference_information,
    find_peak,
    peak_value,
)
from compreg._terms.dense import ALL, Rows
from compreg._terms.random import RandomBlock

# A standard deviation of log-odds past this is on its way to infinity.
_WIDEST = 25.0


@dataclass(frozen=True)
class IntegratedLikelihood(Likelihood):
    """θ ends with each of the `random` blocks' own. `points` is 1 for Laplace."""

    random: tuple[RandomBlock, ...] = field(kw_only=True)
    points: int = field(kw_only=True)

    units_are_rows = False

    @cached_property
    def units(self) -> Array:
        """Each row's unit: its group, or for several groupings all that they link."""
        return independent_units(self._codes, *self._order)

    @cached_property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @cached_property
    def pooled(self) -> RowLikelihood:
        """The likelihood without the random effects."""
        penalty = None if self.penalty is None else self.penalty[: self.system.size]
        return RowLikelihood(self.family, self.data, self.system, self.weights, penalty)

    def split(self, theta: Array) -> list[Array]:
        """Each random block's part of θ."""
        edges = accumulate([self.system.size, *(block.size for block in self.random)])
        return [theta[start:stop] for start, stop in pairwise(edges)]

    @cached_property
    def _order(self) -> tuple[list[str], int]:
        effects = Counter(b.grouping for b in self.random for _ in range(b.q))
        return elimination_order(self._codes, effects)

    @property
    def _codes(self) -> dict[str, Array]:
        return {block.grouping: block.codes for block in self.random}

    def _integrand(self, rows: Rows) -> Integrand:
        own = self if isinstance(rows, slice) else self.take(rows)
        widths = [equation.width for equation in self.system.equations]
        groups = Groupings(own.random, widths, self._order, self.units[rows])
        return Integrand(self.family, own.data, own.system, own.weights, groups)

    @cached_property
    def whole(self) -> Integrand:
        return self._integrand(ALL)

    @cached_property
    def _chunks(self) -> list[Integrand]:
        """Whole units, about as many rows at a time as the cache holds."""
        blocks = row_blocks(
            self.system.n_rows, 2 * self.family.n_parts * self.family.cost
        )
        ends = np.concatenate([[0], np.cumsum(np.bincount(self.units))])
        cuts = np.unique(ends[np.searchsorted(ends, [rows.stop for rows in blocks])])
        if len(cuts) == 1:
            return [self.whole]
        order = np.argsort(self.units, kind="stable")
        return [self._integrand(order[a:b]) for a, b in pairwise([0, *cuts])]

    def _each(
        self, points: int, reduce: Callable[[Integrand, Integral], Array]
    ) -> Callable[[Array], Array]:
        """θ ↦ what `reduce` keeps of each chunk, joined; NaN where a mode is lost.

        Each call starts from the modes of the last.
        """
        starts: list[Mode | None] = [None] * len(self._chunks)

        def joined(theta: Array) -> Array:
            roots = self._chunks[0].groups.roots(self.split(theta))

            def one(i: int) -> Array:
                chunk = self._chunks[i]
                if (mode := chunk.mode(theta, roots, starts[i])) is None:
                    return np.full((chunk.groups.n_units, 1 + len(theta)), np.nan)
                starts[i] = mode
                return reduce(chunk, chunk.integrate(mode, roots, points))

            with np.errstate(all="ignore"):
                return np.concatenate(list(thread_map(one, range(len(starts)))))

        return joined

    def _root_scores(self, chunk: Integrand, by_root: list[Array]) -> list[Array]:
        places = zip(self.random, chunk.groups.places, strict=True)
        return [b.root_gradient(by_root[t][..., at, at]) for b, (t, at) in places]

    def objective(self, points: int) -> Smooth:
        def total(chunk: Integrand, found: Integral) -> Array:
            scores = chunk.system.by_equation(found.row_scores[:, None])
            fixed = chunk.system.gradient(scores, chunk.system.columns(ALL))[0]
            own = self._root_scores(chunk, [v.sum(axis=0) for v in found.root_scores])
            return np.concatenate([[found.loglike.sum()], fixed, *own])[None]

        each = self._each(points, total)

        def value_and_gradient(theta: Array) -> tuple[float, Array]:
            summed = each(theta).sum(axis=0)
            return self.penalized(theta, (float(summed[0]), summed[1:]))

        return value_and_gradient

    def _by_unit(self, theta: Array) -> Array:
        """A row for each unit: its log-likelihood, then its score."""

        def table(chunk: Integrand, found: Integral) -> Array:
            groups, scores = chunk.groups, chunk.system.by_equation(found.row_scores)
            rows = chunk.system.row_gradients(scores, chunk.system.columns(ALL))
            by_root = [
                groups.level_to_unit(*pair) for pair in enumerate(found.root_scores)
            ]
            own = self._root_scores(chunk, by_root)
            return np.hstack([found.loglike[:, None], groups.units.last(rows), *own])

        return self._each(self.points, table)(theta)

    def unit_loglikes(self, theta: Array) -> Array:
        return self._by_unit(theta)[:, 0]

    def unit_scores(self, theta: Array) -> UnitScores:
        scores = self._by_unit(theta)[:, 1:].T
        return lambda units: scores[:, units]

    def natural_units(self, theta: Array) -> Array:
        """A natural size for a change in each parameter."""
        _, _, information = self.pooled.at(theta[: self.system.size], Want.EXPECTED)
        diagonal = information.diagonal()
        total = self.system.n_rows if self.weights is None else self.weights.sum()
        steps = [np.full(e.size, 2 * e.max_step) for e in self.system.equations]
        units, own = np.minimum(np.sqrt(total / diagonal), np.concatenate(steps)), []
        for block, root in zip(self.random, self.split(theta), strict=True):
            at, limit = self.system.slices[block.equation], block.design.max_step / 5
            units[at] = np.maximum(np.minimum(units[at], limit), abs(root).max() / 10)
            own.append(np.full(block.size, units[at].min()))
        return np.concatenate([units, *own])

    def rough_errors(self, theta: Array) -> Array:
        return self.natural_units(theta) / np.sqrt(self.system.n_rows)

    @property
    def _step(self) -> float:
        """For differences of the gradient, which a family's own quadrature blurs."""
        return 1e-3 if self.family.points else 2e-6

    def at(self, theta: Array, want: Want) -> tuple[Array, ...]:
        objective = self.objective(self.points)
        value, gradient = objective(theta)
        if want < Want.OBSERVED:
            return np.array(value), gradient
        steps = self._step * self.natural_units(theta)
        information = difference_information(objective, theta, gradient, steps)
        return np.array(value), gradient, information

    def mode(self, theta: Array, start: Mode | None = None) -> tuple[Mode, list[Array]]:
        """The mode over all the rows at once, and each grouping's Λ."""
        groups = self.whole.groups
        roots = groups.roots(self.split(theta))
        with np.errstate(all="ignore"):
            mode = self.whole.mode(theta, roots, start)
        if mode is None:
            raise NoEstimateError(
                "The groups' effects have no most likely value at these parameters. "
                "Use those of a converged fit."
            )
        return mode, roots

    def effects(self, theta: Array) -> Effects:
        (mode, _), groups = self.mode(theta), self.whole.groups

        def named(point: Array) -> tuple[list[Array], list[Array]]:
            own = self.mode(point, mode)[0]
            roots = [
                b.named_root(v)
                for b, v in zip(self.random, self.split(point), strict=True)
            ]
            places = zip(roots, groups.places, strict=True)
            return [
                (own.v[t] + own.step[t])[:, at] @ r.T for r, (t, at) in places
            ], roots

        (values, roots), steps = named(theta), self._step * self.natural_units(theta)
        moved = zip(*(named(theta + shift)[0] for shift in np.diag(steps)), strict=True)
        slopes = [
            (np.stack(each, axis=2) - own[:, :, None]) / steps
            for each, own in zip(moved, values, strict=True)
        ]
        inverse, cov, partners = mode.factor.inverse(), {}, {}
        in_order = [b for members in groups.members for b in members]
        for a, b in combinations_with_replacement(in_order, 2):
            (s, first), (t, second) = groups.places[a], groups.places[b]
            own = inverse[s, t][:, first, :, second] @ roots[b].T
            cov[a, b] = np.einsum("ab,gbjc->gajc", roots[a], own)
            if t < groups.pattern.chain:
                partners[a, b] = groups.pattern.cells[s, t][1]
        return Effects(values, slopes, cov, partners)

    def conditional_predictors(self, theta: Array) -> Predictors:
        eta, n = self.mode(theta)[0].eta, self.system.n_rows
        return [np.broadcast_to(own, (len(own), n)) for own in eta]

    def per_unit(self, values: Array) -> Array:
        by_unit = np.empty(self.n_units, values.dtype)
        by_unit[self.units] = values
        if (by_unit[self.units] != values).any():
            raise ValueError(
                "Some of the model's groups span several clusters. Each cluster must "
                "be made of whole groups; leave cov_type at its default, or use "
                "bootstrap(parametric=True)."
            )
        return by_unit

    def take(self, rows: Array) -> Self:
        random = tuple(block.take(rows) for block in self.random)
        return replace(super().take(rows), random=random)

    def repeated(self, times: Array) -> Self:
        """Each copy of a unit gets groups of its own."""
        copies = times.astype(int)[self.units]
        rows = np.repeat(np.arange(len(copies)), copies)
        copy = np.arange(len(rows)) - np.repeat(np.cumsum(copies) - copies, copies)
        taken = self.take(rows)
        random = (replace(b, codes=b.codes * copies.max() + copy) for b in taken.random)
        return replace(taken, random=tuple(random))

    def subsample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Whole groups as far as they go, and at least 50 of them."""
        codes = self._codes[self._order[0][0]]
        share = size / self.system.n_rows
        of_groups = min(1, max(share, 50 / (codes.max() + 1)))
        rows, _ = super().subsample(int(size / of_groups), rng)
        rows = rows[(rng.random(codes.max() + 1) < of_groups)[codes[rows]]]
        return rows, np.full(len(rows), share)

    def simulate(self, estimate: Estimate, rng: np.random.Generator) -> Self:
        groups, theta = self.whole.groups, estimate.theta
        draws = [np.transpose(rng.standard_normal(v.T.shape)) for v in groups.zeros()]
        shift = groups.shift(draws, groups.roots(self.split(theta)))
        eta = self.whole.shifted(self.system.row_predictors(theta, ALL), shift)
        return replace(self, data=self.family.like(self.data).draw(eta, rng))

    def start(self) -> Array:
        """The pooled fit, and the scatter of one scoring step within each level."""
        fixed = self.pooled.estimate().theta  # It also names any separation.
        if self.family.takes_counts:
            # From an infinite precision, a search cannot find its way back.
            fixed = self.pooled.start()
        scatters = []
        for chunk in self._chunks:
            eta, groups = chunk.fixed_predictors(fixed), chunk.groups
            eta = chunk.shifted(eta, groups.shift(groups.zeros()))
            _, scores, information = chunk.row_terms(eta, Want.EXPECTED)
            sums = groups.collect(scores[groups.active])
            grams = groups.gram(information[:, groups.active])
            own = []
            for t, at in groups.places:
                gram = grams[t, t][:, at, at]
                ridge = 0.02 * np.diag(
                    np.median(np.einsum("gaa->ga", gram), axis=0) + 1e-9
                )
                own.append(np.linalg.solve(gram + ridge, sums[t][:, at, None])[:, :, 0])
            scatters.append(own)
        roots = []
        for block, each in zip(self.random, zip(*scatters, strict=True), strict=True):
            steps: Array = np.concatenate(each)
            rivals = sum(other.equation == block.equation for other in self.random)
            cov = 0.6 * (steps.T @ steps) / len(steps) / rivals
            root = np.linalg.cholesky(cov + 0.05 * np.diag(cov.diagonal() + 1e-20))
            root /= max(1, abs(root).max() / (2 if block.equation else np.inf))
            roots.append(block.free_entries(root))
        return np.concatenate([fixed, *roots])

    def _fitted_exactly(self, theta: Array, rows: Rows) -> Array:
        return fitted_exactly(
            self.family, self.system.row_predictors(theta, rows), False
        )

    def _separating(self, theta: Array) -> Array:
        """The θ of spreads so wide that the groups alone decide the exact values."""
        own = (
            v * (block.equation == self.family.inflation_slot) * (abs(v) > _WIDEST)
            for block, v in zip(self.random, self.split(theta), strict=True)
        )
        return np.concatenate([np.zeros(self.system.size), *own])

    def _peak(self, objectives: list[Smooth], start: Array, maxiter: int) -> Peak:
        def escaped(theta: Array) -> bool:
            return bool(self._fitted_exactly(theta, slice(100)).any())

        return find_peak(
            objectives, start, self.natural_units, self._step, escaped, maxiter
        )

    def null_value(self, estimate: Estimate) -> float:
        """The search borrows the fit's curvature, which is slow to measure."""
        null: Any = self.null()
        constants = (
            np.kron(np.eye(e.width), e.columns(ALL).mean(axis=1, keepdims=True))
            for e in self.system.equations
        )
        own = block_diag(*constants, np.eye(len(estimate.theta) - self.system.size))
        information, value = own.T @ estimate.information @ own, np.nan
        if np.isfinite(information).all():
            start = null.start()
            objectives = [null.objective(points) for points in sorted({1, self.points})]
            value = peak_value(
                objectives, start, information, null.natural_units(start)
            )
        return super().null_value(estimate) if np.isnan(value) else value

    def _without_overdispersion(
        self, found: Peak, objective: Smooth, maxiter: int
    ) -> Peak:
        """Hold a precision at infinity, if it is on its way; differences fail there."""
        system, family, totals = self.system, self.family, self.data.sum(axis=0)
        phi = family.precision(system.row_predictors(found.point, ALL))
        if not (family.precision_slot and (phi > 300 * totals).all()):
            return found
        at, start = system.slices[1], found.point.copy()
        far = family.link_precision.predictor(np.log(1e10 * totals.max(keepdims=True)))
        start[at] = far * system.equations[1].columns(ALL).mean(axis=1)

        def held(theta: Array) -> tuple[float, Array]:
            (value, gradient), gap = objective(theta), theta[at] - start[at]
            gradient[at] -= gap
            return value - gap @ gap / 2, gradient

        other = self._peak([held], start, maxiter)
        other.information[at] = other.information[:, at] = 0
        other.information[at, at] = 1e-10 * np.eye(at.stop - at.start)
        return other if other.value > found.value - 1e-6 else found

    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        if start is None or not all(
            block.root(own).diagonal().all()
            for block, own in zip(self.random, self.split(start), strict=True)
        ):
            start = self.start()
        # Laplace's cheaper surface leads the way to the final one.
        objectives = [self.objective(points) for points in sorted({1, self.points})]
        found = self._peak(objectives, start, maxiter)
        if self.family.takes_counts:
            found = self._without_overdispersion(found, objectives[-1], maxiter)
        if (
            not found.converged
            and (rows := self._fitted_exactly(found.point, ALL)).any()
        ):
            slot = self.family.precision_slot
            at = self.system.slices[-1 if slot is None else slot]
            direction = np.zeros_like(start)
            direction[at] = found.point[at]
            raise NoMaximumError(direction, rows, exact=True)
        if (direction := self._separating(found.point)).any():
            raise NoMaximumError(direction)
        if not np.isfinite(found.value):
            raise NoMaximumError(None)
        outcome = found.information, found.converged, found.iterations
        return self.unpenalized(
            Estimate(found.point, found.value, *outcome, self.family)
        )
