"""Residuals of the fitted rows, as parts × rows, and the variation explained."""

import numpy as np

from compreg._families.terms import Predictors
from compreg._fit.record import Fit
from compreg._inference.predictors import fitted_on
from compreg._numerics import Array, Seed

# Not a number that users pick, lest their simulated data share its random stream.
FIXED_SEED = 0x5EED_C0DA


def fitted_shares(fit: Fit, random: str = "given") -> Array:
    return fitted_on(fit, None, None, random)[0][1].mean()


def pearson_residuals(fit: Fit) -> Array:
    sample, count = fit.regression.rows, len(fit.family.parts)
    fitted = fitted_on(fit, None, "mean")[0][1]

    def block(eta: Predictors, at: slice) -> Array:
        gaps = sample.shares(at)[:count] - fitted.family.mean(eta)[:count]
        return gaps / np.sqrt(fitted.family_on(at).residual_variance(eta)[:count])

    return fitted.rows(block)


def pseudo_residuals(fit: Fit, rng: Seed = FIXED_SEED) -> Array:
    data, count, uniform = fit.regression.data, len(fit.family.parts), None
    if fit.family.has_point_masses:
        uniform = 1 - np.random.default_rng(rng).random((count, data.shape[1]))

    def block(eta: Predictors, at: slice) -> Array:
        places = None if uniform is None else uniform[:, at]
        return fit.family.normal_scores(data[:, at], eta, count, places)

    return fitted_on(fit, None)[0][1].rows(block)


def standardized_residuals(fit: Fit) -> Array:
    """Residuals of about unit variance on the scale that is fitted."""
    if fit.family.is_least_squares:
        return pseudo_residuals(fit)
    residuals = pearson_residuals(fit)
    if fit.family.has_likelihood:
        return residuals
    dispersion = np.average(residuals**2, 1, fit.regression.rows.weights, keepdims=True)
    return residuals / np.sqrt(dispersion * fit.regression.spec.nobs / fit.df_resid)


def squared_correlation(fit: Fit) -> float:
    """Between observed and fitted values: on the link's scale, unless some are 0."""
    sample, spec = fit.regression.rows, fit.regression.spec
    pair = np.array([sample.shares(), fitted_shares(fit, "zero")])
    if not spec.parts_with_zeros:
        pair = np.log(pair)
        if spec.one_share:
            pair = np.array([fit.family.link.predictors(logs) for logs in pair])
        else:
            pair -= pair.mean(axis=1, keepdims=True)
    pair -= np.average(pair, axis=2, weights=sample.weights, keepdims=True)
    weighted = pair if sample.weights is None else pair * sample.weights
    moments = np.einsum("ajn,bjn->ab", weighted, pair)
    if moments[1, 1] <= 1e-20 * moments[0, 0]:
        return 0.0
    return float(moments[0, 1] ** 2 / (moments[0, 0] * moments[1, 1]))
