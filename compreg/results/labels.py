"""The pandas containers in which results come."""

import html
import textwrap
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd


@lru_cache(maxsize=64)
def names_index(names: tuple[str, ...]) -> pd.Index:
    """An index of strings, which is as slow to build as a small Newton step."""
    return pd.Index(names)


class ArraySeries(pd.Series):
    """Parameters of a model from bare arrays, which can also be read by position."""

    def __getitem__(self, key: Any) -> Any:
        by_position = np.asarray(key).dtype.kind == "i"
        return self.iloc[key] if by_position else super().__getitem__(key)


class ArrayFrame(pd.DataFrame):
    """A table from a model of bare arrays, which also takes `table[:, 0]`."""

    def __getitem__(self, key: Any) -> Any:
        return (
            self.to_numpy()[key] if isinstance(key, tuple) else super().__getitem__(key)
        )


class NotedFrame(pd.DataFrame):
    """A frame that prints the sentences of ``attrs["notes"]`` below itself."""

    def __repr__(self) -> str:
        notes = (
            textwrap.fill(n, 78, subsequent_indent="  ")
            for n in self.attrs.get("notes", ())
        )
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
    return pd.MultiIndex(
        levels=[labels, parts],
        codes=[
            np.repeat(codes, len(parts)),
            np.tile(np.arange(len(parts)), len(index)),
        ],
        names=[index.name or "row", "part"],
        verify_integrity=False,
    )
