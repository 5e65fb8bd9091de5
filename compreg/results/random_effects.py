"""The random effects of a fit: each group's, their spread, and the test for them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from compreg._checks.messages import NotAvailableError, check_probability, listing
from compreg._fit import record
from compreg._fit.layout import Component
from compreg._fit.record import Fit
from compreg._inference.components import PERFECT, effect_intervals, sd_limits
from compreg._inference.explained import variance_shares
from compreg._inference.nested import Test, pooled_test
from compreg._numerics import Array
from compreg._report import Grid, number
from compreg.results.tables import limit_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compreg.results.results import ShareResults


def _blocks_of(fit: Fit, grouping: str) -> list[int]:
    """The positions of a grouping's terms among all the random terms."""
    blocks = enumerate(fit.regression.random)
    return [b for b, block in blocks if block.grouping == grouping]


def _effects(fit: Fit, grouping: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each group: its effects, and their standard errors."""
    spec = fit.regression.spec
    if grouping is None and len(spec.groupings) > 1:
        raise NotAvailableError(
            f"The model has several groupings ({listing(spec.groupings)}). Use "
            "get_random_effects(grouping)."
        )
    grouping = grouping or spec.random[0].grouping
    index, effects = spec.grouping(grouping).index, record.random_effects(fit)
    assert effects
    blocks = _blocks_of(fit, grouping)
    names = [name for b in blocks for name in fit.layout.components[b].effects]
    values = np.hstack([effects.values[b] for b in blocks])
    variances = np.hstack([effects.variances(b, fit.cov) for b in blocks])
    se = np.sqrt(pd.DataFrame(variances, index, names))
    return pd.DataFrame(values, index, names), se


def random_effects(self: "ShareResults") -> pd.DataFrame:
    """Each group's most likely effects, with a column for each."""
    return _effects(self._fit, None)[0]


def random_effects_se(self: "ShareResults") -> pd.DataFrame:
    """The random effects' standard errors, allowing for the parameters' error."""
    return _effects(self._fit, None)[1]


def get_random_effects(
    self: "ShareResults", grouping: str | None = None
) -> pd.DataFrame:
    """Each group's most likely effects, and their standard errors.

    Parameters
    ----------
    grouping : str, optional
        Such as "site", or "site:plot" for the plots of ``(1 | site/plot)``. By default
        all, one below another.

    Returns
    -------
    DataFrame
        A row for each group; a column for each effect, then one for each ``... se``.

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> shore = datasets.rocky_shore()
    >>> fit = BetaModel.from_formula("cover ~ days + (1 | pad)", shore).fit()
    >>> list(fit.get_random_effects("pad"))
    ['Intercept', 'Intercept se']
    """
    names = self._fit.regression.spec.groupings
    if grouping is not None or len(names) == 1:
        values, se = _effects(self._fit, grouping)
        return pd.concat([values, se.add_suffix(" se")], axis=1)
    each = {name: get_random_effects(self, name) for name in names}
    flat = {name: v.set_axis(v.index.to_flat_index()) for name, v in each.items()}
    return pd.concat(flat, names=["grouping", "group"])


def test_random_effects(self: "ShareResults") -> Test:
    """Test against the pooled model, allowing for the boundary at variance 0.

    Returns
    -------
    statistic, pvalue, df
        The likelihood ratio, referred to a mixture of chi-squared laws.
    """
    return pooled_test(self._fit)


def plot_random_effects(
    self: "ShareResults",
    alpha: float = 0.05,
    ax: Any = None,
    grouping: str | None = None,
) -> "Figure":
    """A caterpillar plot: the groups' effects in order, with intervals.

    Parameters
    ----------
    alpha : float
        The intervals have level 1 - `alpha`.
    ax : Axes or sequence of Axes, optional
        Where to draw, one for each effect.
    grouping : str, optional
        Which grouping, if there are several; by default the first.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> shore = datasets.rocky_shore()
    >>> fit = BetaModel.from_formula("cover ~ days + (1 | pad)", shore).fit()
    >>> fit.plot_random_effects().axes[0].get_ylabel()
    'pad'
    """
    from compreg.plots.estimates import caterpillar_plot

    check_probability("alpha", alpha)
    fit, spec = self._fit, self._fit.regression.spec
    grouping = grouping or spec.random[0].grouping
    values, blocks = _effects(fit, grouping)[0], _blocks_of(fit, grouping)
    shown, widths = zip(*(effect_intervals(fit, b, alpha) for b in blocks), strict=True)
    values[:] = np.hstack(shown)
    titles, colors = [], []
    for b in blocks:
        design = spec.designs[spec.random[b].key]
        for p in fit.layout.of_equation(fit.regression.random[b].equation):
            name = p.heading if p.label else str(fit.family.parts[0])
            for column in design.columns:
                titles.append(name if design.is_constant else f"{name}: {column}")
                colors.append(p.part)
    if isinstance(values.index, pd.MultiIndex):
        labels = [":".join(map(str, level)) for level in values.index]
        values.index = pd.Index(labels, name=grouping)
    return caterpillar_plot(values, np.dstack(widths), titles, colors, ax)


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
        for name, row in zip(c.sds, sd_limits(fit, c, 0.05)[0], strict=False)
    }
    index = pd.MultiIndex.from_tuples(rows, names=["grouping", "term"])
    return pd.DataFrame(rows.values(), index, ["sd", "ci_lower", "ci_upper"])


def cov_re(self: "ShareResults") -> pd.DataFrame:
    """The covariance of a group's effects; with several groupings, a block for each."""
    fit, groupings = self._fit, self._fit.regression.spec.groupings
    terms = [fit.layout.components[b] for g in groupings for b in _blocks_of(fit, g)]
    root = block_diag(*(c.block.named_root(fit.theta[c.at]) for c in terms))
    names = pd.Index([(c.block.grouping, name) for c in terms for name in c.effects])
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


def sd_tables(fit: Fit, alpha: float) -> tuple[list[Grid], list[str]]:
    """A table for each random term, and a note on each that is on the boundary."""
    tables, notes, spec = [], [], fit.regression.spec
    for component, term in zip(fit.layout.components, spec.random, strict=True):
        values, on_boundary = sd_limits(fit, component, alpha)
        labels = [f"sd[{v}]" for v in component.sds]
        labels += [f"corr[{v}]" for v in component.pairs]
        labels = ["sd"] if labels == ["sd[Intercept]"] else labels
        kind = "intercepts" if spec.designs[term.key].is_constant else "effects"
        title = f"{term.section} {kind} by {term.grouping}".removeprefix("mean ")
        n_sds = len(component.sds)
        sd, pairs = values[:n_sds, 0], values[n_sds:]
        # What does not vary has no correlation.
        shown = np.append(sd >= 0, np.outer(sd, sd)[np.tril_indices(len(sd), -1)] > 0)
        each = zip(labels, values, shown, strict=False)
        rows = [[label, *map(number, row)] for label, row, keep in each if keep]
        tables.append(Grid([[title, "estimate", *limit_names(alpha)], *rows]))
        if on_boundary or not sd.all():
            notes.append(
                f"For the {title}, {_boundary(component, sd, pairs[:, 0])}. That is "
                "a valid estimate, on the boundary; its interval is only a rough guide."
            )
    return tables, notes


def _boundary(component: Component, sd: Array, correlations: Array) -> str:
    """Say in what way a random term's covariance is singular."""
    if not sd.any():
        return "the variance is 0: the groups differ no more than chance makes them"
    if not sd.all():
        return f"the variance of {listing(np.array(component.sds)[sd == 0])} is 0"
    for pair, value in zip(component.pairs, correlations, strict=True):
        if abs(value) > PERFECT:
            return f"corr[{pair}] is {value:+.0f}: one is a multiple of the other"
    return "the covariance is singular: some combination of them has a variance of 0"
