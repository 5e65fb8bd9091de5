"""Read compositions, and give results the form in which they came."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.numbers import Table
from compreg._checks.parts import check_parts, read_parts, row_sums
from compreg._numerics import Array


def read_compositions(x: Any, zero_advice: str | None) -> Table:
    """Read and check `x`; zeros are refused if there is `zero_advice` to give."""
    table = read_parts(x, "x")
    check_parts(table, zero_advice)
    return table


def close(block: Array) -> Array:
    """Divide each row by its sum."""
    return block / row_sums(block)[:, None]


def is_single(x: Any) -> bool:
    """Whether `x` is one composition, and not a table of them."""
    return not isinstance(x, Mapping) and np.ndim(x) == 1


def shaped_like(x: Any, table: Table, values: Array, columns: list[Any]) -> Any:
    """Give `values` the kind of container that `x` came in."""
    if not table.labelled:
        return values[0] if is_single(x) else values
    if is_single(x):
        return pd.Series(values[0], columns, name=x.name)
    return pd.DataFrame(values, table.index, columns, copy=False)
