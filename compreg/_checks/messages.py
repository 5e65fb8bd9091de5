"""The wording that errors and warnings share."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from inspect import currentframe
from typing import Any

import numpy as np
import pandas as pd

from compreg._numerics import Array


class NotAvailableError(ValueError, NotImplementedError, AttributeError):
    """What was asked for has no meaning for this model or this fit.

    It is an AttributeError too, so that ``hasattr(results, "aic")`` answers.
    """


def count(n: float, noun: str) -> str:
    """Say "1 row" or "2,000 rows"."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def show(value: Any) -> str:
    """Write a label or value as the user would type it."""
    return repr(value.item() if isinstance(value, np.generic) else value)


def first_at(mask: Array, index: pd.Index) -> str:
    """Point to the first flagged row by its label."""
    return f"first at index {show(index[int(np.argmax(mask))])}"


def listing(items: Iterable[Any], most: int = 8) -> str:
    """Join items with commas, cutting a long list short."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def nearest(name: Any, known: Iterable[Any]) -> list[Any]:
    """A list of the one known name that a mistyped one likely means, or of none."""
    plain = {str(item).strip().casefold(): item for item in known}
    close = get_close_matches(str(name).strip().casefold(), plain, n=1, cutoff=0.75)
    return [plain[key] for key in close]


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """Offer the known name nearest to a mistyped one, or else list them."""
    known = list(known)
    if close := nearest(name, known):
        return f"Did you mean {show(close[0])}?"
    return f"There are: {listing(map(show, known), 12)}."


def text(value: Any) -> str:
    """Write a level or a value as a label, with six digits for a float."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Refuse a keyword's value unless it is one of `options`."""
    if not any(isinstance(value, type(known)) and value == known for known in options):
        raise ValueError(
            f"{name}={show(value)} is not available here; "
            f"use one of {listing(map(show, options), 20)}."
        )


def check_type(name: str, value: Any, kind: Any, wanted: str) -> None:
    """Refuse a keyword's value unless it is of this `kind`, described as `wanted`."""
    if not isinstance(value, kind):
        found = show(value) if np.isscalar(value) else f"a {type(value).__name__}"
        raise TypeError(f"{name} must be {wanted}, not {found}.")


def keyword_mapping(name: str, value: Any, example: str) -> dict[Any, Any]:
    """Read a keyword that takes a mapping, a Series or None, as a dict."""
    check_type(name, value, Mapping | pd.Series | None, f"a dict, as in {example}")
    return {} if value is None else dict(value)


def keyword_names(name: str, value: Any) -> list[Any]:
    """Read a keyword that takes one name, several or None, as a list."""
    check_type(name, value, Iterable | None, "a name or a list of names")
    return [value] if isinstance(value, str) else [] if value is None else list(value)


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse a keyword's value unless it is a whole number of at least `least`."""
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(
            f"{name} must be a whole number of at least {least}, not {show(value)}."
        )


def check_probability(name: str, value: Any) -> None:
    """Refuse a keyword's values unless they lie strictly between 0 and 1."""
    values = np.asarray(value)
    if values.dtype.kind != "f" or not np.all((values > 0) & (values < 1)):
        raise ValueError(
            f"{name} must lie strictly between 0 and 1, not {show(value)}."
        )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    frame, level = currentframe(), 1
    ours = ("compreg.", "contextlib")
    while frame and frame.f_globals.get("__name__", "").startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
