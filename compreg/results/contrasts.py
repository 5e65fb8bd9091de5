"""Contrasts of marginal means, adjusted for their number."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    check_option,
    check_probability,
    listing,
    show,
    suggestion,
    text,
)
from compreg._inference.contrasts import (
    against,
    contrasts_of_means,
    exponentiated,
    interactions,
    pairs,
)
from compreg._inference.multiplicity import (
    adjusted_table,
)
from compreg._numerics import Array
from compreg._report import Summary
from compreg.results.cells import CellEstimates, Cells, label_of
from compreg.results.tables import wald_texts

if TYPE_CHECKING:
    from compreg.results.means import Means

_METHODS = {
    "tukey": "Tukey's method",
    "dunnett": "Dunnett's method",
    "mvt": "the multivariate t",
    "bonferroni": "Bonferroni's method",
    "sidak": "Šidák's method",
    "holm": "Holm's method, with Bonferroni's intervals",
    "fdr": "Benjamini and Hochberg's method, with Bonferroni's intervals",
}


class Contrasts(CellEstimates):
    """Contrasts of means, whose tests and intervals hold for each block as a whole."""

    def __init__(
        self, means: "Means", cells: Cells, matrix: Array, adjust: str
    ) -> None:
        self._adjust, self._scale = adjust, means._scale
        self._block_size = len(matrix)
        self._tables: dict[float, Array] = {}
        estimates = means._values, means._root, means._gradients
        values, *errors = contrasts_of_means(matrix, estimates, self._scale == "ratio")
        notes = list(means._notes)
        if self._scale == "ratio":
            notes.append("Each estimate is a ratio of ratios, tested against 1.")
        if adjust != "none" and self._block_size > 1:
            size = "" if np.isnan(values).any() else f"{self._block_size} "
            notes.append(
                f"P-values and intervals allow for the {size}contrasts of each "
                f"block, by {_METHODS[adjust]}."
            )
        super().__init__(means.results, cells, [values, *errors], notes, means._on_link)
        # Ratios are contrasted in logs, and only the table has them as ratios again.
        table, names = self._table(0.05), self.params.index
        self.params, self.bse = (pd.Series(column, names) for column in table.T[:2])

    def _table(self, alpha: float) -> Array:
        check_probability("alpha", alpha)
        if alpha not in self._tables:
            given = self._values, self._root, self._law, self._block_size
            table = adjusted_table(*given, self._adjust, alpha)
            self._tables[alpha] = (
                exponentiated(table) if self._scale == "ratio" else table
            )
        return self._tables[alpha].copy()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``estimate``, ``se``, ``statistic``, ``pvalue`` and the two limits."""
        names = ["estimate", "se", "statistic", "pvalue", "ci_lower", "ci_upper"]
        return pd.DataFrame(self._table(alpha), self._cells.frame_index(), names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The contrasts as a printed table, with a block for each part and group."""
        texts = wald_texts(self._table(alpha), alpha, self.results.use_t, "estimate")
        facts = {"Scale": self._scale, "Adjustment": self._adjust}
        return self._block_summary("Contrasts", facts, texts)


def contrast(
    self: "Means",
    kind: Any = "pairwise",
    adjust: str | None = "tukey",
    *,
    control: Any = None,
) -> Contrasts:
    """Compare the means, within each part and each group of `by`.

    Parameters
    ----------
    kind : {"pairwise", "control", "interaction"} or array_like
        Each level less each later one; each less a control; or differences of
        differences, over the variables or, if there is only one, over it and `by`. Or
        weights on the levels: a row for each contrast, or a mapping from their names.
    adjust : {"tukey", "dunnett", "mvt", "bonferroni", "sidak", "holm", "fdr", "none"}
        The first three allow for the largest of the contrasts: by Tukey's range for
        pairs, and otherwise by the multivariate t, which for a control is Dunnett's.
    control : label, optional
        The control's level; by default, the first.

    Returns
    -------
    Contrasts
        See its ``summary`` and ``summary_frame``.

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> data = datasets.gasoline_yield()
    >>> fit = BetaModel.from_formula("gasoline ~ C(batch) + temp", data).fit()
    >>> means = fit.get_means("batch", at={"batch": [1, 2, 3]})
    >>> means.contrast("control").params.round(3).to_dict()
    {'2 - 1': -0.076, '3 - 1': -0.03}
    """
    cells, adjust = self._cells, str(adjust).lower()
    check_option("adjust", adjust, [*_METHODS, "none"])
    labels, scheme = cells.labels(), kind if isinstance(kind, str) else None
    if control is not None and scheme != "control":
        raise ValueError("control= goes with kind='control'.")
    if scheme is None:
        names, matrix = _read_contrasts(kind, labels)
    elif scheme == "control":
        label = labels[0] if control is None else label_of(control)
        if label not in labels:
            raise ValueError(
                f"The control {show(control)} is not a level. "
                f"{suggestion(label, labels)}"
            )
        names, matrix = against(labels, labels.index(label))
    elif scheme == "interaction":
        if len(cells.variables) == 1:
            cells = Cells(cells.series, {}, cells.by | cells.variables)
        if len(cells.variables) == 1:
            raise ValueError(
                "An interaction needs the means of two variables. Give get_means "
                "another."
            )
        levels = [list(map(text, v)) for v in cells.variables.values()]
        names, matrix = interactions(levels)
    else:
        check_option("kind", kind, ("pairwise", "control", "interaction"))
        names, matrix = pairs(labels)
    if self._scale == "ratio" and scheme:
        names = [name.replace(" - ", " / ") for name in names]
    if adjust in ("tukey", "dunnett") and (scheme, adjust) != ("pairwise", "tukey"):
        adjust = "dunnett" if scheme == "control" else "mvt"
    cells = cells._replace(variables={"contrast": names})
    return Contrasts(self, cells, matrix, adjust)


def _read_contrasts(kind: Any, labels: Sequence[str]) -> tuple[list[str], Array]:
    """The names of a user's contrasts, and their weights as contrasts × levels."""
    if isinstance(kind, Mapping | pd.Series) and not any(
        np.ndim(v) or isinstance(v, Mapping) for v in dict(kind).values()
    ):
        kind = {"c0": kind}
    if isinstance(kind, pd.DataFrame):
        kind = dict(kind.iterrows())
    elif not isinstance(kind, Mapping):
        kind = {f"c{i}": row for i, row in enumerate(np.atleast_2d(kind))}
    rows = [_read_weights(weights, labels) for weights in kind.values()]
    return list(map(str, kind)), np.array(rows)


def _read_weights(weights: Any, labels: Sequence[str]) -> Array:
    """One contrast's weights: by name if their labels are all levels, else in order."""
    given = pd.Series(weights, dtype=float).fillna(0)
    names = [label_of(level) for level in given.index]
    if isinstance(weights, Mapping | pd.Series) and set(names) <= set(labels):
        return given.set_axis(names).reindex(labels, fill_value=0).to_numpy()
    if isinstance(weights, Mapping) or list(given.index) != list(range(len(labels))):
        raise ValueError(
            f"A contrast needs a weight for each of the {len(labels)} means, in order "
            f"or by name: {listing(labels)}."
        )
    return given.to_numpy()
