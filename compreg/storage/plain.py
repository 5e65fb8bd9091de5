"""pandas' values as dicts, lists and NumPy arrays, whose pickles do not change."""

import contextlib
import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, pandas_dtype

State = dict[Any, Any]

_KIND = "kind of value"
_SIMPLE = {str, int, float, bool, type(None)}


def to_state(record: Any, fields: Mapping[str, str]) -> State:
    """Some attributes of a record; `fields` maps each saved name to its attribute."""
    return {name: getattr(record, field) for name, field in fields.items()}


def from_state(saved: State, fields: Mapping[str, str]) -> dict[str, Any]:
    """Undo `to_state`, as keywords for the record's class."""
    return {field: saved[name] for name, field in fields.items()}


def encode(value: Any) -> Any:
    """Replace pandas' objects, at any depth, by dicts that name their kind."""
    if type(value) is dict:
        return {key: encode(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        is_simple = set(map(type, value)) <= _SIMPLE
        return value if is_simple else type(value)(map(encode, value))
    kind, fields = _describe(value)
    return {_KIND: kind, "fields": encode(fields)} if kind else value


def decode(value: Any) -> Any:
    """Undo `encode`."""
    if type(value) is dict and _KIND in value:
        return _BUILDERS[value[_KIND]](*decode(value["fields"]))
    if type(value) is dict:
        return {key: decode(item) for key, item in value.items()}
    if type(value) in (list, tuple) and not set(map(type, value)) <= _SIMPLE:
        return type(value)(map(decode, value))
    return value


def _zone(zone: Any) -> Any:
    """A time zone as it is saved: pytz's, which pandas 2 uses, go by name."""
    if type(zone).__module__.startswith("pytz"):
        return zone.zone or pd.Timestamp(0, tz=zone).strftime("%z")
    return zone


def _describe(value: Any) -> tuple[str | None, list[Any]]:
    """A value's kind among `_BUILDERS`, if any, and that builder's arguments."""
    if isinstance(value, pd.Index):
        return _describe_index(value)
    if isinstance(value, pd.Series):
        values = pd.Index(value.array, tupleize_cols=False)
        return "series", [values, value.index, value.name]
    if isinstance(value, pd.CategoricalDtype):
        return "category type", [value.categories, bool(value.ordered)]
    if isinstance(value, pd.DatetimeTZDtype):
        return "date type", [value.unit, _zone(value.tz)]
    if isinstance(value, pd.Timestamp):
        return "date", [value.to_datetime64(), _zone(value.tz)]
    if isinstance(value, pd.Timedelta):
        return "duration", [value.to_timedelta64()]
    if isinstance(value, pd.Period):
        return "period", [value.ordinal, value.freqstr]
    if isinstance(value, pd.Interval):
        return "interval", [value.left, value.right, value.closed]
    if isinstance(value, ModuleType):
        return "module", [value.__name__]
    return ("missing" if value is pd.NA or value is pd.NaT else None), []


def _describe_index(index: pd.Index) -> tuple[str, list[Any]]:
    dtype = index.dtype
    if isinstance(index, pd.RangeIndex):
        return "range", [index.start, index.stop, index.step, index.name]
    if isinstance(index, pd.MultiIndex):
        return "levels", [[index.get_level_values(i) for i in range(index.nlevels)]]
    if isinstance(index, pd.CategoricalIndex):
        return "categories", [index.codes, dtype, index.name]
    if isinstance(index, pd.DatetimeIndex):
        return "dates", [index.values, _zone(index.tz), index.name]
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return "labels", [index.to_numpy(), None, index.name]
    items = index.to_numpy(object)
    own = None if dtype == "O" or str(dtype) == "str" else str(dtype)
    if isinstance(dtype, pd.StringDtype) and own:
        own = f"string[{dtype.storage}]"
    is_text = infer_dtype(items, skipna=False) == "string"
    return "labels", [items if is_text else items.tolist(), own, index.name]


def labels(values: Any, dtype: str | None, name: Any) -> pd.Index:
    """An index of a given dtype, or of the nearest that this pandas has."""
    if dtype:
        with contextlib.suppress(
            TypeError, ValueError, ImportError, NotImplementedError
        ):
            return pd.Index(values, pandas_dtype(dtype), name=name, tupleize_cols=False)
    return pd.Index(values, name=name, tupleize_cols=False)


def _in_zone(dates: Any, zone: Any) -> Any:
    return dates if zone is None else dates.tz_localize("UTC").tz_convert(zone)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "category type": pd.CategoricalDtype,
    "date type": pd.DatetimeTZDtype,
    "date": lambda value, zone: _in_zone(pd.Timestamp(value), zone),
    "duration": pd.Timedelta,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "interval": pd.Interval,
    "module": importlib.import_module,
    "missing": lambda: None,
    "range": lambda start, end, step, name: pd.RangeIndex(start, end, step, name=name),
    "levels": pd.MultiIndex.from_arrays,
    "categories": lambda codes, dtype, name: pd.Index(
        pd.Categorical.from_codes(codes, dtype=dtype), name=name
    ),
    "dates": lambda values, zone, name: _in_zone(pd.Index(values, name=name), zone),
    "labels": labels,
}
