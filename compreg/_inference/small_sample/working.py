"""The working model: a fit, seen as weighted least squares on its predictors."""

import numpy as np

from compreg._families.base import Family
from compreg._families.terms import Predictors, Terms, Want
from compreg._fit.likelihood import Likelihood
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, row_blocks
from compreg._numerics.lowrank import semidefinite_root
from compreg._terms.dense import row_kron

# Up to this many rows or clusters, none is left out, so that their order cannot matter.
ALL_UP_TO = 1500


def representative_rows(likelihood: Likelihood) -> tuple[Array, Array]:
    """Some rows, with all that have much leverage; and how many each stands for."""
    system, n = likelihood.system, likelihood.system.n_rows
    size = max(500, 30 * max(len(equation.basis) for equation in system.equations))
    if n > max(size, ALL_UP_TO):
        rows, chance = likelihood.subsample(size, np.random.default_rng(0))
        grams = ((x / chance) @ x.T / n for x in system.columns(rows) if len(x) > 1)
        if all(np.linalg.eigvalsh(matrix)[0] > 0.05 for matrix in grams):
            return rows, 1 / chance
    return np.arange(n), np.ones(n)


def working_terms(likelihood: Likelihood, eta: Predictors) -> Terms:
    """Each row's unweighted scores, and its expected information."""
    with np.errstate(all="ignore"):
        return likelihood.family.working_terms(likelihood.data, eta)


def total(likelihood: Likelihood, by_row: Array) -> float:
    """The weighted sum of a value for each row, or of one that serves for all."""
    weights, n = likelihood.weights, likelihood.system.n_rows
    values = np.broadcast_to(by_row, n) if weights is None else by_row * weights
    return float(values.sum())


def whitened_design(
    information: Array, system: System, effect_slopes: Array | None
) -> Array:
    """F, as values × θ × rows, with Σ_values F F' each row's information in θ.

    The rows' `information`, P × P × rows, is in the first P of their predictors.
    """
    root = semidefinite_root(information)
    pieces = zip(system.by_equation(root), system.columns(ALL), strict=True)
    each = [row_kron(part.swapaxes(0, 1), x) for part, x in pieces if len(part)]
    design = np.concatenate(each, axis=1)
    if effect_slopes is not None:
        of_mean, k = root[: len(effect_slopes)], design.shape[1]
        design = design + np.einsum("avn,akn->vkn", of_mean, effect_slopes[:, :k])
    return design


def gram(design: Array, weights: Array) -> Array:
    """Σ over values and rows of weights × F F', for F as ... × values × θ × rows."""
    return ((design * weights[..., None, None, :]) @ design.mT).sum(axis=-3)


def working_design(likelihood: Likelihood, theta: Array, rows: Array) -> Array:
    """`whitened_design` for some rows, with their weights."""
    taken = likelihood.as_rows(theta).take(rows)
    information = working_terms(taken, taken.system.row_predictors(theta, ALL)).matrix()
    weighted = information if taken.weights is None else information * taken.weights
    slopes = likelihood.effect_slopes(theta, rows)
    return whitened_design(weighted, taken.system, slopes)


def working_information(likelihood: Likelihood, theta: Array) -> Array:
    """The sum of the rows' weighted `working_terms`, with any penalty, as θ × θ."""
    if type(likelihood.family).working_terms is Family.working_terms:
        return likelihood.at(theta, Want.EXPECTED)[2]
    n = likelihood.system.n_rows
    blocks = (
        working_design(likelihood, theta, np.arange(n)[at])
        for at in row_blocks(n, len(theta))
    )
    summed = sum((design @ design.mT).sum(axis=0) for design in blocks)
    return likelihood.penalized(theta, (0, 0, summed))[2]
