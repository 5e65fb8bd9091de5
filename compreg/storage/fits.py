"""The saved form of a fit: named coefficients, and roots of their covariance.

The coefficients are those of each design's own columns, then the free entries of each
random term's Cholesky factor. A root F stands for the covariance F F', from which raw
years and their squares would lose half their digits.
"""

from typing import Any

import numpy as np
from scipy.linalg import rq

from compreg._data.sample import Sample, Specification
from compreg._families.base import Family
from compreg._fit.bases import design_bases
from compreg._fit.cov_types import CovarianceType
from compreg._fit.effects import Effects
from compreg._fit.likelihood import Estimate
from compreg._fit.record import Fit, group_sizes, random_effects
from compreg._fit.regression import Regression
from compreg._inference.absorbed import absorbed_effects, effects_error, level_shares
from compreg._inference.small_sample.fits import kept_correction
from compreg._inference.terms import numeric_means
from compreg._numerics import Array
from compreg._numerics.roots import cov_of, inverse_root
from compreg.storage import corrections
from compreg.storage.plain import State, from_state, to_state

# For each record, its saved names and their fields. Only the fields may be renamed.
_FIT = {name: name for name in ("df_resid", "bias", "use_t", "small_sample")}
_ESTIMATE = {name: name for name in ("llf", "converged", "iterations")}
_ERRORS = {
    "cov_type": "kind",
    "use_correction": "corrected",
    "maxlags": "maxlags",
    "groups": "clusters",
    "group_counts": "cluster_counts",
}
# Slow summaries of the rows, which are saved if the fit has worked them out.
_IF_KNOWN = ("null_model", "overall_law", "variance_shares")


def state(fit: Fit) -> State:
    """The saved form of a fit."""
    layout, estimate = fit.layout, fit.estimate
    forth, back = layout.to_coefficients, layout.from_coefficients
    coefficients, effects = forth @ fit.theta, random_effects(fit)
    correction = None if fit.regression.sample else kept_correction(fit)
    return {
        "names": layout.names,
        "params": fit.params,
        "coefficients": coefficients,
        # With this, the same release gets the same last digits again.
        "rounding": fit.theta - back @ coefficients,
        "covariance_root": forth @ fit.root,
        "inverse_information_root": forth @ inverse_root(estimate.information),
        "residual_root": estimate.family.root,
        **to_state(estimate, _ESTIMATE),
        **to_state(fit, _FIT),
        "correction": corrections.state(correction, layout),
        "errors": to_state(fit.errors, _ERRORS),
        **{name: fit.memo.get(name) for name in _IF_KNOWN},
        "group_sizes": group_sizes(fit),
        "numeric_means": numeric_means(fit),
        "absorbed_effects": _absorbed_state(fit),
        "random_effects": effects
        and {
            "modes": effects.values,
            "slopes": [slopes @ back for slopes in effects.slopes],
            "covariances": effects.cov,
            "related_levels": effects.partners,
        },
    }


def _absorbed_state(fit: Fit) -> State | None:
    if not fit.regression.spec.absorbed:
        return None
    error = None if fit.regression.sample else effects_error(fit)
    return {
        "values": absorbed_effects(fit),
        "shares": level_shares(fit),
        "slopes": error and error[0] @ fit.layout.from_coefficients,
        "covariance": error and error[1],
    }


def regression(
    name: str,
    spec: Specification,
    sample: Sample | None,
    options: dict[str, Any],
    family: Family,
    saved: State | None,
) -> Regression:
    """Rebuild a saved model. Without rows, it gets bases that scale the fit well."""
    if sample:
        bases = design_bases(spec, sample, family)
        return Regression(name, spec, sample, options, family, bases)
    keys = [s.section for s in family.slots] + [term.key for term in spec.random]
    bases = {k: np.eye(len(spec.designs[k].columns)) for k in keys if k in spec.designs}
    plain = Regression(name, spec, None, options, family, bases)
    root: Array = saved["inverse_information_root"] if saved else np.full(1, np.nan)
    if np.isrealobj(root) and np.isfinite(root).all():
        own = (p for p in plain.layout.predictors if len(p.columns) > 1)
        bases = bases | {p.section: rq(root[p.at], mode="economic")[0] for p in own}
    return Regression(name, spec, None, options, family, bases)


def read(regression: Regression, saved: State) -> Fit:
    """Undo `state`."""
    back, family = regression.layout.from_coefficients, regression.family
    if saved["residual_root"] is not None:
        family = family.with_root(saved["residual_root"])
    rounding = saved["rounding"] if regression.sample else 0
    theta = back @ saved["coefficients"] + rounding
    inverse = cov_of(back @ saved["inverse_information_root"])
    information = cov_of(inverse_root(inverse))
    search = from_state(saved, _ESTIMATE)
    return Fit(
        regression,
        Estimate(theta, information=information, family=family, **search),
        CovarianceType(**from_state(saved["errors"], _ERRORS)),
        cov_of(back @ saved["covariance_root"]),
        memo=_read_memo(regression, saved),
        **from_state(saved, _FIT),
    )


def _read_memo(regression: Regression, saved: State) -> dict[str, Any]:
    """What the fit had worked out from its rows, by the function that returns it."""
    forth = regression.layout.to_coefficients
    memo = {name: saved[name] for name in _IF_KNOWN if saved.get(name) is not None}
    memo |= {"group_sizes": saved["group_sizes"], "random_effects": None}
    if not regression.sample:
        memo["numeric_means"] = saved["numeric_means"]
    if correction := saved["correction"]:
        memo["kept_correction"] = corrections.read(correction, regression.layout)
    if absorbed := saved["absorbed_effects"]:
        memo["absorbed_effects"] = absorbed["values"]
        memo["level_shares"] = absorbed["shares"]
        if absorbed["slopes"] is not None:
            memo["effects_error"] = absorbed["slopes"] @ forth, absorbed["covariance"]
    if effects := saved["random_effects"]:
        slopes = [one @ forth for one in effects["slopes"]]
        memo["random_effects"] = Effects(
            effects["modes"], slopes, effects["covariances"], effects["related_levels"]
        )
    return memo
