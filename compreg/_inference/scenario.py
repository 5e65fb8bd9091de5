"""The rows at which margins are taken, and the change that each variable makes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_option, first_at, listing, show, suggestion
from compreg._data import changes
from compreg._data.absorbed import fitted_levels
from compreg._data.columns import tidy
from compreg._data.design import Design, EmptyCellError
from compreg._data.new_rows import NewRows
from compreg._data.source import Source
from compreg._fit.record import Fit
from compreg._inference.absorbed import error_of, hidden_root
from compreg._inference.margins import Change, Effect, Margins
from compreg._inference.predictors import fitted_on
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, Rows, pick
from compreg._numerics.roots import root_of
from compreg._terms.random import column_products


class Scenario:
    """Values for every variable that the mean `which` needs, as `at` sets them.

    `rows` picks some of the fitted rows. With the codes of its absorbed `levels`, a
    frame need only list the terms' values; an offset is then at its average.
    """

    def __init__(
        self,
        fit: Fit,
        which: str,
        at: Any,
        fixed: Mapping[str, Any],
        levels: dict[str, Array] | None = None,
        rows: Rows = ALL,
    ) -> None:
        sample, spec = fit.regression.rows, fit.regression.spec
        sections = [fit.family.slots[e].section for e in fit.family.slots_for(which)]
        keys = spec.keys_for(sections)
        self._designs = {key: spec.designs[key] for key in keys if key in spec.designs}
        self._observed = sample.variables(spec.designs)
        names = (name for design in self._designs.values() for name in design.variables)
        self._names = list(dict.fromkeys(names))
        self._variables = {n: self._observed[n].iloc[rows] for n in self._names}
        self._index = sample.index[rows]
        self._groups = {n: sample.groups[n][rows] for n in spec.absorbed}
        self._offset, self._weights = (
            None if v is None else v[rows] for v in (sample.offset, sample.weights)
        )
        self._pooled, self._offset_name = False, spec.extras.get("offset")
        self.notes: list[str] = []

        if isinstance(at, Mapping | pd.Series):
            at, fixed = "overall", {**at, **fixed}
        if isinstance(at, str):
            check_option("at", at, ("overall", "mean", "median", "zero"))
            self.description = at
            self._pooled = at != "overall"
            self._fix((self._centres(at) if self._pooled else {}) | dict(fixed))
        else:
            self.description = "given rows"
            source = Source.of_frame(at, "at")
            offset_name = self._offset_name if levels is None else None
            self._use_frame(source, offset_name, fixed)
            if levels is None:
                levels = fitted_levels(spec, source) if spec.absorbed else {}
            self._groups = levels
            self._fix(fixed)
        if fixed:
            self.description += "; " + listing(f"{k} = {v}" for k, v in fixed.items())
        self._as_fitted = self.description == "overall"
        self._matrices = {
            section: pick(sample.matrices[section].T, rows).T
            if self._as_fitted
            else self._pool(design.build(self._variables, self._index))
            for section, design in self._designs.items()
        }
        offset = self._offset
        offset = None if offset is None else self._pool(offset[:, None])[:, 0]
        n = 1 if self._pooled else len(self._index)
        groups = {} if self._pooled else self._groups
        self._rows = NewRows(Source(pd.RangeIndex(n)), self._matrices, offset, groups)
        self.fitted = fitted_on(fit, self._rows, which, "averaged")[0][1]
        family = self.fitted.family
        self._sections = {
            e: self.fitted.squares.get(e, family.slots[e].section)
            for e in family.mean_slots
        }

    def _steps(self, name: str, dummy: bool = False) -> list[tuple[str, Any, Any]]:
        return changes.steps_of(name, self._observed[name], self._designs, dummy)

    def _centres(self, at: str) -> dict[str, float]:
        """Each number's "mean", "median" or "zero"."""

        def centre(column: pd.Series) -> float:
            if at == "mean":
                return changes.weighted_mean(column, self._weights)
            how: dict[str, Any] = {"weights": self._weights, "method": "inverted_cdf"}
            values = column.to_numpy(float)
            lower, upper = (np.nanquantile(v, 0.5, **how) for v in (values, -values))
            return float(lower - upper) / 2

        numeric = (n for n in self._names if self._observed[n].dtype.kind in "fiu")
        numbers = (n for n in numeric if not self._steps(n))
        return {n: 0.0 if at == "zero" else centre(self._variables[n]) for n in numbers}

    def _use_frame(
        self, source: Source, offset: str | None, fixed: Mapping[str, Any]
    ) -> None:
        self._index, self._weights = source.index, None
        columns = {
            name: source.column(name)
            for name in [*self._names, *([offset] if offset else [])]
            if name not in fixed
        }
        for name, column in columns.items():
            if column.isna().any():
                raise ValueError(
                    f"at lacks a value of {name} "
                    f"({first_at(column.isna().to_numpy(), self._index)})."
                )
        if offset in columns and self._offset is not None:
            self._offset = columns[offset].to_numpy(float)
        elif self._offset is not None:
            self._offset = self._offset.mean(keepdims=True)
        self._variables = {n: columns[n] for n in self._names if n in columns}

    def _fix(self, values: Mapping[str, Any]) -> None:
        """Set some variables to one value in every row."""
        for name, value in values.items():
            if name not in self._observed:
                raise ValueError(
                    f"at names {show(name)}, which is not a variable. "
                    f"{suggestion(name, self._observed)}"
                )
            if np.ndim(value) or pd.isna(value):
                raise ValueError(
                    f"at needs one value for {name}; for several, call it once for "
                    "each."
                )
        are_all_set = set(values) >= set(self._names)
        if are_all_set and self._offset is None and not self._groups:
            self._index, self._weights = pd.RangeIndex(1), None
        before = self._variables
        self._variables = self._variables | {
            name: changes.filled(value, self._index) for name, value in values.items()
        }
        for name in values.keys() & before.keys():
            free = {n: v for n, v in before.items() if n not in values}
            for other, share in changes.giving_way(name, free, self._designs).items():
                rise = values[name] - before[name]
                self._variables[other] = self._variables[other] - share * rise
        if self._offset_name and self._offset_name in values:
            self._offset = self._variables[self._offset_name].to_numpy(float)

    def _pool(self, matrix: Array) -> Array:
        """With `at` a centre, the rows of a design become their average."""
        if not self._pooled or len(matrix) == 1:
            return matrix
        return np.average(matrix, axis=0, weights=self._weights, keepdims=True)

    @property
    def weights(self) -> Array | None:
        return None if self._pooled else self._weights

    def _entered(self, name: str) -> Iterator[tuple[int, str, Array]]:
        """Each equation that a variable enters, with its section and those columns."""
        for e, section in self._sections.items():
            if section in self._designs and name in self._designs[section].variables:
                yield e, section, np.array(self._designs[section].variables[name])

    def _change(
        self, e: int, at: Array, change: Array, size: int
    ) -> tuple[Array, Array]:
        """A change in a design's columns, of full `size` 1 or infinitesimal 0.

        An equation for a covariance takes the products of those columns.
        """
        if e not in self.fitted.squares:
            return at, change.T
        design = self._matrices[self._sections[e]]
        full = np.zeros((max(len(design), len(change)), design.shape[1]))
        full[:, at] = change
        products = column_products(full, design + size * full)
        products = products + column_products(design, full)
        return np.arange(products.shape[1]), products.T

    def _setting(self, name: str, value: Any) -> Change:
        """The change in the designs when a variable is set to a value."""
        variables = self._variables | {name: changes.filled(value, self._index)}
        columns = {}
        for e, section, at in self._entered(name):
            built = self._designs[section].build(variables, self._index, name)
            change = self._pool(built) - self._matrices[section][:, at]
            columns[e] = self._change(e, at, change, 1)
        offset = value - self._rows.offset if name == self._offset_name else None
        return Change(columns, offset)

    def _level(self, margins: Margins, name: str, value: Any) -> Effect:
        try:
            return margins.level(self._setting(name, value))
        except EmptyCellError:
            known = margins.level(Change({}))
            return Effect(known.value * np.nan, known.gradient * np.nan)

    def levels(self, margins: Margins, name: str, values: list[Any]) -> list[Effect]:
        """The average response with a variable set to each value in every row."""
        entered = list(self._entered(name))
        is_alone = name != self._offset_name and all(
            e not in self.fitted.squares and self._designs[section].stands_alone(name)
            for e, section, _ in entered
        )
        if not is_alone:
            return [self._level(margins, name, value) for value in values]
        # Its columns are then the same in all the rows, and one row of each will do.
        each = tidy(pd.Series(values))
        bare = margins.without({e: at for e, _, at in entered})
        built = {
            e: self._designs[s].build({name: each}, each.index, name)
            for e, s, _ in entered
        }
        return [
            bare.level(Change({e: (at, built[e][j, :, None]) for e, _, at in entered}))
            for j in each.index
        ]

    def _slopes(self, design: Design, name: str) -> Array:
        return changes.slopes(design, self._variables, name, self._observed[name])

    def _derivative(self, name: str, in_logs: bool) -> Change:
        """The designs' derivatives in a variable, or in its log."""
        x, columns = self._variables[name].to_numpy(float)[:, None], {}
        for e, section, at in self._entered(name):
            design = self._designs[section]
            slopes = self._slopes(design, name)
            if others := changes.giving_way(name, self._variables, self._designs):
                full = np.zeros((len(x), len(design.columns)))
                full[:, at], at = slopes, np.arange(len(design.columns))
                for other in others.keys() & design.variables.keys():
                    fall = self._slopes(design, other) * others[other][:, None]
                    full[:, design.variables[other]] -= fall
                slopes = full
            slopes = np.where(abs(x) > 0, slopes * x, 0) if in_logs else slopes
            if np.isnan(slopes).any():
                self.notes.append(
                    f"The slope in {name} is infinite at the end of its range; use at= "
                    "or method='dyex'."
                )
            columns[e] = self._change(e, at, self._pool(slopes), 0)
        offset = self._pool(x)[:, 0] if in_logs else np.ones(1)
        return Change(columns, offset if name == self._offset_name else None)

    def effects(
        self, margins: Margins, in_logs: bool, dummy: bool, names: Sequence[str] | None
    ) -> Iterator[tuple[str, Effect]]:
        """Each variable's slope, or each level's difference from its base, by name."""
        for name in self._names if names is None else names:
            if name not in self._names:
                raise ValueError(
                    f"The mean does not depend on {show(name)}. "
                    f"{suggestion(name, self._names)}"
                )
            if any(name in d.absorbed_variables for d in self._designs.values()):
                self.notes.append(f"{name}'s own effect is absorbed, and is left out.")
            elif steps := self._steps(name, dummy):
                (label, base, _), *others = steps
                self.notes.append(
                    f"For {label.removesuffix(f'[T.{base}]')}, the change is from "
                    f"{base}."
                )
                start, *levels = self.levels(margins, name, [v for _, _, v in steps])
                for (label, _, _), level in zip(others, levels, strict=True):
                    yield label, level - start
                if any(np.isnan(one.value).any() for one in (start, *levels)):
                    self.notes.append(
                        f"An effect of {name} is nan if it needs a combination of "
                        "levels with no rows."
                    )
            elif self._observed[name].dtype.kind in "mM":
                self.notes.append(f"{name} is a date, and is left out.")
            else:
                if changes.giving_way(name, self._variables, self._designs):
                    note = "As one part rises, the others give way in proportion."
                    self.notes += [note] * (note not in self.notes)
                if any(design.steps_in(name) for design in self._designs.values()):
                    self.notes.append(
                        f"{name} enters in steps, whose jumps a slope leaves out."
                    )
                yield name, margins.slope(self._derivative(name, in_logs))

    def with_errors(self, effects: Sequence[Effect]) -> tuple[Array, Array, Array]:
        """By part, then effect: values, a root of their covariance, gradients in θ."""
        fitted, values = self.fitted, np.array([e.value for e in effects]).T.ravel()
        stacked = np.stack([e.gradient for e in effects], axis=1)
        stacked = stacked.reshape(len(values), -1)
        by_theta, by_level = np.split(stacked, [fitted.system.size], axis=1)
        if not by_level.size:
            return values, by_theta @ root_of(fitted.cov), fitted.in_fit(by_theta)
        by_level = np.nan_to_num(by_level)
        slopes, cov = error_of(fitted.fit, by_level)
        by_theta[:, : slopes.shape[1]] += slopes
        sizes, axes = np.linalg.eigh(cov)
        sizes[abs(sizes) < 1e-9 * abs(sizes).max() + 1e-20] = 0
        apart = axes * np.emath.sqrt(sizes)
        hidden = hidden_root(fitted.fit, by_level)
        gradients = np.hstack([fitted.in_fit(by_theta), hidden])
        return values, np.hstack([by_theta @ root_of(fitted.cov), apart]), gradients
