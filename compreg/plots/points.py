"""Scatter plots that stay quick and readable, however many rows there are or tie."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array

from compreg._numerics import Array
from compreg.plots.style import color, width_of

_MOST_POINTS, _EXTREMES = 3_000, 20
_FEWEST_MERGED = 5
# The largest circle's diameter, in points for each inch of the axes.
_WIDEST = 4.5


def thinned(n: int, *outlying: Array) -> Array:
    """The rows to draw: all, or a fixed random sample and the largest of `outlying`."""
    if n <= _MOST_POINTS:
        return np.arange(n)
    rows = [np.random.default_rng(0).choice(n, _MOST_POINTS, replace=False)]
    for values in outlying:
        rows.append(np.argpartition(np.nan_to_num(values), -_EXTREMES)[-_EXTREMES:])
    return np.unique(np.concatenate(rows))


def dots(ax: Any, x: Array, y: Array, part: int) -> None:
    """Draw points, smaller and fainter the more there are."""
    n = len(x)
    size, alpha = (4.0, 0.8) if n < 150 else (3.0, 0.5) if n < 1000 else (2.0, 0.3)
    ax.plot(x, y, "o", ms=size, mew=0, alpha=alpha, color=color(part))


def sample_note(shown: int, n: int) -> str:
    """Say so if only some rows are drawn."""
    return f"{shown:,} of {n:,} rows shown" if shown < n else ""


def merge_ties(x: Array, y: Array, kind: Any = 0) -> tuple[Array, Array]:
    """The rows to draw, and how many each stands for; a few ties are left alone.

    Rows tie only if they have the same `kind`, 0 or 1.
    """
    codes = 2 * (pd.factorize(x)[0] * len(y) + pd.factorize(y)[0]) + kind
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    if counts.max(initial=0) < _FEWEST_MERGED:
        return np.arange(len(x)), np.ones(len(x), int)
    return first, counts


def circles(
    ax: Any, x: Array, y: Array, counts: Array, most: int, ink: Any, fill: Any = 0.3
) -> None:
    """A circle for each tie, with an area in proportion to its count."""
    if len(counts):
        largest = (_WIDEST * min(width_of(ax), 5)) ** 2
        areas = np.maximum(counts * min(9, largest / most), 9)
        faces = to_rgba_array([ink] * len(x), fill)
        ax.scatter(x, y, areas, fc=faces, ec=to_rgba_array(ink, 0.7), lw=0.6)


def ties_note(most: int) -> str:
    """Say what the circles mean, if there are any."""
    return f"circle area shows tied rows, up to {most:,}" if most > 1 else ""
