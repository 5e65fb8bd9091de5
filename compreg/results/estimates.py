"""Estimates, their covariance, measures of fit, and storage."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.base.model import GenericLikelihoodModelResults

from compreg import storage
from compreg._checks.messages import check_probability, listing, warn
from compreg._families.base import Family, NotAvailableError, Want
from compreg._inference.covariance import Sandwich, cov_of, root_of, se_of
from compreg._inference.hypotheses import spans
from compreg._likelihood.equations import CONSTANT, Equation
from compreg._likelihood.likelihood import Estimate
from compreg._likelihood.runaway import NoEstimateError
from compreg._numerics import Array
from compreg._numerics.newton import invert_definite
from compreg._problem.errors import StandardErrors
from compreg._problem.problem import Problem
from compreg.results.labels import ArrayFrame, ArraySeries, names_index


class Estimates(GenericLikelihoodModelResults):
    """The part of the results that needs no rows once it has been computed."""

    scale = 1.0
    # Computed before the rows are removed, and saved with the fit.
    _lasting: tuple[str, ...] = ("_null",)

    def __init__(
        self,
        model: Any,
        estimate: Estimate,
        errors: StandardErrors,
        cov: Array,
        bias: str | None = None,
        use_t: bool = False,
    ) -> None:
        self.model, self.bias, self.use_t = model, bias, use_t
        self._estimate, self._errors, self._cov = estimate, errors, cov
        self.nobs, self.k_constant = model.nobs, model.k_constant
        self.df_model, self.df_resid = model.df_model, model.df_resid
        self.converged, self.cov_type = estimate.converged, errors.kind
        self.cov_kwds = {"description": f"Standard errors {errors.describe()}."}
        self.mle_retvals = {
            "converged": estimate.converged,
            "iterations": estimate.iterations,
        }
        if errors.cluster_counts:
            self.df_resid_inference = min(n for _, n in errors.cluster_counts) - 1

    @classmethod
    def _of_fit(
        cls,
        model: Any,
        estimate: Estimate,
        errors: StandardErrors,
        bias: str | None,
        use_t: bool | None,
    ) -> Self:
        problem, theta = model._problem, estimate.theta
        cov = None if errors.kind == "eim" else invert_definite(estimate.information)
        if cov is None and problem.has_expected_information:
            # Away from the maximum, the observed information may not be definite.
            cov = invert_definite(problem.likelihood.at(theta, Want.EXPECTED)[2])
            errors = errors if errors.is_sandwich else StandardErrors("eim")
        if cov is None:
            cov = np.full(estimate.information.shape, np.nan)
        results = cls(model, estimate, errors, cov, bias, bool(use_t))
        if errors.is_sandwich:
            results._cov = cov @ results._meat(results._sandwich(errors)) @ cov
        if len(errors.clusters) == 2 and (negative := np.isnan(results._se)).any():
            warn(
                f"Two-way clustering gives {listing(results._names[negative])} a "
                "negative variance, and so no standard error. That is usual for terms "
                "that are constant within clusters, or with few clusters; cluster one "
                "way for those."
            )
        return results

    @classmethod
    def _at_params(cls, model: Any, params: Any) -> Self:
        """Results with no covariance, through which a model predicts."""
        theta = model._problem.to_theta(params)
        unknown = np.full((len(theta), len(theta)), np.nan)
        estimate = Estimate(
            theta, np.nan, unknown, False, 0, model._problem.fitted_family
        )
        return cls(model, estimate, StandardErrors(), unknown)

    @property
    def _problem(self) -> Problem:
        return self.model._problem

    @property
    def _family(self) -> Family:
        """The law of a row, as predictions use it."""
        return self._estimate.family

    def _sandwich(self, errors: StandardErrors) -> Sandwich:
        problem = self._problem
        return errors.sandwich(
            problem.likelihood, problem.rows, self.nobs, self.nobs - self.df_resid
        )

    def _meat(self, sandwich: Sandwich) -> Array:
        theta = self._estimate.theta
        return sandwich.meat(self._problem.likelihood.unit_scores(theta), len(theta))

    @cached_property
    def _names(self) -> pd.Index:
        return names_index(tuple(self._problem.names)).view()

    def _by_param(self, values: Array) -> pd.Series:
        kind = pd.Series if self._problem.spec.labelled else ArraySeries
        return kind(values.copy(), self._names, copy=False)

    def _table(self, values: Array, columns: Any) -> pd.DataFrame:
        kind = pd.DataFrame if self._problem.spec.labelled else ArrayFrame
        return kind(values, self._names, columns)

    @cached_property
    def _values(self) -> Array:
        return self._problem.to_params(self._estimate.theta)

    @cached_property
    def _slopes(self) -> Array:
        return self._problem.params_slopes(self._estimate.theta)

    @cached_property
    def _root(self) -> Array:
        """A root of the parameters' covariance."""
        return self._slopes @ root_of(self._cov)

    @cached_property
    def _se(self) -> Array:
        return se_of(self._root)

    @property
    def _df_inference(self) -> float:
        return getattr(self, "df_resid_inference", self.df_resid)

    def _critical(self, alpha: float) -> float:
        """How many standard errors a two-sided interval reaches."""
        check_probability("alpha", alpha)
        if self.use_t:
            return float(-special.stdtrit(self._df_inference, alpha / 2))
        return float(-special.ndtri(alpha / 2))

    def _pvalue(self, statistic: Array) -> Array:
        if self.use_t:
            return 2 * special.stdtr(self._df_inference, -abs(statistic))
        return 2 * special.ndtr(-abs(statistic))

    def _inference(self, values: Array, se: Array, alpha: float) -> Array:
        """Rows of estimate, error, statistic, p-value and the two limits."""
        with np.errstate(all="ignore"):
            statistic, margin = values / se, self._critical(alpha) * se
        columns = (
            values,
            se,
            statistic,
            self._pvalue(statistic),
            values - margin,
            values + margin,
        )
        return np.column_stack(columns)

    @cached_property
    def params(self) -> pd.Series:
        """The estimates: the mean's terms by part, the precision's, then the rest."""
        return self._by_param(self._values)

    @cached_property
    def bse(self) -> pd.Series:
        """The standard errors, of the kind chosen in `fit`."""
        return self._by_param(self._se)

    @property
    def tvalues(self) -> pd.Series:
        """The estimates over their standard errors."""
        return self._by_param(self._inference(self._values, self._se, 0.05)[:, 2])

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for each parameter's being 0."""
        return self._by_param(self._inference(self._values, self._se, 0.05)[:, 3])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals of level 1 - `alpha`, in the columns 0 and 1."""
        return self._table(self._inference(self._values, self._se, alpha)[:, 4:], None)

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """The parameters' covariance; or, as in statsmodels, that of some contrasts."""
        full = cov_of(self._root) * (scale or 1) if cov_p is None else np.asarray(cov_p)
        if r_matrix is None and column is None and other is None:
            return self._table(full, self._names)
        return super().cov_params(r_matrix, column, None, full, other)

    def _in_params(self, cov: Array) -> pd.DataFrame:
        return self._table(self._slopes @ cov @ self._slopes.T, self._names)

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The inverse of the observed information."""
        return self._in_params(np.linalg.inv(self._estimate.information))

    @property
    def covjac(self) -> pd.DataFrame:
        """The inverse of the outer product of the scores."""
        return self._in_params(
            np.linalg.inv(self._meat(self._sandwich(StandardErrors("HC0"))))
        )

    @property
    def covjhj(self) -> pd.DataFrame:
        """The HC0 sandwich."""
        bread = np.linalg.inv(self._estimate.information)
        return self._in_params(
            bread @ self._meat(self._sandwich(StandardErrors("HC0"))) @ bread
        )

    @property
    def endog(self) -> Array:
        """The model's response."""
        return self.model.endog

    @property
    def exog(self) -> Array:
        """The mean's design."""
        return self.model.exog

    @property
    def llf(self) -> float:
        """The log-likelihood; only a quasi one if fractional or survey-weighted."""
        return self._estimate.llf

    @cached_property
    def _null(self) -> tuple[float, bool]:
        """The intercept-only log-likelihood, and whether that model is nested."""
        likelihood = self._problem.likelihood
        system, flat = likelihood.system, likelihood.system.intercepts_only()
        nested = all(
            spans(own, Equation(CONSTANT, CONSTANT, 1, 1, own.offset), system.n_rows)
            for own, slot in zip(system.equations, self._problem.slots, strict=True)
            if slot.section != "constant"
            and self._problem.spec.designs[slot.section].intercept is None
        )
        with contextlib.suppress(NoEstimateError):
            null = replace(likelihood, system=flat).estimate()
            return (null.llf if null.converged else np.nan), nested
        return np.nan, nested

    @property
    def llnull(self) -> float:
        """The log-likelihood with just an intercept in each equation, and offset."""
        return self._null[0]

    def _need_likelihood(self, what: str) -> None:
        if not self._family.has_likelihood:
            raise self._family.lacks(what)
        if not self._problem.has_likelihood:
            raise NotAvailableError(
                "With prob_weights the likelihood is only a pseudo-likelihood, so "
                f"there is no {what}. Use wald_test or score_test."
            )

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the intercept-only model."""
        self._need_likelihood("likelihood ratio")
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """Its p-value; NaN if there are no slopes, or no intercept."""
        statistic = max(self.llr, 0)
        return (
            float(special.chdtrc(self.df_model, statistic))
            if self.df_model and self._null[1]
            else np.nan
        )

    @property
    def df_modelwc(self) -> int:
        """The number of parameters that AIC and BIC count."""
        return self._problem.n_estimated

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        self._need_likelihood("AIC")
        return 2 * self.df_modelwc - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        self._need_likelihood("BIC")
        return float(np.log(self.nobs) * self.df_modelwc - 2 * self.llf)

    @property
    def prsquared(self) -> float:
        """Cox and Snell's pseudo-R²."""
        return float(-np.expm1(-self.llr / self.nobs))

    def initialize(self, model: Any, params: Any, **kwargs: Any) -> None:
        """Refuse: results are made by a model's `fit`."""
        raise NotAvailableError(
            "Results cannot be given other parameters; fit the model again."
        )

    def get_nlfun(self, fun: Callable[..., Any]) -> None:
        """Refuse: there is no general delta method here."""
        raise NotAvailableError(
            "Use get_margeff, get_prediction or bootstrap for functions of the "
            "parameters."
        )

    def remove_data(self) -> None:
        """Drop the rows, so that the results are small and hold no observations.

        The summary, tests of the parameters and predictions for new rows still work.
        Other results of the same model keep their data.
        """
        if self._problem.sample is None:
            return
        lasting = {name: getattr(self, name) for name in self._lasting}
        model, errors = self.model._without_data(), replace(self._errors, clusters=())
        fresh = type(self)(
            model, self._estimate, errors, self._cov, self.bias, self.use_t
        )
        self.__dict__ = vars(fresh) | lasting

    def _fit_state(self) -> dict[str, Any]:
        return {
            "estimate": storage.plain_fields(self._estimate, "family"),
            "errors": storage.plain_fields(self._errors),
            "cov": self._cov,
            "bias": self.bias,
            "use_t": self.use_t,
            "null": vars(self).get("_null"),
        }

    @classmethod
    def _restored(cls, model: Any, fit: dict[str, Any]) -> Self:
        estimate = Estimate(**fit["estimate"], family=model._problem.family)
        errors = StandardErrors(**fit["errors"])
        results = cls(model, estimate, errors, fit["cov"], fit["bias"], fit["use_t"])
        if fit["null"] is not None:
            results._null = fit["null"]
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduced(type(self.model), self._problem, self._fit_state())

    def __repr__(self) -> str:
        return f"<Results of {repr(self.model)[1:-1]}; see .summary()>"
