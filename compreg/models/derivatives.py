"""statsmodels' interface to a likelihood, in the parameters that users see."""

from typing import Any

import numpy as np
from statsmodels.base.model import GenericLikelihoodModel

from compreg._families.base import NotAvailableError, Want
from compreg._numerics import Array
from compreg._numerics.lowrank import dense
from compreg._problem.problem import Problem


class AnalyticLikelihood(GenericLikelihoodModel):
    """The log-likelihood and its exact derivatives."""

    _problem: Problem

    def loglike(self, params: Any) -> float:
        """The log-likelihood at `params`."""
        return self._problem.likelihood.value(self._problem.to_theta(params))

    def nloglike(self, params: Any) -> float:
        """The negated log-likelihood at `params`."""
        return -self.loglike(params)

    def loglikeobs(self, params: Any) -> Array:
        """Each row's weighted term of the log-likelihood; each group's, if mixed."""
        likelihood = self._problem.likelihood
        values = likelihood.unit_loglikes(self._problem.to_theta(params))
        return (
            values
            if likelihood.unit_weights is None
            else values * likelihood.unit_weights
        )

    def score(self, params: Any) -> Array:
        """The gradient of the log-likelihood at `params`."""
        problem = self._problem
        theta = problem.to_theta(params)
        return problem.likelihood.at(theta, Want.SCORE)[1] @ problem.theta_slopes(theta)

    def score_obs(self, params: Any) -> Array:
        """The gradient of `loglikeobs`, with a column for each parameter."""
        problem = self._problem
        theta, weights = problem.to_theta(params), problem.likelihood.unit_weights
        scores = problem.likelihood.unit_scores(theta)(slice(None))
        return (
            scores if weights is None else scores * weights
        ).T @ problem.theta_slopes(theta)

    def hessian(self, params: Any, observed: bool | None = True) -> Array:
        """The log-likelihood's Hessian, or with ``observed=False`` its expectation."""
        problem = self._problem
        theta = problem.to_theta(params)
        slopes = problem.theta_slopes(theta)
        return (
            -slopes.T @ problem.likelihood.at(theta, self._want(observed))[2] @ slopes
        )

    def information(self, params: Any) -> Array:
        """The expected (Fisher) information at `params`."""
        return -self.hessian(params, observed=False)

    def _want(self, observed: bool | None) -> Want:
        if observed is False and not self._problem.has_expected_information:
            raise NotAvailableError(
                f"{type(self).__name__} has no expected information."
            )
        return Want.EXPECTED if observed is False else Want.OBSERVED

    def score_factor(self, params: Any) -> tuple[Array, ...]:
        """For each linear predictor, the derivative of every row's term in it."""
        terms = self._problem.weighted_row_terms(params, Want.SCORE)
        return tuple(row for score in terms.scores for row in score)

    def hessian_factor(
        self, params: Any, scale: None = None, observed: bool = True
    ) -> tuple[Array, ...]:
        """Every row's second derivatives in the predictors, for the pairs i ≤ j."""
        terms = self._problem.weighted_row_terms(params, self._want(observed))
        edges = np.cumsum([0, *map(len, terms.scores)])
        full = np.zeros((edges[-1], edges[-1], len(terms.loglike)))
        for (e, f), block in (terms.information or {}).items():
            full[edges[e] : edges[e + 1], edges[f] : edges[f + 1]] = -dense(block)
        return tuple(full[np.triu_indices(edges[-1])])

    def initialize(self) -> None:
        """Do nothing: the constructor has set everything up."""

    def expandparams(self, params: Any) -> Array:
        """Refuse: parameters cannot be fixed, other than through an offset."""
        raise NotAvailableError(
            "Parameters cannot be fixed; use offset= for a known term."
        )

    reduceparams = expandparams
