"""Newton's method on a batch of independent problems, each at its own pace."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from compreg._numerics import Array

# objective(points, members, exact) gives values, gradients and negated Hessians for
# those members of the batch; with exact=False, a definite stand-in for the last.
Objective = Callable[[Array, Array, bool], tuple[Array, ...]]

CONVERGED, OUT_OF_STEPS, SINGULAR, STUCK, ESCAPED = range(5)

TOLERANCE = 1e-14
_ARMIJO = 1e-4
_TRUST_BELOW = 1e-6
_STALL_BELOW = 1e-9
_MOST_HALVINGS = 30
_CAPPED_STEPS = 15
_LEAST_PIVOT = 1e-14


@dataclass(frozen=True)
class Maximum:
    """Where each member stopped. `step` is the last Newton step that it computed."""

    point: Array
    value: Array
    information: Array
    step: Array
    iterations: Array
    status: Array


def maximize(
    objective: Objective,
    start: Array,
    *,
    maxiter: int = 100,
    tolerance: float = TOLERANCE,
    step_ratio: Callable[[Array], Array] | None = None,
    escaped: Callable[[Array], Array] | None = None,
) -> Maximum:
    """Maximise from each row of `start`, until gradient · step is below `tolerance`.

    `start` is members × parameters. `step_ratio` gives each step's length over the
    longest allowed, and a step is shortened by that ratio. The limit loosens in a long
    search, so that a parameter bound for infinity shows itself. `escaped` flags the
    points at which to give up.
    """
    size, k = start.shape
    point, step = start.copy(), np.zeros((size, k))
    value, information = np.full(size, -np.inf), np.full((size, k, k), np.nan)
    decrement, length = np.full(size, np.inf), np.zeros(size)
    iterations, halvings = np.full(size, -1), np.full(size, _MOST_HALVINGS)
    status = np.full(size, -1)
    active = np.arange(size)
    needed, stall, rounds = value.copy(), max(tolerance, _STALL_BELOW), -1
    with np.errstate(all="ignore"):
        while active.size:
            rounds += 1
            trial = point[active] + length[active, None] * step[active]
            found, gradient, curvature = objective(trial, active, True)
            checksum = found + (curvature.sum(axis=1) + gradient).sum(axis=1)
            better = np.isfinite(checksum) & (found >= needed[active])
            moved = active
            if not better.all():
                back, moved = active[~better], active[better]
                length[back] /= 2
                halvings[back] += 1
                needed[back] = _enough(value[back], length[back], decrement[back])
                status[back[halvings[back] > _MOST_HALVINGS]] = STUCK
                trial, found = trial[better], found[better]
                gradient, curvature = gradient[better], curvature[better]
            if moved.size:
                point[moved], value[moved], information[moved] = trial, found, curvature
                iterations[moved] += 1
                direction, concave = solve_definite(curvature, gradient)
                solved = concave
                if not concave.all():
                    bad, solved = ~concave, concave.copy()
                    stand_in = objective(trial[bad], moved[bad], False)[2]
                    direction[bad], solved[bad] = _fallback(
                        curvature[bad], stand_in, gradient[bad], iterations[moved[bad]]
                    )
                    direction[~solved] = step[moved[~solved]]
                gain = (gradient * direction).sum(axis=1)
                done = gain < np.where(gain > decrement[moved] / 4, stall, tolerance)
                done |= ~solved
                if rounds >= maxiter:
                    status[moved[iterations[moved] >= maxiter]] = OUT_OF_STEPS
                if done.any():
                    status[moved[done]] = np.where(concave[done], CONVERGED, SINGULAR)
                if escaped:
                    status[moved[escaped(trial)]] = ESCAPED
                fraction: Array | float = 1.0
                if step_ratio and not done.all():
                    slack: Array | float = 1.0
                    if rounds > _CAPPED_STEPS:
                        slack = 1.5 ** np.maximum(iterations[moved] - _CAPPED_STEPS, 0)
                    fraction = np.minimum(1, slack / step_ratio(direction))
                step[moved], decrement[moved], length[moved] = direction, gain, fraction
                needed[moved], halvings[moved] = _enough(found, fraction, gain), 0
            active = active[status[active] < 0]
    last = status == CONVERGED
    point[last] += step[last]
    value[last] += decrement[last] / 2
    return Maximum(point, value, information, step, iterations, status)


def _fallback(
    curvature: Array, stand_in: Array, gradient: Array, iterations: Array
) -> tuple[Array, Array]:
    """Step by the stand-in; once that has been slow, by as little of it as will do."""
    direction, solved = solve_definite(stand_in, gradient)
    slow = iterations > _CAPPED_STEPS
    for share in (0.3, 0.03, 0.003) if slow.any() else ():
        blended, definite = solve_definite(curvature + share * stand_in, gradient)
        direction[slow & definite] = blended[slow & definite]
    return direction, solved


def _enough(value: Array, length: Array | float, decrement: Array) -> Array:
    """Armijo's bar, lowered by the rounding in the value, and waived near the top."""
    bar = value + _ARMIJO * length * decrement - 1e-14 * abs(value)
    return np.where(decrement < _TRUST_BELOW, -np.inf, bar)


def solve_definite(matrices: Array, vectors: Array) -> tuple[Array, Array]:
    """Solve each system, and flag those that are positive definite beyond rounding."""
    if len(matrices) == 1:
        root, solution, failed = lapack.dposv(matrices[0], vectors[0])
        pivots = root.diagonal() ** 2 > _LEAST_PIVOT * matrices[0].diagonal()
        return solution[None], np.array([not failed and pivots.all()])
    # Elimination across the batch, since LAPACK's gives up on all if one fails.
    k = vectors.shape[1]
    system = np.concatenate([matrices, vectors[:, :, None]], axis=2).transpose(1, 2, 0)
    system, definite = system.copy(), np.ones(len(matrices), dtype=bool)
    for j in range(k):
        definite &= system[j, j] > _LEAST_PIVOT * abs(matrices[:, j, j])
        row = system[j, j + 1 :] / system[j, j]
        system[:, j + 1 :] -= system[:, j, None] * row
        system[j, j + 1 :] = row
    return system[:, k].T.copy(), definite


def invert_definite(matrix: Array) -> Array | None:
    """The inverse of a positive definite matrix, or None if it is not one."""
    root, failed = lapack.dpotrf(matrix)
    if failed or not np.isfinite(root).all():
        return None
    inverse_root = lapack.dtrtri(root)[0]
    return inverse_root @ inverse_root.T
