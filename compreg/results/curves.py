"""Fitted shares along one variable, with the others held still."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import listing, show, suggestion
from compreg._checks.parts import ilr_names
from compreg._data import changes
from compreg._data.new_rows import NewRows
from compreg._data.source import Source
from compreg._inference.fitted import Fitted
from compreg._numerics import Array
from compreg._problem.matching import part_order
from compreg.results.effects import Effects
from compreg.results.intervals import mean_limits

_POINTS = 200


def default_variable(results: Effects) -> str:
    """The first variable of the mean."""
    names = list(results._problem.spec.designs["mean"].variables)
    if not names:
        raise ValueError("The mean has no variable to plot it along.")
    return names[0]


class Curves:
    """A grid along `variable`, on which any fit of the same parts can be evaluated."""

    def __init__(
        self, results: Effects, variable: str, at: Mapping[str, Any], on_link: bool
    ) -> None:
        self._results, self._variable, self._on_link = results, variable, on_link
        self._spec = spec = results._problem.spec
        self._held = dict(at)
        variables = results._problem.rows.variables(spec.designs)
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

    def _fitted(self, results: Effects, which: str | None) -> Fitted:
        which = results._checked_which(which)
        spec, sample, index = (
            results._problem.spec,
            results._problem.rows,
            self._grid.index,
        )
        sections = {
            results._problem.slots[e].section for e in results._slots_for(which)
        }
        designs = {s: design for s, design in spec.designs.items() if s in sections}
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
        return results._averaged_fit(NewRows(Source(index), matrices, offset), which)

    def _scaled(self, shares: Array) -> Array:
        if not self._on_link:
            return shares[: len(self._spec.parts)]
        with np.errstate(all="ignore"):
            return self._results._family.link.predictors(np.log(shares))

    def of(self, results: Effects, which: str | None = None) -> Array:
        """A fit's curves, as series × grid points."""
        ours, theirs = self._results._problem, results._problem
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
        fitted = self._fitted(results, which)
        return self._scaled(fitted.each(fitted.family.mean)[part_order(ours, theirs)])

    def band(self, alpha: float, which: str | None) -> Array:
        """The lower and upper limits of this fit's own curves."""
        fitted, reach = (
            self._fitted(self._results, which),
            self._results._critical(alpha),
        )
        if not self._on_link or self._spec.one_share:
            mean, se = np.split(fitted.mean_and_se(), 2)
            limits = mean_limits(mean, se, reach, len(self._spec.parts))
            return (
                np.array([self._scaled(np.vstack([v, 1 - v])) for v in limits])
                if self._on_link
                else limits
            )
        mean, jacobian = fitted.family.mean_jacobian(fitted.eta(slice(None)))
        slopes = self._results._family.link.predictors(jacobian / mean[:, None])
        se = np.sqrt(
            np.einsum(
                "jan,abn,jbn->jn",
                slopes,
                fitted.mean_predictor_cov(slice(None)),
                slopes,
            )
        )
        return self._scaled(mean) + reach * np.array([-se, se])

    def observed(self) -> Array:
        """The data on the same scale, as series × rows."""
        return self._scaled(self._results._problem.rows.shares())

    def axes(self) -> dict[str, Any]:
        """What a plot needs to lay the curves out: `plots.fits.Layout`'s fields."""
        spec, link = self._spec, self._results._family.link
        names, colors, ylabel = spec.parts, list(range(len(spec.parts))), "Share"
        if spec.one_share:
            name = "logit" if link.name == "alr" else link.name
            ylabel = f"{name}({spec.parts[0]})" if self._on_link else str(spec.parts[0])
        elif self._on_link and link.name == "ilr":
            names, ylabel = ilr_names(spec.n_parts), "Log-ratio"
        elif self._on_link:
            contrasts = link.predictors(np.eye(spec.n_parts))
            colors, base, ylabel = (
                contrasts.argmax(axis=1).tolist(),
                contrasts[0].argmin(),
                "Log-ratio",
            )
            names = [f"{spec.parts[j]} / {spec.parts[base]}" for j in colors]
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
