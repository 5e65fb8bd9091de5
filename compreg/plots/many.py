"""Plots of many tests at once."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from compreg._numerics import Array
from compreg.plots.style import (
    GUIDE,
    GUIDE_LINE,
    LEGEND,
    color,
    footnote,
    panels,
    plain,
)

_P_LABEL = r"$-\log_{10} p$"


def _neg_log10(pvalues: Array) -> Array:
    return -np.log10(np.maximum(pvalues, 1e-300))


def _visible(x: Array, y: Array) -> Array:
    """One point from each cell of a fine grid; the rest would be hidden behind it."""
    cells = [((v - v.min()) / (np.ptp(v) or 1) * 500).astype(int) for v in (x, y)]
    return np.flatnonzero(~pd.Index(cells[0] * 501 + cells[1]).duplicated())


def volcano_plot(
    effects: Array,
    pvalues: Array,
    found: Array,
    labels: pd.Index,
    xlabel: str,
    fdr: float,
    n_labels: int,
    ax: Any,
) -> Figure:
    """Significance against effect, with the discoveries coloured."""
    figure, (ax,) = panels(1, ax, size=(4.0, 3.1))
    heights = _neg_log10(pvalues)
    drawn = _visible(effects, heights)
    kinds = (~found, "#AAAAAA", "others"), (found, color(5), f"q < {fdr:g}")
    for chosen, ink, name in kinds:
        rows, label = drawn[chosen[drawn]], f"{name} ({chosen.sum():,})"
        style = {"color": ink, "label": label, "rasterized": len(rows) > 5000}
        ax.plot(effects[rows], heights[rows], "o", ms=3, mew=0, **style)
    beside = {"xytext": (3, 2), "textcoords": "offset points", "fontsize": "x-small"}
    for i in np.flatnonzero(found)[np.argsort(pvalues[found])[:n_labels]]:
        ax.annotate(plain(labels[i]), (effects[i], heights[i]), **beside)
    ax.axvline(0, **GUIDE_LINE)
    ax.set(xlabel=plain(xlabel), ylabel=_P_LABEL)
    ax.margins(x=0.1)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, **LEGEND)
    return figure


def pvalue_qq_plot(pvalues: Array, ax: Any) -> Figure:
    """Observed against uniform p-values, with a pointwise 95% band."""
    figure, (ax,) = panels(1, ax, size=(3.3, 3.1))
    n, ordered = len(pvalues), np.sort(pvalues)
    expected, heights = _neg_log10((np.arange(n) + 0.5) / n), _neg_log10(ordered)
    ranks = np.unique(np.geomspace(1, n, 200).round())
    band = _neg_log10(special.betaincinv(ranks, n + 1 - ranks, [[0.025], [0.975]]))
    ax.fill_between(_neg_log10((ranks - 0.5) / n), *band, color=GUIDE, alpha=0.2, lw=0)
    ax.plot([0, expected[0]], [0, expected[0]], color=GUIDE, linewidth=0.8)
    rows = _visible(expected, heights)
    ax.plot(expected[rows], heights[rows], "o", ms=3, mew=0, color=color(0))
    ax.set(xlabel=f"Expected {_P_LABEL}", ylabel=f"Observed {_P_LABEL}")
    inflation = special.chdtri(1, ordered[n // 2]) / special.chdtri(1, 0.5)
    footnote(ax, f"{n:,} tests; inflation λ = {inflation:.2f}")
    return figure
