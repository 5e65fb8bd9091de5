"""Fixed effects of few rows each make the mean's coefficients too large.

With T rows a level and a dispersion ρ = Var(y) / μ(1 - μ), the excess is about
ρ / (T - 1) of the truth. For binary rows in pairs that is the known factor of 2.
"""

import numpy as np

from compreg._fit.record import Fit
from compreg._inference.small_sample.laws import HARMLESS
from compreg._inference.small_sample.working import total
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.logratios import close

# Fewer dummies add a bias that does not grow against the error.
_MANY_DUMMIES = 20


def _leverage(fit: Fit) -> float:
    """The mean leverage of the absorbed levels, and of any large set of dummies."""
    likelihood, matrix = fit.likelihood, fit.regression.system.equations[0].matrix
    used = 0.0
    if fit.regression.spec.absorbed:
        used = total(likelihood, likelihood.absorbed_leverage())
        used /= fit.family.n_parts - 1
    if matrix.shape[1] >= _MANY_DUMMIES:
        some = abs(matrix[:: 1 + len(matrix) // 1000])
        dummies = ((some == 0) | (some == 1)).all(axis=0).sum()
        used += dummies if dummies >= _MANY_DUMMIES else 0
    return used and used / total(likelihood, np.ones(1))


def relative_bias(fit: Fit) -> float:
    """The mean's bias as a share of the truth; 0 for normal errors, or after bias=."""
    family, likelihood = fit.family, fit.likelihood
    if family.has_normal_errors or fit.bias or not 0 < (leverage := _leverage(fit)) < 1:
        return 0.0
    # No sum of the coefficients has a z above `most`; a harmless bias needs no pass.
    at = fit.layout.positions(0)
    theta, information = fit.theta[at], fit.estimate.information[at, at]
    most = np.sqrt(abs(theta @ information @ theta))
    if most * leverage / (1 - leverage) < HARMLESS / 2:
        return 0.0
    eta, n = likelihood.conditional_predictors(fit.theta), total(likelihood, np.ones(1))

    def pearson(rows: slice) -> Array:
        mean = family.mean([one[:, rows] for one in eta])
        shares = close(family.decode(likelihood.data[:, rows]))
        return ((shares - mean) ** 2 / mean).sum(axis=0) / (family.n_parts - 1)

    by_row = fill_rows(pearson, likelihood.system.n_rows, family.n_parts * family.cost)
    dispersion = min(total(likelihood, by_row) / n / (1 - leverage), 1)
    return dispersion * leverage / (1 - leverage)
