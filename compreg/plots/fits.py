"""Observed and fitted shares: along a covariate, and on the ternary diagram."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from compreg._numerics import Array
from compreg.plots.points import dots, footnote, sample_note, thinned
from compreg.plots.style import (
    color,
    is_single,
    label_ternary,
    legend_of_parts,
    panels,
    plain,
)

_DASHES = ("-", "--", ":", "-.")
_MARKERS = ("D", "s", "^", "v")
_MOST_ON_ONE_AXES = 4


@dataclass(frozen=True)
class Layout:
    """The covariate in the data (`x`) and along the curves (`grid`), and the labels.

    For a factor, both are positions among its `levels`.
    """

    variable: str
    x: Array
    grid: Array
    levels: list[Any] | None
    names: list[Any]
    colors: list[int]
    ylabel: str
    held: str


def fit_plot(
    fields: dict[str, Any],
    observed: Array,
    lines: list[tuple[str, Array]],
    band: Array | None,
    ax: Any,
) -> Figure:
    """Colour tells the parts apart, and line style the models."""
    layout, count = Layout(**fields), len(observed)
    shared = is_single(ax) or (ax is None and count <= _MOST_ON_ONE_AXES)
    figure, axes = panels(
        1 if shared else count, ax, size=(4.6, 3.0) if shared else (3.0, 2.4)
    )
    rows = thinned(len(layout.x))
    slot = 0.8 / count if shared else 0.6
    for j, part in enumerate(layout.colors[:count]):
        own, x, grid = axes[0 if shared else j], layout.x[rows], layout.grid
        if layout.levels is not None:
            shift = slot * (j - (count - 1) / 2) * shared
            x, grid = (
                x + shift + slot * np.random.default_rng(j).uniform(-0.3, 0.3, len(x)),
                grid + shift,
            )
        dots(own, x, observed[j, rows], part, faint=True)
        if layout.levels is not None and band is not None:
            own.vlines(grid, *band[:, j], color="black", linewidth=1.2, zorder=3)
        elif band is not None:
            own.fill_between(
                grid, *band[:, j], color=color(part), alpha=0.2, linewidth=0
            )
        for m, (_, curves) in enumerate(lines):
            place = grid if layout.levels is None else grid + 0.25 * slot * m
            own.plot(
                place, curves[j], **_style(layout, m, _ink(part, m, count)), zorder=4
            )
        if not shared:
            own.set_title(plain(layout.names[j]))

    for own in axes:
        own.set(xlabel=plain(layout.variable), ylabel=plain(layout.ylabel))
        if layout.levels is not None:
            crowded = len(layout.levels) * max(len(str(v)) for v in layout.levels) > (
                50 if shared else 24
            )
            own.set_xticks(
                layout.grid, list(map(plain, layout.levels)), rotation=90 * crowded
            )
    models = [
        Line2D(
            [],
            [],
            label=plain(name),
            **_style(layout, m, _ink(0, m, count) if count == 1 else "#333333"),
        )
        for m, (name, _) in enumerate(lines * (len(lines) > 1))
    ]
    named = layout.names if shared and count > 1 else []
    if named or models:
        legend_of_parts(
            axes[0 if shared else -1],
            named,
            layout.colors,
            models,
            outside=ax is None and count > 1,
        )
    notes = (
        layout.held and plain(f"at {layout.held}"),
        sample_note(len(rows), len(layout.x)),
    )
    if shared or ax is not None:
        footnote(axes[0], *(notes if shared else ()))
    elif any(notes):
        figure.suptitle(
            "; ".join(filter(None, notes)), x=0.99, ha="right", fontsize="small"
        )
    return figure


def _ink(part: int, model: int, count: int) -> str:
    """With one share, colour is free to tell the models apart too."""
    hue = color(part if count > 1 or model == 0 else (5, 2, 3, 1)[(model - 1) % 4])
    # A shade darker than the points, so that it shows on top of them.
    return to_hex(tuple(0.8 * np.array(to_rgb(hue))))


def _style(layout: Layout, model: int, ink: str) -> dict[str, Any]:
    if layout.levels is None:
        return {"color": ink, "linestyle": _DASHES[model % 4], "linewidth": 1.8}
    return {
        "color": ink,
        "linestyle": "",
        "marker": _MARKERS[model % 4],
        "mec": "black",
        "ms": 6,
    }


def ternary_plot(
    names: list[Any], shares: Array, path: Array, fields: dict[str, Any] | None, ax: Any
) -> Figure:
    """Points coloured by the covariate, and the fitted path or each level's mean."""
    figure, (ax,) = panels(1, ax, size=(4.2, 3.4), projection="ternary")
    label_ternary(ax, names)
    sample = thinned(shares.shape[1])
    rows = sample[shares[:, sample].sum(axis=0) > 0]
    dot = {"s": 18 if len(rows) < 300 else 6, "linewidths": 0, "clip_on": False}
    layout = Layout(**fields) if fields else None
    mean_style = {"marker": "D", "linestyle": "", "mec": "black", "ms": 8, "zorder": 4}
    if layout is None:
        ax.scatter(*shares[:, rows], **dot, color=color(0), alpha=0.6)
        ax.plot(*path, color=color(1), label="fitted", **mean_style)
    elif layout.levels is not None:
        for i, level in enumerate(layout.levels):
            ax.scatter(
                *shares[:, rows[layout.x[rows] == i]],
                **dot,
                color=color(i),
                alpha=0.6,
            )
            ax.plot(
                *path[:, i : i + 1], color=color(i), label=plain(level), **mean_style
            )
    else:
        x = layout.x[rows]
        x = x if x.dtype.kind in "fiu" else (x - x.min()) / np.timedelta64(1, "D")
        points = ax.scatter(*shares[:, rows], **dot, c=x, cmap="viridis")
        ax.plot(*path, color="black", linewidth=1.8, label="fitted")
        bar = figure.colorbar(
            points, cax=ax.inset_axes([1.04, 0.3, 0.035, 0.6], transform=ax.transAxes)
        )
        bar.set_label(
            plain(layout.variable) + ("" if layout.x.dtype.kind in "fiu" else " (days)")
        )
    title = plain(layout.variable) if layout and layout.levels is not None else None
    ax.legend(
        title=title,
        frameon=False,
        fontsize="small",
        loc="upper left",
        bbox_to_anchor=(-0.08, 1.08),
    )
    notes = (
        plain(f"at {layout.held}") if layout and layout.held else "",
        sample_note(len(sample), shares.shape[1]),
    )
    if text := "; ".join(filter(None, notes)):
        ax.text(
            0.5, -0.2, text, transform=ax.transAxes, ha="center", fontsize="x-small"
        )
    return figure
