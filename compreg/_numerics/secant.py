"""The roots of many increasing functions at once, from good guesses.

SciPy's `find_root` takes a bracket and no guess, and so needs four times the calls.
"""

from collections.abc import Callable

import numpy as np

from compreg._numerics import Array

_MOST_STEPS = 200
# The next value is about the product of the last two, times a curvature below 1.
_SETTLED = 1e-9


def increasing_root(
    function: Callable[[Array, Array], Array],
    start: Array,
    run: Array,
    lowest: float,
    highest: float,
) -> Array:
    """By secants, or bisection where they stray; the nearer end if there is no root.

    `function(x, members)` should be of order 1, and rise by about 1 over a `run` in x.
    """
    x, first_run, run = start.clip(lowest, highest), run, run.copy()
    low, high = np.full_like(x, lowest), np.full_like(x, highest)
    last_x, last = np.full((2, len(x)), np.nan)
    at = np.flatnonzero(np.isfinite(x))
    for _ in range(_MOST_STEPS):
        if not at.size:
            break
        here, value = x[at], function(x[at], at)
        low[at] = below = np.where(value < 0, here, low[at])
        high[at] = above = np.where(value > 0, here, high[at])
        with np.errstate(all="ignore"):
            secant = (here - last_x[at]) / (value - last[at])
            run[at] = np.where(np.isnan(last[at]), run[at], secant)
            wanted = here - value * run[at]
        is_slow = abs(value) > abs(last[at]) / 2
        is_inside = (wanted >= below) & (wanted <= above)
        is_closed = (below > lowest) & (above < highest)
        middle = np.sinh((np.arcsinh(below) + np.arcsinh(above)) / 2)
        x[at] = np.where(is_inside & ~(is_slow & is_closed), wanted, middle)
        steps = (wanted - here) * (wanted - last_x[at]) / first_run[at] ** 2
        error = np.maximum(abs(steps), abs(value * last[at]))
        done = (x[at] == wanted) & (error < _SETTLED) & ~is_slow
        done |= ~(abs(value) > 1e-13) | (above - below < 1e-12)
        x[at] = np.where(abs(value) <= 1e-13, here, x[at] + 0 * value)
        last_x[at], last[at] = here, value
        at = at[~done]
    return x
