"""Bias correction and reduction (Firth 1993; Kosmidis and Firth 2009)."""

from dataclasses import replace
from typing import Any

import numpy as np

from compreg._families.base import Want
from compreg._fit.likelihood import Estimate
from compreg._fit.rows import RowLikelihood
from compreg._fit.runaway import NoEstimateError, check_maximum
from compreg._numerics import Array
from compreg._numerics.blocks import thread_sum
from compreg._numerics.newton import CONVERGED, invert_definite, maximize

# The last step, which is still taken, is then a millionth of a standard error.
_TOLERANCE = 1e-12


def _adjustment(likelihood: RowLikelihood, theta: Array, cov: Array) -> Array:
    """Firth's A, which is added to the score."""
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
            inverse += np.outer(move - change, direction @ inverse) / (
                direction @ change
            )
        else:
            inverse = np.eye(len(theta))
        theta, step, information = theta + move, new_step, new_information
    return theta, bool(step @ information @ step < 1e-10), maxiter


def reduce_mean_bias(likelihood: Any, start: Array | None, maxiter: int) -> Estimate:
    """Firth's estimate of the mean's terms, which is finite even under separation.

    Each round maximises the likelihood as tilted by the last round's adjustment.
    """
    system, mean, steps = likelihood.system, likelihood.system.slices[0], 0
    theta = first = likelihood.start() if start is None else start
    tilt = np.zeros(system.size)

    def tilted(point: Array, members: Array, exact: bool) -> tuple[Array, ...]:
        value, gradient, information = likelihood.evaluate(
            point, members, Want.OBSERVED if exact else Want.EXPECTED
        )
        return value + point @ tilt, gradient + tilt, information

    for rounds in range(maxiter + 1):
        cov = np.zeros((system.size, system.size))
        cov[mean, mean] = np.linalg.pinv(
            likelihood.at(theta, Want.EXPECTED)[2][mean, mean], 1e-12
        )
        change = _adjustment(likelihood, theta, cov) - tilt
        if is_settled := rounds > 0 and change @ cov @ change < _TOLERANCE:
            break
        tilt += change * (0.6 if rounds else 1)
        # From an infinite precision, a search cannot find its way back.
        eta = likelihood.conditional_predictors(theta)
        theta = (
            theta
            if likelihood.family.shortfall(likelihood.data, eta) is None
            else first
        )
        found = maximize(
            tilted, theta[None], maxiter=maxiter, step_ratio=system.step_ratio
        )
        theta, steps = found.point[0], steps + int(found.iterations[0])
    check_maximum(likelihood.family, system, found)
    converged = bool(is_settled and found.status[0] == CONVERGED)
    return Estimate(
        theta,
        likelihood.value(theta),
        found.information[0],
        converged,
        steps,
        likelihood.family,
    )


def adjust_bias(
    likelihood: Any, estimate: Estimate, kind: str, maxiter: int
) -> Estimate:
    """Move a maximum-likelihood estimate to its "corrected" or "reduced" version."""
    theta, converged, steps = estimate.theta, True, 0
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
    return replace(
        estimate,
        theta=theta,
        llf=float(value),
        information=information,
        converged=estimate.converged and converged,
        iterations=estimate.iterations + steps,
    )
