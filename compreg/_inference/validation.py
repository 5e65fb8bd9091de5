"""Measures for comparing fits: their criteria, and their errors on held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from compreg._checks.messages import NotAvailableError, check_count, count
from compreg._fit.cov_types import read_clusters
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._fit.record import Fit
from compreg._fit.regression import Regression
from compreg._inference.resampling import Resampler
from compreg._numerics import Array, Seed
from compreg._numerics.blocks import ALL


def held_out(
    likelihood: Likelihood,
    estimate: Estimate,
    bias: str | None,
    folds: Array,
    name: str,
) -> tuple[Array, float]:
    """Each row's mean when its fold is left out, and the log-likelihood of those rows.

    A fold is left out by giving it no weight, so a mixed model's groups stay as they
    are. The mean is averaged over the effects of a group that is left out whole.
    """
    likelihood.take(np.arange(1))  # A subclass's own likelihood refuses other rows.
    if likelihood.absorbed_leverage().any():
        raise NotAvailableError(
            f"{name} absorbs levels, whose effects held-out rows may lack. Leave cv "
            "out, or use a random term."
        )
    weights = np.ones(len(folds)) if likelihood.weights is None else likelihood.weights
    means, llf = np.empty(likelihood.data.shape), 0.0
    for fold in range(folds.max() + 1):
        out = folds == fold
        training = replace(likelihood, weights=weights * ~out)
        fit = Resampler(training, estimate, bias).refit(training)
        if fit is None:
            raise ValueError(
                f"{name} cannot be fitted without fold {fold + 1}, which may hold all "
                "of a rare level. Use more folds, or merge rare levels."
            )
        means[:, out] = _means(training, fit, out)
        whole = replace(likelihood, family=fit.family, penalty=None)
        llf += whole.value(fit.theta) - fit.llf
    return means, llf


def information_criteria(fit: Fit, llf: float) -> dict[str, float]:
    """AIC, BIC and AICc at the log-likelihood `llf`, with the count of parameters."""
    spec, k = fit.regression.spec, fit.regression.n_estimated - fit.shrinkage
    aic, bic = 2 * k - 2 * llf, float(np.log(spec.nobs) * k - 2 * llf)
    left = spec.nobs * (spec.n_parts - 1) - k - 1
    aicc = aic + (2 * k * (k + 1) / left if left > 0 else np.inf)
    return {"llf": llf, "aic": aic, "bic": bic, "k": k, "aicc": aicc}


def _means(training: Any, fit: Estimate, out: Array) -> Array:
    """The mean shares of the rows that are `out`, as parts × rows."""
    eta = [one[:, out] for one in training.conditional_predictors(fit.theta)]
    if training.units_are_rows or fit.family.default_prediction != "mean":
        return fit.family.mean(eta)
    targets = []
    for block, theta in zip(training.random, training.split(fit.theta), strict=True):
        if (unseen := ~np.isin(block.codes[out], block.codes[~out])).any():
            cov, entries, _ = block.take(np.flatnonzero(out)).covariance_block(theta)
            eta.append(entries.reshape(cov.width, -1) @ cov.columns(ALL) * unseen)
            targets.append(block.equation)
    return (fit.family.averaged(targets) if targets else fit.family).mean(eta)


def fitted_errors(data: Regression, fitted: Array) -> tuple[float, float]:
    """The mean squared error and Aitchison distance of `fitted`, as parts × rows."""
    shares, weights = data.rows.shares(), data.rows.weights
    squares = ((shares - fitted)[: len(data.spec.parts)] ** 2).sum(axis=0)
    mse = np.average(squares, weights=weights)
    if data.spec.parts_with_zeros:
        return mse, np.nan
    logs = np.log(shares / fitted)
    distances = np.linalg.norm(logs - logs.mean(axis=0), axis=0)
    return mse, np.average(distances, weights=weights)


def deal_folds(
    models: list[Regression], cv: int | None, groups: Any, rng: Seed
) -> Array:
    """Deal the rows, or their groups, into `cv` folds; return each row's fold."""
    units, what = np.arange(models[0].spec.n_rows), "row"
    if groups is not None:
        fitted = (m.rows.groups.get(groups) for m in models if isinstance(groups, str))
        ways = [codes for codes in fitted if codes is not None][:1]
        ways = ways or [codes for _, codes in read_clusters(models[0].rows, groups)]
        if len(ways) > 1:
            raise ValueError("Groups are held out one way; give groups one column.")
        units, what = ways[0], "group"
    size = int(units.max()) + 1
    check_count("cv", cv := min(10, size) if cv is None else cv, least=2)
    if cv > size:
        raise ValueError(f"cv={cv} is more folds than the {count(size, what)}.")
    return (np.random.default_rng(rng).permutation(size) % cv)[units]
