"""Odds ratios, as a table and as a plot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    listing,
)
from compreg._fit.record import Fit
from compreg._inference.odds import column_steps, log_odds_ratios, reference_part
from compreg._numerics import Array
from compreg.results.labels import noted
from compreg.results.tables import notes_on_coefficients

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    form = "{column}" if spec.one_share else "{part}:{column}"
    index = [form.format(part=spec.parts[j], column=design.columns[c]) for j, c in keys]
    with np.errstate(over="ignore"):
        values = np.column_stack([np.exp(table[:, [0, 4, 5]]), table[:, 3]])
    names = ["odds_ratio", "ci_lower", "ci_upper", "pvalue"]
    return noted(pd.DataFrame(values, index, names), _notes_on_ratios(fit, steps, base))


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


def plot_odds_ratios(
    self: "ShareResults",
    alpha: float = 0.05,
    per: Mapping[str, float] | float | None = None,
    reference: Any = None,
    ax: Any = None,
) -> "Figure":
    """The odds ratios with their intervals, on a log scale.

    Parameters
    ----------
    alpha, per, reference
        As for `odds_ratios`.
    ax : Axes or sequence of Axes, optional
        Where to draw: for parts, one for each column of the mean, or one for all.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> len(fit.plot_odds_ratios(per={"depth": 10}).axes)
    1
    """
    from compreg.plots.estimates import odds_ratio_plot

    fit, spec = self._fit, self._fit.regression.spec
    design, base = spec.designs["mean"], reference_part(fit, reference)
    steps = column_steps(design, per)
    keys, table = log_odds_ratios(fit, steps, base, alpha)
    if not keys:
        raise ValueError(
            "The mean has only an intercept, so there are no odds ratios. Add a term."
        )
    per_step = ["" if step == 1 else f", per {step:g}" for step in steps]
    names = [(j, design.columns[c] + per_step[c]) for j, c in keys]
    against = None if spec.one_share else spec.parts[base]
    estimates = table[:, [0, 4, 5]]
    return odds_ratio_plot(spec.parts, against, names, estimates, 1 - alpha, ax)
