"""The table of marginal effects."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from compreg._numerics import Array
from compreg._numerics.roots import cov_of
from compreg._report import Facts, Summary
from compreg.results.cells import Cells
from compreg.results.reported import Derived
from compreg.results.tables import coefficient_grids

if TYPE_CHECKING:
    from compreg.results.results import ShareResults

METHODS = {
    "dydx": "dy/dx",
    "eyex": "d(lny)/d(lnx)",
    "dyex": "dy/d(lnx)",
    "eydx": "d(lny)/dx",
}


class MarginalEffects(Derived, tuple[Any, ...]):
    """Effects of the variables on the mean shares.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : ndarray
        One entry a variable, group by group; for parts, with a column for each.
    margeff_cov : ndarray
        The effects' covariance, in the order of `summary_frame`.
    """

    # summary_col takes flat columns, which parts do not have, or else a tuple of them.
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
        errors: Sequence[Array],
        method: str,
        at: str,
        notes: list[str],
    ) -> None:
        values, root, gradients = errors
        super().__init__(results, cells.names(), values, root, gradients, notes)
        self._cells = cells
        self._method = method
        self._at = at
        self.margeff_cov = cov_of(root)
        table = self._table(0.05).reshape(len(cells.series), -1, 6).T
        columns = table[:4, :, 0] if len(cells.series) == 1 else table[:4]
        self.margeff, self.margeff_se, self.tvalues, self.pvalues = columns
        # With `bse`, maketables would take these for a fit's, and skip its own hooks.
        del self.bse
        self.__maketables_depvar__ = self.model.endog_names

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        names = ["b", "se", "t", "p", "ci95l", "ci95u"]
        return pd.DataFrame(self._table(0.05), self.params.index, names)

    def __maketables_stat__(self, key: str) -> int | None:
        return int(self.nobs) if key == "N" else None

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The two limits of each effect, in the order of `summary_frame`."""
        return self._table(alpha)[:, 4:]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects as a frame, indexed by part, group and variable as they apply."""
        letter, index = "t" if self.results.use_t else "z", self._cells.index()
        names = [
            METHODS[self._method],
            "Std. Err.",
            letter,
            f"Pr(>|{letter}|)",
            "Conf. Int. Low",
            "Conf. Int. Hi.",
        ]
        return pd.DataFrame(
            self._table(alpha),
            index if index.nlevels > 1 else index.rename(None),
            names,
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """The effects as a printed table, with a block for each part and group."""
        top = Facts(
            f"{type(self.results.model).__name__} Marginal Effects",
            [("Dep. Variable", self.model.endog_names), ("At", self._at)],
            [("Method", self._method), ("Covariance Type", self.results.cov_type)],
        )
        blocks = [(name, self._cells.labels()) for name in self._cells.blocks()]
        grids = coefficient_grids(
            blocks, self._table(alpha), alpha, self.results.use_t, METHODS[self._method]
        )
        return Summary([top, *grids], self._notes)
