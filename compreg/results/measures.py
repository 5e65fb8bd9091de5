"""Measures of fit: the likelihood, its criteria, and the null model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from compreg._checks.messages import NotAvailableError, check_option
from compreg._inference.explained import variance_shares
from compreg._inference.nested import null_model, overall_pvalue
from compreg._inference.residuals import squared_correlation
from compreg._inference.validation import information_criteria

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def llf(self: "ShareResults") -> float:
    """The log-likelihood; only a quasi one if fractional or survey-weighted."""
    return self._fit.estimate.llf


def llnull(self: "ShareResults") -> float:
    """The log-likelihood with just an intercept in each equation.

    That null model keeps the offset and any random terms.
    """
    if "llnull" in self._cache:
        return self._cache["llnull"]
    return null_model(self._fit)[0]


def k_null(self: "ShareResults") -> int:
    """The number of parameters of the intercept-only model."""
    return self._fit.regression.n_free - self._fit.regression.df_model


def df_resid_null(self: "ShareResults") -> float:
    """The residual degrees of freedom of the intercept-only model."""
    return self.df_resid + self.df_model


def set_null_options(
    self: "ShareResults",
    llnull: float | None = None,
    attach_results: bool = True,
    **fit_options: Any,
) -> None:
    """Give `llnull` a value of your own, or keep its fit as ``res_null``.

    Parameters
    ----------
    llnull : float, optional
        The value, which `llr` and the pseudo-R² then use.
    attach_results : bool
        Otherwise, whether to keep the intercept-only fit.
    **fit_options
        Keywords for that fit.
    """
    self._cache.clear()
    self.__dict__.pop("res_null", None)
    if llnull is None:
        null = self.model._of(self._fit.regression.intercepts_only()).fit(**fit_options)
        llnull = null.llf
        if attach_results:
            self.res_null = null
    self._cache["llnull"] = llnull


def llr(self: "ShareResults") -> float:
    """The likelihood-ratio statistic against the intercept-only model."""
    self._fit.need_likelihood("likelihood ratio")
    return 2 * (self.llf - self.llnull)


def llr_pvalue(self: "ShareResults") -> float:
    """The p-value of `llr`; NaN if there are no slopes, or no intercept."""
    self._fit.need_likelihood("likelihood ratio")
    return overall_pvalue(self._fit, self.llnull)


def df_modelwc(self: "ShareResults") -> float:
    """The number of parameters that AIC and BIC count; for a smooth, its edf."""
    return information_criteria(self._fit, self.llf)["k"]


def aic(self: "ShareResults") -> float:
    """Akaike's information criterion."""
    self._fit.need_likelihood("AIC")
    return information_criteria(self._fit, self.llf)["aic"]


def bic(self: "ShareResults") -> float:
    """The Bayesian information criterion."""
    self._fit.need_likelihood("BIC")
    return information_criteria(self._fit, self.llf)["bic"]


def prsquared(self: "ShareResults") -> float:
    """Cox and Snell's pseudo-R²."""
    return float(-np.expm1(-self.llr / self.nobs))


def pseudo_rsquared(self: "ShareResults", kind: str = "mcf") -> float:
    """A pseudo-R².

    Parameters
    ----------
    kind : {"mcf", "cs", "correlation", "marginal", "conditional"}
        McFadden's, which is statsmodels' default but means little for a density. Cox
        and Snell's, also called "lr". Or the squared correlation of observed and fitted
        values on the link's scale, pooled over centred log-ratios for parts; with exact
        zeros or ones, it is taken on the shares themselves. These three give random
        effects no credit: the null model keeps them, and the fitted values omit them.

        The last two are Nakagawa and Schielzeth's, for a model with random effects: the
        share of the variance on the link's scale that is due to the mean's fixed terms,
        and to its fixed and random terms. A row's own variance is that of the Beta,
        Dirichlet or normal law at the average predictors, exact values aside.

    Returns
    -------
    float

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> shore = datasets.rocky_shore()
    >>> fit = BetaModel.from_formula("cover ~ days + (1 | pad)", shore).fit()
    >>> [round(fit.pseudo_rsquared(kind), 2) for kind in ("marginal", "conditional")]
    [0.07, 0.23]
    """
    kind = {"mcf": "mcf", "cox": "cs"}.get(str(kind).lower()[:3], kind)
    kinds = "mcf", "cs", "lr", "correlation", "marginal", "conditional"
    check_option("kind", kind, kinds)
    if kind in ("marginal", "conditional"):
        if (shares := variance_shares(self._fit)) is None:
            raise NotAvailableError(
                f"The {kind} R² is for a model with random effects. Use 'correlation'."
            )
        fixed, random, _ = shares
        return float(fixed if kind == "marginal" else fixed + random)
    if kind == "correlation":
        return squared_correlation(self._fit)
    return -self.llr / (2 * self.llnull) if kind == "mcf" else self.prsquared
