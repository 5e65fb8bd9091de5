"""A ternary diagram's scale: its corners, magnification and zoom, one to an Axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from compreg._checks.messages import listing
from compreg._checks.parts import part_names
from compreg._numerics import Array
from compreg.plots.style import label_ternary, panels

ZOOM_BELOW = 0.7
_SLIVER_BELOW = 0.08
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def triangles(count: int, ax: Any, **layout: Any) -> tuple[Figure, list[Any]]:
    """Ternary `panels`. Plain axes that were replaced stand for their replacements."""
    given = [] if ax is None else list(np.ravel(ax))
    current = [getattr(one, "_compreg_replacement", one) for one in given]
    figure, axes = panels(count, current or ax, projection="ternary", **layout)
    for old, new in zip(given, axes, strict=False):
        if new is not old:
            old._compreg_replacement = new
    return figure, axes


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
    """Ternary axes, on which each of the `parts` is multiplied by 10 ** `powers`."""

    ax: Any
    parts: list[Any]
    powers: Array
    least: Array = field(default_factory=lambda: np.ones(3))

    @classmethod
    def on(
        cls, ax: Any, parts: Sequence[Any], shares: Array, magnify: bool = True
    ) -> "Triangle":
        """The scale that `ax` has, or else one that suits `shares`, n × 3."""
        if ax.has_data() and hasattr(ax, "_compreg_triangle"):
            return ax._compreg_triangle
        # What others have drawn is in plain shares, and may lie anywhere.
        powers = _powers(shares) if magnify and not ax.has_data() else np.zeros(3)
        names = [
            f"{part} × 10{f'{power:.0f}'.translate(_SUPERSCRIPTS) if power > 1 else ''}"
            if power
            else part
            for part, power in zip(parts, powers, strict=True)
        ]
        label_ternary(ax, names)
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
            ticks = np.array(
                MaxNLocator(5, steps=[1, 2, 5]).tick_values(low, low + side)
            )
            ticks = ticks[np.abs(ticks - low - side / 2) < 0.46 * side]
            axis.set_ticks(ticks, [f"{tick:.12g}" for tick in ticks])
