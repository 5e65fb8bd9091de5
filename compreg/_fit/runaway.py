"""Tell a maximum from a search that is running off to infinity."""

import numpy as np

from compreg._families.base import Family
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.basis import tall_blocks
from compreg._numerics.blocks import fill_rows, thread_map
from compreg._numerics.newton import CONVERGED, ESCAPED, OUT_OF_STEPS, Maximum
from compreg._terms.dense import ALL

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
    with np.errstate(all="ignore"):
        return family.tightness(eta) > np.where(converged, _EXACT_ABOVE, _SUSPECT_ABOVE)


def check_maximum(family: Family, system: System, found: Maximum) -> None:
    """Raise `NoMaximumError` unless the search found one or just ran out of steps."""
    theta, step, status = found.point[0], found.step[0], found.status[0]
    if not np.isfinite(found.value[0]):
        raise NoMaximumError(None)
    if status == ESCAPED:
        raise NoMaximumError(np.eye(len(theta))[-1])
    slot = family.precision_slot
    # A cheap bound on the precision's predictor spares nearly every fit a pass.
    if slot is not None and (
        status != CONVERGED or _largest_predictor(system, theta, slot) > 50
    ):
        rows = fill_rows(
            lambda rows: fitted_exactly(
                family, system.row_predictors(theta, rows), status == CONVERGED
            ),
            system.n_rows,
            family.n_parts,
        )
        if rows.any():
            direction = np.zeros_like(theta)
            columns = system.equations[slot].take(np.flatnonzero(rows)).columns(ALL)
            direction[system.slices[slot]] = np.tile(
                columns.mean(axis=1), system.equations[slot].width
            )
            raise NoMaximumError(direction, rows, exact=True)
    if status != CONVERGED and family.link.upper_bound < np.inf:
        at_one = (
            system.row_predictors(theta, ALL)[0][0] > family.link.upper_bound - 1e-6
        )
        if at_one.any():
            raise LinkBoundError(at_one)
    if status == CONVERGED and family.has_point_masses and not family.takes_counts:
        # A censored level's likelihood levels off so fast that the search stops on it.
        sizes, axes = np.linalg.eigh(found.information[0])
        if sizes[0] < 1e-9 * np.median(sizes):
            step = axes[:, 0] * np.linalg.norm(theta)
    if status == OUT_OF_STEPS and found.iterations[0] < 50:
        return
    if status != CONVERGED:
        values, vectors = np.linalg.eigh(found.information[0])
        flattest = np.argmin(abs(values))
        if abs(values[flattest]) < 1e-11 * abs(values).max():
            step = vectors[:, flattest] * np.linalg.norm(theta)
        elif status == OUT_OF_STEPS or not step.any():
            return
    if np.sqrt(system.n_rows * step @ step) > _STILL_MOVING:
        change = _relative_change(family, system, theta, step)
        if change.max() > _STILL_MOVING:
            raise NoMaximumError(step, change > 0.01 * change.max())


def _largest_predictor(system: System, theta: Array, slot: int) -> float:
    """The largest size of a predictor of this equation."""
    equation = system.equations[slot]
    weights = system.coefficients(theta, slot)
    blocks = tall_blocks(len(equation.matrix), 1)
    return max(
        thread_map(lambda rows: abs(weights @ equation.columns(rows)).max(), blocks)
    )


def _relative_change(
    family: Family, system: System, theta: Array, step: Array
) -> Array:
    def change(rows: slice) -> Array:
        before, after = (
            family.bounded(system.row_predictors(point, rows))
            for point in (theta, theta + step)
        )
        return (abs(after - before) / (1 + abs(before))).max(axis=0)

    return fill_rows(change, system.n_rows, 4)
