"""Bias correction and reduction (Firth 1993; Kosmidis and Firth 2009)."""

from collections.abc import Callable
from typing import cast

import numpy as np

from compreg._families.terms import Want
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._fit.rows import RowLikelihood
from compreg._fit.runaway import NoEstimateError, check_maximum
from compreg._numerics import Array
from compreg._numerics.blocks import thread_sum
from compreg._numerics.newton import CONVERGED, invert_definite, maximize

# The last step, which is still taken, is then a millionth of a standard error.
_TOLERANCE = 1e-12


def _adjustment(likelihood: RowLikelihood, theta: Array, cov: Array) -> Array:
    """Firth's A, which is added to the score, given θ's covariance `cov`."""
    family, system, weights = likelihood.family, likelihood.system, likelihood.weights

    def block(rows: slice) -> tuple[Array]:
        by_row = system.predictor_cov(cov, rows, range(len(system.equations)))
        eta = system.row_predictors(theta, rows)
        scores = family.bias_scores(likelihood.data[:, rows], eta, by_row)
        factor = 1 if weights is None else weights[rows]
        weighted = [(one * factor)[:, None] for one in scores]
        return (system.gradient(weighted, system.columns(rows))[0],)

    with np.errstate(all="ignore"):
        return thread_sum(block, likelihood.blocks)[0]


def _adjusted_step(likelihood: RowLikelihood, theta: Array) -> tuple[Array, Array]:
    """V (score + A) and the expected information; NaN where that is singular."""
    _, score, information = likelihood.at(theta, Want.EXPECTED)
    cov = invert_definite(information)
    if cov is None:
        return np.full_like(theta, np.nan), information
    return cov @ (score + _adjustment(likelihood, theta, cov)), information


def _reduce(
    likelihood: RowLikelihood, theta: Array, maxiter: int
) -> tuple[Array, bool, int]:
    """Solve score + A = 0, by scoring steps that Broyden's updates accelerate."""
    step, information = _adjusted_step(likelihood, theta)
    inverse = np.eye(len(theta))
    for iteration in range(maxiter):
        if step @ information @ step < _TOLERANCE:
            return theta + inverse @ step, True, iteration
        move = inverse @ step
        move /= max(1, 2 * likelihood.system.step_ratio(move[None])[0])
        for _ in range(20):
            new_step, new_information = _adjusted_step(likelihood, theta + move)
            if np.isfinite(new_step).all():
                break
            move /= 2
        else:
            break
        change, direction = inverse @ (step - new_step), information @ move
        if direction @ change > 0.05 * direction @ move:
            update = np.outer(move - change, direction @ inverse)
            inverse += update / (direction @ change)
        else:
            inverse = np.eye(len(theta))
        theta, step, information = theta + move, new_step, new_information
    return theta, bool(step @ information @ step < 1e-10), maxiter


def _reduce_mean_bias(
    likelihood: RowLikelihood, start: Array | None, maxiter: int
) -> Estimate:
    """Firth's estimate of the mean's terms, which is finite even under separation.

    Each round maximises the likelihood as tilted by the last round's adjustment.
    """
    family, system, steps = likelihood.family, likelihood.system, 0
    theta = first = likelihood.start() if start is None else start
    tilt, mean = np.zeros(system.size), system.slices[0]

    def tilted(point: Array, members: Array, exact: bool) -> tuple[Array, ...]:
        value, gradient, information = likelihood.objective(point, members, exact)
        return value + point @ tilt, gradient + tilt, information

    for rounds in range(maxiter + 1):
        information = likelihood.at(theta, Want.EXPECTED)[2]
        cov = np.zeros_like(information)
        cov[mean, mean] = np.linalg.pinv(information[mean, mean], 1e-12)
        change = _adjustment(likelihood, theta, cov) - tilt
        if is_settled := rounds > 0 and change @ cov @ change < _TOLERANCE:
            break
        tilt += change * (0.6 if rounds else 1)
        eta = likelihood.conditional_predictors(theta)
        is_infinite = family.underdispersion(likelihood.data, eta) is not None
        starts = (first if is_infinite else theta)[None]
        found = maximize(tilted, starts, maxiter=maxiter, step_ratio=system.step_ratio)
        theta, steps = found.point[0], steps + int(found.iterations[0])
    check_maximum(family, system, found)
    converged = bool(is_settled and found.status[0] == CONVERGED)
    llf = likelihood.value(theta)
    return Estimate(theta, llf, found.information[0], converged, steps, family)


def estimate_with_bias(
    likelihood: Likelihood,
    kind: str,
    start: Array | None,
    maxiter: int,
    maximum: Callable[[], Estimate],
) -> Estimate:
    """The "corrected" or "reduced" estimate. `maximum` finds that of the likelihood."""
    likelihood = cast(RowLikelihood, likelihood)
    if likelihood.family.adjusts_bias_of == "mean":
        return _reduce_mean_bias(likelihood, start, maxiter)
    found = maximum()
    theta, converged, steps = found.theta, True, 0
    if kind == "corrected":
        theta = theta + _adjusted_step(likelihood, theta)[0]
    else:
        theta, converged, steps = _reduce(likelihood, theta, maxiter)
    value, _, information = likelihood.at(theta, Want.OBSERVED)
    if not np.isfinite(value):
        raise NoEstimateError(
            f"The bias-{kind} estimate gives some rows an impossible mean or "
            "precision. Use the default links, or fit without bias=."
        )
    outcome = found.converged and converged, found.iterations + steps
    return Estimate(theta, float(value), information, *outcome, found.family)
