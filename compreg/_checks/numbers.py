"""Read frames and arrays as labelled tables of floats."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from compreg._checks.messages import count, first_at, listing, show
from compreg._numerics import Array

_NUMBER_LIKE = (
    r"\s*[<>≤≥~(]?=?\s*[-+−–]?\s*[$€£¥]?\s*[-+−]?(?:\d[\d\s.,'’]*|[.,]\d+)"
    r"(?:[eE][-+−]?\d+)?\s*(?:%|‰|[$€£¥])?\)?\s*"
    r"|\s*[-+−]?(?:\d+ |\d*[.,]\d+ ?)[A-Za-zµμ°/²³]{1,6}\s*"
)
_NUMERIC_OBJECTS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}


@dataclass(frozen=True)
class Table:
    """Floats as rows × columns. It is `labelled` if the user gave the labels."""

    values: Array
    columns: list[Any]
    index: pd.Index
    labelled: bool = True

    @classmethod
    def of_series(cls, column: pd.Series, name: Any) -> "Table":
        return cls(to_floats(column, name)[:, None], [name], column.index)

    def take(self, rows: Array) -> "Table":
        return replace(self, values=self.values[rows], index=self.index[rows])

    def refuse(self, bad: Array, kind: str, advice: str) -> None:
        """Raise for the first column with a bad value; `kind` follows "3 values"."""
        if bad.any():
            column = int(np.argmax(bad.any(axis=0)))
            rows = bad[:, column]
            raise ValueError(
                f"{self.columns[column]} has {count(rows.sum(), 'value')} {kind} "
                f"({first_at(rows, self.index)}); {advice}"
            )

    def refuse_infinite(self) -> None:
        self.refuse(
            np.isinf(self.values),
            "of infinite size",
            "look for a division by zero or the log of zero, or set them to NaN.",
        )

    def refuse_negative(self, advice: str) -> None:
        """Refuse infinite values, and then those below 0."""
        self.refuse_infinite()
        self.refuse(self.values < 0, "below 0", advice)

    def refuse_missing(self, advice: str = "drop those rows or fill them in.") -> None:
        self.refuse(np.isnan(self.values), "missing (NaN)", advice)


def all_finite(values: Array) -> bool:
    """Whether there is no NaN and no infinity, in one quick pass."""
    if values.size > 10_000:
        with np.errstate(over="ignore", invalid="ignore"):
            if np.isfinite(values.sum()):
                return True
    return bool(np.isfinite(values).all())


def as_pandas(data: Any) -> Any:
    """Convert mappings, record arrays and other libraries' frames; pass on the rest."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, Mapping):
        scalars = all(np.ndim(value) == 0 for value in data.values())
        return pd.DataFrame([data] if scalars else dict(data))
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data) if data.dtype.names else data
    if is_polars_frame(data):
        return pd.DataFrame({name: _from_polars(data[name]) for name in data.columns})
    if is_polars(data) and hasattr(data, "dtype"):
        return _from_polars(data)
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def is_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars")


def is_polars_frame(value: Any) -> bool:
    return is_polars(value) and hasattr(value, "height")


def _from_polars(column: Any) -> pd.Series:
    """Convert a column. Its `to_pandas` needs pyarrow, and rounds long integers."""
    dtype = column.dtype
    if dtype.is_integer() and column.null_count():
        filled, gaps = column.fill_null(0).to_numpy(), column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(filled, gaps), name=column.name)
    values = column.to_list() if dtype.is_nested() else column.to_numpy()
    if str(dtype).startswith("Enum"):
        values = pd.Categorical(values, dtype.categories.to_list(), ordered=True)
    series = pd.Series(values, name=column.name)
    if zone := getattr(dtype, "time_zone", None):
        return series.dt.tz_localize("UTC").dt.tz_convert(zone)
    return series


def by_label(labels: Any, wanted: Any, name: str, what: str) -> Array:
    """The position among `labels` of each label `wanted`; the two must be the same."""
    labels, wanted = (pd.Index(v, tupleize_cols=False) for v in (labels, wanted))
    if labels.equals(wanted):
        return np.arange(len(labels))
    odd = wanted.symmetric_difference(labels, sort=False)
    if len(odd) or labels.has_duplicates or wanted.has_duplicates:
        raise ValueError(
            f"The labels of {name} do not match {what} "
            f"({listing(map(show, odd)) or 'some repeat'}). Give it the same labels, "
            "or pass an array to match by position."
        )
    return labels.get_indexer(wanted)


def in_order(value: Any, wanted: Any, name: str, what: str, axis: int = -1) -> Any:
    """A Series or frame with one axis in the order `wanted`; anything else as it is.

    An axis that pandas merely numbered has no labels to match.
    """
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value
    labels = value.axes[axis]
    if labels.equals(pd.RangeIndex(len(labels))) and set(labels) != set(wanted):
        return value
    return value.take(by_label(labels, wanted, name, what), axis=axis % value.ndim)


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is numeric, in whichever dtype; booleans count."""
    if column.dtype == object:
        kind = types.infer_dtype(column, skipna=True)
        return kind in _NUMERIC_OBJECTS or kind == "boolean"
    return types.is_numeric_dtype(column) or types.is_bool_dtype(column)


def looks_numeric(texts: pd.Index | pd.Series) -> Array:
    """Flag texts that a person would read as a number, such as "12,5" or "<0.01"."""
    return np.asarray(texts.astype(str).astype(object).str.fullmatch(_NUMBER_LIKE) == 1)


def text_error(column: pd.Series, name: Any, other_way: str = "") -> ValueError:
    """Explain why a column that should hold numbers was read as text."""
    present = column.notna().to_numpy()
    unreadable = present & pd.to_numeric(column, errors="coerce").isna().to_numpy()
    culprits = unreadable if unreadable.any() else present
    value = column.iloc[int(np.argmax(culprits))]
    text = str(value).strip()
    if not unreadable.any():
        advice = "Convert it with pandas.to_numeric"
    elif "%" in text:
        advice = "Remove the percent signs and convert it with pandas.to_numeric"
    elif text[:1] in tuple("<>≤≥"):
        advice = (
            "Give values past a detection limit a number (for parts, 0 and then "
            "compreg.simplex.replace_zeros) and convert it with pandas.to_numeric"
        )
    elif looks_numeric(pd.Index([text]))[0]:
        advice = (
            "Read the file with decimal=',' or thousands=, as fits, "
            "or remove signs and units"
        )
    else:
        advice = (
            "If that marks a missing value, read the file with na_values=; "
            "if it is a title or a note, with skiprows= or skipfooter="
        )
    return ValueError(
        f"{name} holds text where numbers are expected, such as {show(value)} "
        f"({first_at(culprits, column.index)}). {advice}{other_way}."
    )


def to_floats(column: pd.Series, name: Any, other_way: str = "") -> Array:
    """Convert a numeric column of any dtype to float64, with NaN for missing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return np.asarray(column.array, dtype=float)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype.kind in "mMc":
        raise ValueError(
            f"{name} holds values of type {column.dtype}, not real numbers. Convert "
            "it first; for dates, (dates - dates.min()).dt.days counts days."
        )
    if not holds_numbers(column) and column.notna().any():
        raise text_error(column, name, other_way)
    return column.to_numpy(dtype=float, na_value=np.nan)


def read_table(
    data: Any,
    name: str,
    name_columns: Callable[[Array], list[str]],
    index: pd.Index | None = None,
) -> Table:
    """Read a frame, or an array whose columns `name_columns` labels.

    One-dimensional input is one column. Float arrays are not copied. An `index`
    replaces the data's own.
    """
    data = as_pandas(data)
    if index is not None and isinstance(data, pd.Series | pd.DataFrame):
        data = data.set_axis(index)
    if isinstance(data, pd.Series):
        return Table.of_series(data, name if data.name is None else data.name)
    if isinstance(data, pd.DataFrame):
        if data.columns.has_duplicates:
            twice = listing(data.columns[data.columns.duplicated()].unique())
            raise ValueError(f"{name} has several columns named {twice}; rename them.")
        if all(dtype == np.float64 for dtype in data.dtypes):
            values = data.to_numpy(dtype=float)
        else:
            way = "; if it holds labels, leave it out" if data.shape[1] > 1 else ""
            values = np.array([to_floats(data[c], c, way) for c in data.columns]).T
        return Table(values, list(data.columns), data.index)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    values = np.asarray(data)
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{name} must be an array or a frame with a row for each observation, "
            f"not {type(data).__name__} with {count(values.ndim, 'dimension')}."
        )
    values = values[:, None] if values.ndim == 1 else values
    columns = name_columns(values)
    if values.dtype.kind not in "fiub":
        frame = pd.DataFrame(values, index, columns)
        values = read_table(frame, name, name_columns).values
    index = pd.RangeIndex(len(values)) if index is None else index
    return Table(values.astype(float, copy=False), columns, index, labelled=False)
