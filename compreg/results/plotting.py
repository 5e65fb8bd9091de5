"""The results' plots: the numbers are gathered here, and drawn in `compreg.plots`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from compreg._checks.messages import (
    NotAvailableError,
    check_count,
    check_option,
    check_probability,
)
from compreg._checks.parts import find_part
from compreg._inference.curves import Curves
from compreg._inference.odds import column_steps, log_odds_ratios, reference_part
from compreg._inference.residual_checks import qq_points
from compreg._inference.residuals import (
    fitted_shares,
    pearson_residuals,
    pseudo_residuals,
)
from compreg._numerics import Seed
from compreg.results.rows import checked_which

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compreg.results.results import ShareResults


def plot_qq(
    self: "ShareResults",
    ax: Any = None,
    *,
    envelope: bool = True,
    alpha: float = 0.05,
    nrep: int = 99,
    rng: Seed = 0,
) -> "Figure":
    """A normal QQ plot of the pseudo-residuals, for each part.

    Parameters
    ----------
    ax : Axes or sequence of Axes, optional
        Where to draw: one for each part, or one for all.
    envelope : bool
        Whether to shade where each point would lie if the model were right. That
        comes from refits of simulated data; past 2,000 rows, where refitting
        hardly matters, from the exact law of normal order statistics.
    alpha : float
        The envelope has level 1 - `alpha` at each point.
    nrep : int
        The number of data sets to simulate.
    rng : int or Generator, optional
        The source of randomness.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> len(fit.plot_qq().axes)
    3
    """
    from compreg.plots.diagnostics import qq_plot

    check_probability("alpha", alpha)
    check_count("nrep", nrep, least=19)
    return qq_plot(
        self._fit.family.parts, *qq_points(self._fit, envelope, alpha, nrep, rng), ax
    )


def plot_diagnostics(
    self: "ShareResults", ax: Any = None, *, envelope: bool = True, rng: Seed = 0
) -> "Figure":
    """For each part: the QQ plot, and residuals and observed against fitted.

    A fractional model has no QQ plot, and shows Pearson residuals.

    Parameters
    ----------
    ax : array of Axes, optional
        Where to draw, three to a part.
    envelope, rng
        As for `plot_qq`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> len(fit.plot_diagnostics().axes)
    9
    """
    from compreg.plots.diagnostics import diagnostics_plot

    fit, parts = self._fit, self._fit.family.parts
    has_law = fit.family.has_likelihood
    residuals = pseudo_residuals(fit) if has_law else pearson_residuals(fit)
    observed, fitted = (
        v[: len(parts)] for v in (fit.regression.rows.shares(), fitted_shares(fit))
    )
    qq = qq_points(fit, envelope, 0.05, 99, rng) if has_law else None
    return diagnostics_plot(parts, observed, fitted, residuals, qq, ax)


def plot_fit(
    self: "ShareResults",
    variable: str | None = None,
    others: Mapping[str, "ShareResults"] | Sequence["ShareResults"] | None = None,
    ax: Any = None,
    *,
    scale: str = "share",
    bands: bool = True,
    alpha: float = 0.05,
    at: Mapping[str, Any] | None = None,
    label: str | None = None,
    which: str | None = None,
) -> "Figure":
    """Observed and fitted shares along a covariate, or by level of a factor.

    Parameters
    ----------
    variable : str, optional
        The covariate; by default the first.
    others : mapping or sequence of results, optional
        More fits of the same parts to draw over it, by name.
    ax : Axes or sequence of Axes, optional
        Where to draw: one for each part, or one for all.
    scale : {"share", "link"}
        Shares, or this model's link of them, such as logits or log-ratios.
    bands : bool
        Whether to show intervals for this model's mean.
    alpha : float
        They have level 1 - `alpha`.
    at : mapping, optional
        Values for other variables; by default their mean, or commonest level.
    label : str, optional
        This model's name in the legend.
    which : {"mean", "center"}, optional
        For a log-ratio model, as for `predict`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.plot_fit("depth").axes[0].get_xlabel()
    'depth'
    """
    from compreg.plots.fits import fit_plot

    scale = {"transformed": "link", "linear": "link"}.get(scale, scale)
    check_option("scale", scale, ("share", "link"))
    fit, which = self._fit, checked_which(self._fit, which)
    curves = Curves(fit, variable, at or {}, scale == "link")
    given: Any = [others] if hasattr(others, "_fit") else others or ()
    named = given.items() if isinstance(given, Mapping) else [(None, v) for v in given]
    lines = [(label or fit.regression.name, curves.of(fit, which))]
    for name, other in ((name, results._fit) for name, results in named):
        own = curves.of(other, other.family.default_prediction)
        lines.append((name or other.regression.name, own))
    band = curves.band(alpha, which) if bands else None
    return fit_plot(curves.axes(), curves.observed(), lines, band, ax)


def plot_ternary(
    self: "ShareResults",
    variable: str | None = None,
    parts: Sequence[Any] | None = None,
    ax: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
) -> "Figure":
    """The data and the fitted path on a ternary diagram.

    Parameters
    ----------
    variable : str, optional
        The covariate along which the path runs; by default the first.
    parts : sequence of three labels, optional
        The subcomposition to show. With more than three parts, the default is the
        two largest and the sum of the rest.
    ax : Axes, optional
        Where to draw; plain axes are replaced by ternary ones.
    at : mapping, optional
        As for `plot_fit`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.plot_ternary().axes[0].name
    'ternary'
    """
    from compreg.plots.fits import ternary_plot

    fit = self._fit
    spec, shares = fit.regression.spec, fit.regression.rows.shares()
    if spec.n_parts < 3:
        raise NotAvailableError("A ternary diagram needs three parts; use plot_fit.")
    if parts is None and spec.n_parts > 3:
        chosen = sorted(np.argsort(shares.mean(axis=1))[-2:])
    else:
        wanted = spec.parts if parts is None else parts
        chosen = [find_part(part, spec.parts, "parts") for part in wanted]
        if len(set(chosen)) != 3 or len(chosen) != 3:
            raise ValueError("parts must name three different parts.")
    merge, names = np.eye(spec.n_parts)[chosen], [spec.parts[j] for j in chosen]
    if len(chosen) == 2:
        merge, names = np.vstack([merge, 1 - merge.sum(axis=0)]), [*names, "the rest"]
    if variable is None and spec.designs["mean"].is_constant:
        path = fitted_shares(fit).mean(axis=1, keepdims=True)
        return ternary_plot(names, merge @ shares, merge @ path, None, ax)
    curves = Curves(fit, variable, at or {}, False)
    path = curves.of(fit, fit.family.default_prediction)
    return ternary_plot(names, merge @ shares, merge @ path, curves.axes(), ax)


def plot_odds_ratios(
    self: "ShareResults",
    alpha: float = 0.05,
    per: Mapping[str, float] | float | None = None,
    reference: Any = None,
    ax: Any = None,
) -> "Figure":
    """The odds ratios with their intervals, on a log scale.

    Parameters
    ----------
    alpha, per, reference
        As for `odds_ratios`.
    ax : Axes or sequence of Axes, optional
        Where to draw: for parts, one for each column of the mean, or one for all.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> len(fit.plot_odds_ratios(per={"depth": 10}).axes)
    1
    """
    from compreg.plots.estimates import odds_ratio_plot

    fit, spec = self._fit, self._fit.regression.spec
    design, base = spec.designs["mean"], reference_part(fit, reference)
    steps = column_steps(design, per)
    keys, table = log_odds_ratios(fit, steps, base, alpha)
    if not keys:
        raise ValueError(
            "The mean has only an intercept, so there are no odds ratios. Add a term."
        )
    names = [
        (j, design.columns[c] + f", per {steps[c]:g}" * int(steps[c] != 1))
        for j, c in keys
    ]
    against = None if spec.one_share else spec.parts[base]
    return odds_ratio_plot(
        spec.parts, against, names, table[:, [0, 4, 5]], 1 - alpha, ax
    )
