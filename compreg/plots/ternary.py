"""Observed and fitted shares on the ternary diagram."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compreg._checks.messages import listing
from compreg._numerics import Array
from compreg.plots.points import sample_note, thinned
from compreg.plots.style import DASHES, color, wrapped
from compreg.plots.ticks import log_scale
from compreg.plots.triangle import Triangle, triangles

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
    figure, (ax,) = triangles(1, ax, size=(4.4, 3.6))
    sample = thinned(shares.shape[1])
    rows = sample[shares[:, sample].sum(axis=0) > 0]
    both = np.hstack([shares[:, rows], path]).T
    triangle = Triangle.on(ax, names, both / both.sum(axis=1, keepdims=True), magnify)
    triangle.include(placed := triangle.place(both, names))
    points, path = np.split(placed.T, [len(rows)], axis=1)
    is_faint = along.elsewhere[rows] if along else np.zeros(len(rows), bool)
    sizes = np.where(is_faint, 0.25, 1) * (18 if len(rows) < 300 else 9)
    dot: dict[str, Any] = {"linewidths": 0, "clip_on": False}
    title = None
    if along is None:
        ax.scatter(*points, s=sizes, **dot, color=color(0), alpha=0.6)
        ax.plot(*path, color=color(1), label="fitted", **_MEAN)
    elif along.levels:
        title = wrapped(along.variable, 20)
        _by_level(ax, along, along.x[rows], points, path, sizes)
    else:
        _along_number(ax, along, along.x[rows], points, path, dot | {"s": sizes})
    ax.legend(
        title=title,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        loc="upper right" if title else "upper left",
        bbox_to_anchor=(
            0.2 if title and len(path.T) < 6 else 0 if title else -0.08,
            1.1,
        ),
    )
    notes = (
        f"at {along.where}" if along and along.held and len(_paths(ax)) < 2 else "",
        "rows at other levels are small" * bool(is_faint.any()),
        sample_note(len(sample), shares.shape[1]),
    )
    for old in [text for text in ax.texts if text.get_gid() == __name__]:
        old.remove()
    if text := wrapped("; ".join(filter(None, notes)), 70):
        where = {
            "transform": ax.transAxes,
            "ha": "center",
            "va": "top",
            "gid": __name__,
        }
        ax.text(0.5, -0.18, text, fontsize="x-small", color="#555555", **where)
    return figure


def _paths(ax: Any) -> list[Any]:
    return [line for line in ax.lines if line.get_gid() == __name__]


def _by_level(
    ax: Any, along: Along, x: Array, points: Array, means: Array, sizes: Array
) -> None:
    """Levels differ in colour, and several calls in their markers."""
    earlier = _paths(ax)
    marker = _MARKERS[len(earlier) % len(_MARKERS)]
    named = {line.get_label() for line in ax.lines}
    for mean, (i, level) in zip(means.T, along.levels.items(), strict=True):
        own, name = x == i, wrapped(level, 20)
        dot = {"marker": marker, "color": color(i), "linewidths": 0, "clip_on": False}
        ax.scatter(*points[:, own], s=sizes[own], alpha=0.6, **dot)
        style = _MEAN | {"marker": marker, "color": color(i)}
        ax.plot(*mean[:, None], label=None if name in named else name, **style)
    (key,) = ax.plot([], [], [], gid=__name__, **style | {"color": "white"})
    key._compreg_key = wrapped(along.where or f"fit {len(earlier) + 1}", 20), None
    for own in (*earlier, key) if earlier else ():
        own.set_label(own._compreg_key[0])


def _along_number(
    ax: Any, along: Along, x: Array, points: Array, path: Array, dot: dict[str, Any]
) -> None:
    """Paths from several calls differ in their dashes, and share one colour bar."""
    label, earlier = along.variable, _paths(ax)
    if x.dtype.kind not in "fiu":
        days = (pd.Series(x) - along.x.min()) / pd.Timedelta(days=1)
        x, label = days.to_numpy(), f"{label} (days)"
    x, is_log = x.astype(float), along.is_log and (x > 0).all()
    drawn = ax.scatter(*points, **dot, c=x, norm="log" if is_log else None)
    style = {"c": "black", "lw": 1.8, "ls": DASHES[len(earlier) % len(DASHES)]}
    (line,) = ax.plot(*path, **style, label="fitted", gid=__name__)
    line._compreg_key = (
        wrapped(along.where or f"fit {len(earlier) + 1}", 20),
        drawn.norm,
    )
    if not earlier:
        place = ax.inset_axes([1.04, 0.3, 0.035, 0.6], transform=ax.transAxes)
        ax.figure.colorbar(drawn, cax=place).set_label(wrapped(label, 30))
    else:
        drawn.set_norm(norm := earlier[0]._compreg_key[1])
        norm.autoscale(np.r_[norm.vmin, norm.vmax, x])
        for own in (*earlier, line):
            own.set_label(own._compreg_key[0])
    if is_log:
        log_scale(ax.child_axes[-1].yaxis)
