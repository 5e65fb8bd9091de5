"""Curves, bands and points along a covariate or by level, in one or more panels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from compreg._numerics import Array
from compreg.plots.points import circles, merge_ties, sample_note, thinned, ties_note
from compreg.plots.style import (
    GUIDE_LINE,
    LETTER,
    SMALL_PRINT,
    panels,
    width_of,
    wrapped,
)
from compreg.plots.ticks import level_labels, log_scale, name_levels
from compreg.plots.traces import Key, Trace


@dataclass
class _Drawn:
    """What an Axes holds, so that a later call can draw it afresh beside its own."""

    traces: list[Trace] = field(default_factory=list)
    artists: list[Any] = field(default_factory=list)


def trace_plot(
    shown: Mapping[str, list[Trace]],
    xlabel: str,
    ylabel: str,
    ax: Any,
    *,
    logs: str = "",
    columns: int | None = None,
) -> Figure:
    """A panel for each title in `shown`; `logs` names the axes with a log scale."""
    key, count = Key([t for own in shown.values() for t in own]), len(shown)
    if key.traces[0].grid.dtype.kind == "m":
        xlabel += " (days)"
    side = count if count <= 4 else math.ceil(math.sqrt(count))
    # One more column, if only that fills the last row.
    columns = columns or side + (count % side > 0 and count % (side + 1) == 0)
    size = _panel_size(key, count, columns)
    figure, axes = panels(count, ax, size=size, columns=columns, lone_scale=1)

    states = [_take_over(*pair) for pair in zip(axes, shown.values(), strict=True)]
    key = Key([t for state in states for t in state.traces], [s.traces for s in states])
    notes = _draw(axes, states, key)
    columns = columns if ax is None else 1
    for i, (own, title) in enumerate(zip(axes, shown, strict=True)):
        inches = size[0] - 0.6 if ax is None else width_of(own)
        _scale_axes(own, key, inches, logs)
        if title:
            own.set_title(wrapped(title, int(inches / LETTER)), fontsize="medium")
        if ax is not None or i + columns >= count:
            own.set_xlabel(wrapped(xlabel, int(inches / LETTER)))
        elif key.levels:
            own.tick_params(labelbottom=False)
        if i % columns == 0:
            own.set_ylabel(wrapped(ylabel, 45 if count == 1 else 26))
    if ax is None:
        _share_scales(axes, [state.traces[0].part for state in states], key)
    corner = axes[columns - 1]
    key.legend(corner, outside=ax is None)
    if ax is None and count > 1:
        if notes:
            text = wrapped(notes, int(1.3 * figure.get_figwidth() / LETTER))
            figure.suptitle(text, x=0.99, ha="right", **SMALL_PRINT)
    else:
        text = wrapped(notes, int(1.35 * inches / LETTER))
        text += "\n" if title and notes else ""
        corner.set_title(text, loc="right", **SMALL_PRINT)
    return figure


def _panel_size(key: Key, count: int, columns: int) -> tuple[float, float]:
    """The inches of each of `count` panels, with room for the levels' names."""
    width, height = (3.1, 2.5) if count > 1 else (5.8, 4.0)
    if key.levels:
        wanted = 0.25 * len(key.levels) * len(key.groups) ** 0.5
        width = np.clip(wanted, width, 2 * width)
        height += level_labels(key.levels, width - 0.6)[2] / math.ceil(count / columns)
    return width, height


def _share_scales(axes: list[Any], parts: list[Any], key: Key) -> None:
    """Give the panels of each part the same limits, so that they can be compared."""
    for ax, part in zip(axes, parts, strict=True):
        if (first := axes[parts.index(part)]) is not ax:
            first.update_datalim(ax.dataLim.get_points())
            ax.sharey(first)
            ax.sharex(first)
            first.autoscale_view(scalex=not key.levels)


def _take_over(ax: Any, traces: list[Trace]) -> _Drawn:
    """Join new traces to those that an earlier call left on the axes."""
    old = getattr(ax, "_compreg_traces", _Drawn())
    is_there = set(old.artists) <= set(ax.get_children())
    same_kind = old.traces and bool(old.traces[0].levels) == bool(traces[0].levels)
    if not (is_there and same_kind):
        old = _Drawn()
    for artist in old.artists:
        artist.remove()
    call = 1 + max((trace.call for trace in old.traces), default=-1)
    ax._compreg_traces = _Drawn(old.traces + [replace(t, call=call) for t in traces])
    return ax._compreg_traces


def _draw(axes: list[Any], states: list[_Drawn], key: Key) -> str:
    """Draw every trace, and return what a reader must be told of them."""
    points = {}
    for state in states:
        for t in state.traces:
            # Two fits of the same rows show them once.
            earlier = (other for other in state.traces if other in points)
            if len(t.y) and not any(map(t.has_rows_of, earlier)):
                points[t] = _points(t)
    most = max((counts.max(initial=1) for _, counts in points.values()), default=1)
    n_shown = {t: counts.sum() for t, (_, counts) in points.items()}
    n = max(sum(n_shown.get(t, 0) for t in state.traces) for state in states)
    for ax, state in zip(axes, states, strict=True):
        before = set(ax.get_children())
        for t in state.traces:
            if t in points:
                _draw_points(ax, t, key, *points[t], most, n)
            _draw_curve(ax, t, key, over_points=t in points)
        if state.traces[0].is_residual:
            ax.axhline(0, **GUIDE_LINE)
        state.artists = [one for one in ax.get_children() if one not in before]
    of_part = [t for t in points if t.part == next(iter(points)).part]
    notes = (
        key.common and f"at {key.common}",
        "rows at other levels are hollow" * any(t.is_hollow.any() for t in points),
        sample_note(sum(n_shown[t] for t in of_part), sum(len(t.y) for t in of_part)),
        "0 and 1 are off this scale" * any(np.isinf(t.y).any() for t in points),
        ties_note(most),
        "these errors give no band" * any(_lacks_band(t) for t in key.traces),
    )
    return "; ".join(filter(None, notes))


def _lacks_band(t: Trace) -> bool:
    return not t.levels and t.band is not None and bool(np.isnan(t.band).all())


def _points(t: Trace) -> tuple[Array, Array]:
    """The rows of a trace to draw, and how many tied rows each stands for."""
    rows = thinned(len(t.y), abs(t.y)) if t.is_residual else thinned(len(t.y))
    rows = rows[np.isfinite(t.y[rows])]
    if t.is_residual:
        return rows, np.ones(len(rows), int)
    first, counts = merge_ties(t.x[rows], t.y[rows], t.hollow(rows))
    return rows[first], counts


def _draw_points(
    ax: Any, t: Trace, key: Key, rows: Array, counts: Array, most: int, n: int
) -> None:
    """Draw `_points`, at sizes that suit up to `most` ties and `n` rows a panel."""
    ink, marker, (shift, slot) = key.ink(t), key.marker(t), key.dodge(t)
    tied, is_hollow = counts > 1, t.hollow(rows)
    solid, hollow = ~tied & ~is_hollow, ~tied & is_hollow
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows)) * ~tied
    x, y = key.place(t, t.x[rows], shift + slot * jitter), t.y[rows]
    size, alpha = (4.0, 0.6) if n < 200 else (3.0, 0.45) if n < 2000 else (2.0, 0.3)
    ax.plot(x[solid], y[solid], marker, ms=size, mew=0, alpha=alpha, color=ink)
    if hollow.any():
        edge = {"fc": "none", "ec": ink, "lw": 0.5, "alpha": alpha}
        ax.scatter(x[hollow], y[hollow], 0.8 * size**2, marker=marker, **edge)
    circles(ax, x[tied], y[tied], counts[tied], most, ink, 0.3 * ~is_hollow[tied])


def _draw_curve(ax: Any, t: Trace, key: Key, over_points: bool) -> None:
    """Draw a trace's curve and bands, or for a factor its means and intervals."""
    ink, grid = key.ink(t), key.place(t, t.grid, key.dodge(t)[0])
    for band, opacity, thickness in ((t.band, 0.22, 1.6), (t.wide_band, 0.1, 7)):
        if band is None or np.isnan(band).all():
            continue
        if not t.levels:
            ax.fill_between(grid, *band, color=ink, alpha=opacity, linewidth=0)
        elif band is t.band:
            shade = "black" if over_points else ink
            ax.vlines(grid, *band, color=shade, linewidth=thickness, zorder=3)
        else:
            ax.vlines(grid, *band, color=ink, linewidth=thickness, alpha=0.25)
    if t.levels and t.band is not None:
        for at in np.flatnonzero(np.isnan(t.band).any(axis=0) & np.isfinite(t.curve)):
            place = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
            ax.annotate("no interval", (grid[at], t.curve[at]), size="x-small", **place)
    ax.plot(grid, t.curve, **key.line(t), zorder=4)


def _scale_axes(ax: Any, key: Key, inches: float, logs: str) -> None:
    first = key.traces[0]
    if key.levels:
        name_levels(ax, key.levels, inches)
    elif "x" in logs:
        x = np.concatenate([t.x if len(t.x) else t.grid for t in key.traces])
        log_scale(ax.xaxis, None if x.min() > 0 else x[x > 0].min())
    elif first.grid.dtype.kind in "MO":
        ax.xaxis.set_major_locator(dates := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(dates))
    if "y" in logs:
        log_scale(ax.yaxis)
