"""Regions of highest density: a curve for two parts, ternary contours for three."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from compreg._numerics import Array
from compreg._numerics.logratios import ilr_contrasts, softmax
from compreg.plots.style import color, label_ternary, panels, plain

_MOST_POINTS = 5_000
_INK, _POINTS = "#0B3C5D", "#B34700"
_ZOOM_BELOW = 0.5
_TRACE_BELOW = 0.02
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Panel:
    """A density of two or three parts.

    `log_density` takes log shares, as `draws` holds them. `levels` are log densities,
    one for each probability. `data` holds parts in any unit.
    """

    parts: list[Any]
    log_density: Callable[[Array], Array]
    draws: Array
    levels: Array
    data: Array | None


def plot_densities(
    shown: Sequence[Panel],
    probs: Array,
    measure: str,
    ax: Any,
    legend: bool,
    magnify: bool,
) -> Figure:
    """Draw each panel, with the regions that hold the ascending `probs`."""
    labels = [f"{100 * p:g}%" for p in probs]
    tints = np.linspace(0.6, 0.14, len(probs))[:, None]
    fills = [tuple(fill) for fill in 1 - tints * (1 - np.array(to_rgb(color(0))))]
    measure = f"{measure.capitalize()} measure"
    is_curve = len(shown[0].parts) == 2
    figure, axes = panels(
        len(shown),
        ax,
        columns=2 if len(shown) == 4 else None,
        size=(4.4, 2.7) if is_curve else (3.8, 3.4),
        projection=None if is_curve else "ternary",
    )
    for one, panel in zip(axes, shown, strict=True):
        if is_curve:
            _draw_curve(one, panel, fills)
            one.set_ylabel(f"Density ({measure})")
        else:
            _draw_contours(one, panel, fills, labels, magnify)
    if not legend:
        return figure
    handles: list[Any] = [
        Patch(facecolor=fill, edgecolor=_INK, linewidth=0.5, label=label)
        for fill, label in zip(fills, labels, strict=True)
    ]
    if (data := shown[0].data) is not None:
        label = "Data" if len(data) <= _MOST_POINTS else f"{_MOST_POINTS:,} of the data"
        marker = "|" if is_curve else "."
        handles.append(Line2D([], [], ls="", marker=marker, c=_POINTS, label=label))
    key: dict[str, Any] = {
        "handles": handles,
        "title": "Probability" if is_curve else f"Probability\n({measure})",
        "frameon": False,
        "fontsize": "small",
        "title_fontsize": "small",
        "alignment": "left",
    }
    if is_curve:
        axes[0].legend(loc="upper left", bbox_to_anchor=(1, 1), **key)
    elif ax is None and len(axes) > 1:
        key |= {"title": f"Probability ({measure})", "alignment": "center"}
        figure.legend(loc="outside lower center", ncols=len(handles), **key)
    else:
        axes[0].legend(loc="upper left", bbox_to_anchor=(0.78, 1.12), **key)
    return figure


def _points(panel: Panel) -> Array:
    """The shares to show; a row may have none of a subcomposition's parts."""
    data = np.empty((0, len(panel.parts))) if panel.data is None else panel.data
    if len(data) > _MOST_POINTS:
        data = np.random.default_rng(0).choice(data, _MOST_POINTS, replace=False)
    data = data[data.any(axis=1)]
    return data / data.sum(axis=1, keepdims=True)


def _mesh(draws: Array, size: int) -> Array:
    """Shares, on the first axis, of a log-ratio mesh that is finest among the draws.

    An even mesh of the simplex would miss a density that hugs an edge or a point.
    """
    contrasts = ilr_contrasts(draws.shape[1])
    _, directions = np.linalg.eigh(np.atleast_2d(np.cov((draws @ contrasts).T)))
    contrasts = contrasts @ directions
    axes = []
    for values in (draws @ contrasts).T:
        even = np.linspace(values.min(), values.max(), size // 2)
        beyond = np.ptp(values) * np.geomspace(0.01, 0.5, 8)
        dense = np.quantile(values, np.linspace(0, 1, size // 2)[1:-1])
        axes.append(np.unique(np.r_[even[0] - beyond, even, dense, even[-1] + beyond]))
    return softmax(np.tensordot(contrasts, np.array(np.meshgrid(*axes)), 1))


def _on_mesh(panel: Panel, size: int) -> tuple[Array, Array]:
    shares = _mesh(panel.draws, size)
    logs = np.log(np.maximum(shares.reshape(len(shares), -1).T, 1e-300))
    return shares, panel.log_density(logs).reshape(shares.shape[1:])


def _draw_curve(ax: Any, panel: Panel, fills: list[Any]) -> None:
    (x, _), logs = _on_mesh(panel, 3000)
    density = np.exp(logs)
    for level, fill in zip(panel.levels[::-1], fills[::-1], strict=True):
        ax.fill_between(x, density, where=logs >= level, color=fill, linewidth=0)
    ax.plot(x, density, color=_INK, linewidth=1.2)
    points = _points(panel)[:, 0]
    rug = {"transform": ax.get_xaxis_transform(), "color": _POINTS, "linewidth": 0.6}
    ax.vlines(points, 0, 0.03, alpha=min(1, 0.1 + 100 / (len(points) + 1)), **rug)
    seen = np.r_[np.quantile(np.exp(panel.draws[:, 0]), [5e-4, 1 - 5e-4]), points]
    margin = 0.1 * np.ptp(seen) if np.ptp(seen) < _ZOOM_BELOW else 1
    ax.set_xlim(max(0, seen.min() - margin), min(1, seen.max() + margin))
    ax.set_ylim(bottom=0)
    first, second = map(plain, panel.parts)
    ax.set_xlabel(f"{first} / ({first} + {second})")


def _zoom(ax: Any, shares: Array) -> None:
    """Show only the triangle around `shares`, if that is a small one."""
    least = shares.min(axis=0)
    least = np.maximum(least - 0.08 * (1 - least.sum()), 0)
    side = 1 - least.sum()
    if side >= _ZOOM_BELOW:
        return
    ax.set_ternary_min(*least)
    for axis, low in zip((ax.taxis, ax.laxis, ax.raxis), least, strict=True):
        ticks = np.array(MaxNLocator(5, steps=[1, 2, 5]).tick_values(low, low + side))
        ticks = ticks[np.abs(ticks - low - side / 2) < 0.46 * side]
        axis.set_ticks(ticks, [f"{tick:.12g}" for tick in ticks])


def _magnifiers(draws: Array) -> Array:
    """For each part, the power of ten that would lift it off the triangle's edge."""
    low, high = np.quantile(draws, [0.02, 0.98], axis=0)
    unseen = high < _TRACE_BELOW * (1 - low.sum())
    return np.where(unseen, np.floor(np.log10(1 / np.maximum(high, 1e-300))), 0)


def _draw_contours(
    ax: Any, panel: Panel, fills: list[Any], labels: list[str], magnify: bool
) -> None:
    shares, logs = _on_mesh(panel, 220)
    draws = np.exp(panel.draws)
    powers = magnify * _magnifiers(draws)

    def shown(parts: Array) -> Array:
        scaled = parts * 10**powers
        return scaled / scaled.sum(axis=1, keepdims=True)

    mesh, points = shown(shares.reshape(3, -1).T), shown(_points(panel))
    names = [
        f"{part} × 10{f'{power:.0f}'.translate(_SUPERSCRIPTS)}" if power else part
        for part, power in zip(panel.parts, powers, strict=True)
    ]
    label_ternary(ax, names)
    enclosed = mesh[logs.ravel() >= panel.levels[-1]]
    _zoom(ax, np.vstack([enclosed, points, shown(draws[:200])]))
    # mpltern contours only triangulations; the plain methods take a curved mesh.
    x, y = ax.transProjection.transform(mesh).T.reshape(2, *logs.shape)
    levels, kept = np.unique(panel.levels, return_index=True)
    logs = np.maximum(logs, levels[0] - 50)
    top = max(logs.max(), levels[-1]) + 1
    Axes.contourf(
        ax, x, y, logs, [*levels, top], colors=[fills[i] for i in kept], zorder=0.4
    )
    lines = Axes.contour(
        ax,
        x,
        y,
        logs,
        levels,
        colors=_INK,
        linewidths=0.6,
        linestyles="solid",
        zorder=2,
    )
    if len(points):
        size, alpha = (
            np.clip(1500 / len(points), 1, 8),
            np.clip(600 / len(points), 0.4, 0.9),
        )
        ax.scatter(
            *points.T, s=size, c=_POINTS, alpha=alpha, linewidths=0, clip_on=False
        )
    _label_contours(ax, lines.allsegs, [labels[i] for i in kept])


def _label_contours(ax: Any, contours: list[list[Array]], labels: list[str]) -> None:
    """Name each level on its longest line, clear of the edges and the other names."""
    taken: list[Array] = []
    for pieces, label in zip(contours[::-1], labels[::-1], strict=True):
        lengths = [np.linalg.norm(np.diff(p, axis=0), axis=1).sum() for p in pieces]
        if not any(lengths):
            continue
        line = pieces[int(np.argmax(lengths))]
        places = ax.transAxes.inverted().transform(ax.transData.transform(line))
        x, y = places.T
        room = 3 * np.minimum(y, (1 - y) / 2 - np.abs(x - 0.5))
        apart = np.min(
            [np.full(len(x), 0.15), *(np.hypot(*(places - t).T) for t in taken)], axis=0
        )
        best = np.argmax(np.minimum(np.minimum(room + 0.05, apart), 0.13) + 0.01 * room)
        if apart[best] < 0.05 or np.ptp(places, axis=0).max() < 0.05:
            continue
        taken.append(places[best])
        halo = [withStroke(linewidth=2, foreground="white")]
        style: dict[str, Any] = {"ha": "center", "va": "center", "size": "x-small"}
        Axes.text(
            ax,
            line[best, 0],
            line[best, 1],
            label,
            color=_INK,
            path_effects=halo,
            **style,
        )
