"""Average effects of a variable on the mean shares, with their gradients in θ."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from compreg._families.terms import Predictors
from compreg._inference.absorbed import GivenLevels
from compreg._inference.predictors import Fitted
from compreg._inference.softmax import SoftmaxJacobian, has_many_softmax_parts
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, consecutive, pick, row_blocks, thread_sum
from compreg._terms.dense import sum_over_rows

_STEP = 1e-4
_MOST_KEPT = 10_000_000


@dataclass(frozen=True)
class Change:
    """By equation, some of its design's columns and their change, as columns × rows."""

    columns: Mapping[int, tuple[Array, Array]]
    offset: Array | None = None


@dataclass(frozen=True)
class Effect:
    """One effect for each part, and its gradient: parts × (θ, any absorbed effects)."""

    value: Array
    gradient: Array

    def __sub__(self, other: "Effect") -> "Effect":
        return Effect(self.value - other.value, self.gradient - other.gradient)


def _summed(jacobian: Any, predictors: slice, columns: Array) -> Array:
    """A Jacobian times columns, summed over rows: parts × predictors × columns."""
    if isinstance(jacobian, SoftmaxJacobian):
        return jacobian.summed(columns)
    return sum_over_rows(jacobian[:, predictors], columns)


def _times(jacobian: Any, predictors: slice, shift: Array) -> Array:
    """A Jacobian's product with a shift in some of its predictors: parts × rows."""
    if isinstance(jacobian, SoftmaxJacobian):
        return jacobian.times(shift)
    return (jacobian[:, predictors] * shift).sum(axis=1)


class Margins:
    """Weighted averages of a response over a fit's rows, with their gradients in θ.

    The response is the mean on a `scale`: "share", "log" or "link".
    """

    def __init__(self, fitted: Fitted, weights: Array | None, scale: str) -> None:
        system, family, mean = fitted.system, fitted.family, fitted.system.equations[0]
        self._fitted, self._scale, n = fitted, scale, system.n_rows
        self._count = mean.width if scale == "link" else len(family.parts)
        self._share = np.full(1, 1 / n) if weights is None else weights / weights.sum()
        # Where each of the mean's equations stands among the Jacobian's predictors.
        widths = [system.equations[e].width for e in family.mean_slots]
        self._places = dict(zip(family.mean_slots, consecutive(widths), strict=True))
        self._n_predictors = sum(widths)
        self._is_compact = (
            has_many_softmax_parts(family) and scale != "link" and not fitted.given
        )
        by_row = len(mean.basis) if self._is_compact else family.n_parts
        self._blocks = row_blocks(n, fitted.width * max(1, by_row // 3))
        # Many variables share the derivatives in a few predictors, if there is room.
        has_room = n * self._count * sum(widths) * (1 + mean.width) < _MOST_KEPT
        are_few = mean.width <= min(3, len(mean.basis))
        self._shares_derivatives = has_room and are_few and not self._is_compact
        self._known: dict[int, tuple[Array, Array]] = {}
        self._eta = system.by_equation(fitted.rows(lambda eta, _: np.concatenate(eta)))
        # By equation, the columns that are not taken for 0, and their values.
        self._held: dict[int, tuple[Any, Array]] = {
            e: (ALL, system.equations[e].matrix.T) for e in self._places
        }

    def without(self, columns: Mapping[int, Array]) -> "Margins":
        """The margins with some of each equation's columns set to 0."""
        twin, system = copy.copy(self), self._fitted.system
        twin._eta, twin._held, twin._known = list(self._eta), dict(self._held), {}
        for e, at in columns.items():
            matrix = system.equations[e].matrix.T
            shifts = self._shifts(Change({e: (at, matrix[at])}), ALL)
            twin._eta[e] = self._eta[e] - shifts[e]
            others = np.delete(np.arange(len(matrix)), at)
            twin._held[e] = others, matrix[others]
        return twin

    def _response(self, eta: Predictors) -> tuple[Array, Any]:
        """The response, and its Jacobian: an array, or a `SoftmaxJacobian`."""
        family, in_logs = self._fitted.family, self._scale == "log"
        if self._is_compact:
            mean, embedding = family.mean(eta), cast(Array, family.embedding)
            term = np.ones_like(mean) if in_logs else mean, embedding.T @ mean
            jacobian = SoftmaxJacobian(embedding, (term,))
            return np.log(mean) if in_logs else mean, jacobian
        if self._scale == "link":
            unit = np.eye(self._count, self._n_predictors)[:, :, None]
            return eta[0], np.broadcast_to(unit, (*unit.shape[:2], eta[0].shape[1]))
        mean, slopes = (v[: self._count] for v in family.mean_jacobian(eta))
        return (np.log(mean), slopes / mean[:, None]) if in_logs else (mean, slopes)

    def _shifts(self, change: Change, rows: slice) -> dict[int, Array]:
        """What a change in the designs does to the predictors."""
        shifts = {}
        for e, (columns, values) in change.columns.items():
            equation = self._fitted.system.equations[e]
            theta = self._fitted.system.coefficients(self._fitted.theta, e)
            weights = (theta @ equation.basis.T)[:, columns]
            shifts[e] = np.dot(weights, pick(values, rows))
        if change.offset is not None:
            shifts[0] = shifts.get(0, 0) + pick(change.offset, rows)[None]
        return shifts

    def _moved(
        self, rows: slice, shifts: dict[int, Array], size: Array | float
    ) -> Predictors:
        return [
            eta[:, rows] + size * shifts[e] if e in shifts else eta[:, rows]
            for e, eta in enumerate(self._eta)
        ]

    def _average(
        self, change: Change, terms: Callable[[slice], tuple[Array, Array, Array]]
    ) -> Effect:
        """Average the rows' `terms`: a value, and two Jacobians for its gradient.

        The first multiplies the design, and the second the change in it.
        """
        system = self._fitted.system

        def block(rows: slice) -> tuple[Array, ...]:
            share = pick(self._share, rows)
            with np.errstate(all="ignore"):
                value, by_design, by_change = (term * share for term in terms(rows))
            gradient = np.zeros((self._count, system.size))
            for e, at in self._places.items():
                equation = system.equations[e]
                (held, matrix), size = self._held[e], len(equation.basis)
                summed = np.zeros((self._count, equation.width, size))
                if len(matrix):
                    summed[..., held] = _summed(by_design, at, pick(matrix, rows))
                if e in change.columns:
                    columns, values = change.columns[e]
                    summed[..., columns] += _summed(by_change, at, pick(values, rows))
                summed = summed @ equation.basis
                gradient[:, system.slices[e]] = summed.reshape(self._count, -1)
            if isinstance(given := self._fitted.given, GivenLevels):
                by_level = given.collect(by_design[:, self._places[0]], rows)
                gradient = np.hstack([gradient, by_level])
            return value.sum(axis=1), gradient

        return Effect(*thread_sum(block, self._blocks))

    def level(self, change: Change) -> Effect:
        """The average response once the designs have changed by so much."""

        def terms(rows: slice) -> tuple[Array, Array, Array]:
            shifts = self._shifts(change, rows)
            value, jacobian = self._response(self._moved(rows, shifts, 1))
            return value, jacobian, jacobian

        return self._average(change, terms)

    def _curvature(self, rows: slice, shifts: dict[int, Array]) -> Any:
        """The Jacobian's derivative along some shifts of the predictors."""
        size = sum(abs(shift).max(axis=0) for shift in shifts.values())
        step = _STEP / (size + 1e-100)
        up = self._response(self._moved(rows, shifts, step))[1]
        down = self._response(self._moved(rows, shifts, -step))[1]
        return (up - down) * (0.5 / step)

    def _shared(self, rows: slice) -> tuple[Any, Array]:
        """The Jacobian, and its derivative in each of the mean's predictors."""
        if rows.start not in self._known:
            units = np.eye(len(self._eta[0]))[:, :, None]
            self._known[rows.start] = (
                self._response(self._moved(rows, {}, 0))[1],
                np.array([self._curvature(rows, {0: unit}) for unit in units]),
            )
        return self._known[rows.start]

    def slope(self, change: Change) -> Effect:
        """The average derivative of the response, given that of the designs."""

        def terms(rows: slice) -> tuple[Array, Array, Array]:
            shifts = self._shifts(change, rows)
            if self._shares_derivatives and shifts.keys() == {0}:
                jacobian, each = self._shared(rows)
                curvature = (each * shifts[0][:, None, None]).sum(axis=0)
            else:
                jacobian = self._response(self._moved(rows, {}, 0))[1]
                curvature = self._curvature(rows, shifts)
            value = sum(_times(jacobian, self._places[e], s) for e, s in shifts.items())
            return np.asarray(value), curvature, jacobian

        return self._average(change, terms)
