"""Turn densities into the panels that a plot shows."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from compreg._checks.messages import listing, show
from compreg._checks.parts import find_part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compreg.kde._density import Density

_MOST_PARTS_FOR_ALL_PANELS = 6


def plot_densities(
    densities: Mapping[Any, "Density"],
    ax: Any = None,
    *,
    probs: Sequence[float] = (0.5, 0.9),
    measure: str = "lebesgue",
    parts: Sequence[Any] | None = None,
    points: bool = True,
    legend: bool = True,
    magnify: bool = True,
    of: str | None = None,
) -> "Figure":
    """Draw several groups' densities together, on a scale that suits them all.

    Parameters
    ----------
    densities : mapping
        Each group's name and its estimate. Named parts are matched by name.
    ax, probs, measure, parts, points, legend, magnify, of
        As for an estimate's ``plot``.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import datasets, kde
    >>> lake = datasets.arctic_lake()
    >>> groups = lake.groupby(lake.depth > 40)[["sand", "silt", "clay"]]
    >>> shallow, deep = (kde.LogRatioKDE(rows) for _, rows in groups)
    >>> len(kde.plot_densities({"shallow": shallow, "deep": deep}).axes)
    1
    """
    given = list(densities.values()) if isinstance(densities, Mapping) else []
    if not given or not all(hasattr(density, "hdr_levels") for density in given):
        raise TypeError(
            "densities must map each group's name to its estimate, as in "
            "{'north': LogRatioKDE(rows)}."
        )
    layers = [(density, name, None) for name, density in densities.items()]
    options = probs, measure, parts, points, legend, magnify, of
    return draw_densities(layers, ax, *options)


def draw_densities(
    layers: Sequence[tuple["Density", Any, Any]],
    ax: Any,
    probs: Sequence[float],
    measure: str,
    parts: Sequence[Any] | None,
    points: bool,
    legend: bool,
    magnify: bool,
    of: str | None,
) -> "Figure":
    """Draw densities, each with a label and a colour, either of which may be None."""
    from compreg.plots.density import Layer, plot_layers

    ascending, first = np.unique(probs), layers[0][0]
    if not len(ascending):
        raise ValueError("probs needs at least one probability.")

    def layer(columns: list[int], density: "Density", label: Any, color: Any) -> Layer:
        names = [first.parts[j] for j in columns]
        if first._state["labelled"] and density._state["labelled"]:
            columns = [density.parts.index(n) for n in names if n in density.parts]
        elif len(density.parts) != len(first.parts):
            columns = []
        if len(columns) < len(names):
            raise ValueError(
                f"{show(label)} has the parts {listing(density.parts)}, and the first "
                f"density {listing(first.parts)}. Estimate each from the same parts."
            )
        shown = density._subcomposition(columns)
        return Layer(
            names,
            partial(shown._evaluate, measure=measure, rough=True),
            shown._draw(20_000, np.random.default_rng(0)),
            ascending,
            shown._log_levels(ascending, measure, 0, of),
            shown._state.get("data") if points else None,
            label,
            color,
        )

    panels = [
        [layer(columns, *one) for one in layers]
        for columns in _panel_columns(first.parts, parts)
    ]
    return plot_layers(panels, measure, ax, legend, magnify)


def _panel_columns(known: list[Any], parts: Sequence[Any] | None) -> list[list[int]]:
    """The positions of the two or three parts that each panel shows."""
    wanted = known if parts is None else parts
    columns = [find_part(part, known, "parts") for part in wanted]
    n = len(columns)
    if n < 2 or len(set(columns)) < n:
        raise ValueError(f"parts needs two or more different parts, not {parts}.")
    if n <= _MOST_PARTS_FOR_ALL_PANELS:
        return [list(chosen) for chosen in combinations(columns, min(n, 3))]
    return [columns[min(first, n - 3) :][:3] for first in range(0, n, 3)]
