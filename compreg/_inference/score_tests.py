"""Score tests of terms that have not been fitted, and of the link."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from compreg._checks.messages import NotAvailableError
from compreg._families.terms import Want
from compreg._fit.likelihood import Likelihood
from compreg._fit.record import Fit
from compreg._fit.system import System
from compreg._inference.nested import Test, law_at
from compreg._inference.reference import df_inference, wald_statistic
from compreg._inference.sandwich import Sandwich, sandwich_of
from compreg._inference.small_sample.fits import model_correction
from compreg._numerics import Array
from compreg._numerics.basis import DependentColumnError, orthonormalizer
from compreg._numerics.blocks import ALL
from compreg._numerics.newton import invert_definite
from compreg._numerics.progress import progress
from compreg._numerics.roots import root_of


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
    tested = np.eye(len(theta))[np.flatnonzero(added)]
    with fit.regression.threads():
        return score_test(fit, wider, theta, tested, observed)


def score_test_at(fit: Fit, params: Any, count: int, observed: bool) -> Test:
    """Test `count` restrictions, given the parameters as estimated under those."""
    if fit.errors.is_sandwich:
        raise NotAvailableError(
            "A robust score test needs the restricted fit and exog_extra."
        )
    theta = fit.layout.to_theta(params)
    # The restrictions are not named, so they count as the last ones of the mean.
    shift = count - fit.layout.positions(0).stop
    tested = np.roll(np.eye(len(theta)), shift, axis=0)[:count]
    return score_test(fit, fit.likelihood, theta, tested, observed)


def _widen(
    likelihood: Likelihood, theta: Array, extra: dict[int, Array]
) -> tuple[Likelihood, Array, Array]:
    """Add columns to some equations; return the same point, and flag the new θ."""
    system, n = likelihood.system, likelihood.system.n_rows
    equations, padded, added = [], [], []
    for e, equation in enumerate(system.equations):
        old, p = system.coefficients(theta, e), len(equation.basis)
        if e in extra:
            columns = np.broadcast_to(equation.columns(ALL).T, (n, p))
            matrix = np.hstack([columns, extra[e]])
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
        to_old = block_diag(*back, np.eye(len(theta) - system.size))
        wider = replace(wider, penalty=to_old.T @ root)
    return wider, np.concatenate([*padded, theta[system.size :]]), flags


@progress("Score test")
def score_test(
    fit: Fit, likelihood: Likelihood, theta: Array, tested: Array, observed: bool
) -> Test:
    """Rao's test of some contrasts, at a restricted θ; robust, if the fit is."""
    _, score, information = likelihood.at(theta, Want.OBSERVED)
    has_expected = fit.regression.has_expected_information
    is_observed = not has_expected or (observed and fit.errors.kind != "eim")
    inverse = invert_definite(information) if is_observed else None
    expected, q = None, len(tested)
    if has_expected and (inverse is None or fit.small_sample):
        expected = invert_definite(likelihood.at(theta, Want.EXPECTED)[2])
    inverse = expected if inverse is None else inverse
    if inverse is None and fit.regression.random:
        # A few groups' scores have no scatter to speak of.
        inverse = expected = _inverse_by_equation(likelihood.system, information)
    if inverse is None:
        # Far from the maximum, only the scores' own scatter is sure to be definite.
        units = likelihood.n_units
        scatter = Sandwich(units, units, likelihood.unit_weights)
        scores = likelihood.unit_scores(theta)
        inverse = np.linalg.pinv(scatter.meat(scores, len(theta)))
    if fit.errors.is_sandwich:
        return _robust_score_test(fit, likelihood, theta, tested @ inverse, score)
    statistic = float(score @ inverse @ score)
    cov = inverse if expected is None else expected
    if fit.small_sample:
        with contextlib.suppress(np.linalg.LinAlgError):
            correction = model_correction(likelihood, theta, cov)
            law = law_at(fit, correction, tested, root_of(cov))
            pvalue = law.score(float(score @ cov @ score), expected is None)
            return Test(statistic, pvalue, q)
    return Test(statistic, float(special.chdtrc(q, statistic)), q)


def _inverse_by_equation(system: System, information: Array) -> Array:
    """The inverse, without the information across equations, whose mean is near 0."""
    blocks = [invert_definite(information[at, at]) for at in system.slices]
    if any(block is None for block in blocks):
        raise NotAvailableError(
            "The larger model is too far from this one for a score test. Fit it, and "
            "use compare_lr_test."
        )
    of_random = information[system.size :, system.size :]
    return block_diag(*blocks, np.linalg.pinv(of_random))


def _robust_score_test(
    fit: Fit, likelihood: Likelihood, theta: Array, steps: Array, score: Array
) -> Test:
    """The score test for a sandwich, whose `steps` take the score to the contrasts.

    The scores' own scatter under the null is conservative enough for few units, so only
    the shrinkage of the residuals is left to correct.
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
