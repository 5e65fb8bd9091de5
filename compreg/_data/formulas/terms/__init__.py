"""The functions that compreg adds to formulas: a file for each, and a line below.

Each takes variables and a `_state`, which it fills from the fitted rows, and returns
its columns by name.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from compreg._data.formulas.terms import ilr, smooth


class TermFunction(NamedTuple):
    """A smooth's first column is its `LINE`, and the rest pay a ridge penalty.

    Where the state depends on the rows' values, it must allow for their weights.
    """

    columns: Callable[..., dict[Any, Any]]
    is_smooth: bool = False
    learns_from_values: bool = True


TERMS = {
    "s": TermFunction(smooth.smooth, is_smooth=True),
    "ilr": TermFunction(ilr.ilr, learns_from_values=False),
}


def calls_smooth(code: str) -> bool:
    """Whether a factor's code is a call of a smooth."""
    name, bracket, _ = code.partition("(")
    return bool(bracket) and name in TERMS and TERMS[name].is_smooth
