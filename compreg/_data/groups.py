"""Find each row's group: in the fitted data, and again in new rows."""

import datetime
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import listing, nearest, show, suggestion
from compreg._data.columns import tidy
from compreg._data.levels import read_levels, refuse_rounded_labels, spelling
from compreg._data.sample import Grouping, Specification
from compreg._data.source import Source
from compreg._numerics import Array

_OR_AVERAGE = "For the average over groups, pass random='averaged'."


def column_of(groups: pd.Series, source: Source) -> Any:
    """The name of the column or index level from which given groups were taken."""
    if source.frame is None:
        return None if groups.name == "groups" else groups.name
    codes, labels = pd.factorize(groups)
    first = int(np.argmax(codes >= 0))
    label = groups.iloc[first]
    for name in dict.fromkeys([groups.name, *source.index.names, *source.names]):
        if name in source.names and not isinstance(source.frame, pd.DataFrame):
            if source.frame.schema[name].is_nested():
                continue
        elif list(source.names).count(name) > 1:
            continue
        column = source.column_or_level(name)
        if column is None or spelling(column.iloc[first]) != spelling(label):
            continue
        own, found = pd.factorize(column)
        pairs = zip(map(spelling, found), map(spelling, labels), strict=True)
        if np.array_equal(own, codes) and all(a == b for a, b in pairs):
            return name
    return None


def read_groupings(
    variables: Mapping[str, tuple[Any, ...]], labels: Mapping[Any, pd.Series]
) -> tuple[dict[str, Grouping], dict[str, Array]]:
    """Each grouping with its levels, and each fitted row's code in it."""
    read = {key: read_levels(tidy(v, True), str(v.name)) for key, v in labels.items()}
    groupings, groups = {}, {}
    for name, own in variables.items():
        groups[name], levels = read[own[0]]
        if len(own) > 1:
            rows, groups[name] = _combinations([read[key][0] for key in own])
            each = ([read[key][1][code] for code in read[key][0][rows]] for key in own)
            levels = list(zip(*each, strict=True))
        groupings[name] = Grouping(own, levels)
    return groupings, groups


def _combinations(codes: list[Array]) -> tuple[Array, Array]:
    """A row for each combination of codes that occurs, and each row's combination."""
    rows, combined = codes[0], codes[0] - codes[0].min()
    for own in codes[1:]:
        pairs = combined * (np.ptp(own) + 1) + (own - own.min())
        _, rows, combined = np.unique(pairs, return_index=True, return_inverse=True)
    return rows, combined


def new_groups(spec: Specification, source: Source, given: Any) -> dict[str, Array]:
    """By grouping, new rows' positions among the fitted levels, where they have any.

    Each group that was not fitted has a negative code of its own, as has each row with
    no group. `given` stands in for the one variable of groups, or maps several.
    """
    each = (v for grouping in spec.groupings.values() for v in grouping.variables)
    variables = list(dict.fromkeys(each))
    if not isinstance(given, Mapping):
        if given is not None and len(variables) > 1:
            raise ValueError(
                f"The groups are {listing(variables)}; give them as columns of the new "
                "rows, or as a mapping in groups=."
            )
        given = {variables[0]: given}
    if unknown := [name for name in given if name not in variables]:
        raise ValueError(
            f"groups names {show(unknown[0])}, which does not group the model. "
            f"{suggestion(unknown[0], variables)}"
        )
    used: set[Any] = {v for design in spec.designs.values() for v in design.variables}
    used |= {*map(str, spec.parts), *variables, *spec.extras.values()}
    found = {}
    for name, grouping in spec.groupings.items():
        several, own = len(grouping.variables) > 1, []
        for i, variable in enumerate(grouping.variables):
            levels = grouping.levels
            if several:
                levels = list(dict.fromkeys(level[i] for level in levels))
            labels = _find_labels(given.get(variable), variable, levels, source, used)
            if labels is not None:
                own.append((_codes(labels, levels, str(variable or "groups")), levels))
        if len(own) == len(grouping.variables):
            found[name] = _joint_codes(own, grouping.levels) if several else own[0][0]
    return found


def _joint_codes(own: list[tuple[Array, list[Any]]], fitted: list[Any]) -> Array:
    """Rows' codes among `fitted` tuples, from each variable's codes and levels."""
    rows, combined = _combinations([codes for codes, _ in own])
    each = ([levels[c] if c >= 0 else None for c in at[rows]] for at, levels in own)
    return _positions(zip(*each, strict=True), fitted)[combined]


def _positions(labels: Iterable[Any], levels: list[Any]) -> Array:
    """Each label's position among the levels, or else a negative code of its own."""
    known = {level: code for code, level in enumerate(levels)}
    return np.array([known.get(v, -1 - i) for i, v in enumerate(labels)], int)


def _find_labels(
    given: Any, name: Any, levels: list[Any], source: Source, used: set[Any]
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
        by_row = given if np.ndim(given) else [given] * len(source.index)
        return source.series(by_row, "groups")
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


def _codes(groups: pd.Series, levels: list[Any], name: str) -> Array:
    """Rows' positions among the `levels`; negative where new or missing."""
    refuse_rounded_labels(groups, name)
    present = groups.notna().to_numpy()
    codes, found = pd.factorize(tidy(groups[present]))
    labels = found.tolist()
    positions = _positions(labels, levels)
    if (positions < 0).any():
        _refuse_near_misses([labels[i] for i in np.flatnonzero(positions < 0)], levels)
    out = -1 - len(labels) - np.arange(len(groups))
    out[present] = positions[codes]
    return out


def _refuse_near_misses(labels: list[Any], levels: list[Any]) -> None:
    """Refuse new labels that are more likely fitted ones, written in another way."""

    def key(label: Any) -> Any:
        is_inexact = isinstance(label, float) and label % 1
        return spelling(f"{label:.6g}" if is_inexact else label)

    def kind(label: Any) -> Any:
        if isinstance(label, datetime.date):
            return "date", getattr(label, "tzinfo", None) is None
        return "number" if isinstance(label, Number) else type(label)

    spelt, kinds = {key(level): level for level in levels}, set(map(kind, levels))
    for label in labels:
        if key(label) in spelt:
            raise ValueError(
                f"The group {show(label)} was not fitted, but differs from "
                f"{show(spelt[key(label)])} only in type, case or spaces. "
                "Write it as it was, or give it a new name."
            )
        # A name is the natural label for a new group, whatever the others are.
        if kind(label) not in kinds and not isinstance(label, str):
            raise ValueError(
                f"The group {label!r} is of another type than the fitted ones, such as "
                f"{levels[0]!r}, so it cannot be matched. Convert it. {_OR_AVERAGE}"
            )
