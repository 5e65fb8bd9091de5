"""Newton's method for an objective that has a gradient but no Hessian."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from compreg._numerics import Array
from compreg._numerics.newton import CONVERGED, ESCAPED, maximize

Smooth = Callable[[Array], tuple[float, Array]]

_RESTARTS = 6
# With fewer steps allowed than this, running out of them ends the search.
_PATIENCE = 50


@dataclass(frozen=True)
class Peak:
    point: Array
    value: float
    information: Array
    converged: bool
    iterations: int


def difference_information(
    objective: Smooth, point: Array, gradient: Array, units: Array
) -> Array:
    """The negated Hessian, by forward differences of the gradient."""
    steps = 1e-6 * units
    rows = np.array(
        [gradient - objective(point + shift)[1] for shift in np.diag(steps)]
    )
    rows /= steps[:, None]
    return (rows + rows.T) / 2


class _Curvature:
    """BFGS updates, renewed by differences once they have cost as much as those do."""

    def __init__(self, units: Callable[[Array], Array]) -> None:
        self._units = units
        self._age = 10**9
        self.last: tuple[Array, Array] | None = None

    def renew(self, objective: Smooth, point: Array, gradient: Array) -> Array:
        """Measure the curvature, keep a definite version, and return it as measured."""
        measured = difference_information(
            objective, point, gradient, self._units(point)
        )
        self._age, self.last = 0, (point, gradient)
        if np.isfinite(measured).all():
            scale = np.sqrt(abs(measured.diagonal())) + 1e-150
            sizes, axes = np.linalg.eigh(measured / scale / scale[:, None])
            self.least, self.weakest = sizes[0], axes[:, 0] / scale
            axes = axes * scale[:, None]
            self.matrix = axes * np.maximum(abs(sizes), 1e-10) @ axes.T
        else:
            self.matrix, self.least, self._age = measured, np.nan, 10**9
        return measured

    def at(self, objective: Smooth, point: Array, gradient: Array) -> Array:
        self._age += 1
        if self._age > len(point) + 3:
            self.renew(objective, point, gradient)
        elif self.last is not None:
            step, fall = point - self.last[0], self.last[1] - gradient
            expected = self.matrix @ step
            if step @ fall > 1e-3 * step @ expected > 0:
                gained = np.outer(fall, fall) / (step @ fall)
                self.matrix = (
                    self.matrix
                    + gained
                    - np.outer(expected, expected) / (step @ expected)
                )
        self.last = point, gradient
        return self.matrix


def quasi_newton(
    objectives: Sequence[Smooth],
    start: Array,
    units: Callable[[Array], Array],
    overreach: Callable[[Array], Array],
    escaped: Callable[[Array], Array],
    maxiter: int,
) -> Peak:
    """Maximise the last of `objectives`; those before are cheap approximations to it.

    A point counts as a peak only once the curvature measured there confirms it.
    """
    curvature, point, iterations = _Curvature(units), start, 0
    before = -np.inf
    stages = [*objectives, *[objectives[-1]] * _RESTARTS]
    for stage, objective in enumerate(stages):

        def with_curvature(
            points: Array, members: Array, exact: bool, objective: Smooth = objective
        ) -> tuple[Array, ...]:
            value, gradient = objective(points[0])
            matrix = np.full((len(start),) * 2, np.nan)
            if np.isfinite(value + gradient.sum()):
                matrix = curvature.at(objective, points[0], gradient)
            return np.array([value]), gradient[None], matrix[None]

        rough, curvature.last = stage < len(objectives) - 1, None
        found = maximize(
            with_curvature,
            point[None],
            maxiter=maxiter,
            tolerance=1e-3 if rough else 1e-11,
            overreach=overreach,
            escaped=escaped,
        )
        point, iterations = found.point[0], iterations + int(found.iterations[0])
        if found.status[0] == ESCAPED:
            return Peak(point, found.value[0], found.information[0], False, iterations)
        if rough:
            continue
        value, gradient = objective(point)
        measured = curvature.renew(objective, point, gradient)
        if np.isnan(curvature.least):
            break
        step = np.linalg.solve(curvature.matrix, gradient)
        if curvature.least > -1e-6 and gradient @ step < 1e-9:
            return Peak(point + step, value, curvature.matrix, True, iterations)
        # A singular covariance leaves a level ridge, where a restart gains nothing.
        if abs(value - before) < 1e-6 and curvature.least > -1e-2:
            return Peak(point, value, curvature.matrix, True, iterations)
        before = value
        if found.status[0] != CONVERGED and maxiter < _PATIENCE:
            break
        if curvature.least <= -1e-6:
            # A saddle, such as a variance of zero that ought to be positive.
            point = point + 0.3 * curvature.weakest
    return Peak(found.point[0], value, measured, False, iterations)
