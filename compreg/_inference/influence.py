"""How much each unit bears on the fit."""

from typing import Any

import numpy as np
from scipy import special

from compreg._families.terms import Want
from compreg._fit.likelihood import UnitScores
from compreg._fit.record import Fit
from compreg._inference.predictors import fitted_on
from compreg._inference.quantities import mean_shares
from compreg._inference.residuals import standardized_residuals
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.lowrank import dense
from compreg._numerics.progress import progress


def has_leverage(fit: Fit) -> bool:
    """Whether the mean's terms have a hat matrix: no groups, and no precision in it."""
    family, regression = fit.family, fit.regression
    is_apart = family.precision_slot not in family.mean_slots[1:]
    return is_apart and not regression.spec.groupings and not regression.override


def leverage(fit: Fit) -> Array:
    """tr(W X (X'WX)⁻¹ X') for one copy of each row, W the mean's expected weights."""
    likelihood: Any = fit.likelihood
    system, mean = likelihood.system, fit.layout.positions(0)
    cov = np.linalg.inv(likelihood.at(fit.theta, Want.EXPECTED)[2][mean, mean])

    def block(rows: slice) -> Array:
        blocks = likelihood.row_terms(fit.theta, rows, Want.EXPECTED).information
        by_row = system.predictor_cov(cov, rows, [0])
        return (dense(blocks[0, 0]) * by_row).sum(axis=(0, 1))

    found = fill_rows(block, system.n_rows, fit.family.n_parts**2 // 2)
    weights = fit.regression.rows.prob_weights
    return found if weights is None else found * weights


def is_classical(fit: Fit) -> bool:
    """Whether a row's influence follows from its leverage and its one residual."""
    has_weights = fit.regression.has_expected_information
    return fit.family.one_share and has_weights and has_leverage(fit)


def studentized_residuals(fit: Fit, hat: Array) -> Array:
    """For a classical fit whose rows have the leverage `hat`; NaN where that is 1."""
    left = np.where(1 - hat > 1e-10, 1 - hat, np.nan)
    return standardized_residuals(fit)[0] / np.sqrt(left)


def cooks_distance(fit: Fit, hat: Array, studentized: Array) -> tuple[Array, Array]:
    """A classical fit's h r² / (k (1 - h)), and its tail area under F."""
    k = len(fit.layout.predictors[0].columns)
    distance = studentized**2 * hat / (k * (1 - hat))
    return distance, special.fdtrc(k, fit.df_resid, distance)


@progress("Influence")
def _group_scores(fit: Fit, grouping: str) -> UnitScores:
    """What the score loses when each group is left out."""
    likelihood, codes = fit.likelihood, fit.regression.rows.groups[grouping]
    if grouping == fit.regression.outer_grouping:
        order = np.argsort(likelihood.per_unit(codes))
        scores = likelihood.unit_scores(fit.theta)(order)
    else:
        rest = (np.flatnonzero(codes != code) for code in range(codes.max() + 1))
        each = (likelihood.take(rows).at(fit.theta, Want.SCORE)[1] for rows in rest)
        scores = -np.transpose(list(each))
    return lambda groups: scores[:, groups]


def deletion_effects(fit: Fit, grouping: str | None, count: int) -> Array:
    """By row or group: s' I⁻¹ s, then the one-step changes I⁻¹ s in standard errors."""
    if grouping:
        scores = _group_scores(fit, grouping)
    else:
        scores = fit.likelihood.unit_scores(fit.theta)
    inverse = np.linalg.inv(fit.estimate.information)
    weights = fit.regression.rows.prob_weights
    scaled = fit.slopes / fit.se[:, None]

    def block(rows: slice) -> Array:
        weighted = scores(rows) if weights is None else scores(rows) * weights[rows]
        steps = inverse @ weighted
        return np.vstack([(weighted * steps).sum(axis=0), scaled @ steps])

    return fill_rows(block, count, max(2, len(inverse) // 6), axis=1)


def changes_in_fitted(fit: Fit, d_params: Array) -> tuple[Array, Array]:
    """How far each row moves its own fitted shares, and their standard errors."""
    fitted = fitted_on(fit, None)[0][1]
    steps = d_params @ fit.layout.from_coefficients.T

    def block(eta: Any, rows: slice) -> Array:
        gradients, variance = fitted.gradients(mean_shares(fitted.family, eta)[1], rows)
        return np.array([(gradients * steps[rows]).sum(axis=2), np.sqrt(variance)])

    change, se = fitted.rows(block, len(fit.theta))[:, : len(fit.family.parts)]
    return change, se
