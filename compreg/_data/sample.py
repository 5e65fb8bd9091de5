"""What a model knows of its data: a specification that lasts, and the checked rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from compreg._checks.messages import show, suggestion
from compreg._checks.parts import find_part
from compreg._data.design import Design
from compreg._data.source import Source
from compreg._numerics import Array
from compreg._numerics.logratios import close


@dataclass(frozen=True)
class Grouping:
    """The `levels` of some `variables` taken together; tuples, if there are several.

    A variable is None if its values were given apart from any column.
    """

    variables: tuple[Any, ...]
    levels: list[Any]

    @property
    def index(self) -> pd.Index:
        return pd.Index(self.levels).set_names(list(self.variables))


@dataclass(frozen=True)
class RandomTerm:
    """Coefficients of a section that vary by a grouping, as in ``(1 + x | site)``."""

    section: str
    grouping: str
    text: str
    correlated: bool = True

    @property
    def key(self) -> str:
        """The name of its design."""
        return f"{self.section} {self.text}"


@dataclass(frozen=True)
class Specification:
    """Everything about the data that stays when the rows are removed.

    `parts` has one name for a single share y, which `parts_with_zeros` counts as the
    pair (y, 1 - y). `designs` are by section, and by the key of each `random` term.
    `extras` has an entry for the offset and weights in use: the column's name, if they
    were given by name.
    """

    parts: list[Any]
    designs: dict[str, Design]
    formula: str | None
    labelled: bool
    extras: dict[str, str | None]
    groupings: dict[str, Grouping]
    random: tuple[RandomTerm, ...]
    n_rows: int
    nobs: float
    n_missing: int
    n_weightless: int
    sum_range: tuple[float, float]
    parts_with_zeros: list[int]

    @property
    def one_share(self) -> bool:
        return len(self.parts) == 1

    @property
    def n_parts(self) -> int:
        return max(2, len(self.parts))

    def grouping(self, name: str) -> Grouping:
        if name not in self.groupings:
            raise ValueError(
                f"No random term has the grouping {show(name)}. "
                + (suggestion(name, self.groupings) if self.random else "Leave it out.")
            )
        return self.groupings[name]

    def reference(self, chosen: Any) -> int:
        """The position of the part that the others are set against."""
        if not self.one_share:
            return find_part(chosen, self.parts)
        if chosen is not None:
            raise ValueError(
                "reference= is for parts; one share y is set against 1 - y."
            )
        return 1


@dataclass(frozen=True)
class Sample:
    """The complete rows, as given.

    `response` is columns × rows, and not closed. `groups` has each grouping's codes.
    """

    source: Source
    index: pd.Index
    response: Array
    matrices: dict[str, Array]
    columns: Mapping[str, pd.Series] = field(default_factory=dict)
    offset: Array | None = None
    freq_weights: Array | None = None
    prob_weights: Array | None = None
    groups: Mapping[str, Array] = field(default_factory=dict)

    @property
    def weights(self) -> Array | None:
        if self.freq_weights is None or self.prob_weights is None:
            return self.prob_weights if self.freq_weights is None else self.freq_weights
        return self.freq_weights * self.prob_weights

    def shares(self, rows: slice = slice(None)) -> Array:
        """The closed response, as parts × rows."""
        return close(self.response[:, rows])

    def variables(self, designs: Mapping[str, Design]) -> dict[str, pd.Series]:
        """Every variable: `columns` leaves out those that a design holds."""
        found = dict(self.columns)
        for section, design in designs.items():
            found |= plain_variables(design, self.matrices[section], self.index)
        return found


def plain_variables(
    design: Design, matrix: Array, index: pd.Index
) -> dict[str, pd.Series]:
    return {
        name: pd.Series(matrix[:, column], index, copy=False)
        for name, column in design.plain_columns.items()
    }
