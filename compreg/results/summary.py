"""The printed summary of a fit."""

from collections.abc import Sequence

import numpy as np

from compreg._checks.messages import count, listing
from compreg._families.dirichlet import Dirichlet
from compreg._problem.problem import Predictor
from compreg._report import Facts, Grid, Summary, number
from compreg.results.effects import Effects
from compreg.results.tables import coefficient_grid, response_name
from compreg.results.wald import WaldTests

Pairs = list[tuple[str, str]]


class Summarised(Effects, WaldTests):
    """Results that can print themselves."""

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """The fit as printed tables, with a block for each linear predictor.

        Parameters
        ----------
        yname : str, optional
            Another name for the response.
        xname : sequence of str, optional
            Other names for all the parameters.
        title : str, optional
            Another title.
        alpha : float
            The intervals have level 1 - `alpha`.

        Returns
        -------
        Summary
            With ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> print(fit.summary())
        DirichletModel Results
        ...
        sand / clay        coef   std err         z     P>|z|    [0.025    0.975]
        ...
        """
        problem = self._problem
        if xname is not None and len(xname) != len(problem.names):
            raise ValueError(
                f"xname needs {len(problem.names)} names, and has {len(xname)}."
            )
        left = [
            ("Dep. Variable", str(yname or response_name(problem.spec))),
            *self._facts_of_model(),
        ]
        tables: list[Grid] = [
            Facts(title or f"{problem.model_name} Results", left, self._facts_of_fit())
        ]
        table = self._inference(self._values, self._se, alpha)
        for predictor in self._printed_predictors():
            names = (
                predictor.columns
                if xname is None
                else list(map(str, xname[predictor.at]))
            )
            heading = self._heading(predictor)
            tables.append(
                coefficient_grid(heading, names, table[predictor.at], alpha, self.use_t)
            )
        return Summary([*tables, *self._more_tables(alpha)], self._notes(alpha))

    def _printed_predictors(self) -> list[Predictor]:
        return self._problem.predictors

    def _more_tables(self, alpha: float) -> list[Grid]:
        return []

    def _heading(self, predictor: Predictor) -> str:
        problem, label = self._problem, predictor.label
        if predictor.section == "mean":
            if problem.spec.one_share:
                return f"mean ({self._link_name()})"
            if problem.options.get("parametrization") == "alpha":
                return f"{label} (log alpha)"
            if self._family.link.name == "ilr":
                return label
            return f"{label} / {problem.spec.parts[self._reference()]}"
        if predictor.section == "precision":
            return f"precision ({problem.options.get('link_precision', 'log')})"
        return f"{label} (log-odds)" if predictor.section == "inflation" else "support"

    def _link_name(self) -> str:
        if self._problem.options.get("parametrization") == "alpha":
            return "log"
        name = self._family.link.name
        return "logit" if name == "alr" and self._problem.spec.one_share else name

    def _method(self) -> str:
        if not self._problem.has_likelihood:
            return "Quasi-ML" if not self._family.has_likelihood else "Pseudo-ML"
        if points := self._problem.options.get("quadrature"):
            return f"ML, {points}-point quadrature"
        return f"Bias-{self.bias} ML" if self.bias else "Maximum Likelihood"

    def _facts_of_model(self) -> Pairs:
        spec = self._problem.spec
        facts = [("Link", self._link_name()), ("Method", self._method())]
        if not spec.one_share:
            if self._link_name() not in ("log", "ilr"):
                facts.append(("Reference part", str(spec.parts[self._reference()])))
            low, high = (f"{value:.6g}" for value in spec.sum_range)
            facts.append(("Row sums", low if low == high else f"{low} to {high}"))
        return [
            *facts,
            ("No. Observations", f"{self.nobs:.10g}"),
            ("Rows dropped", str(spec.n_missing + spec.n_weightless)),
            ("Covariance Type", self.cov_type),
        ]

    def _facts_of_fit(self) -> Pairs:
        has_likelihood = self._problem.has_likelihood
        facts = [
            (
                "Log-Likelihood" if has_likelihood else "Quasi-Log-Lik.",
                f"{self.llf:.3f}",
            )
        ]
        if has_likelihood:
            facts += [("AIC", f"{self.aic:.3f}"), ("BIC", f"{self.bic:.3f}")]
            facts.append(("Pseudo R-squ. (CS)", f"{round(self.prsquared, 4) + 0:.4f}"))
        if self._errors.is_sandwich or self.bias:
            slopes = [
                i
                for at in self._term_positions().values()
                for i in at
                if not self._is_intercept(i)
            ]
            if slopes:
                pvalue = self._wald_pvalue(
                    *self._wald(self._values[slopes], self._root[slopes])
                )
                facts.append(("Wald p-value", f"{pvalue:.3g}"))
        elif not np.isnan(self.llr_pvalue):
            facts.append(("LLR p-value", f"{self.llr_pvalue:.3g}"))
        return [
            *facts,
            ("Df Model", f"{self.df_model:.10g}"),
            ("Df Residuals", f"{self.df_resid:.10g}"),
            ("Converged", str(self.converged)),
        ]

    def _is_intercept(self, position: int) -> bool:
        own = next(
            p for p in self._problem.predictors if p.at.start <= position < p.at.stop
        )
        return (
            position - own.at.start == self._problem.spec.designs[own.section].intercept
        )

    def _notes(self, alpha: float) -> list[str]:
        spec, notes = self._problem.spec, []
        if not self.converged:
            notes.append(
                "WARNING: the fit has not converged. Do not rely on these figures."
            )
        notes += self._notes_on_scales(alpha)
        notes.append(self.cov_kwds["description"])
        notes += self._notes_on_coefficients()
        if "inflation" in spec.designs and not spec.sparse:
            notes.append(
                "There are no exact zeros or ones, so there is no inflation equation."
            )
        if not spec.one_share:
            if response_name(spec).endswith(" parts"):
                notes.append(f"The parts are {listing(spec.parts, 50)}.")
            if not np.allclose(spec.sum_range, 1, rtol=1e-9):
                notes.append("Each row was divided by its sum.")
        if spec.n_missing:
            notes.append(f"{count(spec.n_missing, 'row')} dropped for missing values.")
        if spec.n_weightless:
            notes.append(
                f"{count(spec.n_weightless, 'row')} dropped for a weight of 0."
            )
        words = {
            "freq_weights": "Frequency weights",
            "prob_weights": "Probability weights",
            "offset": "Offset",
        }
        for key in filter(spec.extras.__contains__, words):
            notes.append(
                f"{words[key]}: {spec.extras[key] or 'as given'}, on "
                f"{count(spec.n_rows, 'row')}."
            )
        return notes

    def _notes_on_scales(self, alpha: float) -> list[str]:
        """A constant precision, and ν, on their own scales."""
        family, notes = self._family, []
        table = self._inference(self._values, self._se, alpha)
        for predictor in self._problem.predictors:
            value, se, _, _, low, high = table[predictor.at.start]
            design = self._problem.spec.designs.get(predictor.section)
            with np.errstate(all="ignore"):
                if predictor.label == "log_nu":
                    name, ends, slope = "Exceedance ν", np.exp([value, low, high]), 1.0
                elif predictor.section == "precision" and design and design.is_constant:
                    assert isinstance(family, Dirichlet)
                    link, zeta = (
                        family.link_precision,
                        design.constant * np.array([value, low, high]),
                    )
                    name, ends = (
                        "Precision φ",
                        np.nan_to_num(np.exp(link.log(zeta)), posinf=np.inf),
                    )
                    slope = abs(design.constant) * float(link.slopes(zeta[0])[0])
                else:
                    continue
            notes.append(
                f"{name} = {number(ends[0])} (std err {number(ends[0] * slope * se)}; "
                f"{100 * (1 - alpha):g}% interval {number(ends[1])} to "
                f"{number(ends[2])})."
            )
        return notes
