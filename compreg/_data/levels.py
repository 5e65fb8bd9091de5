"""The levels of a factor or of a grouping, checked for labels that are one in truth."""

import contextlib
import datetime
import re
import unicodedata
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import first_at, show, warn
from compreg._checks.numbers import looks_numeric, text_error
from compreg._data.columns import EXACT_FLOATS
from compreg._numerics import Array

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_LIKE = re.compile(
    r"\s*(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    rf"|(?:19|20)\d\d-(?:0[1-9]|1[0-2])|(?:19|20)\d\dM\d\d|{_MONTH}-\d\d"
    rf"|(?:\d\d?[-. ]*)?{_MONTH}[- ]*(?:\d\d?,? )?\d{{4}}"
    rf"|\d\d?[-. ]*{_MONTH}[- ]*\d\d)(?:[T ]\d\d?:\d\d.*)?\s*",
    re.IGNORECASE,
)
_INVISIBLE = re.compile(r"[\s\x00-\x1f\u00ad\u200b-\u200f\u2060\ufeff]")


def spelling(label: Any) -> Any:
    """What is left of a label without its type, case, spaces and Unicode form."""
    if isinstance(label, datetime.date):
        label = pd.Timestamp(label).isoformat(" ").removesuffix(" 00:00:00")
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", str(label)).casefold())
    with contextlib.suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return number
    return text.rstrip(".,;") or text


def read_levels(column: pd.Series, name: str) -> tuple[Array, list[Any]]:
    """Each row's code, and the levels in order. A missing value has the code -1."""
    try:
        codes, found = pd.factorize(column, sort=True)
    except TypeError:
        codes, found = pd.factorize(column)
    levels = found.tolist()
    refuse_rounded_labels(column, name)
    if found.dtype.kind == "O":
        _check_twins(levels, codes, column.index, name)
    return codes, levels


def refuse_rounded_labels(column: pd.Series, name: str) -> None:
    """Refuse long identifiers that have been floats, which merges neighbours."""
    if column.dtype.kind == "f":
        long = (abs(column) >= EXACT_FLOATS).to_numpy(bool, na_value=False)
        if long.any():
            raise ValueError(
                f"{name} holds labels too long for floats to keep apart "
                f"({first_at(long, column.index)}). Read the file with dtype='Int64' "
                "or dtype=str for that column."
            )


def _check_twins(levels: list[Any], codes: Array, index: pd.Index, name: str) -> None:
    """Refuse one label as both text and a number; warn of blanks and near twins."""
    seen, complaint = dict[Any, Any](), None
    for code, level in enumerate(levels):
        key = spelling(level)
        twin = seen.setdefault(key, level)
        if isinstance(twin, str) != isinstance(level, str):
            raise ValueError(
                f"{name} has both {show(twin)} and {show(level)} "
                f"({first_at(codes == code, index)}): one label, once as text. Convert "
                "the column with pandas.to_numeric or .astype(str)."
            )
        if twin is not level and not complaint:
            written = ascii if twin.isascii() != level.isascii() else repr
            a, b = written(twin), written(level)
            complaint = (
                f"{name} has the levels {a} and {b}, which differ only in case or "
                "spaces, a closing stop, or how a letter or number is written, and are "
                "kept apart. If they are one level, clean the column with "
                ".str.normalize('NFKC').str.strip().str.rstrip('.,;').str.lower()."
            )
        elif key == "" and not complaint:
            complaint = (
                f"{name} has the blank level {level!r}. If it is missing, make it NaN."
            )
    if complaint:
        warn(complaint)


def mostly_numbers(column: pd.Series) -> bool:
    """Whether at least half of a text column's distinct values look like numbers."""
    return bool(looks_numeric(pd.Index(column.dropna().unique()[:1000])).mean() >= 0.5)


def refuse_false_factor(column: pd.Series, levels: list[Any], text: str) -> None:
    """Refuse text that is more likely dates or numbers than labels."""
    few = pd.Series(levels[:1000], dtype=object)
    if np.mean([bool(_DATE_LIKE.fullmatch(str(level))) for level in few]) >= 0.5:
        raise ValueError(
            f"{text} holds dates, such as {show(column.iloc[0])} at index "
            f"{show(column.index[0])}. For a trend, convert them with "
            "pandas.to_datetime and count days: (dates - dates.min()).dt.days. For an "
            f"effect of each date, write C({text})."
        )
    if mostly_numbers(few):
        raise text_error(column, text, f"; if they are labels, write C({text})")
