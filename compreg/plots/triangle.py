"""A ternary diagram's scale: its corners, magnification and zoom, one to an Axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from compreg._checks.messages import listing
from compreg._checks.parts import part_names
from compreg._numerics import Array
from compreg.plots.style import GUIDE, plain

ZOOM_BELOW = 0.7
_SLIVER_BELOW = 0.08
_LONGEST_BESIDE = 6
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def positions(drawn: Sequence[Any], parts: Sequence[Any]) -> list[int]:
    """Where the parts that an Axes shows are among `parts`; unnamed ones keep order."""
    if set(drawn) == set(parts):
        return [list(parts).index(part) for part in drawn]
    if part_names(len(parts)) in (list(drawn), list(parts)):
        return list(range(len(parts)))
    raise ValueError(
        f"These axes show {listing(drawn)}, not {listing(parts)}. Draw on other axes, "
        "or give the parts the same names."
    )


def _powers(shares: Array) -> Array:
    """The powers of ten that even the parts out, if one is a sliver along an edge."""
    low, usual = np.quantile(shares, [0.001, 0.5], axis=0)
    side = 1 - low.sum()
    if usual.min() >= _SLIVER_BELOW * (side if side < ZOOM_BELOW / 2 else 1):
        return np.zeros(3)
    ratios = np.divide(usual.max(), usual, out=np.ones(3), where=usual > 1e-300)
    return np.floor(np.log10(ratios) + 0.25)


@dataclass
class Triangle:
    """Ternary axes, on which each of the `parts` is multiplied by 10 ** `powers`.

    `least` holds the lowest coordinates that must stay in view.
    """

    ax: Any
    parts: list[Any]
    powers: Array
    least: Array

    @classmethod
    def on(cls, ax: Any, parts: list[Any], shares: Array, magnify: bool) -> "Triangle":
        """The scale that `ax` has, or else one that suits `shares`, n × 3."""
        if ax.has_data() and hasattr(ax, "_compreg_triangle"):
            return ax._compreg_triangle
        # What others have drawn is in plain shares, and may lie anywhere.
        powers = _powers(shares) if magnify and not ax.has_data() else np.zeros(3)
        names = list(parts)
        for j in np.flatnonzero(powers):
            exponent = f"{powers[j]:.0f}" if powers[j] > 1 else ""
            names[j] = f"{parts[j]} × 10{exponent.translate(_SUPERSCRIPTS)}"
        _label_corners(ax, names)
        least = np.zeros(3) if ax.has_data() else np.ones(3)
        ax._compreg_triangle = cls(ax, list(parts), powers, least)
        return ax._compreg_triangle

    def place(self, amounts: Array, parts: Sequence[Any]) -> Array:
        """The top, left and right coordinates of rows of these `parts`, n × 3."""
        scaled = amounts[:, positions(self.parts, parts)] * 10**self.powers
        return scaled / scaled.sum(axis=1, keepdims=True)

    def include(self, placed: Array) -> None:
        """Zoom in on these coordinates and all before them, if they fill little."""
        was_zoomed = 1 - ZOOM_BELOW < self.least.sum() <= 1
        self.least = np.minimum(self.least, placed.min(axis=0))
        least = np.maximum(self.least - 0.08 * (1 - self.least.sum()), 0)
        if not 0 < 1 - least.sum() < ZOOM_BELOW:
            if not was_zoomed:
                return
            least = np.zeros(3)
        side, ax = 1 - least.sum(), self.ax
        ax.set_ternary_min(*least)
        for axis, low in zip((ax.taxis, ax.laxis, ax.raxis), least, strict=True):
            locator = MaxNLocator(5, steps=[1, 2, 5])
            ticks = np.array(locator.tick_values(low, low + side))
            ticks = ticks[np.abs(ticks - low - side / 2) < 0.46 * side]
            axis.set_ticks(ticks, [f"{tick:.12g}" for tick in ticks])


def _label_corners(ax: Any, names: Sequence[Any]) -> None:
    """Name the top, left and right corners, and rule the triangle."""
    for axis, name in zip((ax.taxis, ax.laxis, ax.raxis), names, strict=True):
        axis.set_label_text(plain(name))
        axis.set_label_rotation_mode("horizontal")
        axis.set_ticks([0.2, 0.4, 0.6, 0.8])
    ax.tick_params(labelsize="x-small", labelrotation="horizontal", colors=GUIDE)
    ax.grid(color="#DDDDDD", linewidth=0.5)
    ax.set_axisbelow(True)
    # Long names go under the lower corners, to leave the triangle its room.
    if max(len(str(name)) for name in names[1:]) <= _LONGEST_BESIDE:
        return
    below = offset_copy(ax.transAxes, ax.figure, 0, -17, "points")
    for axis, x, side in ((ax.laxis, -0.06, "left"), (ax.raxis, 1.06, "right")):
        axis.set_label_coords(x, 0, below)
        axis.label.set(ha=side, va="top", rotation=0)
