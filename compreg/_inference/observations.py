"""Limits for a new observation, which allow for the error in the estimates."""

from dataclasses import replace

import numpy as np
from scipy import special

from compreg._families.terms import Predictors
from compreg._inference.intervals import critical_values, laws_of
from compreg._inference.predictors import Fitted
from compreg._inference.quantities import mean_shares, predictors_of
from compreg._inference.small_sample.correction import Correction
from compreg._inference.small_sample.fits import correction_of
from compreg._inference.small_sample.laws import student_critical
from compreg._numerics import Array

# Rows whose limits would widen by less than this share one level, which is quicker.
_NEGLIGIBLE = 1e-3


def observation_limits(fitted: Fitted, alpha: float) -> Array:
    """The limits for a new row's shares, as 2 × parts × rows; NaN if there are none."""
    fit, family, count = fitted.fit, fitted.family, len(fitted.family.parts)
    if not family.has_likelihood or (family.takes_counts and fitted.totals is None):
        return np.full((2, count, fitted.system.n_rows), np.nan)
    found = correction_of(fit)
    if family.is_least_squares and family.n_parts == 2:
        eta, se = np.split(fitted.with_se(predictors_of(0)), 2)
        if found:
            t = student_critical(fit.df_resid, alpha)
        else:
            t = critical_values(fitted, predictors_of(0), alpha)[0]
        return family.exact_limits(eta, se**2, t)[:, :count]
    if found is None:
        return _quantiles(fitted, alpha)
    return _predictive_limits(fitted, _without_precision_bias(fitted, found), alpha)


def _quantiles(fitted: Fitted, alpha: float) -> Array:
    count = len(fitted.family.parts)
    return np.array([fitted.quantile(q, count) for q in (alpha / 2, 1 - alpha / 2)])


def _predictive_limits(fitted: Fitted, unbiased: Fitted, alpha: float) -> Array:
    """The `unbiased` law's quantiles, at a level that allows for the estimates."""
    count, z = len(fitted.family.parts), -special.ndtri(alpha / 2)
    mean, se = (v[:count] for v in np.split(fitted.with_se(mean_shares), 2))
    ends = None if fitted.family.has_beta_margins else _quantiles(unbiased, alpha)
    with np.errstate(all="ignore"):
        if ends is None:
            sd = np.sqrt(unbiased.each(lambda law, eta: law.variance(eta))[:count])
        else:
            # A mixture's variance says little of its tails, so go by its quantiles.
            width = np.diff(special.logit(ends), axis=0)[0] * mean * (1 - mean)
            sd = np.where(np.isfinite(width), width, ends[1] - ends[0]) / (2 * z)
        wanted = _normal_scores(fitted, se / sd, alpha)
    is_wider = (wanted > z * (1 + _NEGLIGIBLE)).any(axis=0)
    levels = np.where(is_wider, special.ndtr(-np.minimum(wanted, 7)), alpha / 2)
    if ends is None and is_wider.mean() > 0.5:
        # Most rows would not keep the usual quantiles, so those are not worked out.
        ends, is_wider = np.empty((2, *levels.shape)), np.ones_like(is_wider)
    ends = _quantiles(unbiased, alpha) if ends is None else ends
    return _at_levels(unbiased, ends, is_wider, levels) if is_wider.any() else ends


def _normal_scores(fitted: Fitted, relative_se: Array, alpha: float) -> Array:
    """The normal score of each limit, as parts × rows, given the mean's relative error.

    For normal errors it is t √(1 + h), with h the new row's leverage.
    """
    law, df_scatter = laws_of(fitted, mean_shares), _scatter_df(fitted)
    df, scale = (np.atleast_2d(v)[: len(relative_se)] for v in (law.df, law.scale))
    scale = np.nan_to_num(scale, nan=1)
    if fitted.squares:
        # A new group's scatter is as uncertain as the mean of the groups.
        t = student_critical(np.fmin(df, df_scatter), alpha) * scale
        t = np.maximum(t, -special.ndtri(alpha / 2))
    else:
        t = student_critical(df_scatter, alpha)
    return t * np.sqrt(1 + np.nan_to_num((relative_se * scale) ** 2, posinf=0))


def _at_levels(fitted: Fitted, ends: Array, chosen: Array, levels: Array) -> Array:
    """`ends`, with the `chosen` rows' at their own lower `levels`, parts × rows."""

    def block(eta: Predictors, rows: slice) -> Array:
        found, at = ends[..., rows].copy(), chosen[rows]
        if at.any():
            family = fitted.family_on(np.arange(rows.start, rows.stop)[at])
            eta, level = [v[:, at] for v in eta], levels[:, rows][:, at]
            found[..., at] = [
                family.quantile(eta, q, len(q)) for q in (level, 1 - level)
            ]
        return found

    # One part is in hand at a time.
    width = fitted.family.components * max(chosen.mean(), 1 / 8) / max(len(levels), 4)
    return fitted.rows(block, max(width, 1) / fitted.family.mean_cost)


def _scatter_df(fitted: Fitted) -> Array | float:
    """The degrees of freedom behind each row's variance: 2 / Var(ln φ)."""
    family = fitted.fit.family
    if family.precision_slot is None or family.allows_infinite_precision:
        return fitted.fit.df_resid
    quantity, system = predictors_of(family.precision_slot), fitted.system
    if len(system.equations[family.precision_slot].matrix) == 1 and not fitted.given:
        fitted = replace(fitted, system=system.take(np.arange(1)))
    eta, se = np.split(fitted.with_se(quantity), 2)
    se = se * laws_of(fitted, quantity).scale * family.link_precision.slopes(eta)[0]
    return np.maximum(2 / np.nan_to_num(se).min(axis=0).clip(1e-9) ** 2, 1)


def _without_precision_bias(fitted: Fitted, found: Correction) -> Fitted:
    """The fit on the same rows, with the precision's bias taken out."""
    theta, shift = fitted.theta.copy(), found.shift[: fitted.fit.regression.system.size]
    if found.power:
        # Scale the whole predictor, so that φ stays positive in every row.
        at = fitted.system.slices[1]
        pair = np.column_stack([shift, theta[: len(shift)]])[at]
        moved, whole = np.linalg.solve(found.working[at, at], pair).T
        theta[at] *= np.exp(moved @ whole / (whole @ whole))
    else:
        theta[: len(shift)] += shift
    return replace(fitted, theta=theta)
