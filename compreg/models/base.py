"""The base of every model: data in, a likelihood inside, results out."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from compreg import storage
from compreg._checks.messages import NotAvailableError, check_count, check_option, warn
from compreg._checks.numbers import Table
from compreg._data.inputs import FormulaInput, caller_scope
from compreg._data.reading import read_sample
from compreg._data.response import ResponseRule
from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._fit import optimizers
from compreg._fit.building import build_regression
from compreg._fit.cov_types import choose_errors
from compreg._fit.custom import CustomLikelihood
from compreg._fit.explanations import explained
from compreg._fit.likelihood import Estimate
from compreg._fit.optimizers import maximize
from compreg._fit.record import Fit
from compreg._fit.regression import Regression
from compreg._inference.bias import estimate_with_bias
from compreg._inference.fitting import record
from compreg._inference.smooths import warn_of_small_bases
from compreg._numerics import Array
from compreg._numerics.blocks import threads_for
from compreg._numerics.progress import progress
from compreg.models.derivatives import AnalyticLikelihood
from compreg.models.keywords import completed_docstring
from compreg.models.options import plain_options
from compreg.results.results import MixedResults, ShareResults

_OWN_ATTRIBUTES = {
    *("_regression", "nobs", "nparams", "k_constant", "k_extra", "df_model"),
    *("df_resid", "formula", "data", "endog"),
}

# The constructors' keywords that give a section's design, and those that go by row.
_SECTIONS = {
    "exog_precision": "precision",
    "exog_inflation": "inflation",
}
_ROW_KEYWORDS = (
    *("absorb", "groups", "correlated", "totals"),
    *("offset", "freq_weights", "prob_weights"),
)


class ShareModel(AnalyticLikelihood):
    """What all of compreg's regression models have in common.

    Attributes
    ----------
    endog : ndarray
        The share, or the closed parts, in the rows used.
    exog : ndarray
        The mean's design.
    exog_names : list of str
        The names of all the parameters.
    """

    # The family whose responses the model takes.
    _family: ClassVar[type[Family]]
    # The model to use instead, if this one does not take one share, or parts.
    _model_for_share: ClassVar[str | None] = None
    _model_for_parts: ClassVar[str | None] = None
    _results_class: ClassVar[type[ShareResults]] = ShareResults

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__doc__ and cls.__module__.startswith("compreg."):
            cls.__doc__ = completed_docstring(cls)

    def __init__(
        self, endog: Any, exog: Any, *, missing: str, collinear: str, **keywords: Any
    ) -> None:
        """Read the data. A model passes on all of its constructor's arguments."""
        # statsmodels' constructor is skipped: it would copy the data and run two SVDs.
        exogs = {"mean": exog}
        exogs |= {s: keywords.pop(k) for k, s in _SECTIONS.items() if k in keywords}
        extras = {key: keywords.pop(key) for key in _ROW_KEYWORDS if key in keywords}
        options = self._options(**keywords)
        rule = ResponseRule(
            self._check_response,
            self._family.takes_counts,
            bool(self._model_for_parts),
            "inflation" not in exogs,
        )
        spec, sample = read_sample(endog, exogs, extras, missing, rule)
        family, self._init_keys = self._make_family(spec, options), list[str]()
        columns = sum(len(design.columns) for design in spec.designs.values())
        with threads_for(spec.n_rows * spec.n_parts, columns):
            given = type(self).__name__, spec, sample, options, family
            regression = build_regression(*given, collinear)
        self._attach(regression)

    def _options(self, **keywords: Any) -> dict[str, Any]:
        """The keywords that choose the family, checked and as plain values."""
        return plain_options(keywords)

    def _attach(self, regression: Regression) -> None:
        spec, names = regression.spec, regression.layout.names
        if self._is_overridden:
            override = partial(CustomLikelihood.of, self, regression.layout)
            regression = replace(regression, override=override)
        self._regression = regression
        self.nobs, self.nparams = spec.nobs, len(names)
        self.k_constant = int(spec.designs["mean"].intercept is not None)
        self.df_model, self.df_resid = regression.df_model, regression.df_resid
        self.k_extra = regression.n_estimated - self.df_model - self.k_constant
        if spec.formula is not None:
            self.formula = spec.formula
        response = spec.parts[0] if spec.one_share else " + ".join(map(str, spec.parts))
        names = list(names)
        self.data = SimpleNamespace(
            param_names=names, cov_names=names, xnames=names, ynames=response
        )

    def _users_attributes(self) -> dict[str, Any]:
        """What a subclass or a user has set on the model."""
        return {k: v for k, v in vars(self).items() if k not in _OWN_ATTRIBUTES}

    def _of(self, regression: Regression) -> Self:
        """A model of the same class and settings, for another regression."""
        model = object.__new__(type(self))
        model.__dict__.update(self._users_attributes())
        model._attach(regression)
        return model

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        raise NotImplementedError

    @property
    def results_class(self) -> type[ShareResults]:
        """What `fit` returns."""
        if self._regression.random:
            return MixedResults
        return self._results_class

    def _check_response(self, table: Table) -> None:
        width, name = len(table.columns), type(self).__name__
        if width == 1 and self._model_for_share:
            raise ValueError(
                f"{name} needs at least two parts, as in 'a + b + c ~ x', and got only "
                f"{table.columns[0]}. For one share, use {self._model_for_share}."
            )
        if width > 1 and self._model_for_parts:
            raise ValueError(
                f"{name} takes one share, and got {width} columns. "
                f"For parts, use {self._model_for_parts}."
            )
        self._family.check_response(table)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        exog_precision_formula: str | None = None,
        missing: str = "drop",
        eval_env: int | Mapping[str, Any] = 0,
        **keywords: Any,
    ) -> Self:
        """Build the model from a formula and a frame.

        Parameters
        ----------
        formula : str
            ``"a + b + c ~ mean terms | precision terms | inflation terms"``, as far
            as the model has those sections. Later ones default to ``1``.
        data : DataFrame
            A pandas or polars frame, or a mapping of columns.
        subset : array_like, optional
            A mask or index labels, as for ``data.loc``.
        exog_precision_formula : str, optional
            The precision's terms, as statsmodels takes them.
        missing : {"drop", "raise"}
            What to do with rows that lack a value in any variable used.
        eval_env : int or mapping
            Where the formula's functions are found: so many frames above the caller.
        **keywords
            The constructor's keywords; any other is a TypeError. Weights, ``offset``
            and ``groups`` take a column's name, a Series or an array.

        Returns
        -------
        model

        Examples
        --------
        >>> from compreg import BetaModel, datasets
        >>> food = datasets.food_expenditure()
        >>> formula = "I(food / income) ~ income | persons"
        >>> BetaModel.from_formula(formula, food).exog_names
        ['Intercept', 'income', 'precision:Intercept', 'precision:persons']
        """
        if exog_precision_formula is not None:
            formula += " | " + exog_precision_formula.split("~")[-1].strip()
        given = FormulaInput(formula, data, subset, caller_scope(eval_env))
        return cls(given, None, missing=missing, **keywords)

    def fit(
        self,
        start_params: Any = None,
        method: str = "newton",
        maxiter: int | None = None,
        disp: bool = False,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        bias: str | None = None,
        *,
        small_sample: bool = True,
        use_t: bool | None = None,
        quadrature: int | None = None,
        full_output: bool = True,
        callback: Callable[[Array], Any] | None = None,
        warn_convergence: bool = True,
        **optimizer: Any,
    ) -> ShareResults:
        """Estimate the parameters. The model itself does not change.

        Parameters
        ----------
        start_params : array_like, optional
            Where to start; rarely needed.
        method : str
            "newton" is the model's own search, which is the fastest and most exact.
            statsmodels' "bfgs", "lbfgs", "cg", "ncg", "nm", "powell", "minimize" and
            "basinhopping" run from the same start, in units of standard errors.
        maxiter : int, optional
            The most steps to take: 100 for "newton", and otherwise 1,000 for each
            parameter. A fit that has not converged warns.
        disp : bool
            Whether to print how the search ended.
        cov_type : {"nonrobust", "eim", "HC0", "HC1", "cluster", "HAC"}
            "nonrobust" inverts the observed information, and "eim" the expected.
            A fractional model, or one with ``prob_weights``, uses HC0 by default.
        cov_kwds : dict, optional
            For "cluster": ``groups`` (one or two columns, by name or by value) and
            ``use_correction`` (True). For "HAC": ``maxlags`` and ``use_correction``
            (False).
        bias : {"corrected", "reduced"}, optional
            Remove the leading bias of a Beta or Dirichlet fit. For counts, "reduced"
            does so for the mean, and is finite even if a part is never seen in some
            level.
        small_sample : bool
            Whether p-values and intervals are corrected to keep their level with few
            rows, clusters or groups. False gives the large-sample ones of R and Stata.
            Estimates, standard errors and statistics are the same either way.
        use_t : bool, optional
            If given, tests are uncorrected, and use t and F on the residual degrees of
            freedom (True) or the normal and chi-squared (False).
        quadrature : int, optional
            With random effects, adaptive Gauss–Hermite points in each dimension, where
            1 is Laplace's approximation. For one grouping the default is 15 for one
            effect, 7 for two, 3 for three or four, and 1 for more. For an extended
            model without them, the points for the exceedance: 20, and more if the data
            need them.
        full_output : bool
            As in statsmodels, it has no effect: ``mle_retvals`` is always there.
        callback : callable, optional
            Called with the parameters after each step of one of statsmodels' methods.
        warn_convergence : bool
            Whether to warn if the fit has not converged.
        **optimizer
            ``tol``, or the method's own options as statsmodels names them. Any other
            is a TypeError.

        Returns
        -------
        ShareResults

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> model = DirichletModel.from_formula(
        ...     "sand + silt + clay ~ depth + I(depth**2)", datasets.arctic_lake()
        ... )
        >>> round(model.fit(cov_type="HC1").llf, 3)
        91.297
        """
        options = optimizers.checked_options(method, optimizer, callback)
        check_option("bias", bias, (None, "corrected", "reduced"))
        regression = self._with_points(quadrature)
        _check_request(regression, bias)
        errors = choose_errors(regression, cov_type, cov_kwds)
        if maxiter is None:
            maxiter = 100 if method == "newton" else 1000 * self.nparams
        check_count("maxiter", maxiter, least=0)
        start = vars(self).get("start_params") if start_params is None else start_params
        start = None if start is None else regression.layout.to_theta(start)

        search = method, regression, start, maxiter, options, callback
        with (
            progress("Fitting"),
            explained(regression, start is not None),
            regression.threads(),
        ):
            if bias:
                given = regression.likelihood, bias, start, maxiter
                estimate = estimate_with_bias(*given, lambda: maximize(*search)[1])
            else:
                regression, estimate = maximize(*search)
        _report_search(estimate, method, disp, warn_convergence)
        model = self if regression is self._regression else self._of(regression)
        with regression.threads():
            fit = record(regression, estimate, errors, bias, use_t, small_sample)
        results = model.results_class(model, fit)
        if warn_convergence and estimate.converged:
            warn_of_small_bases(results._fit)
        results.mle_settings = {"optimizer": method, "maxiter": maxiter, **options}
        return results

    def _with_points(self, points: int | None) -> Regression:
        regression = self._regression
        if points is None:
            return regression
        if not regression.most_points:
            raise TypeError(
                f"This {regression.name} has no integral, so fit takes no quadrature."
            )
        check_count("quadrature", points)
        if points > regression.most_points:
            raise ValueError(
                f"quadrature={points} is too many points; use at most "
                f"{regression.most_points}."
            )
        options = regression.options | {"quadrature": int(points)}
        family = self._make_family(regression.spec, options)
        return self._of(replace(regression, options=options, family=family))._regression

    def _adopt(self, found: Any) -> Fit:
        """The fit where statsmodels' own `fit` stopped."""
        regression, settings = self._regression, found.mle_settings
        if regression.smooths:
            raise NotAvailableError(
                "statsmodels' own fit cannot penalise a smooth. Call the model's fit, "
                "which takes the same method=."
            )
        errors = choose_errors(regression, settings["cov_type"], settings["cov_kwds"])
        theta = regression.layout.to_theta(found.params)
        steps = found.mle_retvals.get("iterations", 0)
        with explained(regression):
            estimate = optimizers.estimate_at(regression.likelihood, theta, steps)
        return record(regression, estimate, errors, None, settings.get("use_t"), True)

    def _at(self, params: Any) -> ShareResults:
        """Results with no covariance, through which the model predicts."""
        return self.results_class(self, Fit.at_params(self._regression, params))

    def predict(
        self,
        params: Any,
        exog: Any = None,
        exog_precision: Any = None,
        which: str | None = None,
        **keywords: Any,
    ) -> Array:
        """Predict at `params` from design matrices; see `ShareResults.predict`."""
        results = self._at(params)
        given = {"exog_precision": exog_precision, "transform": False}
        return np.asarray(results.predict(exog, which, **given, **keywords))

    def get_distribution(
        self, params: Any, exog: Any = None, exog_precision: Any = None
    ) -> Any:
        """The response's law at `params`; see `ShareResults.get_distribution`."""
        given = {"exog_precision": exog_precision, "transform": False}
        return self._at(params).get_distribution(exog, **given)

    @cached_property
    def endog(self) -> Array:
        """The share, or the closed parts, in the rows used."""
        shares = self._regression.rows.shares()
        return shares[0] if self._regression.spec.one_share else shares.T

    def _design(self, section: str) -> Array | None:
        sample = self._regression.rows
        matrix = sample.matrices.get(section)
        if matrix is None:
            return None
        return np.broadcast_to(matrix, (len(sample.index), matrix.shape[1]))

    @property
    def exog(self) -> Array | None:
        """The mean's design."""
        return self._design("mean")

    @property
    def exog_precision(self) -> Array | None:
        """The precision's design, if the model has one."""
        return self._design("precision")

    @property
    def exog_inflation(self) -> Array | None:
        """The inflation's design, if the model has one."""
        return self._design("inflation")

    def _get_exogs(self) -> tuple[Array | None, Array | None]:
        """The two designs, for statsmodels' `score_test`."""
        return self.exog, self.exog_precision

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduced(self)

    def __repr__(self) -> str:
        spec = self._regression.spec
        what = spec.formula or self.data.ynames
        return f"<{type(self).__name__}: {what}; {spec.n_rows:,} rows>"


def _check_request(regression: Regression, bias: str | None) -> None:
    if bias and not regression.can_reduce_bias:
        raise NotAvailableError(
            "bias= is for BetaModel and DirichletModel and their counts, without "
            "prob_weights, random effects, smooths or absorb=. Elsewhere, bootstrap() "
            "shows the bias."
        )
    if bias == "corrected" and regression.family.adjusts_bias_of == "mean":
        raise NotAvailableError("For counts, use bias='reduced'.")
    if regression.override and (regression.smooths or regression.absorbed):
        raise NotAvailableError(
            f"{regression.name} has a likelihood of its own, which cannot carry "
            "smooths or absorb=. Write cr(x, df=4, constraints='center') or C(id) in "
            "their place."
        )


def _report_search(estimate: Estimate, method: str, disp: bool, warns: bool) -> None:
    steps = f"after {estimate.iterations} steps"
    if warns and not estimate.converged:
        way_out = "simplify the model" if method == "newton" else "leave method out"
        warn(
            f"The fit has not converged {steps}, so its estimates and errors are not "
            f"to be trusted. Raise maxiter, or {way_out}.",
            ConvergenceWarning,
        )
    if disp:
        state = "Converged" if estimate.converged else "Stopped"
        print(f"{state} {steps}; log-likelihood {estimate.llf:.6f}.")
