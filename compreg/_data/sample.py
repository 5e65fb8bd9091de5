"""What a model knows of its data: a specification that lasts, and the checked rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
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

    A variable is None if its values were given apart from any column. The last
    `n_left_out` levels have no rows in the fit.
    """

    variables: tuple[Any, ...]
    levels: list[Any]
    n_left_out: int = 0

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
    were given by name. `absorbed` names the groupings that have fixed effects. For
    counts, the `total_columns` add up to a row's total. `left_out` counts rows that
    could not be used, by the reason.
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
    absorbed: tuple[str, ...] = ()
    total_columns: tuple[Any, ...] = ()
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def n_dropped(self) -> int:
        return self.n_missing + self.n_weightless + sum(self.left_out.values())

    @property
    def has_smooths(self) -> bool:
        return any(design.smooths for design in self.designs.values())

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

    def keys_for(self, sections: list[str]) -> list[str]:
        """Some sections, and then the keys of their random terms' designs."""
        return sections + [term.key for term in self.random if term.section in sections]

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
            found |= design.plain_variables(self.matrices[section], self.index)
        return found


def variables_to_keep(
    variables: Mapping[str, pd.Series], designs: Mapping[str, Design]
) -> dict[str, pd.Series]:
    """The variables that the designs use, but do not hold as a column."""
    held = {name for design in designs.values() for name in design.plain_columns}
    used = {name for design in designs.values() for name in design.variables}
    return {name: v for name, v in variables.items() if name in used - held}


def without_columns(
    spec: Specification, sample: Sample, section: str, columns: list[int]
) -> tuple[Specification, Sample]:
    """Leave some columns out of a section's design."""
    matrix, absorbs = sample.matrices[section], spec.absorbed and section == "mean"
    # A column that the absorbed factors span need not repeat any other column.
    are_aliases = not absorbs or not matrix[:, columns].any()
    design = spec.designs[section].without(columns, matrix if are_aliases else None)
    if not design.columns:
        raise ValueError(
            f"The {section} has no terms left beside those absorbed or redundant. Add "
            "one, or write a factor as C(id)."
        )
    designs = spec.designs | {section: design}
    matrix = matrix[:, 1:] if columns == [0] else np.delete(matrix.T, columns, axis=0).T
    variables = variables_to_keep(sample.variables(spec.designs), designs)
    matrices = sample.matrices | {section: matrix}
    sample = replace(sample, matrices=matrices, columns=variables)
    return replace(spec, designs=designs), sample
