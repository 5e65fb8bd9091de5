"""Read the factors of `absorb=`, and find the levels that have no finite effect."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import first_at, listing
from compreg._checks.numbers import as_pandas
from compreg._data.groups import new_groups
from compreg._data.sample import Grouping, Specification
from compreg._data.source import Source
from compreg._numerics import Array


def read_absorbed(absorb: Any, source: Source) -> Iterator[dict[str, pd.Series]]:
    """For each absorbed factor, its columns of labels by name; "a:b" has two."""
    absorb = as_pandas(absorb)
    if isinstance(absorb, pd.DataFrame):
        factors = [column for _, column in absorb.items()]
    elif isinstance(absorb, list | tuple) and (
        not absorb or len(absorb) != len(source.index)
    ):
        factors = list(absorb)
    else:
        is_table = not isinstance(absorb, str) and np.ndim(absorb) == 2
        factors = list(np.asarray(absorb).T) if is_table else [absorb]
    for j, factor in enumerate(factors, start=1):
        if not isinstance(factor, str):
            name = str(getattr(factor, "name", None) or f"absorb{j}")
            yield {name: source.series(factor, "absorb").rename(name)}
        elif factor in source.names:
            yield {factor: source.labels(factor)}
        else:
            yield {v: source.labels(v) for v in map(str.strip, factor.split(":"))}


def rows_with_effects(present: Array, groups: list[Array]) -> Array:
    """Flag the rows of the levels in which every part, parts × rows, is `present`."""
    kept = np.ones(present.shape[1], bool)
    while True:
        before = kept.sum()
        for codes in groups:
            for part in present[~present.all(axis=1) | (before < len(kept))]:
                kept &= (np.bincount(codes, part & kept) > 0)[codes]
        if kept.sum() == before:
            return kept


def groupings_on(
    kept: Array, groupings: Mapping[str, Grouping], groups: Mapping[str, Array]
) -> tuple[dict[str, Grouping], dict[str, Array]]:
    """The groupings and codes on the `kept` rows, with lost levels moved to the end."""
    found, recoded = {}, {}
    for name, grouping in groupings.items():
        is_lost = np.bincount(groups[name][kept], minlength=len(grouping.levels)) == 0
        levels = [grouping.levels[j] for j in np.argsort(is_lost, kind="stable")]
        found[name] = Grouping(grouping.variables, levels, int(is_lost.sum()))
        recoded[name] = (np.cumsum(~is_lost) - 1)[groups[name][kept]]
    return found, recoded


def rows_without_effects(
    spec: Specification, source: Source, codes: Mapping[str, Array]
) -> Array:
    """Flag new rows whose level is missing or was left out; refuse an unknown one."""
    lacking = np.zeros(len(source.index), bool)
    for name in spec.absorbed:
        grouping = spec.groupings[name]
        if name not in codes:
            raise ValueError(
                f"The model absorbs {name}, so new rows need "
                f"{listing(grouping.variables)}, as a column or in groups=. For the "
                "average effect, pass random='averaged'."
            )
        gaps = np.zeros_like(lacking)
        for labels in map(source.column_or_level, grouping.variables):
            if labels is not None:
                gaps |= labels.isna().to_numpy()
        if (unknown := (codes[name] < 0) & ~gaps).any():
            raise ValueError(
                f"Some levels of {name} were not fitted "
                f"({first_at(unknown, source.index)}), so they have no effect. For the "
                "average effect, pass random='averaged'."
            )
        lacking |= gaps | (codes[name] >= len(grouping.levels) - grouping.n_left_out)
    return lacking


def fitted_levels(spec: Specification, source: Source) -> dict[str, Array]:
    """The codes of some new rows, every one of which must have an effect."""
    codes = new_groups(spec, source, None)
    if (lacking := rows_without_effects(spec, source, codes)).any():
        raise ValueError(
            f"Some rows have no fitted level of {listing(spec.absorbed)} "
            f"({first_at(lacking, source.index)}). Drop them."
        )
    return codes
