"""The columns of a smooth, `s(x)`: a natural cubic spline, with a line set apart.

The columns have mean 0 on the fitted rows. The first is the line. The others are scaled
so that the spline's curvature, ∫ f''², is a multiple of their coefficients' squares.
"""

from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import eigh

from compreg._checks.messages import check_count
from compreg._numerics import Array

_DEFAULT_SIZE, _LEAST_SIZE, _MOST_SIZE = 10, 4, 200


def smooth(x: Any, k: Any = None, *, _state: dict[str, Array]) -> Array:
    """The k - 1 columns of a smooth of `x`, which is straight beyond its knots."""
    if np.ndim(k):
        raise ValueError("A smooth has one variable; write s(x) + s(z), or s(x, by=g)")
    if x.dtype.kind not in "fiu":
        raise ValueError("A smooth needs numbers; for dates, count the days")
    x = np.asarray(x, dtype=float)
    if not _state:
        _state.update(_learn_basis(x, k))
    return _natural(_state["knots"], _state["heights"], x).T


def _natural(knots: Array, heights: Array, x: Array) -> Array:
    """The splines that have these `heights` at the knots, as rows × splines."""
    spline = CubicSpline(knots, heights, bc_type="natural")
    inside = x.clip(*knots[[0, -1]])
    values, beyond = spline(inside), np.flatnonzero(x != inside)
    values[beyond] += spline(inside[beyond], 1) * (x - inside)[beyond, None]
    return values


def _learn_basis(x: Array, k: int | None) -> dict[str, Array]:
    """The knots, and each column's heights at them, as knots × columns."""
    distinct = np.unique(x[np.isfinite(x)])
    size = min(_DEFAULT_SIZE, max(len(distinct), _LEAST_SIZE)) if k is None else k
    check_count("k", size, least=_LEAST_SIZE - 1)
    if size > min(len(distinct), _MOST_SIZE):
        raise ValueError(
            f"A smooth with k={size} needs as many distinct values, and at most "
            f"{_MOST_SIZE}; there are {len(distinct):,}. Lower k, or use a line or a "
            "factor"
        )
    knots = np.quantile(distinct, np.linspace(0, 1, size))
    unit = (knots - knots[0]) / np.ptp(knots)
    second = CubicSpline(unit, np.eye(size), bc_type="natural")(unit, 2)
    gaps = np.diff(unit)
    overlap = np.diag(np.r_[gaps, 0] + np.r_[0, gaps]) / 3 + np.diag(gaps, 1) / 3
    curvature, axes = eigh(second.T @ (overlap + overlap.T) @ second / 2)
    curves = axes[:, 2:] / np.sqrt(curvature[2:])
    heights = np.column_stack([np.ones(size), unit, curves])

    # On the data, regress the curves on the line, and take the residuals' components.
    columns = _natural(knots, heights, x[np.isfinite(x)])
    gram = columns.T @ columns / len(columns)
    slopes = np.linalg.solve(gram[:2, :2], gram[:2, 2:])
    variances, axes = eigh(gram[2:, 2:] - gram[2:, :2] @ slopes)
    residuals = heights[:, 2:] - heights[:, :2] @ slopes
    curves = residuals @ axes[:, ::-1] / np.sqrt(variances[-1])
    line = (unit - gram[0, 1]) / np.sqrt(gram[1, 1] - gram[0, 1] ** 2)
    heights = np.column_stack([line, curves * np.copysign(1, curves[-1])])
    return {"knots": knots, "heights": heights}
