"""The maximum of a function that has an exact gradient but no Hessian."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from compreg._numerics import Array

# A point in; the value and the gradient out.
WithGradient = Callable[[Array], tuple[float, Array]]

_RESTARTS = 6
# With fewer steps allowed than this, running out of them ends the search.
_PATIENCE = 50


class Peak(NamedTuple):
    """Where a search ended. `information` is the negated Hessian there."""

    point: Array
    value: float
    information: Array
    converged: bool
    iterations: int


def difference_information(
    objective: WithGradient, point: Array, gradient: Array, steps: Array
) -> Array:
    """The negated Hessian, by forward differences of the gradient."""
    rows = np.array([gradient - objective(point + h)[1] for h in np.diag(steps)])
    rows /= steps[:, None]
    return (rows + rows.T) / 2


def _definite(matrix: Array) -> tuple[Array, float, Array]:
    """The matrix with its eigenvalues made positive; the least, and its axis.

    That eigenvalue is of the matrix scaled to a unit diagonal.
    """
    scale = np.sqrt(abs(matrix.diagonal())) + 1e-150
    sizes, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    scaled = axes * scale[:, None]
    definite = scaled * np.maximum(abs(sizes), 1e-10) @ scaled.T
    return definite, sizes[0], axes[:, 0] / scale


def _climb(
    objective: WithGradient,
    point: Array,
    root: Array,
    tolerance: float,
    maxiter: int,
    escaped: Callable[[Array], bool],
) -> tuple[Array, Array, int]:
    """SciPy's BFGS, from a `root` of the inverse curvature, which it improves."""
    first, slope = objective(point)
    # SciPy's first step has a length of at most 1; this makes it a Newton step.
    size = max(1.0, float(np.linalg.norm(slope @ root)))

    def cost(x: Array) -> tuple[float, Array]:
        trial = point + size * root @ x
        value, gradient = objective(trial) if x.any() else (first, slope)
        if not np.isfinite(value + gradient.sum()):
            return 10 + x @ x, 2 * x
        return (first - value) / size**2, gradient @ root / -size

    def watch(intermediate_result: Any) -> None:
        if escaped(point + size * root @ intermediate_result.x):
            raise StopIteration

    options = {"gtol": tolerance / size, "maxiter": maxiter}
    found = minimize(
        cost, 0 * point, jac=True, method="BFGS", callback=watch, options=options
    )
    sizes, axes = np.linalg.eigh(found.hess_inv)
    return point + size * root @ found.x, root @ axes * np.sqrt(abs(sizes)), found.nit


def _polish(
    objective: WithGradient, point: Array, root: Array
) -> tuple[Array, float, Array]:
    """Go on by the gradient alone, which stays exact once values stop rising."""
    value, gradient = objective(point)
    for _ in range(8):
        slope = gradient @ root
        if not 1e-12 < slope @ slope < 1e-2:
            break
        trial = objective(point + root @ slope)
        if not np.linalg.norm(trial[1] @ root) < np.linalg.norm(slope):
            break
        point, (value, gradient) = point + root @ slope, trial
    return point, value, gradient


def _inverse_root(information: Array, units: Array) -> Array:
    # The ridge keeps a flat direction from getting a wild first step.
    matrix = _definite(information)[0] + np.diag(units**-2.0)
    return np.linalg.inv(np.linalg.cholesky(matrix)).T


def peak_value(
    objectives: Sequence[WithGradient], start: Array, information: Array, units: Array
) -> float:
    """The maximum's value alone, from a guess at the curvature; NaN if not reached."""
    point, root = start, _inverse_root(information, units)
    for objective in objectives:
        tolerance = 1e-4 if objective is objectives[-1] else 3e-2
        point, root, _ = _climb(objective, point, root, tolerance, 300, lambda _: False)
    value, gradient = objective(point)
    left = np.square(gradient @ root).sum()
    return value + left / 2 if left < 1e-6 else np.nan


def find_peak(
    objectives: Sequence[WithGradient],
    start: Array,
    units: Callable[[Array], Array],
    step: float,
    escaped: Callable[[Array], bool],
    maxiter: int,
) -> Peak:
    """Maximise the last of `objectives`; those before are cheap approximations to it.

    `units` gives a natural size for a change in each parameter, of which `step` is the
    fraction for differences. `escaped` says when to give up. A point counts as a peak
    only once the curvature measured there confirms it.
    """

    def curvature(objective: WithGradient, point: Array, gradient: Array) -> Array:
        return difference_information(objective, point, gradient, step * units(point))

    point, iterations, before = start, 0, -np.inf
    value, gradient = objectives[0](point)
    measured = curvature(objectives[0], point, gradient)
    for restart in range(_RESTARTS if np.isfinite(measured).all() else 0):
        root = _inverse_root(measured, units(point))
        for objective in objectives[-1:] if restart else objectives:
            # A restart is most often in a curved valley, where slopes are slight.
            gtol = 1e-5 if restart else 1e-3 if objective is objectives[-1] else 3e-2
            point, root, taken = _climb(objective, point, root, gtol, maxiter, escaped)
            iterations += taken
        point, value, gradient = _polish(objective, point, root)
        if escaped(point):
            break
        measured = curvature(objective, point, gradient)
        if not np.isfinite(measured).all():
            break
        matrix, least, weakest = _definite(measured)
        move = np.linalg.solve(matrix, gradient)
        if least > -1e-6 and gradient @ move < 1e-9:
            return Peak(point + move, value, matrix, True, iterations)
        # A singular covariance leaves a level ridge, where a restart gains nothing.
        if abs(value - before) < 1e-6 and least > -1e-2:
            return Peak(point, value, matrix, True, iterations)
        before = value
        if taken >= maxiter < _PATIENCE:
            break
        if least <= -1e-6:
            # A saddle, such as a variance of zero that ought to be positive.
            point = point + 0.3 * weakest / max(1, abs(weakest / units(point)).max())
    return Peak(point, value, measured, False, iterations)
