"""Confidence limits for predictions: of any quantity, and of the mean shares."""

from dataclasses import replace

import numpy as np
from scipy import special

from compreg._families.terms import Predictors
from compreg._inference.absorbed import GivenLevels
from compreg._inference.predictors import Fitted
from compreg._inference.quantities import Quantity, mean_shares
from compreg._inference.reference import law_of, student_law
from compreg._inference.small_sample.correction import Correction, Listed, Wishart
from compreg._inference.small_sample.fits import correction_of
from compreg._inference.small_sample.laws import Law
from compreg._inference.softmax import has_many_softmax_parts
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.logratios import sum_of_others
from compreg._numerics.roots import cov_of

_SIDES = np.reshape([-1, 1], (2, 1, 1))
# Parameters times fitted rows, past which a gradient for each share takes too long.
_MOST_FOR_GRADIENTS = 100_000


def laws_of(fitted: Fitted, quantity: Quantity) -> Law:
    """The law of each value of a quantity, as m × rows; or one that serves them all."""
    fit, found = fitted.fit, correction_of(fitted.fit)
    if found is None:
        return law_of(fit, np.zeros(0))
    is_own_level = isinstance(fitted.given, GivenLevels) and not fitted.given.is_average
    if found.hides_levels or (fit.errors.is_sandwich and is_own_level):
        # An absorbed level's effect is fitted to its own rows, and hides their error.
        return Law(scale=np.nan)
    with np.errstate(all="ignore"):
        equations = set(quantity(fitted.family_on(slice(1)), fitted.eta(slice(1)))[1])
    of_mean_alone = equations == {0} or fit.family.is_least_squares
    is_uniform = of_mean_alone and all(isinstance(s, Wishart) for s in found.sources)
    if found.is_slight or is_uniform:
        first = fitted.system.slices[min(equations)].start
        return law_of(fit, np.eye(1, len(fit.theta), first))
    if quantity is mean_shares and _takes_bounds(fitted, found):
        return _laws_of_many_shares(fitted, found)

    def block(eta: Predictors, rows: slice) -> Array:
        slopes = quantity(fitted.family_on(rows), eta)[1]
        gradients, variance = fitted.gradients(slopes, rows)
        flat = gradients.reshape(variance.size, -1)
        extra = variance.ravel() - ((flat @ fit.cov) * flat).sum(axis=1)
        law = law_of(fit, flat, np.maximum(extra, 0) if fitted.given else 0)
        fields = law.df, law.scale, law.shift, law.up, law.down, law.curvature
        return np.reshape(np.broadcast_arrays(*fields), (-1, *variance.shape))

    size = len(fit.theta)
    fields = fitted.rows(block, size * min(size, 24) // 8 + 1)
    return replace(Law(*fields), is_floored=not fit.errors.is_sandwich)


def _takes_bounds(fitted: Fitted, found: Correction) -> bool:
    """Whether a gradient for each share would be slow, and bounds can stand in."""
    fit = fitted.fit
    return (
        len(fit.theta) * fit.regression.spec.n_rows > _MOST_FOR_GRADIENTS
        and has_many_softmax_parts(fitted.family)
        and fit.family.precision_slot not in fit.family.mean_slots
        and not (fitted.given or fitted.squares)
        and not any(isinstance(source, Listed) for source in found.sources)
    )


def _laws_of_many_shares(fitted: Fitted, found: Correction) -> Law:
    """With each error at its bound, no share needs a gradient of its own."""

    def variances(cov: Array) -> Array:
        return np.split(replace(fitted, cov=cov).with_se(mean_shares), 2)[1] ** 2

    working = variances(cov_of(found.working))
    errors = [variances(s.axes @ s.bound @ s.axes.T) for s in found.sources]
    lost = variances(cov_of(found.lost)) if found.lost.size else 0
    with np.errstate(all="ignore"):
        ratio = variances(cov_of(found.root)) / variances(fitted.cov)
        error = np.max([0 * working, *errors], axis=0) / working
        return student_law(fitted.fit, ratio, lost / working, error)


def critical_values(fitted: Fitted, quantity: Quantity, alpha: float) -> Array:
    """How many standard errors the limits lie below and above, as 2 × m × rows.

    An axis of length 1 serves all.
    """
    ends = np.array(laws_of(fitted, quantity).critical_values(alpha))
    return ends if ends.ndim == 3 else ends.reshape(2, 1, 1)


def limits(
    fitted: Fitted, quantity: Quantity, values: Array, se: Array, alpha: float
) -> Array:
    """A quantity's lower and upper limits, as 2 × m × rows."""
    return values + _SIDES * critical_values(fitted, quantity, alpha) * se


def chance_limits(
    fitted: Fitted, quantity: Quantity, chances: Array, se: Array, alpha: float
) -> Array:
    """The `limits` of chances, formed on their logit scale."""
    slope = chances * (1 - chances)
    se_logit = se / np.where(slope > 0, slope, np.inf)
    logits = limits(fitted, quantity, special.logit(chances), se_logit, alpha)
    return np.where(slope > 0, special.expit(logits), chances)


def mean_limits(fitted: Fitted, mean: Array, se: Array, alpha: float) -> Array:
    """The `limits` of the mean shares, formed on each one's logit scale."""
    count = len(fitted.family.parts)
    steps = -_SIDES * critical_values(fitted, mean_shares, alpha)[:, :count]
    steps = np.broadcast_to(steps, (2, count, mean.shape[1]))

    def block(rows: slice) -> Array:
        share, rest = mean[:count, rows], sum_of_others(mean[:, rows])[:count]
        with np.errstate(all="ignore"):
            factor = np.exp(steps[..., rows] * (se[:count, rows] / (share * rest)))
            return np.where(share * rest > 0, share / (share + rest * factor), share)

    return fill_rows(block, mean.shape[1], len(mean), axis=-1)
