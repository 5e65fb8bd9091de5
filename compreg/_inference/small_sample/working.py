"""The working model: a fit, seen as weighted least squares on its predictors."""

import numpy as np

from compreg._families.base import Family, Predictors, Terms, Want
from compreg._fit.likelihood import Likelihood
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks
from compreg._numerics.lowrank import semidefinite_root
from compreg._terms.dense import ALL, row_kron

# Up to this many rows or clusters, none is left out, so that their order cannot matter.
ALL_UP_TO = 1500


def telling_rows(likelihood: Likelihood) -> tuple[Array, Array]:
    """Some rows, with all that have much leverage; and how many each stands for."""
    system, n = likelihood.system, likelihood.system.n_rows
    size = max(500, 30 * max(len(equation.basis) for equation in system.equations))
    if n > max(size, ALL_UP_TO):
        rows, chance = likelihood.subsample(size, np.random.default_rng(0))
        grams = ((x / chance) @ x.T / n for x in system.columns(rows) if len(x) > 1)
        if all(np.linalg.eigvalsh(own)[0] > 0.05 for own in grams):
            return rows, 1 / chance
    return np.arange(n), np.ones(n)


def working_terms(likelihood: Likelihood, eta: Predictors) -> Terms:
    """Each row's unweighted scores, and its expected information."""
    with np.errstate(all="ignore"):
        return likelihood.family.working_terms(likelihood.data, eta)


def total(likelihood: Likelihood, by_row: Array) -> float:
    """The weighted sum of a value for each row, or of one that serves for all."""
    weights, n = likelihood.weights, likelihood.system.n_rows
    return float(
        np.broadcast_to(by_row, n).sum()
        if weights is None
        else (by_row * weights).sum()
    )


def whitened_design(information: Array, system: System, drift: Array | None) -> Array:
    """F, as values × θ × rows, with Σ_values F F' each row's information in θ.

    The rows' `information`, P × P × rows, is in the first P of their predictors.
    """
    root = semidefinite_root(information).swapaxes(0, 1)
    pieces = zip(
        system.by_equation(root.swapaxes(0, 1)), system.columns(ALL), strict=True
    )
    design = np.concatenate(
        [row_kron(own.swapaxes(0, 1), x) for own, x in pieces if len(own)], axis=1
    )
    if drift is not None:
        design = design + np.einsum(
            "van,akn->vkn", root[:, : len(drift)], drift[:, : design.shape[1]]
        )
    return design


def gram(design: Array, weights: Array) -> Array:
    """Σ over values and rows of weights × F F', for F as ... × values × θ × rows."""
    return ((design * weights[..., None, None, :]) @ design.mT).sum(axis=-3)


def working_design(likelihood: Likelihood, theta: Array, rows: Array) -> Array:
    """`whitened_design` for some rows, with their weights."""
    own = likelihood.as_rows(theta).take(rows)
    information = working_terms(own, own.system.row_predictors(theta, ALL)).matrix()
    weighted = information if own.weights is None else information * own.weights
    return whitened_design(weighted, own.system, likelihood.drift(theta, rows))


def working_information(likelihood: Likelihood, theta: Array) -> Array:
    """The sum of the rows' weighted `working_terms`, with any penalty, as θ × θ."""
    if type(likelihood.family).working_terms is Family.working_terms:
        return likelihood.at(theta, Want.EXPECTED)[2]
    n = likelihood.system.n_rows
    blocks = (
        working_design(likelihood, theta, np.arange(n)[at])
        for at in row_blocks(n, len(theta))
    )
    summed = sum((own @ own.mT).sum(axis=0) for own in blocks)
    return likelihood.penalized(theta, (0, 0, summed))[2]
