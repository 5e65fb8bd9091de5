"""Checks on compositions and on single shares."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, first_at, listing, show, suggestion
from compreg._checks.numbers import Table, as_pandas, read_table
from compreg._numerics import Array


def part_names(n_parts: int) -> list[str]:
    """The names that unlabelled parts go by."""
    return [f"y{j + 1}" for j in range(n_parts)]


def ilr_names(n_parts: int) -> list[str]:
    return [f"ilr{k}" for k in range(1, n_parts)]


def alr_names(parts: Sequence[Any], divisor: int) -> list[str]:
    """The names of the log-ratios against the part at position `divisor`."""
    return [f"{part}/{parts[divisor]}" for j, part in enumerate(parts) if j != divisor]


@lru_cache(maxsize=16)
def _default_labels(n_rows: int, n_parts: int) -> tuple[list[str], pd.Index]:
    """Labels for an array, cached: they cost more than transforming a few rows."""
    return part_names(n_parts), pd.RangeIndex(n_rows)


def read_parts(data: Any, name: str = "data") -> Table:
    """Read compositions, one a row; one-dimensional input is a single composition."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype == float:
        names, index = _default_labels(*data.shape)
        return Table(data, list(names), index, False)
    data = as_pandas(data)
    if isinstance(data, pd.Series):
        data = data.to_frame().T
    elif not isinstance(data, pd.DataFrame) and np.ndim(data) == 1:
        data = np.asanyarray(data)[None]
    return read_table(data, name, lambda values: part_names(values.shape[1]))


def plainly_parts(values: Array) -> bool:
    """Whether there are several parts, and all are positive and finite."""
    has_parts = values.shape[1] > 1 and len(values) > 0
    return has_parts and values.min() > 0 and values.max() < np.inf


def check_parts(table: Table, zero_advice: str | None) -> None:
    """Refuse what cannot be a composition. NaN passes; zeros pass without advice."""
    values = table.values
    if values.shape[1] < 2:
        raise ValueError(
            f"A composition needs at least two parts, and there is only "
            f"{listing(table.columns) or 'none'}. For one share y, use y and 1 - y."
        )
    if values.size == 0 or plainly_parts(values):
        return
    if not (values.min() >= 0 and values.max() < np.inf):
        table.refuse_negative(
            "a part cannot be negative. If they are codes for missing values, drop "
            "their rows. If for non-detects, set them to 0 first, then give their "
            "limits to compreg.simplex.replace_zeros."
        )
    empty = row_sums(values) == 0
    if empty.any():
        raise ValueError(
            f"All of {listing(table.columns)} are 0 in {count(empty.sum(), 'row')} "
            f"({first_at(empty, table.index)}); such a row has no shares. Drop it."
        )
    if zero_advice is not None:
        table.refuse(values == 0, "of exactly 0", zero_advice)


def check_share(table: Table, boundary_advice: str | None) -> None:
    """Refuse what cannot be one share. NaN passes; 0 and 1 pass without advice."""
    values = table.values
    if values.size == 0 or (values.min() > 0 and values.max() < 1):
        return
    table.refuse_negative(
        "a share lies between 0 and 1. If they are codes for missing values, "
        "set them to NaN."
    )
    largest = np.nanmax(values, initial=0)
    advice = "Correct them, or divide amounts by their total."
    if 1.01 < largest <= 100:
        advice = "If they are percentages, divide them by 100."
    table.refuse(
        values > 1,
        "above 1",
        f"a share lies between 0 and 1, and the largest is {largest:.15g}. {advice}",
    )
    if boundary_advice is not None:
        table.refuse(values == 0, "of exactly 0", boundary_advice)
        table.refuse(values == 1, "of exactly 1", boundary_advice)


def find_part(part: Any, parts: Sequence[Any], keyword: str = "reference") -> int:
    """The position of a part given by name or position; None is the last."""
    if part is None:
        return len(parts) - 1
    for label in (part, str(part)):
        if label in parts:
            return list(parts).index(label)
    if isinstance(part, int | np.integer) and -len(parts) <= part < len(parts):
        return int(part) % len(parts)
    raise ValueError(f"{keyword}={show(part)} is not a part. {suggestion(part, parts)}")


def row_sums(values: Array) -> Array:
    """Sum short rows, several times faster than `sum(axis=1)`."""
    return values @ np.ones(values.shape[1])


def check_counts(table: Table) -> None:
    """Refuse what cannot be counts. NaN passes."""
    table.refuse_negative(
        "a count cannot be negative. If they are codes for missing values, set them to "
        "NaN."
    )
    table.refuse(
        table.values % 1 > 0,
        "with a fraction",
        "counts are whole numbers. For shares or amounts, use BetaModel, "
        "DirichletModel or FractionalModel; if they are shares times totals, round "
        "them.",
    )


def sides_of(weights: Any, parts: Sequence[Any], between: str = ", ") -> list[str]:
    """Name the parts in a log-contrast's numerator, and those in its denominator."""
    signs = np.sign(np.round(np.asarray(weights), 9))
    return [
        between.join(str(p) for p, s in zip(parts, signs, strict=True) if s == side)
        for side in (1, -1)
    ]
