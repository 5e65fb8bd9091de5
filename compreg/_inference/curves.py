"""Fitted values along one variable, with the others held still, and their rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from compreg._checks.messages import (
    NotAvailableError,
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
from compreg._families.base import Family, Predictors
from compreg._fit.matching import part_order
from compreg._fit.record import Fit
from compreg._inference.intervals import limits, mean_limits, observation_limits
from compreg._inference.predictors import Fitted, fitted_on
from compreg._inference.quantities import Quantity, mean_shares, predictors_of
from compreg._numerics import Array
from compreg._numerics.logratios import softmax

_POINTS = 200
# A number with so few values was set by design, and each gets its own curve.
_FEW_VALUES = 8
_MOST_CELLS = 40


def column_of(fit: Fit, name: str) -> pd.Series:
    """The fitted rows' values of a variable, or of a grouping's."""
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


class Curves:
    """`which` along `variable`, for any fit of the same parts.

    Without a variable, it is the first of that equation.
    """

    def __init__(
        self,
        fit: Fit,
        variable: str | None,
        at: Mapping[str, Any] | None,
        which: str,
        on_link: bool = False,
    ) -> None:
        check_type("variable", variable, str | None, "one name; by= takes more")
        at = keyword_mapping("at", at, "at={'depth': 20}")
        self._spec = spec = fit.regression.spec
        section = fit.family.slots[fit.family.slots_for(which)[0]].section
        designs = spec.designs[section], spec.designs["mean"]
        variable = variable or next((v for d in designs for v in d.variables), None)
        if variable is None:
            raise ValueError("The mean has no variable to plot it along; add one.")
        self._fit, self._which, self._on_link = fit, which, on_link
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
        for name, own in choices.items():
            if not own or (len(own) > 1 and name not in by):
                raise ValueError(
                    f"at needs one value for {name}; for several, pass by={show(name)} "
                    "to plot_fit too."
                )
        if (count := np.prod([len(own) for own in choices.values()])) > _MOST_CELLS:
            raise ValueError(
                f"{listing(by)} would give {count:,} curves. Choose up to {_MOST_CELLS}"
                f", with a list of values in at={{{show(by[0])}: [...]}}."
            )
        placed = self.x >= 0 if self.levels else pd.notna(self.x)
        found = [
            (own, np.all([placed, *(rows for _, rows in own)], axis=0))
            for own in product(*choices.values())
        ]
        is_free = not self._at.keys() >= set(by) and any(r.any() for _, r in found)
        nested = (
            self._settled_by([rows for _, rows in found], choices) if choices else {}
        )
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
        own = pd.Series(x)
        low, high = (own if own.min() < own.max() else pd.Series(self.x)).agg(
            ["min", "max"]
        )
        if isinstance(low, pd.Timestamp):
            return pd.date_range(low, high, _POINTS).to_numpy()
        if isinstance(low, pd.Timedelta):
            return pd.timedelta_range(low, high, _POINTS).to_numpy()
        if not self.is_log:
            return np.linspace(low, high, _POINTS)
        start = low or self.x[self.x > 0].min() / 10
        return np.r_[low, np.geomspace(start, high, _POINTS)[1:]]

    def _fitted(self, fit: Fit, which: str | None, cell: Cell) -> Fitted:
        spec, sample = fit.regression.spec, fit.regression.rows
        keys = [fit.family.slots[e].section for e in fit.family.slots_for(which)]
        keys += [term.key for term in spec.random if term.section in keys]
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
        named = (
            variables.keys()
            - observed.keys()
            - {None if self.levels else self.variable}
        )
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
        rows = NewRows(Source(index), matrices, offset, groups)
        return fitted_on(fit, rows, which, "given" if groups else "averaged")[0][1]

    def _scaled(self, shares: Array) -> Array:
        if not self._on_link:
            return shares[: len(self._spec.parts)]
        if len(shares) == 1:
            shares = np.vstack([shares, 1 - shares])
        with np.errstate(all="ignore"):
            return self._fit.family.link.predictors(np.log(shares))

    def of(self, fit: Fit, cell: Cell) -> Array:
        """A fit's curves, as series × grid points."""
        ours, theirs, family = self._fit.regression, fit.regression, fit.family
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
            if family.precision_slot == 0:
                return np.exp(_limits(fitted, _log_total_alpha, alpha))
            return family.link_precision.inverse(
                _limits(fitted, predictors_of(1), alpha)
            )
        if self._on_link and not self._spec.one_share:
            return _limits(fitted, _log_ratios, alpha)
        mean, se = np.split(fitted.with_se(mean_shares), 2)
        return np.array([self._scaled(v) for v in mean_limits(fitted, mean, se, alpha)])

    def prediction_band(self, cell: Cell, alpha: float) -> Array:
        """The same for a new observation."""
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

    def elsewhere(self) -> Array:
        """The rows that lack a level at which a factor was held for want of `at`."""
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


def _group_codes(
    fit: Fit, variables: dict[str, pd.Series], named: set[str]
) -> dict[str, Array]:
    """The codes of each grouping that has a `named` variable, and all of its values."""
    groupings, codes = fit.regression.spec.groupings, {}
    wanted = {key: own for key, own in groupings.items() if named & {*own.variables}}
    for key, own in wanted.items():
        if variables.keys() >= {*own.variables}:
            labels = pd.MultiIndex.from_arrays([variables[v] for v in own.variables])
            labels = labels if labels.nlevels > 1 else labels.get_level_values(0)
            codes[key] = own.index.get_indexer(labels)
            if codes[key].min() < 0:
                label = labels[codes[key].argmin()]
                raise ValueError(
                    f"{show(label)} is not a group of {key}. "
                    + suggestion(label, own.levels)
                )
    known = {name for key in codes for name in groupings[key].variables}
    for key, own in wanted.items():
        if named & {*own.variables} - known:
            lacking = listing(v for v in own.variables if v not in variables)
            raise ValueError(f"A group of {key} also needs {lacking}; give it in at=.")
    return codes


def _limits(fitted: Fitted, quantity: Quantity, alpha: float) -> Array:
    values, se = np.split(fitted.with_se(quantity), 2)
    return limits(fitted, quantity, values, se, alpha)


def _log_ratios(family: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
    """The link of the mean shares, which is linear in their logs."""
    (mean, slopes), link = mean_shares(family, eta), family.link.predictors
    return link(np.log(mean)), {e: link(v / mean[:, None]) for e, v in slopes.items()}


def _log_total_alpha(_: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
    """The log of the precision, where each predictor is a part's log α."""
    return logsumexp(eta[0], axis=0, keepdims=True), {0: softmax(eta[0])[None]}
