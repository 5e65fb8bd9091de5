"""Refit a model to resampled or simulated data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._data.sample import Grouping, Sample
from compreg._data.source import Source
from compreg._fit.cov_types import choose_errors, read_clusters
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._fit.record import Fit
from compreg._fit.runaway import NoEstimateError
from compreg._inference.bias import estimate_with_bias
from compreg._inference.fitting import record
from compreg._numerics import Array
from compreg._numerics.blocks import pick
from compreg._numerics.jobs import run_jobs

_MOST_EXPANDED = 20_000_000
_ROWS_A_JOB = 100_000
# Only a refit's information lags at this tolerance; its last step squares the error.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Resampler:
    """Draws data like the fit's: from the model, by `clusters`, or else by unit.

    A unit stands for `frequency` copies of itself, which are drawn one by one.
    """

    likelihood: Likelihood
    estimate: Estimate
    bias: str | None = None
    parametric: bool = False
    clusters: Array | None = None
    frequency: Array | None = None

    def draw(self, rng: np.random.Generator) -> Likelihood:
        if self.parametric:
            return self.likelihood.simulate(self.estimate, rng)
        if self.clusters is None and self.frequency is not None:
            total = self.frequency.sum()
            copies = rng.multinomial(round(total), self.frequency / total)
            return self.likelihood.repeated(copies / self.frequency)
        units = np.arange(self.likelihood.n_units)
        clusters = units if self.clusters is None else self.clusters
        size = clusters.max() + 1
        times = np.bincount(rng.integers(size, size=size), minlength=size)
        return self.likelihood.repeated(times[clusters])

    def refit(self, likelihood: Likelihood) -> Estimate | None:
        """The estimate for other data, or None where there is none to be found."""
        start = self.estimate.theta if likelihood.family.takes_warm_starts else None
        maximum = partial(likelihood.estimate, start, tolerance=_TOLERANCE)
        try:
            if self.bias:
                found = estimate_with_bias(likelihood, self.bias, start, 100, maximum)
            else:
                found = maximum()
        except NoEstimateError:
            return None
        return found if found.converged else None


def simulator(fit: Fit) -> Resampler:
    """What draws data from the fitted law, and refits them."""
    if not fit.family.has_likelihood:
        raise fit.family.lacks("distribution to draw from")
    likelihood = expand(fit.likelihood, fit.regression.rows.freq_weights)
    estimate = replace(fit.estimate, family=fit.family)
    return Resampler(likelihood, estimate, fit.bias, parametric=True)


def resampler_of(fit: Fit, groups: Any) -> tuple[Resampler, str]:
    """What draws the fit's own clusters, `groups` or units; and which it draws."""
    likelihood, sample = fit.likelihood, fit.regression.rows
    ways = fit.errors.clusters
    if groups is not None:
        ways = tuple(codes for _, codes in read_clusters(sample, groups))
    if len(ways) > 1 or (fit.errors.maxlags and not ways):
        raise ValueError(
            "The bootstrap resamples clusters one way. Pass groups= to choose it; for "
            "a time series, label runs of neighbouring rows."
        )
    if likelihood.n_units < 2:
        raise NotAvailableError(
            "The groups link all the rows together, so there are no independent units "
            "to resample. Pass parametric=True."
        )
    clusters = likelihood.per_unit(ways[0]) if ways else None
    by_row = likelihood.units_are_rows
    frequency = sample.freq_weights if by_row else None
    resampler = Resampler(
        likelihood, fit.estimate, fit.bias, False, clusters, frequency
    )
    return resampler, "cluster" if ways else "row" if by_row else "group"


Statistic = Callable[[Likelihood, Estimate, np.random.Generator], Array]


def coefficients(
    likelihood: Likelihood, fit: Estimate, rng: np.random.Generator
) -> Array:
    return fit.theta


def _run(
    resampler: Resampler, statistic: Statistic, seeds: list[np.random.SeedSequence]
) -> list[Array | None]:
    out = []
    for rng in map(np.random.default_rng, seeds):
        likelihood = resampler.draw(rng)
        fit = resampler.refit(likelihood)
        out.append(None if fit is None else statistic(likelihood, fit, rng))
    return out


def replicate(
    resampler: Resampler,
    statistic: Statistic,
    nrep: int,
    rng: np.random.Generator,
    n_jobs: int = 1,
    progress: bool = True,
) -> list[Array | None]:
    """A statistic of each refit, or None. Each has its own seed, whatever the jobs."""
    seeds = np.random.SeedSequence(rng.integers(2**63, size=2)).spawn(nrep)
    size = int(np.clip(_ROWS_A_JOB // resampler.likelihood.system.n_rows, 1, 25))
    chunks = [seeds[start : start + size] for start in range(0, nrep, size)]
    jobs = run_jobs(
        _run,
        ((resampler, statistic, chunk) for chunk in chunks),
        [len(chunk) for chunk in chunks],
        n_jobs=n_jobs,
        progress=progress,
        unit="refit",
    )
    return [value for job in jobs for value in job]


def expand(likelihood: Likelihood, frequency: Array | None) -> Likelihood:
    """Write frequency weights out as rows, so that each copy can be drawn apart."""
    if frequency is None:
        return likelihood
    if (frequency % 1).any() or frequency.sum() > _MOST_EXPANDED:
        raise ValueError(
            "Simulating from a weighted fit needs freq_weights that are whole numbers "
            f"and add up to at most {_MOST_EXPANDED:,}."
        )
    rows = np.repeat(np.arange(len(frequency)), frequency.astype(int))
    expanded = likelihood.take(rows)
    weights = expanded.weights / frequency[rows]
    return replace(expanded, weights=None if (weights == 1).all() else weights)


def refitted(fit: Fit, likelihood: Likelihood, estimate: Estimate) -> Fit:
    """The record of a refit, on the rows of its own `likelihood`, with plain errors."""
    regression, sample = fit.regression, fit.regression.rows
    origin = likelihood.origin
    rows = np.arange(regression.spec.n_rows) if origin is None else origin
    groups, groupings = {}, dict(regression.spec.groupings)
    for block in likelihood.grouped_blocks:
        found = np.unique(block.codes, return_index=True, return_inverse=True)
        _, first, groups[block.grouping] = found
        fitted = regression.spec.groupings[block.grouping]
        levels = [fitted.levels[j] for j in sample.groups[block.grouping][rows[first]]]
        groupings[block.grouping] = Grouping(fitted.variables, levels)
    probability = None if sample.prob_weights is None else sample.prob_weights[rows]
    frequency = likelihood.weights
    if frequency is not None and probability is not None:
        frequency = frequency / probability
    index = sample.index[rows]
    taken = Sample(
        Source(index),
        index,
        likelihood.family.decode(likelihood.data),
        {key: pick(matrix.T, rows).T for key, matrix in sample.matrices.items()},
        {name: column.iloc[rows] for name, column in sample.columns.items()},
        None if sample.offset is None else sample.offset[rows],
        frequency,
        probability,
        groups,
    )
    nobs = len(rows) if frequency is None else float(frequency.sum())
    spec = replace(regression.spec, groupings=groupings, n_rows=len(rows), nobs=nobs)
    regression = replace(regression, spec=spec, sample=taken)
    errors = choose_errors(regression, "nonrobust", None)
    return record(regression, estimate, errors, fit.bias, None, fit.small_sample)
