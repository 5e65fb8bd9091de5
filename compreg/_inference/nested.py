"""Tests of one model against a larger one, by their likelihood ratio."""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from compreg._checks.messages import NotAvailableError, listing, warn
from compreg._families.terms import CONSTANT
from compreg._fit.cov_types import CovarianceType
from compreg._fit.explanations import explained
from compreg._fit.matching import check_same_data, comparable_llfs
from compreg._fit.record import Fit, lasting
from compreg._fit.runaway import NoEstimateError
from compreg._inference.fitting import record
from compreg._inference.hypotheses import (
    boundary_pvalue,
    restrictions,
    spans,
)
from compreg._inference.reference import joint_law
from compreg._inference.small_sample.correction import Correction
from compreg._inference.small_sample.fits import correction_of
from compreg._inference.small_sample.laws import JointLaw
from compreg._numerics import Array
from compreg._numerics.progress import progress
from compreg._terms.dense import ONE, DenseBlock


class Test(NamedTuple):
    """A test's statistic, p-value and degrees of freedom."""

    statistic: float
    pvalue: float
    df: int


@lasting
def null_model(fit: Fit) -> tuple[float, bool]:
    """The intercept-only log-likelihood, and whether that model is nested."""
    llnull, regression = np.nan, fit.regression
    if not regression.override:
        with contextlib.suppress(NoEstimateError), progress("Null model"):
            llnull = regression.own_likelihood.null_value(fit.estimate)
    designs, n = regression.spec.designs, regression.spec.n_rows
    equations = zip(regression.system.equations, fit.family.slots, strict=True)
    nested = all(
        spans(block, DenseBlock(ONE, ONE, 1, 1, block.offset), n)
        for block, slot in equations
        if slot.section != CONSTANT and designs[slot.section].intercept is None
    )
    return llnull, nested


def overall_pvalue(fit: Fit, llnull: float) -> float:
    """The p-value of the likelihood ratio against intercepts; NaN unless nested."""
    ratio, df = max(2 * (fit.estimate.llf - llnull), 0), fit.regression.df_model
    spec = fit.regression.spec
    has_test = df and not (spec.has_smooths or spec.absorbed) and null_model(fit)[1]
    if not has_test or np.isnan(ratio):
        return np.nan
    return float(JointLaw(df, *overall_law(fit)).ratio(ratio)[1])


@lasting
def overall_law(fit: Fit) -> list[float]:
    """The df, size and scale of that ratio's `JointLaw`."""
    spec, slopes = fit.regression.spec, fit.slopes[fit.layout.slopes]
    if not (len(slopes) and fit.regression.has_likelihood) or spec.absorbed:
        return []
    law = _ratio_law(fit, slopes, fit.regression.df_model)
    return [float(v) for v in (law.df, law.size, law.scale)]


def _ratio_law(fit: Fit, gradients: Array, df: int) -> JointLaw:
    """The law of a likelihood ratio that frees these contrasts."""
    if fit.errors.is_sandwich and fit.small_sample and fit.regression.sample:
        fit = record(fit.regression, fit.estimate, CovarianceType(), small_sample=True)
    found = None if fit.errors.is_sandwich else correction_of(fit)
    return law_at(fit, found, gradients, fit.root) if found else JointLaw(df)


def law_at(fit: Fit, found: Correction, gradients: Array, root: Array) -> JointLaw:
    """`joint_law`, for a statistic of the likelihood rather than of its covariance."""
    law = joint_law(found, gradients, root)
    # Least squares reports the unbiased covariance, but its likelihood has the other.
    if fit.family.is_least_squares:
        return replace(law, scale=fit.regression.spec.nobs / law.df)
    return law


def likelihood_ratio_test(fit: Fit, restricted: Fit, small_sample: bool | None) -> Test:
    """Test a nested fit; one with fewer random terms, allowing for the boundary.

    Asking for the correction by name turns the statistic into F as well.
    """
    ratio, df = _likelihood_ratio(fit, restricted)
    if added := _added_effects(fit, restricted):
        return Test(ratio, boundary_pvalue(ratio, added, df), df)
    system, gradients = fit.regression.system, [np.zeros((0, len(fit.theta)))]
    others = restricted.regression.system.equations
    for block, at, other in zip(system.equations, system.slices, others, strict=False):
        fixed: Any = restrictions(block, other, system.n_rows)
        gradients.append(fixed @ np.eye(len(fit.theta))[at])
    tested, law = np.vstack(gradients), JointLaw(df)
    if small_sample is not None and small_sample != fit.small_sample:
        is_corrected = small_sample and not fit.regression.override
        fit = replace(fit, small_sample=is_corrected, memo={})
    law = _ratio_law(fit, tested, df) if len(tested) == df else law
    f, pvalue = law.ratio(ratio)
    return Test(float(f) if small_sample else ratio, float(pvalue), df)


def _likelihood_ratio(fit: Fit, restricted: Fit) -> tuple[float, int]:
    for one in (fit, restricted):
        one.need_likelihood("likelihood ratio")
        if one.bias or not one.estimate.converged:
            raise ValueError(
                "A likelihood ratio needs two converged fits without bias=."
            )
    full, small = fit.regression, restricted.regression
    check_same_data(full, small, "this fit", "the restricted one")
    if full.spec.has_smooths or small.spec.has_smooths:
        raise NotAvailableError(
            "Smooths are penalised, so their likelihood ratio has no known law. Use "
            "smooth_terms or wald_test_terms, or rank the fits with compreg.compare."
        )
    if set(full.spec.absorbed) != set(small.spec.absorbed):
        raise ValueError(
            "The models must absorb the same factors. To test one, write it as C(...), "
            "or use compreg.compare."
        )
    if (df := full.n_estimated - small.n_estimated) <= 0:
        raise ValueError(
            f"The restricted model has {small.n_estimated} parameters and this one "
            f"{full.n_estimated}, so it is not nested in this one. Call the test on "
            "the larger model, or rank unnested ones with compreg.compare."
        )
    precision = small.spec.designs.get("precision")
    if not full.family.nests(small.family, bool(precision and precision.factors)):
        raise ValueError(
            f"The restricted {small.name} is not nested in this {full.name}: they "
            "differ in kind, link or parametrization. Rank them with compreg.compare."
        )
    equations = full.system.equations, small.system.equations
    for slot, block, other in zip(small.family.slots, *equations, strict=False):
        if not spans(block, other, full.spec.n_rows):
            terms = listing(small.spec.designs[slot.section].terms)
            raise ValueError(
                f"The models are not nested: this one's {slot.section} cannot "
                f"reproduce the restricted one's ({terms}). Rank them with "
                "compreg.compare."
            )
    if fit.errors.is_sandwich:
        warn(
            f"A likelihood ratio ignores the {fit.errors.kind} errors, and holds only "
            "if the model is right. wald_test and score_test use those errors."
        )
    larger, smaller = comparable_llfs([fit, restricted])
    return max(2 * (larger - smaller), 0.0), df


def _added_effects(fit: Fit, restricted: Fit) -> list[int]:
    """The sizes of the covariance matrices that are 0 in the restricted model."""
    full, small = fit.regression, restricted.regression
    sizes = [block.covariance_sizes for block in full.random]
    for other, term in zip(small.random, small.spec.random, strict=True):
        holders = [
            b
            for b, block in enumerate(full.random)
            if block.equation == other.equation
            and block.has_groups_of(other)
            and block.size >= other.size
            and spans(block.design, other.design, full.spec.n_rows)
        ]
        if not holders:
            raise ValueError(
                f"The models are not nested: this one cannot reproduce {term.text}. "
                "Give both the same groups, or rank them with compreg.compare."
            )
        block, left = full.random[holders[0]], sizes[holders[0]]
        left[:] = [left[0] - other.q] if block.shape is None else left[other.size :]
    added = [size for left in sizes for size in left if size > 0]
    if small.random and not added and full.points != small.points:
        raise ValueError(
            "The models are not nested: they need the same groups and quadrature."
        )
    return added


def pooled_test(fit: Fit) -> Test:
    """Test all the random effects at once, against the model without them."""
    with explained(fit.regression):
        ratio = max(2 * (fit.estimate.llf - fit.likelihood.pooled.estimate().llf), 0.0)
    blocks = fit.regression.random
    sizes = [size for block in blocks for size in block.covariance_sizes]
    df = sum(block.size for block in blocks)
    return Test(ratio, boundary_pvalue(ratio, sizes, df), df)
