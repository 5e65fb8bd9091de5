"""Randomised pseudo-residuals for a share with mass at 0 and at 1."""

import numpy as np
from scipy.special import ndtri, ndtri_exp

from compreg._numerics import Array


def scores_with_end_masses(
    log_lower: Array,
    log_upper: Array,
    log_y: Array,
    log_rest: Array,
    uniform: Array | None,
) -> Array:
    """Normal scores from ln P(Y ≤ y) and ln P(Y ≥ y), uniform across a jump."""
    assert uniform is not None
    zero, one = np.isinf(log_y), np.isinf(log_rest)
    upper = one | (~zero & (log_upper < log_lower))
    log_tail = np.where(upper, log_upper, log_lower)
    score = ndtri_exp(log_tail + np.where(zero | one, np.log(uniform), 0))
    return np.where(upper, -score, score)


def scores_of_counts(
    below: Array, equal: Array, above: Array, uniform: Array | None
) -> Array:
    """Normal scores for a count, from the chances of less, of as many, and of more."""
    assert uniform is not None
    lower, upper = below + equal * uniform, above + equal * (1 - uniform)
    return ndtri(np.minimum(lower, upper).clip(1e-300)) * np.where(lower < upper, 1, -1)
