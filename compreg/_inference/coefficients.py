"""The tests of the parameters, and of linear hypotheses about them."""

from dataclasses import replace

import numpy as np

from compreg._fit.record import Fit
from compreg._inference.reference import (
    JointTest,
    coefficient_law,
    inflation_of,
    joint_test,
    overshoot_of,
    wald_statistic,
    wald_table,
)
from compreg._inference.small_sample.laws import HARMLESS
from compreg._numerics import Array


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
    if not (inflation := inflation_of(fit)):
        return 0.0
    mean = fit.layout.positions(0)
    largest = np.nanmax(abs(fit.params[mean] / fit.se[mean]), initial=0)
    return inflation if inflation * largest > 2 * HARMLESS else 0.0


def hypothesis_test(fit: Fit, gaps: Array, gradients: Array) -> JointTest:
    """`joint_test` for sums of the coefficients. Its p-value allows for inflation."""
    test, root = joint_test(fit, gaps, gradients), gradients @ fit.root
    if not inflation_of(fit) or not test.statistic > 0:
        return test

    def square(values: Array) -> float:
        return wald_statistic(values, root)[0]

    # Take out the part of the overshoot that best explains the gaps, if it is harmful.
    over = overshoot_of(fit, gradients)
    if not (size := square(over)) > HARMLESS**2:
        return test
    best = (square(gaps + over) - square(gaps - over)) / (4 * size)
    left = gaps - over * np.clip(best, 0, 1 - HARMLESS / np.sqrt(size))
    left *= 1 + inflation_of(fit)
    if square(left) >= test.statistic:
        return test
    return replace(test, pvalue=joint_test(fit, left, gradients).pvalue)
