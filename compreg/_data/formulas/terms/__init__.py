"""The functions that compreg adds to formulas: a file for each, and a line below."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from compreg._data.formulas.terms import ilr, smooth
from compreg._numerics import Array

LINE = "line"


@dataclass(frozen=True)
class TermFunction:
    """`columns` takes variables, and a `_state` that it fills from the fitted rows.

    It returns its columns by name; a smooth's come as columns × rows. The first of
    those is free, and the rest pay a ridge penalty. Where the state depends on the
    rows' values, it is learnt from copies of rows that have frequency weights.
    """

    columns: Callable[..., Any]
    is_smooth: bool = False
    learns_from_values: bool = True

    def __call__(self, *args: Any, **keywords: Any) -> dict[Any, Array]:
        found = self.columns(*args, **keywords)
        if not self.is_smooth:
            return found
        return dict(zip([LINE, *range(1, len(found))], found, strict=True))


TERMS = {
    "s": TermFunction(smooth.smooth, is_smooth=True),
    "ilr": TermFunction(ilr.ilr, learns_from_values=False),
}


def calls_smooth(code: str) -> bool:
    """Whether a factor's code is a call of a smooth."""
    name, bracket, _ = code.partition("(")
    return bool(bracket) and name in TERMS and TERMS[name].is_smooth
