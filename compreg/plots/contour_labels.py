"""Name contour lines on a ternary diagram, where there is room."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from scipy.spatial import KDTree

from compreg._numerics import Array

# A level's name, its colour, and its pieces of line in the axes' data coordinates.
Contour = tuple[str, Any, list[Array]]

_FONT_SIZE = 7
# Among more points than this, a few hidden ones are no loss.
_MOST_DOTS = 1_000


def label_contours(ax: Any, contours: Sequence[Contour], dots: Array) -> list[Any]:
    """Put each name on its longest line, where it hides no other and none of `dots`."""
    to_axes = ax.transData + ax.transAxes.inverted()
    # The layout is yet to be made, and will leave the triangle about this many points.
    side = 0.8 * min(ax.bbox.width, 1.15 * ax.bbox.height) * 72 / ax.figure.dpi
    letters = max((len(name) for name, _, _ in contours), default=0)
    box = _FONT_SIZE / side * np.array([0.75 * letters + 0.5, 1.7])
    lines = [
        (name, ink, max(pieces, key=_length))
        for name, ink, pieces in contours
        if any(map(_length, pieces))
    ]
    texts, taken = [], list[Array]()

    def gaps(places: Array, others: list[Array]) -> Array:
        """Distances to `others` in label sizes: 1 clears a label, 0.5 a point."""
        tree = KDTree(np.vstack([[9, 9], *others]) / box)
        return tree.query(places / box, p=np.inf)[0]

    dots = to_axes.transform(dots if len(dots) <= _MOST_DOTS else dots[:0])
    for name, ink, line in sorted(lines, key=lambda named: _length(named[2])):
        places = to_axes.transform(line)
        x, y = places.T
        room = np.minimum(2 * y / box[1], (1 - y - 2 * np.abs(x - 0.5)) / box[0] - 0.3)
        room = np.min([room, gaps(places, taken), 2 * gaps(places, [dots])], axis=0)
        others = [to_axes.transform(one[2]) for one in lines if one[2] is not line]
        clear = np.minimum(gaps(places, others), 0.7)
        best = np.argmax(np.where(room < 1, -1, clear + 0.2 * np.minimum(room, 2)))
        if room[best] < 1 or (np.ptp(places, axis=0) < 1.3 * box).all():
            continue
        taken.append(places[best])
        halo = [withStroke(linewidth=2.5, foreground="white")]
        style: dict[str, Any] = {"ha": "center", "va": "center", "size": _FONT_SIZE}
        x, y = line[best]
        texts.append(Axes.text(ax, x, y, name, color=ink, path_effects=halo, **style))
    return texts


def _length(line: Array) -> float:
    return float(np.linalg.norm(np.diff(line, axis=0), axis=1).sum())
