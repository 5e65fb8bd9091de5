"""Observed and fitted shares on the ternary diagram."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compreg._checks.messages import listing
from compreg._numerics import Array
from compreg.plots.points import sample_note, thinned
from compreg.plots.style import DASHES, LEGEND, SMALL_PRINT, color, panels, wrapped
from compreg.plots.ticks import log_scale
from compreg.plots.triangle import Triangle

_DOT: dict[str, Any] = {"linewidths": 0, "clip_on": False}
_MEAN = {"marker": "D", "linestyle": "", "mec": "black", "ms": 8, "zorder": 4}
_MARKERS = "o^sDv"


@dataclass(frozen=True)
class Along:
    """A covariate's values `x`; for a factor, these are the keys of its `levels`.

    Other variables are `held` at values that the rows `elsewhere` do not have.
    """

    variable: str
    x: Array
    levels: Any
    is_log: bool
    held: dict[str, str]
    elsewhere: Array

    @property
    def where(self) -> str:
        """The values held, as text."""
        return listing((f"{name} = {value}" for name, value in self.held.items()), 6)


def ternary_plot(
    names: list[Any],
    shares: Array,
    path: Array,
    along: Along | None,
    ax: Any,
    magnify: bool,
) -> Figure:
    """Points coloured by the covariate, and the fitted path or each level's mean."""
    figure, (ax,) = panels(1, ax, size=(4.4, 3.6), projection="ternary")
    sample = thinned(shares.shape[1])
    rows = sample[shares[:, sample].sum(axis=0) > 0]
    both = np.hstack([shares[:, rows], path]).T
    triangle = Triangle.on(ax, names, both / both.sum(axis=1, keepdims=True), magnify)
    triangle.include(placed := triangle.place(both, names))
    points, path = np.split(placed.T, [len(rows)], axis=1)
    is_faint = along.elsewhere[rows] if along else np.zeros(len(rows), bool)
    sizes = np.where(is_faint, 0.25, 1) * (18 if len(rows) < 300 else 9)
    title, corner, x = None, "upper left", -0.08
    if along is None:
        ax.scatter(*points, s=sizes, color=color(0), alpha=0.6, **_DOT)
        ax.plot(*path, color=color(1), label="fitted", **_MEAN)
    elif along.levels:
        title, corner = wrapped(along.variable, 20), "upper right"
        x = 0.2 if len(along.levels) < 6 else 0
        _by_level(ax, along, along.x[rows], points, path, sizes)
    else:
        _along_number(ax, along, along.x[rows], points, path, sizes)
    ax.legend(title=title, loc=corner, bbox_to_anchor=(x, 1.1), **LEGEND)
    is_lone = len(_ours(ax.lines)) < 2
    notes = (
        f"at {along.where}" if along and along.held and is_lone else "",
        "rows at other levels are small" if is_faint.any() else "",
        sample_note(len(sample), shares.shape[1]),
    )
    for old in _ours(ax.texts):
        old.remove()
    if text := wrapped("; ".join(filter(None, notes)), 70):
        place = {"transform": ax.transAxes, "ha": "center", "va": "top"}
        ax.text(0.5, -0.18, text, gid=__name__, **place, **SMALL_PRINT)
    return figure


def _ours(artists: Any) -> list[Any]:
    """The artists that calls have marked for later ones; a line stands for each fit."""
    return [artist for artist in artists if artist.get_gid() == __name__]


def _name_fits(ax: Any, along: Along) -> None:
    """Name the newest fit by its held values, and list all if there are several."""
    lines = _ours(ax.lines)
    lines[-1]._compreg_name = wrapped(along.where or f"fit {len(lines)}", 20)
    if len(lines) > 1:
        for line in lines:
            line.set_label(line._compreg_name)


def _by_level(
    ax: Any, along: Along, x: Array, points: Array, means: Array, sizes: Array
) -> None:
    """Draw each level's points and mean in a colour, with a marker for each call."""
    marker = _MARKERS[len(_ours(ax.lines)) % len(_MARKERS)]
    named = {line.get_label() for line in ax.lines}
    for mean, (i, level) in zip(means.T, along.levels.items(), strict=True):
        own, name = x == i, wrapped(level, 20)
        style = {"marker": marker, "color": color(i)}
        ax.scatter(*points[:, own], s=sizes[own], alpha=0.6, **_DOT, **style)
        ax.plot(*mean[:, None], label=None if name in named else name, **_MEAN | style)
    ax.plot([], [], [], gid=__name__, color="white", **_MEAN | {"marker": marker})
    _name_fits(ax, along)


def _along_number(
    ax: Any, along: Along, x: Array, points: Array, path: Array, sizes: Array
) -> None:
    """Draw the points on a colour scale that calls share, and a path in new dashes."""
    label, earlier = along.variable, _ours(ax.collections)
    if x.dtype.kind not in "fiu":
        days = (pd.Series(x) - along.x.min()) / pd.Timedelta(days=1)
        x, label = days.to_numpy(), f"{label} (days)"
    x, is_log = x.astype(float), along.is_log and (x > 0).all()
    scale = "log" if is_log else None
    drawn = ax.scatter(*points, s=sizes, c=x, norm=scale, gid=__name__, **_DOT)
    dashes = DASHES[len(_ours(ax.lines)) % len(DASHES)]
    ax.plot(*path, c="black", lw=1.8, ls=dashes, label="fitted", gid=__name__)
    _name_fits(ax, along)
    if earlier:
        drawn.set_norm(norm := earlier[0].norm)
        norm.autoscale(np.r_[norm.vmin, norm.vmax, x])
    else:
        place = ax.inset_axes([1.04, 0.3, 0.035, 0.6], transform=ax.transAxes)
        ax.figure.colorbar(drawn, cax=place).set_label(wrapped(label, 30))
    if is_log:
        log_scale(ax.child_axes[-1].yaxis)
