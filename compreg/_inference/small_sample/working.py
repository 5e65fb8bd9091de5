"""The working model: a fit, seen as weighted least squares on its predictors."""

import numpy as np

from compreg._families.base import Predictors, Terms, Want
from compreg._fit.likelihood import Likelihood
from compreg._numerics import Array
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
        return likelihood.family.terms(likelihood.data, eta, Want.EXPECTED)


def free_values(likelihood: Likelihood, rows: Array | slice = ALL) -> Array:
    """For each row, the number of values that tell of its precision."""
    return np.isfinite(likelihood.data[:, rows]).sum(axis=0) - 1.0


def whitened_design(
    information: Array, columns: list[Array], widths: list[int]
) -> Array:
    """F, as values × θ × rows, with Σ_values F F' each row's information in θ.

    The rows' `information` in their predictors is P × P × rows.
    """
    root = semidefinite_root(information).swapaxes(0, 1)
    pieces = zip(np.split(root, np.cumsum(widths)[:-1], axis=1), columns, strict=True)
    return np.concatenate([row_kron(own, basis) for own, basis in pieces], axis=1)


def gram(design: Array, weights: Array) -> Array:
    """Σ over values and rows of weights × F F', for F as ... × values × θ × rows."""
    return ((design * weights[..., None, None, :]) @ design.mT).sum(axis=-3)


def working_information(likelihood: Likelihood, theta: Array) -> Array:
    """The sum of the rows' weighted `working_terms`, as θ × θ."""
    return likelihood.at(theta, Want.EXPECTED)[2]
