"""The random effects' standard deviations and correlations, with their limits."""

import numpy as np

from compreg._fit.layout import Component
from compreg._fit.record import Fit, random_effects
from compreg._inference.reference import contrast_table, law_of
from compreg._numerics import Array
from compreg._numerics.roots import se_of

# Below this many of its own standard errors, an SD is at the boundary.
_AT_BOUNDARY = 1e-3

# A correlation beyond this counts as ±1.
PERFECT = 1 - 1e-6


def sd_limits(fit: Fit, component: Component, alpha: float) -> tuple[Array, bool]:
    """Each SD and correlation, in a row with its limits; and whether Λ is singular."""
    block, at, d = component.block, component.at, len(component.sds)
    table = contrast_table(fit, fit.params[at], fit.slopes[at], alpha)[:, [0, 4, 5]]
    with np.errstate(over="ignore"):
        table = np.vstack([np.exp(table[:d]), np.tanh(table[d:])])
    # Near 0 the log scale gives no upper limit, but the root's own scale does.
    entries = fit.layout.to_coefficients[at]
    rows = np.tril_indices(d)[0] if block.shape is None else np.arange(d)
    errors = se_of(entries @ fit.root) * law_of(fit, entries).critical_values(alpha)[1]
    margin, weak = np.sqrt(np.bincount(rows, errors**2)), fit.se[at][:d] > 1
    table[:d][weak, 1], table[:d][weak, 2] = 0, (table[:d, 0] + margin)[weak]
    table[:d, 0] *= table[:d, 0] > _AT_BOUNDARY * margin
    least = np.linalg.svd(block.root(fit.theta[at]), compute_uv=False)[-1]
    is_singular = bool(least < _AT_BOUNDARY * 2 * se_of(fit.root[at]).min())
    # At a correlation of ±1, the interval on its atanh shrinks to that point.
    table[d:][is_singular & (abs(table[d:, 0]) > PERFECT), 1:] = -1, 1
    return table, is_singular


def effect_intervals(fit: Fit, b: int, alpha: float) -> tuple[Array, Array]:
    """Block b's effects, levels × q, and their intervals' lengths below and above.

    Those of an effect whose SD is on the boundary are all 0.
    """
    effects, component = random_effects(fit), fit.layout.components[b]
    assert effects
    values, slopes = effects.values[b], effects.slopes[b].reshape(-1, len(fit.theta))
    law = law_of(fit, slopes, effects.variances(b, 0 * fit.cov).ravel())
    critical = [np.resize(side, values.shape) for side in law.critical_values(alpha)]
    sd = sd_limits(fit, component, alpha)[0][: len(component.sds), 0]
    varies = np.resize(sd > 0, component.block.q)
    se = np.sqrt(effects.variances(b, fit.cov))
    return values * varies, np.where(varies, np.multiply(critical, se), 0)
