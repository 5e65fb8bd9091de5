"""statsmodels' interface to a likelihood, in the parameters that users see."""

from collections.abc import Callable
from typing import Any

import numpy as np
from statsmodels.base.model import GenericLikelihoodModel

from compreg._checks.messages import NotAvailableError
from compreg._families.terms import Terms, Want
from compreg._fit.custom import central_differences
from compreg._fit.regression import Regression
from compreg._numerics import Array
from compreg._numerics.blocks import ALL

# Each method that follows from another, in the order in which they build on each other.
_DERIVED_FROM = {
    "loglikeobs": "nloglikeobs",
    "loglike": "loglikeobs",
    "score_obs": "loglikeobs",
    "score": "loglike",
    "hessian": "score",
}


class AnalyticLikelihood(GenericLikelihoodModel):
    """The log-likelihood and its exact derivatives.

    A subclass may override any of `loglike`, `loglikeobs`, `nloglikeobs`, `score`,
    `score_obs` and `hessian`. Those that follow from an override, and that the subclass
    does not define, are then found from it, by summing or by differences.
    """

    _regression: Regression
    _is_overridden = False
    hess_type = "oim"

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)

        def depth(name: str) -> int:
            return next(i for i, c in enumerate(cls.__mro__) if name in vars(c))

        # By name, how far up the classes the definition that counts now stands.
        depths = {name: depth(name) for name in [*_DERIVED_FROM, "nloglikeobs"]}
        ours = cls.__mro__.index(AnalyticLikelihood)
        cls._is_overridden = min(depths.values()) < ours
        for name, source in _DERIVED_FROM.items():
            if depths[name] > depths[source]:
                depths[name] = depths[source]
                setattr(cls, name, _derived(name, getattr(cls, source)))

    def _weighted(self, by_unit: Array) -> Array:
        weights = self._regression.own_likelihood.unit_weights
        return by_unit if weights is None else by_unit * weights

    def loglike(self, params: Any) -> float:
        """The log-likelihood at `params`."""
        regression = self._regression
        return regression.own_likelihood.value(regression.layout.to_theta(params))

    def nloglike(self, params: Any) -> float:
        """The negated log-likelihood at `params`."""
        return -self.loglike(params)

    def loglikeobs(self, params: Any) -> Array:
        """Each row's weighted term of the log-likelihood; each group's, if mixed."""
        theta = self._regression.layout.to_theta(params)
        return self._weighted(self._regression.own_likelihood.unit_loglikes(theta))

    def nloglikeobs(self, params: Any) -> Array:
        """The negated `loglikeobs`."""
        overridden = type(self).nloglikeobs is not AnalyticLikelihood.nloglikeobs
        # An override that calls this must not be led back to itself by loglikeobs.
        owner = AnalyticLikelihood if overridden else type(self)
        return -owner.loglikeobs(self, params)

    def score(self, params: Any) -> Array:
        """The gradient of the log-likelihood at `params`."""
        layout = self._regression.layout
        theta = layout.to_theta(params)
        _, gradient = self._regression.own_likelihood.at(theta, Want.SCORE)[:2]
        return gradient @ layout.theta_slopes(theta)

    def score_obs(self, params: Any) -> Array:
        """The gradient of `loglikeobs`, with a column for each parameter."""
        layout = self._regression.layout
        theta = layout.to_theta(params)
        scores = self._regression.own_likelihood.unit_scores(theta)(ALL)
        return self._weighted(scores).T @ layout.theta_slopes(theta)

    def hessian(self, params: Any, observed: bool | None = None) -> Array:
        """The log-likelihood's Hessian, or with ``observed=False`` its expectation."""
        regression, want = self._regression, self._want(observed)
        theta = regression.layout.to_theta(params)
        if regression.random:
            # Their parameters are not linear in θ, so the gradient adds to the Hessian.
            return _derived("hessian", AnalyticLikelihood.score)(self, params)
        slopes = regression.layout.theta_slopes(theta)
        return -slopes.T @ regression.own_likelihood.at(theta, want)[2] @ slopes

    def information(self, params: Any) -> Array:
        """The expected (Fisher) information at `params`."""
        self._want(observed=False)
        return -self.hessian(params, observed=False)

    def _want(self, observed: bool | None) -> Want:
        if observed or (observed is None and self.hess_type != "eim"):
            return Want.OBSERVED
        if not self._regression.has_expected_information:
            raise NotAvailableError(
                f"This {type(self).__name__} has no expected information; use hessian."
            )
        return Want.EXPECTED

    def _row_terms(self, params: Any, want: Want) -> Terms:
        regression = self._regression
        if regression.spec.groupings or regression.override:
            raise NotAvailableError(
                "This likelihood has no terms by row and predictor; use score_obs."
            )
        likelihood: Any = regression.likelihood
        terms = likelihood.row_terms(regression.layout.to_theta(params), ALL, want)
        return terms if likelihood.weights is None else terms.times(likelihood.weights)

    def score_factor(self, params: Any) -> tuple[Array, ...]:
        """For each linear predictor, the derivative of every row's term in it."""
        return tuple(np.concatenate(self._row_terms(params, Want.SCORE).scores))

    def hessian_factor(
        self, params: Any, scale: None = None, observed: bool = True
    ) -> tuple[Array, ...]:
        """Every row's second derivatives in the predictors, for the pairs i ≤ j."""
        matrix = self._row_terms(params, self._want(observed)).matrix()
        return tuple(-matrix[np.triu_indices(len(matrix))])

    @property
    def start_params(self) -> Array:
        """Where a search starts, unless it is told otherwise."""
        regression = self._regression
        given = vars(self).get("start_params")
        if given is not None:
            return given
        # Nelder–Mead sizes its first simplex by the start, and stalls on a rounded 0.
        theta = regression.own_likelihood.start()
        return regression.layout.to_params(np.where(abs(theta) < 1e-10, 0, theta))

    @start_params.setter
    def start_params(self, params: Any) -> None:
        self.__dict__["start_params"] = params

    def initialize(self) -> None:
        """Do nothing: the constructor has set everything up."""

    def expandparams(self, params: Any, *_: Any, **__: Any) -> Array:
        """Refuse: parameters cannot be fixed, other than through an offset."""
        raise NotAvailableError(
            "Parameters cannot be fixed; leave the term out, or use offset= for a "
            "known one."
        )

    reduceparams = _fit_zeros = expandparams


def _derived(name: str, source: Callable[..., Any]) -> Callable[..., Any]:
    """A method as it follows from `source`."""

    def method(
        self: AnalyticLikelihood, params: Any, observed: bool | None = None
    ) -> Any:
        if name == "loglikeobs":
            return -source(self, params)
        if name == "loglike":
            return float(np.sum(source(self, params)))
        regression = self._regression
        theta = regression.layout.to_theta(params)
        steps = 0.02 * regression.own_likelihood.rough_errors(theta)
        directions = regression.layout.params_slopes(theta) * steps
        # Near an SD of 0, a small step in θ is a large one in its log.
        of_random = abs(directions[regression.system.size :]).max(axis=0, initial=0)
        directions /= np.maximum(1, 20 * of_random)
        point = regression.layout.to_params(theta)
        slopes = central_differences(lambda p: source(self, p), point, directions)
        return (slopes + slopes.T) / 2 if name == "hessian" else slopes

    method.__doc__ = getattr(AnalyticLikelihood, name).__doc__
    return method
