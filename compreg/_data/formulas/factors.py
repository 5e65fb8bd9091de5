"""A factor's values as numbers or as level codes, checked."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, first_at, show
from compreg._checks.numbers import (
    Table,
    all_finite,
    holds_numbers,
    text_error,
    to_floats,
)
from compreg._data.columns import is_text, level_codes, tidy
from compreg._data.formulas.expressions import Expression, Variables
from compreg._data.formulas.libraries import (
    Contrasts,
    column_labels,
    is_marked_categorical,
    split_columns,
    unwrap,
)
from compreg._data.formulas.rowwise import (
    depends_on_order,
    extremes,
    is_rowwise,
    stay_apart,
)
from compreg._data.formulas.terms import LINE, calls_smooth
from compreg._data.levels import mostly_numbers, read_levels, refuse_false_factor
from compreg._numerics import Array

# Where code that may look at other rows keeps its variables' extremes, in its memory.
_EXTREMES = -1
_MOST_REPEATED_ROWS = 20_000_000
_FROM_R = {
    r"\^": "Write a power with **, not ^",
    r"\bfactor\(": "Write a factor as C(x)",
    r"\boffset\(": "Pass an offset as offset=",
    r"\bcbind\(": "Write parts as a + b ~ ... in DirichletModel, and one share as "
    "I(a / (a + b)) ~ ...",
    r"(?<![.\w])(sqrt|log1p|sin|cos)\(": "Put np. before NumPy's functions",
}


@dataclass
class Factor:
    """Numeric, with column `names`; or categorical, with `levels` and their `codings`.

    A coding, keyed by whether it drops a level, is its names and a levels × columns
    matrix. A factor is `rowwise` unless one row's value depends on other rows.
    """

    expression: Expression
    names: list[str] = field(default_factory=list)
    levels: list[Any] | None = None
    codings: dict[bool, tuple[list[str], Array]] = field(default_factory=dict)
    rowwise: bool = True

    @property
    def text(self) -> str:
        return self.expression.piece.text

    @property
    def is_boolean(self) -> bool:
        """Whether it is true or false, and goes by its own name as a main effect."""
        return (
            self.levels is not None
            and all(isinstance(level, bool) for level in self.levels)
            and not self.expression.is_wrapped
        )

    @property
    def is_smooth(self) -> bool:
        return calls_smooth(self.text) and self.names[:1] == [f"{self.text}[{LINE}]"]

    def values(self, variables: Variables, index: pd.Index) -> Array:
        """Evaluate it on other rows, as columns × rows or as each row's level code."""
        if self.rowwise:
            own = self.expression.restored(variables)
            values = self._values(own, index)
            ends = self.expression.memory.get(_EXTREMES)
            if not ends or stay_apart(self._values, own, values, ends):
                return values
        raise ValueError(
            f"{self.text} depends on the other rows, so it would mean something "
            "else on new ones. Compute the column beforehand, or use center, "
            "scale, poly or bs, which remember the fitted data."
        )

    def _values(self, variables: Variables, index: pd.Index) -> Array:
        with _explained(self.text, variables):
            raw = self.expression.evaluate(variables)
        if self.levels is None:
            return _numbers(raw, self.text, index)[1]
        column = _aligned(unwrap(raw), self.text, index)
        levels = pd.Index(self.levels, dtype=object, tupleize_cols=False)
        return _complete(level_codes(column, levels, self.text), self.text, index)


@dataclass(frozen=True)
class FittedRows:
    """The rows from which factors learn. `were_dropped` says that there were more."""

    variables: Variables
    index: pd.Index
    scope: Mapping[str, Any] = field(default_factory=dict)
    frequency: Array | None = None
    were_dropped: bool = False


class LearntFactor:
    """A factor evaluated on the rows to be fitted, before any coding is built.

    `values` are columns × rows of numbers, or each row's level code.
    """

    def __init__(
        self, expression: Expression, rows: FittedRows, is_response: bool = False
    ) -> None:
        self.factor = factor = Factor(expression)
        self._is_response, self.contrasts = is_response, Contrasts()
        own = {name: rows.variables[name] for name in expression.variables}
        with _explained(factor.text, own):
            trial = expression.learn(own, rows.frequency)
        self._read(trial.values, rows.index)
        if expression.is_wrapped:
            with _explained(factor.text, own):
                self.contrasts = expression.contrasts(own, rows.scope)
        probe = factor._values, own, rows.index, self.values
        factor.rowwise = trial.rowwise or is_rowwise(*probe)
        if not factor.rowwise and rows.were_dropped and depends_on_order(*probe):
            raise ValueError(
                f"{factor.text} depends on the order of the rows, and some rows are "
                "left out of the fit. Compute the column beforehand, on all of them."
            )
        if rows.frequency is not None and not (trial.weighted and factor.rowwise):
            self._learn_from_copies(own, rows.frequency, rows.index)
        if not factor.rowwise:
            expression.context = {}
        elif not trial.rowwise and not is_response:
            expression.memory[_EXTREMES] = extremes(own)

    @property
    def spans_intercept(self) -> bool:
        return self.factor.levels is not None and self.contrasts.spans_intercept

    def _read(self, raw: Any, index: pd.Index) -> None:
        """Set `values`, and the factor's levels or names, from what its code gave."""
        factor, plain = self.factor, unwrap(raw)
        marked = factor.expression.is_wrapped or is_marked_categorical(raw)
        if marked or (np.ndim(plain) == 1 and not _are_numbers(plain)):
            column = tidy(_aligned(plain, factor.text, index))
            if marked or not (self._is_response and column.dtype == bool):
                codes, factor.levels = read_levels(column, factor.text)
                self.values = _complete(codes, factor.text, index)
                if is_text(column) and not marked:
                    refuse_false_factor(column, factor.levels, factor.text)
                return
        labels, self.values = _numbers(raw, factor.text, index)
        names = [f"{factor.text}[{label}]" for label in column_labels(raw) or labels]
        factor.names = names or [factor.text]

    def _learn_from_copies(
        self, variables: Variables, frequency: Array, index: pd.Index
    ) -> None:
        """Write frequency weights out as rows, for code that sums the rows up."""
        expression, times = self.factor.expression, frequency.astype(int)
        if (times == frequency).all() and times.sum() <= _MOST_REPEATED_ROWS:
            rows = np.repeat(np.arange(len(index)), times)
            copies = {n: pd.Series(v.array[rows]) for n, v in variables.items()}
            with _explained(self.factor.text, copies):
                trial = expression.learn(copies, None)
            self._read(trial.values, pd.RangeIndex(len(rows)))
            every, self.values = self.values, self.values[..., np.cumsum(times) - 1]
            if np.allclose(self.values[..., rows], every):
                return
        raise ValueError(
            f"{self.factor.text} sums up the rows in a way that cannot allow for these "
            "freq_weights. Compute the column beforehand."
        )

    def width(self, reduced: bool) -> int:
        levels = self.factor.levels
        return len(self.factor.names) if levels is None else len(levels) - reduced

    def names(self, reduced: bool) -> list[str]:
        """The names of its columns; for a categorical, this builds the coding."""
        factor = self.factor
        if factor.levels is None:
            return factor.names
        if reduced and len(factor.levels) < 2:
            raise ValueError(
                f"{factor.text} has only the level {show(factor.levels[0])} in the "
                "rows used, so it explains nothing. Take it out of the formula."
            )
        if reduced not in factor.codings:
            factor.codings[reduced] = self._coding(factor.levels, reduced)
        return factor.codings[reduced][0]

    def _coding(self, levels: list[Any], reduced: bool) -> tuple[list[str], Array]:
        text = self.factor.text
        if reduced and self.factor.is_boolean:
            return [text], np.array(levels, dtype=float)[:, None]
        with _explained(text, {}):
            return self.contrasts.code(text, levels, reduced)


@contextmanager
def _explained(text: str, variables: Variables) -> Iterator[None]:
    """Say what is wrong if the user's code, `text`, fails on these variables."""
    try:
        yield
    except Exception as error:
        if text in str(error):
            raise
        for name, column in variables.items():
            if is_text(column) and mostly_numbers(column):
                raise text_error(column, name) from None
        hints = (hint for pattern, hint in _FROM_R.items() if re.search(pattern, text))
        raise ValueError(
            f"{text} cannot be evaluated. {type(error).__name__}: "
            + ". ".join([str(error), *hints])
        ) from error


def _are_numbers(values: Any) -> bool:
    """Whether one-dimensional values are other than booleans, text and categories."""
    column = pd.Series(values, copy=False)
    if column.dtype.kind in "OUSb":
        return holds_numbers(column) and tidy(column).dtype != bool
    return True


def _aligned(raw: Any, text: str, index: pd.Index) -> pd.Series:
    """A factor's values as a Series on `index`, with one for each row."""
    if np.shape(raw) != (len(index),):
        raise ValueError(
            f"{text} must give one value for each of the {len(index):,} rows used, and "
            f"gives an array of shape {np.shape(raw)}. Write it with the data's "
            "columns."
        )
    if not isinstance(raw, pd.Series):
        return pd.Series(raw, index, copy=False)
    if raw.index is index or raw.index.equals(index):
        return raw
    same_labels = raw.index.is_unique and index.isin(raw.index).all()
    return raw.reindex(index) if same_labels else raw.set_axis(index)


def _numbers(raw: Any, text: str, index: pd.Index) -> tuple[list[Any], Array]:
    """The labels of a numeric factor's columns, if it has several, and their values."""
    labels, columns = split_columns(raw)
    floats = [to_floats(_aligned(column, text, index), text) for column in columns]
    values = floats[0][None] if len(floats) == 1 else np.array(floats)
    if not all_finite(values):
        table = Table(values.T, [text] * len(values), index)
        table.refuse_infinite()
        table.refuse(
            np.isnan(table.values),
            "that came out undefined (NaN)",
            "look for the log or root of a negative number, or 0 / 0. To drop those "
            "rows, compute the column beforehand.",
        )
    return labels, values


def _complete(codes: Array, text: str, index: pd.Index) -> Array:
    """Return level codes, unless some row has none."""
    if (codes < 0).any():
        raise ValueError(
            f"{text} gives no level to {count((codes < 0).sum(), 'row')} "
            f"({first_at(codes < 0, index)}). Widen it, or drop those rows."
        )
    return codes
