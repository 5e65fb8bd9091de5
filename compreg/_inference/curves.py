"""Fitted shares along one variable, with the others held still."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import listing, show, suggestion
from compreg._data import changes
from compreg._data.new_rows import NewRows
from compreg._data.source import Source
from compreg._families.base import Family, Predictors
from compreg._fit.matching import part_order
from compreg._fit.record import Fit
from compreg._inference.intervals import limits, mean_limits
from compreg._inference.predictors import Fitted, fitted_on, mean_shares
from compreg._numerics import Array

_POINTS = 200


class Curves:
    """A grid along `variable`, on which any fit of the same parts can be evaluated.

    Without a variable, it is the first of the mean.
    """

    def __init__(
        self, fit: Fit, variable: str | None, at: Mapping[str, Any], on_link: bool
    ) -> None:
        self._spec = spec = fit.regression.spec
        variable = variable or next(iter(spec.designs["mean"].variables), None)
        if variable is None:
            raise ValueError("The mean has no variable to plot it along; add one.")
        self._fit, self._variable, self._on_link = fit, variable, on_link
        self._held = dict(at)
        variables = fit.regression.rows.variables(spec.designs)
        for name in (variable, *at):
            if name not in variables:
                raise ValueError(
                    f"{show(name)} is not a variable of the model. "
                    f"{suggestion(name, variables)}"
                )
        self._column = column = variables[variable]
        self._levels = None
        if changes.is_discrete(variable, column, spec.designs):
            self._codes, levels = pd.factorize(column, sort=True)
            self._levels = levels.tolist()
            self._grid = pd.Series(self._levels)
        elif column.dtype.kind == "M":
            self._grid = pd.Series(pd.date_range(column.min(), column.max(), _POINTS))
        else:
            self._grid = pd.Series(np.linspace(column.min(), column.max(), _POINTS))

    def _fitted(self, fit: Fit, which: str) -> Fitted:
        spec, sample, index = fit.regression.spec, fit.regression.rows, self._grid.index
        keys = [fit.family.slots[e].section for e in fit.family.slots_for(which)]
        keys += [term.key for term in spec.random if term.section in keys]
        designs = {key: design for key, design in spec.designs.items() if key in keys}
        observed, variables = (
            sample.variables(spec.designs),
            {self._variable: self._grid},
        )
        for name in (
            n
            for design in designs.values()
            for n in design.variables
            if n != self._variable
        ):
            if name not in self._held:
                self._held[name] = changes.typical(
                    name, observed[name], spec.designs, sample.weights
                )
            variables[name] = changes.filled(self._held[name], index)
        matrices = {
            section: design.build(variables, index)
            for section, design in designs.items()
        }
        offset = None if sample.offset is None else sample.offset.mean(keepdims=True)
        if (column := spec.extras.get("offset")) and column in variables:
            offset = variables[column].to_numpy(float)
        return fitted_on(
            fit, NewRows(Source(index), matrices, offset), which, "averaged"
        )[0][1]

    def _scaled(self, shares: Array) -> Array:
        if not self._on_link:
            return shares[: len(self._spec.parts)]
        with np.errstate(all="ignore"):
            return self._fit.family.link.predictors(np.log(shares))

    def of(self, fit: Fit, which: str) -> Array:
        """A fit's curves, as series × grid points."""
        ours, theirs = self._fit.regression, fit.regression
        if theirs.spec.n_parts != ours.spec.n_parts or (
            not ours.spec.one_share
            and ours.spec.labelled
            and theirs.spec.labelled
            and set(ours.spec.parts) != set(theirs.spec.parts)
        ):
            raise ValueError(
                "Only fits of the same parts can be overlaid, not of "
                f"{listing(theirs.spec.parts)} on {listing(ours.spec.parts)}."
            )
        return self._scaled(self._fitted(fit, which).mean()[part_order(ours, theirs)])

    def band(self, alpha: float, which: str) -> Array:
        """The lower and upper limits of this fit's own curves."""
        fitted = self._fitted(self._fit, which)
        if self._on_link and not self._spec.one_share:
            values, se = np.split(fitted.with_se(_log_ratios), 2)
            return limits(fitted, _log_ratios, values, se, alpha)
        mean, se = np.split(fitted.with_se(mean_shares), 2)
        ends = mean_limits(fitted, mean, se, alpha)
        if self._on_link:
            return np.array([self._scaled(np.vstack([v, 1 - v])) for v in ends])
        return ends

    def observed(self) -> Array:
        """The data on the same scale, as series × rows."""
        return self._scaled(self._fit.regression.rows.shares())

    def axes(self) -> dict[str, Any]:
        """What a plot needs to lay the curves out: `plots.fits.Layout`'s fields."""
        spec, family = self._spec, self._fit.family
        names, colors, ylabel = spec.parts, list(range(len(spec.parts))), "Share"
        if spec.one_share:
            share = str(spec.parts[0])
            ylabel = f"{family.link_name}({share})" if self._on_link else share
        elif self._on_link:
            ratios, ylabel = family.link.coordinates(spec.parts), "Log-ratio"
            names, colors = [v.heading for v in ratios], [v.part for v in ratios]
        held = (
            f"{k} = {v:.4g}" if isinstance(v, float) else f"{k} = {v}"
            for k, v in self._held.items()
        )
        return {
            "variable": self._variable,
            "x": self._column.to_numpy() if self._levels is None else self._codes,
            "grid": self._grid.to_numpy()
            if self._levels is None
            else np.arange(len(self._levels)),
            "levels": self._levels,
            "names": names,
            "colors": colors,
            "ylabel": ylabel,
            "held": listing(held, 4),
        }


def _log_ratios(family: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
    """The link of the mean shares, which is linear in their logs."""
    (mean, slopes), link = mean_shares(family, eta), family.link.predictors
    return link(np.log(mean)), {e: link(v / mean[:, None]) for e, v in slopes.items()}
