"""The random effects of a fit, and the test for them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import NotAvailableError, check_probability, listing
from compreg._fit import record
from compreg._fit.record import Fit
from compreg._inference.components import spread_limits
from compreg._inference.nested import Test, pooled_test
from compreg._inference.reference import law_of
from compreg._numerics import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compreg.results.results import ShareResults


def _blocks_of(fit: Fit, grouping: str) -> list[int]:
    return [
        b for b, own in enumerate(fit.regression.random) if own.grouping == grouping
    ]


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

    fit, titles, colors, varies = self._fit, [], [], list[bool]()
    check_probability("alpha", alpha)
    grouping = grouping or fit.regression.spec.random[0].grouping
    values, se = _effects(fit, grouping)
    effects, reach = record.random_effects(fit), []
    assert effects
    for b in _blocks_of(fit, grouping):
        own, shape = fit.layout.components[b], effects.values[b].shape
        slopes = effects.slopes[b].reshape(-1, len(fit.theta))
        law = law_of(fit, slopes, effects.variances(b, 0 * fit.cov).ravel())
        reach.append([np.resize(side, shape) for side in law.reach(alpha)])
        sd = spread_limits(fit, own, alpha)[0][: len(own.spreads), 0]
        varies.extend(np.resize(sd > 0, own.block.q))
        design = fit.regression.spec.designs[fit.regression.spec.random[b].key]
        for p in fit.layout.of_equation(fit.regression.random[b].equation):
            name = p.heading if p.label else str(fit.family.parts[0])
            titles += [
                name if design.is_constant else f"{name}: {c}" for c in design.columns
            ]
            colors += [p.part] * len(design.columns)
    if isinstance(values.index, pd.MultiIndex):
        labels = [":".join(map(str, level)) for level in values.index]
        values.index = pd.Index(labels, name=grouping)
    widths = np.where(varies, np.concatenate(reach, axis=2) * se.to_numpy(), 0)
    return caterpillar_plot(values * varies, widths, titles, colors, ax)
