"""Tests of one model against a larger one: by likelihood ratio, and by score."""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from compreg._checks.messages import NotAvailableError, listing, warn
from compreg._families.base import CONSTANT, Want
from compreg._fit.explanations import explained
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._fit.matching import check_same_data
from compreg._fit.record import Fit, lasting
from compreg._fit.runaway import NoEstimateError
from compreg._fit.system import System
from compreg._inference.hypotheses import (
    boundary_pvalue,
    small_sample_lr,
    spans,
    wilks_lr,
)
from compreg._inference.reference import wald_statistic
from compreg._inference.sandwich import Sandwich, sandwich_of
from compreg._numerics import Array
from compreg._numerics.basis import DependentColumnError, orthonormalizer
from compreg._numerics.newton import invert_definite
from compreg._numerics.roots import root_of
from compreg._terms.dense import ALL, ONE, DenseBlock


class Test(NamedTuple):
    """A test's statistic, p-value and degrees of freedom."""

    statistic: float
    pvalue: float
    df: int


def null_estimate(fit: Fit) -> Estimate | None:
    """The maximum with just an intercept in each equation, if there is one."""
    likelihood = fit.regression.own_likelihood
    with contextlib.suppress(NoEstimateError):
        null = replace(
            likelihood, system=likelihood.system.intercepts_only()
        ).estimate()
        return null if null.converged and not fit.regression.override else None
    return None


@lasting
def null_model(fit: Fit) -> tuple[float, bool]:
    """The intercept-only log-likelihood, and whether that model is nested."""
    null, regression = null_estimate(fit), fit.regression
    nested = all(
        spans(own, DenseBlock(ONE, ONE, 1, 1, own.offset), regression.spec.n_rows)
        for own, slot in zip(regression.system.equations, fit.family.slots, strict=True)
        if slot.section != CONSTANT
        and regression.spec.designs[slot.section].intercept is None
    )
    return (null.llf if null else np.nan), nested


def overall_pvalue(fit: Fit, llnull: float) -> float:
    """Of the likelihood ratio against intercepts alone; NaN unless that is nested."""
    ratio, df = max(2 * (fit.estimate.llf - llnull), 0), fit.regression.df_model
    return float(special.chdtrc(df, ratio)) if df and null_model(fit)[1] else np.nan


def likelihood_ratio_test(fit: Fit, restricted: Fit, as_f: bool) -> Test:
    """Test a nested fit; one with fewer random terms, allowing for the boundary."""
    ratio, df = _likelihood_ratio(fit, restricted)
    if fit.regression.random and as_f:
        raise NotAvailableError(
            "A model with random effects has no F form of the likelihood ratio. Leave "
            "small_sample out."
        )
    if added := _added_effects(fit, restricted):
        return Test(ratio, boundary_pvalue(ratio, added, df), df)
    if not as_f:
        return Test(ratio, float(special.chdtrc(df, ratio)), df)
    spec, mean = fit.regression.spec, fit.regression.system.equations[0]
    if fit.family.is_least_squares:
        return Test(
            *wilks_lr(ratio, spec.nobs, mean.width, df // mean.width, fit.df_resid), df
        )
    statistic, pvalue = small_sample_lr(
        ratio, df, spec.nobs * (spec.n_parts - 1), mean.size
    )
    return Test(float(statistic), float(pvalue), df)


def _likelihood_ratio(fit: Fit, restricted: Fit) -> tuple[float, int]:
    for one in (fit, restricted):
        one.need_likelihood("likelihood ratio")
        if one.bias or not one.estimate.converged:
            raise ValueError(
                "A likelihood ratio needs two converged fits without bias=."
            )
    full, small = fit.regression, restricted.regression
    check_same_data(full, small, "this fit", "the restricted one")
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
    return max(2 * (fit.estimate.llf - restricted.estimate.llf), 0.0), df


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
    return score_test(fit, wider, theta, np.flatnonzero(added), observed)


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
    return wider, np.concatenate([*padded, theta[system.size :]]), np.concatenate(added)


def score_test(
    fit: Fit, likelihood: Likelihood, theta: Array, tested: Array, observed: bool
) -> Test:
    """Rao's test at a restricted θ; robust, if the fit's errors are."""
    _, score, information = likelihood.at(theta, Want.OBSERVED)
    use_observed = observed and fit.errors.kind != "eim"
    inverse = invert_definite(information) if use_observed else None
    if inverse is None and fit.regression.has_expected_information:
        inverse = invert_definite(likelihood.at(theta, Want.EXPECTED)[2])
    if inverse is None:
        # Far from the maximum, only the scores' own scatter is sure to be definite.
        units = likelihood.n_units
        scatter = Sandwich(units, units, likelihood.unit_weights)
        inverse = np.linalg.pinv(
            scatter.meat(likelihood.unit_scores(theta), len(theta))
        )
    statistic = float(score @ inverse @ score)
    if fit.errors.is_sandwich:
        sandwich = sandwich_of(fit.regression, fit.errors)
        cov = (
            inverse @ sandwich.meat(likelihood.unit_scores(theta), len(theta)) @ inverse
        )
        step = (inverse @ score)[tested]
        statistic = wald_statistic(step, root_of(cov[np.ix_(tested, tested)]))[0]
    return Test(statistic, float(special.chdtrc(len(tested), statistic)), len(tested))


def link_test(fit: Fit, power: int) -> Test:
    """Score test for powers of the main direction in which the predictors vary."""
    regression, weights = fit.regression, fit.regression.rows.weights
    if regression.spec.designs["mean"].is_constant:
        raise ValueError(
            "The mean has no terms, so any link fits it equally well. Add some first."
        )
    eta = regression.system.row_predictors(fit.theta, ALL)[0]
    if len(eta) > 1:
        eta = fit.family.embedding @ eta
        eta = eta - eta.mean(axis=0)
    eta = eta - np.average(eta, axis=1, weights=weights, keepdims=True)
    scatter = np.atleast_2d(np.cov(eta, aweights=weights))
    index = np.linalg.eigh(scatter)[1][:, -1] @ eta
    powers = (index / index.std())[:, None] ** np.arange(2, power + 1)
    return score_test_of_columns(fit, {0: powers}, observed=False)
