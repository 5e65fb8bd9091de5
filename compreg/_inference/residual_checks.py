"""Pseudo-residuals set against those of data simulated from the fit, and refitted."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import betaincinv, log_ndtr, ndtr, ndtri

from compreg._fit.likelihood import Estimate, Likelihood
from compreg._fit.record import Fit
from compreg._inference.resampling import Resampler, replicate, simulator
from compreg._numerics import Array, Seed

_MOST_ROWS_REFITTED = 2_000
_MOST_QUANTILES = 600


def _pseudo_residuals(
    likelihood: Likelihood, fit: Estimate, rng: np.random.Generator, count: int
) -> Array:
    eta = likelihood.conditional_predictors(fit.theta)
    uniform = 1 - rng.random((count, likelihood.system.n_rows))
    with np.errstate(all="ignore"):
        return fit.family.normal_scores(likelihood.data, eta, count, uniform)


def _sorted_residuals(
    likelihood: Likelihood, fit: Estimate, rng: np.random.Generator, count: int
) -> Array:
    return np.sort(_pseudo_residuals(likelihood, fit, rng, count), axis=1)


def _features(
    likelihood: Likelihood, fit: Estimate, rng: np.random.Generator, count: int
) -> Array:
    """Each part's Anderson–Darling distance from N(0, 1), then Fisher's z of pairs."""
    residuals = _pseudo_residuals(likelihood, fit, rng, count)
    ordered, n = np.sort(residuals, axis=1), residuals.shape[1]
    tails = log_ndtr(ordered) + log_ndtr(-ordered[:, ::-1])
    distances = -n - tails @ (2 * np.arange(n) + 1) / n
    if count < 3:
        return distances
    pairs = np.corrcoef(residuals)[np.triu_indices(count, 1)]
    return np.concatenate([distances, np.arctanh(pairs.clip(-1 + 1e-12, 1 - 1e-12))])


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
            "the model has too many parameters for its rows. Use fewer terms."
        )
    statistics = table[:, :count]
    if count >= 3:
        # The data and the simulations are standardised alike, so ranks stay uniform.
        pairs = table[:, count:] - table[:, count:].mean(axis=0)
        dependence = (pairs**2 / pairs.var(axis=0)).mean(axis=1)
        statistics = np.column_stack([statistics, dependence])
    pvalues = (statistics >= statistics[0]).mean(axis=0)
    n_rows = likelihood.system.n_rows
    return ResidualTests(statistics[0], pvalues, n_rows, len(table) - 1)


def qq_points(
    fit: Fit, residuals: Array, envelope: bool, alpha: float, nrep: int, rng: Seed
) -> tuple[Array, Array, Array | None]:
    """Normal quantiles, sorted residuals and band, thinned but for the tails."""
    frequency = fit.regression.rows.freq_weights
    n = round(fit.regression.spec.nobs)
    ranks = np.arange(min(n, _MOST_QUANTILES))
    if n > _MOST_QUANTILES:
        # Even steps on the normal scale keep every point in the tails.
        scores = np.linspace(-1, 1, _MOST_QUANTILES) * -ndtri(0.5 / n)
        ranks = np.unique((ndtr(scores) * n).astype(int))
    if frequency is None:
        shown = np.sort(residuals, axis=1)[:, ranks]
    else:
        picks = [
            order[np.searchsorted(np.cumsum(frequency[order])[:-1], ranks + 0.5)]
            for order in np.argsort(residuals, axis=1)
        ]
        shown = np.take_along_axis(residuals, np.array(picks), axis=1)
    ends, band = np.array([alpha / 2, 1 - alpha / 2]), None
    are_whole = frequency is None or not (frequency % 1).any()
    if envelope and n <= _MOST_ROWS_REFITTED and are_whole:
        statistic = partial(_sorted_residuals, count=len(shown))
        rng = np.random.default_rng(rng)
        found = replicate(simulator(fit), statistic, nrep, rng, progress=False)
        if len(kept := [one[:, ranks] for one in found if one is not None]) > nrep // 2:
            band = np.quantile(kept, ends, axis=0, method="weibull")
    if envelope and band is None:
        exact = ndtri(betaincinv(ranks + 1, n - ranks, ends[:, None]))
        band = np.broadcast_to(exact[:, None], (2, *shown.shape))
    return ndtri((ranks + 0.625) / (n + 0.25)), shown, band
