"""Minimise a criterion over bandwidth matrices, or over one positive number."""

from collections.abc import Callable
from functools import cache
from math import exp, log

import numpy as np
from scipy import optimize

from compreg._numerics import Array

Criterion = Callable[[Array], tuple[float, Array]]

_LONGEST_STEP, _SHORTEST_STEP, _MOST_STEPS = 0.3, 1e-8, 2_000
_ROUNDING = 1e-11
_LOG_STEP = log(3)


def best_matrix(
    criterion: Criterion, dimension: int, start: float, size: float, floor: float = 0
) -> Array:
    """Descend from `start`·I to a minimum, or to an eigenvalue of `floor`·`start`.

    `criterion` gives a value and its gradient, and varies by about `size`. This is
    BFGS in the steps S of H = R exp(S) R', so rotating the data rotates the whole
    path. The steps are capped: SciPy's line searches leap over the shallow minima of
    LSCV to where it falls without bound.
    """

    def evaluate(root: Array) -> tuple[float, Array]:
        value, gradient = criterion(root @ root.T)
        slope = root.T @ gradient @ root
        return value / size, (slope + slope.T).ravel() / (2 * size)

    root = np.sqrt(start) * np.eye(dimension)
    value, slope = evaluate(root)
    inverse_hessian, damping = np.eye(dimension**2), 1.0
    for _ in range(_MOST_STEPS):
        step = -damping * inverse_hessian @ slope
        logs, axes = np.linalg.eigh(step.reshape(dimension, dimension))
        length = max(-logs[0], logs[-1])
        if length < _SHORTEST_STEP:
            return root @ root.T
        cut = min(1, _LONGEST_STEP / length)
        trial = root @ (axes * np.exp(cut * logs / 2)) @ axes.T
        new_value, new_slope = evaluate(trial)
        if not new_value <= value + _ROUNDING:
            damping *= cut / 3
            continue
        if floor and np.linalg.norm(trial, -2) ** 2 < floor * start:
            return trial @ trial.T
        inverse_hessian = _bfgs_update(inverse_hessian, cut * step, new_slope - slope)
        root, value, slope, damping = trial, new_value, new_slope, 1.0
    raise RuntimeError("The search for a bandwidth did not converge; try bw='normal'.")


def _bfgs_update(inverse_hessian: Array, step: Array, change: Array) -> Array:
    """The BFGS update, or longer steps where the criterion curves downwards."""
    curvature = step @ change
    if curvature <= 0:
        return 2 * inverse_hessian
    image = inverse_hessian @ change / curvature
    half = np.outer(step, (1 + change @ image) / (2 * curvature) * step - image)
    return inverse_hessian + half + half.T


def best_number(
    criterion: Callable[[float], float],
    start: float,
    bounds: tuple[float, float],
    *,
    patience: int = 3,
    tolerance: float = 1e-7,
) -> float:
    """Walk each way from `start` until `patience` steps bring no gain, then refine.

    A criterion that is still falling at a bound gives exactly that bound.
    """
    at = cache(lambda position: criterion(exp(position)))
    low, high = map(log, bounds)
    best = origin = min(max(log(start), low), high)
    seen = {origin}
    for step, end in ((-_LOG_STEP, low), (_LOG_STEP, high)):
        position, misses = origin, int(best != origin)
        while misses < patience and position != end:
            position = min(max(position + step, low), high)
            seen.add(position)
            misses += 1
            if at(position) < at(best):
                best, misses = position, 0
    if best in (low, high):
        return bounds[best == high]
    bracket = max(p for p in seen if p < best), min(p for p in seen if p > best)
    found = optimize.minimize_scalar(
        at, bounds=bracket, method="bounded", options={"xatol": tolerance}
    )
    return exp(found.x)
