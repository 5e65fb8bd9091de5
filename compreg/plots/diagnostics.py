"""QQ plots, residual plots and the influence plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from compreg._numerics import Array
from compreg.plots.fits import trace_plot
from compreg.plots.points import (
    circles,
    dots,
    merge_ties,
    sample_note,
    thinned,
    ties_note,
)
from compreg.plots.style import (
    GUIDE_LINE,
    LEGEND,
    color,
    footnote,
    is_single,
    panels,
    plain,
    wrapped,
)
from compreg.plots.traces import Trace

# Normal quantiles; sorted residuals, parts × quantiles; and any envelope's two sides.
QQ = tuple[Array, Array, Array | None]


def _draw_qq(
    ax: Any, part: int, expected: Array, residuals: Array, band: Array | None
) -> None:
    if band is not None:
        ax.fill_between(expected, *band[:, part], color=color(part), alpha=0.18, lw=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], **GUIDE_LINE)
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
            axes[j].set_title(wrapped(part, 26), fontsize="medium")
    if shared:
        dot: dict[str, Any] = {"marker": "o", "linestyle": ""}
        handles = [Line2D([], [], color=color(j), **dot) for j in range(len(parts))]
        axes[0].legend(handles, map(plain, parts), **LEGEND)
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
    ylabel = "Pearson residual" if qq is None else "Pseudo-residual"
    for j, part in enumerate(parts):
        row = axes[kinds * j : kinds * (j + 1)]
        first, by_fitted, against = row[0], row[-2], row[-1]
        first.set_title(wrapped(part, 20), loc="left", fontweight="bold")
        if qq is not None:
            _draw_qq(first, j, *qq)
        rows = thinned(observed.shape[1], abs(residuals[j]))
        x, y = fitted[j, rows], observed[j, rows]
        dots(by_fitted, x, residuals[j, rows], j)
        by_fitted.axhline(0, **GUIDE_LINE)
        by_fitted.set(xlabel="Fitted share", ylabel=ylabel)
        kept, counts = merge_ties(x, y)
        alone, tied, most = kept[counts == 1], kept[counts > 1], counts.max()
        dots(against, x[alone], y[alone], j)
        circles(against, x[tied], y[tied], counts[counts > 1], most, color(j))
        ends = [fitted[j].min(), fitted[j].max()]
        against.plot(ends, ends, **GUIDE_LINE)
        against.set(xlabel="Fitted share", ylabel="Observed share")
        for one in (by_fitted, against):
            one.xaxis.set_major_locator(MaxNLocator(4))
        footnote(against, ties_note(most).replace(" up to", "\nup to"))
        if j == 0:
            footnote(by_fitted, sample_note(len(rows), observed.shape[1]))
    return figure


def residual_plot(
    parts: Sequence[Any],
    residuals: Array,
    axis: tuple[Array, list[Any] | None, bool],
    labels: tuple[str, str],
    ax: Any,
) -> Figure:
    """Residuals along a covariate, with their mean by level or in equal bins."""
    x, levels, is_log = axis
    rows = np.flatnonzero(x >= 0 if levels else pd.notna(x))
    column = pd.Series(x[rows])
    x = column.to_numpy()
    if levels or column.nunique() <= 15:
        bins, grid = column, column.groupby(column).first().to_numpy()
    else:
        bins = np.ceil(column.rank(pct=True) * np.clip(len(rows) // 10, 2, 12))
        grid = column.groupby(bins).median().to_numpy()
    is_alone = len(parts) == 1 or is_single(ax)
    shown: dict[str, list[Trace]] = {}
    for j, part in enumerate(parts):
        y = residuals[j, rows]
        means = pd.Series(y).groupby(bins).mean().to_numpy()
        trace = Trace(grid, means, (part, j), levels, x=x, y=y, is_residual=True)
        shown.setdefault("" if is_alone else str(part), []).append(trace)
    return trace_plot(shown, *labels, ax, logs="x" * is_log)


def influence_plot(
    x: Array, xlabel: str, distance: Array, labels: pd.Index, n_labels: int, ax: Any
) -> Figure:
    """Cook's distance against `x`, with the largest named."""
    figure, (ax,) = panels(1, ax, size=(3.8, 2.8))
    rows = thinned(len(x), distance, x)
    dots(ax, x[rows], distance[rows], 0)
    named = rows[np.argsort(-np.nan_to_num(distance[rows]))[:n_labels]]
    ax.scatter(x[named], distance[named], 16, color=color(0))
    spots = np.c_[x, distance]
    spots = spots[named] / np.ptp(np.nan_to_num(spots), axis=0).clip(1e-300)
    for rank, i in enumerate(named):
        # Names of neighbours go to different corners.
        near = (abs(spots[:rank] - spots[rank]) < 0.06).all(axis=1).sum()
        ha, va = ("left", "right")[near % 2], ("bottom", "top")[near // 2 % 2]
        offset = (-4 if near % 2 else 4), 0
        place = {"textcoords": "offset points", "ha": ha, "va": va, "fontsize": "small"}
        ax.annotate(plain(labels[i]), (x[i], distance[i]), offset, **place)
    ax.set(xlabel=xlabel, ylabel="Cook's distance")
    ax.margins(0.08)
    footnote(ax, sample_note(len(rows), len(x)))
    return figure
