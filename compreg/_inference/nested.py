"""Tests of one model against a larger one: by likelihood ratio, and by score."""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from compreg._checks.messages import NotAvailableError, listing, warn
from compreg._families.base import CONSTANT, Want
from compreg._fit.cov_types import CovarianceType
from compreg._fit.explanations import explained
from compreg._fit.likelihood import Likelihood
from compreg._fit.matching import check_same_data, comparable_llfs
from compreg._fit.record import Fit, lasting
from compreg._fit.runaway import NoEstimateError
from compreg._fit.system import System
from compreg._inference.fitting import record
from compreg._inference.hypotheses import (
    boundary_pvalue,
    restrictions,
    spans,
)
from compreg._inference.reference import df_inference, joint_law, wald_statistic
from compreg._inference.sandwich import Sandwich, sandwich_of
from compreg._inference.small_sample.correction import Correction
from compreg._inference.small_sample.fits import correction_of, model_correction
from compreg._inference.small_sample.laws import JointLaw
from compreg._numerics import Array
from compreg._numerics.basis import DependentColumnError, orthonormalizer
from compreg._numerics.newton import invert_definite
from compreg._numerics.progress import progress
from compreg._numerics.roots import root_of
from compreg._terms.dense import ALL, ONE, DenseBlock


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
    nested = all(
        spans(own, DenseBlock(ONE, ONE, 1, 1, own.offset), regression.spec.n_rows)
        for own, slot in zip(regression.system.equations, fit.family.slots, strict=True)
        if slot.section != CONSTANT
        and regression.spec.designs[slot.section].intercept is None
    )
    return llnull, nested


def overall_pvalue(fit: Fit, llnull: float) -> float:
    """Of the likelihood ratio against intercepts alone; NaN unless that is nested."""
    ratio, df = max(2 * (fit.estimate.llf - llnull), 0), fit.regression.df_model
    spec = fit.regression.spec
    if (
        not df
        or spec.has_smooths
        or spec.absorbed
        or not null_model(fit)[1]
        or np.isnan(ratio)
    ):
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
    return _law_at(fit, found, gradients, fit.root) if found else JointLaw(df)


def _law_at(fit: Fit, found: Correction, gradients: Array, root: Array) -> JointLaw:
    law = joint_law(found, gradients, root)
    # Least squares reports the unbiased covariance, but its likelihood has the other.
    is_exact = fit.family.is_least_squares
    return replace(law, scale=fit.regression.spec.nobs / law.df) if is_exact else law


def likelihood_ratio_test(fit: Fit, restricted: Fit, small_sample: bool | None) -> Test:
    """Test a nested fit; one with fewer random terms, allowing for the boundary.

    Asking for the correction by name turns the statistic into F as well.
    """
    ratio, df = _likelihood_ratio(fit, restricted)
    if added := _added_effects(fit, restricted):
        return Test(ratio, boundary_pvalue(ratio, added, df), df)
    system, gradients = fit.regression.system, [np.zeros((0, len(fit.theta)))]
    others = restricted.regression.system.equations
    for own, at, other in zip(system.equations, system.slices, others, strict=False):
        fixed: Any = restrictions(own, other, system.n_rows)
        gradients.append(fixed @ np.eye(len(fit.theta))[at])
    tested, law = np.vstack(gradients), JointLaw(df)
    if small_sample is not None and small_sample != fit.small_sample:
        fit = replace(
            fit, small_sample=small_sample and not fit.regression.override, memo={}
        )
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
    for slot, own, other in zip(small.family.slots, *equations, strict=False):
        if not spans(own, other, full.spec.n_rows):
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
    sizes = {
        b: [block.q] if block.shape is None else [1] * block.size
        for b, block in enumerate(full.random)
    }
    for other, term in zip(small.random, small.spec.random, strict=True):
        holders = [
            b
            for b, own in enumerate(full.random)
            if own.equation == other.equation
            and own.has_groups_of(other)
            and own.size >= other.size
            and spans(own.design, other.design, full.spec.n_rows)
        ]
        if not holders:
            raise ValueError(
                f"The models are not nested: this one cannot reproduce {term.text}. "
                "Give both the same groups, or rank them with compreg.compare."
            )
        own, left = full.random[holders[0]], sizes[holders[0]]
        left[:] = [left[0] - other.q] if own.shape is None else left[other.size :]
    added = [size for left in sizes.values() for size in left if size > 0]
    if small.random and not added and full.points != small.points:
        raise ValueError(
            "The models are not nested: they need the same groups and quadrature."
        )
    return added


def pooled_test(fit: Fit) -> Test:
    """Test all the random effects at once, against the model without them."""
    likelihood: Any = fit.likelihood
    with explained(fit.regression):
        ratio = max(2 * (fit.estimate.llf - likelihood.pooled.estimate().llf), 0.0)
    blocks = fit.regression.random
    sizes = [q for b in blocks for q in ([b.q] if b.shape is None else [1] * b.size)]
    df = sum(block.size for block in blocks)
    return Test(ratio, boundary_pvalue(ratio, sizes, df), df)


def score_test_of_columns(fit: Fit, extra: dict[int, Array], observed: bool) -> Test:
    """Test whether some equations need more columns, given as rows × columns."""
    if fit.bias or not fit.estimate.converged:
        raise ValueError("A score test needs a converged fit without bias=.")
    if fit.regression.override:
        raise NotAvailableError(
            f"{fit.regression.name} has a likelihood of its own, to which no columns "
            "can be added. Fit the larger model, and use wald_test."
        )
    try:
        wider, theta, added = _widen(fit.likelihood, fit.theta, extra)
    except DependentColumnError:
        raise ValueError(
            "The columns to be tested are collinear with the model's own, so there is "
            "nothing to add. Test other terms."
        ) from None
    return score_test(
        fit, wider, theta, np.eye(len(theta))[np.flatnonzero(added)], observed
    )


def _widen(
    likelihood: Likelihood, theta: Array, extra: dict[int, Array]
) -> tuple[Likelihood, Array, Array]:
    """Add columns to some equations; return the same point, and flag the new θ."""
    system, n = likelihood.system, likelihood.system.n_rows
    equations, padded, added = [], [], []
    for e, equation in enumerate(system.equations):
        old, p = system.coefficients(theta, e), len(equation.basis)
        if e in extra:
            own = np.broadcast_to(equation.columns(ALL).T, (n, p))
            matrix = np.hstack([own, extra[e]])
            equation = replace(equation, matrix=matrix, basis=orthonormalizer(matrix))
            # The basis is triangular, so the old columns keep their coefficients.
            old = np.linalg.solve(equation.basis[:p, :p], old.T).T
        equations.append(equation)
        padded.append(np.pad(old, [(0, 0), (0, len(equation.basis) - p)]).ravel())
        added.append(np.tile(np.arange(len(equation.basis)) >= p, equation.width))
    wider = replace(likelihood, system=System(equations, n))
    flags = np.concatenate(added)
    if (root := likelihood.penalty) is not None:
        # The old θ are the new design's coefficients of the old columns.
        each = zip(equations, system.equations, strict=True)
        back = [
            np.eye(old.size)
            if new is old
            else np.kron(np.eye(old.width), new.basis[: len(old.basis)])
            for new, old in each
        ]
        wider = replace(
            wider, penalty=block_diag(*back, np.eye(len(theta) - system.size)).T @ root
        )
    return wider, np.concatenate([*padded, theta[system.size :]]), flags


@progress("Score test")
def score_test(
    fit: Fit, likelihood: Likelihood, theta: Array, tested: Array, observed: bool
) -> Test:
    """Rao's test of some contrasts, at a restricted θ; robust, if the fit is."""
    _, score, information = likelihood.at(theta, Want.OBSERVED)
    is_observed = not fit.regression.has_expected_information or (
        observed and fit.errors.kind != "eim"
    )
    inverse = invert_definite(information) if is_observed else None
    expected, q = None, len(tested)
    if fit.regression.has_expected_information and (
        inverse is None or fit.small_sample
    ):
        expected = invert_definite(likelihood.at(theta, Want.EXPECTED)[2])
    inverse = expected if inverse is None else inverse
    if inverse is None and fit.regression.random:
        # A few groups' scores have no scatter to speak of.
        inverse = expected = _inverse_by_equation(likelihood.system, information)
    if inverse is None:
        # Far from the maximum, only the scores' own scatter is sure to be definite.
        units = likelihood.n_units
        scatter = Sandwich(units, units, likelihood.unit_weights)
        inverse = np.linalg.pinv(
            scatter.meat(likelihood.unit_scores(theta), len(theta))
        )
    if fit.errors.is_sandwich:
        return _robust_score_test(fit, likelihood, theta, tested @ inverse, score)
    statistic = float(score @ inverse @ score)
    cov = inverse if expected is None else expected
    if fit.small_sample:
        with contextlib.suppress(np.linalg.LinAlgError):
            law = _law_at(
                fit, model_correction(likelihood, theta, cov), tested, root_of(cov)
            )
            return Test(
                statistic, law.score(float(score @ cov @ score), expected is None), q
            )
    return Test(statistic, float(special.chdtrc(q, statistic)), q)


def _inverse_by_equation(system: System, information: Array) -> Array:
    """Without the information across equations, whose expectation is about 0."""
    blocks = [invert_definite(information[at, at]) for at in system.slices]
    if any(block is None for block in blocks):
        raise NotAvailableError(
            "The larger model is too far from this one for a score test. Fit it, and "
            "use compare_lr_test."
        )
    spreads = information[system.size :, system.size :]
    return block_diag(*blocks, np.linalg.pinv(spreads))


def _robust_score_test(
    fit: Fit, likelihood: Likelihood, theta: Array, steps: Array, score: Array
) -> Test:
    """The scores are scaled by their own scatter under the null, which is wary enough.

    Only the shrinkage of the residuals is left to correct.
    """
    sandwich, q = sandwich_of(fit.regression, fit.errors), len(steps)
    meat = sandwich.meat(likelihood.unit_scores(theta), len(theta))
    statistic, rank = wald_statistic(steps @ score, root_of(steps @ meat @ steps.T))
    if rank < q or (fit.errors.cluster_counts and q > df_inference(fit)):
        return Test(np.nan, np.nan, q)
    fitted = fit.regression.n_columns / fit.regression.spec.nobs
    shrinkage = 1 - fitted * (fit.small_sample and not fit.errors.corrected)
    return Test(statistic, float(special.chdtrc(q, statistic * shrinkage)), q)


def link_test(fit: Fit, power: int) -> Test:
    """Score test for powers of the main direction in which the predictors vary."""
    regression, weights = fit.regression, fit.regression.rows.weights
    if regression.spec.designs["mean"].is_constant:
        raise ValueError(
            "The mean has no terms, so any link fits it equally well. Add some first."
        )
    eta = fit.likelihood.as_rows(fit.theta).system.row_predictors(fit.theta, ALL)[0]
    if len(eta) > 1:
        eta = fit.family.embedding @ eta
        eta = eta - eta.mean(axis=0)
    eta = eta - np.average(eta, axis=1, weights=weights, keepdims=True)
    scatter = np.atleast_2d(np.cov(eta, aweights=weights))
    index = np.linalg.eigh(scatter)[1][:, -1] @ eta
    powers = (index / index.std())[:, None] ** np.arange(2, power + 1)
    return score_test_of_columns(fit, {0: powers}, observed=False)
