"""The delta method, for any function of the parameters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from compreg._fit.custom import central_differences
from compreg._fit.record import Fit
from compreg._inference.reference import coefficient_law
from compreg._inference.small_sample.laws import Law
from compreg._numerics import Array
from compreg._numerics.roots import inverse_root, se_of

_STEP, _LEAST_SKEW = 2e-3, 1e-4


def delta_method(fit: Fit, function: Callable[[Array], Array]) -> tuple[Array, Law]:
    """The gradients of a function of θ, as values × θ, and the law of its values."""
    steps = _STEP * inverse_root(fit.estimate.information).real
    gradients = central_differences(function, fit.theta, steps)
    law, se = coefficient_law(fit, gradients), se_of(gradients @ fit.root)
    # A precision's skew is known in θ, and the function's own curvature adds to it.
    curvature = np.zeros(len(se))
    for j in np.flatnonzero((np.add(law.up, law.down) > _LEAST_SKEW) & (se > 0)):
        step = _STEP * fit.cov @ gradients[j] / se[j]
        down, here, up = (function(fit.theta + h * step)[j] for h in (-1, 0, 1))
        curvature[j] = (up + down - 2 * here) / (_STEP**2 * se[j])
    curvature[~(abs(curvature) > 1e-6)] = 0
    return gradients, replace(law, curvature=law.curvature + curvature)
