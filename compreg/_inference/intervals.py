"""Limits for predictions: of a quantity, of the mean shares, and of a new row."""

import numpy as np

from compreg._inference.predictors import Fitted, Quantity, mean_shares, predictors_of
from compreg._inference.reference import law_of
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.logratios import sum_of_others

_SIDES = np.reshape([-1, 1], (2, 1, 1))


def reach(fitted: Fitted, quantity: Quantity, alpha: float) -> Array:
    """The standard errors by which limits lie below and above: 2 × m × rows, or 1s."""
    return np.reshape(law_of(fitted.fit, np.zeros(0)).reach(alpha), (2, 1, 1))


def limits(
    fitted: Fitted, quantity: Quantity, values: Array, se: Array, alpha: float
) -> Array:
    """A quantity's lower and upper limits, as 2 × m × rows."""
    return values + _SIDES * reach(fitted, quantity, alpha) * se


def mean_limits(fitted: Fitted, mean: Array, se: Array, alpha: float) -> Array:
    """The same for the mean shares, formed on each one's logit scale."""
    count = len(fitted.family.parts)
    steps = -_SIDES * reach(fitted, mean_shares, alpha)[:, :count]
    steps = np.broadcast_to(steps, (2, count, mean.shape[1]))

    def block(rows: slice) -> Array:
        own, rest = mean[:count, rows], sum_of_others(mean[:, rows])[:count]
        with np.errstate(all="ignore"):
            factor = np.exp(steps[..., rows] * (se[:count, rows] / (own * rest)))
            return np.where(own * rest > 0, own / (own + rest * factor), own)

    return fill_rows(block, mean.shape[1], len(mean), axis=-1)


def observation_limits(fitted: Fitted, alpha: float) -> Array:
    """The limits for each share of a new row, as 2 × parts × rows."""
    family, count = fitted.family, len(fitted.family.parts)
    if not family.has_likelihood:
        return np.full((2, count, fitted.system.n_rows), np.nan)
    if family.is_least_squares and family.n_parts == 2:
        eta, se = np.split(fitted.with_se(predictors_of(0)), 2)
        return family.exact_limits(
            eta, se**2, reach(fitted, predictors_of(0), alpha)[0]
        )[:, :count]
    return np.array([fitted.quantile(q, count) for q in (alpha / 2, 1 - alpha / 2)])
