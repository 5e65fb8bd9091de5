"""Regions of highest density: a curve for two parts, ternary contours for three."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from scipy import ndimage

from compreg._numerics import Array
from compreg._numerics.logratios import ilr_contrasts, softmax
from compreg.plots.contour_labels import Contour, label_contours
from compreg.plots.style import GUIDE, LEGEND, color, panels, plain
from compreg.plots.triangle import ZOOM_BELOW, Triangle, positions

_MOST_POINTS = 5_000
_LONE_POINTS = "#B34700"
_LEAST_ISLAND = 0.0025
_DASHES = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)))
_MARKERS = "o^sDvP"


@dataclass(frozen=True)
class Layer:
    """A density of two or three parts.

    `log_density` takes log shares, as `draws` holds them. `levels` are log densities,
    one for each of the ascending `probs`. `data` holds parts in any unit.
    """

    parts: list[Any]
    log_density: Callable[[Array], Array]
    draws: Array
    probs: Array
    levels: Array
    data: Array | None
    label: Any
    color: Any


@dataclass
class _Drawn:
    """What an Axes holds, from which its key, limits and labels are made afresh.

    `groups` pairs labels with hues, `points` artists with hues, and `lines` contour
    sets with their probabilities. `tints` gives each probability's opacity.
    """

    parts: list[Any]
    groups: list[tuple[Any, Any]] = field(default_factory=list)
    tints: dict[float, float] = field(default_factory=dict)
    points: list[tuple[Any, Any]] = field(default_factory=list)
    most_rows: int = 0
    shares: list[float] = field(default_factory=list)
    contours: list[Contour] = field(default_factory=list)
    lines: list[tuple[Any, Array]] = field(default_factory=list)
    texts: list[Any] = field(default_factory=list)

    def dashes(self, prob: float) -> Any:
        """A contour's dashes, which tell its probability if labels would crowd."""
        rank = sorted(self.tints).index(prob) if len(self.lines) > 1 else 0
        return _DASHES[rank % len(_DASHES)]

    def dot_color(self, hue: Any) -> Any:
        """The points' colour: a contrast to a lone density, or else their group's."""
        is_lone = self.groups == [(None, to_rgb(color(0)))]
        return _LONE_POINTS if is_lone else _darker(hue)


def plot_layers(
    shown: Sequence[Sequence[Layer]], measure: str, ax: Any, legend: bool, magnify: bool
) -> Figure:
    """Draw the layers of each panel, over any that its axes already hold."""
    measure, n = f"{measure.capitalize()} measure", len(shown)
    if is_curve := len(shown[0][0].parts) == 2:
        figure, axes = panels(n, ax, size=(4.4, 2.7))
    else:
        longest = max(len(str(layer.label)) for layer in shown[0])
        size = 3.8 + (n == 1) * 0.09 * max(longest - 6, 0), 3.4
        columns = 2 if n == 4 else None
        figure, axes = panels(n, ax, size=size, columns=columns, projection="ternary")
    for one, layers in zip(axes, shown, strict=True):
        if not (one.has_data() and hasattr(one, "_compreg_densities")):
            one._compreg_densities = _Drawn(layers[0].parts)
        drawn = one._compreg_densities
        positions(drawn.parts, layers[0].parts)  # refuses other parts than the axes'
        if not is_curve:
            draws = np.exp(np.vstack([layer.draws for layer in layers]))
            triangle = Triangle.on(one, layers[0].parts, draws, magnify)
        # Fills are see-through, and paler for groups, so that none hides another.
        ends = (0.5, 0.12) if len(layers) + len(drawn.groups) == 1 else (0.25, 0.06)
        for layer in layers:
            default = color(len(drawn.groups))
            hue = to_rgb(default if layer.color is None else layer.color)
            tints = np.linspace(*ends, len(layer.probs))
            drawn.groups.append((layer.label, hue))
            drawn.tints |= dict(zip(layer.probs, tints, strict=True))
            if layer.data is not None:
                drawn.most_rows = max(drawn.most_rows, len(layer.data))
            if is_curve:
                _draw_curve(one, drawn, layer, hue, tints)
                one.set_ylabel(f"Density ({measure})")
            else:
                _draw_contours(triangle, drawn, layer, hue, tints)
        _restyle(one, drawn)
    if legend:
        _draw_legend(figure, axes, measure)
    return figure


def _draw_legend(figure: Any, axes: list[Any], measure: str) -> None:
    """Put the key beside the first panel, or below a figure that the panels fill."""
    drawn = axes[0]._compreg_densities
    handles = _key(drawn)
    for old in [old for old in figure.legends if old.get_gid() == __name__]:
        old.remove()
    if len(drawn.parts) == 2:
        title, corner = "Probability", (1.0, 1.0)
    elif 1 < len(axes) == len(figure.axes) and figure.get_constrained_layout():
        title = f"Probability ({measure})"
        below = {"loc": "outside lower center", "ncols": min(len(handles), 6)}
        style = LEGEND | below | {"alignment": "center"}
        figure.legend(handles=handles, title=title, **style).set_gid(__name__)
        return
    else:
        title = f"Probability\n({measure})"
        corner = (0.78 if len(handles) < 6 else 0.9, 1.12)
    place = {"loc": "upper left", "bbox_to_anchor": corner}
    axes[0].legend(handles=handles, title=title, **place, **LEGEND)


def _restyle(ax: Any, drawn: _Drawn) -> None:
    """Suit the points, lines and labels to all that the axes now hold."""
    for artist, hue in drawn.points:
        artist.set_color(drawn.dot_color(hue))
    if not drawn.lines:
        return
    dots = np.vstack([np.empty((0, 2)), *(a.get_offsets() for a, _ in drawn.points)])
    is_lone = len(drawn.lines) == 1
    size = np.clip((100 if is_lone else 60) / max(len(dots), 1) ** 0.5, 2.5, 9)
    # Where groups overlap, their points would bury the contours.
    zorder = 2.5 if is_lone and len(dots) < 300 else 1.5
    for artist, _ in drawn.points:
        artist.set(sizes=[size], alpha=0.85 if is_lone else 0.7, zorder=zorder)
    for lines, probs in drawn.lines:
        dashes = [drawn.dashes(p) for p in probs]
        widths = [1.2 if dash == "-" and not is_lone else 0.8 for dash in dashes]
        lines.set(linewidth=widths, linestyle=dashes)
    for text in drawn.texts:
        text.remove()
    drawn.texts = label_contours(ax, drawn.contours, dots) if is_lone else []


def _darker(hue: Any) -> tuple[float, ...]:
    """A shade that shows against the hue's own fills."""
    return tuple(0.72 * channel for channel in hue)


def _key(drawn: _Drawn) -> list[Any]:
    """The legend's handles: the probabilities, the data, and the named groups."""
    is_lone, has_dots = len(drawn.groups) == 1, bool(drawn.lines and drawn.points)
    hue = drawn.groups[0][1] if is_lone else to_rgb(GUIDE)
    edge: dict[str, Any] = {"ec": _darker(hue), "lw": 0.8}
    handles: list[Any] = [
        Patch(fc=(*hue, tint), ls=drawn.dashes(p), label=f"{100 * p:g}%", **edge)
        for p, tint in sorted(drawn.tints.items())
    ]
    if (n := drawn.most_rows) and (is_lone or not has_dots or n > _MOST_POINTS):
        label = "Data" if n <= _MOST_POINTS else f"{_MOST_POINTS:,} of the data"
        dots, marker = drawn.dot_color(hue), "." if drawn.lines else "|"
        handles.append(Line2D([], [], ls="", marker=marker, c=dots, label=label))
    markers = cycle(_MARKERS if has_dots and not is_lone else [""])
    return handles + [
        Line2D([], [], c=own, marker=marker, ms=4, label=plain(label))
        for (label, own), marker in zip(drawn.groups, markers, strict=False)
        if label is not None
    ]


def _points(layer: Layer) -> Array:
    """The shares to show; a row may have none of a subcomposition's parts."""
    data = np.empty((0, len(layer.parts))) if layer.data is None else layer.data
    if len(data) > _MOST_POINTS:
        data = np.random.default_rng(0).choice(data, _MOST_POINTS, replace=False)
    data = data[data.any(axis=1)]
    return data / data.sum(axis=1, keepdims=True)


def _on_mesh(layer: Layer, size: int) -> tuple[Array, Array]:
    """Shares, on the first axis, and the log density, on a mesh of log-ratios.

    It is finest among the draws: an even mesh of the simplex would miss a density that
    hugs an edge or a point.
    """
    contrasts = ilr_contrasts(len(layer.parts))
    _, directions = np.linalg.eigh(np.atleast_2d(np.cov((layer.draws @ contrasts).T)))
    contrasts = contrasts @ directions
    axes, nodes = [], []
    for values in (layer.draws @ contrasts).T:
        low, high = np.quantile(values, [5e-4, 1 - 5e-4])
        even = np.linspace(low, high, size // 2)
        beyond = np.ptp(values) * np.geomspace(0.005, 0.6, 14)
        dense = np.quantile(values, np.linspace(0, 1, size // 2)[1:-1])
        axes.append(np.unique(np.r_[low - beyond, even, dense, high + beyond]))
        nodes.append(np.searchsorted(axes[-1][:-1], values))
    mesh = np.array(np.meshgrid(*axes, indexing="ij"))
    shares = softmax(np.tensordot(contrasts, mesh, 1))
    logs = np.log(np.maximum(shares.reshape(len(shares), -1).T, 1e-300))
    logs = layer.log_density(logs).reshape(shares.shape[1:])
    # The Lebesgue measure raises far tails into slivers at the edge that hold nothing.
    islands, n = ndimage.label(logs >= layer.levels[-1], np.ones((3,) * logs.ndim))
    held = np.bincount(islands[tuple(nodes)], minlength=n + 1) / len(layer.draws)
    at_edge = islands[shares.min(axis=0) < 0.1 * np.exp(layer.draws).min(1).mean()]
    slivers = np.intersect1d(at_edge, 1 + np.flatnonzero(held[1:] < _LEAST_ISLAND))
    return shares, np.where(np.isin(islands, slivers), -np.inf, logs)


def _draw_curve(ax: Any, drawn: _Drawn, layer: Layer, hue: Any, tints: Array) -> None:
    shares, logs = _on_mesh(layer, 3000)
    j = positions(drawn.parts, layer.parts)[0]
    x, density, points = shares[j], np.exp(logs), _points(layer)[:, j]
    # The regions are nested, so each adds what the next lacks of its tint.
    opacities = 1 - (1 - tints) / (1 - np.r_[tints[1:], 0])
    for level, alpha in zip(layer.levels, opacities, strict=True):
        ax.fill_between(x, density, where=logs >= level, color=hue, alpha=alpha, lw=0)
    ax.plot(
        x, np.where(density > 0, density, np.nan), color=_darker(hue), linewidth=1.2
    )
    rug = {"transform": ax.get_xaxis_transform(), "linewidth": 0.6}
    alpha = min(1, 0.2 + 100 / (len(points) + 1))
    drawn.points.append((ax.vlines(points, 0, 0.03, alpha=alpha, **rug), hue))
    seen = np.r_[np.quantile(np.exp(layer.draws[:, j]), [5e-3, 1 - 5e-3]), points]
    drawn.shares += [seen.min(), seen.max()]
    low, high = min(drawn.shares), max(drawn.shares)
    margin = 0.1 * (high - low) if high - low < ZOOM_BELOW else 1
    ax.set_xlim(max(0, low - margin), min(1, high + margin))
    ax.set_ylim(0, 1.05 * ax.dataLim.y1)
    first, second = map(plain, drawn.parts)
    ax.set_xlabel(f"{first} / ({first} + {second})")


def _draw_contours(
    triangle: Triangle, drawn: _Drawn, layer: Layer, hue: Any, tints: Array
) -> None:
    ax, ink, (shares, logs) = triangle.ax, _darker(hue), _on_mesh(layer, 220)
    mesh = triangle.place(shares.reshape(3, -1).T, layer.parts)
    points = triangle.place(_points(layer), layer.parts)
    # Rows on the boundary can give a level of 0, whose region is all that there is.
    lowest = np.where(np.isfinite(layer.levels), layer.levels, logs.max() - 50)
    levels, kept = np.unique(lowest, return_index=True)
    centre = triangle.place(np.exp(layer.draws[:20]), layer.parts)
    triangle.include(np.vstack([mesh[logs.ravel() >= levels[0]], points, centre]))
    # mpltern contours only triangulations; the plain methods take a curved mesh.
    x, y = ax.transProjection.transform(mesh).T.reshape(2, *logs.shape)
    logs = np.maximum(logs, levels[0] - 50)
    top = max(logs.max(), levels[-1]) + 1
    fills = [(*hue, tint) for tint in tints[kept]]
    Axes.contourf(ax, x, y, logs, [*levels, top], colors=fills, zorder=0.6)
    lines = Axes.contour(ax, x, y, logs, levels, colors=[ink], zorder=2)
    if len(points) > 1000:
        lines.set_path_effects([withStroke(linewidth=1.8, foreground="white")])
    if len(points):
        marker = _MARKERS[len(drawn.lines) % len(_MARKERS)]
        dots = ax.scatter(*points.T, marker=marker, lw=0, clip_on=False)
        drawn.points.append((dots, hue))
    drawn.lines.append((lines, layer.probs[kept]))
    drawn.contours += [
        (f"{100 * p:g}%", ink, pieces)
        for p, pieces in zip(layer.probs[kept], lines.allsegs, strict=True)
    ]
