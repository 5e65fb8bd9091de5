"""The results' plots: the numbers are gathered here, and drawn in `compreg.plots`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    NotAvailableError,
    check_count,
    check_option,
    check_probability,
    keyword_names,
)
from compreg._checks.parts import find_part
from compreg._fit.record import Fit
from compreg._inference.cells import axis_of, column_of
from compreg._inference.curves import Curves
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
    fit = self._fit
    points = qq_points(fit, pseudo_residuals(fit), envelope, alpha, nrep, rng)
    return qq_plot(fit.family.parts, *points, ax)


def plot_diagnostics(
    self: "ShareResults",
    ax: Any = None,
    *,
    against: str | pd.Series | None = None,
    envelope: bool = True,
    rng: Seed = 0,
) -> "Figure":
    """For each part: the QQ plot, and residuals and observed against fitted.

    A fractional model has no QQ plot, and shows Pearson residuals.

    Parameters
    ----------
    ax : array of Axes, optional
        Where to draw, three to a part; or one, with `against`.
    against : str or Series, optional
        Draw just the residuals against this covariate, with their local mean. It is a
        variable of the model, or any column with the data's index.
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
    >>> len(fit.plot_diagnostics(against="depth").axes)
    3
    """
    from compreg.plots.diagnostics import diagnostics_plot, residual_plot

    fit, parts = self._fit, self._fit.family.parts
    has_law = fit.family.has_likelihood
    residuals = pseudo_residuals(fit) if has_law else pearson_residuals(fit)
    if against is not None:
        name, column = _covariate(fit, against)
        labels = name, "Pseudo-residual" if has_law else "Pearson residual"
        return residual_plot(parts, residuals, axis_of(fit, name, column), labels, ax)
    observed = fit.regression.rows.shares()[: len(parts)]
    fitted = fitted_shares(fit)[: len(parts)]
    qq = qq_points(fit, residuals, envelope, 0.05, 99, rng) if has_law else None
    return diagnostics_plot(parts, observed, fitted, residuals, qq, ax)


def _covariate(fit: Fit, given: Any) -> tuple[str, pd.Series]:
    """A variable's name and its fitted rows, from its name or a column of the data."""
    if isinstance(given, str):
        return given, column_of(fit, given)
    index = fit.regression.rows.index
    if isinstance(given, pd.Series) and given.index.is_unique:
        given = given.loc[index] if index.isin(given.index).all() else given
    if not (isinstance(given, pd.Series) and given.index.equals(index)):
        raise ValueError(
            "against needs a value for each fitted row. Give a variable's name, or a "
            "Series with the data's index."
        )
    return "Covariate" if given.name is None else str(given.name), given


def plot_fit(
    self: "ShareResults",
    variable: str | None = None,
    others: Mapping[str, "ShareResults"] | Sequence["ShareResults"] | None = None,
    ax: Any = None,
    *,
    by: str | Sequence[str] | None = None,
    panels: str | Sequence[str] | None = None,
    scale: str = "share",
    bands: bool | str = True,
    alpha: float = 0.05,
    at: Mapping[str, Any] | None = None,
    label: str | None = None,
    which: str | None = None,
) -> "Figure":
    """Observed and fitted shares along a covariate, or by level of a factor.

    Parameters
    ----------
    variable : str, optional
        The covariate; by default the first. If it enters as a log, so does the axis.
    others : mapping or sequence of results, optional
        More fits of the same parts to draw over it, by name.
    ax : Axes or sequence of Axes, optional
        Where to draw: one for each panel, or one for all parts. A later call on the
        same axes gets its own colour or dashes, and joins the legend.
    by, panels : str or sequence of str, optional
        Variables whose levels each get a colour; or a panel. A number of many values
        is held at the middle of each third, and rows go with the nearest. The groups
        of a random term get their own effects.
    scale : {"share", "link"}
        Shares, or this model's link of them, such as logits or log-ratios.
    bands : bool or {"confidence", "prediction"}
        Whether to show intervals for this model's mean. "prediction" adds those for a
        new observation.
    alpha : float
        They have level 1 - `alpha`.
    at : mapping, optional
        Values for other variables, or lists of them for `by` and `panels`. Only the
        rows at these levels are drawn. The default is a number's mean, which is
        geometric if it enters as a log; or a factor's commonest level, and then the
        rows at its other levels are hollow.
    label : str, optional
        This model's name in the legend.
    which : {"mean", "center", "precision"}, optional
        What to draw, as for `predict`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> shore = datasets.rocky_shore()
    >>> fit = BetaModel.from_formula("cover ~ days * colour + site | days", shore).fit()
    >>> figure = fit.plot_fit("days", by="colour", panels="site", bands="prediction")
    >>> [ax.get_title() for ax in figure.axes]
    ['site = Bastion Steps', 'site = Friars Bay']
    >>> fit.plot_fit("days", which="precision").axes[0].get_ylabel()
    'Precision φ'
    """
    from compreg.plots.fits import trace_plot
    from compreg.results.traces import fit_traces

    scale = {"transformed": "link", "linear": "link"}.get(scale, scale)
    check_option("scale", scale, ("share", "link"))
    check_probability("alpha", alpha)
    if isinstance(bands, str):
        check_option("bands", bands, ("confidence", "prediction"))
    fit, which = self._fit, checked_which(self._fit, which, "precision")
    curves = Curves(fit, variable, at, which, scale == "link")
    if isinstance(others, str):
        raise TypeError(f"others takes more fits. For a variable, pass by={others!r}.")
    given: Any = [others] if hasattr(others, "_fit") else others or ()
    named = given.items() if isinstance(given, Mapping) else [(None, v) for v in given]
    fits = [(label, fit), *((name, results._fit) for name, results in named)]
    by, panels = keyword_names("by", by), keyword_names("panels", panels)
    shown, columns = fit_traces(curves, fits, by, panels, bands, alpha, ax)
    labels = curves.variable, curves.series()[1]
    logs = "x" * curves.is_log + "y" * (which == "precision")
    return trace_plot(shown, *labels, ax, logs=logs, columns=columns)


def plot_ternary(
    self: "ShareResults",
    variable: str | None = None,
    parts: Sequence[Any] | None = None,
    ax: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
    magnify: bool = True,
) -> "Figure":
    """The data and the fitted path on a ternary diagram, zoomed in if they fill little.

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
    magnify : bool
        Whether to multiply a scarce part by a power of ten, which its corner shows.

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
    from compreg.plots.ternary import Along, ternary_plot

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
        return ternary_plot(names, merge @ shares, merge @ path, None, ax, magnify)
    curves = Curves(fit, variable, at, fit.family.default_prediction)
    (cell,) = curves.cells()
    path, rows = merge @ curves.of(fit, cell), cell.rows
    along = Along(
        curves.variable,
        curves.x[rows],
        curves.levels and {i: curves.levels[i] for i in cell.grid},
        curves.is_log,
        curves.held(cell),
        curves.elsewhere()[rows],
    )
    return ternary_plot(names, merge @ shares[:, rows], path, along, ax, magnify)
