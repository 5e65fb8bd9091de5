"""The results of a fit: every attribute and method, and the topic that holds it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from statsmodels.base.model import GenericLikelihoodModelResults

from compreg import storage
from compreg._checks.messages import NotAvailableError
from compreg._fit.record import Fit
from compreg._inference.reference import df_inference
from compreg._numerics import Array
from compreg.results import (
    bootstrap,
    estimates,
    functions,
    influence,
    margins,
    means,
    measures,
    nested,
    odds,
    pairs,
    plotting,
    predictions,
    random_effects,
    residuals,
    summary,
    terms,
    wald,
)


def _cached(function: Callable[[Any], Any]) -> property:
    """Make a property that is computed once, and gives copies that users may edit."""

    def get(self: "ShareResults") -> Any:
        if function.__name__ not in self._cache:
            self._cache[function.__name__] = function(self)
        return copy.copy(self._cache[function.__name__])

    return property(get, doc=function.__doc__)


class ShareResults(GenericLikelihoodModelResults):
    """What a model's ``fit`` returns.

    A value for each row keeps the data's index: a Series for one share, and a frame
    with a column for each part otherwise.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        The estimates, their standard errors and their Wald tests.
    converged : bool
        Whether the maximum was reached.
    cov_type : str
        The kind of standard error, which every table, test, interval and plot uses.
    nobs : float
        The rows used, counted with their frequency weights.
    df_model, df_resid : float
        The parameters other than intercepts; and the free values, `nobs` for each
        log-ratio, less all the parameters. For a log-ratio model, `nobs` less the
        columns.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.params.round(3).head(2).to_dict()
    {'sand:Intercept': 2.276, 'sand:depth': -0.056}
    """

    scale = 1.0

    def __init__(self, model: Any, fit: Any) -> None:
        # statsmodels' own `fit` passes its own kind of result.
        self._fit: Fit = fit if isinstance(fit, Fit) else model._adopt(fit)
        fit, self.model = self._fit, model
        self._cache: dict[str, Any] = {}
        self.nobs, self.k_constant = model.nobs, model.k_constant
        self.df_model, self.df_resid = model.df_model - fit.shrinkage, fit.df_resid
        self.bias = fit.bias
        self.converged = fit.estimate.converged
        self.cov_type = fit.errors.kind
        self.cov_kwds = {"description": f"Standard errors {fit.errors.describe()}."}
        self.mle_retvals = {
            "converged": self.converged,
            "iterations": fit.estimate.iterations,
        }
        if fit.errors.cluster_counts:
            self.df_resid_inference = df_inference(fit)

    params = property(estimates.params)
    bse = property(estimates.bse)
    tvalues = property(estimates.tvalues)
    pvalues = property(estimates.pvalues)
    conf_int = estimates.conf_int
    cov_params = estimates.cov_params
    normalized_cov_params = property(estimates.normalized_cov_params)
    covjac = property(estimates.covjac)
    covjhj = property(estimates.covjhj)
    summary = summary.summary

    llf = property(measures.llf)
    llnull = property(measures.llnull)
    k_null = property(measures.k_null)
    df_resid_null = property(measures.df_resid_null)
    set_null_options = measures.set_null_options
    llr = property(measures.llr)
    llr_pvalue = property(measures.llr_pvalue)
    df_modelwc = property(measures.df_modelwc)
    aic = property(measures.aic)
    bic = property(measures.bic)
    prsquared = property(measures.prsquared)
    pseudo_rsquared = measures.pseudo_rsquared

    t_test = wald.t_test
    wald_test = wald.wald_test
    wald_test_terms = wald.wald_test_terms
    t_test_pairwise = pairs.t_test_pairwise
    compare_lr_test = nested.compare_lr_test
    score_test = nested.score_test
    test_link = nested.test_link

    odds_ratios = odds.odds_ratios
    get_margeff = margins.get_margeff
    get_means = means.get_means
    get_nlfun = functions.get_nlfun
    smooth_terms = property(terms.smooth_terms)
    get_absorbed_effects = terms.get_absorbed_effects

    predict = predictions.predict
    fittedvalues = _cached(predictions.fittedvalues)
    fitted_precision = _cached(predictions.fitted_precision)
    get_prediction = predictions.get_prediction
    get_distribution = predictions.get_distribution
    get_distribution_params = predictions.get_distribution_params
    simulate = predictions.simulate

    resid = _cached(residuals.resid)
    resid_pearson = _cached(residuals.resid_pearson)
    resid_pseudo = _cached(residuals.resid_pseudo)
    get_resid_pseudo = residuals.get_resid_pseudo
    test_residuals = residuals.test_residuals
    get_influence = influence.get_influence
    bootstrap = bootstrap.bootstrap

    plot_fit = plotting.plot_fit
    plot_ternary = plotting.plot_ternary
    plot_odds_ratios = odds.plot_odds_ratios
    plot_qq = plotting.plot_qq
    plot_diagnostics = plotting.plot_diagnostics

    @property
    def use_t(self) -> bool:
        """Whether statistics are labelled t and F, in place of z and chi-squared."""
        return self._fit.use_t

    @use_t.setter
    def use_t(self, value: bool) -> None:
        self._fit = replace(self._fit, use_t=bool(value), small_sample=False)

    @property
    def small_sample(self) -> bool:
        """Whether p-values and intervals are corrected for the size of the sample."""
        return self._fit.small_sample

    @property
    def endog(self) -> Array:
        """The model's response."""
        return self.model.endog

    @property
    def exog(self) -> Array:
        """The mean's design."""
        return self.model.exog

    def initialize(self, model: Any, params: Any, **kwargs: Any) -> None:
        """Refuse: results are made by a model's `fit`."""
        raise NotAvailableError(
            "Results cannot be given other parameters; fit the model again."
        )

    def _without_data(self) -> "ShareResults":
        fit = self._fit.without_data()
        model = self.model._of(fit.regression)
        stripped = type(self)(model, replace(fit, regression=model._regression))
        stripped._cache = {k: v for k, v in self._cache.items() if k == "llnull"}
        return stripped

    def remove_data(self) -> None:
        """Drop the rows, so that the results are small and hold no observations.

        The summary, tests of the parameters and predictions for new rows still work.
        Other results of the same model keep their data.
        """
        self.__dict__ = self._without_data().__dict__

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the results to a file, which `load` opens in every later release.

        If writing fails, neither an earlier file nor these results change.

        Parameters
        ----------
        fname : path or binary file
            Where to write.
        remove_data : bool
            Whether to drop the rows: from the file, and then from these results.
        """
        saved = self._without_data() if remove_data else self
        storage.write(saved, fname)
        self.__dict__ = saved.__dict__

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduced(self.model, self._fit, self._cache.get("llnull"))

    def __repr__(self) -> str:
        return f"<Results of {repr(self.model)[1:-1]}; see .summary()>"


class LogRatioResults(ShareResults):
    """`ShareResults` for a log-ratio model, whose fitted values are the centre.

    The centre is the plain back-transform of the fitted log-ratios.
    ``predict(which="mean")`` averages over the normal errors instead.
    """

    cov_resid = property(estimates.cov_resid)


class MixedResults(ShareResults):
    """`ShareResults` for a model with random effects.

    Fitted values and residuals are given each group's estimated effects, and so are
    predictions for rows of a fitted group. A row of any other group, or of none, gets
    the average over the population of groups, which margins describe too.
    """

    random_effects_se = property(random_effects.random_effects_se)
    variance_components = property(random_effects.variance_components)
    cov_re = property(random_effects.cov_re)
    cov_resid = property(estimates.cov_resid)
    icc = property(random_effects.icc)
    get_random_effects = random_effects.get_random_effects
    test_random_effects = random_effects.test_random_effects
    plot_random_effects = random_effects.plot_random_effects
    # This comes last, since it hides the module of the same name.
    random_effects = property(random_effects.random_effects)
