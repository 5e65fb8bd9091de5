"""Pseudo-residuals set against those of data simulated from the fit, and refitted."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import log_ndtr

from compreg._inference.resampling import Resampler, replicate
from compreg._likelihood.likelihood import Estimate, Likelihood
from compreg._numerics import Array


def pseudo_residuals(
    likelihood: Likelihood, fit: Estimate, rng: np.random.Generator, count: int
) -> Array:
    eta = likelihood.conditional_predictors(fit.theta)
    uniform = 1 - rng.random((count, likelihood.system.n_rows))
    with np.errstate(all="ignore"):
        return fit.family.normal_scores(likelihood.data, eta, count, uniform)


def sorted_residuals(
    likelihood: Likelihood, fit: Estimate, rng: np.random.Generator, count: int
) -> Array:
    return np.sort(pseudo_residuals(likelihood, fit, rng, count), axis=1)


def _features(
    likelihood: Likelihood, fit: Estimate, rng: np.random.Generator, count: int
) -> Array:
    """Each part's Anderson–Darling distance from N(0, 1), then Fisher's z of pairs."""
    residuals = pseudo_residuals(likelihood, fit, rng, count)
    ordered, n = np.sort(residuals, axis=1), residuals.shape[1]
    tails = log_ndtr(ordered) + log_ndtr(-ordered[:, ::-1])
    distances = -n - tails @ (2 * np.arange(n) + 1) / n
    if count < 3:
        return distances
    pairs = np.corrcoef(residuals)[np.triu_indices(count, 1)]
    return np.concatenate(
        [distances, np.arctanh(np.clip(pairs, -1 + 1e-12, 1 - 1e-12))]
    )


@dataclass(frozen=True)
class ResidualTests:
    """Normality for each part, then dependence if there are three parts or more."""

    statistics: Array
    pvalues: Array
    n_rows: int
    n_refits: int


def check_residuals(
    resampler: Resampler,
    count: int,
    nrep: int,
    max_rows: int,
    rng: np.random.Generator,
    n_jobs: int,
) -> ResidualTests:
    likelihood = resampler.likelihood
    if likelihood.system.n_rows > max_rows:
        likelihood = likelihood.take(likelihood.subsample(max_rows, rng)[0])
        fit = resampler.refit(likelihood)
        if fit is None:
            raise ValueError(
                f"The model cannot be fitted to {max_rows:,} of the rows; raise "
                "max_rows."
            )
        resampler = replace(resampler, likelihood=likelihood, estimate=fit)
    features = partial(_features, count=count)
    simulated = replicate(resampler, features, nrep, rng, n_jobs)
    observed = features(likelihood, resampler.estimate, rng)
    table = np.array([observed, *(row for row in simulated if row is not None)])
    if len(table) < max(2, nrep // 2):
        raise ValueError(
            "Most data sets simulated from this fit could not be refitted; "
            "the model has too many parameters for its rows."
        )
    statistics = table[:, :count]
    if count >= 3:
        # The data and the simulations are standardised alike, so ranks stay uniform.
        pairs = table[:, count:] - table[:, count:].mean(axis=0)
        dependence = (pairs**2 / pairs.var(axis=0)).mean(axis=1)
        statistics = np.column_stack([statistics, dependence])
    pvalues = (statistics >= statistics[0]).mean(axis=0)
    return ResidualTests(
        statistics[0], pvalues, likelihood.system.n_rows, len(table) - 1
    )
