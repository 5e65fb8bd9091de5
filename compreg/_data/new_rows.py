"""Turn new data into the designs of a fitted model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, listing
from compreg._checks.numbers import (
    Table,
    all_finite,
    as_pandas,
    in_order,
    is_polars_frame,
    read_table,
    to_floats,
)
from compreg._checks.parts import check_counts
from compreg._data.absorbed import rows_without_effects
from compreg._data.design import Design
from compreg._data.groups import new_groups
from compreg._data.sample import Specification
from compreg._data.source import Source
from compreg._numerics import Array


@dataclass(frozen=True)
class NewRows:
    """Designs for the complete rows, whose positions are `source.kept`.

    `groups` has the codes of each grouping that the rows name, and `totals` their total
    counts, if they have any.
    """

    source: Source
    matrices: dict[str, Array]
    offset: Array | None = None
    groups: Mapping[str, Array] = field(default_factory=dict)
    totals: Array | None = None


def read_new(
    spec: Specification,
    sections: list[str],
    new: Any,
    exogs: Mapping[str, Any],
    offset: Any,
    groups: Any,
    transform: bool = True,
    needs_groups: bool = True,
    totals: Any = None,
) -> NewRows:
    """Build the designs of `sections` from `new`, or from their own `exogs`."""
    given = {"mean": new, **exogs}
    source, matrices, columns = _read_sections(spec, sections, given, transform)
    shift = None
    incomplete = np.zeros(len(source.index), dtype=bool)
    if "mean" in sections and (offset is not None or "offset" in spec.extras):
        shift = _offset(spec, source, offset)
        incomplete |= np.isnan(shift)
    codes = new_groups(spec, source, groups) if spec.groupings and needs_groups else {}
    if spec.absorbed and needs_groups:
        incomplete |= rows_without_effects(spec, source, codes)
    totals = read_totals(spec, source, totals)
    for section, variables in columns.items():
        for gap in _gaps(spec.designs[section], variables):
            incomplete |= gap
    for matrix in matrices.values():
        if not all_finite(matrix):
            incomplete |= np.isnan(matrix).any(axis=1)

    rows: Any = slice(None)
    if incomplete.any():
        source = source.keep(rows := np.flatnonzero(~incomplete))
    index, matrices = source.used, {s: m[rows] for s, m in matrices.items()}
    for section, variables in columns.items() if len(index) else ():
        if source.kept is not None:
            variables = {name: v.iloc[rows] for name, v in variables.items()}
        matrices[section] = spec.designs[section].build(variables, index)
    shift = None if shift is None else shift[rows]
    codes = {k: v[rows] for k, v in codes.items()}
    totals = None if totals is None else totals[rows]
    return NewRows(source, matrices, shift, codes, totals)


def _read_sections(
    spec: Specification, sections: list[str], given: dict[str, Any], transform: bool
) -> tuple[Source, dict[str, Array], dict[str, dict[str, pd.Series]]]:
    """The rows, the matrices that came ready, and the other designs' variables."""
    read: dict[str, tuple[Source, Array | None]] = {}
    source: Any = None
    for section, value in given.items():
        if value is not None:
            value = _in_order_of(source, value, section) if source else value
            read[section] = _read(spec, section, value, transform)
            source = source or read[section][0]
    _, mean = read.get("mean", (source, None))
    columns: dict[str, dict[str, pd.Series]] = {}
    matrices: dict[str, Array] = {}
    for section in spec.keys_for(sections):
        found, matrix = read.get(section, (source, None))
        if len(found.index) != len(source.index):
            raise ValueError(
                f"exog_{section} has {count(len(found.index), 'row')}, and the other "
                f"new data have {len(source.index):,}."
            )
        if matrix is not None:
            matrices[section] = matrix
        else:
            columns[section] = _variables(spec, section, found, mean)
    return source, matrices, columns


def _in_order_of(source: Source, value: Any, section: str) -> Any:
    """Match a later section's rows to the first one's, if both have labels."""
    if source.labelled and isinstance(value, pd.Series | pd.DataFrame):
        by_row = isinstance(value, pd.DataFrame) or len(value) == len(source.index)
        if by_row and not value.index.equals(pd.RangeIndex(len(value))):
            return source.align(value, f"exog_{section}")
    return value


def _read(
    spec: Specification, section: str, value: Any, transform: bool
) -> tuple[Source, Array | None]:
    """A section's new data: a source of variables, or one of rows with their matrix."""
    design = spec.designs[section]
    if is_polars_frame(value) and transform and not design.given:
        return Source.of_frame(value), None
    value = as_pandas(value)
    if isinstance(value, pd.Series):
        is_narrow = design.given and len(design.columns) == 1
        if is_narrow or value.name in design.variables:
            value = value.to_frame()
        else:
            value = pd.DataFrame([value]).infer_objects()
    by_name = isinstance(value, pd.DataFrame) and transform
    if by_name and design.given:
        names = {str(column) for column in value.columns}
        if names >= set(design.variables):
            return Source.of_frame(value), None
        if names >= set(design.columns):
            value = Source.of_frame(value).frame[design.columns]
        by_name = spec.labelled and not names >= set(design.columns)
    if by_name or (transform and not design.given and section == "mean"):
        return Source.of_frame(value, "The new data"), None
    return _read_matrix(design, section, value)


def _read_matrix(design: Design, section: str, value: Any) -> tuple[Source, Array]:
    """Read the design's own columns, with or without those that were dropped."""
    width = len(design.columns)
    if not isinstance(value, pd.DataFrame):
        value = np.asarray(value)[None] if np.ndim(value) == 1 and width > 1 else value
    elif {*map(str, value.columns)} == {*design.columns}:
        value = in_order(value.rename(columns=str), design.columns, "new", "the design")
    table = read_table(
        value, "new", lambda v: [f"column {j}" for j in range(v.shape[1])]
    )
    if design.dropped and len(table.columns) == width + len(design.dropped):
        kept = np.delete(table.values, list(design.dropped), axis=1)
        table = Table(kept, design.columns, table.index, table.labelled)
    if len(table.columns) != width:
        raise ValueError(
            f"The new data have {count(len(table.columns), 'column')}, and the "
            f"{section}'s design has {width}: {listing(design.columns)}."
        )
    if not all_finite(table.values):
        table.refuse_infinite()
    return Source(table.index, None, table.labelled), table.values.copy()


def _variables(
    spec: Specification, section: str, source: Source, mean: Array | None
) -> dict[str, pd.Series]:
    """A section's variables, from the frame or from the `mean`'s ready matrix."""
    design, known = spec.designs[section], source.names
    if mean is not None and spec.designs["mean"].given:
        known = spec.designs["mean"].plain_variables(mean, source.index)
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


def _gaps(design: Design, variables: dict[str, pd.Series]) -> Iterator[Array]:
    """Masks of the rows in which a missing value leaves some factor undefined."""
    if any(column.hasnans for column in variables.values()):
        for factor in design.factors:
            # New rows need not have a variable whose columns were all dropped.
            if variables.keys() >= set(factor.expression.variables):
                yield from factor.expression.gaps(variables).values()


def _by_row(source: Source, given: Any, name: str) -> Table:
    """Read a column's name, a value for each row, or one number for them all."""
    if np.ndim(given) == 0 and not isinstance(given, str):
        given = np.full(len(source.index), given)
    return Table.of_series(source.series(given, name), name)


def _offset(spec: Specification, source: Source, given: Any) -> Array:
    name = spec.extras.get("offset")
    if given is None and name not in source.names:
        column = f"add the column {name!r}, or " if name else ""
        raise ValueError(
            f"The model has an offset, so new rows need one: {column}pass offset= "
            "(0 for none)."
        )
    table = _by_row(source, name if given is None else given, "offset")
    table.refuse_infinite()
    return table.values[:, 0].copy()


def read_totals(spec: Specification, source: Source, given: Any) -> Array | None:
    """Rows' total counts: as `given`, or from the columns that made the fitted ones."""
    if given is None:
        names = spec.total_columns
        if not names or not all(name in source.names for name in names):
            return None
        totals = sum(to_floats(source.column(name), name) for name in names)
        return np.where(totals > 0, totals, np.nan)
    check_counts(table := _by_row(source, given, "totals"))
    table.refuse(
        ~(table.values > 0), "of 0 or missing", "such a row has no shares. Drop it."
    )
    return table.values[:, 0].copy()
