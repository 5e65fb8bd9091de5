"""The caller's functions and objects in a formula, saved without the data they hold."""

import dis
import io
import pickle
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from compreg._checks.numbers import is_polars
from compreg._data.formulas.expressions import Expression, Variables, same_values
from compreg._data.formulas.scope import words_in
from compreg._data.sample import Specification
from compreg.storage.plain import State

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
UNKNOWN_PYTHON = "another version"
# A shorter list is as long as the data by chance.
_FEWEST_ROWS = 25


class SavedContext(Mapping[str, Any]):
    """The caller's objects in a saved term: plain `values`, and a pickle of the rest.

    The pickle is opened only when it is needed. `python` is the version that compiled
    any code in it, which no other can run.
    """

    def __init__(
        self, text: str, values: State, pickled: bytes, python: str | None
    ) -> None:
        self.text = text
        self.state: State = {"values": values, "pickled": pickled, "python": python}

    @cached_property
    def _opened(self) -> State:
        values, pickled, python = self.state.values()
        if not pickled:
            return values
        try:
            if python not in (None, _PYTHON, UNKNOWN_PYTHON):
                raise ImportError(f"it is code for Python {python}")
            return values | _CodeChecker(io.BytesIO(pickled)).load()
        except (ImportError, AttributeError) as error:
            raise ValueError(
                f"The function in {self.text} cannot be loaded here, under Python "
                f"{_PYTHON}: {error}. The tables and tests still work. To predict, use "
                "the Python and packages that saved it, or fit the model again."
            ) from None

    def __getitem__(self, key: str) -> Any:
        return self._opened[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._opened)

    def __len__(self) -> int:
        return len(self._opened)


class _CodeChecker(pickle.Unpickler):
    """Refuses another version's bytecode, which would crash the interpreter."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_builtin_type":
            return found
        return lambda kind: _checked_code if kind == "CodeType" else found(kind)


def _checked_code(*fields: Any) -> CodeType:
    """Build a code object, if its instructions and their caches are this Python's."""
    code = next(field for field in fields if isinstance(field, bytes))
    caches: Any = dis._inline_cache_entries  # type: ignore[attr-defined]
    at, names = 0, []
    while at < len(code):
        names.append(name := dis.opname[code[at]])
        size = caches.get(name, 0) if isinstance(caches, dict) else caches[code[at]]
        is_known = name != "CACHE" and not name.startswith(("<", "INSTRUMENTED"))
        if not is_known or any(code[at + 2 : at + 2 + 2 * size]):
            break
        at += 2 + 2 * size
    if at != len(code) or "RESUME" not in names:
        raise ImportError(f"it is code for {UNKNOWN_PYTHON}")
    return CodeType(*fields)


class _Packer(cloudpickle.Pickler):
    """Pickles a value, and notes the `tables`, other `containers` and `words` in it.

    Of the frames among `pruned`, it keeps only the columns that the given `words` name.
    """

    def __init__(self, value: Any, words: set[str], pruned: list[Any]) -> None:
        self.words, self.has_code = set(words), False
        self.tables, self.containers = list[Any](), list[Any]()
        self._kept, self._pruned = words, pruned
        super().__init__(stream := io.BytesIO())
        self.dump(value)
        self.pickled = stream.getvalue()

    def persistent_id(self, item: Any) -> None:
        if isinstance(item, pd.DataFrame | pd.Series | np.ndarray) and item.ndim:
            self.tables.append(item)
        elif isinstance(item, list | tuple | set | dict) or is_polars(item):
            self.containers.append(item)
        elif isinstance(item, CodeType):
            self.has_code = True
            self.words |= words_in(item)
        elif isinstance(item, str) and not self.tables:
            self.words.add(item)

    def reducer_override(self, item: Any) -> Any:
        if any(item is frame for frame in self._pruned):
            return item.loc[:, item.columns.isin(self._kept)].copy().__reduce_ex__(4)
        return super().reducer_override(item)


def _is_plain(value: Any) -> bool:
    kinds = ModuleType, np.ndarray, pd.Series, pd.Timestamp
    return np.isscalar(value) or isinstance(value, kinds)


def context_state(
    expression: Expression, spec: Specification, variables: Variables | None
) -> State:
    """What to save of an expression's context. Without data, `variables` is None."""
    context, text = expression.context, expression.piece.text
    if isinstance(context, SavedContext) and (
        variables is not None or context.state["python"] not in (None, _PYTHON)
    ):
        return context.state
    values = {k: v for k, v in context.items() if _is_plain(v)}
    objects = {k: v for k, v in context.items() if k not in values}
    packer = _Packer(objects, set(re.findall(r"\w+", text)), [])
    counts = spec.n_rows, spec.n_rows + spec.n_dropped
    rows = [
        table
        for table in (*packer.tables, *_Packer(values, set(), []).tables)
        if len(table) in counts
        or (isinstance(table, pd.DataFrame) and len(table) > counts[0])
    ]
    frames = [table for table in rows if isinstance(table, pd.DataFrame)]
    # Of other containers as long as the data, only a lookup table has a use here.
    others = [
        item
        for item in packer.containers
        if hasattr(item, "__len__")
        and (len(item) in counts or is_polars(item))
        and len(item) >= max(counts[0], _FEWEST_ROWS)
        and (variables is None or not isinstance(item, dict | set))
    ]
    is_safe = not others and (not rows or variables is not None)
    if is_safe and frames and variables is not None:
        # Leave out the frames' unused columns, and see that the term stays the same.
        packer = _Packer(objects, packer.words, frames)
        lean = replace(expression, context=values | pickle.loads(packer.pickled))
        try:
            expected = expression.evaluate(variables)
            is_safe = same_values(lean.evaluate(variables), expected)
        except Exception:
            is_safe = False
    if not is_safe:
        raise ValueError(
            f"{text} holds on to rows of the data, which would go into the file. Work "
            "its numbers out beforehand, or in the formula itself, as in "
            "I(x - x.mean()), and fit again."
        )
    pickled = packer.pickled if objects else b""
    python = _PYTHON if packer.has_code else None
    return {"values": values, "pickled": pickled, "python": python}
