"""The smooths and the absorbed factors."""

from typing import TYPE_CHECKING

import pandas as pd

from compreg._checks.messages import NotAvailableError, count, listing, show, suggestion
from compreg._inference.absorbed import absorbed_effects, level_places
from compreg._inference.coefficients import harmful_inflation
from compreg._inference.smooths import smooth_test
from compreg._report import Grid

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def smooth_terms(self: "ShareResults") -> pd.DataFrame:
    """A row for each smooth: its ``edf``, and Wald's test that it is flat.

    The effective degrees of freedom are 1 for a line, in each part's predictor. The
    ``statistic`` is on the χ² scale, with ``df``.

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> fit = BetaModel.from_formula("sand ~ s(depth)", datasets.arctic_lake()).fit()
    >>> fit.smooth_terms["edf"].round().to_dict()
    {'s(depth)': 3.0}
    """
    each = {s.name: smooth_test(self._fit, s) for s in self._fit.regression.smooths}
    rows = [(edf, test.statistic, test.df, test.pvalue) for edf, test in each.values()]
    return pd.DataFrame(rows, list(each), ["edf", "statistic", "df", "pvalue"])


def get_absorbed_effects(
    self: "ShareResults", factor: str | None = None
) -> pd.Series | pd.DataFrame:
    """The effect of each level of an absorbed factor, on the scale of the mean's link.

    The first factor's include the intercept. Each other's average 0 over the rows.

    Parameters
    ----------
    factor : str, optional
        As in ``absorb=``; by default, the first.

    Returns
    -------
    Series or DataFrame
        By level; for parts, with a column for each predictor.

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> data = datasets.gasoline_yield()
    >>> fit = BetaModel.from_formula("gasoline ~ temp", data, absorb="batch").fit()
    >>> fit.get_absorbed_effects().round(2).head(2).to_dict()
    {1: -4.43, 2: -4.84}
    """
    fit, names = self._fit, self._fit.regression.spec.absorbed
    if (effects := absorbed_effects(fit)) is None:
        raise NotAvailableError(
            "The model absorbs no factor. Pass absorb= when you build it."
        )
    if factor is not None and factor not in names:
        raise ValueError(f"{show(factor)} is not absorbed. {suggestion(factor, names)}")
    at = names.index(factor or names[0])
    values = effects[level_places(fit)[at]].copy()
    levels = fit.regression.spec.groupings[names[at]].index[: len(values)]
    frame = pd.DataFrame(values, levels, [p.label for p in fit.layout.of_equation(0)])
    return frame[""].rename(names[at]) if fit.family.one_share else frame


def term_tables(results: "ShareResults") -> tuple[list[Grid], list[str]]:
    """The summary's lines for the smooths and the absorbed factors, and its notes."""
    spec, grids, notes = results._fit.regression.spec, [], []
    if spec.has_smooths:
        rows = [
            [name, f"{edf:.2f}", f"{statistic:.3f}", str(df), f"{p:.3f}"]
            for name, edf, statistic, df, p in smooth_terms(results).itertuples()
        ]
        grids.append(Grid([["smooths", "edf", "chi2", "df", "P>chi2"], *rows]))
        notes.append(
            "A smooth is tested for being flat. Its edf, which is 1 for a line, is "
            "what AIC and BIC count."
        )
    if spec.absorbed:
        rows = [["absorbed", "levels", "left out"]]
        for name in spec.absorbed:
            factor = spec.groupings[name]
            n_used = len(factor.levels) - factor.n_left_out
            rows.append([name, str(n_used), str(factor.n_left_out)])
        grids.append(Grid(rows))
    if inflation := harmful_inflation(results._fit):
        notes.append(
            "With so few rows to a level, the mean's coefficients are roughly "
            f"{inflation:.0%} too large. Their intervals reach towards 0 to allow for "
            "that."
        )
    intercepts = ("Intercept", "const") if spec.absorbed else ()
    for section, design in spec.designs.items():
        if names := [v for v in design.dropped.values() if v not in intercepts]:
            notes.append(
                f"{count(len(names), 'redundant column')} left out of the {section}: "
                f"{listing(names, 50)}."
            )
    return grids, notes
