"""Read a formula and a frame, or arrays, into a specification and a checked sample."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_option
from compreg._checks.numbers import Table, text_error, to_floats
from compreg._checks.parts import row_sums
from compreg._design.arrays import given_design
from compreg._design.design import Design, learn_design
from compreg._design.factors import LearntFactor, warn_of_twins
from compreg._design.inputs import FormulaInput, Inputs, gather
from compreg._design.limits import SizeCheck
from compreg._design.missing import drop_rows
from compreg._design.parsing import INTERCEPT_ONLY
from compreg._design.sample import Sample, Specification
from compreg._design.source import Source, is_text, tidy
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
    n_missing, n_weightless = drop_rows(inputs, missing == "drop")
    index = inputs.source.used
    parts, response = _response(inputs)
    sum_range, sparse = _describe(inputs, parts, response, check_response)
    designs, matrices = _designs(inputs, list(exogs), len(parts))

    by_row, levels = {}, []
    for key, column in inputs.extras.items():
        if key == "groups":
            by_row[key], found = pd.factorize(tidy(column, True), sort=True)
            warn_of_twins(levels := found.tolist(), str(column.name))
        else:
            by_row[key] = to_floats(column, column.name)
    frequency = by_row.get("freq_weights")
    if "prob_weights" in by_row:
        scale = np.average(by_row["prob_weights"], weights=frequency)
        by_row["prob_weights"] = by_row["prob_weights"] / scale

    specification = Specification(
        parts=parts,
        designs=designs,
        formula=inputs.formula,
        labelled=inputs.source.labelled,
        extras={key: v if isinstance(v, str) else None for key, v in extras.items()},
        group_levels=levels,
        n_rows=len(index),
        nobs=len(index) if frequency is None else float(frequency.sum()),
        n_missing=n_missing,
        n_weightless=n_weightless,
        sum_range=sum_range,
        sparse=sparse,
    )
    columns = {
        name: column
        for name, column in inputs.columns.items()
        if any(name in design.variables for design in designs.values())
    }
    return specification, Sample(
        inputs.source, index, response, matrices, columns, **by_row
    )


def read_covariates(
    given: FormulaInput, sections: list[str], drop_missing: bool
) -> tuple[Source, dict[str, Design], dict[str, Array]]:
    """The complete rows of a right-hand side, and each section's design and matrix."""
    inputs = gather(given, dict.fromkeys(sections), {})
    drop_rows(inputs, drop_missing)
    return inputs.source, *_designs(inputs, sections, 1)


def _response(inputs: Inputs) -> tuple[list[Any], list[Array]]:
    """The response's names and columns, which stay apart so that none is copied."""
    if not inputs.responses:
        return inputs.tables["endog"].columns, list(inputs.tables["endog"].values.T)
    names, columns = [], list[Array]()
    for piece in inputs.responses:
        expression = inputs.expressions[piece]
        if not piece.is_code and is_text(inputs.columns[piece.text]):
            raise text_error(inputs.columns[piece.text].astype(object), piece.text)
        learnt = LearntFactor(expression, inputs.columns, inputs.source.used)
        if learnt.factor.levels is not None:
            raise ValueError(f"The response {piece.text} is categorical; give numbers.")
        quoted = piece.text.startswith("Q(") and len(expression.variables) == 1
        names += expression.variables if quoted else learnt.factor.names
        columns.extend(learnt.values)
    return names, columns


def _describe(
    inputs: Inputs,
    parts: list[Any],
    response: list[Array],
    check: Callable[[Table], None],
) -> tuple[tuple[float, float], list[int]]:
    """Check the response; find the range of its sums, and the parts that have zeros."""
    table = inputs.tables.get("endog")
    table = table or Table(np.array(response).T, parts, inputs.source.used, True)
    check(table)
    values = table.values
    if len(parts) == 1:
        edges = values.min() == 0, values.max() == 1
        return (1.0, 1.0), [j for j in (0, 1) if edges[j]]
    sums = row_sums(values)
    sparse = [] if values.min() else np.flatnonzero((values == 0).any(axis=0)).tolist()
    return (float(sums.min()), float(sums.max())), sparse


def _designs(
    inputs: Inputs, sections: list[str], n_responses: int
) -> tuple[dict[str, Design], dict[str, Array]]:
    index = inputs.source.used
    check = SizeCheck(len(index), max(2, n_responses))
    designs, matrices = {}, {}
    seen = (
        {name: v.array for name, v in inputs.columns.items()} if inputs.tables else {}
    )
    for section in sections:
        if table := inputs.tables.get(section):
            check(section, {f"the {section}'s design": len(table.columns)})
            design = given_design(section, table, inputs.source, seen)
            matrix = table.values[:1] if design.is_constant else table.values
        else:
            terms, check_size = (
                inputs.terms.get(section, INTERCEPT_ONLY),
                partial(check, section),
            )
            design, matrix = learn_design(
                terms, inputs.expressions, inputs.columns, index, check_size
            )
        designs[section], matrices[section] = design, matrix
    return designs, matrices
