"""The saved form of the data: each term's recipe, and the fitted rows."""

from functools import cache
from typing import Any

import pandas as pd

from compreg._data.design import Design
from compreg._data.expressions import Expression
from compreg._data.factors import Factor
from compreg._data.parsing import Piece
from compreg._data.sample import Grouping, RandomTerm, Sample, Specification
from compreg._data.source import Source
from compreg.storage.functions import SavedContext, context_state
from compreg.storage.plain import State


def specification_state(spec: Specification, sample: Sample | None) -> State:
    """All that stays when the rows are removed."""
    variables = cache(lambda: sample.variables(spec.designs) if sample else None)

    def factor_state(factor: Factor) -> State:
        own = factor.expression
        has_context = isinstance(own.context, SavedContext) or own.context
        return {
            "text": own.piece.text,
            "is_code": own.piece.is_code,
            "variables": own.variables,
            "variable_types": own.types,
            "exact_integers": own.needs_integers,
            "learnt_by_call": own.memory,
            "context": context_state(own, spec, variables()) if has_context else None,
            "predicts": factor.rowwise,
            "columns": factor.names,
            "levels": factor.levels,
            "codings": factor.codings,
        }

    return {
        "formula": spec.formula,
        "has_labels": spec.labelled,
        "parts": spec.parts,
        "parts_with_zeros": spec.parts_with_zeros,
        "row_sums": spec.sum_range,
        "weights_and_offset": spec.extras,
        "counts": {
            "rows": spec.n_rows,
            "observations": spec.nobs,
            "missing": spec.n_missing,
            "weightless": spec.n_weightless,
            "left_out": spec.left_out,
        },
        "absorbed": spec.absorbed,
        "total_columns": spec.total_columns,
        "designs": {
            key: {
                "columns": design.columns,
                "terms": design.products,
                "factors": list(map(factor_state, design.factors)),
                "intercept_value": design.constant,
                "from_array": design.given,
                "dropped": design.dropped,
                "aliases": design.aliases,
            }
            for key, design in spec.designs.items()
        },
        "groupings": {
            name: {
                "variables": one.variables,
                "levels": one.levels,
                "left_out": one.n_left_out,
            }
            for name, one in spec.groupings.items()
        },
        "random_terms": [
            {
                "section": t.section,
                "by": t.grouping,
                "text": t.text,
                "correlated": t.correlated,
            }
            for t in spec.random
        ],
    }


def _factor(saved: State) -> Factor:
    context: Any = saved["context"] and SavedContext(saved["text"], **saved["context"])
    expression = Expression(
        Piece(saved["text"], saved["is_code"]),
        saved["variables"],
        {} if context is None else context,
        saved["learnt_by_call"],
        saved["variable_types"],
        saved["exact_integers"],
    )
    return Factor(
        expression,
        saved["columns"],
        saved["levels"],
        saved["codings"],
        saved["predicts"],
    )


def read_specification(state: State) -> Specification:
    """Undo `specification_state`."""
    counts = state["counts"]
    return Specification(
        parts=state["parts"],
        designs={
            key: Design(
                list(map(_factor, saved["factors"])),
                saved["terms"],
                saved["columns"],
                saved["intercept_value"],
                saved["from_array"],
                saved["dropped"],
                saved["aliases"],
            )
            for key, saved in state["designs"].items()
        },
        formula=state["formula"],
        labelled=state["has_labels"],
        extras=state["weights_and_offset"],
        groupings={
            name: Grouping(saved["variables"], saved["levels"], saved["left_out"])
            for name, saved in state["groupings"].items()
        },
        random=tuple(
            RandomTerm(t["section"], t["by"], t["text"], t["correlated"])
            for t in state["random_terms"]
        ),
        n_rows=counts["rows"],
        nobs=counts["observations"],
        n_missing=counts["missing"],
        n_weightless=counts["weightless"],
        sum_range=state["row_sums"],
        parts_with_zeros=state["parts_with_zeros"],
        absorbed=state["absorbed"],
        total_columns=state["total_columns"],
        left_out=counts["left_out"],
    )


def sample_state(sample: Sample) -> State:
    """The fitted rows, with only the columns that the model uses."""
    return {
        "index": sample.source.index,
        "has_labels": sample.source.labelled,
        "used": sample.source.kept,
        "response": sample.response,
        "designs": sample.matrices,
        "variables": {n: v.reset_index(drop=True) for n, v in sample.columns.items()},
        "groups": dict(sample.groups),
        "offset": sample.offset,
        "freq_weights": sample.freq_weights,
        "prob_weights": sample.prob_weights,
    }


def read_sample(state: State) -> Sample:
    """Undo `sample_state`."""
    source = Source(state["index"], None, state["has_labels"], state["used"])
    return Sample(
        source,
        source.used,
        state["response"],
        state["designs"],
        {
            name: pd.Series(v.array, source.used)
            for name, v in state["variables"].items()
        },
        state["offset"],
        state["freq_weights"],
        state["prob_weights"],
        state["groups"],
    )
