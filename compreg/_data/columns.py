"""A column's type: made plain for the fit, and given again to new rows."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from compreg._checks.messages import first_at, show, suggestion
from compreg._checks.numbers import holds_numbers, text_error, to_floats
from compreg._numerics import Array

# Beyond this, a float cannot hold every whole number.
EXACT_FLOATS = 2**53

# "boolean", "integer", "float", "text" or "other"; or a dtype of categories or dates.
ColumnType = Any


def tidy(column: pd.Series, had_missing: bool = False) -> pd.Series:
    """The column with a plain dtype: NumPy's numbers, text, dates or its categories.

    With `had_missing`, whole floats become the integers that they were before pandas
    made room for NaN.
    """
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        if dtype.kind in "iu" and dtype.itemsize < 8:
            return column.astype(np.int64)
        if dtype.kind != "f" or (dtype == "f8" and not had_missing):
            return column
    elif isinstance(dtype, pd.ArrowDtype) and not holds_numbers(column):
        values = pd.Series(column.to_numpy(object, na_value=None), column.index)
        return values.infer_objects()
    elif isinstance(dtype, pd.CategoricalDtype) or not holds_numbers(column):
        is_nullable = isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA
        return column.astype(object) if is_nullable else column
    kind = infer_dtype(column)
    if kind in ("boolean", "integer") and not column.hasnans:
        return pd.Series(column.tolist(), column.index)
    values = to_floats(column, column.name)
    may_be_whole = had_missing or (dtype.kind != "f" and kind != "floating")
    if may_be_whole and _are_whole(values):
        values = values.astype(np.int64)
    return pd.Series(values, column.index, copy=False)


def _are_whole(values: Array) -> bool:
    return bool(((values == np.rint(values)) & (abs(values) < EXACT_FLOATS)).all())


def is_text(column: pd.Series) -> bool:
    """Whether a tidy column holds text or other objects, and not categories."""
    return (
        column.dtype.kind == "O"
        and not isinstance(column.dtype, pd.CategoricalDtype)
        and not holds_numbers(column)
    )


def type_of(column: pd.Series) -> ColumnType:
    """What `restore` needs to know of a tidy column."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype) or dtype.kind == "M":
        return dtype
    if dtype.kind == "O":
        return "text" if infer_dtype(column) == "string" else "other"
    names = {"b": "boolean", "i": "integer", "u": "integer", "f": "float"}
    return names.get(dtype.kind, "other")


def restore(column: pd.Series, fitted: ColumnType, name: str) -> pd.Series:
    """New values of a variable, in the type that it had when it was fitted."""
    if isinstance(fitted, pd.CategoricalDtype):
        codes = level_codes(column, fitted.categories, name)
        return pd.Series(pd.Categorical.from_codes(codes, dtype=fitted), column.index)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    column = tidy(column)
    if not isinstance(fitted, str):
        return _restore_dates(column, fitted, name)
    if fitted == "other" or column.isna().all():
        return column.astype(object) if fitted == "text" else column
    if fitted == "text":
        if column.dtype.kind != "O":
            raise ValueError(
                f"{name} has the level {show(column.iloc[0])} at index "
                f"{show(column.index[0])}, and was text when fitted. Write it as "
                "it was."
            )
        return column
    if is_text(column) and fitted != "boolean":
        raise text_error(column, name)
    if fitted == "boolean":
        level_codes(column.astype(object), pd.Index([False, True], object), name)
        return column if column.hasnans else column.astype(bool)
    if fitted == "integer" and column.dtype.kind in "iuO":
        return column
    values = to_floats(column, name)
    whole = fitted == "integer" and _are_whole(values)
    return pd.Series(values.astype(np.int64) if whole else values, column.index)


def _restore_dates(column: pd.Series, fitted: Any, name: str) -> pd.Series:
    zone = getattr(fitted, "tz", None)
    try:
        if column.dtype.kind not in "MO":
            raise ValueError
        dates = pd.to_datetime(column, format="ISO8601")
    except (ValueError, TypeError):
        raise ValueError(
            f"{name} held dates in the fitted data, and holds {show(column.iloc[0])}. "
            "Convert it with pandas.to_datetime."
        ) from None
    if dates.dt.tz is not None and zone is None:
        raise ValueError(
            f"{name} has a time zone, and had none in the fitted data. Convert it to "
            "their clock, then drop the zone with .dt.tz_localize(None)."
        )
    if zone is not None:
        local = dates.dt.tz is None
        dates = dates.dt.tz_localize(zone) if local else dates.dt.tz_convert(zone)
    # Code that turns dates into integers depends on their unit.
    return dates.astype(fitted)


def level_codes(column: pd.Series, levels: pd.Index, name: str) -> Array:
    """Each row's position among fitted `levels`, or -1 where it is missing."""
    codes, found = pd.factorize(column)
    found = pd.Index(np.asarray(found, dtype=object), dtype=object, tupleize_cols=False)
    known = {level: code for code, level in enumerate(levels)}
    positions = np.array([known.get(level, -1) for level in found], dtype=np.intp)
    if (positions < 0).any():
        unknown = np.argmax(positions < 0)
        raise ValueError(
            f"{name} has the level {show(found[unknown])} "
            f"({first_at(codes == unknown, column.index)}), which was not in the "
            f"fitted data. {suggestion(found[unknown], levels)}"
        )
    return np.append(positions, -1)[codes]
