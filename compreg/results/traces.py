"""What `plot_fit` draws: a trace for each cell, series and fit, sorted into panels."""

from typing import Any

import numpy as np

from compreg._fit.record import Fit
from compreg._inference.curves import Curves
from compreg._numerics import Array
from compreg.plots.traces import Trace

_MOST_ON_ONE_AXES = 4
# On one axes, a part that spans less of it than this would be a flat line.
_LEAST_SPAN = 0.05


def fit_traces(
    curves: Curves,
    fits: list[tuple[str | None, Fit]],
    by: list[str],
    panels: list[str],
    bands: bool | str,
    alpha: float,
    ax: Any,
) -> tuple[dict[str, list[Trace]], int | None]:
    """The traces by their panel's title, and the number of columns if it matters."""
    # The curves and bands come first, since they settle which variables are held.
    cells = list(curves.cells([*panels, *by]))
    found = [
        (
            [curves.of(fit, cell) for _, fit in fits],
            curves.band(cell, alpha) if bands else None,
            curves.prediction_band(cell, alpha) if bands == "prediction" else None,
        )
        for cell in cells
    ]
    observed, elsewhere = curves.observed(), curves.elsewhere()
    series = curves.series()[0]
    n_panels = len({tuple(cell.values[name] for name in panels) for cell in cells})
    is_busy = by or bands == "prediction" or len(series) > _MOST_ON_ONE_AXES
    is_split = len(series) > 1 and (
        bool(is_busy or _has_flat_part(observed))
        if ax is None
        else np.size(ax) > n_panels
    )
    shown: dict[str, list[Trace]] = {}
    for cell, (lines, *ends) in zip(cells, found, strict=True):
        held, rows = curves.held(cell), cell.rows
        heading = [f"{name} = {held[name]}" for name in panels]
        held = {name: v for name, v in held.items() if name in by or name not in panels}
        for j, part in enumerate(series):
            band, wide = (None if own is None else own[:, j] for own in ends)
            first: dict[str, Any] = {
                "band": band,
                "wide_band": wide,
                "level": 1 - alpha,
            }
            if len(observed):
                first |= {"x": curves.x[rows], "y": observed[j, rows]}
                first["is_hollow"] = elsewhere[rows]
            title = ", ".join([str(part[0])] * is_split + heading)
            shown.setdefault(title, []).extend(
                Trace(
                    cell.grid,
                    lines[m][j],
                    part,
                    curves.levels,
                    held,
                    model=(m, name or fit.regression.name),
                    is_named=bool(name),
                    **(first if m == 0 else {}),
                )
                for m, (name, fit) in enumerate(fits)
            )
    by_part = sorted(shown.items(), key=lambda pair: series.index(pair[1][0].part))
    return dict(by_part), n_panels if is_split and n_panels > 1 else None


def _has_flat_part(observed: Array) -> bool:
    some = np.ma.masked_invalid(observed[:, :: observed.shape[1] // 3000 + 1])
    return bool(np.ma.ptp(some, axis=1).min() < _LEAST_SPAN * np.ma.ptp(some))
