"""Tell a maximum from a search that is running off to infinity."""

import numpy as np

from compreg._families.base import Family
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.basis import tall_blocks
from compreg._numerics.blocks import ALL, fill_rows, thread_map
from compreg._numerics.newton import CONVERGED, ESCAPED, OUT_OF_STEPS, Maximum

# Past the first, rows are fitted to rounding error; past the second, a search that has
# broken down was on its way there.
_EXACT_ABOVE, _SUSPECT_ABOVE = 1e24, 1e13
_STILL_MOVING = 1e-3


class NoEstimateError(ValueError):
    """These data give this model no estimate."""


class NoMaximumError(NoEstimateError):
    """The likelihood has no maximum: θ can move along `direction` for ever.

    `rows` flags the rows concerned, and `exact` says that they are fitted exactly.
    Without a direction, the likelihood was not finite even at the start.
    """

    def __init__(
        self, direction: Array | None, rows: Array | None = None, exact: bool = False
    ) -> None:
        super().__init__(direction, rows, exact)
        self.direction, self.rows, self.exact = direction, rows, exact


class LinkBoundError(NoEstimateError):
    """Under the log link, the mean of these `rows` has been pressed against 1."""

    def __init__(self, rows: Array) -> None:
        super().__init__(rows)
        self.rows = rows


def fitted_exactly(family: Family, eta: list[Array], converged: Array | bool) -> Array:
    """Flag the rows whose precision has outgrown the digits of the data."""
    limit = np.where(converged, _EXACT_ABOVE, _SUSPECT_ABOVE)
    with np.errstate(all="ignore"):
        return family.concentration(eta) > limit


def check_maximum(family: Family, system: System, found: Maximum) -> None:
    """Raise `NoEstimateError` unless the search found one or just ran out of steps."""
    theta, status = found.point[0], found.status[0]
    if not np.isfinite(found.value[0]):
        raise NoMaximumError(None)
    if status == ESCAPED:
        raise NoMaximumError(np.eye(len(theta))[-1])
    _check_precision(family, system, theta, status == CONVERGED)
    if status != CONVERGED and (bound := family.link.upper_bound) < np.inf:
        at_one = system.row_predictors(theta, ALL)[0][0] > bound - 1e-6
        if at_one.any():
            raise LinkBoundError(at_one)
    step = _suspect_step(family, found)
    if np.sqrt(system.n_rows * step @ step) > _STILL_MOVING:
        change = _relative_change(family, system, theta, step)
        if change.max() > _STILL_MOVING:
            raise NoMaximumError(step, change > 0.01 * change.max())


def _check_precision(
    family: Family, system: System, theta: Array, converged: bool
) -> None:
    """Refuse a precision that grows without limit on rows that are fitted exactly."""
    slot = family.precision_slot
    # A cheap bound on the precision's predictor spares nearly every fit a pass.
    if slot is None or (converged and _largest_predictor(system, theta, slot) <= 50):
        return

    def block(rows: slice) -> Array:
        return fitted_exactly(family, system.row_predictors(theta, rows), converged)

    if (exact := fill_rows(block, system.n_rows, family.n_parts)).any():
        direction, equation = np.zeros_like(theta), system.equations[slot]
        centre = equation.take(np.flatnonzero(exact)).columns(ALL).mean(axis=1)
        direction[system.slices[slot]] = np.tile(centre, equation.width)
        raise NoMaximumError(direction, exact, exact=True)


def _suspect_step(family: Family, found: Maximum) -> Array:
    """A step along which θ may be running away: the last, or the flattest."""
    theta, step, status = found.point[0], found.step[0], found.status[0]
    if status == CONVERGED:
        # A censored level's likelihood levels off so fast that the search stops on it.
        if family.has_point_masses and not family.allows_infinite_precision:
            sizes, axes = np.linalg.eigh(found.information[0])
            if sizes[0] < 1e-9 * np.median(sizes):
                return axes[:, 0] * np.linalg.norm(theta)
        return step
    if status == OUT_OF_STEPS and found.iterations[0] < 50:
        return 0 * step
    sizes, axes = np.linalg.eigh(found.information[0])
    if abs(sizes).min() < 1e-11 * abs(sizes).max():
        return axes[:, abs(sizes).argmin()] * np.linalg.norm(theta)
    return 0 * step if status == OUT_OF_STEPS else step


def _largest_predictor(system: System, theta: Array, slot: int) -> float:
    """The largest size of a predictor of this equation."""
    equation = system.equations[slot]
    weights = system.coefficients(theta, slot)
    blocks = tall_blocks(len(equation.matrix), 1)
    sizes = thread_map(lambda rows: abs(weights @ equation.columns(rows)).max(), blocks)
    return max(sizes)


def _relative_change(
    family: Family, system: System, theta: Array, step: Array
) -> Array:
    """By row, the largest relative change that a step makes in what must settle."""

    def change(rows: slice) -> Array:
        before, after = (
            family.must_settle(system.row_predictors(point, rows))
            for point in (theta, theta + step)
        )
        return (abs(after - before) / (1 + abs(before))).max(axis=0)

    return fill_rows(change, system.n_rows, 4)
