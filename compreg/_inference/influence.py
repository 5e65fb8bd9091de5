"""How much each unit bears on the fit."""

import numpy as np

from compreg._families.base import Want
from compreg._likelihood.likelihood import Likelihood
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.lowrank import dense


def leverage(likelihood: Likelihood, theta: Array) -> Array:
    """tr(W X (X'WX)⁻¹ X') for one copy of each row, W the mean's expected weights."""
    system, mean = likelihood.system, likelihood.system.slices[0]
    cov = np.linalg.inv(likelihood.at(theta, Want.EXPECTED)[2][mean, mean])

    def block(rows: slice) -> Array:
        blocks = likelihood.row_terms(theta, rows, Want.EXPECTED).information
        assert blocks
        by_row = system.predictor_cov(cov, rows, [0])
        return (dense(blocks[0, 0]) * by_row).sum(axis=(0, 1))

    return fill_rows(block, system.n_rows, likelihood.family.n_parts**2 // 2)


def deletion_effects(
    likelihood: Likelihood, theta: Array, inverse: Array, to_params: Array
) -> Array:
    """For each unit: s' I⁻¹ s, then the one-step change `to_params` I⁻¹ s."""
    scores = likelihood.unit_scores(theta)

    def block(rows: slice) -> Array:
        own = scores(rows)
        steps = inverse @ own
        return np.vstack([(own * steps).sum(axis=0), to_params @ steps])

    return fill_rows(block, likelihood.n_units, max(2, len(theta) // 6), axis=1)
