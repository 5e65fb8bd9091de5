"""Odds ratios and marginal effects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_option, listing, show, suggestion
from compreg._data.new_rows import NewRows
from compreg._families.base import NotAvailableError
from compreg._inference.covariance import root_of, se_of
from compreg._inference.fitted import Fitted
from compreg._inference.margins import Margins
from compreg._numerics import Array
from compreg._problem.scenario import Scenario
from compreg.results.labels import noted
from compreg.results.margins import METHODS, MarginalEffects
from compreg.results.predictions import Predictions


class Effects(Predictions):
    """What the covariates do to the shares."""

    def _reference(self, reference: Any = None) -> int:
        problem = self._problem
        chosen = problem.options.get("reference") if reference is None else reference
        return problem.spec.reference(chosen)

    def _log_odds_ratios(
        self, alpha: float, per: Mapping[str, float] | float | None, reference: Any
    ) -> tuple[list[tuple[int, str]], Array, list[str]]:
        """The (part, column) of each row, the rows of `_inference`, and the notes."""
        spec, embedding = self._problem.spec, self._family.embedding
        if embedding is None:
            raise NotAvailableError(
                f"Odds ratios need the logit link, and this model has the "
                f"{self._family.link.name} link. Use get_margeff, or refit."
            )
        design, base = spec.designs["mean"], self._reference(reference)
        scales, notes = self._scales(per), []
        columns = [j for j in range(len(design.columns)) if j != design.intercept]
        parts = [j for j in range(spec.n_parts) if j != base]
        picked = np.diag(scales)[columns]
        contrasts = np.kron(embedding[parts] - embedding[base], picked)
        mean = self._problem.system.slices[0]
        se = se_of(contrasts @ self._root[mean])
        table = self._inference(contrasts @ self._values[mean], se, alpha)

        if not spec.one_share:
            notes.append(
                f"Each ratio multiplies a part's share relative to {spec.parts[base]}."
            )
        if steps := [
            f"{scales[j]:g} of {design.columns[j]}" for j in columns if scales[j] != 1
        ]:
            notes.append(f"Ratios are per {listing(steps)}.")
        for name, entered in design.variables.items():
            factor = design.factor_of(name)
            terms = [
                term for term, own in design.terms.items() if set(own) & set(entered)
            ]
            if len(terms) > 1 or (len(entered) > 1 and factor is None):
                notes.append(
                    f"{name} enters several columns ({listing(terms)}), and each ratio "
                    "holds the others fixed. get_margeff gives its whole effect."
                )
        notes += self._notes_on_coefficients()
        return [(j, design.columns[c]) for j in parts for c in columns], table, notes

    def _scales(self, per: Mapping[str, float] | float | None) -> Array:
        design = self._problem.spec.designs["mean"]
        scales = np.ones(len(design.columns))
        if per is not None and not isinstance(per, Mapping | pd.Series):
            numeric = (f for f in design.factors if f.levels is None)
            per = {
                name: per for f in numeric for name in f.names if name in design.columns
            }
        by_name = {name.replace(" ", ""): j for j, name in enumerate(design.columns)}
        for name, step in dict({} if per is None else per).items():
            if str(name).replace(" ", "") not in by_name:
                raise ValueError(
                    f"per names {show(name)}, which is not a column of the mean. "
                    f"{suggestion(name, design.columns)}"
                )
            if not np.isfinite(step) or step == 0:
                raise ValueError(
                    f"per[{show(name)}] must be a finite step other than 0."
                )
            scales[by_name[str(name).replace(" ", "")]] = step
        return scales

    def _notes_on_coefficients(self) -> list[str]:
        """What the mean's coefficients describe, where that is not simply the mean."""
        slots = self._family.slots
        if not self._family.has_point_masses:
            return []
        if slots[-1].section == "inflation":
            what = (
                "values between 0 and 1"
                if self._problem.spec.one_share
                else "parts that are present"
            )
        else:
            what = "latent share, before it is censored"
        return [
            f"The mean's coefficients describe the {what}; predict and get_margeff "
            "include the exact values."
        ]

    def odds_ratios(
        self,
        alpha: float = 0.05,
        per: Mapping[str, float] | float | None = None,
        reference: Any = None,
    ) -> pd.DataFrame:
        """The factor by which each column of the mean multiplies the odds.

        The odds are μ / (1 - μ) for one share, and a part's share over the reference
        part's otherwise.

        Parameters
        ----------
        alpha : float
            The intervals have level 1 - `alpha`.
        per : mapping or float, optional
            The step in a column, as in ``{"depth": 10}``; 1 by default.
        reference : label or int, optional
            Another part to set the rest against. No refit is needed.

        Returns
        -------
        DataFrame
            ``odds_ratio``, ``ci_lower``, ``ci_upper`` and ``pvalue`` for every column
            but the intercept. Notes print below it, and are in ``attrs["notes"]``.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> ratios = fit.odds_ratios(per={"depth": 10})
        >>> ratios.loc["sand:depth"].round(3).to_dict()
        {'odds_ratio': 0.57, 'ci_lower': 0.508, 'ci_upper': 0.64, 'pvalue': 0.0}
        """
        keys, table, notes = self._log_odds_ratios(alpha, per, reference)
        spec = self._problem.spec
        index = [
            name if spec.one_share else f"{spec.parts[j]}:{name}" for j, name in keys
        ]
        with np.errstate(over="ignore"):
            values = np.column_stack([np.exp(table[:, [0, 4, 5]]), table[:, 3]])
        return noted(
            pd.DataFrame(
                values, index, ["odds_ratio", "ci_lower", "ci_upper", "pvalue"]
            ),
            notes,
        )

    def get_margeff(
        self,
        at: Any = "overall",
        method: str = "dydx",
        atexog: Mapping[str, Any] | None = None,
        dummy: bool = False,
        *,
        which: str | None = None,
    ) -> MarginalEffects:
        """The effect of each variable on the mean shares, with delta-method errors.

        A variable carries all its terms, such as squares, splines and interactions.
        A factor gives the change from its base level.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero"}, mapping or DataFrame
            Average over the fitted rows; or set numbers to their mean, median or 0,
            and factors to their observed proportions. A mapping fixes some variables
            and averages over the rest, and a frame gives the rows to average over.
        method : {"dydx", "eyex", "dyex", "eydx"}
            Derivatives; elasticities; or with only x, or only y, in logs.
        atexog : mapping, optional
            Values that override those of `at`.
        dummy : bool
            Whether numbers that are all 0 or 1 count as factors.
        which : {"mean", "center"}, optional
            As for `get_prediction`.

        Returns
        -------
        MarginalEffects
            See its ``summary`` and ``summary_frame``.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.get_margeff(at={"depth": 30}).summary_frame()["dy/dx"].round(4)
        part  variable
        sand  depth      -0.0099
        silt  depth       0.0048
        clay  depth       0.0051
        Name: dy/dx, dtype: float64
        """
        check_option("method", method, METHODS)
        which = self._checked_which(which)
        scenario = Scenario(self._problem, self._slots_for(which), at, atexog or {})
        fitted = self._averaged_fit(scenario.rows(), which)
        margins = Margins(
            fitted, scenario.weights, len(self._problem.spec.parts), method[:2] == "ey"
        )
        found = dict(scenario.effects(margins, method[2:] == "ex", dummy))
        if not found:
            raise ValueError(
                "The mean depends on no number or factor, so there are no effects."
            )
        values = np.array([effect.value for effect in found.values()]).T.ravel()
        gradients = np.array([effect.gradient for effect in found.values()]).swapaxes(
            0, 1
        )
        root = gradients.reshape(len(values), -1) @ root_of(fitted.cov)
        notes = [
            *scenario.notes,
            *self._notes_on_margins(which),
            self.cov_kwds["description"],
        ]
        return MarginalEffects(
            self, list(found), values, root, method, scenario.description, notes
        )

    def _averaged_fit(self, rows: NewRows | None, which: str) -> Fitted:
        """The fit whose mean the margins and the curves of plots describe."""
        return self._fitted(rows, which)[0][1]

    def _notes_on_margins(self, which: str) -> list[str]:
        return (
            ["These are effects on the centre, not on the mean."]
            if which == "center"
            else []
        )
