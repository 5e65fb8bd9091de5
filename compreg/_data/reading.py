"""Read a formula and a frame, or arrays, into a specification and a checked sample."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from compreg._checks.messages import check_option, listing
from compreg._checks.numbers import Table, to_floats
from compreg._checks.parts import row_sums
from compreg._data.absorbed import groupings_on, rows_with_effects
from compreg._data.arrays import given_design
from compreg._data.design import Design, learn_design
from compreg._data.formulas.factors import FittedRows
from compreg._data.formulas.parsing import INTERCEPT_ONLY
from compreg._data.groups import read_groupings
from compreg._data.inputs import FormulaInput, Inputs, gather
from compreg._data.limits import SizeCheck
from compreg._data.missing import drop_rows
from compreg._data.response import (
    ResponseRule,
    read_response,
    refuse_totals_among,
    sums_and_zeros,
)
from compreg._data.sample import (
    Sample,
    Specification,
    variables_to_keep,
    without_columns,
)
from compreg._data.source import Source
from compreg._numerics import Array


def read_sample(
    endog: Any,
    exogs: dict[str, Any],
    extras: dict[str, Any],
    missing: str,
    rule: ResponseRule,
) -> tuple[Specification, Sample]:
    """Read a model's arguments into its specification and its checked rows.

    `exogs` has a key for each section; `extras` holds weights, offset and groups.
    """
    check_option("missing", missing, ("raise", "drop", "none"))
    extras = {key: value for key, value in extras.items() if value is not None}
    inputs = gather(endog, exogs, extras)
    every_row = replace(inputs)  # A row of totals adds up dropped rows too.
    n_missing, n_weightless = drop_rows(inputs, missing == "drop")
    rows = _fitted_rows(inputs, n_missing + n_weightless > 0)
    response = read_response(inputs, rows, rule)
    groupings, groups = read_groupings(inputs.groupings, inputs.labels)
    kept, left_out = _usable_rows(response, rule, [groups[n] for n in inputs.absorbed])
    if left_out:
        inputs.keep(np.flatnonzero(kept))
        rows, response = _fitted_rows(inputs, True), response.take(np.flatnonzero(kept))
        if inputs.absorbed:
            groupings, groups = groupings_on(kept, groupings, groups)
        else:
            groupings, groups = read_groupings(inputs.groupings, inputs.labels)
    is_computed = any(piece.is_code for piece in inputs.responses)
    if not rule.are_counts and (rows.were_dropped or inputs.whole or is_computed):
        refuse_totals_among(every_row, inputs.source)
    parts = response.columns[:1] if rule.is_one_share else response.columns
    sum_range, zeros = sums_and_zeros(response, rule)
    designs, matrices = _designs(inputs, rows, list(exogs), len(parts))
    given = {k: v for k, v in inputs.extras.items() if k != "totals"}
    by_row = {k: to_floats(v, v.name).copy() for k, v in given.items()}
    if "prob_weights" in by_row:
        scale = np.average(by_row["prob_weights"], weights=rows.frequency)
        by_row["prob_weights"] /= scale

    names = {k: v if isinstance(v, str) else None for k, v in extras.items()}
    totals = (names["totals"],) if "totals" in names else tuple(response.columns)
    spec = Specification(
        parts=parts,
        designs=designs,
        formula=inputs.formula,
        labelled=inputs.source.labelled,
        extras={key: names[key] for key in by_row},
        groupings=groupings,
        random=tuple(inputs.random),
        n_rows=len(rows.index),
        nobs=len(rows.index) if rows.frequency is None else float(rows.frequency.sum()),
        n_missing=n_missing,
        n_weightless=n_weightless,
        sum_range=sum_range,
        parts_with_zeros=zeros,
        absorbed=tuple(inputs.absorbed),
        total_columns=totals if rule.are_counts else (),
        left_out=left_out,
    )
    variables = variables_to_keep(inputs.columns, designs)
    columns = {name: column.copy() for name, column in variables.items()}
    source, values = inputs.source, response.values
    values.flags.writeable = False
    sample = Sample(
        source, rows.index, values.T, matrices, columns, groups=groups, **by_row
    )
    if inputs.absorbed and (intercept := designs["mean"].intercept) is not None:
        return without_columns(spec, sample, "mean", [intercept])
    return spec, sample


def _fitted_rows(inputs: Inputs, were_dropped: bool) -> FittedRows:
    counts = inputs.extras.get("freq_weights")
    frequency = None if counts is None else to_floats(counts, counts.name).copy()
    return FittedRows(
        inputs.columns, inputs.source.used, inputs.scope, frequency, were_dropped
    )


def _usable_rows(
    response: Table, rule: ResponseRule, absorbed: list[Array]
) -> tuple[Array, dict[str, int]]:
    """Flag the rows that say anything of the parameters, and count the others."""
    values, kept, left_out = response.values, np.ones(len(response.index), bool), {}
    if rule.are_counts:
        kept = row_sums(values) > 0
        left_out["a total of 0"] = int((~kept).sum())
    if absorbed and rule.leaves_out_levels:
        before, present = kept.sum(), values.T > 0
        if len(present) == 1:
            present = np.array([present[0], values[:, 0] < 1])
        kept &= rows_with_effects(present, absorbed)
        left_out["an absorbed level with no finite effect"] = int(before - kept.sum())
    if left_out and not kept.any():
        raise ValueError(
            f"Every row has {listing(left_out)}, so none can be used. Check the "
            "response."
        )
    return kept, {reason: n for reason, n in left_out.items() if n}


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
    rows = replace(_fitted_rows(inputs, were_dropped), frequency=frequency)
    designs, matrices = _designs(inputs, rows, sections, 1)
    if smooths := [name for design in designs.values() for name in design.smooths]:
        raise ValueError(
            f"A smooth such as {smooths[0]} needs a fit of its own. Here, write cr(x, "
            "df=4, constraints='center')."
        )
    return inputs.source, designs, matrices


def _designs(
    inputs: Inputs, rows: FittedRows, sections: list[str], n_responses: int
) -> tuple[dict[str, Design], dict[str, Array]]:
    """Each section's design and its matrix, and then each random term's."""
    check = SizeCheck(len(rows.index), max(2, n_responses))
    designs, matrices = {}, {}
    seen = {n: v.array for n, v in inputs.columns.items()} if inputs.tables else {}
    for section in [*sections, *(term.key for term in inputs.random)]:
        if table := inputs.tables.get(section):
            check(section, {f"the {section}'s design": len(table.columns)})
            design = given_design(section, table, inputs.source, seen)
            matrix = table.values[:1] if design.is_constant else table.values
        else:
            terms = inputs.terms.get(section, INTERCEPT_ONLY)
            check_size = partial(check, section)
            design, matrix = learn_design(terms, inputs.expressions, rows, check_size)
        designs[section], matrices[section] = design, matrix
    return designs, matrices
