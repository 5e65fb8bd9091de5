"""The likelihood of grouped rows, with their random effects integrated out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Self, cast

import numpy as np
from scipy.linalg import block_diag

from compreg._families.terms import Predictors, Want
from compreg._fit.effects import Effects
from compreg._fit.groupings import Groupings, elimination_order, independent_units
from compreg._fit.laplace import Integral, Integrand, Mode
from compreg._fit.likelihood import Estimate, Likelihood, UnitScores
from compreg._fit.random_starts import starting_roots
from compreg._fit.rows import RowLikelihood
from compreg._fit.runaway import NoEstimateError, NoMaximumError, fitted_exactly
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, Rows, consecutive, row_blocks, thread_map
from compreg._numerics.newton import TOLERANCE
from compreg._numerics.search import (
    Peak,
    WithGradient,
    difference_information,
    find_peak,
    peak_value,
)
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

    @property
    def grouped_blocks(self) -> tuple[RandomBlock, ...]:
        return self.random

    def split(self, theta: Array) -> list[Array]:
        """Each random block's part of θ."""
        sizes = (block.size for block in self.random)
        return [theta[at] for at in consecutive(sizes, self.system.size)]

    @cached_property
    def _order(self) -> tuple[list[str], int]:
        effects = Counter(b.grouping for b in self.random for _ in range(b.q))
        return elimination_order(self._codes, effects)

    @property
    def _codes(self) -> dict[str, Array]:
        return {block.grouping: block.codes for block in self.random}

    def _integrand(self, rows: Rows) -> Integrand:
        part = self if isinstance(rows, slice) else self.take(rows)
        widths = [equation.width for equation in self.system.equations]
        groups = Groupings(part.random, widths, self._order, self.units[rows])
        return Integrand(self.family, part.data, part.system, part.weights, groups)

    @cached_property
    def whole(self) -> Integrand:
        return self._integrand(ALL)

    @cached_property
    def _chunks(self) -> list[Integrand]:
        """Whole units, about as many rows at a time as the cache holds."""
        width = 2 * self.family.n_parts * self.family.cost
        blocks = row_blocks(self.system.n_rows, width)
        ends = np.concatenate([[0], np.cumsum(np.bincount(self.units))])
        cuts = np.unique(ends[np.searchsorted(ends, [rows.stop for rows in blocks])])
        if len(cuts) == 1:
            return [self.whole]
        order = np.argsort(self.units, kind="stable")
        return [self._integrand(order[a:b]) for a, b in pairwise([0, *cuts])]

    def _over_chunks(
        self, points: int, reduce: Callable[[Integrand, Integral], Array]
    ) -> Callable[[Array], Array]:
        """A function of θ that joins what `reduce` keeps of each chunk's integral.

        It gives NaN where a mode is lost. Each call starts from the modes of the last.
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
        """Each block's scores in its θ, from each grouping's in Λ."""
        places = zip(self.random, chunk.groups.places, strict=True)
        return [b.root_gradient(by_root[t][..., at, at]) for b, (t, at) in places]

    def objective(self, points: int) -> WithGradient:
        """A function of θ that gives the penalised value and its gradient."""

        def total(chunk: Integrand, found: Integral) -> Array:
            scores = chunk.system.by_equation(found.row_scores[:, None])
            fixed = chunk.system.gradient(scores, chunk.system.columns(ALL))[0]
            by_root = [values.sum(axis=0) for values in found.root_scores]
            random = self._root_scores(chunk, by_root)
            return np.concatenate([[found.loglike.sum()], fixed, *random])[None]

        each = self._over_chunks(points, total)

        def value_and_gradient(theta: Array) -> tuple[float, Array]:
            summed = each(theta).sum(axis=0)
            return self.penalized(theta, (float(summed[0]), summed[1:]))

        return value_and_gradient

    def _objectives(self) -> list[WithGradient]:
        """Laplace's cheaper surface, which leads the way, and then the final one."""
        return [self.objective(points) for points in sorted({1, self.points})]

    def _by_unit(self, theta: Array) -> Array:
        """A row for each unit: its log-likelihood, then its score."""

        def table(chunk: Integrand, found: Integral) -> Array:
            groups, scores = chunk.groups, chunk.system.by_equation(found.row_scores)
            rows = chunk.system.row_gradients(scores, chunk.system.columns(ALL))
            by_level = enumerate(found.root_scores)
            by_root = [groups.level_to_unit(t, values) for t, values in by_level]
            random = self._root_scores(chunk, by_root)
            return np.hstack([found.loglike[:, None], groups.units.last(rows), *random])

        return self._over_chunks(self.points, table)(theta)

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
        units = np.minimum(np.sqrt(total / diagonal), np.concatenate(steps))
        of_roots = []
        for block, root in zip(self.random, self.split(theta), strict=True):
            at, limit = self.system.slices[block.equation], block.design.max_step / 5
            units[at] = np.maximum(np.minimum(units[at], limit), abs(root).max() / 10)
            of_roots.append(np.full(block.size, units[at].min()))
        return np.concatenate([units, *of_roots])

    def rough_errors(self, theta: Array) -> Array:
        return self.natural_units(theta) / np.sqrt(self.system.n_rows)

    @property
    def _step(self) -> float:
        """The step for differencing the gradient, which a family's quadrature blurs."""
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
            """By block, the effects of the design's own columns, and their Λ."""
            top, thetas = self.mode(point, mode)[0], self.split(point)
            roots = list(map(RandomBlock.named_root, self.random, thetas))
            v = [(top.v[t] + top.step[t])[:, at] for t, at in groups.places]
            return [a @ root.T for a, root in zip(v, roots, strict=True)], roots

        (values, roots), steps = named(theta), self._step * self.natural_units(theta)
        moved = zip(*(named(theta + shift)[0] for shift in np.diag(steps)), strict=True)
        slopes = [
            (np.stack(each, axis=2) - value[:, :, None]) / steps
            for each, value in zip(moved, values, strict=True)
        ]
        inverse, cov, partners = mode.factor.inverse(), {}, {}
        in_order = [b for members in groups.members for b in members]
        for a, b in combinations_with_replacement(in_order, 2):
            (s, first), (t, second) = groups.places[a], groups.places[b]
            half = inverse[s, t][:, first, :, second] @ roots[b].T
            cov[a, b] = np.einsum("ab,gbjc->gajc", roots[a], half)
            if t < groups.pattern.chain:
                partners[a, b] = groups.pattern.cells[s, t][1]
        return Effects(values, slopes, cov, partners)

    def conditional_predictors(self, theta: Array) -> Predictors:
        eta, n = self.mode(theta)[0].eta, self.system.n_rows
        return [np.broadcast_to(one, (len(one), n)) for one in eta]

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
        fixed = self.pooled.estimate().theta  # It also names any separation.
        fixed = fixed if self.family.takes_warm_starts else self.pooled.start()
        return np.concatenate([fixed, *starting_roots(self._chunks, fixed)])

    def _fitted_exactly(self, theta: Array, rows: Rows) -> Array:
        eta = self.system.row_predictors(theta, rows)
        return fitted_exactly(self.family, eta, False)

    def _separating(self, theta: Array) -> Array:
        """The θ of any SD so large that the groups alone decide the exact values."""
        each = (
            v * (block.equation == self.family.inflation_slot) * (abs(v) > _WIDEST)
            for block, v in zip(self.random, self.split(theta), strict=True)
        )
        return np.concatenate([np.zeros(self.system.size), *each])

    def _peak(self, objectives: list[WithGradient], start: Array, maxiter: int) -> Peak:
        def escaped(theta: Array) -> bool:
            return bool(self._fitted_exactly(theta, slice(100)).any())

        units = self.natural_units
        return find_peak(objectives, start, units, self._step, escaped, maxiter)

    def null_value(self, estimate: Estimate) -> float:
        """The search borrows the fit's curvature, which is slow to measure."""
        null = cast(IntegratedLikelihood, self.null())
        n_random = len(estimate.theta) - self.system.size
        constants = (
            np.kron(np.eye(e.width), e.columns(ALL).mean(axis=1, keepdims=True))
            for e in self.system.equations
        )
        to_full = block_diag(*constants, np.eye(n_random))
        information, value = to_full.T @ estimate.information @ to_full, np.nan
        if np.isfinite(information).all():
            start = null.start()
            units = null.natural_units(start)
            value = peak_value(null._objectives(), start, information, units)
        return super().null_value(estimate) if np.isnan(value) else value

    def _at_precision_limit(
        self, found: Peak, objective: WithGradient, maxiter: int
    ) -> Peak:
        """Hold a precision at infinity, if it is on its way; differences fail there."""
        system, start = self.system, found.point.copy()
        eta = system.row_predictors(start, ALL)
        if (limit := self.family.precision_limit(self.data, eta)) is None:
            return found
        at = system.slices[1]
        start[at] = limit * system.equations[1].columns(ALL).mean(axis=1)

        def held(theta: Array) -> tuple[float, Array]:
            (value, gradient), gap = objective(theta), theta[at] - start[at]
            gradient[at] -= gap
            return value - gap @ gap / 2, gradient

        other = self._peak([held], start, maxiter)
        other.information[at] = other.information[:, at] = 0
        other.information[at, at] = 1e-10 * np.eye(at.stop - at.start)
        return other if other.value > found.value - 1e-6 else found

    def _check_peak(self, found: Peak) -> None:
        theta, slot = found.point, self.family.precision_slot
        if not found.converged and (rows := self._fitted_exactly(theta, ALL)).any():
            at = self.system.slices[-1 if slot is None else slot]
            direction = np.zeros_like(theta)
            direction[at] = theta[at]
            raise NoMaximumError(direction, rows, exact=True)
        if (direction := self._separating(theta)).any():
            raise NoMaximumError(direction)
        if not np.isfinite(found.value):
            raise NoMaximumError(None)

    def _has_zero_sd(self, theta: Array) -> bool:
        """Whether some Λ is singular, where its gradient vanishes."""
        roots = map(RandomBlock.root, self.random, self.split(theta))
        return not all(root.diagonal().all() for root in roots)

    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        if start is None or self._has_zero_sd(start):
            start = self.start()
        objectives = self._objectives()
        found = self._peak(objectives, start, maxiter)
        found = self._at_precision_limit(found, objectives[-1], maxiter)
        self._check_peak(found)
        return self.unpenalized(Estimate(*found, self.family))
