"""Read a formula and a frame, or arrays, into a specification and a checked sample."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from compreg._checks.messages import check_option
from compreg._checks.numbers import Table, holds_numbers, text_error, to_floats
from compreg._checks.parts import row_sums
from compreg._checks.totals import check_sums, refuse_totals
from compreg._data.arrays import given_design
from compreg._data.columns import is_text
from compreg._data.design import Design, learn_design
from compreg._data.factors import FittedRows, LearntFactor
from compreg._data.groups import read_groupings
from compreg._data.inputs import FormulaInput, Inputs, gather
from compreg._data.limits import SizeCheck
from compreg._data.missing import drop_rows
from compreg._data.parsing import INTERCEPT_ONLY
from compreg._data.sample import Sample, Specification
from compreg._data.source import Source
from compreg._numerics import Array


def read_sample(
    endog: Any,
    exogs: dict[str, Any],
    extras: dict[str, Any],
    missing: str,
    check_response: Callable[[Table], None],
) -> tuple[Specification, Sample]:
    """`exogs` has a key for each section; `extras` holds weights, offset and groups."""
    check_option("missing", missing, ("raise", "drop", "none"))
    extras = {key: value for key, value in extras.items() if value is not None}
    inputs = gather(endog, exogs, extras)
    every_row = replace(inputs)
    n_missing, n_weightless = drop_rows(inputs, missing == "drop")
    index = inputs.source.used
    by_row = {key: to_floats(v, v.name).copy() for key, v in inputs.extras.items()}
    groupings, groups = read_groupings(inputs.groupings, inputs.labels)
    frequency = by_row.get("freq_weights")
    were_dropped = n_missing + n_weightless > 0
    rows = FittedRows(inputs.columns, index, inputs.scope, frequency, were_dropped)
    response = _response(inputs, rows)
    check_response(response)
    if were_dropped or any(piece.is_code for piece in inputs.responses):
        _refuse_totals_among(every_row, inputs.source)
    parts, (sum_range, zeros) = response.columns, _describe(response)
    designs, matrices = _designs(inputs, rows, list(exogs), len(parts))
    if "prob_weights" in by_row:
        scale = np.average(by_row["prob_weights"], weights=frequency)
        by_row["prob_weights"] = by_row["prob_weights"] / scale

    specification = Specification(
        parts=parts,
        designs=designs,
        formula=inputs.formula,
        labelled=inputs.source.labelled,
        extras={k: extras[k] if isinstance(extras[k], str) else None for k in by_row},
        groupings=groupings,
        random=tuple(inputs.random),
        n_rows=len(index),
        nobs=len(index) if frequency is None else float(frequency.sum()),
        n_missing=n_missing,
        n_weightless=n_weightless,
        sum_range=sum_range,
        parts_with_zeros=zeros,
    )
    held = {name for design in designs.values() for name in design.plain_columns}
    used = {name for design in designs.values() for name in design.variables}
    columns = {n: v.copy() for n, v in inputs.columns.items() if n in used - held}
    response.values.flags.writeable = False
    return specification, Sample(
        inputs.source,
        index,
        response.values.T,
        matrices,
        columns,
        groups=groups,
        **by_row,
    )


def read_covariates(
    given: FormulaInput,
    sections: list[str],
    drop_missing: bool,
    frequency: Array | None = None,
) -> tuple[Source, dict[str, Design], dict[str, Array]]:
    """The complete rows of a right-hand side, and each section's design and matrix."""
    inputs = gather(given, dict.fromkeys(sections), {})
    if inputs.random:
        raise ValueError(
            f"These terms can hold no random term such as {inputs.random[0].text}. "
            "Make the groups a fixed factor, or fit a model that has it in its formula."
        )
    were_dropped = any(drop_rows(inputs, drop_missing))
    index = inputs.source.used
    rows = FittedRows(inputs.columns, index, inputs.scope, frequency, were_dropped)
    return inputs.source, *_designs(inputs, rows, sections, 1)


def _response(inputs: Inputs, rows: FittedRows) -> Table:
    if not inputs.responses:
        return inputs.tables["endog"]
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
    return Table(np.array(columns).T, names, rows.index, True)


def _refuse_totals_among(inputs: Inputs, kept: Source) -> None:
    """Look for totals in the response's own columns, and over dropped rows too."""
    table, source = inputs.tables.get("endog"), inputs.source
    if table is None:
        each = (inputs.expressions[piece].variables for piece in inputs.responses)
        own = {name: inputs.columns[name] for names in each for name in names}
        floats = {n: to_floats(v, n) for n, v in own.items() if holds_numbers(v)}
        table = Table(np.array([*floats.values()]).T, list(floats), source.used, True)
    if len(table.columns) > 1:
        before, after = (
            np.arange(len(s.index)) if s.kept is None else s.kept
            for s in (source, kept)
        )
        refuse_totals(table, np.flatnonzero(np.isin(before, after)))


def _describe(response: Table) -> tuple[tuple[float, float], list[int]]:
    """The range of the rows' sums, once checked, and the parts that have zeros."""
    values = response.values
    if values.shape[1] == 1:
        edges = values.min() == 0, values.max() == 1
        return (1.0, 1.0), [j for j in (0, 1) if edges[j]]
    sums = row_sums(values)
    check_sums(response, sums)
    zeros = [] if values.min() else np.flatnonzero((values == 0).any(axis=0)).tolist()
    return (float(sums.min()), float(sums.max())), zeros


def _designs(
    inputs: Inputs, rows: FittedRows, sections: list[str], n_responses: int
) -> tuple[dict[str, Design], dict[str, Array]]:
    index = inputs.source.used
    check = SizeCheck(len(index), max(2, n_responses))
    designs, matrices = {}, {}
    seen = (
        {name: v.array for name, v in inputs.columns.items()} if inputs.tables else {}
    )
    for section in [*sections, *(term.key for term in inputs.random)]:
        if table := inputs.tables.get(section):
            check(section, {f"the {section}'s design": len(table.columns)})
            design = given_design(section, table, inputs.source, seen)
            matrix = table.values[:1] if design.is_constant else table.values
        else:
            terms, check_size = (
                inputs.terms.get(section, INTERCEPT_ONLY),
                partial(check, section),
            )
            design, matrix = learn_design(terms, inputs.expressions, rows, check_size)
        designs[section], matrices[section] = design, matrix
    return designs, matrices
