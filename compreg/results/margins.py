"""The table of marginal effects."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from compreg._numerics import Array
from compreg._numerics.roots import cov_of
from compreg._report import Summary
from compreg.results.cells import CellEstimates, Cells
from compreg.results.export import MAKETABLES_COLUMNS
from compreg.results.tables import wald_texts

if TYPE_CHECKING:
    from compreg.results.results import ShareResults

METHODS = {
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
        return pd.DataFrame(self._table(0.05), self.params.index, MAKETABLES_COLUMNS)

    def __maketables_stat__(self, key: str) -> int | None:
        return int(self.nobs) if key == "N" else None

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The two limits of each effect, in the order of `summary_frame`."""
        return self._table(alpha)[:, 4:]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects as a frame, indexed by part, group and variable as they apply."""
        letter, index = "t" if self.results.use_t else "z", self._cells.frame_index()
        index = index if index.nlevels > 1 else index.rename(None)
        names = [METHODS[self._method], "Std. Err.", letter, f"Pr(>|{letter}|)"]
        names += ["Conf. Int. Low", "Conf. Int. Hi."]
        return pd.DataFrame(self._table(alpha), index, names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The effects as a printed table, with a block for each part and group."""
        heading = METHODS[self._method]
        texts = wald_texts(self._table(alpha), alpha, self.results.use_t, heading)
        facts = {"At": self._at, "Method": self._method}
        return self._block_summary("Marginal Effects", facts, texts)
