"""Drop incomplete and weightless rows from every input at once."""

import numpy as np
import pandas as pd

from compreg._checks.messages import count, first_at, listing
from compreg._checks.numbers import Table, all_finite
from compreg._data.columns import tidy
from compreg._data.inputs import Inputs
from compreg._numerics import Array


def drop_rows(inputs: Inputs, drop_missing: bool) -> tuple[int, int]:
    """Drop the rows, tidy the columns, and count the incomplete and the weightless."""
    holed = {name for name, column in inputs.columns.items() if column.hasnans}
    index, gaps = inputs.source.used, _gaps(inputs, holed)
    dropped = np.zeros(len(index), dtype=bool)
    for name, gap in gaps.items():
        if not drop_missing:
            raise ValueError(
                f"{name} has {count(gap.sum(), 'missing value')} "
                f"({first_at(gap, index)}). Pass missing='drop' to leave those rows "
                "out."
            )
        dropped |= gap
    n_missing = np.count_nonzero(dropped)
    for key, column in inputs.extras.items():
        table = Table.of_series(column, column.name)
        if not key.endswith("weights"):
            table.refuse_infinite()
        else:
            table.refuse_negative(
                "a weight cannot be negative. If they are codes for missing values, "
                "set them to NaN."
            )
            dropped |= table.values[:, 0] == 0
    n_dropped = np.count_nonzero(dropped)
    if n_dropped == len(index):
        why = listing(f"{n} is missing in {gap.sum():,}" for n, gap in gaps.items())
        raise ValueError(
            f"None of the {count(len(index), 'row')} can be used"
            f"{': ' + why if why else ''}. Check the data, subset and weights."
        )
    if n_dropped:
        inputs.keep(np.flatnonzero(~dropped))
    inputs.columns = {n: tidy(v, n in holed) for n, v in inputs.columns.items()}
    return int(n_missing), int(n_dropped - n_missing)


def _gaps(inputs: Inputs, holed: set[str]) -> dict[str, Array]:
    """For each column whose missing values cost a row, where they are."""
    others = *inputs.extras.values(), *inputs.labels.values()
    found = [(v.name, pd.isna(v.array)) for v in others if v.hasnans]
    for expression in inputs.expressions.values():
        if holed.intersection(expression.variables):
            own = {name: inputs.columns[name] for name in expression.variables}
            if expression.lenient:
                own = {name: tidy(column) for name, column in own.items()}
            found += expression.gaps(own).items()
    for table in inputs.tables.values():
        if not all_finite(table.values):
            table.refuse_infinite()
            found += zip(table.columns, np.isnan(table.values).T, strict=True)
    gaps: dict[str, Array] = {}
    for name, gap in found:
        if gap.any():
            gaps[name] = gap | gaps.get(name, False)
    return gaps
