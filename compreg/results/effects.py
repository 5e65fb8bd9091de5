"""Odds ratios and marginal effects."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_option, listing
from compreg._fit.record import Fit
from compreg._inference.margins import Margins
from compreg._inference.odds import column_steps, log_odds_ratios, reference_part
from compreg._inference.scenario import Scenario
from compreg._numerics import Array
from compreg._numerics.roots import root_of
from compreg.results.labels import noted
from compreg.results.margins import METHODS, MarginalEffects
from compreg.results.rows import checked_which
from compreg.results.tables import notes_on_coefficients

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def odds_ratios(
    self: "ShareResults",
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
    {'odds_ratio': 0.57, 'ci_lower': 0.505, 'ci_upper': 0.643, 'pvalue': 0.0}
    """
    fit, spec = self._fit, self._fit.regression.spec
    design, base = spec.designs["mean"], reference_part(fit, reference)
    steps = column_steps(design, per)
    keys, table = log_odds_ratios(fit, steps, base, alpha)
    index = [
        f"{spec.parts[j]}:" * (not spec.one_share) + design.columns[c] for j, c in keys
    ]
    with np.errstate(over="ignore"):
        values = np.column_stack([np.exp(table[:, [0, 4, 5]]), table[:, 3]])
    frame = pd.DataFrame(
        values, index, ["odds_ratio", "ci_lower", "ci_upper", "pvalue"]
    )
    return noted(frame, _notes_on_ratios(fit, steps, base))


def _notes_on_ratios(fit: Fit, steps: Array, base: int) -> list[str]:
    spec, notes = fit.regression.spec, []
    design = spec.designs["mean"]
    if not spec.one_share:
        notes.append(
            f"Each ratio multiplies a part's share relative to {spec.parts[base]}."
        )
    each = zip(steps, design.columns, strict=True)
    if scaled := [f"{step:g} of {name}" for step, name in each if step != 1]:
        notes.append(f"Ratios are per {listing(scaled)}.")
    for name, entered in design.variables.items():
        terms = [term for term, own in design.terms.items() if set(own) & set(entered)]
        if len(terms) > 1 or (len(entered) > 1 and design.factor_of(name) is None):
            notes.append(
                f"{name} enters several columns ({listing(terms)}), and each ratio "
                "holds the others fixed. get_margeff gives its whole effect."
            )
    return notes + notes_on_coefficients(fit)


def get_margeff(
    self: "ShareResults",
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
    fit, which = self._fit, checked_which(self._fit, which)
    scenario = Scenario(fit, which, at, atexog or {})
    fitted, count = scenario.fitted, len(fit.family.parts)
    margins = Margins(fitted, scenario.weights, count, method[:2] == "ey")
    found = dict(scenario.effects(margins, method[2:] == "ex", dummy))
    if not found:
        raise ValueError(
            "The mean depends on no number or factor, so there are no effects. Add one."
        )
    values = np.array([effect.value for effect in found.values()]).T.ravel()
    gradients = np.stack([effect.gradient for effect in found.values()], axis=1)
    gradients, notes = gradients.reshape(len(values), -1), scenario.notes
    if fit.regression.random:
        notes.append("These are effects on the mean over the population of groups.")
    if which == "center":
        notes.append("These are effects on the centre, not on the mean.")
    errors = gradients @ root_of(fitted.cov), fitted.in_fit(gradients)
    return MarginalEffects(
        self, list(found), values, *errors, method, scenario.description, notes
    )
