"""The correction that suits a fit, found when it is first asked for."""

from dataclasses import replace
from itertools import product

import numpy as np

from compreg._fit.integrated import IntegratedLikelihood
from compreg._fit.likelihood import Likelihood
from compreg._fit.record import Fit, lasting
from compreg._inference.fitting import bread_of, record
from compreg._inference.sandwich import sandwich_of
from compreg._inference.small_sample.clusters import for_sandwich, row_factors
from compreg._inference.small_sample.correction import Correction, Wishart
from compreg._inference.small_sample.groups import for_groups, group_factors
from compreg._inference.small_sample.incidental import relative_bias
from compreg._inference.small_sample.precision import fitted_values, for_precision
from compreg._inference.small_sample.working import total, working_information
from compreg._numerics import Array
from compreg._terms.random import is_nested


def correction_of(fit: Fit) -> Correction | None:
    """None if the tests are to be uncorrected, or the fit has no covariance."""
    if not fit.small_sample:
        return None
    if fit.regression.sample is None:
        return kept_correction(fit)
    if "correction" not in fit.memo:
        try:
            with fit.regression.threads():
                found = _worked_out(fit)
        except np.linalg.LinAlgError:
            found = None
        if found:
            pairs = product(fit.regression.absorbed, fit.errors.clusters)
            hidden = any(is_nested(block.codes, codes) for block, codes in pairs)
            found = replace(found, inflation=relative_bias(fit), hides_levels=hidden)
        fit.memo["correction"] = found
    return fit.memo["correction"]


@lasting
def kept_correction(fit: Fit) -> Correction | None:
    """The correction, with nothing in it that describes single rows."""
    found = fit.regression.sample and correction_of(fit)
    sets = [fit.layout.slopes, *fit.layout.terms.values()]
    return found.without_rows(fit.slopes, sets) if found else None


def model_correction(likelihood: Likelihood, theta: Array, cov: Array) -> Correction:
    """The correction of `cov`, an inverse of the information."""
    found, mean = for_precision(likelihood, theta, cov), likelihood.system.equations[0]
    if isinstance(likelihood, IntegratedLikelihood):
        return for_groups(found, likelihood, theta, cov)
    if not likelihood.family.has_normal_errors:
        return found
    axes, n = found.working[:, : mean.size], total(likelihood, np.ones(1))
    df = n - fitted_values(likelihood, axes[: mean.size]) / mean.width
    root, source = found.root.copy(), Wishart(axes, df, mean.width)
    # Least squares has the unbiased covariance already.
    root[: mean.size] *= 1 if likelihood.family.is_least_squares else np.sqrt(n / df)
    method = "the errors' estimated covariance (Hotelling)"
    return replace(found, root=root, sources=(source,), method=method)


def _worked_out(fit: Fit) -> Correction | None:
    if fit.bias and fit.family.adjusts_bias_of == "all":
        return _of_adjusted(fit)
    if fit.errors.is_sandwich:
        return _of_sandwich(fit)
    if not np.isfinite(fit.cov).all():
        return None
    return model_correction(fit.likelihood, fit.theta, fit.cov)


def _of_sandwich(fit: Fit) -> Correction | None:
    likelihood, theta, sample = fit.likelihood, fit.theta, fit.regression.rows
    bread = bread_of(fit.regression, fit.estimate, fit.errors)[0]
    if not np.isfinite(bread).all():
        return None
    if isinstance(likelihood, IntegratedLikelihood):
        working = group_factors(likelihood, theta, bread)
    else:
        working = working_information(likelihood, theta), row_factors(likelihood, theta)
    counted = likelihood
    if sample.prob_weights is not None:
        counted = replace(likelihood, weights=sample.freq_weights)
    base = for_precision(counted, theta, bread)
    middle = sandwich_of(fit.regression, fit.errors)
    return for_sandwich(base, likelihood, theta, middle, fit.cov, bread, *working)


def _of_adjusted(fit: Fit) -> Correction | None:
    """The maximum's correction, less the shift that bias= has given the precision."""
    estimate = fit.likelihood.estimate(fit.theta)
    found = _worked_out(record(fit.regression, estimate, fit.errors))
    if found is None:
        return None
    # The excess spans the precision's directions, and no others.
    directions = np.column_stack([found.excess, estimate.theta - fit.theta])
    moved = np.linalg.solve(found.working, directions)
    along = np.linalg.lstsq(moved[:, :-1], moved[:, -1])[0]
    return replace(found, shift=found.shift + found.excess @ along)
