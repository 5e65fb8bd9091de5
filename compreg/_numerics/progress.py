"""A progress bar that appears only once work has been slow, and then goes away."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from time import monotonic
from typing import Any

_QUIET_SECONDS = 2
_outermost: ContextVar["Bar | None"] = ContextVar("bar", default=None)


class Bar:
    """Counts towards a `total`; without one, it counts passes over the rows."""

    def __init__(self, label: str, total: int | None, unit: str, shown: bool) -> None:
        self._style: dict[str, Any] = {"desc": label, "total": total, "unit": unit}
        self._due = monotonic() + _QUIET_SECONDS if shown else float("inf")
        self._count = 0
        self._drawn: Any = None

    def advance(self, count: int = 1) -> None:
        self._count += count
        if (outer := _outermost.get()) and outer is not self:
            outer.pulse()
        if self._drawn is not None:
            self._drawn.update(count)
        elif monotonic() > self._due:
            self._due = float("inf")
            self._drawn = _tqdm()(initial=self._count, leave=False, **self._style)

    def pulse(self) -> None:
        self.advance(self._style["total"] is None)

    def close(self) -> None:
        if self._drawn is not None:
            self._drawn.close()


def _tqdm() -> Any:
    # Without ipywidgets, tqdm.auto warns in a notebook before it draws a text bar.
    if find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm
    return tqdm


@contextmanager
def progress(
    label: str, total: int | None = None, unit: str = "pass", shown: bool = True
) -> Iterator[Bar]:
    """A bar for some work, which is hidden if that is a part of other work."""
    if _outermost.get():
        yield Bar(label, total, unit, False)
        return
    token = _outermost.set(bar := Bar(label, total, unit, shown))
    try:
        yield bar
    finally:
        _outermost.reset(token)
        bar.close()


def pulse() -> None:
    """Tell the bar, if there is one, of another pass over the rows."""
    if bar := _outermost.get():
        bar.pulse()
