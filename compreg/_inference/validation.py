"""Predictions for rows that were left out of the fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._inference.resampling import Resampler
from compreg._numerics import Array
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
