"""Colours, labels and axes that every plot shares."""

import math
import textwrap
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compreg._checks.messages import check_type

# Okabe and Ito's (2008) colours for colour-blind readers, then Paul Tol's muted ones.
_PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00",
    "#332288", "#999933", "#882255", "#44AA99", "#117733", "#555555",
)  # fmt: skip
N_COLORS = len(_PALETTE)
GUIDE = "#666666"
DASHES = ("-", "--", ":", "-.")
# The width of an average letter of a label, in inches.
LETTER = 0.085

GUIDE_LINE: dict[str, Any] = {"color": GUIDE, "linewidth": 0.8, "zorder": 1}
SMALL_PRINT: dict[str, Any] = {"fontsize": "x-small", "color": "#555555"}
LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": "small",
    "title_fontsize": "small",
    "alignment": "left",
}


def color(position: int) -> str:
    """The colour of the part at this position, in every plot."""
    return _PALETTE[position % N_COLORS]


def plain(label: Any) -> str:
    """Keep a user's text from being read as mathtext, or hidden from a legend."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def wrapped(label: Any, width: int) -> str:
    """A user's text made `plain`, on lines of at most `width` letters."""
    return plain(textwrap.fill(str(label), max(width, 1)))


def footnote(ax: Any, text: str) -> None:
    """Put small print, if there is any, above the right of the axes."""
    if text:
        ax.set_title(text, loc="right", **SMALL_PRINT)


def width_of(ax: Any) -> float:
    """The width of the axes, in inches."""
    return ax.bbox.width / ax.figure.dpi


def is_single(ax: Any) -> bool:
    """Whether the user gave just one Axes, on which everything is then drawn."""
    return ax is not None and np.size(ax) == 1


def panels(
    count: int,
    ax: Any = None,
    *,
    size: tuple[float, float],
    columns: int | None = None,
    lone_scale: float = 1.4,
    projection: str | None = None,
) -> tuple[Figure, list[Any]]:
    """The user's axes, or a new grid of `count` panels, each of `size` inches.

    A lone panel is `lone_scale` times as wide and high.
    """
    if ax is not None:
        given = list(np.ravel(np.array(ax, object)))
        for one in given:
            check_type("ax", one, Axes, "Matplotlib's Axes, or several")
        if len(given) < count:
            raise ValueError(f"This plot needs {count} axes, and ax has {len(given)}.")
        axes = [_with_projection(one, projection) for one in given[:count]]
        return _shown_once(axes[0].figure.figure), axes
    columns = columns or (count if count <= 4 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    scale = lone_scale if count == 1 else 1
    inches = (scale * size[0] * columns, scale * size[1] * rows)
    figure = plt.figure(figsize=inches, layout="constrained")
    axes = [
        figure.add_subplot(rows, columns, i + 1, projection=projection)
        for i in range(count)
    ]
    if projection is None:
        for one in axes:
            one.spines[["top", "right"]].set_visible(False)
    return _shown_once(figure), axes


def _shown_once(figure: Figure) -> Figure:
    """Keep a notebook from showing the figure both as a value and as an open figure.

    It asks a cell's value for HTML as it shows it, so that is when to close the figure.
    """
    if "inline" in plt.get_backend():
        figure._repr_html_ = partial(plt.close, figure)  # type: ignore[method-assign]
    return figure


def _with_projection(ax: Any, projection: str | None) -> Any:
    """Put axes of the right kind in the place of plain ones, the same on every call."""
    if projection is None or ax.name == projection:
        return ax
    if not hasattr(ax, "_compreg_replacement"):
        figure, place = ax.figure, ax.get_subplotspec() or ax.get_position().bounds
        ax.remove()
        add = figure.add_axes if isinstance(place, tuple) else figure.add_subplot
        ax._compreg_replacement = add(place, projection=projection)
    return ax._compreg_replacement
