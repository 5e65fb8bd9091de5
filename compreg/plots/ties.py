"""Points that coincide, as exact zeros do, drawn so that their number shows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array

from compreg._numerics import Array
from compreg.plots.style import width_of

_FEWEST_MERGED = 5
# The largest circle's diameter, in points for each inch of the axes.
_WIDEST = 4.5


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
