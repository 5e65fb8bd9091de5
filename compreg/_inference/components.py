"""The random effects' standard deviations and correlations, with their limits."""

import numpy as np

from compreg._fit.layout import Component
from compreg._fit.record import Fit
from compreg._inference.reference import contrast_table, law_of
from compreg._numerics import Array
from compreg._numerics.roots import se_of

# Below this many of its own standard errors, an SD is at the boundary.
_AT_BOUNDARY = 1e-3


def spread_limits(fit: Fit, component: Component, alpha: float) -> tuple[Array, bool]:
    """Each SD and correlation, in a row with its limits; and whether Λ is singular."""
    block, at, d = component.block, component.at, len(component.spreads)
    table = contrast_table(fit, fit.params[at], fit.slopes[at], alpha)[:, [0, 4, 5]]
    with np.errstate(over="ignore"):
        table = np.vstack([np.exp(table[:d]), np.tanh(table[d:])])
    # Near 0 the log scale gives no upper limit, but the root's own scale does.
    entries = fit.layout.to_coefficients[at]
    rows = np.tril_indices(d)[0] if block.shape is None else np.arange(d)
    errors = se_of(entries @ fit.root) * law_of(fit, entries).reach(alpha)[1]
    margin, weak = np.sqrt(np.bincount(rows, errors**2)), fit.se[at][:d] > 1
    table[:d][weak, 1], table[:d][weak, 2] = 0, (table[:d, 0] + margin)[weak]
    table[:d, 0] *= table[:d, 0] > _AT_BOUNDARY * margin
    least = np.linalg.svd(block.root(fit.theta[at]), compute_uv=False)[-1]
    return table, bool(least < _AT_BOUNDARY * 2 * se_of(fit.root[at]).min())
