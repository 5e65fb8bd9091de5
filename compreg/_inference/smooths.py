"""Each smooth's degrees of freedom, and the test that it is flat (Wood 2013)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compreg._checks.messages import warn
from compreg._fit.record import Fit
from compreg._inference.reference import JointTest, joint_test
from compreg._numerics import Array
from compreg._terms.smooth import Smooth, penalty_root

# A smooth that uses more of its degrees of freedom than this may want more.
_NEARLY_FULL = 0.9


class Shapes(NamedTuple):
    """A smooth's independent shapes, as contrasts × θ, and how free each is, 1 to 0."""

    contrasts: Array
    freedom: Array


def shapes_of(fit: Fit, smooths: Sequence[Smooth]) -> Shapes:
    """The independent shapes of some smooths together, the least penalised first."""
    at = np.concatenate([smooth.at.ravel() for smooth in smooths])
    span = np.linalg.qr(fit.layout.to_coefficients[at].T)[0].T
    cov = span @ np.linalg.solve(fit.estimate.information, span.T)
    white = np.linalg.solve(np.linalg.cholesky(cov), span)
    names = [smooth.name for smooth in fit.regression.smooths]
    chosen = dict(zip(names, fit.regression.options["smoothness"], strict=True))
    penalty = penalty_root(smooths, [chosen[smooth.name] for smooth in smooths])
    white_penalty = np.linalg.lstsq(white.T, penalty)[0]
    shrinkage, axes = np.linalg.eigh(white_penalty @ white_penalty.T)
    return Shapes(axes.T @ white, (1 - shrinkage).clip(0, 1))


def smooth_test(fit: Fit, *smooths: Smooth) -> tuple[float, JointTest]:
    """The effective degrees of freedom, and Wald's test of the shapes in use."""
    contrasts, freedom = shapes_of(fit, smooths)
    used = contrasts[: int(np.ceil((2 * freedom - freedom**2).sum() - 0.05))]
    return float(freedom.sum()), joint_test(fit, used @ fit.theta, used)


def warn_of_small_bases(fit: Fit) -> None:
    for smooth in fit.regression.smooths:
        edf, size = shapes_of(fit, [smooth]).freedom.sum(), smooth.at.size
        if edf > _NEARLY_FULL * size:
            warn(
                f"{smooth.name} uses {edf:.1f} of the {size} degrees of freedom that "
                "its k allows, so the curve may be too stiff. If the variable has more "
                f"distinct values, try k={2 * (smooth.at.shape[1] + 1)}."
            )
