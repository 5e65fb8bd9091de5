"""The rows being predicted, and the labels that their values get."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compreg._data.new_rows import NewRows
from compreg._data.sample import Specification
from compreg._inference.fitted import Fitted
from compreg._numerics import Array


@dataclass(frozen=True)
class Rows:
    """The complete rows are split into `pieces`, each fitted in its own way."""

    spec: Specification
    index: pd.Index
    pieces: list[tuple[Any, Fitted]]
    read: NewRows | None = None

    @property
    def complete(self) -> Array | None:
        """The positions of the complete rows, unless all are."""
        return self.read.source.kept if self.read else None

    def positions(self, piece: Any) -> Any:
        """Where a piece's rows stand among all the rows."""
        return piece if self.complete is None else self.complete[piece]

    def values(
        self, function: Callable[[Fitted], Array], width: int | None = None
    ) -> Array:
        """Join a function's values, rows last, with NaN in the incomplete rows."""
        return self.gather([function(fitted) for _, fitted in self.pieces], width)

    def gather(self, found: list[Array], width: int | None = None) -> Array:
        """Join the pieces' values; `width` serves if there are no complete rows."""
        if len(found) == 1 and self.complete is None:
            return found[0]
        shape = found[0].shape[:-1] if found else (width or len(self.spec.parts),)
        out = np.full((*shape, len(self.index)), np.nan)
        for (piece, _), values in zip(self.pieces, found, strict=True):
            out[..., self.positions(piece)] = values
        return out

    def labelled(
        self, values: Array, columns: list[Any] | None = None, as_series: bool = False
    ) -> pd.Series | pd.DataFrame:
        """A Series for one share, or a frame with a column a part."""
        columns = columns or self.spec.parts
        values = values if values.flags.writeable else values.copy()
        if as_series or self.spec.one_share:
            return pd.Series(values[0], self.index, name=columns[0], copy=False)
        return pd.DataFrame(values.T, self.index, columns, copy=False)
