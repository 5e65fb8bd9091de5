"""The values at which a fitted curve is drawn: its axis, and a cell for each curve."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    check_type,
    keyword_mapping,
    listing,
    show,
    suggestion,
)
from compreg._data import changes
from compreg._data.design import Design
from compreg._data.new_rows import NewRows
from compreg._data.source import Source
from compreg._fit.record import Fit
from compreg._numerics import Array

_POINTS = 200


# A number with so few values was set by design, and each gets its own curve.
_FEW_VALUES = 8


_MOST_CELLS = 40


def column_of(fit: Fit, name: str) -> pd.Series:
    """The fitted rows' values of a variable, or of one that makes a grouping."""
    spec, sample = fit.regression.spec, fit.regression.rows
    if name in (variables := sample.variables(spec.designs)):
        return variables[name]
    grouped = {v: key for key, own in spec.groupings.items() for v in own.variables}
    if name not in grouped:
        raise ValueError(
            f"{show(name)} is not a variable of the model. "
            f"{suggestion(name, [*variables, *filter(None, grouped)])}"
        )
    levels = pd.Categorical(spec.groupings[grouped[name]].index.get_level_values(name))
    return pd.Series(levels.take(sample.groups[grouped[name]]), sample.index, name=name)


def axis_of(fit: Fit, name: str, column: pd.Series) -> tuple[Array, Any, bool]:
    """A column's positions on an axis; any levels; and whether it enters as a log."""
    designs = fit.regression.spec.designs
    if changes.is_discrete(name, column, designs):
        codes, levels = pd.factorize(column, sort=True)
        return codes, levels.tolist(), False
    return column.to_numpy(), None, _is_log(name, column, designs)


def _is_log(name: str, column: pd.Series, designs: Mapping[str, Design]) -> bool:
    """Whether a variable enters only as a log, in the first design to have it."""
    log = rf"log(2|10|1p)?\(`?{re.escape(name)}`?( ?[+*/] ?[\d.e-]+)?\)"
    for design in designs.values():
        if own := [f.text for f in design.factors if name in f.expression.variables]:
            return all(re.search(log, text) for text in own) and bool(column.min() >= 0)
    return False


def _typical(fit: Fit, name: str, column: pd.Series) -> Any:
    # A skewed number's plain mean lies far from most of its rows.
    designs, weights = fit.regression.spec.designs, fit.regression.rows.weights
    if _is_log(name, column, designs) and column.min() > 0:
        return float(np.exp(changes.weighted_mean(np.log(column), weights)))
    return changes.typical(name, column, designs, weights)


@dataclass(frozen=True)
class Cell:
    """`values` of some variables, the `rows` that have them, and a `grid` over those.

    For a factor, the grid holds positions among its levels.
    """

    values: dict[str, Any]
    rows: Array
    grid: Array


def _group_codes(
    fit: Fit, variables: dict[str, pd.Series], named: set[str]
) -> dict[str, Array]:
    """The codes of each grouping that has a `named` variable, and all of its values."""
    groupings, codes = fit.regression.spec.groupings, {}
    wanted = {key: g for key, g in groupings.items() if named & {*g.variables}}
    for key, grouping in wanted.items():
        if variables.keys() >= {*grouping.variables}:
            columns = [variables[name] for name in grouping.variables]
            labels = pd.MultiIndex.from_arrays(columns)
            labels = labels if labels.nlevels > 1 else labels.get_level_values(0)
            codes[key] = grouping.index.get_indexer(labels)
            if codes[key].min() < 0:
                label = labels[codes[key].argmin()]
                raise ValueError(
                    f"{show(label)} is not a group of {key}. "
                    + suggestion(label, grouping.levels)
                )
    known = {name for key in codes for name in groupings[key].variables}
    for key, grouping in wanted.items():
        if named & {*grouping.variables} - known:
            lacking = listing(v for v in grouping.variables if v not in variables)
            raise ValueError(f"A group of {key} also needs {lacking}; give it in at=.")
    return codes


class Cells:
    """An axis along `variable`, and the values at which the others are held.

    Without a variable, the axis is the first of the equation that `which` needs.
    """

    def __init__(
        self, fit: Fit, variable: str | None, at: Mapping[str, Any] | None, which: str
    ) -> None:
        check_type("variable", variable, str | None, "one name; by= takes more")
        at = keyword_mapping("at", at, "at={'depth': 20}")
        self._spec = spec = fit.regression.spec
        section = fit.family.slots[fit.family.slots_for(which)[0]].section
        designs = spec.designs[section], spec.designs["mean"]
        variable = variable or next((v for d in designs for v in d.variables), None)
        if variable is None:
            raise ValueError("The mean has no variable to plot it along; add one.")
        self._fit, self._which = fit, which
        self._at = {name: value for name, value in at.items() if name != variable}
        self._typical: dict[str, Any] = {}
        self.variable, column = variable, column_of(fit, variable)
        self.x, self.levels, self.is_log = axis_of(fit, variable, column)

    def _choices(self, name: str) -> list[tuple[Any, Array]]:
        """The values at which to hold a variable, each with the rows that it suits."""
        column = column_of(self._fit, name)
        is_factor = changes.is_discrete(name, column, self._spec.designs)
        count = 0 if is_factor else column.nunique()
        if name in self._at:
            values = list(given) if np.ndim(given := self._at[name]) else [given]
            is_exact = count**2 <= len(column) and column.isin(values).any()
        elif is_exact := count <= _FEW_VALUES:
            values = pd.factorize(column, sort=True)[1].tolist()
        else:
            values = column.quantile([1 / 6, 1 / 2, 5 / 6], "nearest").unique().tolist()
        if is_factor or is_exact:
            return [(v, (column == v).to_numpy(bool, na_value=False)) for v in values]
        if len(values) < 2:
            return [(value, np.ones(len(column), bool)) for value in values]
        nearest = np.argmin([abs(column - value) for value in values], axis=0)
        return [(value, nearest == i) for i, value in enumerate(values)]

    def cells(self, by: Sequence[str] = ()) -> Iterator[Cell]:
        """A cell for each combination of `by` that has rows, or that `at` asks for."""
        if self.variable in by:
            raise ValueError(
                f"{show(self.variable)} is along the axis, so it cannot also tell the "
                "curves apart. Name another variable."
            )
        choices = {name: self._choices(name) for name in (*by, *self._at)}
        for name, options in choices.items():
            if not options or (len(options) > 1 and name not in by):
                raise ValueError(
                    f"at needs one value for {name}; for several, pass by={show(name)} "
                    "to plot_fit too."
                )
        if (count := math.prod(map(len, choices.values()))) > _MOST_CELLS:
            raise ValueError(
                f"{listing(by)} would give {count:,} curves. Choose up to {_MOST_CELLS}"
                f", with a list of values in at={{{show(by[0])}: [...]}}."
            )
        placed = self.x >= 0 if self.levels else pd.notna(self.x)
        found = [
            (options, np.all([placed, *(rows for _, rows in options)], axis=0))
            for options in product(*choices.values())
        ]
        is_free = not self._at.keys() >= set(by) and any(r.any() for _, r in found)
        masks = [rows for _, rows in found]
        nested = self._settled_by(masks, choices) if choices else {}
        for pairs, rows in found:
            if rows.any() or not is_free:
                values = dict(zip(choices, (value for value, _ in pairs), strict=True))
                values |= {n: v[rows].iloc[0] for n, v in nested.items() if rows.any()}
                yield Cell(values, np.flatnonzero(rows), self._grid(self.x[rows]))

    def _settled_by(self, cells: list[Array], named: Any) -> dict[str, pd.Series]:
        """The factors that have one level in each cell, as a site has one region."""
        designs = self._spec.designs
        return {
            name: column
            for name, column in self._fit.regression.rows.variables(designs).items()
            if name not in (*named, self.variable)
            and changes.is_discrete(name, column, designs)
            and all(column[rows].nunique() <= 1 for rows in cells)
        }

    def _grid(self, x: Array) -> Array:
        """Points over the range of these rows, if they have one."""
        if self.levels is not None:
            return np.flatnonzero(np.bincount(x if len(x) else self.x.clip(0)))
        values = pd.Series(x)
        values = values if values.min() < values.max() else pd.Series(self.x)
        low, high = values.min(), values.max()
        if isinstance(low, pd.Timestamp):
            return pd.date_range(low, high, _POINTS).to_numpy()
        if isinstance(low, pd.Timedelta):
            return pd.timedelta_range(low, high, _POINTS).to_numpy()
        if not self.is_log:
            return np.linspace(low, high, _POINTS)
        start = low or self.x[self.x > 0].min() / 10
        return np.r_[low, np.geomspace(start, high, _POINTS)[1:]]

    def rows_of(self, fit: Fit, which: str | None, cell: Cell) -> NewRows:
        """A row for each point of the cell's grid, as `fit` needs it for `which`."""
        spec, sample = fit.regression.spec, fit.regression.rows
        sections = [fit.family.slots[e].section for e in fit.family.slots_for(which)]
        keys = spec.keys_for(sections)
        designs = {key: design for key, design in spec.designs.items() if key in keys}
        observed, index = sample.variables(spec.designs), pd.RangeIndex(len(cell.grid))
        variables = {name: changes.filled(v, index) for name, v in cell.values.items()}
        variables[self.variable] = pd.Series(
            cell.grid if self.levels is None else [self.levels[i] for i in cell.grid]
        )
        if self.levels is not None and len(cell.grid) > 1:
            each = [self.x == i for i in cell.grid]
            for name, column in self._settled_by(each, variables).items():
                variables[name] = column.iloc[np.argmax(each, axis=1)].set_axis(index)
        # The groups of a random term have their own effects, if the plot names them.
        named = variables.keys() - observed.keys()
        named -= set() if self.levels else {self.variable}
        groups = _group_codes(fit, variables, named)
        for name in (n for d in designs.values() for n in d.variables):
            if name not in variables:
                if name not in self._typical:
                    self._typical[name] = _typical(fit, name, observed[name])
                variables[name] = changes.filled(self._typical[name], index)
        free = {n: v for n, v in variables.items() if n not in cell.values}
        for name, share in changes.giving_way(self.variable, free, designs).items():
            centre = _typical(fit, self.variable, observed[self.variable])
            variables[name] -= share * (variables[self.variable] - centre)
            del self._typical[name]
        matrices = {key: d.build(variables, index) for key, d in designs.items()}
        offset = None if sample.offset is None else sample.offset.mean(keepdims=True)
        if (column := spec.extras.get("offset")) and column in variables:
            offset = variables[column].to_numpy(float)
        return NewRows(Source(index), matrices, offset, groups)

    def elsewhere(self) -> Array:
        """Flag the rows that differ in a factor that was held at its usual level."""
        sample, designs = self._fit.regression.rows, self._spec.designs
        observed, differs = sample.variables(designs), np.zeros(len(self.x), bool)
        for name, value in self._typical.items():
            if name in observed and changes.is_discrete(name, observed[name], designs):
                differs |= (observed[name] != value).to_numpy(bool, na_value=True)
        return differs

    def held(self, cell: Cell) -> dict[str, str]:
        """The value of each other variable in the curves so far, as text."""
        observed = self._fit.regression.rows.variables(self._spec.designs)
        texts = {}
        for name, value in (cell.values | self._typical).items():
            if isinstance(value, pd.Timestamp):
                value = str(value.round("s")).removesuffix(" 00:00:00")
            elif isinstance(value, float):
                # The mean of a centred variable is 0 but for rounding.
                is_mean = name in self._typical and name in observed
                size = observed[name].astype(float).std() if is_mean else 0
                is_zero = abs(value) < 1e-7 * size
                value = f"{0 if is_zero else value:.{4 + 3 * (abs(value) > 999)}g}"
            texts[name] = str(value)
        return dict.fromkeys(self._spec.absorbed, "its average effect") | texts
