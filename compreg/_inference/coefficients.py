"""The tests of the parameters, and of linear hypotheses about them."""

from dataclasses import replace

import numpy as np

from compreg._fit.record import Fit
from compreg._inference.reference import (
    JointTest,
    coefficient_law,
    inflation_of,
    joint_test,
    wald_table,
)
from compreg._inference.small_sample.fits import correction_of
from compreg._inference.small_sample.incidental import HARMLESS
from compreg._numerics import Array
from compreg._numerics.roots import se_of


def coefficient_table(fit: Fit, alpha: float) -> tuple[Array, Array]:
    """The parameters' `wald_table`, and flags for the `unbounded` ones, untested."""
    table = wald_table(fit.params, fit.se, coefficient_law(fit, fit.slopes), alpha)
    infinite = unbounded(fit)
    table[infinite, 3:] = np.nan
    return table, infinite


def unbounded(fit: Fit) -> Array:
    """Flag the parameters that make the precision infinite, where it may be."""
    family, information = fit.family, fit.estimate.information
    if not (family.allows_infinite_precision and np.isfinite(information).all()):
        return np.zeros(len(fit.theta), bool)
    sizes, axes = np.linalg.eigh(information)
    at = fit.layout.positions(family.precision_slot or 0)
    flat = axes[:, (abs(sizes) < 1e-5) & ((axes[at] ** 2).sum(axis=0) > 0.5)]
    along_flat = np.linalg.norm(fit.slopes @ flat, axis=1)
    return along_flat > 1e-3 * np.linalg.norm(fit.slopes, axis=1)


def harmful_inflation(fit: Fit) -> float:
    """The share by which the mean's coefficients are too large, if that matters."""
    if not ((found := correction_of(fit)) and found.inflation):
        return 0.0
    mean = fit.layout.positions(0)
    largest = np.nanmax(abs(fit.params[mean] / fit.se[mean]), initial=0)
    return found.inflation if found.inflation * largest > 2 * HARMLESS else 0.0


def gaps_from(fit: Fit, matrix: Array, target: Array) -> Array:
    """How far R b is from its `target`, less what inflation alone could explain."""
    effect, gradients = matrix @ fit.params, matrix @ fit.slopes
    inflation = inflation_of(fit, gradients)
    harmless = HARMLESS * se_of(gradients @ fit.root) * (1 + inflation)
    room = np.fmax(inflation * abs(target) - harmless, 0)
    ends = np.sort([target, target + np.sign(target) * room], axis=0)
    return effect - effect.clip(*ends)


def hypothesis_test(fit: Fit, matrix: Array, target: Array) -> JointTest:
    """Wald's test that R b = `target`. Only its p-value allows for inflation."""
    gaps, gradients = matrix @ fit.params - target, matrix @ fit.slopes
    test, left = joint_test(fit, gaps, gradients), gaps_from(fit, matrix, target)
    if np.array_equal(left, gaps):
        return test
    return replace(test, pvalue=joint_test(fit, left, gradients).pvalue)
