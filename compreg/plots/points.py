"""Scatter plots that stay quick and readable however many rows there are."""

from typing import Any

import numpy as np

from compreg._numerics import Array
from compreg.plots.style import color

MOST_POINTS = 3_000
_EXTREMES = 20


def thinned(n: int, *outlying: Array) -> Array:
    """The rows to draw: all, or a fixed random sample and the largest of `outlying`."""
    if n <= MOST_POINTS:
        return np.arange(n)
    rows = [np.random.default_rng(0).choice(n, MOST_POINTS, replace=False)]
    rows += [
        np.argpartition(np.nan_to_num(v), -_EXTREMES)[-_EXTREMES:] for v in outlying
    ]
    return np.unique(np.concatenate(rows))


def dots(ax: Any, x: Array, y: Array, part: int, faint: bool = False) -> None:
    """Draw points, smaller and fainter the more there are."""
    size, opacity = (
        (4.0, 0.8) if len(x) < 150 else (3.0, 0.5) if len(x) < 1000 else (2.0, 0.3)
    )
    ax.plot(
        x,
        y,
        "o",
        ms=size,
        mew=0,
        alpha=opacity * (0.75 if faint else 1),
        color=color(part),
    )


def sample_note(shown: int, n: int) -> str:
    """Say so if only some rows are drawn."""
    return f"{shown:,} of {n:,} rows shown" if shown < n else ""


def footnote(ax: Any, *notes: str) -> None:
    """Put small print above the right of the axes."""
    if text := "; ".join(filter(None, notes)):
        ax.set_title(text, loc="right", fontsize="x-small", color="#555555")
