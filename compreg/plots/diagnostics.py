"""QQ plots, residual plots and the influence plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from compreg._numerics import Array
from compreg.plots.points import dots, footnote, sample_note, thinned
from compreg.plots.style import GUIDE, color, is_single, legend_of_parts, panels, plain

QQ = tuple[Array, Array, Array | None]
_GUIDE_LINE = {"color": GUIDE, "linewidth": 0.8, "zorder": 1}


def _draw_qq(
    ax: Any, part: int, expected: Array, residuals: Array, band: Array | None
) -> None:
    if band is not None:
        ax.fill_between(
            expected, *band[:, part], color=color(part), alpha=0.18, linewidth=0
        )
    ax.plot(expected[[0, -1]], expected[[0, -1]], **_GUIDE_LINE)
    dots(ax, expected, residuals[part], part)
    ax.set(xlabel="Normal quantile", ylabel="Pseudo-residual")


def qq_plot(
    parts: Sequence[Any], expected: Array, residuals: Array, band: Array | None, ax: Any
) -> Figure:
    """A panel for each part, or all on the one `ax`."""
    shared = is_single(ax) and len(parts) > 1
    figure, axes = panels(1 if shared else len(parts), ax, size=(3.0, 2.8))
    for j, part in enumerate(parts):
        _draw_qq(axes[0 if shared else j], j, expected, residuals, band)
        if not shared:
            axes[j].set_title(plain(part))
    if shared:
        legend_of_parts(axes[0], parts, range(len(parts)))
    return figure


def diagnostics_plot(
    parts: Sequence[Any],
    observed: Array,
    fitted: Array,
    residuals: Array,
    qq: QQ | None,
    ax: Any,
) -> Figure:
    """A row of panels for each part; with many parts, two such rows side by side."""
    kinds, many = 2 if qq is None else 3, len(parts) > 6
    size = (2.5, 2.1) if many else (3.2, 2.7)
    figure, axes = panels(kinds * len(parts), ax, columns=kinds * (1 + many), size=size)
    for j, part in enumerate(parts):
        first, *_, by_fitted, against = (
            axes[kinds * j],
            *axes[kinds * j : kinds * (j + 1)],
        )
        first.set_title(plain(part), loc="left", fontweight="bold")
        if qq is not None:
            _draw_qq(first, j, *qq)
        rows = thinned(observed.shape[1], abs(residuals[j]))
        dots(by_fitted, fitted[j, rows], residuals[j, rows], j)
        by_fitted.axhline(0, **_GUIDE_LINE)
        by_fitted.set(
            xlabel="Fitted share",
            ylabel="Pearson residual" if qq is None else "Pseudo-residual",
        )
        dots(against, fitted[j, rows], observed[j, rows], j)
        ends = [fitted[j].min(), fitted[j].max()]
        against.plot(ends, ends, **_GUIDE_LINE)
        against.set(xlabel="Fitted share", ylabel="Observed share")
        for one in (by_fitted, against):
            one.xaxis.set_major_locator(MaxNLocator(4))
        if j == 0:
            footnote(against, sample_note(len(rows), observed.shape[1]))
    return figure


def influence_plot(
    x: Array, xlabel: str, distance: Array, labels: pd.Index, n_labels: int, ax: Any
) -> Figure:
    """Cook's distance against `x`, with the largest named."""
    figure, (ax,) = panels(1, ax, size=(3.8, 2.8))
    rows = thinned(len(x), distance, x)
    dots(ax, x[rows], distance[rows], 0)
    for i in rows[np.argsort(-np.nan_to_num(distance[rows]))[:n_labels]]:
        ax.annotate(
            plain(labels[i]),
            (x[i], distance[i]),
            (4, 2),
            textcoords="offset points",
            fontsize="small",
        )
    ax.set(xlabel=xlabel, ylabel="Cook's distance")
    ax.margins(0.08)
    footnote(ax, sample_note(len(rows), len(x)))
    return figure
