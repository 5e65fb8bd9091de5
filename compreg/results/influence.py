"""Leverage, Cook's distance and changes in the estimates."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from compreg._families.base import NotAvailableError
from compreg._inference.influence import deletion_effects, leverage
from compreg._numerics import Array
from compreg.results.residuals import Residuals

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Influence:
    """The one-step effect of leaving out a row, or a mixed model's group.

    With frequency weights, the figures are for one copy of the row.
    """

    def __init__(self, results: Residuals) -> None:
        self.results, problem = results, results._problem
        self._likelihood, self._sample = problem.likelihood, problem.rows
        self._by_group = problem.rows.groups is not None
        self._index = (
            pd.Index(problem.spec.group_levels)
            if self._by_group
            else problem.rows.index
        )
        self._has_leverage = not self._by_group and 1 not in results._family.mean_slots
        self._is_classical = problem.spec.one_share and problem.has_expected_information

    @cached_property
    def _deletions(self) -> Array:
        fit = self.results._estimate
        scaled = self.results._slopes / self.results._se[:, None]
        found = deletion_effects(
            self._likelihood, fit.theta, np.linalg.inv(fit.information), scaled
        )
        if self._sample.prob_weights is not None:
            found *= self._sample.prob_weights
            found[0] *= self._sample.prob_weights
        return found

    @cached_property
    def hat_matrix_diag(self) -> Array:
        """Each row's leverage; they add up to the mean's number of parameters."""
        if not self._has_leverage:
            raise NotAvailableError(
                f"{self.results._problem.model_name} has no leverage; see "
                "cooks_distance."
            )
        found = leverage(self._likelihood, self.results._estimate.theta)
        return (
            found
            if self._sample.prob_weights is None
            else found * self._sample.prob_weights
        )

    @cached_property
    def resid_studentized(self) -> Array:
        """For one share, the Pearson residual over the root of 1 - leverage."""
        if not self._is_classical:
            raise NotAvailableError(
                "Studentized residuals are for one share with no point masses or "
                "groups."
            )
        room = 1 - self.hat_matrix_diag
        return self.results._influence_residuals() / np.sqrt(
            np.where(room > 1e-10, room, np.nan)
        )

    @property
    def cooks_distance(self) -> tuple[Array, Array]:
        """Cook's distances, and their tail areas as in statsmodels.

        For one share the distance is h r² / (k (1 - h)²), and otherwise s' I⁻¹ s.
        """
        if not self._is_classical:
            return self._deletions[0], special.chdtrc(
                len(self._deletions) - 1, self._deletions[0]
            )
        hat, k = self.hat_matrix_diag, self._likelihood.system.equations[0].size
        distance = self.resid_studentized**2 * hat / (k * (1 - hat))
        return distance, special.fdtrc(k, self.results.df_resid, distance)

    @property
    def dfbetas(self) -> Array:
        """How far each row pulls each estimate, in standard errors."""
        return self._deletions[1:].T

    @property
    def d_params(self) -> Array:
        """`dfbetas` in the parameters' own units."""
        return self.dfbetas * self.results._se

    def summary_frame(self) -> pd.DataFrame:
        """A row for each row or group.

        The columns are ``dfb_<parameter>`` and ``cooks_d``, then ``standard_resid`` and
        ``hat_diag`` where they are defined.
        """
        names = [f"dfb_{name}" for name in self.results._problem.names]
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
            x, label = (
                np.arange(len(self._index)),
                "Group number" if self._by_group else "Row number",
            )
        return influence_plot(
            x, label, self.cooks_distance[0], self._index, n_labels, ax
        )

    plot_influence = plot
