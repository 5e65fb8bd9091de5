"""Estimates with intervals: odds ratios, and the groups' effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compreg._numerics import Array
from compreg.plots.points import footnote
from compreg.plots.style import GUIDE, LETTER, color, is_single, panels, wrapped
from compreg.plots.ticks import log_scale

_MOST_NAMED, _MOST_DRAWN = 40, 400
_NAME_WIDTH = 30


def _size(labels: Sequence[Any], count: int, row: float) -> tuple[float, float]:
    """The inches of each of `count` panels, so that names leave the data their room."""
    longest = max(len(str(label)) for label in labels)
    lines = max(wrapped(label, _NAME_WIDTH).count("\n") for label in labels)
    width = (3.0 if count > 1 else 4.2) + LETTER * min(longest, _NAME_WIDTH)
    scale = 1.4 if count == 1 else 1
    return width / scale, (1.2 + (row + 0.16 * lines) * len(labels)) / scale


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
    names = [] if labels is None else [wrapped(v, _NAME_WIDTH) for v in labels]
    ax.set_yticks(y[: len(names)], names)
    ax.set_ylim(len(table) - 0.4, -0.6)


def odds_ratio_plot(
    parts: Sequence[Any],
    against: Any,
    keys: list[tuple[int, str]],
    logs: Array,
    level: float,
    ax: Any,
) -> Figure:
    """For parts, a panel for each column, since their scales differ; else one panel."""
    table = np.exp(np.clip(logs, -300, 300))
    columns = list(dict.fromkeys(name for _, name in keys))
    shared = against is None or is_single(ax) or (ax is None and len(columns) > 12)
    groups = (
        [list(range(len(keys)))]
        if shared
        else [[i for i, key in enumerate(keys) if key[1] == c] for c in columns]
    )
    labels = [
        name if against is None else f"{parts[j]}: {name}" if shared else parts[j]
        for j, name in keys
    ]
    size = _size([labels[i] for i in groups[0]], len(groups), 0.24)
    figure, axes = panels(len(groups), ax, size=size)
    for own, rows in zip(axes, groups, strict=True):
        chosen = [keys[i] for i in rows]
        names = [labels[i] for i in rows]
        _intervals(own, table[rows], [j for j, _ in chosen], names, 1)
        log_scale(own.xaxis)
        versus = "" if against is None else f" against {against}"
        own.set_xlabel(
            wrapped(f"Odds ratio{versus} ({100 * level:g}%\xa0CI)", 34).replace(
                "\xa0", " "
            )
        )
        if not shared:
            own.set_title(wrapped(chosen[0][1], 30), fontsize="medium")
    return figure


def caterpillar_plot(
    effects: pd.DataFrame,
    reach: Array,
    titles: list[str],
    colors: list[int],
    ax: Any,
) -> Figure:
    """A panel for each linear predictor; of many groups, evenly spaced ranks.

    The intervals `reach` below and above the effects: 2 × groups × predictors.
    """
    n = len(effects)
    size = _size(effects.index if n <= _MOST_NAMED else [""] * 16, len(titles), 0.17)
    figure, axes = panels(len(titles), ax, size=size)
    for j, own in enumerate(axes):
        values, (below, above) = effects.iloc[:, j].to_numpy(), reach[..., j]
        ranks = np.linspace(0, n - 1, min(n, _MOST_DRAWN)).round().astype(int)
        rows = np.argsort(-values)[ranks]
        table = np.column_stack([values, values - below, values + above])[rows]
        _intervals(
            own,
            table,
            [colors[j]] * len(rows),
            effects.index[rows] if n <= _MOST_NAMED else None,
            0,
        )
        if n > _MOST_NAMED:
            ends = [wrapped(name, _NAME_WIDTH) for name in effects.index[rows[[0, -1]]]]
            own.set_yticks([0, len(rows) - 1], ends)
        own.tick_params(axis="y", labelsize="small")
        own.set(
            xlabel="Random effect", ylabel=wrapped(effects.index.name or "Group", 30)
        )
        own.set_title(wrapped(titles[j], 30), loc="left", fontsize="medium")
        footnote(own, f"{len(rows)} of {n:,} groups shown" if len(rows) < n else "")
    return figure
