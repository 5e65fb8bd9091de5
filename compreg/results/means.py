"""Marginal means, by level or at chosen values."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    NotAvailableError,
    check_option,
    keyword_mapping,
    keyword_names,
    listing,
)
from compreg._checks.parts import find_part
from compreg._inference.contrasts import ratio_of_means
from compreg._inference.means import grid_of, limits_on, marginal_means
from compreg._numerics import Array
from compreg._numerics.progress import progress
from compreg._report import Summary, in_one_notation
from compreg.results import contrasts
from compreg.results.cells import CellEstimates, Cells
from compreg.results.rows import checked_which
from compreg.results.tables import limit_names, notes_on_averages

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compreg.results.results import ShareResults

_AXIS_LABELS = {
    "share": "Mean share",
    "link": "Mean on the link's scale",
    "ratio": "Ratio",
}


class Means(CellEstimates):
    """Marginal means of each share, of its linear predictors, or of a ratio of two.

    Limits for a share are formed on its logit, and those for a ratio on its log.
    """

    def __init__(
        self,
        results: "ShareResults",
        cells: Cells,
        scale: str,
        estimates: Sequence[Array],
        notes: Sequence[str],
        on_link: bool,
    ) -> None:
        self._scale = scale
        super().__init__(results, cells, estimates, notes, on_link)

    def _table(self, alpha: float) -> Array:
        table = super()._table(alpha)
        table[:, 4:] = limits_on(self._scale, table)
        return table

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``mean``, ``se``, ``ci_lower`` and ``ci_upper``, by part, group and level."""
        names = ["mean", "se", "ci_lower", "ci_upper"]
        table = self._table(alpha)[:, [0, 1, 4, 5]]
        return pd.DataFrame(table, self._cells.frame_index(), names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The means as a printed table, with a block for each part and group."""
        table = self._table(alpha)
        headings = ["mean", "std err", *limit_names(alpha)]
        rows = in_one_notation(table[:, [0, 1, 4, 5]], table[:, 1])
        facts = {"Scale": self._scale, "Means by": listing(self._cells.variables)}
        return self._block_summary("Marginal Means", facts, [headings, *rows])

    contrast = contrasts.contrast

    def ratio(self, numerator: Any, denominator: Any) -> "Means":
        """The ratio of two parts. Its contrasts are ratios of ratios: odds ratios.

        Parameters
        ----------
        numerator, denominator : label or int
            The parts. On the share scale, it is the ratio of their means; on the
            link's, the geometric mean of their ratio.

        Returns
        -------
        Means

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> means = fit.get_means("depth", at={"depth": [20, 60]})
        >>> means.ratio("sand", "clay").params.round(2).to_dict()
        {'depth = 20': 3.16, 'depth = 60': 0.33}
        """
        family, cells = self.results._fit.family, self._cells
        if family.one_share or self._scale == "ratio":
            raise NotAvailableError(
                "A ratio needs the means of several parts. Use odds_ratios or contrast."
            )
        top = find_part(numerator, family.parts, "part")
        bottom = find_part(denominator, family.parts, "part")
        on_link = self._scale == "link"
        to_parts: Any = family.embedding if on_link else np.eye(family.n_parts)
        estimates = self._values, self._root, self._gradients
        ratios = ratio_of_means(to_parts[top] - to_parts[bottom], estimates, on_link)
        cells = cells._replace(series=[f"{family.parts[top]} / {family.parts[bottom]}"])
        return Means(self.results, cells, "ratio", ratios, self._notes, on_link)

    def plot(self, alpha: float = 0.05, ax: Any = None) -> "Figure":
        """Plot the means with their intervals.

        Parameters
        ----------
        alpha : float
            The intervals have level 1 - `alpha`.
        ax : Axes or sequence of Axes, optional
            Where to draw, one for each part.

        Returns
        -------
        Figure
        """
        from compreg.plots.means import means_plot

        cells, frame = self._cells, self.summary_frame(alpha).reset_index()
        panels = {cells.series[0]: frame}
        if len(cells.series) > 1:
            panels = dict(iter(frame.groupby("part", sort=False)))
        first, *others = cells.variables
        label = _AXIS_LABELS[self._scale]
        return means_plot(panels, first, [*others, *cells.by], label, ax)


@progress("Means")
def get_means(
    self: "ShareResults",
    variables: str | Sequence[str],
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    average: str = "observed",
    scale: str = "share",
    *,
    which: str | None = None,
) -> Means:
    """The mean at each level of some variables, adjusted for the others.

    Parameters
    ----------
    variables : str or sequence of str
        Those whose levels to compare. A number is at its mean, or at the values of
        `at`.
    by : str or sequence of str, optional
        More variables to set. Contrasts are made within each of their levels.
    at : mapping, optional
        A value, or several, for any variable. Several for another one act as `by`.
    average : {"observed", "balanced"}
        "observed" sets the variables in every fitted row and averages, as Stata's
        ``margins`` does. "balanced" gives equal weight to the levels of other factors
        and dummies, and holds numbers at their means, as emmeans does.
    scale : {"share", "link"}
        What is averaged and compared: the shares, or the mean's linear predictors.
    which : {"mean", "center"}, optional
        As for `get_prediction`.

    Returns
    -------
    Means
        See its ``summary``, ``summary_frame``, ``contrast``, ``ratio`` and ``plot``.

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> data = datasets.gasoline_yield()
    >>> fit = BetaModel.from_formula("gasoline ~ C(batch) + temp", data).fit()
    >>> fit.get_means("batch", at={"batch": [1, 2]}).params.round(3).to_dict()
    {'batch = 1': 0.333, 'batch = 2': 0.257}
    """
    check_option("average", average, ("observed", "balanced"))
    check_option("scale", scale, ("share", "link"))
    fit, which = self._fit, checked_which(self._fit, which)
    compared, groups = keyword_names("variables", variables), keyword_names("by", by)
    named = [*groups, *compared]
    if not compared or len(set(named)) < len(named):
        raise ValueError(
            "Name at least one variable, and each only once, in variables or in by."
        )
    grid = grid_of(fit, named, keyword_mapping("at", at, "at={'depth': [20, 60]}"))
    fixed = {name: v for name, v in grid.items() if name not in named and len(v) == 1}
    within = {name: v for name, v in grid.items() if name not in (*compared, *fixed)}
    series = fit.family.parts
    if scale == "link" and not fit.family.one_share:
        series = [p.heading for p in fit.layout.of_equation(0)]
    cells = Cells(list(series), within, {name: grid[name] for name in compared})
    settings = cells.by | cells.variables | fixed
    estimates = marginal_means(fit, which, settings, average == "balanced", scale)
    notes = [
        "Other factors' levels, and the 0 and 1 of a dummy, have equal weight. Other "
        "numbers are at their means."
        if average == "balanced"
        else "Each is an average over the fitted rows, with these variables set in all."
    ]
    notes += notes_on_averages(fit)
    notes += [f"{name} is {value}." for name, (value,) in fixed.items()]
    notes += [
        f"{name}'s own effect is absorbed and stays as observed; only its interactions "
        "count."
        for name in grid
        if name in fit.regression.spec.designs["mean"].absorbed_variables
    ]
    if np.isnan(estimates[0]).any():
        notes.append("A mean is nan if it needs a combination of levels with no rows.")
    if scale == "share" and fit.regression.random:
        notes.append("These are means over the population of groups.")
    if scale == "share" and which == "center":
        notes.append("These average the centre, not the mean.")
    return Means(self, cells, scale, estimates, notes, scale == "link")
