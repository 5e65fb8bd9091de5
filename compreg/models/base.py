"""The base of every model: data in, a likelihood inside, results out."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from compreg import storage
from compreg._checks.messages import check_count, check_option, warn
from compreg._checks.numbers import Table
from compreg._checks.parts import check_parts, check_share
from compreg._data.inputs import FormulaInput, caller_scope
from compreg._data.reading import read_sample
from compreg._data.sample import Sample, Specification
from compreg._families.base import Family, NotAvailableError
from compreg._families.dirichlet import Dirichlet
from compreg._inference.bias import adjust_bias
from compreg._likelihood.likelihood import Estimate
from compreg._numerics import Array
from compreg._numerics.blocks import BLOCK_VALUES, own_threads
from compreg._problem.identification import checked_bases, explained
from compreg._problem.problem import Problem
from compreg.models.derivatives import AnalyticLikelihood
from compreg.results.results import ShareResults

_METHODS = (
    *("newton", "bfgs", "lbfgs", "nm", "powell"),
    *("cg", "ncg", "basinhopping", "minimize"),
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

    results_class: ClassVar[type[ShareResults]] = ShareResults
    _problem_class: ClassVar[type[Problem]] = Problem
    # What to do about exact zeros and ones, where the model cannot take them.
    _advice_for_share: ClassVar[str | None] = None
    _advice_for_parts: ClassVar[str | None] = None
    # The model to use instead, if this one does not take one share, or parts.
    _model_for_share: ClassVar[str | None] = None
    _model_for_parts: ClassVar[str | None] = None

    def __init__(
        self,
        endog: Any,
        exogs: dict[str, Any],
        options: dict[str, Any],
        missing: str,
        **extras: Any,
    ) -> None:
        # statsmodels' constructor is skipped: it would copy the data and run two SVDs.
        spec, sample = read_sample(endog, exogs, extras, missing, self._check_response)
        family = self._make_family(spec, options)
        self._attach(spec, sample, options, checked_bases(spec, sample, family), family)

    def _attach(
        self,
        spec: Specification,
        sample: Sample | None,
        options: dict[str, Any],
        bases: dict[str, Array],
        family: Family,
    ) -> None:
        labels = self._predictor_labels(spec, family)
        self._problem = problem = self._problem_class(
            type(self).__name__, spec, sample, options, family, bases, labels
        )
        self.nobs, self.nparams = spec.nobs, len(problem.names)
        self.k_constant = int(spec.designs["mean"].intercept is not None)
        self.df_model, self.df_resid = problem.df_model, problem.df_resid
        self.k_extra = problem.n_estimated - self.df_model - self.k_constant
        if spec.formula is not None:
            self.formula = spec.formula
        names = problem.names
        response = spec.parts[0] if spec.one_share else " + ".join(map(str, spec.parts))
        self.data = SimpleNamespace(
            param_names=names, cov_names=names, xnames=names, ynames=response
        )

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        raise NotImplementedError

    def _predictor_labels(self, spec: Specification, family: Family) -> list[list[str]]:
        """For each equation, what goes before the names of each predictor's terms."""
        labels = [[""], ["precision"]]
        if not spec.one_share:
            embedding = family.embedding
            assert embedding is not None
            labels[0] = [str(spec.parts[j]) for j in embedding.argmax(axis=0)]
        return labels[: 1 + (family.precision_slot == 1)]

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
        if width == 1:
            check_share(table, self._advice_for_share)
        else:
            check_parts(table, self._advice_for_parts)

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
        return cls(given, None, missing=missing, **keywords)  # type: ignore[arg-type]

    def fit(
        self,
        start_params: Any = None,
        method: str = "newton",
        maxiter: int = 100,
        disp: bool = False,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        bias: str | None = None,
        *,
        use_t: bool | None = None,
        gtol: float | None = None,
    ) -> ShareResults:
        """Estimate the parameters. The model itself does not change.

        Parameters
        ----------
        start_params : array_like, optional
            Where to start; rarely needed.
        method : str
            Any of statsmodels' names is accepted. The solver is always Newton's
            method, which finds the same maximum more exactly.
        maxiter : int
            The most steps to take. A fit that has not converged warns.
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
            Remove the leading bias of a Beta or Dirichlet fit.
        use_t : bool, optional
            Whether tests use t and F in place of the normal and chi-squared.
        gtol : float, optional
            Accepted like `method`; the search always goes on to rounding error.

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
        check_option("method", method, _METHODS)
        problem = self._problem
        check_count("maxiter", maxiter, least=0)
        check_option("bias", bias, (None, "corrected", "reduced"))
        can_adjust = (
            isinstance(problem.family, Dirichlet) and problem.has_expected_information
        )
        if bias and (not can_adjust or "prob_weights" in problem.spec.extras):
            raise NotAvailableError(
                "bias= is for BetaModel and DirichletModel, without prob_weights. "
                "Elsewhere, bootstrap() shows the bias."
            )
        errors = problem.choose_errors(cov_type, cov_kwds)
        start = None if start_params is None else problem.to_theta(start_params)
        is_large = problem.spec.n_rows * problem.spec.n_parts > BLOCK_VALUES // 2
        with (
            explained(problem, start is not None),
            own_threads() if is_large else nullcontext(),
        ):
            model, estimate = self._estimated(start, maxiter)
        if bias:
            estimate = adjust_bias(problem.likelihood, estimate, bias, maxiter)
        if not estimate.converged:
            warn(
                f"The fit has not converged after {estimate.iterations} steps, so its "
                "estimates and errors are not to be trusted. Raise maxiter, or "
                "simplify the model.",
                ConvergenceWarning,
            )
        if disp:
            state = "Converged" if estimate.converged else "Stopped"
            print(
                f"{state} after {estimate.iterations} steps; log-likelihood "
                f"{estimate.llf:.6f}."
            )
        return self.results_class._of_fit(model, estimate, errors, bias, use_t)

    def _estimated(self, start: Array | None, maxiter: int) -> tuple[Self, Estimate]:
        """The maximum, and the model whose likelihood it is the maximum of."""
        return self, self._problem.likelihood.estimate(start, maxiter)

    def predict(
        self,
        params: Any,
        exog: Any = None,
        exog_precision: Any = None,
        which: str | None = None,
        **keywords: Any,
    ) -> Array:
        """Predict at `params` from design matrices; see `ShareResults.predict`."""
        results = self.results_class._at_params(self, params)
        given = {"exog_precision": exog_precision, "transform": False}
        return np.asarray(results.predict(exog, which, **given, **keywords))

    def get_distribution(
        self, params: Any, exog: Any = None, exog_precision: Any = None
    ) -> Any:
        """The response's law at `params`; see `ShareResults.get_distribution`."""
        results = self.results_class._at_params(self, params)
        return results.get_distribution(
            exog, exog_precision=exog_precision, transform=False
        )

    @cached_property
    def endog(self) -> Array:
        """The share, or the closed parts, in the rows used."""
        sample = self._problem.rows
        return sample.response[0] if self._problem.spec.one_share else sample.shares().T

    def _design(self, section: str) -> Array | None:
        sample = self._problem.rows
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

    def _without_data(self) -> Self:
        problem = self._problem
        return self._assembled(problem.spec, None, problem.options, problem.bases)

    @classmethod
    def _assembled(
        cls,
        spec: Specification,
        sample: Sample | None,
        options: dict[str, Any],
        bases: dict[str, Array],
    ) -> Self:
        """A model from pieces that have been checked before."""
        model = cls.__new__(cls)
        model._attach(spec, sample, options, bases, model._make_family(spec, options))
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduced(type(self), self._problem)

    def __repr__(self) -> str:
        spec = self._problem.spec
        what = spec.formula or self.data.ynames
        return f"<{type(self).__name__}: {what}; {spec.n_rows:,} rows>"
