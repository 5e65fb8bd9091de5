"""Marginal means with their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from compreg._checks.messages import text
from compreg.plots.fits import trace_plot
from compreg.plots.style import is_single
from compreg.plots.traces import Trace

_MOST_AS_LEVELS = 8


def means_plot(
    panels: Mapping[Any, pd.DataFrame],
    variable: str,
    by: Sequence[str],
    label: str,
    ax: Any,
) -> Figure:
    """A panel for each title, or all on the one `ax`; a colour for each cell of `by`.

    A frame has the columns `variable`, `by`, "mean", "ci_lower" and "ci_upper".
    """
    column = pd.concat([frame[variable] for frame in panels.values()])
    levels = column.drop_duplicates().tolist()
    is_line = column.dtype.kind in "fiuM" and len(levels) > _MOST_AS_LEVELS
    shown: dict[str, list[Trace]] = {}
    for j, (title, frame) in enumerate(panels.items()):
        cells = [((), frame)]
        if by:
            cells = frame.groupby(list(by), sort=False, observed=True)
        heading = "" if len(panels) == 1 or is_single(ax) else str(title)
        for values, own in cells:
            own = own.sort_values(variable) if is_line else own
            x = own[variable]
            trace = Trace(
                x.to_numpy() if is_line else pd.Index(levels).get_indexer(x),
                own["mean"].to_numpy(float),
                (title, j),
                None if is_line else list(map(text, levels)),
                dict(zip(by, map(text, values), strict=True)),
                own[["ci_lower", "ci_upper"]].to_numpy(float).T,
                model=(0, label),
            )
            shown.setdefault(heading, []).append(trace)
    return trace_plot(shown, variable, label, ax)
