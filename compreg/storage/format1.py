"""Bring a state of format 1 up to the present one, with the numbers that it had."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from compreg._data.columns import type_of
from compreg._numerics.roots import inverse_root, root_of
from compreg.storage.functions import UNKNOWN_PYTHON
from compreg.storage.plain import State, labels


def migrate(old: State) -> State:
    """Turn a state of format 1 into the present one, as `plain.decode` gives it."""
    spec, extras = old["specification"], dict(old["specification"]["extras"])
    grouping = None
    if "groups" in extras:
        column = extras.pop("groups")
        grouping = "group" if column is None else column
    rows = old["rows"] and _rows(old["rows"], grouping)
    types = {n: type_of(v) for n, v in rows["variables"].items()} if rows else {}
    state = {
        "model": old["model"],
        "attributes": {},
        "options": old["options"],
        "formula": spec["formula"],
        "has_labels": spec["labelled"],
        "parts": spec["parts"],
        "parts_with_zeros": spec["sparse"],
        "row_sums": spec["sum_range"],
        "weights_and_offset": extras,
        "counts": {
            "rows": spec["n_rows"],
            "observations": spec["nobs"],
            "missing": spec["n_missing"],
            "weightless": spec["n_weightless"],
            "left_out": {},
        },
        "absorbed": (),
        "total_columns": (),
        "designs": {key: _design(v, types) for key, v in old["designs"].items()},
        "groupings": {},
        "random_terms": [],
        "rows": rows,
        "fit": old["fit"] and _fit(old, grouping),
    }
    if grouping:
        text = f"(1 | {grouping})"
        intercept: State = {"columns": ["Intercept"], "products": [("Intercept", [])]}
        intercept |= {"factors": [], "constant": 1.0, "given": False}
        state["designs"][f"mean {text}"] = _design(intercept, {})
        state["groupings"][grouping] = {
            "variables": (column,),
            "levels": spec["group_levels"],
            "left_out": 0,
        }
        state["random_terms"] = [
            {"section": "mean", "by": grouping, "text": text, "correlated": True}
        ]
    return state


def _design(old: State, types: State) -> State:
    return {
        "columns": old["columns"],
        "terms": old["products"],
        "factors": [_factor(factor, types) for factor in old["factors"]],
        "intercept_value": old["constant"],
        "from_array": old["given"],
        "dropped": {},
        "aliases": {},
    }


def _factor(old: State, types: State) -> State:
    """Migrate a factor. A boolean stays one column of 0 and 1, wherever it stands."""
    levels, codings = old["levels"], old["codings"]
    if old["is_comparison"] and levels is None:
        levels = [False, True]
        codings = {False: (old["names"], np.array([[0.0], [1.0]]))}
    python = UNKNOWN_PYTHON if b"CodeType" in old["context"] else None
    return {
        "text": old["text"],
        "is_code": old["is_code"],
        "variables": old["variables"],
        "variable_types": {n: types[n] for n in old["variables"] if n in types},
        "exact_integers": old["text"].startswith("C("),
        "learnt_by_call": old["memory"],
        "context": {"values": {}, "pickled": old["context"], "python": python},
        "predicts": old["rowwise"],
        "columns": old["names"],
        "levels": levels,
        "codings": codings,
    }


def _rows(old: State, grouping: str | None) -> State:
    designs = dict(old["matrices"])
    if grouping:
        designs[f"mean (1 | {grouping})"] = np.ones((1, 1))
    return {
        "index": _labels(old["index"]),
        "has_labels": old["labelled"],
        "used": old["kept"],
        "response": np.array(old["response"]),
        "designs": designs,
        "variables": {n: pd.Series(_labels(v)) for n, v in old["columns"].items()},
        "groups": {grouping: old["groups"]} if grouping else {},
        **{key: old[key] for key in ("offset", "freq_weights", "prob_weights")},
    }


def _labels(old: State) -> pd.Index:
    if "range" in old:
        return pd.RangeIndex(*old["range"], name=old["name"])
    if "levels" in old:
        return pd.MultiIndex.from_arrays([_labels(level) for level in old["levels"]])
    if "codes" in old:
        categories = _labels(old["categories"])
        values = pd.Categorical.from_codes(old["codes"], categories, old["ordered"])
        # Text was kept as categories of this name.
        was_text = categories.name == "text"
        return pd.Index(np.asarray(values) if was_text else values, name=old["name"])
    values, dtype = old["values"], old["dtype"]
    if values.dtype == object and dtype.startswith("datetime"):
        return pd.Index(values.tolist(), name=old["name"])
    return labels(values, None if dtype == "str" else dtype, old["name"])


def _fit(old: State, grouping: str | None) -> State:
    """Migrate a fit, which was saved as θ with each design's basis."""
    fit, spec, bases = old["fit"], old["specification"], old["bases"]
    estimate, errors = fit["estimate"], fit["errors"]
    is_alpha = old["options"].get("parametrization") == "alpha"
    widths = {
        "mean": max(2, len(spec["parts"])) - 1 + is_alpha,
        "precision": 1,
        "inflation": len(spec["sparse"]),
    }
    blocks = [basis for section, basis in bases.items() for _ in range(widths[section])]
    size = len(estimate["theta"])
    forth = block_diag(*blocks, np.eye(size - sum(map(len, blocks))))
    effects: Any = fit.get("effects")
    return {
        "coefficients": forth @ estimate["theta"],
        "rounding": 0.0,
        "covariance_root": forth @ root_of(fit["cov"]),
        "inverse_information_root": forth @ inverse_root(estimate["information"]),
        "residual_root": fit.get("root"),
        **{key: estimate[key] for key in ("llf", "converged", "iterations")},
        "df_resid": spec["nobs"] - (len(bases["mean"]) if "root" in fit else size),
        "bias": fit["bias"],
        "use_t": fit["use_t"],
        "small_sample": False,
        "correction": None,
        "numeric_means": {},
        "absorbed_effects": None,
        "errors": {
            "cov_type": errors["kind"],
            "use_correction": errors["corrected"],
            "maxlags": errors["maxlags"],
            "groups": errors["clusters"],
            "group_counts": errors["cluster_counts"],
        },
        "null_model": fit["null"],
        "own_llnull": None,
        "group_sizes": {grouping: fit["group_sizes"]} if grouping else {},
        "random_effects": effects
        and {
            "modes": [effects["values"]],
            "slopes": [effects["slopes"] @ np.linalg.inv(forth)],
            "covariances": {(0, 0): effects["cov"][:, :, None]},
            "related_levels": {(0, 0): np.arange(len(effects["values"]))},
        },
    }
