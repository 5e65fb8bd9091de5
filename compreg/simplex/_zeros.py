"""Move exact zeros and ones inside the simplex."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_probability, count, first_at
from compreg._checks.numbers import (
    Table,
    as_pandas,
    in_order,
    is_polars,
    read_table,
    to_floats,
)
from compreg._checks.parts import (
    check_parts,
    check_share,
    find_part,
    part_names,
    row_sums,
)
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg.simplex._rows import close, read_compositions, shaped_like


def squeeze(y: Any) -> Any:
    """Pull every value towards the centre, off the boundary: (y (n - 1) + 1/D) / n.

    This changes all the data, by an amount that depends on the number of complete
    rows, n (Smithson and Verkuilen 2006). Prefer a model for the zeros.

    Parameters
    ----------
    y : array_like, Series or DataFrame
        One column of shares in [0, 1], for which D is 2; or rows of D parts,
        which are closed first.

    Returns
    -------
    ndarray, Series or DataFrame
        Shares strictly between 0 and 1.

    Examples
    --------
    >>> squeeze([0, 0.2, 0.5, 1])
    array([0.125, 0.275, 0.5  , 0.875])
    """
    y = as_pandas(y)
    table = read_table(y, "y", lambda values: part_names(values.shape[1]))
    if len(table.columns) == 1:
        check_share(table, None)
        shares, n_parts = table.values, 2
    else:
        check_parts(table, None)
        shares, n_parts = close(table.values), len(table.columns)
    n = max(1, int(np.sum(~np.isnan(shares[:, 0]))))
    squeezed = (shares * (n - 1) + 1 / n_parts) / n
    if isinstance(y, pd.Series):
        return pd.Series(squeezed[:, 0], y.index, name=y.name)
    if np.ndim(y) == 1:
        return squeezed[:, 0]
    return shaped_like(y, table, squeezed, table.columns)


def replace_zeros(x: Any, detection_limit: Any = None, fraction: float = 0.65) -> Any:
    """Set zeros to a fraction of the detection limit, and shrink the rest to make room.

    Each row keeps its total, and the ratios of its other parts. No row or column
    is dropped.

    Parameters
    ----------
    x : array_like or DataFrame
        Non-negative parts, in any unit.
    detection_limit : float, sequence, mapping, Series or DataFrame, optional
        In the unit of `x`: one limit, one for each part, or one for each cell. Labels
        are matched by name, and need cover only the parts that have zeros. By default,
        each part's least positive value, where the data show that to be a limit.
    fraction : float
        The share of the limit that a zero becomes.

    Returns
    -------
    ndarray, Series or DataFrame
        Positive parts, in the unit of `x`.

    Examples
    --------
    >>> replace_zeros([60, 40, 0], detection_limit=1)
    array([59.61, 39.74,  0.65])
    """
    check_probability("fraction", fraction)
    table = read_compositions(x, None)
    limits = _detection_limits(table, detection_limit)
    usable = np.isfinite(limits) & (limits > 0)
    if not usable.all():
        table.refuse(
            (table.values == 0) & ~usable,
            "of exactly 0",
            "it needs a positive detection limit. Give one in detection_limit=.",
        )
    if detection_limit is not None:
        _refuse_high_limits(table, limits)
    fill = np.broadcast_to(fraction * np.where(usable, limits, 0), table.values.shape)
    shrinkage = np.empty(len(fill))

    def replaced(rows: slice) -> Array:
        values = table.values[rows]
        filled = (values == 0) * fill[rows]
        totals = row_sums(np.fmax(values, 0))
        shrinkage[rows] = 1 - row_sums(filled) / np.maximum(totals, 1e-300)
        filled += values * shrinkage[rows, None]
        return filled

    out = fill_rows(replaced, *fill.shape)
    if (full := shrinkage <= 0).any():
        raise ValueError(
            f"The replacements would use up all of {count(full.sum(), 'row')} "
            f"({first_at(full, table.index)}). Give detection_limit in the same unit "
            "as the data."
        )
    return shaped_like(x, table, out, table.columns)


def _detection_limits(table: Table, given: Any) -> Array:
    """One limit, or one for each part or each cell, with NaN where none is known."""
    if isinstance(given, str):
        raise TypeError(f"detection_limit must be numbers, not {given!r}.")
    if given is None:
        return _evident_limits(table)
    if is_polars(given) and np.ndim(given) == 2:
        given = as_pandas(given)
        given = given.set_axis(table.index) if len(given) > 1 else given
    if isinstance(given, pd.DataFrame):
        if not table.labelled:
            return _detection_limits(table, given.to_numpy())
        if len(given) > 1 and not given.index.equals(table.index):
            rows = given.index[given.index.isin(table.index)]
            given = given.loc[rows.unique()]
            given = in_order(given, table.index, "detection_limit", "the rows", axis=0)
        cells = np.full(table.values.shape, np.nan)
        for part, column in given.items():
            at = find_part(part, table.columns, "detection_limit's column")
            cells[:, at] = to_floats(column, part)
        return cells
    if isinstance(given, Mapping | pd.Series):
        limits = np.full(len(table.columns), np.nan)
        for part, limit in given.items():
            limits[find_part(part, table.columns, "detection_limit's key")] = limit
        return limits
    limits = np.asarray(given, dtype=float)
    if limits.shape not in ((), table.values.shape[1:], table.values.shape):
        raise ValueError(
            f"detection_limit has shape {limits.shape}; give one limit, or one for "
            f"each of the {len(table.columns)} parts."
        )
    return limits


def _evident_limits(table: Table) -> Array:
    """Each part's least positive value, if the values thin out towards it."""
    values, limits = table.values, np.full(len(table.columns), np.nan)
    for j in np.flatnonzero((values == 0).any(axis=0)):
        detected = values[values[:, j] > 0, j]
        if not detected.size:
            continue
        limits[j] = least = detected.min()
        if (detected % 1).any():
            typical_total = np.median(np.nansum(values[values[:, j] == 0], axis=1))
            most = min(0.75 * np.median(detected), 0.05 * typical_total)
            is_evident = len(detected) >= 3 and least <= most
        else:
            # Whole numbers may be counts, whose limit is 1 whatever was seen.
            is_evident = least == 1
        if not is_evident:
            raise ValueError(
                f"{table.columns[j]} has zeros "
                f"({first_at(values[:, j] == 0, table.index)}), and its least positive "
                f"value, {least:g}, is no evidence of a detection limit. Give one in "
                "detection_limit=; for counts, it is 1."
            )
    return limits


def _refuse_high_limits(table: Table, limits: Array) -> None:
    lowest = np.fmin.reduce(limits, axis=0) if limits.ndim == 2 else limits
    lowest = np.broadcast_to(lowest, len(table.columns))
    # A few rows nearly always show that the limits are plausible, and spare a pass.
    for j in np.flatnonzero(lowest > np.fmax.reduce(table.values[:100], axis=0)):
        column = table.values[:, j]
        if 0 < (largest := np.fmax.reduce(column)) < lowest[j] and (column == 0).any():
            raise ValueError(
                f"The detection limit of {table.columns[j]}, {lowest[j]:g}, exceeds "
                f"every value that was detected, the largest being {largest:g}. Give "
                "detection_limit in the same unit as the data, with one for each part."
            )
