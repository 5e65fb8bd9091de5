"""Read the response: shares, amounts or counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from compreg._checks.numbers import Table, holds_numbers, text_error, to_floats
from compreg._checks.parts import check_counts, row_sums
from compreg._checks.totals import check_sums, refuse_totals
from compreg._data.columns import is_text
from compreg._data.formulas.factors import FittedRows, LearntFactor
from compreg._data.inputs import Inputs
from compreg._data.source import Source
from compreg._numerics import Array


class ResponseRule(NamedTuple):
    """What a model takes. Counts for one share are two columns: hits and misses.

    With `leaves_out_levels`, an absorbed level in which a part is never seen is
    dropped.
    """

    check: Callable[[Table], None]
    are_counts: bool
    is_one_share: bool
    leaves_out_levels: bool


def read_response(inputs: Inputs, rows: FittedRows, rule: ResponseRule) -> Table:
    """The checked response, with a column of misses if it came with totals."""
    table = _of_formula(inputs, rows) if inputs.responses else inputs.tables["endog"]
    if "totals" in inputs.extras:
        table = _with_misses(table, inputs.extras["totals"])
    rule.check(table)
    return table


def _with_misses(table: Table, given: pd.Series) -> Table:
    if len(table.columns) > 1:
        raise ValueError(
            "Give the hits and the misses, or else the hits and totals=, not both."
        )
    hits, totals = table.values, to_floats(given, given.name)[:, None]
    (name,), index = table.columns, table.index
    check_counts(Table(np.hstack([hits, totals]), [name, given.name], index))
    table.refuse(
        hits > totals,
        f"above {given.name}",
        "hits cannot pass their total. Correct them, or drop those rows.",
    )
    both = np.hstack([hits, totals - hits])
    return Table(both, [name, "misses"], index, table.labelled)


def _of_formula(inputs: Inputs, rows: FittedRows) -> Table:
    names, columns = [], list[Array]()
    for piece in inputs.responses:
        expression = inputs.expressions[piece]
        if not piece.is_code and is_text(inputs.columns[piece.text]):
            raise text_error(inputs.columns[piece.text], piece.text)
        learnt = LearntFactor(expression, rows, is_response=True)
        if learnt.factor.levels is not None:
            raise ValueError(
                f"The response {piece.text} is categorical; give shares or amounts."
            )
        quoted = piece.text.startswith("Q(") and len(expression.variables) == 1
        names += expression.variables if quoted else learnt.factor.names
        columns.extend(learnt.values)
    return Table(np.array(columns).T, names, rows.index)


def refuse_totals_among(inputs: Inputs, kept: Source) -> None:
    """Refuse a `kept` row that is the total of others, dropped rows included.

    It looks at the columns from which the response is made, before any arithmetic.
    """
    table, source = inputs.tables.get("endog"), inputs.source
    if table is None:
        each = (inputs.expressions[piece].variables for piece in inputs.responses)
        own = {name: inputs.columns[name] for names in each for name in names}
        if inputs.whole and all(name in inputs.whole.names for name in own):
            source = inputs.whole
            own = {name: inputs.whole.column(name) for name in own}
        floats = {n: to_floats(v, n) for n, v in own.items() if holds_numbers(v)}
        table = Table(np.array([*floats.values()]).T, list(floats), source.used)
    if len(table.columns) > 1:
        before, after = (
            np.arange(len(s.index)) if s.kept is None else s.kept
            for s in (source, kept)
        )
        refuse_totals(table, np.flatnonzero(np.isin(before, after)))


def sums_and_zeros(
    response: Table, rule: ResponseRule
) -> tuple[tuple[float, float], list[int]]:
    """The range of the rows' sums, once checked, and the parts that have zeros."""
    values = response.values
    if values.shape[1] == 1:
        edges = values.min() == 0, values.max() == 1
        return (1.0, 1.0), [j for j in (0, 1) if edges[j]]
    sums = row_sums(values)
    if not rule.are_counts:
        check_sums(response, sums)
    elif len(sums) > 7 and sums.max() > 4 * np.median(sums):
        refuse_totals(response)
    zeros = [] if values.min() else np.flatnonzero((values == 0).any(axis=0)).tolist()
    return (float(sums.min()), float(sums.max())), zeros
