"""A factor's values as numbers or as level codes, checked."""

import re
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec
from formulaic.transforms import C

from compreg._checks.messages import count, first_at, listing, show, suggestion, warn
from compreg._checks.numbers import (
    Table,
    all_finite,
    looks_numeric,
    text_error,
    to_floats,
)
from compreg._design.expressions import Expression, Variables
from compreg._design.source import is_text
from compreg._numerics import Array

_FROM_R = {
    r"\^": "Write a power with **, not ^",
    r"\bfactor\(": "Write a factor as C(x)",
    r"\boffset\(": "Pass an offset as offset=",
    r"\bcbind\(": "Join the parts with +",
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
    is_comparison: bool = False

    @property
    def text(self) -> str:
        return self.expression.piece.text

    @property
    def is_stepped(self) -> bool:
        return self.is_comparison or self.levels is not None

    @cached_property
    def _level_index(self) -> pd.Index:
        return pd.Index(self.levels)

    def values(self, variables: Variables, index: pd.Index) -> Array:
        """On other rows: columns × rows of numbers, or each row's level code."""
        if not self.rowwise:
            raise ValueError(
                f"{self.text} depends on the other rows, so it would mean something "
                "else on new ones. Use center, scale, poly or bs, which remember the "
                "fitted data, or compute the column beforehand."
            )
        raw = _unwrap(_evaluate(self.expression, variables, learn=False))
        if self.levels is None:
            return _numbers(raw, self.text, index)[1]
        codes = self._level_index.get_indexer(pd.Index(raw))
        if (codes < 0).any():
            level = np.asarray(raw, dtype=object)[np.argmax(codes < 0)]
            raise ValueError(
                f"{self.text} has the level {show(level)} "
                f"({first_at(codes < 0, index)}), which was not in the fitted data. "
                f"{suggestion(level, self.levels)}"
            )
        return codes


class LearntFactor:
    """A factor evaluated on the rows to be fitted, before any coding is built."""

    def __init__(
        self, expression: Expression, variables: Variables, index: pd.Index
    ) -> None:
        self.factor = factor = Factor(expression)
        evaluated = _evaluate(expression, variables, learn=True)
        raw = _unwrap(evaluated)
        metadata: Any = getattr(evaluated, "__formulaic_metadata__", None)
        wrapped = metadata is not None and metadata.kind.value == "categorical"
        self.spans_intercept = False
        if wrapped or _is_categorical(raw):
            column = _aligned(raw, factor.text, index)
            self._metadata = metadata if wrapped else C(None).__formulaic_metadata__
            self.spans_intercept = self._metadata.spans_intercept
            self.values, factor.levels = _levels(column, factor.text, not wrapped)
        else:
            labels, self.values = _numbers(raw, factor.text, index)
            labels = getattr(metadata, "column_names", None) or labels
            factor.names = [f"{factor.text}[{label}]" for label in labels] or [
                factor.text
            ]
        if expression.piece.is_code:
            factor.is_comparison = (
                getattr(raw, "dtype", None) == "bool" and np.ndim(raw) == 1
            )
            factor.rowwise = self._is_rowwise(variables, index)

    def width(self, reduced: bool) -> int:
        levels = self.factor.levels
        return len(self.factor.names) if levels is None else len(levels) - reduced

    def names(self, reduced: bool) -> list[str]:
        """The names of its columns; for a categorical, this builds the coding."""
        factor = self.factor
        if factor.levels is None:
            return factor.names
        if reduced not in factor.codings:
            factor.codings[reduced] = self._coding(factor.levels, reduced)
        return factor.codings[reduced][0]

    def _coding(self, levels: list[Any], reduced: bool) -> tuple[list[str], Array]:
        text, state = self.factor.text, dict[str, Any]()
        if reduced and len(levels) < 2:
            raise ValueError(
                f"{text} has only the level {show(levels[0])} in the rows used, so it "
                "explains nothing. Take it out of the formula."
            )
        with warnings.catch_warnings(action="ignore"):
            coded = self._metadata.encoder(
                pd.Series(pd.Categorical.from_codes(range(len(levels)), levels)),
                reduced_rank=reduced,
                drop_rows=[],
                encoder_state=state,
                model_spec=ModelSpec(formula=[], output="numpy"),
            )
        if unlisted := set(levels) - set(state.get("categories", levels)):
            raise ValueError(
                f"{text} leaves out the levels {listing(map(show, unlisted))}."
            )
        about, matrix = coded.__formulaic_metadata__, np.asarray(_unwrap(coded))
        names = [about.format.format(name=text, field=f) for f in about.column_names]
        return names, matrix

    def _is_rowwise(self, variables: Variables, index: pd.Index) -> bool:
        """Whether a few rows, taken alone, come out as they did among the rest."""
        rows = np.array([len(index) - 1, len(index) // 2, len(index) // 3])
        few = {
            name: variables[name].iloc[rows]
            for name in self.factor.expression.variables
        }
        try:
            alone = self.factor.values(few, index[rows])
        except ValueError:
            return False
        among = self.values[..., rows]
        return alone.shape == among.shape and np.allclose(alone, among, 1e-9, 1e-12)


def _evaluate(expression: Expression, variables: Variables, learn: bool) -> Any:
    try:
        return expression.evaluate(variables, learn)
    except Exception as error:
        for name in expression.variables:
            if is_text(variables[name]) and _mostly_numbers(
                variables[name].cat.categories
            ):
                raise text_error(variables[name].astype(object), name) from None
        raise ValueError(
            f"{expression.piece.text} cannot be evaluated. {type(error).__name__}: "
            f"{error}{_hint(expression.piece.text)}"
        ) from error


def _hint(text: str) -> str:
    hints = (hint for pattern, hint in _FROM_R.items() if re.search(pattern, text))
    return "".join(f". {hint}" for hint in hints)


def _unwrap(value: Any) -> Any:
    return value.__wrapped__ if isinstance(value, FactorValues) else value


def _is_categorical(raw: Any) -> bool:
    dtype = getattr(raw, "dtype", None)
    return dtype is not None and np.ndim(raw) == 1 and dtype.kind in "OUS"


def _aligned(raw: Any, text: str, index: pd.Index) -> pd.Series:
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
    labels: list[Any] = []
    if isinstance(raw, dict | pd.DataFrame):
        labels = [key for key in raw if not str(key).startswith("__")]
        columns = [_unwrap(raw[key]) for key in labels]
    elif np.ndim(raw) == 2:
        columns = list(np.asarray(raw).T)
        labels = list(range(len(columns)))
    else:
        columns = [raw]
    floats = [to_floats(_aligned(column, text, index), text) for column in columns]
    values = floats[0][None] if len(floats) == 1 else np.array(floats)
    if not all_finite(values):
        table = Table(values.T, [text] * len(values), index, True)
        table.refuse_infinite()
        table.refuse(
            np.isnan(table.values),
            "that came out undefined (NaN)",
            "look for the log or root of a negative number, or 0 / 0. To drop those "
            "rows, compute the column beforehand.",
        )
    return labels, values


def _mostly_numbers(levels: pd.Index) -> bool:
    return bool(looks_numeric(levels[:1000]).mean() >= 0.5)


def _levels(column: pd.Series, text: str, implicit: bool) -> tuple[Array, list[Any]]:
    codes, found = pd.factorize(column, sort=True)
    if (codes < 0).any():
        raise ValueError(
            f"{text} gives no level to {count((codes < 0).sum(), 'row')} "
            f"({first_at(codes < 0, column.index)}). Widen it, or drop those rows."
        )
    if implicit and is_text(column) and _mostly_numbers(found):
        raise text_error(
            column.astype(object), text, f"; if they are labels, write C({text})"
        )
    levels = found.tolist()
    warn_of_twins(levels, text)
    return codes, levels


def warn_of_twins(levels: list[Any], name: str) -> None:
    """Warn of levels that differ only in case or spaces, or that are blank."""
    seen: dict[str, str] = {}
    for level in levels:
        if isinstance(level, str):
            key = "".join(level.casefold().split())
            if key in seen:
                warn(
                    f"{name} has the levels {seen[key]!r} and {level!r}, which differ "
                    "only in case or spaces and are kept apart. If they are one level, "
                    "clean the column with .str.strip().str.lower()."
                )
                return
            if not key:
                warn(
                    f"{name} has the blank level {level!r}. If it is missing, make it "
                    "NaN."
                )
            seen[key] = level
