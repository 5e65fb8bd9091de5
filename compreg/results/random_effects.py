"""The random effects of a fit, and their spread."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from compreg._checks.messages import NotAvailableError, listing, show, suggestion
from compreg._fit import record
from compreg._fit.record import Fit
from compreg._inference.nested import Test, pooled_test
from compreg._inference.reference import law_of
from compreg._numerics import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compreg.results.results import ShareResults


def _blocks_of(fit: Fit, grouping: str | None) -> list[int]:
    """The random terms of a grouping, which need not be named if it is the only one."""
    names = list(fit.regression.spec.groupings)
    if grouping is None and len(names) > 1:
        raise NotAvailableError(
            f"The model has several groupings ({listing(names)}). Use "
            "get_random_effects(grouping) or variance_components."
        )
    if grouping is not None and grouping not in names:
        raise ValueError(
            f"There is no grouping {show(grouping)}. {suggestion(grouping, names)}"
        )
    blocks = enumerate(fit.regression.random)
    return [b for b, block in blocks if grouping in (None, block.grouping)]


def _effects(fit: Fit, grouping: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each group: its effects, and their standard errors."""
    blocks, effects = _blocks_of(fit, grouping), record.random_effects(fit)
    assert effects
    own = fit.regression.spec.groupings[fit.regression.random[blocks[0]].grouping]
    index = pd.Index(own.levels).set_names(list(own.variables))
    names = [name for b in blocks for name in fit.layout.components[b].effects]

    def table(each: list[Array]) -> pd.DataFrame:
        return pd.DataFrame(np.hstack(each), index, names)

    variances = [effects.variances(b, fit.cov) for b in blocks]
    return table([effects.values[b] for b in blocks]), np.sqrt(table(variances))


def random_effects(self: "ShareResults") -> pd.DataFrame:
    """Each group's most likely effects, with a column for each."""
    return _effects(self._fit, None)[0]


def random_effects_se(self: "ShareResults") -> pd.DataFrame:
    """Their standard errors, which allow for the error in the parameters."""
    return _effects(self._fit, None)[1]


def cov_re(self: "ShareResults") -> pd.DataFrame:
    """The covariance of a group's effects."""
    fit = self._fit
    own = [fit.layout.components[b] for b in _blocks_of(fit, None)]
    root = block_diag(*(c.block.named_root(fit.theta[c.at]) for c in own))
    names = [name for component in own for name in component.effects]
    return pd.DataFrame(root @ root.T, names, names)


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
    """
    from compreg.plots.estimates import caterpillar_plot

    fit, titles, colors = self._fit, [], []
    grouping = grouping or next(iter(fit.regression.spec.groupings))
    values, se = _effects(fit, grouping)
    for b in _blocks_of(fit, grouping):
        design = fit.regression.spec.designs[fit.regression.spec.random[b].key]
        for p in fit.layout.of_equation(fit.regression.random[b].equation):
            name = p.heading if p.label else str(fit.family.parts[0])
            titles += [
                name if design.is_constant else f"{name}: {c}" for c in design.columns
            ]
            colors += [p.part] * len(design.columns)
    reach = law_of(fit, np.zeros((1, len(fit.theta)))).reach(alpha)[1] * se
    return caterpillar_plot(values, reach, titles, colors, ax)
