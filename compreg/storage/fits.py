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
from compreg._fit.cov_types import CovarianceType
from compreg._fit.effects import Effects
from compreg._fit.identification import design_bases
from compreg._fit.likelihood import Estimate
from compreg._fit.record import Fit, group_sizes, random_effects
from compreg._fit.regression import Regression
from compreg._inference.absorbed import absorbed_effects, effects_error, level_shares
from compreg._inference.small_sample.fits import kept_correction
from compreg._inference.terms import numeric_means
from compreg._numerics import Array
from compreg._numerics.roots import cov_of, inverse_root
from compreg.storage import corrections
from compreg.storage.plain import State


def state(fit: Fit) -> State:
    """A fit as plain values."""
    layout, estimate, errors = fit.layout, fit.estimate, fit.errors
    coefficients, effects = layout.to_coefficients @ fit.theta, random_effects(fit)
    return {
        "names": layout.names,
        "params": fit.params,
        "coefficients": coefficients,
        # With this, the same release gets the same last digits again.
        "rounding": fit.theta - layout.from_coefficients @ coefficients,
        "covariance_root": layout.to_coefficients @ fit.root,
        "inverse_information_root": layout.to_coefficients
        @ inverse_root(estimate.information),
        "residual_root": getattr(estimate.family, "root", None),
        "llf": estimate.llf,
        "converged": estimate.converged,
        "iterations": estimate.iterations,
        "df_resid": fit.df_resid,
        "bias": fit.bias,
        "use_t": fit.use_t,
        "small_sample": fit.small_sample,
        "correction": None
        if fit.regression.sample
        else corrections.state(kept_correction(fit), layout),
        "errors": {
            "cov_type": errors.kind,
            "use_correction": errors.corrected,
            "maxlags": errors.maxlags,
            "groups": errors.clusters,
            "group_counts": errors.cluster_counts,
        },
        "null_model": fit.memo.get("null_model"),
        "overall_law": fit.memo.get("overall_law"),
        "group_sizes": group_sizes(fit),
        "numeric_means": numeric_means(fit),
        "absorbed_effects": _absorbed_state(fit),
        "variance_shares": fit.memo.get("variance_shares"),
        "random_effects": effects
        and {
            "modes": effects.values,
            "slopes": [slopes @ layout.from_coefficients for slopes in effects.slopes],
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
    """A saved model. Without rows, it gets bases that scale the fit well."""
    if sample:
        return Regression(
            name, spec, sample, options, family, design_bases(spec, sample, family)
        )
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
    layout, errors = regression.layout, saved["errors"]
    back, family = layout.from_coefficients, regression.family
    if saved["residual_root"] is not None:
        family = family.with_root(saved["residual_root"])  # type: ignore[attr-defined]
    theta = back @ saved["coefficients"] + (
        saved["rounding"] if regression.sample else 0
    )
    inverse = cov_of(back @ saved["inverse_information_root"])
    information = cov_of(inverse_root(inverse))
    memo = {"group_sizes": saved["group_sizes"], "random_effects": None}
    if not regression.sample:
        memo["numeric_means"] = saved["numeric_means"]
    if absorbed := saved["absorbed_effects"]:
        memo |= {
            "absorbed_effects": absorbed["values"],
            "level_shares": absorbed["shares"],
        }
        if absorbed["slopes"] is not None:
            memo["effects_error"] = (
                absorbed["slopes"] @ layout.to_coefficients,
                absorbed["covariance"],
            )
    if saved["correction"]:
        memo["kept_correction"] = corrections.read(saved["correction"], layout)
    for name in ("variance_shares", "overall_law"):
        if saved.get(name) is not None:
            memo[name] = saved[name]
    if saved["null_model"]:
        memo["null_model"] = saved["null_model"]
    if effects := saved["random_effects"]:
        slopes = [one @ layout.to_coefficients for one in effects["slopes"]]
        memo["random_effects"] = Effects(
            effects["modes"], slopes, effects["covariances"], effects["related_levels"]
        )
    return Fit(
        regression,
        Estimate(
            theta,
            saved["llf"],
            information,
            saved["converged"],
            saved["iterations"],
            family,
        ),
        CovarianceType(
            errors["cov_type"],
            errors["use_correction"],
            errors["maxlags"],
            errors["groups"],
            errors["group_counts"],
        ),
        cov_of(back @ saved["covariance_root"]),
        saved["df_resid"],
        saved["bias"],
        saved["use_t"],
        saved["small_sample"],
        memo=memo,
    )
