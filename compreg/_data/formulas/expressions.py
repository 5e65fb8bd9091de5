"""Evaluate a factor's code so that new rows are treated as the fitted ones were."""

import ast
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from compreg._data.columns import EXACT_FLOATS, ColumnType, restore, type_of
from compreg._data.formulas.libraries import (
    TRANSFORMS,
    Contrasts,
    is_known_rowwise,
    remembers,
    split_columns,
    weighted_state,
)
from compreg._data.formulas.parsing import Piece
from compreg._data.formulas.syntax import Names, Rewritten, compiled, parse_code, run
from compreg._data.formulas.terms import TERMS, TermFunction
from compreg._numerics import Array

Variables = Mapping[str, pd.Series]


@dataclass
class Trial:
    """One run of a factor's code on the fitted rows: its `values`, and what it showed.

    It is `rowwise` if every step is known to treat rows apart, and `weighted` if every
    summary of the rows, among the calls at `data_sites`, allowed for their `frequency`.
    """

    values: Any = None
    frequency: Array | None = None
    data_sites: Container[int] = ()
    rowwise: bool = True
    weighted: bool = True
    memory: dict[int, Any] = field(default_factory=dict)

    def call(self, site: int, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """Make a call, and remember a transform's state or a summary's number."""
        weights = self.frequency
        is_ours = isinstance(function, TermFunction)
        if is_ours or remembers(function):
            state: Any = {}
            if weights is not None and (not is_ours or function.learns_from_values):
                state = weighted_state(function, args, keywords, weights)
            self.weighted &= state is not None
            self.rowwise &= is_ours or is_known_rowwise(function)
            self.memory[site] = state or {}
            return function(*args, _state=self.memory[site], **keywords)
        value = function(*args, **keywords)
        if not isinstance(value, Number | pd.Timestamp | pd.Timedelta):
            self.rowwise &= is_known_rowwise(function)
            return value
        if weights is not None and site in self.data_sites:
            exact = None if keywords else _weighted_summary(function, args, weights)
            self.weighted &= exact is not None
            value = value if exact is None else exact
        self.memory[site] = value
        return value


@dataclass
class Expression:
    """A factor's code, the caller's objects that it uses, and what it learnt.

    `memory` holds, by call, the state of a transform such as `scale`, or the number
    that a summary such as `x.mean()` gave. `types` holds each variable's fitted type.
    Integers become floats, which cannot overflow, unless the code `needs_integers`.
    """

    piece: Piece
    variables: list[str]
    context: Mapping[str, Any] = field(default_factory=dict)
    memory: dict[int, Any] = field(default_factory=dict)
    types: dict[str, ColumnType] = field(default_factory=dict)
    needs_integers: bool = False

    @classmethod
    def bind(
        cls,
        piece: Piece,
        columns: Container[str],
        scope: Mapping[str, Any],
        index: pd.Index,
    ) -> tuple["Expression", dict[str, Any]]:
        """A factor's expression, and the variables that are the caller's arrays."""
        if not piece.is_code and piece.text in columns:
            return cls(piece, [piece.text]), {}
        tree = parse_code(piece.text)[0] if piece.is_code else _name(piece.text)
        names = Names(tree, columns, scope, index)
        if not piece.is_code:
            return cls(piece, [piece.text]), names.outside
        return cls(piece, names.variables, names.context), names.outside

    @cached_property
    def _code(self) -> Rewritten:
        return Rewritten(parse_code(self.piece.text)[0], self.variables, self.context)

    @cached_property
    def _compiled(self) -> Any:
        return compiled(self._code.tree)

    @cached_property
    def is_wrapped(self) -> bool:
        """Whether it is written C(...)."""
        return self.piece.is_code and parse_code(self.piece.text)[1] is not None

    @property
    def is_variable(self) -> bool:
        """Whether its values are just those of one variable."""
        return not self.piece.is_code or (
            bool(self.variables) and isinstance(self._code.tree, ast.Name)
        )

    @property
    def lenient(self) -> Container[str]:
        """The variables whose missing values it deals with, as `x.fillna(0)` does."""
        return self._code.lenient if self.piece.is_code else ()

    def contrasts(self, variables: Variables, scope: Mapping[str, Any]) -> Contrasts:
        """The other arguments of C(...), which only the fit needs."""
        call = parse_code(self.piece.text)[1]
        if call is None or not (call.args or call.keywords):
            return Contrasts()
        used = {n.id for n in ast.walk(call) if isinstance(n, ast.Name)}
        names = {name: scope[name] for name in used if name in scope} | dict(variables)
        call.func = _name("__contrasts")
        return run(call, names | {"__contrasts": Contrasts.of_call})

    def restored(self, variables: Variables) -> dict[str, pd.Series]:
        """New values of its variables, in the types that they had."""
        return {
            name: restore(variables[name], self.types.get(name, "other"), name)
            for name in self.variables
        }

    def evaluate(self, variables: Variables) -> Any:
        """Its values on other rows, whose variables have the fitted types."""
        if self.is_variable:
            return variables[self.variables[0]]
        return self._run(variables, None if self.needs_integers else float, self._call)

    def _call(self, site: int, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """Make a call on other rows, with what it learnt of the fitted ones."""
        if isinstance(function, TermFunction) or remembers(function):
            return function(*args, _state=self.memory[site], **keywords)
        return self.memory[site] if site in self.memory else function(*args, **keywords)

    def learn(self, variables: Variables, frequency: Array | None) -> Trial:
        """Run it on the fitted rows, from which it learns all that it remembers."""
        self.types = {name: type_of(variables[name]) for name in self.variables}
        if self.is_variable:
            # A bare factor is matched to its levels, and needs no unused ones.
            name = self.variables[0]
            if isinstance(self.types[name], pd.CategoricalDtype):
                self.types[name] = "other"
            return Trial(variables[name])

        def attempt(integers_as: type | None) -> Trial:
            code = self._code
            trial = Trial(None, frequency, code.data_sites, code.is_arithmetic)
            trial.values = self._run(variables, integers_as, trial.call)
            return trial

        whole = [variables[n] for n in self.variables if self.types[n] == "integer"]
        trial = self._with_integers(attempt, whole) if whole else attempt(float)
        self.memory = trial.memory
        return trial

    def _with_integers(self, attempt: Callable[..., Trial], whole: list[Any]) -> Trial:
        """Run it with the `whole` columns as floats or as integers, whichever is right.

        Where the two disagree, Python's integers, which cannot overflow, settle it.
        """

        def tried(integers_as: type | None) -> Any:
            try:
                return attempt(integers_as)
            except Exception:
                return None

        floats = tried(float)
        short = all(abs(column).max() < EXACT_FLOATS for column in whole)
        if floats and floats.rowwise and short and not self.is_wrapped:
            return floats
        integers = tried(None) if floats else attempt(None)
        if floats and integers and not same_values(floats.values, integers.values):
            exact = tried(object)
            is_exact = exact and same_values(exact.values, integers.values)
            self.needs_integers = bool(is_exact)
        else:
            self.needs_integers = not floats or (bool(integers) and self.is_wrapped)
        return integers if self.needs_integers else floats

    def _run(self, variables: Variables, integers_as: type | None, call: Any) -> Any:
        """Evaluate the code, with each of its calls made through `call`."""
        names = TRANSFORMS | TERMS | {"__call": call}
        for slot, (text, is_variable) in self._code.slots.items():
            value = variables[text] if is_variable else self.context[text]
            if is_variable:
                # The code gets its own copy, which it may change in place.
                convert = integers_as and value.dtype.kind in "iu"
                value = value.astype(integers_as) if convert else value.copy()
            names[slot] = value
        with np.errstate(all="ignore"):
            return eval(self._compiled, names)

    def gaps(self, variables: Variables) -> dict[str, Array]:
        """By variable, the rows in which its absence leaves the term undefined."""
        holes = {n: variables[n].isna().to_numpy() for n in self.variables}
        holes = {name: hole for name, hole in holes.items() if hole.any()}
        handled = [name for name in holes if name in self.lenient]
        if not handled:
            return holes
        try:
            if self.types:
                value = self.evaluate(self.restored(variables))
            else:
                value = replace(self).learn(variables, None).values
        except Exception:
            # It fails again, and is explained, when the factor is read.
            return {n: hole for n, hole in holes.items() if n not in handled}
        undefined = np.any([pd.isna(np.asarray(v)) for v in split_columns(value)[1]], 0)
        return holes | {name: holes[name] & undefined for name in handled}


def _name(text: str) -> ast.Name:
    return ast.Name(text, ast.Load())


def _weighted_summary(function: Any, args: Any, weights: Array) -> float | None:
    """The min, max, mean or std of rows repeated `weights` times; else None."""
    name, (first, *rest) = getattr(function, "__name__", ""), args or [None]
    is_method = first is None
    values: Any = getattr(function, "__self__", None) if is_method else first
    if rest or np.shape(values) != weights.shape or values.dtype.kind not in "fiub":
        return None
    if name in ("min", "max"):
        return function(*args)
    x = np.asarray(values, dtype=float)
    if name not in ("mean", "std") or np.isnan(x).any():
        return None
    mean = np.average(x, weights=weights)
    ddof = is_method and isinstance(values, pd.Series)
    variance = weights @ (x - mean) ** 2 / (weights.sum() - ddof)
    return mean if name == "mean" else np.sqrt(variance)


def same_values(first: Any, second: Any) -> bool:
    """Whether two evaluations of a factor agree, to rounding."""
    a, b = (np.array(split_columns(value)[1]) for value in (first, second))
    if a.shape != b.shape:
        return False
    if a.dtype.kind == "f" or b.dtype.kind == "f":
        try:
            return np.allclose(a.astype(float), b.astype(float), 1e-12, 0, True)
        except (TypeError, ValueError):
            return False
    return bool(np.array_equal(a, b))
