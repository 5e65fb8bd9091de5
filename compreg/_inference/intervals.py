"""Limits for predictions: of a quantity, of the mean shares, and of a new row."""

from dataclasses import replace

import numpy as np
from scipy import special

from compreg._families.base import Predictors
from compreg._inference.predictors import Fitted
from compreg._inference.quantities import Quantity, mean_shares, predictors_of
from compreg._inference.reference import law_of, student_law
from compreg._inference.small_sample.correction import Correction, Listed, Wishart
from compreg._inference.small_sample.fits import correction_of
from compreg._inference.small_sample.laws import Law, student_reach
from compreg._inference.softmax import has_many_softmax_parts
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.logratios import sum_of_others
from compreg._numerics.roots import cov_of

_SIDES = np.reshape([-1, 1], (2, 1, 1))
# Rows whose limits would widen by less than this share one level, which is quicker.
_NEGLIGIBLE = 1e-3
# Parameters times fitted rows, past which a gradient for each share takes too long.
_MOST_FOR_GRADIENTS = 100_000


def _laws(fitted: Fitted, quantity: Quantity) -> Law:
    """The law of each value of a quantity, as m × rows; or one that serves them all."""
    fit, found = fitted.fit, correction_of(fitted.fit)
    if found is None:
        return law_of(fit, np.zeros(0))
    is_own_level = not getattr(fitted.given, "is_average", True)
    if found.hides_levels or (fit.errors.is_sandwich and is_own_level):
        # An absorbed level's effect is fitted to its own rows, and hides their error.
        return Law(scale=np.nan)
    with np.errstate(all="ignore"):
        equations = set(quantity(fitted.family_on(slice(1)), fitted.eta(slice(1)))[1])
    is_uniform = all(isinstance(source, Wishart) for source in found.sources)
    if found.is_slight or (
        is_uniform and (equations == {0} or fit.family.is_least_squares)
    ):
        return law_of(
            fit, np.eye(1, len(fit.theta), fitted.system.slices[min(equations)].start)
        )
    if (
        quantity is mean_shares
        and len(fit.theta) * fit.regression.spec.n_rows > _MOST_FOR_GRADIENTS
        and has_many_softmax_parts(fitted.family)
        and not (fitted.given or fitted.squares or fit.family.precision_slot == 0)
        and not any(isinstance(source, Listed) for source in found.sources)
    ):
        return _laws_of_many_shares(fitted, found)

    def block(eta: Predictors, rows: slice) -> Array:
        gradients, variance = fitted.gradients(
            quantity(fitted.family_on(rows), eta)[1], rows
        )
        flat = gradients.reshape(variance.size, -1)
        extra = variance.ravel() - ((flat @ fit.cov) * flat).sum(axis=1)
        law = law_of(fit, flat, np.maximum(extra, 0) if fitted.given else 0)
        fields = law.df, law.scale, law.shift, law.up, law.down, law.bend
        return np.reshape(np.broadcast_arrays(*fields), (-1, *variance.shape))

    size = len(fit.theta)
    fields = fitted.rows(block, size * min(size, 24) // 8 + 1)
    return Law(*fields, is_floored=not fit.errors.is_sandwich)  # type: ignore[misc]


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


def reach(fitted: Fitted, quantity: Quantity, alpha: float) -> Array:
    """The standard errors by which limits lie below and above: 2 × m × rows, or 1s."""
    ends = np.array(_laws(fitted, quantity).reach(alpha))
    return ends if ends.ndim == 3 else ends.reshape(2, 1, 1)


def limits(
    fitted: Fitted, quantity: Quantity, values: Array, se: Array, alpha: float
) -> Array:
    """A quantity's lower and upper limits, as 2 × m × rows."""
    return values + _SIDES * reach(fitted, quantity, alpha) * se


def chance_limits(
    fitted: Fitted, quantity: Quantity, chances: Array, se: Array, alpha: float
) -> Array:
    """The same for chances, formed on their logit scale."""
    spread = chances * (1 - chances)
    steps = (
        _SIDES
        * reach(fitted, quantity, alpha)
        * se
        / np.where(spread > 0, spread, np.inf)
    )
    return np.where(spread > 0, special.expit(special.logit(chances) + steps), chances)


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
    family = fitted.family
    count = len(fitted.family.parts)
    found = correction_of(fitted.fit)
    if not family.has_likelihood or (
        fitted.fit.family.takes_counts and fitted.totals is None
    ):
        return np.full((2, count, fitted.system.n_rows), np.nan)
    if family.is_least_squares and family.n_parts == 2:
        eta, se = np.split(fitted.with_se(predictors_of(0)), 2)
        ends = (
            student_reach(fitted.fit.df_resid, alpha)
            if found
            else reach(fitted, predictors_of(0), alpha)[0]
        )
        return family.exact_limits(eta, se**2, ends)[:, :count]
    if found is None:
        return np.array([fitted.quantile(q, count) for q in (alpha / 2, 1 - alpha / 2)])
    return _predictive_limits(fitted, found, alpha)


def _predictive_limits(fitted: Fitted, found: Correction, alpha: float) -> Array:
    """Quantiles at the unbiased precision, at a level that allows for the estimates.

    For normal errors, that level is Φ(t √(1 + h)), with h the new row's leverage.
    """
    count, z = len(fitted.family.parts), -special.ndtri(alpha / 2)
    of_mean, unbiased = _laws(fitted, mean_shares), _shifted(fitted, found)
    mean, se = (v[:count] for v in np.split(fitted.with_se(mean_shares), 2))
    df, scale = (np.atleast_2d(v)[:count] for v in (of_mean.df, of_mean.scale))
    df_scatter = _scatter_df(fitted)
    scale = np.nan_to_num(scale, nan=1)
    if fitted.squares:
        # A new group's scatter is as uncertain as the mean of the groups.
        t = np.maximum(student_reach(np.fmin(df, df_scatter), alpha) * scale, z)
    else:
        t = student_reach(df_scatter, alpha)

    def usual() -> Array:
        return np.array(
            [unbiased.quantile(q, count) for q in (alpha / 2, 1 - alpha / 2)]
        )

    ends = None if fitted.family.known_to_scipy else usual()
    with np.errstate(all="ignore"):
        if ends is None:
            sd = np.sqrt(
                unbiased.each(lambda family, eta: family.variance(eta))[:count]
            )
        else:
            width = np.diff(special.logit(ends), axis=0)[0] * mean * (1 - mean)
            sd = np.where(np.isfinite(width), width, ends[1] - ends[0]) / (2 * z)
        wanted = t * np.sqrt(1 + np.nan_to_num((se * scale / sd) ** 2, posinf=0))
    is_wider = (wanted > z * (1 + _NEGLIGIBLE)).any(axis=0)
    levels = np.where(is_wider, special.ndtr(-np.minimum(wanted, 7)), alpha / 2)
    if ends is None and is_wider.mean() > 0.5:
        is_wider[:] = True
    elif ends is None:
        ends = usual()

    def widened(eta: Predictors, rows: slice) -> Array:
        at = is_wider[rows]
        own = np.empty((2, count, len(at))) if ends is None else ends[..., rows].copy()
        if at.any():
            family = fitted.family_on(np.arange(rows.start, rows.stop)[at])
            level = levels[:, rows][:, at]
            own[..., at] = [
                family.quantile([v[:, at] for v in eta], q, count)
                for q in (level, 1 - level)
            ]
        return own

    if ends is not None and not is_wider.any():
        return ends
    # One part is in hand at a time.
    width = fitted.family.components * max(is_wider.mean(), 1 / 8) / max(count, 4)
    return unbiased.rows(widened, max(width, 1) / fitted.family.mean_cost)


def _scatter_df(fitted: Fitted) -> Array | float:
    """The degrees of freedom behind each row's variance: 2 / Var(ln φ)."""
    family = fitted.fit.family
    if family.precision_slot is None or family.takes_counts:
        return fitted.fit.df_resid
    quantity, system = predictors_of(family.precision_slot), fitted.system
    if len(system.equations[family.precision_slot].matrix) == 1 and not fitted.given:
        fitted = replace(fitted, system=system.take(np.arange(1)))
    eta, se = np.split(fitted.with_se(quantity), 2)
    se = se * _laws(fitted, quantity).scale * family.link_precision.slopes(eta)[0]
    return np.maximum(2 / np.nan_to_num(se).min(axis=0).clip(1e-9) ** 2, 1)


def _shifted(fitted: Fitted, found: Correction) -> Fitted:
    """The same rows, with the precision's bias taken out."""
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
