"""Beta regression with extended support."""

import contextlib
from typing import Any, Self

import numpy as np

from compreg._data.sample import Specification
from compreg._families.base import Family, Want
from compreg._families.extended import ExtendedBeta
from compreg._likelihood.likelihood import Estimate
from compreg._likelihood.runaway import NoMaximumError
from compreg._numerics import Array
from compreg.models.beta import OneShareModel
from compreg.models.integrated import IntegratedModel
from compreg.models.options import mean_link, precision_link

# Kosmidis and Zeileis's 20 points cannot resolve a tight latent Beta; these can.
_POINTS = [20, 80, 320, 1280]
_NEGLIGIBLE_GAIN = 0.1
_FIRST_STEPS = 30


class ExtendedBetaModel(OneShareModel, IntegratedModel):
    """Beta regression in which exact zeros and ones are censored values.

    A Beta variable is stretched to (-u, 1 + u) and censored to [0, 1], where u is
    exponential with mean ν (Kosmidis and Zeileis 2024). The coefficients describe the
    latent Beta; predictions and margins describe the share itself.

    Parameters
    ----------
    endog : array_like
        A share in [0, 1], with at least one exact 0 or 1.
    exog : array_like
        The mean's design, with a constant column if one is wanted.
    exog_precision : array_like, optional
        The precision's design; a constant by default.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit", "log"}
        The mean's link, by name or as a statsmodels link.
    link_precision : {"log", "identity", "sqrt"}
        The precision's link.
    offset : array_like, optional
        A known term of the mean's linear predictor.
    freq_weights : array_like, optional
        How many times each row was observed.
    prob_weights : array_like, optional
        Sampling weights, which make the errors a sandwich.
    missing : {"raise", "drop"}
        What to do with rows that hold NaN.

    Examples
    --------
    >>> from compreg import datasets
    >>> model = ExtendedBetaModel.from_formula("invest ~ age", datasets.loss_aversion())
    >>> list(model.fit().params.index)
    ['Intercept', 'age', 'precision:Intercept', 'log_nu']
    """

    _model_for_parts = "InflatedDirichletModel"

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        if not spec.sparse:
            raise ValueError(
                f"{spec.parts[0]} has no value of exactly 0 or 1, so nothing shows how "
                "far its support extends. Use BetaModel."
            )
        points = options.get("quadrature", _POINTS[0])
        return ExtendedBeta(mean_link(spec, options), precision_link(options), points)

    def _most_points(self) -> int:
        return _POINTS[-1]

    def _estimated(self, start: Array | None, maxiter: int) -> tuple[Self, Estimate]:
        """Unless the points were chosen, take more while that moves the estimate."""
        if "quadrature" in self._problem.options:
            return super()._estimated(start, maxiter)
        model, estimate = self, None
        with contextlib.suppress(NoMaximumError):
            estimate = self._problem.likelihood.estimate(
                start, min(maxiter, _FIRST_STEPS)
            )
        remaining = _POINTS[1:]
        if estimate is None or not estimate.converged:
            # Too coarse a rule can itself lead the search astray.
            model, remaining = self._with_points(_POINTS[1]), _POINTS[2:]
            estimate = model._problem.likelihood.estimate(start, maxiter)
        for points in remaining:
            if not estimate.converged:
                break
            finer = self._with_points(points)
            score = finer._problem.likelihood.at(estimate.theta, Want.SCORE)[1]
            if score @ np.linalg.solve(estimate.information, score) < _NEGLIGIBLE_GAIN:
                break
            model, estimate = (
                finer,
                finer._problem.likelihood.estimate(estimate.theta, maxiter),
            )
        return model, estimate

    def _predictor_labels(self, spec: Specification, family: Family) -> list[list[str]]:
        return [*super()._predictor_labels(spec, family), ["log_nu"]]
