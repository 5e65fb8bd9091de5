"""Estimates with intervals: odds ratios, and the groups' effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compreg._numerics import Array
from compreg.plots.style import (
    GUIDE_LINE,
    LETTER,
    color,
    footnote,
    is_single,
    panels,
    wrapped,
)
from compreg.plots.ticks import log_scale

_MOST_NAMED, _MOST_DRAWN = 40, 400
_NAME_WIDTH = 30


def _size(labels: Sequence[Any], count: int, row: float) -> tuple[float, float]:
    """The inches of each of `count` panels, so that names leave the data their room."""
    longest = max(len(str(label)) for label in labels)
    lines = max(wrapped(label, _NAME_WIDTH).count("\n") for label in labels)
    width = (3.0 if count > 1 else 4.2) + LETTER * min(longest, _NAME_WIDTH)
    return width, 1.2 + (row + 0.16 * lines) * len(labels)


def _intervals(
    ax: Any, table: Array, colors: list[int], labels: Any, null: float
) -> None:
    """Draw rows of (estimate, lower, upper) from the top; thinly, without `labels`."""
    y, inks = np.arange(len(table)), [color(c) for c in colors]
    width, alpha, size = (0.6, 0.5, 4) if labels is None else (1.6, 1, 26)
    ax.axvline(null, **GUIDE_LINE)
    ax.hlines(y, table[:, 1], table[:, 2], colors=inks, linewidth=width, alpha=alpha)
    ax.scatter(table[:, 0], y, s=size, color=inks, zorder=3)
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
    """Odds ratios, from `logs` with rows of (estimate, lower, upper).

    `keys` holds each row's part and column. For ratios `against` a reference part, each
    column gets a panel, since their scales differ.
    """
    table = np.exp(np.clip(logs, -300, 300))
    columns = list(dict.fromkeys(name for _, name in keys))
    shared = against is None or is_single(ax) or (ax is None and len(columns) > 12)
    if shared:
        groups = [list(range(len(keys)))]
        labels = [c if against is None else f"{parts[j]}: {c}" for j, c in keys]
    else:
        groups = [[i for i, key in enumerate(keys) if key[1] == c] for c in columns]
        labels = [parts[j] for j, _ in keys]
    size = _size([labels[i] for i in groups[0]], len(groups), 0.24)
    figure, axes = panels(len(groups), ax, size=size, lone_scale=1)
    versus = "" if against is None else f" against {against}"
    xlabel = wrapped(f"Odds ratio{versus} ({100 * level:g}%\N{NO-BREAK SPACE}CI)", 34)
    for own, rows, column in zip(axes, groups, columns, strict=False):
        colors, names = [keys[i][0] for i in rows], [labels[i] for i in rows]
        _intervals(own, table[rows], colors, names, null=1)
        log_scale(own.xaxis)
        own.set_xlabel(xlabel.replace("\N{NO-BREAK SPACE}", " "))
        if not shared:
            own.set_title(wrapped(column, 30), fontsize="medium")
    return figure


def caterpillar_plot(
    effects: pd.DataFrame, reach: Array, titles: list[str], colors: list[int], ax: Any
) -> Figure:
    """A panel for each linear predictor; of many groups, evenly spaced ranks.

    The intervals `reach` below and above the effects: 2 × groups × predictors.
    """
    n = len(effects)
    size = _size(effects.index if n <= _MOST_NAMED else [""] * 16, len(titles), 0.17)
    figure, axes = panels(len(titles), ax, size=size, lone_scale=1)
    ranks = np.linspace(0, n - 1, min(n, _MOST_DRAWN)).round().astype(int)
    for j, own in enumerate(axes):
        values, (below, above) = effects.iloc[:, j].to_numpy(), reach[..., j]
        rows = np.argsort(-values)[ranks]
        table = np.column_stack([values, values - below, values + above])[rows]
        names = effects.index[rows] if n <= _MOST_NAMED else None
        _intervals(own, table, [colors[j]] * len(rows), names, null=0)
        if n > _MOST_NAMED:
            ends = [wrapped(name, _NAME_WIDTH) for name in effects.index[rows[[0, -1]]]]
            own.set_yticks([0, len(rows) - 1], ends)
        own.tick_params(axis="y", labelsize="small")
        own.set_xlabel("Random effect")
        own.set_ylabel(wrapped(effects.index.name or "Group", 30))
        own.set_title(wrapped(titles[j], 30), loc="left", fontsize="medium")
        footnote(own, f"{len(rows)} of {n:,} groups shown" if len(rows) < n else "")
    return figure
