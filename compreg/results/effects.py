"""Odds ratios and marginal effects."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    check_option,
    first_at,
    keyword_mapping,
    keyword_names,
    listing,
)
from compreg._data.columns import tidy
from compreg._data.levels import read_levels
from compreg._fit.record import Fit
from compreg._inference.margins import Effect, Margins
from compreg._inference.odds import column_steps, log_odds_ratios, reference_part
from compreg._inference.scenario import Scenario
from compreg._numerics import Array
from compreg._numerics.progress import progress
from compreg._terms.dense import ALL, Rows
from compreg.results.cells import Cells
from compreg.results.labels import noted
from compreg.results.margins import METHODS, MarginalEffects
from compreg.results.rows import checked_which
from compreg.results.tables import notes_on_averages, notes_on_coefficients

if TYPE_CHECKING:
    from compreg.results.results import ShareResults

_MOST_GROUPS = 200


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


@progress("Margins")
def get_margeff(
    self: "ShareResults",
    at: Any = "overall",
    method: str = "dydx",
    atexog: Mapping[str, Any] | None = None,
    dummy: bool = False,
    *,
    which: str | None = None,
    variables: str | Sequence[str] | None = None,
    by: Any = None,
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
    variables : str or sequence of str, optional
        Only the effects of these.
    by : str, array_like or list of str, optional
        Groups of the fitted rows, each of which gets its own effects, as with Stata's
        ``over()``.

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
    names = keyword_names("variables", variables) or None
    atexog = keyword_mapping("atexog", atexog, "atexog={'depth': 20}")
    groups = dict[str, list[Any]]()
    members: list[Rows] = [ALL]
    if by is not None:
        if not isinstance(at, str | Mapping | pd.Series):
            raise ValueError(
                "by= splits the fitted rows, so it cannot go with a frame in at=. Pass "
                "one of them."
            )
        groups, members = _groups_of(fit, by)
    effects = list[Effect]()
    for rows in members:
        scenario = Scenario(fit, which, at, atexog, rows=rows)
        margins = Margins(
            scenario.fitted, scenario.weights, "log" if method[:2] == "ey" else "share"
        )
        found = dict(scenario.effects(margins, method[2:] == "ex", dummy, names))
        effects += found.values()
    if not found:
        raise ValueError(
            "The mean depends on no number or factor, so there are no effects. Add "
            "one; if it is made from a date, compute that column beforehand."
        )
    notes = scenario.notes + notes_on_averages(fit)
    if fit.regression.random:
        notes.append("These are effects on the mean over the population of groups.")
    if which == "center":
        notes.append("These are effects on the centre, not on the mean.")
    cells = Cells(fit.family.parts, groups, {"variable": list(found)})
    return MarginalEffects(
        self, cells, scenario.with_errors(effects), method, scenario.description, notes
    )


def _groups_of(fit: Fit, by: Any) -> tuple[dict[str, list[Any]], list[Rows]]:
    """Each variable's levels, and the fitted rows of each combination of them."""
    sample, levels, cells = fit.regression.rows, {}, np.zeros(1, int)
    observed = sample.variables(fit.regression.spec.designs)
    are_several = isinstance(by, list | tuple) and len(by) < len(sample.index)
    for one in by if are_several else [by]:
        column = (
            observed[one].rename(one)
            if isinstance(one, str) and one in observed
            else sample.source.series(one, "by", or_used=True)
        )
        codes, own = read_levels(tidy(column), str(column.name))
        if (codes < 0).any():
            raise ValueError(
                f"{column.name} is missing in some fitted rows "
                f"({first_at(codes < 0, sample.index)}). Fill them in."
            )
        levels[str(column.name)], cells = own, cells * len(own) + codes
    size = math.prod(map(len, levels.values()))
    if size > _MOST_GROUPS or not np.bincount(cells, minlength=size).all():
        raise ValueError(
            f"by= makes {size:,} groups of {listing(levels)}. Each needs rows, and "
            f"there can be {_MOST_GROUPS:,}. Pass one column that labels them, or use "
            "at= for values of a number."
        )
    return levels, [np.flatnonzero(cells == cell) for cell in range(size)]
