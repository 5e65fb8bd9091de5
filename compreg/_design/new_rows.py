"""Turn new data into the designs of a fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, listing
from compreg._checks.numbers import Table, all_finite, as_pandas, read_table, to_floats
from compreg._design.design import Design
from compreg._design.sample import Specification, given_variables
from compreg._design.source import Source, tidy
from compreg._numerics import Array


@dataclass(frozen=True)
class NewRows:
    """Designs for the complete rows, whose positions are `source.kept`.

    A group that was not fitted has a negative code, as has each row with no group.
    """

    source: Source
    matrices: dict[str, Array]
    offset: Array | None = None
    groups: Array | None = None


def read_new(
    spec: Specification,
    sections: list[str],
    new: Any,
    exogs: Mapping[str, Any],
    offset: Any,
    groups: Any,
    transform: bool = True,
) -> NewRows:
    """Build the designs of `sections` from `new`, or from their own `exogs`."""
    own = {"mean": new} | {
        key: value for key, value in exogs.items() if value is not None
    }
    read = {
        section: _read(spec, spec.designs[section], section, value, transform)
        for section, value in own.items()
        if value is not None
    }
    source = next(iter(read.values()))[0]
    shared = read.get("mean", (source, None))
    columns: dict[str, dict[str, pd.Series]] = {}
    matrices: dict[str, Array] = {}
    for section in sections:
        design = spec.designs[section]
        found, matrix = read.get(section) or (shared[0], None)
        if len(found.index) != len(source.index):
            raise ValueError(
                f"exog_{section} has {count(len(found.index), 'row')}, and the other "
                f"new data have {len(source.index):,}."
            )
        if matrix is not None:
            matrices[section] = matrix
        else:
            columns[section] = _variables(spec, section, design, found, shared[1])

    extras = {}
    if "mean" in sections:
        extras = _extras(spec, source, {"offset": offset, "groups": groups})
    incomplete = np.zeros(len(source.index), dtype=bool)
    needed = [c for found in columns.values() for c in found.values()]
    for column in [*needed, *([extras["offset"]] if "offset" in extras else [])]:
        incomplete |= pd.isna(column.array)
    for matrix in matrices.values():
        if not all_finite(matrix):
            incomplete |= np.isnan(matrix).any(axis=1)
    rows: Any = slice(None)
    if incomplete.any():
        source = source.keep(rows := np.flatnonzero(~incomplete))
        columns = {
            s: {k: v.iloc[rows] for k, v in c.items()} for s, c in columns.items()
        }

    index, matrices = source.used, {s: m[rows] for s, m in matrices.items()}
    for section, variables in columns.items() if len(index) else ():
        variables = {name: tidy(column) for name, column in variables.items()}
        matrices[section] = spec.designs[section].build(variables, index)
    shift = codes = None
    if "offset" in extras:
        shift = to_floats(extras["offset"], "offset")[rows]
        Table(shift[:, None], ["offset"], index, True).refuse_infinite()
    if "groups" in extras:
        codes = _group_codes(spec, extras["groups"])[rows]
    return NewRows(source, matrices, shift, codes)


def _read(
    spec: Specification, design: Design, section: str, value: Any, transform: bool
) -> tuple[Source, Array | None]:
    """A source of named variables, or else a ready design matrix."""
    value = as_pandas(value)
    if isinstance(value, pd.Series):
        one_column = value.name in design.variables or (
            design.given and len(design.columns) == 1
        )
        value = (
            value.to_frame() if one_column else pd.DataFrame([value]).infer_objects()
        )
    is_frame = isinstance(value, pd.DataFrame)
    by_name = is_frame and transform
    if by_name and design.given:
        names = {str(column) for column in value.columns}
        if names >= set(design.variables):
            return Source.of_frame(value), None
        if names >= set(design.columns):
            value = Source.of_frame(value).frame[design.columns]  # type: ignore[index]
        by_name = spec.labelled and not names >= set(design.columns)
    if by_name or (transform and not design.given and section == "mean"):
        return Source.of_frame(value, "The new data"), None
    if not is_frame and np.ndim(value) == 1 and len(design.columns) > 1:
        value = np.asarray(value)[None]
    width = len(design.columns)
    table = read_table(
        value, "new", lambda v: [f"column {j}" for j in range(v.shape[1])]
    )
    if len(table.columns) != width:
        raise ValueError(
            f"The new data have {count(len(table.columns), 'column')}, and the "
            f"{section}'s design has {width}: {listing(design.columns)}."
        )
    if not all_finite(table.values):
        table.refuse_infinite()
    return Source(table.index, None, table.labelled), table.values


def _variables(
    spec: Specification,
    section: str,
    design: Design,
    source: Source,
    mean: Array | None,
) -> dict[str, pd.Series]:
    known: Any = source.frame if source.frame is not None else {}
    if mean is not None and spec.designs["mean"].given:
        known = given_variables(spec.designs["mean"], mean, source.index)
    lacking = [name for name in design.variables if name not in known]
    if lacking and (source.frame is None or (design.given and section != "mean")):
        keyword = "new" if section == "mean" else f"exog_{section}"
        raise ValueError(
            f"This needs the {section}'s covariates too ({listing(lacking)}); "
            f"pass {keyword}= for the new rows."
        )
    if source.frame is None:
        return {name: known[name] for name in design.variables}
    return {name: source.column(name) for name in design.variables}


def _extras(
    spec: Specification, source: Source, given: dict[str, Any]
) -> dict[str, pd.Series]:
    found = {}
    for key, value in given.items():
        name = spec.extras.get(key)
        if value is None and source.frame is not None and name in source.frame.columns:
            value = name
        if value is not None:
            named = (
                isinstance(value, str)
                and source.frame is not None
                and value in source.frame
            )
            if (
                np.ndim(value) == 0
                and not named
                and (key == "groups" or not isinstance(value, str))
            ):
                value = np.full(len(source.index), value)
            found[key] = source.series(value, key)
    if "offset" in spec.extras and "offset" not in found:
        column = (
            f"add the column {name!r}, or " if (name := spec.extras["offset"]) else ""
        )
        raise ValueError(
            f"The model has an offset, so new rows need one: {column}pass offset= "
            "(0 for none)."
        )
    return found


def _group_codes(spec: Specification, groups: pd.Series) -> Array:
    levels = pd.Index(spec.group_levels)
    codes = levels.get_indexer(pd.Index(groups))
    unknown = pd.Index(groups[codes < 0].dropna().unique())
    spelt = levels.astype(str).str.strip().str.casefold()
    near = unknown[unknown.astype(str).str.strip().str.casefold().isin(spelt)]
    if len(near):
        raise ValueError(
            f"The group {near.tolist()[0]!r} was not fitted, but differs from one that "
            "was only in type, case or spaces. Write it as it was, or give it a new "
            "name."
        )
    codes[codes < 0] = -1 - unknown.get_indexer(pd.Index(groups[codes < 0]))
    nameless = groups.isna().to_numpy()
    codes[nameless] = -1 - len(unknown) - np.arange(nameless.sum())
    return codes
