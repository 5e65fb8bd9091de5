"""The pandas containers in which results come."""

import html
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from compreg._fit.record import Fit
from compreg._numerics import Array


@lru_cache(maxsize=64)
def _names_index(names: tuple[str, ...]) -> pd.Index:
    """Cache an index of names, since building one takes as long as a Newton step."""
    return pd.Index(names)


def by_param(fit: Fit, values: Array, by_position: bool = False) -> pd.Series:
    """Label a value for each parameter; if `by_position`, [] takes positions too."""
    by_position = by_position or not fit.regression.spec.labelled
    kind = ArraySeries if by_position else pd.Series
    return kind(values.copy(), _names_index(tuple(fit.layout.names)).view(), copy=False)


def param_table(fit: Fit, values: Array, square: bool = True) -> pd.DataFrame:
    """Label a row for each parameter, and if `square` a column too."""
    kind = pd.DataFrame if fit.regression.spec.labelled else ArrayFrame
    names = _names_index(tuple(fit.layout.names))
    return kind(values, names.view(), names.view() if square else None)


class ArraySeries(pd.Series):
    """Values from a model of bare arrays, where a number in [] is a position."""

    def __getitem__(self, key: Any) -> Any:
        by_position = np.asarray(key).dtype.kind == "i"
        return self.iloc[key] if by_position else super().__getitem__(key)


class ArrayFrame(pd.DataFrame):
    """A table from a model of bare arrays, which [] and loops read as an array."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) or np.asarray(key).dtype.kind == "i":
            return self.to_numpy()[key]
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_numpy())

    @property
    def T(self) -> "ArrayFrame":
        """The transpose, of the same kind."""
        return ArrayFrame(self.transpose())

    @property
    def loc(self) -> Any:
        """Select by label on a plain frame, since pandas would use this one's []."""
        return pd.DataFrame(self).loc

    def items(self) -> Any:
        """Each column with its label."""
        return pd.DataFrame(self).items()


class NotedFrame(pd.DataFrame):
    """A frame that prints the sentences of ``attrs["notes"]`` below itself."""

    def __repr__(self) -> str:
        notes = self.attrs.get("notes", ())
        notes = [textwrap.fill(note, 78, subsequent_indent="  ") for note in notes]
        with pd.option_context("display.max_columns", 20):
            return "\n".join([super().__repr__(), *notes])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        notes = "<br/>".join(map(html.escape, self.attrs.get("notes", ())))
        return table and f'{table}<p class="tex2jax_ignore mathjax_ignore">{notes}</p>'


def noted(frame: pd.DataFrame, notes: Sequence[str]) -> pd.DataFrame:
    """The frame, printed with notes."""
    out = NotedFrame(frame)
    out.attrs["notes"] = list(notes)
    return out


def with_parts(index: pd.Index, parts: list[Any]) -> pd.MultiIndex:
    """An index of (row, part), for every part of every row."""
    codes, labels = np.arange(len(index)), index.to_flat_index()
    if not index.is_unique:
        codes, labels = pd.factorize(labels)
    n, d = len(index), len(parts)
    return pd.MultiIndex(
        levels=[labels, parts],
        codes=[np.repeat(codes, d), np.tile(np.arange(d), n)],
        names=[index.name or "row", "part"],
        verify_integrity=False,
    )
