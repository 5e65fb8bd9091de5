"""Fitted values along one variable with their bands, on the scale that is shown."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from compreg._checks.messages import (
    NotAvailableError,
    listing,
)
from compreg._families.base import Family
from compreg._families.terms import Predictors
from compreg._fit.matching import part_order
from compreg._fit.record import Fit
from compreg._inference.cells import Cell, Cells
from compreg._inference.intervals import limits, mean_limits
from compreg._inference.observations import observation_limits
from compreg._inference.predictors import Fitted, fitted_on
from compreg._inference.quantities import Quantity, mean_shares
from compreg._numerics import Array
from compreg._numerics.logratios import close


class Curves(Cells):
    """`which` in each cell, for this fit or any other of the same parts."""

    def __init__(
        self,
        fit: Fit,
        variable: str | None,
        at: Mapping[str, Any] | None,
        which: str,
        on_link: bool = False,
    ) -> None:
        super().__init__(fit, variable, at, which)
        self._on_link = on_link

    def _fitted(self, fit: Fit, which: str | None, cell: Cell) -> Fitted:
        rows = self.rows_of(fit, which, cell)
        return fitted_on(fit, rows, which, "given" if rows.groups else "averaged")[0][1]

    def _scaled(self, shares: Array) -> Array:
        if not self._on_link:
            return shares[: len(self._spec.parts)]
        with np.errstate(all="ignore"):
            logs = np.log(close(shares) if len(shares) == 1 else shares)
            return self._fit.family.link.predictors(logs)

    def of(self, fit: Fit, cell: Cell) -> Array:
        """A fit's curves, as series × grid points."""
        ours, theirs, family = self._fit.regression, fit.regression, fit.family
        by_name = (
            ours.spec.labelled
            and theirs.spec.labelled
            and not self._fit.family.one_share
        )
        names_differ = by_name and set(ours.spec.parts) != set(theirs.spec.parts)
        if theirs.spec.n_parts != ours.spec.n_parts or names_differ:
            raise ValueError(
                "Only fits of the same parts can be overlaid, not of "
                f"{listing(theirs.spec.parts)} on {listing(ours.spec.parts)}."
            )
        if self._which == "precision":
            fitted = self._fitted(fit, "precision", cell)
            n = len(family.slots)  # Any more are for averaging over the groups.
            return fitted.each(lambda _, eta: family.precision(eta[:n])[None])
        which = self._which if fit is self._fit else family.default_prediction
        mean = self._fitted(fit, which, cell).mean()
        return self._scaled(mean[part_order(ours, theirs)])

    def band(self, cell: Cell, alpha: float) -> Array:
        """The limits of this fit's own curves, as 2 × series × grid points."""
        fitted, family = self._fitted(self._fit, self._which, cell), self._fit.family
        if self._which == "precision":
            ends = _limits(
                fitted, lambda _, eta: family.precision_predictor(eta), alpha
            )
            return family.link_precision.inverse(ends)
        if self._on_link and not self._spec.one_share:
            return _limits(fitted, _log_ratios, alpha)
        mean, se = np.split(fitted.with_se(mean_shares), 2)
        return np.array([self._scaled(v) for v in mean_limits(fitted, mean, se, alpha)])

    def prediction_band(self, cell: Cell, alpha: float) -> Array:
        """The limits for a new observation, as 2 × series × grid points."""
        if self._fit.family.takes_counts or self._spec.absorbed:
            need = "absorbed level" if self._spec.absorbed else "total"
            raise NotAvailableError(
                f"A new observation's limits depend on its {need}, so there is no one "
                "prediction band. Pass bands=True, or use get_prediction on rows."
            )
        ends = observation_limits(self._fitted(self._fit, None, cell), alpha)
        if self._which == "precision" or np.isnan(ends).all():
            what = "A precision" if self._which == "precision" else "This model"
            raise NotAvailableError(
                f"{what} has no prediction band: there are no limits for a new "
                "observation. Pass bands=True for the confidence band."
            )
        if self._on_link and not (self._spec.one_share and (ends % 1).all()):
            raise NotAvailableError(
                "On the link's scale, a prediction band needs one share that stays "
                "clear of 0 and 1. Pass scale='share'."
            )
        return np.array([self._scaled(v) for v in ends])

    def observed(self) -> Array:
        """The data on the same scale, as series × rows; a precision has none."""
        if self._which == "precision":
            return np.empty((0, len(self.x)))
        return self._scaled(self._fit.regression.rows.shares())

    def series(self) -> tuple[list[tuple[Any, int]], str]:
        """Each series' name and the part whose colour it has; and the axis' label."""
        parts, family = self._spec.parts, self._fit.family
        if self._which == "precision":
            return [("", 0)], "Precision φ"
        if self._spec.one_share:
            link = f"{family.link_name}({parts[0]})"
            share = "Share of " * family.takes_counts + str(parts[0])
            return [(parts[0], 0)], link if self._on_link else share
        if self._on_link:
            ratios = family.link.coordinates(parts)
            return [(v.heading, v.part) for v in ratios], "Log-ratio"
        return [(part, j) for j, part in enumerate(parts)], "Share"


def _limits(fitted: Fitted, quantity: Quantity, alpha: float) -> Array:
    values, se = np.split(fitted.with_se(quantity), 2)
    return limits(fitted, quantity, values, se, alpha)


def _log_ratios(family: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
    """The link of the mean shares, which is linear in their logs."""
    (mean, slopes), link = mean_shares(family, eta), family.link.predictors
    return link(np.log(mean)), {e: link(v / mean[:, None]) for e, v in slopes.items()}
