"""A curve with its bands and points, and the key that tells such traces apart."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from compreg._checks.messages import listing
from compreg._numerics import Array
from compreg.plots.style import DASHES, GUIDE, LEGEND, N_COLORS, color, wrapped

_MARKERS = "os^Dv"
_MOST_IN_COLUMN = 14


def _nothing() -> Array:
    return np.zeros(0, int)


@dataclass(frozen=True, eq=False)
class Trace:
    """A `curve` on a `grid`, its bands as 2 × grid, and the points `x` and `y`.

    For a factor, `grid` and `x` are positions among its `levels`. `part` is a name and
    the position of a colour. `held` gives other variables' values, as text. `model` is
    a position among the overlaid fits and a name, which `is_named` if the user gave it.
    `wide_band` is for a new observation, and both have the `level`.
    """

    grid: Array
    curve: Array
    part: tuple[Any, int]
    levels: list[Any] | None = None
    held: dict[str, str] = field(default_factory=dict)
    band: Array | None = None
    wide_band: Array | None = None
    level: float = 0.95
    x: Array = field(default_factory=_nothing)
    y: Array = field(default_factory=_nothing)
    is_hollow: Array = field(default_factory=_nothing)
    is_residual: bool = False
    model: tuple[int, str] = (0, "")
    is_named: bool = False
    call: int = 0

    @property
    def group(self) -> tuple[Any, ...]:
        """What the traces of one group share, in every part, panel and model."""
        return self.call, *self.held.values()

    def hollow(self, rows: Array) -> Array:
        """Which of these points do not belong to the curve."""
        if len(self.is_hollow):
            return self.is_hollow[rows]
        return np.zeros(len(rows), bool)

    def has_rows_of(self, other: "Trace") -> bool:
        """Whether both have just the same points."""
        return np.array_equal(self.y, other.y) and np.array_equal(self.x, other.x)


def _distinct(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


class Key:
    """The styles and legend that tell `traces` apart; `shown` has them by panel.

    Colour goes to parts if they share a panel, else to groups, else to models. Dashes
    and markers tell the rest apart.
    """

    def __init__(self, traces: list[Trace], shown: Sequence[list[Trace]] = ()) -> None:
        self.traces = traces
        self.levels = _distinct(level for t in traces for level in t.levels or ())
        self.groups = _distinct(t.group for t in traces)
        self._models = _distinct(t.model[0] for t in traces)
        is_mixed = any(len({t.part[1] for t in own}) > 1 for own in shown)
        self._parts = _distinct(t.part for t in traces) if is_mixed else []
        names = _distinct(name for t in traces for name in t.held)
        values = {n: _distinct(t.held[n] for t in traces if n in t.held) for n in names}
        self._varying = [name for name in names if len(values[name]) > 1]
        common = (f"{name} = {v[0]}" for name, v in values.items() if len(v) == 1)
        self.common = listing(common, 6)

    def ink(self, t: Trace) -> str:
        """The colour of a trace's points and bands."""
        if len(self.groups) > 1 and not self._parts:
            return color(self.groups.index(t.group))
        if t.model[0] and not self._parts:
            return color(t.part[1] + (5, 2, 3, 1)[(t.model[0] - 1) % 4])
        return color(t.part[1])

    def _style(self, t: Trace) -> int:
        group = self.groups.index(t.group) // (1 if self._parts else N_COLORS)
        return group * len(self._models) + t.model[0]

    def marker(self, t: Trace) -> str:
        """The shape of a trace's points."""
        return _MARKERS[self._style(t) % len(_MARKERS)]

    def line(self, t: Trace) -> dict[str, Any]:
        """The style of a trace's curve, which is darker than its points."""
        ink = to_hex(tuple(0.8 * np.array(to_rgb(self.ink(t)))))
        if t.levels:
            return {"c": self.ink(t), "ls": "", "marker": self.marker(t), "mec": "k"}
        return {"c": ink, "ls": DASHES[self._style(t) % len(DASHES)], "lw": 1.8}

    def dodge(self, t: Trace) -> tuple[float, float]:
        """How far from its level a trace stands, and the width that it may fill."""
        count = len(self.groups) * max(len(self._parts), 1)
        i = self.groups.index(t.group)
        i += len(self.groups) * self._parts.index(t.part) if self._parts else 0
        slot = min(0.8 / count, 0.6 if any(len(t.y) for t in self.traces) else 0.15)
        return slot * (i - (count - 1) / 2 + 0.25 * t.model[0]), slot

    def place(self, t: Trace, x: Array, shift: Any) -> Array:
        """Positions on the axis, whose levels may be more than the trace's own."""
        if not t.levels:
            return x / np.timedelta64(1, "D") if x.dtype.kind == "m" else x
        positions = {level: i for i, level in enumerate(self.levels)}
        return np.array([positions[level] for level in t.levels])[x] + shift

    def _group_names(self, firsts: list[Trace], is_titled: bool) -> list[str]:
        """Each group's name in the legend, from its first trace."""
        names: list[str] = []
        has_calls = len({t.call for t in firsts}) > 1
        for t in firsts:
            words = [
                t.held[name] if is_titled else f"{name} = {t.held[name]}"
                for name in self._varying
                if name in t.held
            ]
            is_alone = sum(other.call == t.call for other in firsts) == 1
            if has_calls and t.is_named and is_alone:
                words = []
            if not words or len({other.model for other in firsts}) > 1:
                words.insert(0, t.model[1])
            name = ", ".join(words)
            names.append(f"{name} ({t.call + 1})" if name in names else name)
        return names

    def legend(self, ax: Any, outside: bool) -> None:
        """Name whatever differs among the traces."""
        groups = [next(t for t in self.traces if t.group == g) for g in self.groups]
        models = [next(t for t in self.traces if t.model[0] == m) for m in self._models]
        groups, models = (own if len(own) > 1 else [] for own in (groups, models))
        wide = next((t for t in self.traces if t.wide_band is not None), None)
        is_named = any(t.is_named for t in groups)
        is_titled = not (self._parts or models or wide or is_named)
        entries: list[tuple[Any, Any]] = [
            (name, Line2D([], [], c=color(j), marker="o", ls=""))
            for name, j in self._parts
        ]
        for own, names, is_grey in (
            (groups, self._group_names(groups, is_titled), self._parts),
            (models, [t.model[1] for t in models], self._parts or groups),
        ):
            for t, name in zip(own, names, strict=True):
                style = self.line(t)
                if is_grey:
                    style["c"] = "#333333"
                if self._parts and own is groups:
                    style |= {"marker": self.marker(t), "ms": 4}
                entries.append((name, Line2D([], [], **style)))
        if wide:
            ink = GUIDE if entries else self.ink(wide)
            bar: Any = Patch(fc=(ink, 0.32))
            shade = Patch(fc=(ink, 0.1))
            if wide.levels:
                bar, shade = Line2D([], [], c="k", lw=1.6), Patch(fc=(ink, 0.25))
            level = f"{100 * wide.level:g}%"
            entries += [(f"{level} confidence", bar), (f"{level} prediction", shade)]
        if not entries:
            return
        legend = ax.legend(
            [handle for _, handle in entries],
            [wrapped(name, 26) for name, _ in entries],
            title=wrapped(", ".join(self._varying), 26) if is_titled else None,
            ncols=math.ceil(len(entries) / _MOST_IN_COLUMN),
            **({"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {}),
            **LEGEND,
        )
        if outside:
            figure = ax.figure
            inches = legend.get_window_extent().width / figure.dpi
            figure.set_figwidth(figure.get_figwidth() + inches)
