"""Marginal means: the mean shares with some variables set, and the rest averaged."""

import math
from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from compreg._checks.messages import NotAvailableError, count, show, suggestion
from compreg._data import changes
from compreg._data.design import EmptyCellError
from compreg._fit.record import Fit
from compreg._inference.margins import Change, Effect, Margins
from compreg._inference.scenario import Scenario
from compreg._numerics import Array

_MOST_CELLS, _MOST_BALANCED = 10_000, 1_000_000


def grid_of(fit: Fit, names: list[str], at: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values to take: those of `at`, or else all the levels, or the mean."""
    sample, designs = fit.regression.rows, fit.regression.spec.designs
    observed, grid = sample.variables(designs), {}
    for name in dict.fromkeys([*names, *at]):
        if name not in observed:
            raise ValueError(
                f"{show(name)} is not a variable of the model's terms. "
                f"{suggestion(name, observed)}"
            )
        if name in at:
            grid[name] = list(at[name]) if np.ndim(at[name]) else [at[name]]
        else:
            grid[name] = _values(fit, name, observed[name], name in names)
    size = math.prod(map(len, grid.values()))
    if not 0 < size <= _MOST_CELLS:
        raise ValueError(
            f"That makes {count(size, 'mean')}, and there can be 1 to "
            f"{_MOST_CELLS:,}. Choose values with at=."
        )
    return grid


def _values(fit: Fit, name: str, column: pd.Series, is_wanted: bool) -> list[Any]:
    """A factor's levels, or a number's mean. One of just two values is a factor too."""
    designs = fit.regression.spec.designs
    is_binary = is_wanted and column.nunique() == 2
    if is_binary or changes.is_discrete(name, column, designs):
        return pd.factorize(column, sort=True)[1].tolist()
    if steps := changes.steps_of(name, column, designs):
        return sorted(value for _, _, value in steps)
    return [changes.typical(name, column, designs, fit.regression.rows.weights)]


def _balanced_rows(
    fit: Fit, named: Collection[str]
) -> tuple[pd.DataFrame, dict[str, Array]]:
    """Every combination of the other variables' values, and of the absorbed levels."""
    spec = fit.regression.spec
    others = {
        name: _values(fit, name, column, column.isin([0, 1]).all())
        for name, column in fit.regression.rows.variables(spec.designs).items()
        if name not in named
    }
    absorbed = (spec.groupings[name] for name in spec.absorbed)
    axes = [*others.values(), *(range(len(g.levels) - g.n_left_out) for g in absorbed)]
    if math.prod(map(len, axes)) > _MOST_BALANCED:
        raise ValueError(
            f"The other factors have over {_MOST_BALANCED:,} combinations. Fix some "
            "with at=, or use average='observed'."
        )
    rows = pd.DataFrame(product(*axes))
    codes = {n: rows[j].to_numpy() for j, n in enumerate(spec.absorbed, len(others))}
    return rows.iloc[:, : len(others)].set_axis(list(others), axis=1), codes


def marginal_means(
    fit: Fit, which: str, grid: Mapping[str, list[Any]], is_balanced: bool, scale: str
) -> list[Array]:
    """The means in each cell of the `grid`, as `Scenario.with_errors` gives them.

    A mean is NaN if it needs a combination of levels that the data lack.
    """
    base, codes = _balanced_rows(fit, grid) if is_balanced else ("overall", None)
    designs = fit.regression.spec.designs
    observed = fit.regression.rows.variables(designs)
    # The variable with the most levels is set without building the designs anew.
    factors = [n for n in grid if changes.is_discrete(n, observed[n], designs)]
    if any(design.aliases for design in designs.values()):
        factors = []
    inner = max(factors, key=lambda name: len(grid[name]), default=None)
    by_cell, refusal, scenario = dict[tuple[int, ...], Effect](), None, None
    for cell in product(*(range(1 if n == inner else len(v)) for n, v in grid.items())):
        values = {name: grid[name][j] for name, j in zip(grid, cell, strict=True)}
        try:
            scenario = Scenario(fit, which, base, values, codes)
        except EmptyCellError as error:
            refusal = error
            continue
        margins = Margins(scenario.fitted, scenario.weights, scale)
        if inner is None:
            by_cell[cell] = margins.level(Change({}))
            continue
        at = list(grid).index(inner)
        for j, effect in enumerate(scenario.levels(margins, inner, grid[inner])):
            by_cell[*cell[:at], j, *cell[at + 1 :]] = effect
    effects = [by_cell.get(cell) for cell in np.ndindex(*map(len, grid.values()))]
    if scenario is None:
        raise NotAvailableError(str(refusal))
    known = np.array([effect is not None for effect in effects])
    found = scenario.with_errors([effect for effect in effects if effect])
    known = np.tile(known, len(found[0]) // known.sum())
    filled = [np.full((len(known), *v.shape[1:]), np.nan, v.dtype) for v in found]
    for whole, of_known in zip(filled, found, strict=True):
        whole[known] = of_known
    return filled


def limits_on(scale: str, table: Array) -> Array:
    """A `wald_table`'s limits, formed on a "share"'s logit or on a "ratio"'s log."""
    mean, gaps = table[:, :1], table[:, 4:] - table[:, :1]
    if scale == "share":
        return special.expit(special.logit(mean) + gaps / (mean * (1 - mean)))
    return mean * np.exp(gaps / mean) if scale == "ratio" else table[:, 4:]
