"""Ticks that leave each other room: round numbers on a log scale, and long names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import Locator, MaxNLocator, NullLocator

from compreg.plots.style import LETTER, wrapped

_SLANTED_WIDTH = 20


def _number(value: float, _: Any = None) -> str:
    return f"{value:.10g}" if 1e-5 < value < 1e7 or value == 0 else f"{value:.0e}"


class _LogLocator(Locator):
    """The finest set of round numbers whose labels fit the axis as it is drawn.

    If `least` is given, they start there, and also include 0.
    """

    def __init__(self, least: float | None) -> None:
        self._least = least

    def __call__(self) -> Any:
        axis: Any = self.axis
        place, ends = axis.get_transform().transform, sorted(axis.get_view_interval())
        low, high = self._least or ends[0], ends[1]
        powers = np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
        counts = (5, 3, 2) if high / low < 5 else ()
        # Lengths are in font sizes, of which matplotlib allows three for a tick.
        scale = 3 * axis.get_tick_space() / np.ptp(place(np.array(ends)))
        for candidates in (
            *(MaxNLocator(n, steps=[1, 2, 5]).tick_values(low, high) for n in counts),
            *(np.outer(10**powers, steps).ravel() for steps in ((1, 2, 5), (1, 3))),
            *(10 ** powers[powers % stride == 0] for stride in range(1, len(powers))),
        ):
            ticks = np.array([tick for tick in candidates if low <= tick <= high])
            gaps = scale * np.diff(place(ticks))
            widths = np.array([0.32 * len(_number(tick)) + 0.5 for tick in ticks])
            needed = widths[1:] + widths[:-1] if axis.axis_name == "x" else 3
            if (gaps >= needed).all():
                break
        return np.r_[0, ticks[scale * place(ticks) > 2]] if self._least else ticks


def log_scale(axis: Any, least: float | None = None) -> None:
    """Plain numbers on a log scale; with `least`, it runs straight from there to 0."""
    set_scale = getattr(axis.axes, f"set_{axis.axis_name}scale")
    if least is None:
        set_scale("log")
    else:
        least = 10 ** np.floor(np.log10(least))
        set_scale("symlog", linthresh=least, linscale=0.4)
    axis.set_major_locator(_LogLocator(least))
    axis.set_major_formatter(_number)
    axis.set_minor_locator(NullLocator())


def _text_inches(text: str) -> float:
    font, lines = FontProperties(size="small"), text.split("\n")
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, False)[0] for line in lines) / 72


def level_labels(levels: Sequence[Any], inches: float) -> tuple[list[str], int, float]:
    """The levels' labels on an axis of this length, their angle, and their height."""
    room, texts = inches / len(levels), [str(level) for level in levels]
    longest = max(map(len, texts))
    word = max((len(word) for text in texts for word in text.split()), default=1)
    width = max(int(room / LETTER), word)
    labels = [wrapped(text, width) for text in texts]
    lines = 1 + max(label.count("\n") for label in labels)
    if lines <= 5 and max(map(_text_inches, labels)) < room - 0.05:
        return labels, 0, 0.15 * lines
    width = max(_SLANTED_WIDTH, longest // max(int(room / 0.2), 1) + 6)
    labels = [wrapped(text, width) for text in texts]
    angle = 45 if room > 0.25 and longest <= _SLANTED_WIDTH else 90
    return labels, angle, max(map(_text_inches, labels)) * np.sin(np.radians(angle))


def name_levels(ax: Any, levels: Sequence[Any], inches: float) -> None:
    """Name the levels along x, from 0 on; of very many, evenly spaced ones."""
    stride = int(0.14 * len(levels) / inches) + 1
    labels, angle, _ = level_labels(levels[::stride], inches)
    slant = {"ha": "right", "rotation_mode": "anchor"} if angle == 45 else {}
    ax.set_xticks(
        range(0, len(levels), stride), labels, rotation=angle, size="small", **slant
    )
    ax.set_xlim(-0.55, len(levels) - 0.45)
