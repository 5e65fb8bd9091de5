"""Box plots of the errors in a simulation study."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from compreg._numerics import Array
from compreg.plots.style import GUIDE, color, panels, plain


def plot_errors(errors: Mapping[Any, Mapping[Any, Array]], ax: Any) -> Figure:
    """Draw a panel for each density, with a box of errors for each method."""
    width = max(2.6, 0.8 * max(map(len, errors.values())))
    figure, axes = panels(len(errors), ax, size=(width, 2.4))
    for one, (density, by_method) in zip(axes, errors.items(), strict=True):
        boxes = one.boxplot(
            list(by_method.values()),
            tick_labels=[plain(method) for method in by_method],
            widths=0.6,
            patch_artist=True,
            medianprops={"color": "black"},
            flierprops={"marker": ".", "markersize": 3, "mec": "none", "mfc": GUIDE},
        )
        for position, box in enumerate(boxes["boxes"]):
            box.set_facecolor((color(position), 0.6))
        one.set_title(plain(density), fontsize="medium")
        one.set_yscale("log")
        decades = np.log10(np.divide(*one.get_ylim()[::-1]))
        steps = (1, 2, 5) if decades > 0.8 else (1, 1.5, 2, 3, 4, 5, 7)
        one.yaxis.set_major_locator(LogLocator(subs=steps if decades < 3 else (1,)))
        one.yaxis.set_major_formatter("{x:g}")
        one.yaxis.set_minor_formatter(NullFormatter())
        one.tick_params(labelsize="small")
        if (place := one.get_subplotspec()) is None or place.is_first_col():
            one.set_ylabel("Integrated squared error")
    return figure
