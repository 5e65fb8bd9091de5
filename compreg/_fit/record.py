"""A fit, as one frozen record. Everything that results report is a function of it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._families.base import Family
from compreg._fit.cov_types import CovarianceType
from compreg._fit.effects import Effects
from compreg._fit.integrated import IntegratedLikelihood
from compreg._fit.layout import Layout
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._fit.regression import Regression
from compreg._numerics import Array
from compreg._numerics.progress import progress
from compreg._numerics.roots import root_of, se_of

Value = TypeVar("Value")


@dataclass(frozen=True)
class Fit:
    """`cov` is θ's covariance, of the kind that `errors` names.

    `memo` holds what has been worked out from the rows, and outlasts them.
    """

    regression: Regression
    estimate: Estimate
    errors: CovarianceType
    cov: Array
    df_resid: float
    bias: str | None = None
    use_t: bool = False
    small_sample: bool = False
    memo: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def at_params(cls, regression: Regression, params: Any) -> "Fit":
        """A fit with no covariance, through which a model predicts."""
        theta, family = regression.layout.to_theta(params), regression.family
        if family.n_errors_outside and regression.sample:
            family = regression.likelihood.family
        unknown = np.full((len(theta), len(theta)), np.nan)
        estimate = Estimate(theta, np.nan, unknown, False, 0, family)
        return cls(regression, estimate, CovarianceType(), unknown, regression.df_resid)

    @property
    def layout(self) -> Layout:
        return self.regression.layout

    @property
    def likelihood(self) -> Likelihood:
        return self.regression.likelihood

    @property
    def theta(self) -> Array:
        return self.estimate.theta

    @cached_property
    def family(self) -> Family:
        """The law of a row, as predictions use it."""
        return self.estimate.family.unbiased(self.regression.spec.nobs, self.df_resid)

    @cached_property
    def params(self) -> Array:
        return self.layout.to_params(self.theta)

    @cached_property
    def slopes(self) -> Array:
        """The derivatives of the parameters in θ."""
        return self.layout.params_slopes(self.theta)

    @cached_property
    def root(self) -> Array:
        """A root of `cov`."""
        return root_of(self.cov)

    @cached_property
    def se(self) -> Array:
        return se_of(self.slopes @ self.root)

    @cached_property
    def shrinkage(self) -> float:
        """By how many the smooths' penalty reduces the count of the parameters."""
        if (root := self.regression.penalty) is None:
            return 0
        return float((np.linalg.solve(self.estimate.information, root) * root).sum())

    def need_likelihood(self, what: str) -> None:
        if not self.family.has_likelihood:
            raise self.family.lacks(what)
        if not self.regression.has_likelihood:
            raise NotAvailableError(
                "With prob_weights the likelihood is only a pseudo-likelihood, so "
                f"there is no {what}. Use wald_test or score_test."
            )

    def keep_lasting(self) -> None:
        """Work out, while there are rows, all that must outlast them."""
        for function in _LASTING if self.regression.sample else ():
            with contextlib.suppress(NotAvailableError):
                function(self)

    def without_data(self) -> "Fit":
        self.keep_lasting()
        regression = replace(self.regression, sample=None)
        errors = replace(self.errors, clusters=())
        names = self.memo.keys() & {function.__name__ for function in _LASTING}
        memo = {name: self.memo[name] for name in names}
        return replace(self, regression=regression, errors=errors, memo=memo)


_LASTING: list[Callable[[Fit], Any]] = []


def lasting(function: Callable[[Fit], Value]) -> Callable[[Fit], Value]:
    """Compute a function of a fit once, when asked, and before its rows are removed."""

    @wraps(function)
    def remembered(fit: Fit) -> Value:
        if function.__name__ not in fit.memo:
            fit.memo[function.__name__] = function(fit)
        return fit.memo[function.__name__]

    _LASTING.append(remembered)
    return remembered


@lasting
def random_effects(fit: Fit) -> Effects | None:
    if not fit.regression.random:
        return None
    likelihood = cast(IntegratedLikelihood, fit.regression.own_likelihood)
    with progress("Random effects"):
        return likelihood.effects(fit.theta)


@lasting
def group_sizes(fit: Fit) -> dict[str, Array]:
    """By random grouping, the number of rows in each group."""
    if not fit.regression.random:
        return {}
    groups, weights = fit.regression.rows.groups, fit.regression.rows.freq_weights
    return {name: np.bincount(codes, weights) for name, codes in groups.items()}
