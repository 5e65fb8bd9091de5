"""Estimates with intervals: odds ratios, and the groups' effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from compreg._numerics import Array
from compreg.plots.points import footnote
from compreg.plots.style import GUIDE, color, is_single, panels, plain

_MOST_NAMED, _MOST_DRAWN = 40, 400


def _intervals(
    ax: Any,
    table: Array,
    colors: Sequence[int],
    labels: Sequence[Any] | None,
    null: float,
) -> None:
    """Rows of (estimate, lower, upper), from the top down."""
    y, inks = np.arange(len(table)), [color(c) for c in colors]
    dense = labels is None
    ax.axvline(null, color=GUIDE, linewidth=0.8, zorder=1)
    ax.hlines(
        y,
        table[:, 1],
        table[:, 2],
        colors=inks,
        linewidth=0.6 if dense else 1.6,
        alpha=0.5 if dense else 1,
    )
    ax.scatter(table[:, 0], y, s=4 if dense else 26, color=inks, zorder=3)
    ax.set_yticks(
        [] if labels is None else y, [] if labels is None else list(map(plain, labels))
    )
    ax.set_ylim(len(table) - 0.4, -0.6)


def _ratio_axis(ax: Any) -> None:
    """A log scale with plain numbers on it, however narrow or wide the range."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high / low < 4:
        ticks = np.array(MaxNLocator(4).tick_values(low, high))
    else:
        decades = np.log10(high / low)
        steps = (1, 2, 5) if decades < 2 else (1,)
        stride = int(decades // 5) + 1
        powers = range(
            int(np.log10(low) // stride) * stride, int(np.log10(high)) + 1, stride
        )
        ticks = np.array([step * 10.0**power for power in powers for step in steps])
    ax.xaxis.set_major_locator(FixedLocator(list(ticks[ticks > 0])))
    ax.xaxis.set_major_formatter(
        FuncFormatter(
            lambda value, _: f"{value:.10g}" if 1e-4 < value < 1e5 else f"{value:.0e}"
        )
    )
    ax.xaxis.set_minor_locator(NullLocator())


def odds_ratio_plot(
    parts: Sequence[Any],
    against: Any,
    keys: list[tuple[int, str]],
    logs: Array,
    level: float,
    ax: Any,
) -> Figure:
    """For parts, a panel for each column, since their scales differ; else one panel."""
    table, columns = (
        np.exp(np.clip(logs, -300, 300)),
        list(dict.fromkeys(name for _, name in keys)),
    )
    shared = against is None or is_single(ax) or (ax is None and len(columns) > 12)
    groups = (
        [list(range(len(keys)))]
        if shared
        else [[i for i, key in enumerate(keys) if key[1] == c] for c in columns]
    )
    height = 0.9 + 0.26 * len(groups[0])
    figure, axes = panels(
        len(groups),
        ax,
        size=(4.0, height / 1.2) if len(groups) == 1 else (3.3, height + 0.3),
    )
    for own, rows in zip(axes, groups, strict=True):
        chosen = [keys[i] for i in rows]
        labels = [
            name if against is None else f"{parts[j]}: {name}" if shared else parts[j]
            for j, name in chosen
        ]
        _intervals(own, table[rows], [j for j, _ in chosen], labels, 1)
        _ratio_axis(own)
        versus = "" if against is None else f" against {against}"
        own.set_xlabel(plain(f"Odds ratio{versus} ({100 * level:g}% CI)"))
        if not shared:
            own.set_title(plain(chosen[0][1]))
    return figure


def caterpillar_plot(
    effects: pd.DataFrame,
    reach: pd.DataFrame,
    titles: list[str],
    colors: list[int],
    ax: Any,
) -> Figure:
    """A panel for each linear predictor; of many groups, evenly spaced ranks."""
    n = len(effects)
    height = 1.0 + 0.17 * n if n <= _MOST_NAMED else 4.0
    figure, axes = panels(
        len(titles), ax, size=(3.4, height / (1.4 if len(titles) == 1 else 1))
    )
    for j, own in enumerate(axes):
        values, half = effects.iloc[:, j].to_numpy(), reach.iloc[:, j].to_numpy()
        rows = np.argsort(-values)[
            np.linspace(0, n - 1, min(n, _MOST_DRAWN)).round().astype(int)
        ]
        table = np.column_stack([values, values - half, values + half])[rows]
        _intervals(
            own,
            table,
            [colors[j]] * len(rows),
            effects.index[rows] if n <= _MOST_NAMED else None,
            0,
        )
        own.tick_params(axis="y", labelsize="small")
        own.set(xlabel="Random effect", ylabel=plain(effects.index.name or "Group"))
        own.set_title(plain(titles[j]), loc="left")
        footnote(own, f"{len(rows)} of {n:,} groups shown" if len(rows) < n else "")
    return figure
