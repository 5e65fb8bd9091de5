"""Contrasts of marginal means, adjusted for their number."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests

from compreg._checks.messages import (
    check_option,
    check_probability,
    listing,
    show,
    suggestion,
    text,
)
from compreg._inference import means as weights
from compreg._inference.multiplicity import (
    Tail,
    adjusted,
    largest_tail,
    range_tail,
    single_level,
)
from compreg._numerics import Array
from compreg._report import Facts, Summary
from compreg.results.cells import Cells, label_of
from compreg.results.reported import Derived
from compreg.results.tables import coefficient_grids

if TYPE_CHECKING:
    from compreg.results.means import Means

_BY_STEPS = {
    "bonferroni": "bonferroni",
    "sidak": "sidak",
    "holm": "holm",
    "fdr": "fdr_bh",
}
_METHODS = {
    "tukey": "Tukey's method",
    "dunnett": "Dunnett's method",
    "mvt": "the multivariate t",
    "bonferroni": "Bonferroni's method",
    "sidak": "Šidák's method",
    "holm": "Holm's method, with Bonferroni's intervals",
    "fdr": "Benjamini and Hochberg's method, with Bonferroni's intervals",
}


class Contrasts(Derived):
    """Contrasts of means, whose tests and intervals hold for each block as a whole."""

    def __init__(
        self, means: "Means", cells: Cells, matrix: Array, adjust: str
    ) -> None:
        self._cells, self._adjust, self._scale = cells, adjust, means._scale
        self._size, self._n_means = matrix.shape
        own = (means._values[:, None], means._root, means._gradients)
        notes = list(means._own_notes)
        if self._scale == "ratio":
            own = np.log(own[0]), own[1] / own[0], own[2] / own[0]
            notes.append("Each estimate is a ratio of ratios, tested against 1.")
        values, root, gradients = (
            weights.combined(matrix, v.reshape(-1, self._n_means, v.shape[1])).reshape(
                -1, v.shape[1]
            )
            for v in own
        )
        if adjust != "none" and self._size > 1:
            size = "" if np.isnan(values).any() else f"{self._size} "
            notes.append(
                f"P-values and intervals allow for the {size}contrasts of each "
                f"block, by {_METHODS[adjust]}."
            )
        self._tables: dict[float, Array] = {}
        super().__init__(
            means.results, cells.names(), values[:, 0], root, gradients, notes
        )
        self.params, self.bse = (
            pd.Series(v, self.params.index) for v in self._table(0.05).T[:2]
        )

    def _tail(self, at: Array) -> Tail:
        if self._adjust != "tukey":
            return largest_tail(self._root[at].real)
        # So many pairs come from this many means.
        return range_tail(round(np.sqrt(2 * len(at) + 0.25) + 0.5))

    def _table(self, alpha: float) -> Array:
        check_probability("alpha", alpha)
        if alpha in self._tables:
            return self._tables[alpha].copy()
        table = super()._table(alpha)
        df = np.broadcast_to(self._law.df, len(table))
        levels = np.full(len(table), alpha)
        blocks = np.arange(len(table)).reshape(-1, self._size)
        for block in blocks if self._adjust != "none" else ():
            at = block[np.isfinite(table[block, 3])]
            if len(at) > 1 and self._adjust in _BY_STEPS:
                _, table[at, 3], by_sidak, by_bonferroni = multipletests(
                    table[at, 3], alpha, _BY_STEPS[self._adjust]
                )
                levels[at] = by_sidak if self._adjust == "sidak" else by_bonferroni
            elif len(at) > 1:
                table[at, 3] = adjusted(tail := self._tail(at), table[at, 3], df[at])
                levels[at] = single_level(tail, alpha, df[at])
        below, above = self._law.reach(levels)
        table[:, 4:] = table[:, :1] + np.column_stack([-below, above]) * table[:, 1:2]
        if self._scale == "ratio":
            table[:, [0, 4, 5]] = np.exp(table[:, [0, 4, 5]])
            table[:, 1] *= table[:, 0]
        self._tables[alpha] = table
        return table.copy()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``estimate``, ``se``, ``statistic``, ``pvalue`` and the two limits."""
        names = ["estimate", "se", "statistic", "pvalue", "ci_lower", "ci_upper"]
        return pd.DataFrame(self._table(alpha), self._cells.index(), names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The contrasts as a printed table, with a block for each part and group."""
        blocks = [(name, self._cells.labels()) for name in self._cells.blocks()]
        grids = coefficient_grids(
            blocks, self._table(alpha), alpha, self.results.use_t, "estimate"
        )
        left = [("Dep. Variable", self.model.endog_names), ("Scale", self._scale)]
        right = [
            ("Adjustment", self._adjust),
            ("Covariance Type", self.results.cov_type),
        ]
        return Summary(
            [
                Facts(f"{type(self.results.model).__name__} Contrasts", left, right),
                *grids,
            ],
            self._notes,
        )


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
    labels, named = cells.labels(), kind if isinstance(kind, str) else "matrix"
    if control is not None and named != "control":
        raise ValueError("control= goes with kind='control'.")
    if not isinstance(kind, str):
        names, matrix = _given(kind, labels)
    elif kind == "control":
        label = label_of(control)
        if control is not None and label not in labels:
            raise ValueError(
                f"The control {show(control)} is not a level. "
                f"{suggestion(label, labels)}"
            )
        names, matrix = weights.against(
            labels, 0 if control is None else labels.index(label)
        )
    elif kind == "interaction":
        if len(cells.variables) == 1:
            cells = Cells(cells.series, {}, cells.by | cells.variables)
        if len(cells.variables) == 1:
            raise ValueError(
                "An interaction needs the means of two variables. Give get_means "
                "another."
            )
        names, matrix = weights.interactions(
            [list(map(text, v)) for v in cells.variables.values()]
        )
    else:
        check_option("kind", kind, ("pairwise", "control", "interaction"))
        names, matrix = weights.pairs(labels)
    if self._scale == "ratio" and named != "matrix":
        names = [name.replace(" - ", " / ") for name in names]
    if adjust in ("tukey", "dunnett") and (named, adjust) != ("pairwise", "tukey"):
        adjust = "dunnett" if named == "control" else "mvt"
    return Contrasts(
        self, cells._replace(variables={"contrast": names}), matrix, adjust
    )


def _given(kind: Any, labels: Sequence[str]) -> tuple[list[str], Array]:
    """A user's weights, which are matched to the levels by name if they have any."""
    if isinstance(kind, Mapping | pd.Series) and not any(
        np.ndim(v) or isinstance(v, Mapping) for v in dict(kind).values()
    ):
        kind = {"c0": kind}
    if isinstance(kind, pd.DataFrame):
        kind = dict(kind.iterrows())
    elif not isinstance(kind, Mapping):
        kind = {f"c{i}": row for i, row in enumerate(np.atleast_2d(kind))}
    return list(map(str, kind)), np.array([_row(row, labels) for row in kind.values()])


def _row(weights: Any, labels: Sequence[str]) -> Array:
    """A Series that pandas merely numbered is in order, unless those are levels."""
    own = pd.Series(weights, dtype=float).fillna(0)
    given = [label_of(level) for level in own.index]
    if isinstance(weights, Mapping | pd.Series) and set(given) <= set(labels):
        return own.set_axis(given).reindex(labels, fill_value=0).to_numpy()
    if isinstance(weights, Mapping) or list(own.index) != list(range(len(labels))):
        raise ValueError(
            f"A contrast needs a weight for each of the {len(labels)} means, in order "
            f"or by name: {listing(labels)}."
        )
    return own.to_numpy()
