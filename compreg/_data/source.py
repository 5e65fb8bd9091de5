"""The rows that a user passed, and how to line other things up with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, first_at, listing, show, suggestion
from compreg._checks.numbers import as_pandas, holds_numbers, is_polars, is_polars_frame
from compreg._numerics import Array

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


@dataclass(frozen=True)
class Source:
    """All the rows' labels, the frame if there was one, and the rows in use.

    A polars frame is kept as it is, so that only the columns in use are converted.
    """

    index: pd.Index
    frame: Any = None
    labelled: bool = True
    kept: Array | None = None

    @classmethod
    def of_frame(cls, data: Any, name: str = "data") -> "Source":
        if is_polars_frame(data):
            return cls(pd.RangeIndex(data.height), data.clone())
        frame = as_pandas(data)
        if not isinstance(frame, pd.DataFrame):
            raise ValueError(
                f"{name} must be a DataFrame or a mapping of columns, not "
                f"{type(data).__name__}, since the formula finds its variables by name."
            )
        frame = frame.copy(deep=False)
        if frame.columns.inferred_type != "string":
            frame.columns = [str(column) for column in frame.columns]
        return cls(frame.index.view(), frame)

    def snapshot(self) -> "Source":
        """A source of the same data, which the user's later edits do not reach."""
        if _COPIES_ON_WRITE or not isinstance(self.frame, pd.DataFrame):
            return self
        return replace(self, frame=self.frame.copy())

    @cached_property
    def names(self) -> Any:
        """The frame's column names."""
        return () if self.frame is None else self.frame.columns

    @cached_property
    def used(self) -> pd.Index:
        return self.index if self.kept is None else self.index[self.kept]

    def keep(self, rows: Array) -> "Source":
        """Narrow the rows in use to some positions among them."""
        return replace(self, kept=rows if self.kept is None else self.kept[rows])

    def subset(self, subset: Any) -> "Source":
        """Narrow the rows by a mask, of booleans or of 0 and 1, or else by labels."""
        if isinstance(subset, str):
            raise ValueError(
                f"subset={subset!r} must be a mask or index labels. For a precision "
                "formula, write it after | or pass exog_precision_formula=."
            )
        if np.ndim(subset) == 1 and _is_mask(pd.Series(as_pandas(subset))):
            mask = self.series(subset, "subset")
            return self.keep(np.flatnonzero(mask.to_numpy(float, na_value=0)))
        positions = pd.Series(np.arange(len(self.index)), self.index)
        try:
            return self.keep(np.array(positions.loc[as_pandas(subset)], ndmin=1))
        except (KeyError, IndexError, pd.errors.IndexingError) as error:
            raise ValueError(
                f"subset does not match the rows of data: {error}. Give a mask with a "
                "value for every row, or labels of the data's index."
            ) from None

    def column(self, name: str) -> pd.Series:
        """A column of the frame, on the rows in use."""
        if self.frame is None:
            raise ValueError(f"There is no frame to find {name!r} in; pass the values.")
        if name not in self.names:
            raise ValueError(self._no_such_column(name))
        column = as_pandas(self.frame[name])
        if isinstance(column, pd.DataFrame):
            raise ValueError(
                f"The data have several columns named {name!r}; rename them."
            )
        return column if self.kept is None else column.iloc[self.kept]

    def column_or_level(self, name: Any) -> pd.Series | None:
        """The column, or else the level of the index, that has this name."""
        if name is not None and name in self.names:
            return self.column(name)
        if name is not None and name in self.index.names:
            return pd.Series(self.used.get_level_values(name), self.used)
        return None

    def labels(self, name: str) -> pd.Series:
        """The column or level of the index that has this name; one of them must."""
        found = self.column_or_level(name)
        return (self.column(name) if found is None else found).rename(name)

    def align(self, value: Any, name: str, or_used: bool = False) -> Any:
        """Line a value up with the rows in use, and return it on those rows.

        It is a column's name, a Series or frame, which is matched by index, or an
        array. With `or_used`, an array may also have just the rows in use.
        """
        if isinstance(value, str):
            return self.column(value)
        by_label, value = self.labelled and not is_polars(value), as_pandas(value)
        if by_label and isinstance(value, pd.Series | pd.DataFrame):
            if not value.index.equals(self.index):
                return self._by_label(value, name)
        elif isinstance(value, list | tuple) and len({type(v) for v in value}) > 1:
            # NumPy would turn numbers beside text into text.
            value = pd.Series(value).array
        elif not hasattr(value, "take") or np.isscalar(value):
            value = np.asanyarray(value)
        length = len(value) if np.ndim(value) else 1
        if or_used and length == len(self.used) != len(self.index):
            return value
        if length != len(self.index) or not np.ndim(value):
            raise ValueError(
                f"{name} has {count(length, 'row')} and the data have "
                f"{len(self.index):,}. Give a value for every row of the data."
            )
        return value if self.kept is None else value.take(self.kept, axis=0)

    def _by_label(self, value: Any, name: str) -> Any:
        used = self.used
        if value.index.equals(used):
            return value
        if not (value.index.is_unique and used.is_unique):
            raise ValueError(
                f"{name} has another index than the data, and labels repeat, so its "
                f"rows cannot be matched. Pass {name}.to_numpy() to match them by "
                "position."
            )
        at = value.index.get_indexer(used)
        if (at < 0).any():
            raise ValueError(
                f"The index of {name} lacks {count((at < 0).sum(), 'row')} of the data "
                f"({first_at(at < 0, used)}). Give it the data's index, or pass "
                f"{name}.to_numpy() to match rows by position."
            )
        return value.iloc[at]

    def series(self, value: Any, name: str, or_used: bool = False) -> pd.Series:
        """Line up one value a row, as `align` does, and return a Series."""
        is_short = isinstance(value, list | tuple) and 0 < len(value) < 4
        if is_short and all(isinstance(v, str) and v in self.names for v in value):
            if len(value) > 1:
                raise ValueError(_several_columns(name, value))
            value = value[0]
        value = self.align(value, name, or_used)
        if np.ndim(value) == 2 and np.shape(value)[1] == 1:
            value = value.iloc[:, 0] if isinstance(value, pd.DataFrame) else value[:, 0]
        if np.ndim(value) != 1:
            raise ValueError(
                f"{name} must have one value a row, not {np.shape(value)}."
            )
        label = name if getattr(value, "name", None) is None else value.name
        values = value.array if isinstance(value, pd.Series) else value
        return pd.Series(values, self.used, name=label, copy=False)

    def _no_such_column(self, name: str) -> str:
        columns, top = list(self.names), self.frame.head(20)
        cells = top.rows() if is_polars(top) else top.to_numpy(object)
        if any(name in column and {";", "\t"} & set(column) for column in columns):
            advice = (
                f"They were read as {listing(map(show, columns), 2)}; "
                "read the file with sep=."
            )
        elif any(name == str(cell).strip() for row in cells for cell in row):
            advice = (
                "That name stands in a row below the header; if the file starts with a "
                "title, read it with skiprows= or header=."
            )
        elif name in self.index.names:
            advice = "It is the index; use data.reset_index()."
        else:
            advice = suggestion(name, columns)
            if any(column != name == column.strip() for column in columns):
                advice += (
                    " Remove stray spaces with data.columns = data.columns.str.strip()."
                )
        return f"The data have no column {name!r}. {advice}"


def _several_columns(keyword: str, names: Any) -> str:
    advice = "; combine them into one."
    if keyword == "groups":
        terms = " + ".join(f"(1 | {name})" for name in names)
        advice = (
            f". For several groupings, write {terms} in the formula if they are "
            f"crossed, or (1 | {'/'.join(names)}) if nested."
        )
    return f"{keyword} takes one column, not {listing(names)}{advice}"


def _is_mask(values: pd.Series) -> bool:
    """Whether a subset is booleans, or 0 and 1 repeated as labels would not be."""
    if values.dtype.kind == "b":
        return True
    present = values.dropna()
    return len(values) > 2 and holds_numbers(values) and present.isin([0, 1]).all()
