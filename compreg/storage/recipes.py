"""The saved form of the data: each term's recipe, and the fitted rows."""

from functools import cache

import pandas as pd

from compreg._data.design import Design
from compreg._data.formulas.expressions import Expression
from compreg._data.formulas.factors import Factor
from compreg._data.formulas.parsing import Piece
from compreg._data.sample import Grouping, RandomTerm, Sample, Specification
from compreg._data.source import Source
from compreg.storage.functions import SavedContext, context_state
from compreg.storage.plain import State, from_state, to_state

# For each record, its saved names and their fields. Only the fields may be renamed.
_SPECIFICATION = {
    "formula": "formula",
    "has_labels": "labelled",
    "parts": "parts",
    "parts_with_zeros": "parts_with_zeros",
    "row_sums": "sum_range",
    "weights_and_offset": "extras",
    "absorbed": "absorbed",
    "total_columns": "total_columns",
}
_COUNTS = {
    "rows": "n_rows",
    "observations": "nobs",
    "missing": "n_missing",
    "weightless": "n_weightless",
    "left_out": "left_out",
}
_DESIGN = {
    "columns": "columns",
    "terms": "products",
    "intercept_value": "constant",
    "from_array": "given",
    "dropped": "dropped",
    "aliases": "aliases",
}
_FACTOR = {
    "predicts": "rowwise",
    "columns": "names",
    "levels": "levels",
    "codings": "codings",
}
_EXPRESSION = {
    "variables": "variables",
    "variable_types": "types",
    "exact_integers": "needs_integers",
    "learnt_by_call": "memory",
}
_GROUPING = {"variables": "variables", "levels": "levels", "left_out": "n_left_out"}
_RANDOM_TERM = {
    "section": "section",
    "by": "grouping",
    "text": "text",
    "correlated": "correlated",
}
_SOURCE = {"index": "index", "has_labels": "labelled", "used": "kept"}
_SAMPLE = {
    "response": "response",
    "designs": "matrices",
    "offset": "offset",
    "freq_weights": "freq_weights",
    "prob_weights": "prob_weights",
}


def specification_state(spec: Specification, sample: Sample | None) -> State:
    """The saved form of all that stays when the rows are removed."""
    variables = cache(lambda: sample.variables(spec.designs) if sample else None)

    def factor_state(factor: Factor) -> State:
        own = factor.expression
        has_context = isinstance(own.context, SavedContext) or own.context
        return {
            "text": own.piece.text,
            "is_code": own.piece.is_code,
            **to_state(own, _EXPRESSION),
            "context": context_state(own, spec, variables()) if has_context else None,
            **to_state(factor, _FACTOR),
        }

    def design_state(design: Design) -> State:
        factors = [factor_state(factor) for factor in design.factors]
        return to_state(design, _DESIGN) | {"factors": factors}

    return to_state(spec, _SPECIFICATION) | {
        "counts": to_state(spec, _COUNTS),
        "designs": {key: design_state(v) for key, v in spec.designs.items()},
        "groupings": {key: to_state(v, _GROUPING) for key, v in spec.groupings.items()},
        "random_terms": [to_state(term, _RANDOM_TERM) for term in spec.random],
    }


def read_specification(state: State) -> Specification:
    """Undo `specification_state`."""
    groupings, terms = state["groupings"].items(), state["random_terms"]
    return Specification(
        **from_state(state, _SPECIFICATION),
        **from_state(state["counts"], _COUNTS),
        designs={key: _read_design(v) for key, v in state["designs"].items()},
        groupings={key: Grouping(**from_state(v, _GROUPING)) for key, v in groupings},
        random=tuple(RandomTerm(**from_state(term, _RANDOM_TERM)) for term in terms),
    )


def _read_design(saved: State) -> Design:
    factors = [_read_factor(factor) for factor in saved["factors"]]
    return Design(factors, **from_state(saved, _DESIGN))


def _read_factor(saved: State) -> Factor:
    piece = Piece(saved["text"], saved["is_code"])
    expression = Expression(piece, **from_state(saved, _EXPRESSION))
    if saved["context"]:
        expression.context = SavedContext(piece.text, **saved["context"])
    return Factor(expression, **from_state(saved, _FACTOR))


def sample_state(sample: Sample) -> State:
    """The saved form of the fitted rows, with only the columns that the model uses."""
    return {
        **to_state(sample.source, _SOURCE),
        **to_state(sample, _SAMPLE),
        "variables": {n: v.reset_index(drop=True) for n, v in sample.columns.items()},
        "groups": dict(sample.groups),
    }


def read_sample(state: State) -> Sample:
    """Undo `sample_state`."""
    source = Source(**from_state(state, _SOURCE))
    index, arrays = source.used, from_state(state, _SAMPLE)
    columns = {n: pd.Series(v.array, index) for n, v in state["variables"].items()}
    return Sample(source, index, columns=columns, groups=state["groups"], **arrays)
