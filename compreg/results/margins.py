"""Marginal effects of the variables on the mean shares."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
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
from compreg._inference.scenario import Scenario
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, Rows
from compreg._numerics.progress import progress
from compreg._numerics.roots import cov_of
from compreg._report import Summary
from compreg.results.cells import CellEstimates, Cells
from compreg.results.export import MAKETABLES_COLUMNS
from compreg.results.rows import checked_which
from compreg.results.tables import notes_on_averages, wald_texts

if TYPE_CHECKING:
    from compreg.results.results import ShareResults

_MOST_GROUPS = 200
_METHODS = {
    "dydx": "dy/dx",
    "eyex": "d(lny)/d(lnx)",
    "dyex": "dy/d(lnx)",
    "eydx": "d(lny)/dx",
}


class MarginalEffects(CellEstimates, tuple[Any, ...]):
    """Effects of the variables on the mean shares.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : ndarray
        One entry a variable, group by group; for parts, with a column for each.
    margeff_cov : ndarray
        The effects' covariance, in the order of `summary_frame`.
    """

    # For parts, `tvalues` and `pvalues` are matrices, which summary_col cannot read. It
    # also takes a tuple of the results and flat columns, so this class poses as one.
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    def __new__(cls, *_: Any) -> "MarginalEffects":
        """Make a tuple of the length that `__iter__` gives."""
        return super().__new__(cls, [None] * 6)

    def __iter__(self) -> Iterator[Any]:
        table = self._table(0.05)
        return iter([self, *table[:, :4].T, table[:, 4:]])

    def __init__(
        self,
        results: "ShareResults",
        cells: Cells,
        estimates: Sequence[Array],
        method: str,
        at: str,
        notes: list[str],
    ) -> None:
        super().__init__(results, cells, estimates, notes)
        self._method, self._at = method, at
        self.margeff_cov = cov_of(self._root)
        table = self._table(0.05).reshape(len(cells.series), -1, 6).T
        columns = table[:4, :, 0] if len(cells.series) == 1 else table[:4]
        self.margeff, self.margeff_se, self.tvalues, self.pvalues = columns
        # With `bse`, maketables would take these for a fit's, and skip its own hooks.
        del self.bse
        self.__maketables_depvar__ = self.model.endog_names

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        # maketables matches rows by name, so year[T.x] takes the fit's C(year)[T.x].
        columns = self.results._fit.regression.spec.designs["mean"].columns
        in_fit = {re.sub(r"^C\((\w+)(,[^:]*)?\)\[", r"\1[", c): c for c in columns}
        labels = [in_fit.get(label, label) for label in self._cells.labels()]
        names = self._cells._replace(variables={"variable": labels}).names()
        return pd.DataFrame(self._table(0.05), names, MAKETABLES_COLUMNS)

    def __maketables_stat__(self, key: str) -> int | None:
        return int(self.nobs) if key == "N" else None

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The two limits of each effect, in the order of `summary_frame`."""
        return self._table(alpha)[:, 4:]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects as a frame, indexed by part, group and variable as they apply."""
        letter, index = "t" if self.results.use_t else "z", self._cells.frame_index()
        index = index if index.nlevels > 1 else index.rename(None)
        names = [_METHODS[self._method], "Std. Err.", letter, f"Pr(>|{letter}|)"]
        names += ["Conf. Int. Low", "Conf. Int. Hi."]
        return pd.DataFrame(self._table(alpha), index, names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The effects as a printed table, with a block for each part and group."""
        heading = _METHODS[self._method]
        texts = wald_texts(self._table(alpha), alpha, self.results.use_t, heading)
        facts = {"At": self._at, "Method": self._method}
        return self._block_summary("Marginal Effects", facts, texts)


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
    check_option("method", method, _METHODS)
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
    # "ey" and "ex" ask for the response and the variable in logs.
    scale, x_in_logs = "log" if method[:2] == "ey" else "share", method[2:] == "ex"
    effects = list[Effect]()
    for rows in members:
        scenario = Scenario(fit, which, at, atexog, rows=rows)
        margins = Margins(scenario.fitted, scenario.weights, scale)
        found = dict(scenario.effects(margins, x_in_logs, dummy, names))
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
    estimates = scenario.with_errors(effects)
    return MarginalEffects(self, cells, estimates, method, scenario.description, notes)


def _groups_of(fit: Fit, by: Any) -> tuple[dict[str, list[Any]], list[Rows]]:
    """Each variable's levels, and the fitted rows of each combination of them."""
    sample, cells = fit.regression.rows, np.zeros(1, int)
    levels: dict[str, list[Any]] = {}
    observed = sample.variables(fit.regression.spec.designs)
    are_several = isinstance(by, list | tuple) and len(by) < len(sample.index)
    for one in by if are_several else [by]:
        if isinstance(one, str) and one in observed:
            column = observed[one].rename(one)
        else:
            column = sample.source.series(one, "by", or_used=True)
        name = str(column.name)
        codes, levels[name] = read_levels(tidy(column), name)
        if (codes < 0).any():
            raise ValueError(
                f"{name} is missing in some fitted rows "
                f"({first_at(codes < 0, sample.index)}). Fill them in."
            )
        cells = cells * len(levels[name]) + codes
    size = math.prod(map(len, levels.values()))
    if size > _MOST_GROUPS or not np.bincount(cells, minlength=size).all():
        raise ValueError(
            f"by= makes {size:,} groups of {listing(levels)}. Each needs rows, and "
            f"there can be {_MOST_GROUPS:,}. Pass one column that labels them, or use "
            "at= for values of a number."
        )
    return levels, [np.flatnonzero(cells == cell) for cell in range(size)]
