"""The rows that a user passed, and how to line other things up with them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, first_at, listing, show, suggestion
from compreg._checks.numbers import as_pandas, holds_numbers, to_floats
from compreg._numerics import Array

_FROM_TEXT = "text"


@dataclass(frozen=True)
class Source:
    """All the rows' labels, the frame if there was one, and the rows in use."""

    index: pd.Index
    frame: pd.DataFrame | None = None
    labelled: bool = True
    kept: Array | None = None

    @classmethod
    def of_frame(cls, data: Any, name: str = "data") -> "Source":
        frame = as_pandas(data)
        if not isinstance(frame, pd.DataFrame):
            raise ValueError(
                f"{name} must be a DataFrame or a mapping of columns, not "
                f"{type(data).__name__}, since the formula finds its variables by name."
            )
        frame = frame.copy(deep=False)
        if frame.columns.inferred_type != "string":
            frame.columns = [str(column) for column in frame.columns]
        return cls(frame.index, frame)

    @property
    def used(self) -> pd.Index:
        return self.index if self.kept is None else self.index[self.kept]

    def keep(self, rows: Array) -> "Source":
        """Narrow the rows in use to some positions among them."""
        return replace(self, kept=rows if self.kept is None else self.kept[rows])

    def subset(self, subset: Any) -> "Source":
        """Narrow the rows by a mask or by labels, as `data.loc[subset]` would."""
        if isinstance(subset, str):
            raise ValueError(
                f"subset={subset!r} must be a mask or index labels. For a precision "
                "formula, write it after | or pass exog_precision_formula=."
            )
        try:
            rows = pd.Series(np.arange(len(self.index)), self.index).loc[
                as_pandas(subset)
            ]
        except (KeyError, IndexError, pd.errors.IndexingError) as error:
            raise ValueError(
                f"subset does not match the rows of data: {error}"
            ) from None
        return self.keep(np.atleast_1d(rows))

    def column(self, name: str) -> pd.Series:
        """A column of the frame, on the rows in use."""
        if self.frame is None:
            raise ValueError(f"There is no frame to find {name!r} in; pass the values.")
        if name not in self.frame.columns:
            raise ValueError(_no_such_column(name, self.frame))
        column = self.frame[name]
        if isinstance(column, pd.DataFrame):
            raise ValueError(
                f"The data have several columns named {name!r}; rename them."
            )
        return column if self.kept is None else column.iloc[self.kept]

    def align(self, value: Any, name: str, or_used: bool = False) -> Any:
        """A column's name, a Series or frame (by index) or an array, on the rows used.

        With `or_used`, an array may also have just those rows.
        """
        if isinstance(value, str):
            return self.column(value)
        value = as_pandas(value) if not _is_polars(value) else np.asarray(value)
        if self.labelled and isinstance(value, pd.Series | pd.DataFrame):
            if not value.index.equals(self.index):
                return self._by_label(value, name)
        elif not isinstance(value, pd.Series | pd.DataFrame | pd.Categorical):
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
        """`align` for one value a row."""
        if (
            isinstance(value, list | tuple)
            and self.frame is not None
            and len(value) < 4
            and all(str(v) in self.frame for v in value)
        ):
            if len(value) != 1:
                raise ValueError(
                    f"{name} takes one column, not {listing(value)}; combine them into "
                    "one."
                )
            value = value[0]
        value = self.align(value, name, or_used)
        if np.ndim(value) == 2 and np.shape(value)[1] == 1:
            value = value.iloc[:, 0] if isinstance(value, pd.DataFrame) else value[:, 0]
        if np.ndim(value) != 1:
            raise ValueError(
                f"{name} must have one value a row, not {np.shape(value)}."
            )
        label = getattr(value, "name", None)
        values = value.array if isinstance(value, pd.Series) else value
        return pd.Series(
            values, self.used, name=name if label is None else label, copy=False
        )


def _is_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars")


def _no_such_column(name: str, frame: pd.DataFrame) -> str:
    columns = list(frame.columns)
    if any(name in column and (";" in column or "\t" in column) for column in columns):
        advice = (
            f"They were read as {listing(map(show, columns), 2)}; "
            "read the file with sep=."
        )
    elif (frame.head(20).astype(str).map(lambda v: name in str(v)) == 1).any(axis=None):
        advice = (
            "That name stands in a row below the header; if the file starts with a "
            "title, read it with skiprows= or header=."
        )
    elif name in frame.index.names:
        advice = "It is the index; use data.reset_index()."
    else:
        advice = suggestion(name, columns)
        if any(
            column != column.strip() and column.strip() == name for column in columns
        ):
            advice += (
                " Remove stray spaces with data.columns = data.columns.str.strip()."
            )
    return f"The data have no column {name!r}. {advice}"


def tidy(column: pd.Series, had_missing: bool = False) -> pd.Series:
    """A complete column with a plain dtype: NumPy numbers, dates, or categories."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype) or dtype.kind in "mM":
        return column
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not had_missing:
        return column.astype(float) if dtype.kind == "f" and dtype != "f8" else column
    if not holds_numbers(column):
        codes, levels = pd.factorize(column, sort=dtype != "O")
        categories = pd.Index(levels.tolist(), name=_FROM_TEXT)
        text = pd.Series(pd.Categorical.from_codes(codes, categories), column.index)
        if dtype == "O":
            ordered = pd.factorize(categories, sort=True)[1].rename(_FROM_TEXT)
            text = text.cat.reorder_categories(ordered)
        return text
    if pd.api.types.infer_dtype(column) == "boolean":
        return column.astype(bool)
    values = to_floats(column, column.name)
    # pandas turns whole numbers into floats to make room for NaN; this undoes it.
    whole = (dtype.kind != "f" or had_missing) and np.all(abs(values) < 2**53)
    if whole and (values == np.rint(values)).all():
        values = values.astype(np.int64)
    return pd.Series(values, column.index, copy=False)


def is_text(column: pd.Series) -> bool:
    """Whether `tidy` made these categories from text, and not the user."""
    dtype = column.dtype
    return (
        isinstance(dtype, pd.CategoricalDtype) and dtype.categories.name == _FROM_TEXT
    )
