"""The table of marginal effects."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from compreg._inference.reference import law_of, wald_table
from compreg._numerics import Array
from compreg._numerics.roots import cov_of, se_of
from compreg._report import Facts, Summary
from compreg.results.tables import coefficient_grid, notes_on_errors, response_name

if TYPE_CHECKING:
    from compreg.results.results import ShareResults

METHODS = {
    "dydx": "dy/dx",
    "eyex": "d(lny)/d(lnx)",
    "dyex": "dy/d(lnx)",
    "eydx": "d(lny)/dx",
}


class MarginalEffects:
    """Effects of the variables on the mean shares.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : ndarray
        One entry a variable; for parts, with a column for each.
    margeff_cov : ndarray
        The effects' covariance, in the order of `summary_frame`.
    """

    def __init__(
        self,
        results: "ShareResults",
        variables: list[str],
        values: Array,
        root: Array,
        gradients: Array,
        method: str,
        at: str,
        notes: list[str],
    ) -> None:
        self.results, self.margeff_cov = results, cov_of(root)
        self._variables, self._values, self._se = (
            variables,
            values,
            se_of(root),
        )
        self._method, self._at, self._notes = method, at, notes
        self._spec = results._fit.regression.spec
        self._law = law_of(results._fit, gradients)
        table, names = self._table(0.05), variables * len(self._spec.parts)
        self._notes += notes_on_errors(results._fit, names, table[:, 3])
        table = table.reshape(len(self._spec.parts), len(variables), -1).T
        columns = table[:4, :, 0] if self._spec.one_share else table[:4]
        self.margeff, self.margeff_se, self.tvalues, self.pvalues = columns

    def _table(self, alpha: float) -> Array:
        return wald_table(self._values, self._se, self._law, alpha)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The two limits of each effect, in the order of `summary_frame`."""
        return self._table(alpha)[:, 4:]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects as a frame; for parts, indexed by (part, variable)."""
        index = pd.Index(self._variables)
        if not self._spec.one_share:
            index = pd.MultiIndex.from_product(
                [self._spec.parts, index], names=["part", "variable"]
            )
        letter = "t" if self.results.use_t else "z"
        names = [
            "Std. Err.",
            letter,
            f"Pr(>|{letter}|)",
            "Conf. Int. Low",
            "Conf. Int. Hi.",
        ]
        return pd.DataFrame(self._table(alpha), index, [METHODS[self._method], *names])

    def summary(self, alpha: float = 0.05) -> Summary:
        """The effects as a printed table, with a block for each part."""
        top = Facts(
            f"{type(self.results.model).__name__} Marginal Effects",
            [("Dep. Variable", response_name(self._spec)), ("At", self._at)],
            [("Method", self._method), ("Covariance Type", self.results.cov_type)],
        )
        blocks = np.split(self._table(alpha), len(self._spec.parts))
        grids = [
            coefficient_grid(
                "" if self._spec.one_share else str(part),
                self._variables,
                block,
                alpha,
                self.results.use_t,
                METHODS[self._method],
            )
            for part, block in zip(self._spec.parts, blocks, strict=True)
        ]
        return Summary([top, *grids], self._notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
