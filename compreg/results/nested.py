"""Tests of one model against a larger one: likelihood ratio, score and link."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from compreg._checks.messages import check_count, listing, warn
from compreg._checks.numbers import read_table
from compreg._data.inputs import FormulaInput, caller_scope
from compreg._data.reading import read_covariates
from compreg._families.base import NotAvailableError
from compreg._inference.hypotheses import score_statistic, small_sample_lr, spans, widen
from compreg._likelihood.equations import ALL
from compreg._likelihood.likelihood import Likelihood
from compreg._numerics import Array
from compreg._numerics.basis import DependentColumnError
from compreg._problem.matching import check_same_data
from compreg.results.estimates import Estimates


class Test(NamedTuple):
    """A test's statistic, p-value and degrees of freedom."""

    statistic: float
    pvalue: float
    df: int


class NestedTests(Estimates):
    """Tests that compare this fit with a smaller or a larger model."""

    def compare_lr_test(
        self, restricted: Estimates, small_sample: bool = False
    ) -> Test:
        """Test a nested model against this one by the likelihood ratio.

        Parameters
        ----------
        restricted : results
            A fit of the same kind to the same rows, whose terms this model spans.
        small_sample : bool
            Whether to turn the ratio into an F statistic, which keeps its size with
            few rows.

        Returns
        -------
        statistic, pvalue, df

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> flat = DirichletModel.from_formula("sand + silt + clay ~ 1", lake).fit()
        >>> statistic, pvalue, df = fit.compare_lr_test(flat)
        >>> df, pvalue < 0.001
        (2, True)
        """
        ratio, df = self._likelihood_ratio(restricted)
        if small_sample:
            return Test(*self._small_sample(ratio, df), df)
        return Test(ratio, float(special.chdtrc(df, ratio)), df)

    def _small_sample(self, ratio: float, df: int) -> tuple[float, float]:
        values = self.nobs * (self._problem.spec.n_parts - 1)
        k = self._problem.system.equations[0].size
        statistic, pvalue = small_sample_lr(ratio, df, values, k)
        return float(statistic), float(pvalue)

    def _likelihood_ratio(self, restricted: Estimates) -> tuple[float, int]:
        for fit in (self, restricted):
            fit._need_likelihood("likelihood ratio")
            if fit.bias or not fit.converged:
                raise ValueError(
                    "A likelihood ratio needs two converged fits without bias=."
                )
        check_same_data(
            self._problem, restricted._problem, "this fit", "the restricted one"
        )
        df = self.df_modelwc - restricted.df_modelwc
        if df <= 0:
            raise ValueError(
                f"The restricted model has {restricted.df_modelwc} parameters and this "
                f"one {self.df_modelwc}, so it is not nested in this one. Call the "
                "test on the larger model, or rank unnested ones with compreg.compare."
            )
        self._check_nested(restricted)
        if self._errors.is_sandwich:
            warn(
                f"A likelihood ratio ignores the {self.cov_type} errors, and holds "
                "only if the model is right. wald_test and score_test use those "
                "errors."
            )
        return max(2 * (self.llf - restricted.llf), 0.0), df

    def _check_nested(self, restricted: Estimates) -> None:
        full, small = self._problem, restricted._problem
        same_links = (
            full.family.embedding is not None and small.family.embedding is not None
        ) or (full.family.link.name == small.family.link.name)
        if (
            "precision" in small.spec.designs
            and not small.spec.designs["precision"].is_constant
        ):
            links = (p.options.get("link_precision", "log") for p in (full, small))
            same_links &= len(set(links)) == 1
        same_kind = type(full.family) is type(small.family) and len(full.slots) >= len(
            small.slots
        )
        if not (same_kind and same_links):
            raise ValueError(
                f"The restricted {small.model_name} is not nested in this "
                f"{full.model_name}: they differ in kind, link or parametrization. "
                "Rank them with compreg.compare."
            )
        for slot, own, other in zip(
            small.slots, full.system.equations, small.system.equations, strict=False
        ):
            if not spans(own, other, full.spec.n_rows):
                terms = listing(small.spec.designs[slot.section].terms)
                raise ValueError(
                    f"The models are not nested: this one's {slot.section} cannot "
                    f"reproduce the restricted one's ({terms}). Rank them with "
                    "compreg.compare."
                )

    def score_test(
        self,
        exog_extra: Any = None,
        params_constrained: Any = None,
        *,
        k_constraints: int | None = None,
        observed: bool = True,
    ) -> Test:
        """Test whether more terms are needed, without fitting them.

        The test is robust if the fit's errors are.

        Parameters
        ----------
        exog_extra : str, array_like or tuple
            The terms to add, as a right-hand side such as ``"I(x**2) | z"``; columns
            for the mean; or a tuple of columns, or None, for each section.
        params_constrained : array_like, optional
            In place of `exog_extra`: this model's parameters, estimated under
            `k_constraints` restrictions.
        k_constraints : int, optional
            The number of those restrictions.
        observed : bool
            Whether to use the observed information, where it is positive definite.

        Returns
        -------
        statistic, pvalue, df

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.score_test("1 | depth").pvalue < 0.001
        True
        """
        problem = self._problem
        if exog_extra is not None and params_constrained is None:
            return self._test_columns(
                self._extra_columns(exog_extra, caller_scope(0)), observed
            )
        if exog_extra is not None or params_constrained is None or not k_constraints:
            raise ValueError(
                "Give exog_extra, or else params_constrained with k_constraints."
            )
        if self._errors.is_sandwich:
            raise NotAvailableError(
                "A robust score test needs the restricted fit and exog_extra."
            )
        theta = problem.to_theta(params_constrained)
        return self._score_test(
            problem.likelihood, theta, np.arange(k_constraints), observed
        )

    def _extra_columns(self, extra: Any, scope: Any) -> dict[int, Array]:
        source, slots = self._problem.rows.source, self._problem.slots
        if isinstance(extra, str):
            if source.frame is None:
                raise ValueError(
                    "There is no frame to find these terms in; pass their columns."
                )
            given = FormulaInput(extra, source, None, scope, has_response=False)
            sections = [slot.section for slot in slots if slot.section != "constant"]
            _, designs, matrices = read_covariates(
                given, sections, False, self._problem.rows.freq_weights
            )
            extra = tuple(
                None
                if d.is_constant
                else np.delete(
                    matrices[s],
                    [d.intercept] if d.intercept is not None else [],
                    axis=1,
                )
                for s, d in designs.items()
            )
        found = {}
        for e, value in enumerate(extra if isinstance(extra, tuple) else (extra,)):
            if value is None:
                continue
            if e >= len(slots) or slots[e].section == "constant":
                raise ValueError("exog_extra has more sections than the model.")
            aligned = source.align(value, "exog_extra", or_used=True)
            table = read_table(
                aligned, "exog_extra", lambda v: ["exog_extra"] * v.shape[1]
            )
            table.refuse_infinite()
            table.refuse_missing("fit the model to the rows that have it.")
            found[e] = table.values
        if not found:
            raise ValueError("exog_extra adds no columns.")
        return found

    def _test_columns(self, extra: dict[int, Array], observed: bool) -> Test:
        if self.bias or not self.converged:
            raise ValueError("A score test needs a converged fit without bias=.")
        try:
            wider, theta, added = widen(
                self._problem.likelihood, self._estimate.theta, extra
            )
        except DependentColumnError:
            raise ValueError(
                "The columns to be tested are collinear with the model's own, so "
                "there is nothing to add."
            ) from None
        return self._score_test(wider, theta, np.flatnonzero(added), observed)

    def _score_test(
        self, likelihood: Likelihood, theta: Array, tested: Array, observed: bool
    ) -> Test:
        sandwich = self._sandwich(self._errors) if self._errors.is_sandwich else None
        observed = observed and self.cov_type != "eim"
        statistic = score_statistic(likelihood, theta, tested, sandwich, observed)
        return Test(
            statistic, float(special.chdtrc(len(tested), statistic)), len(tested)
        )

    def test_link(self, power: int = 2) -> Test:
        """Check the link and the mean's form, in the manner of Ramsey's RESET.

        It is a score test for powers of the fitted linear predictor; for parts, of the
        main direction in which the fitted log-ratios vary.

        Parameters
        ----------
        power : int
            The highest power to add.

        Returns
        -------
        statistic, pvalue, df

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.test_link().df
        2
        """
        check_count("power", power, least=2)
        self._problem.rows  # noqa: B018
        eta = self._problem.system.row_predictors(self._estimate.theta, ALL)[0]
        if len(eta) > 1:
            eta = self._family.embedding @ eta
            eta = eta - eta.mean(axis=0)
        weights = self._problem.rows.weights
        eta = eta - np.average(eta, axis=1, weights=weights, keepdims=True)
        scatter = np.atleast_2d(np.cov(eta, aweights=weights))
        index = np.linalg.eigh(scatter)[1][:, -1] @ eta
        if self._problem.spec.designs["mean"].is_constant:
            raise ValueError("The mean has no terms, so any link fits it equally well.")
        powers = (index / index.std())[:, None] ** np.arange(2, power + 1)
        return self._test_columns({0: powers}, observed=False)
