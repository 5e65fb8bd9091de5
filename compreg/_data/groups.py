"""Find each row's group: in the fitted data, and again in new rows."""

from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import nearest, show, suggestion
from compreg._data.columns import tidy
from compreg._data.levels import refuse_rounded_labels, spelling
from compreg._data.source import Source
from compreg._numerics import Array

_OR_AVERAGE = "For the average over groups, pass random='averaged'."


def column_of(groups: pd.Series, source: Source) -> Any:
    """The name of the column or index level from which given groups were taken."""
    if source.frame is None:
        return None if groups.name == "groups" else groups.name
    codes, labels = pd.factorize(groups)
    for name in dict.fromkeys([groups.name, *source.index.names, *source.names]):
        if name in source.names and not isinstance(source.frame, pd.DataFrame):
            if source.frame.schema[name].is_nested():
                continue
        elif list(source.names).count(name) > 1:
            continue
        column = source.column_or_level(name)
        if column is not None and spelling(column.iloc[0]) == spelling(labels[0]):
            own, found = pd.factorize(column)
            if np.array_equal(own, codes) and all(
                spelling(a) == spelling(b) for a, b in zip(found, labels, strict=True)
            ):
                return name
    return None


def find_groups(
    given: Any, name: Any, levels: list[Any], source: Source, used: set[str]
) -> pd.Series | None:
    """New rows' groups, as `given` or in the fitted column; None if they have none.

    `used` are the columns that the model reads for other ends.
    """
    if isinstance(given, str):
        if (column := source.column_or_level(given)) is not None:
            return column
        if given not in levels:
            raise ValueError(
                f"groups={given!r} is neither a column of the new data nor a fitted "
                f"group. {suggestion(given, [*source.names, *levels])} {_OR_AVERAGE}"
            )
    if given is not None:
        is_label = np.ndim(given) == 0
        return source.series(
            [given] * len(source.index) if is_label else given, "groups"
        )
    if (column := source.column_or_level(name)) is not None:
        return column
    others = [c for c in (*source.names, *source.index.names) if c and c not in used]
    if name is not None and (close := nearest(name, others)):
        raise ValueError(
            f"The new data have no column {show(name)} of groups, but have "
            f"{show(close[0])}. Rename it, or pass groups={show(close[0])}. "
            f"{_OR_AVERAGE}"
        )
    if name is None and others and source.frame is not None:
        raise ValueError(
            "The fitted groups were not a column of the data, so they cannot be found "
            f"in the new rows. Pass them as groups=. {_OR_AVERAGE}"
        )
    return None


def group_codes(groups: pd.Series, levels: list[Any], name: str) -> Array:
    """Each row's position among the fitted groups.

    Each group that was not fitted has a negative code of its own, as has each row with
    no group.
    """
    refuse_rounded_labels(groups, name)
    present = groups.notna().to_numpy()
    codes, found = pd.factorize(tidy(groups[present]))
    known = {level: code for code, level in enumerate(levels)}
    labels = found.tolist()
    positions = np.array([known.get(v, -1 - i) for i, v in enumerate(labels)], int)
    if (positions < 0).any():
        spelt = {spelling(level): level for level in levels}
        for label in (labels[i] for i in np.flatnonzero(positions < 0)):
            if spelling(label) in spelt:
                raise ValueError(
                    f"The group {show(label)} was not fitted, but differs from "
                    f"{show(spelt[spelling(label)])} only in type, case or spaces. "
                    "Write it as it was, or give it a new name."
                )
    out = -1 - len(labels) - np.arange(len(groups))
    out[present] = positions[codes]
    return out
