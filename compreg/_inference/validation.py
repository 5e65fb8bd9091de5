"""Predictions for rows that were left out of the fit."""

from dataclasses import replace

import numpy as np

from compreg._fit.likelihood import Estimate, Likelihood
from compreg._inference.resampling import Resampler
from compreg._numerics import Array


def held_out(
    likelihood: Likelihood,
    estimate: Estimate,
    bias: str | None,
    folds: Array,
    name: str,
) -> tuple[Array, float]:
    """Each row's mean when its fold is left out, and the log-likelihood of those rows.

    A fold is left out by giving it no weight, so a mixed model's groups stay as they
    are.
    """
    likelihood.take(np.arange(1))  # A subclass's own likelihood refuses other rows.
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
        eta = [one[:, out] for one in training.conditional_predictors(fit.theta)]
        means[:, out] = fit.family.mean(eta)
        llf += replace(likelihood, family=fit.family).value(fit.theta) - fit.llf
    return means, llf
