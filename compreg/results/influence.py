"""Leverage, Cook's distance and changes in the estimates."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from compreg._checks.messages import NotAvailableError
from compreg._inference import influence
from compreg._numerics import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compreg.results.results import ShareResults


class Influence:
    """The one-step effect of leaving out a row, or a mixed model's group.

    With frequency weights, the figures are for one copy of the row.
    """

    def __init__(self, results: "ShareResults", grouping: str | None = None) -> None:
        self.results, self._fit = results, results._fit
        regression = self._fit.regression
        groupings, self._index = regression.spec.groupings, regression.rows.index
        if grouping is None and regression.random:
            grouping = min(groupings, key=lambda name: len(groupings[name].levels))
        if grouping is not None:
            self._index = regression.spec.grouping(grouping).index
        self._grouping = grouping
        self._has_leverage = influence.has_leverage(self._fit)
        self._is_classical = influence.is_classical(self._fit)

    @cached_property
    def _deletions(self) -> Array:
        """A row of Cook's distances, and then a row of `dfbetas` for each parameter."""
        return influence.deletion_effects(self._fit, self._grouping, len(self._index))

    @cached_property
    def hat_matrix_diag(self) -> Array:
        """Each row's leverage; they add up to the mean's number of parameters."""
        if not self._has_leverage:
            raise NotAvailableError(
                f"This {self._fit.regression.name} has no leverage; see cooks_distance."
            )
        return influence.leverage(self._fit)

    @cached_property
    def resid_studentized(self) -> Array:
        """For one share, the Pearson residual over the root of 1 - leverage."""
        if not self._is_classical:
            raise NotAvailableError(
                "Studentized residuals are for one share with no point masses or "
                "groups. Use the results' resid_pseudo."
            )
        return influence.studentized_residuals(self._fit, self.hat_matrix_diag)

    @property
    def cooks_distance(self) -> tuple[Array, Array]:
        """Cook's distances, and their tail areas as in statsmodels.

        For one share the distance is h r² / (k (1 - h)²), and otherwise s' I⁻¹ s.
        """
        if not self._is_classical:
            distance, n_params = self._deletions[0], len(self._deletions) - 1
            return distance, special.chdtrc(n_params, distance)
        hat = self.hat_matrix_diag
        return influence.cooks_distance(self._fit, hat, self.resid_studentized)

    @property
    def dfbetas(self) -> Array:
        """How far each row moves each estimate, in standard errors."""
        return self._deletions[1:].T

    @property
    def d_params(self) -> Array:
        """`dfbetas` in the parameters' own units."""
        return self.dfbetas * self._fit.se

    @cached_property
    def _changes(self) -> list[Array]:
        """The change in each row's fitted shares, and their standard errors."""
        if self._fit.regression.spec.groupings:
            raise NotAvailableError(
                "With groups, a fitted value moves with its group too; see d_params."
            )
        found = influence.changes_in_fitted(self._fit, self.d_params)
        return [own[0] if self._fit.family.one_share else own.T for own in found]

    @property
    def d_fittedvalues(self) -> Array:
        """How far each row moves its own fitted shares."""
        return self._changes[0]

    @property
    def d_fittedvalues_scaled(self) -> Array:
        """`d_fittedvalues` in standard errors."""
        return self._changes[0] / self._changes[1]

    def summary_frame(self) -> pd.DataFrame:
        """A row for each row or group.

        The columns are ``dfb_<parameter>`` and ``cooks_d``, then ``standard_resid`` and
        ``hat_diag`` where they are defined.
        """
        names = [f"dfb_{name}" for name in self._fit.layout.names]
        table = pd.DataFrame(self.dfbetas, self._index, names, copy=False)
        table["cooks_d"] = self.cooks_distance[0]
        if self._is_classical:
            table["standard_resid"] = self.resid_studentized
        if self._has_leverage:
            table["hat_diag"] = self.hat_matrix_diag
        return table

    def plot(self, ax: Any = None, n_labels: int = 3) -> "Figure":
        """Plot Cook's distance against leverage, or else against position.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw.
        n_labels : int
            How many of the most influential to name.

        Returns
        -------
        Figure
        """
        from compreg.plots.diagnostics import influence_plot

        if self._has_leverage:
            x, label = self.hat_matrix_diag, "Leverage"
        else:
            x = np.arange(len(self._index))
            label = "Group number" if self._grouping else "Row number"
        distances = self.cooks_distance[0]
        return influence_plot(x, label, distances, self._index, n_labels, ax)

    plot_influence = plot


def get_influence(self: "ShareResults", grouping: str | None = None) -> Influence:
    """How much each row bears on the fit; for a mixed model, each group.

    Parameters
    ----------
    grouping : str, optional
        Whose groups to leave out in turn; by default the one that has the fewest.

    Returns
    -------
    Influence
        See its ``summary_frame`` and ``plot``.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> int(fit.get_influence().summary_frame()["cooks_d"].idxmax())
    11
    """
    return Influence(self, grouping)
