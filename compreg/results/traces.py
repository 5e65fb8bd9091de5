"""What `plot_fit` draws: a trace for each cell, series and fit, sorted into panels."""

from dataclasses import replace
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
    if ax is None:
        is_split = len(series) > 1 and bool(is_busy or _has_flat_part(observed))
    else:
        is_split = len(series) > 1 and np.size(ax) > n_panels
    shown: dict[str, list[Trace]] = {}
    for cell, (lines, *ends) in zip(cells, found, strict=True):
        held, rows = curves.held(cell), cell.rows
        heading = [f"{name} = {held[name]}" for name in panels]
        held = {name: v for name, v in held.items() if name in by or name not in panels}
        for j, part in enumerate(series):
            band, wide = (None if own is None else own[:, j] for own in ends)
            title = ", ".join([str(part[0]), *heading] if is_split else heading)
            for m, (name, fit) in enumerate(fits):
                trace = Trace(cell.grid, lines[m][j], part, curves.levels, held)
                model = m, name or fit.regression.name
                trace = replace(trace, model=model, is_named=bool(name))
                # Only the first fit is drawn with its bands and with the points.
                if m == 0:
                    trace = replace(trace, band=band, wide_band=wide, level=1 - alpha)
                if m == 0 and len(observed):
                    x, y = curves.x[rows], observed[j, rows]
                    trace = replace(trace, x=x, y=y, is_hollow=elsewhere[rows])
                shown.setdefault(title, []).append(trace)
    by_part = sorted(shown.items(), key=lambda pair: series.index(pair[1][0].part))
    return dict(by_part), n_panels if is_split and n_panels > 1 else None


def _has_flat_part(observed: Array) -> bool:
    """Whether some part varies too little to be drawn on one axes with the rest."""
    some = np.ma.masked_invalid(observed[:, :: observed.shape[1] // 3000 + 1])
    return bool(np.ma.ptp(some, axis=1).min() < _LEAST_SPAN * np.ma.ptp(some))
