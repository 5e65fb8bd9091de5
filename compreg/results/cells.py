"""Estimates by part, group and level: what margins, means and contrasts share."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from compreg._checks.messages import text
from compreg._inference.reference import coefficient_law
from compreg._numerics import Array
from compreg._report import Facts, Summary
from compreg.results.reported import Derived
from compreg.results.tables import in_blocks

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def label_of(level: Any) -> str:
    """Write a level, or a tuple of one level from each variable, as a label."""
    return ", ".join(map(text, level if isinstance(level, tuple) else [level]))


def _settings(levels: dict[str, list[Any]]) -> list[str]:
    """Name each combination of the variables' levels, as "dose = low, soil = dry"."""

    def setting(name: str, level: Any) -> str:
        is_label = name in ("contrast", "variable")
        return text(level) if is_label else f"{name} = {text(level)}"

    return [", ".join(map(setting, levels, cell)) for cell in product(*levels.values())]


class Cells(NamedTuple):
    """The order of some estimates: by `series`, then by group, then by level.

    The `series` are parts, linear predictors or one ratio. `by` has the levels of the
    variables that make the groups, and `variables` those that vary within a group.
    """

    series: list[Any]
    by: dict[str, list[Any]]
    variables: dict[str, list[Any]]

    def labels(self) -> list[str]:
        """A label for each row of one block."""
        return [label_of(cell) for cell in product(*self.variables.values())]

    def blocks(self) -> list[str]:
        """A heading for each block, which is one series in one group."""
        series = self.series if len(self.series) > 1 else [""]
        return [
            f"{one}: {group}".strip(": ") if group else str(one)
            for one in series
            for group in _settings(self.by)
        ]

    def names(self) -> list[str]:
        """A name for each estimate."""
        names = _settings(self.by | self.variables)
        if len(self.series) == 1:
            return names
        return [f"{one}:{name}" for one in self.series for name in names]

    def frame_index(self) -> pd.Index:
        """An index of the estimates, with a level for the part and each variable."""
        parts = {"part": self.series} if len(self.series) > 1 else {}
        levels = parts | self.by | self.variables
        index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
        return index if index.nlevels > 1 else index.get_level_values(0)


class CellEstimates(Derived):
    """An estimate for each of some `cells`, which prints a block at a time.

    `estimates` are the values, root and gradients of `Derived`. Those that come from
    the link's scale, `on_link`, share any bias of the coefficients.
    """

    def __init__(
        self,
        results: "ShareResults",
        cells: Cells,
        estimates: Sequence[Array],
        notes: Sequence[str],
        on_link: bool = False,
    ) -> None:
        self._cells, self._on_link = cells, on_link
        values, root, gradients = estimates
        law = coefficient_law(results._fit, gradients) if on_link else None
        super().__init__(results, cells.names(), values, root, gradients, notes, law)

    def _block_summary(
        self, title: str, facts: dict[str, str], texts: list[list[str]]
    ) -> Summary:
        """Print two `facts`, one on either side, and then the `texts` in blocks."""
        left, right = facts.items()
        top = Facts(
            f"{type(self.results.model).__name__} {title}",
            [("Dep. Variable", self.model.endog_names), left],
            [right, ("Covariance Type", self.results.cov_type)],
        )
        blocks = product(self._cells.blocks(), [self._cells.labels()])
        return self._summary([top, *in_blocks(texts, blocks)])
