"""Responses and designs that come as arrays or frames, without a formula."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.numbers import Table, read_table
from compreg._checks.parts import part_names
from compreg._data.design import Design
from compreg._data.source import Source
from compreg._numerics import Array
from compreg._numerics.blocks import copied

_PREFIXES = {"mean": "x", "precision": "z", "inflation": "w"}


def read_array(source: Source, key: str, value: Any) -> Table:
    """The response, or a section's design, on the rows in use and with column names.

    It is a copy, so that later edits to the user's array do not reach the model.
    """
    name = {"endog": "endog", "mean": "exog"}.get(key, f"exog_{key}")

    def name_columns(values: Array) -> list[str]:
        width = values.shape[1]
        if hasattr(value, "design_info"):
            return list(value.design_info.column_names)
        if hasattr(value, "columns"):
            return list(value.columns)
        if key == "endog":
            return ["y"] if width == 1 else part_names(width)
        names = [f"{_PREFIXES[key]}{j + 1}" for j in range(width)]
        at = _constant_column(values) if values.dtype.kind in "fiub" else None
        return names if at is None else [*names[:at], "const", *names[at:-1]]

    aligned = source.align(value, name)
    if isinstance(aligned, pd.Series) and aligned.name is None:
        aligned = aligned.rename("y" if key == "endog" else f"{_PREFIXES[key]}1")
    table = read_table(aligned, name, name_columns, source.used)
    return replace(table, values=copied(table.values))


def given_design(
    section: str, table: Table, source: Source, seen: dict[str, Any]
) -> Design:
    """The design of a section that came as an array, whose variables join `seen`.

    A column that repeats one seen in another section is the same variable. One that
    shares only its name with such a column, or with the frame's, is not.
    """
    constant, earlier = _constant_column(table.values), dict(seen)
    names, variables = [str(name) for name in table.columns], list[str | None]()
    for j, (name, values) in enumerate(zip(names, table.values.T, strict=True)):
        if j == constant:
            variables.append(None)
            continue
        if name in source.names:
            earlier.setdefault(name, source.column(name).array)
        twin = next((k for k, v in earlier.items() if _equal(v, values)), None)
        variable = twin or (f"{section}:{name}" if name in earlier else name)
        variables.append(variable)
        seen[variable] = values
    level = 1.0 if constant is None else float(table.values[0, constant])
    return Design.of_columns(names, variables, level)


def _equal(first: Any, second: Array) -> bool:
    return bool((first[-1] == second[-1]) is np.True_ and np.array_equal(first, second))


def _constant_column(values: Array) -> int | None:
    """The position of the first column that is one number other than 0, if any."""
    ends = zip(values[:1].ravel().tolist(), values[-1:].ravel().tolist(), strict=True)
    for j, (first, last) in enumerate(ends):
        if first == last != 0 and not (abs(values[:, j] - first) > 0).any():
            return j
    return None
