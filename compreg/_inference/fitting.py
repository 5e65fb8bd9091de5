"""From a maximum to the record of a fit: its bias, and its covariance."""

from dataclasses import replace

import numpy as np

from compreg._checks.messages import listing, warn
from compreg._families.terms import Want
from compreg._fit.cov_types import CovarianceType
from compreg._fit.likelihood import Estimate
from compreg._fit.record import Fit
from compreg._fit.regression import Regression
from compreg._inference.sandwich import sandwich_of
from compreg._numerics import Array
from compreg._numerics.newton import invert_definite


def record(
    regression: Regression,
    estimate: Estimate,
    errors: CovarianceType,
    bias: str | None = None,
    use_t: bool | None = None,
    small_sample: bool = False,
) -> Fit:
    """The fit at an estimate, with the covariance that `errors` asks for."""
    cov, errors = bread_of(regression, estimate, errors)
    df_resid = regression.df_resid
    # A likelihood of the user's own has no working model from which to correct it.
    small_sample = bool(small_sample) and use_t is None and not regression.override
    if not errors.is_sandwich:
        cov *= regression.unbiasing_factor
    if use_t is None:
        use_t = regression.family.is_least_squares and not errors.is_sandwich
    fit = Fit(regression, estimate, errors, cov, df_resid, bias, use_t, small_sample)
    if errors.is_sandwich:
        middle = score_variance(fit, errors)
        if regression.penalty is not None:
            # A smooth's bands allow for the bias that its penalty may cause.
            middle = middle + regression.penalty @ regression.penalty.T
        fit = replace(fit, cov=cov @ middle @ cov)
    if fit.shrinkage:
        fit = replace(fit, df_resid=df_resid + fit.shrinkage)
    if len(errors.clusters) == 2 and (negative := np.isnan(fit.se)).any():
        warn(
            f"Two-way clustering gives {listing(np.array(fit.layout.names)[negative])} "
            "a negative variance, and so no standard error. That is usual for terms "
            "that are constant within clusters, or with few clusters; cluster one way "
            "for those."
        )
    return fit


def bread_of(
    regression: Regression, estimate: Estimate, errors: CovarianceType
) -> tuple[Array, CovarianceType]:
    """The inverse of the information, or NaN; and the kind of errors that it gives."""
    cov = None if errors.kind == "eim" else invert_definite(estimate.information)
    if cov is None and regression.has_expected_information:
        # Away from the maximum, the observed information may not be definite.
        expected = regression.likelihood.at(estimate.theta, Want.EXPECTED)[2]
        cov = invert_definite(expected)
        errors = errors if errors.is_sandwich else CovarianceType("eim")
    return np.full(estimate.information.shape, np.nan) if cov is None else cov, errors


def score_variance(fit: Fit, errors: CovarianceType) -> Array:
    """The middle of a sandwich: the variance of the total score, as θ × θ."""
    scores = fit.likelihood.unit_scores(fit.theta)
    return sandwich_of(fit.regression, errors).meat(scores, len(fit.theta))
