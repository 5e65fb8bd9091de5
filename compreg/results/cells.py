"""The labels of marginal means and of their contrasts."""

from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from compreg._checks.messages import text


def label_of(level: Any) -> str:
    """A level, or a tuple of one from each variable, as a label."""
    return ", ".join(map(text, level if isinstance(level, tuple) else [level]))


def _settings(values: dict[str, list[Any]]) -> list[str]:
    """For each combination, as in "dose = low, soil = dry"."""
    each = (
        [
            text(v) if name in ("contrast", "variable") else f"{name} = {text(v)}"
            for v in own
        ]
        for name, own in values.items()
    )
    return [", ".join(cell) for cell in product(*each)]


class Cells(NamedTuple):
    """Estimates run by `series`, such as parts; then by group; then by level."""

    series: list[Any]
    by: dict[str, list[Any]]
    variables: dict[str, list[Any]]

    def labels(self) -> list[str]:
        """The levels within one block."""
        return [label_of(cell) for cell in product(*self.variables.values())]

    def blocks(self) -> list[str]:
        """A heading for each series and group."""
        series = self.series if len(self.series) > 1 else [""]
        return [
            f"{one}: {group}".strip(": ") if group else str(one)
            for one in series
            for group in _settings(self.by)
        ]

    def names(self) -> list[str]:
        """A name for each estimate."""
        own = _settings(self.by | self.variables)
        return (
            [f"{one}:{name}" for one in self.series for name in own]
            if len(self.series) > 1
            else own
        )

    def index(self) -> pd.Index:  # type: ignore[override]
        """The same, with a level for each thing that varies."""
        levels = (
            ({"part": self.series} if len(self.series) > 1 else {})
            | self.by
            | self.variables
        )
        index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
        return index if index.nlevels > 1 else index.get_level_values(0)
