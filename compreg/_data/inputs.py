"""Gather everything that a model uses onto the same rows."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_type
from compreg._checks.numbers import Table, as_pandas
from compreg._data.absorbed import read_absorbed
from compreg._data.arrays import read_array
from compreg._data.formulas.expressions import Expression
from compreg._data.formulas.parsing import (
    INTERCEPT_ONLY,
    ParsedFormula,
    Piece,
    Term,
    parse,
)
from compreg._data.groups import column_of
from compreg._data.sample import RandomTerm
from compreg._data.source import Source
from compreg._numerics import Array


@dataclass(frozen=True)
class FormulaInput:
    """What `from_formula` passes to a model's constructor in place of `endog`."""

    formula: str
    data: Any
    subset: Any
    scope: Mapping[str, Any]
    has_response: bool = True

    def __post_init__(self) -> None:
        check_type("formula", self.formula, str, "text, before the data")


def caller_scope(eval_env: int | Mapping[str, Any]) -> Mapping[str, Any]:
    """The names visible to whoever called the public function that calls this."""
    if not isinstance(eval_env, int):
        return getattr(eval_env, "namespace", eval_env)
    if eval_env < 0:
        return {}
    frame = sys._getframe(eval_env + 2)
    return ChainMap(frame.f_locals, frame.f_globals)


@dataclass
class Inputs:
    """A formula's terms and `columns`, arrays as `tables`, and weights and the like."""

    source: Source
    formula: str | None = None
    responses: tuple[Piece, ...] = ()
    terms: dict[str, tuple[Term, ...]] = field(default_factory=dict)
    expressions: dict[Piece, Expression] = field(default_factory=dict)
    columns: dict[str, pd.Series] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    extras: dict[str, pd.Series] = field(default_factory=dict)
    scope: Mapping[str, Any] = field(default_factory=dict)
    # The columns that label groups, and the variables of each grouping among them.
    labels: dict[Any, pd.Series] = field(default_factory=dict)
    groupings: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    random: list[RandomTerm] = field(default_factory=list)
    absorbed: list[str] = field(default_factory=list)
    # The data before any subset was taken.
    whole: Source | None = None

    def keep(self, rows: Array) -> None:
        """Narrow every input to some positions among the rows in use."""
        self.source = self.source.keep(rows)
        self.columns = {name: v.iloc[rows] for name, v in self.columns.items()}
        self.extras = {name: v.iloc[rows] for name, v in self.extras.items()}
        self.labels = {name: v.iloc[rows] for name, v in self.labels.items()}
        self.tables = {name: v.take(rows) for name, v in self.tables.items()}


def gather(endog: Any, exogs: dict[str, Any], extras: dict[str, Any]) -> Inputs:
    """Line a model's arguments up on the same rows, missing values and all.

    `exogs` has a key for each section; `extras` holds weights, offset and groups.
    """
    arrays = {section: v for section, v in exogs.items() if v is not None}
    if isinstance(endog, FormulaInput):
        inputs = _of_formula(endog, list(exogs), arrays)
    else:
        arrays = {"endog": endog} | arrays
        n = len(endog) if np.ndim(as_pandas(endog)) else 1
        frames = (v for v in arrays.values() if isinstance(v, pd.Series | pd.DataFrame))
        index = next((frame.index for frame in frames if len(frame) == n), None)
        numbered = Source(pd.RangeIndex(n), labelled=False)
        inputs = Inputs(numbered if index is None else Source(index.view()))
    source = inputs.source
    inputs.tables = {key: read_array(source, key, v) for key, v in arrays.items()}
    extras = dict(extras)
    correlated = extras.pop("correlated", True)
    for labels in read_absorbed(extras.pop("absorb", ()), source):
        name = ":".join(labels)
        inputs.labels |= labels
        inputs.groupings[name] = tuple(labels)
        if name not in inputs.absorbed:
            inputs.absorbed.append(name)
    if isinstance(extras.get("totals"), Number):
        extras["totals"] = np.full(len(source.index), extras["totals"])
    inputs.extras = {key: source.series(v, key) for key, v in extras.items()}
    if (groups := inputs.extras.pop("groups", None)) is not None:
        given = extras["groups"]
        column = given if isinstance(given, str) else column_of(groups, source)
        name = "group" if column is None else str(column)
        bar = "|" if correlated else "||"
        term = RandomTerm("mean", name, f"(1 {bar} {name})", correlated)
        inputs.labels[column], inputs.groupings[name] = groups, (column,)
        inputs.random.insert(0, term)
        inputs.terms[term.key] = INTERCEPT_ONLY
    return inputs


def _of_formula(
    given: FormulaInput, sections: list[str], arrays: dict[str, Any]
) -> Inputs:
    source = given.data
    if not isinstance(source, Source):
        source = Source.of_frame(source).snapshot()
    names = source.names
    parsed = _parse(given, names, sections)
    terms = dict(zip(sections, parsed.sections, strict=False))
    for section in terms.keys() & arrays.keys():
        if terms.pop(section) != INTERCEPT_ONLY:
            raise ValueError(
                f"Give the {section} in the formula or as an array, not both."
            )
    whole = None
    if given.subset is not None:
        whole, source = source, source.subset(given.subset)
    inputs = Inputs(source, given.formula, parsed.responses, terms, scope=given.scope)
    inputs.whole = whole
    for at, varying in parsed.random:
        name = ":".join(varying.variables)
        random = RandomTerm(sections[at], name, varying.text, varying.correlated)
        if random not in inputs.random:
            inputs.random.append(random)
        terms[random.key], inputs.groupings[name] = varying.terms, varying.variables
        inputs.labels |= {v: source.labels(v) for v in varying.variables}
    pieces = (piece for section in terms.values() for term in section for piece in term)
    for piece in dict.fromkeys([*parsed.responses, *pieces]):
        expression, outside = Expression.bind(piece, names, given.scope, source.index)
        inputs.expressions[piece] = expression
        for name in expression.variables:
            if name in outside:
                inputs.columns[name] = source.series(outside[name], name)
            elif name not in inputs.columns:
                inputs.columns[name] = source.column(name)
    return inputs


def _parse(given: FormulaInput, names: Any, sections: list[str]) -> ParsedFormula:
    parsed = parse(given.formula, tuple(names) if "." in given.formula else ())
    if bool(parsed.responses) != given.has_response:
        need = "needs a" if given.has_response else "takes no"
        raise ValueError(f"The formula {given.formula!r} {need} response, left of ~.")
    if len(parsed.sections) > len(sections):
        raise ValueError(
            f"The formula {given.formula!r} has {len(parsed.sections)} sections, and "
            f"this model takes {len(sections)}: {' | '.join(sections)}. Remove the "
            "rest; all the parts share each section's terms."
        )
    return parsed
