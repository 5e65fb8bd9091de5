"""How much the groups differ: as frames, and as the summary's tables."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from compreg._checks.messages import listing
from compreg._fit.layout import Component
from compreg._fit.record import Fit
from compreg._inference.components import spread_limits
from compreg._inference.explained import variance_shares
from compreg._numerics import Array
from compreg._report import Grid, number
from compreg.results.tables import limit_names

if TYPE_CHECKING:
    from compreg.results.results import ShareResults

_PERFECT = 1 - 1e-6


def variance_components(self: "ShareResults") -> pd.DataFrame:
    """A row for each grouping and term: its ``sd``, with a 95% interval.

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> shore = datasets.rocky_shore()
    >>> fit = BetaModel.from_formula("cover ~ days + (1 | pad)", shore).fit()
    >>> fit.variance_components["sd"].round(2).to_dict()
    {('pad', 'Intercept'): 0.52}
    """
    fit = self._fit
    rows = {
        (c.block.grouping, name): row
        for c in fit.layout.components
        for name, row in zip(c.spreads, spread_limits(fit, c, 0.05)[0], strict=False)
    }
    index = pd.MultiIndex.from_tuples(rows, names=["grouping", "term"])
    return pd.DataFrame(rows.values(), index, ["sd", "ci_lower", "ci_upper"])


def cov_re(self: "ShareResults") -> pd.DataFrame:
    """The covariance of a group's effects; with several groupings, a block for each."""
    fit, groupings = self._fit, list(self._fit.regression.spec.groupings)
    own = sorted(fit.layout.components, key=lambda c: groupings.index(c.block.grouping))
    root = block_diag(*(c.block.named_root(fit.theta[c.at]) for c in own))
    names = pd.Index([(c.block.grouping, name) for c in own for name in c.effects])
    names = names if len(groupings) > 1 else names.droplevel()
    return pd.DataFrame(root @ root.T, names, names)


def icc(self: "ShareResults") -> float:
    """The groups' share of the variance that the fixed terms leave in the mean.

    It is on the link's scale, as for ``pseudo_rsquared("conditional")``.

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> shore = datasets.rocky_shore()
    >>> round(BetaModel.from_formula("cover ~ days + (1 | pad)", shore).fit().icc, 2)
    0.17
    """
    shares = variance_shares(self._fit)
    assert shares is not None
    return float(shares[1] / shares[1:].sum())


def spread_tables(fit: Fit, alpha: float) -> tuple[list[Grid], list[str]]:
    """A table for each random term, and a note on each that is on the boundary."""
    tables, notes, spec = [], [], fit.regression.spec
    for component, term in zip(fit.layout.components, spec.random, strict=True):
        values, on_boundary = spread_limits(fit, component, alpha)
        labels = [f"sd[{v}]" for v in component.spreads]
        labels += [f"corr[{v}]" for v in component.pairs]
        labels = ["sd"] if labels == ["sd[Intercept]"] else labels
        kind = "intercepts" if spec.designs[term.key].is_constant else "effects"
        title = f"{term.section} {kind} by {term.grouping}".removeprefix("mean ")
        (sd, *_), pairs = (v.T for v in np.split(values, [len(component.spreads)]))
        # At a correlation of ±1, the interval on its atanh shrinks to that point.
        pairs[1:, on_boundary & (abs(pairs[0]) > _PERFECT)] = [[-1], [1]]
        # What does not vary has no correlation.
        shown = np.append(sd >= 0, np.outer(sd, sd)[np.tril_indices(len(sd), -1)] > 0)
        each = zip(labels, values, shown, strict=False)
        rows = [[label, *map(number, row)] for label, row, keep in each if keep]
        tables.append(Grid([[title, "estimate", *limit_names(alpha)], *rows]))
        if on_boundary or not sd.all():
            notes.append(
                f"For the {title}, {_boundary(component, values[:, 0])}. That is a "
                "valid estimate, on the boundary; its interval is only a rough guide."
            )
    return tables, notes


def _boundary(component: Component, values: Array) -> str:
    sd, correlations = np.split(values, [len(component.spreads)])
    if not sd.any():
        return "the variance is 0: the groups differ no more than chance makes them"
    if not sd.all():
        return f"the variance of {listing(np.array(component.spreads)[sd == 0])} is 0"
    for pair, value in zip(component.pairs, correlations, strict=True):
        if abs(value) > _PERFECT:
            return f"corr[{pair}] is {value:+.0f}: one is a multiple of the other"
    return "the covariance is singular: some combination of them has a variance of 0"
