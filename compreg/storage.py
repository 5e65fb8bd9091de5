"""The saved form of models and results: a format number, plain values and arrays.

A pickle names only `restore`, so every later release can open it.
"""

import importlib
from dataclasses import fields
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from compreg._data.design import Design
from compreg._data.expressions import Expression
from compreg._data.factors import Factor
from compreg._data.parsing import Piece
from compreg._data.sample import Sample, Specification
from compreg._data.source import Source
from compreg._problem.problem import Problem

__all__ = ["FORMAT", "restore"]

FORMAT = 1

State = dict[str, Any]


def restore(state: State) -> Any:
    """Rebuild a model, or its results, from the saved form. Unpickling calls this.

    Parameters
    ----------
    state : dict
        What was saved.

    Returns
    -------
    model or results
    """
    if state["format"] > FORMAT:
        raise ValueError(
            f"This was saved in format {state['format']}, and this compreg reads up to "
            f"format {FORMAT}. Upgrade compreg."
        )
    model_class = state["model"]
    if isinstance(model_class, str):
        model_class = getattr(importlib.import_module("compreg"), model_class)
    designs = {section: _design(saved) for section, saved in state["designs"].items()}
    spec = Specification(**state["specification"], designs=designs)
    sample = state["rows"] and _sample(state["rows"])
    model = model_class._assembled(spec, sample, state["options"], state["bases"])
    return model.results_class._restored(model, state["fit"]) if state["fit"] else model


def reduced(
    model_class: type, problem: Problem, fit: State | None = None
) -> tuple[Any, ...]:
    """What `__reduce__` returns for a model, or with `fit` for its results."""
    is_ours = model_class.__module__.startswith("compreg.")
    state = {
        "format": FORMAT,
        "model": model_class.__name__ if is_ours else model_class,
        "options": problem.options,
        "specification": plain_fields(problem.spec, "designs"),
        "designs": {s: _design_state(d) for s, d in problem.spec.designs.items()},
        "bases": problem.bases,
        "rows": problem.sample and _sample_state(problem.sample),
        "fit": fit,
    }
    return restore, (state,)


def plain_fields(record: Any, *skipped: str) -> State:
    """A dataclass's fields by name."""
    return {
        f.name: getattr(record, f.name) for f in fields(record) if f.name not in skipped
    }


def _design_state(design: Design) -> State:
    factors = [
        plain_fields(factor, "expression")
        | plain_fields(factor.expression.piece)
        | {
            "variables": factor.expression.variables,
            "context": cloudpickle.dumps(factor.expression.context),
            "types": factor.expression.types,
            "needs_integers": factor.expression.needs_integers,
            "memory": factor.expression.memory,
        }
        for factor in design.factors
    ]
    return plain_fields(design) | {"factors": factors}


def _design(state: State) -> Design:
    factors = []
    for saved in state["factors"]:
        piece = Piece(saved["text"], saved["is_code"])
        expression = Expression(
            piece,
            saved["variables"],
            cloudpickle.loads(saved["context"]) if saved["context"] else {},
            saved["memory"],
            saved.get("types", {}),
            saved.get("needs_integers", False),
        )
        own = (saved[key] for key in ("names", "levels", "codings", "rowwise"))
        factors.append(Factor(expression, *own))
    return Design(
        factors, *(state[k] for k in ("products", "columns", "constant", "given"))
    )


def _sample_state(sample: Sample) -> State:
    return plain_fields(sample, "source", "index") | {
        "columns": {
            name: _labels_state(column) for name, column in sample.columns.items()
        },
        "index": _labels_state(sample.source.index),
        "labelled": sample.source.labelled,
        "kept": sample.source.kept,
    }


def _sample(state: State) -> Sample:
    rest = dict(state)
    source = Source(
        _labels(rest.pop("index")), None, rest.pop("labelled"), rest.pop("kept")
    )
    index = source.used
    columns = {
        name: pd.Series(_labels(saved), index)
        for name, saved in rest.pop("columns").items()
    }
    return Sample(source, index, columns=columns, **rest)


def _labels_state(values: pd.Index | pd.Series) -> State:
    """An index or a column, without pandas' own classes, whose pickles may change."""
    if isinstance(values, pd.RangeIndex):
        return {"range": (values.start, values.stop, values.step), "name": values.name}
    if isinstance(values, pd.MultiIndex):
        levels = range(values.nlevels)
        return {"levels": [_labels_state(values.get_level_values(i)) for i in levels]}
    if isinstance(values.dtype, pd.CategoricalDtype):
        return {
            "codes": np.asarray(values.array.codes),
            "categories": _labels_state(values.dtype.categories),
            "ordered": values.dtype.ordered,
            "name": values.name,
        }
    return {
        "values": np.asarray(values),
        "dtype": str(values.dtype),
        "name": values.name,
    }


def _labels(state: State) -> pd.Index:
    if "range" in state:
        return pd.RangeIndex(*state["range"], name=state["name"])
    if "levels" in state:
        return pd.MultiIndex.from_arrays([_labels(level) for level in state["levels"]])
    if "codes" in state:
        categories = _labels(state["categories"])
        values = pd.Categorical.from_codes(state["codes"], categories, state["ordered"])
        return pd.Index(values, name=state["name"])
    dtype = None if state["dtype"] == "str" else state["dtype"]
    return pd.Index(
        state["values"], dtype=dtype, name=state["name"], tupleize_cols=False
    )
