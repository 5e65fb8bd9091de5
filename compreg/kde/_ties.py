"""Find repeated rows, and keep them from shrinking a bandwidth to spikes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compreg._checks.messages import count
from compreg._numerics import Array
from compreg.kde._tensors import least_ratio

# Below this multiple of the normal-scale rule, a likelihood bandwidth has collapsed.
NARROWEST_LIKELIHOOD = 0.01

_SAME, _LOG_OF_ZERO = 1e-11, -800.0


class Choice(NamedTuple):
    """A bandwidth, with what the user must be told about it."""

    bw: Any
    warning: str = ""


def row_numbers(logs: Array) -> Array:
    """Number the rows as they come; those that agree to rounding error share one."""
    # A projection with irrational weights sorts copies next to each other.
    keys = logs @ np.sqrt(np.arange(2, logs.shape[1] + 2) / np.pi + np.e)
    if (np.diff(np.sort(keys)) > _SAME).all():
        return np.arange(len(logs))
    order = np.argsort(keys)
    differs = np.zeros(len(logs) - 1, dtype=bool)
    for column in logs.T:
        differs |= np.abs(np.diff(column[order])) > _SAME
    numbers = np.empty_like(order)
    numbers[order] = np.r_[0, np.cumsum(differs)]
    return pd.factorize(numbers)[0]


def composition_numbers(shares: Array) -> Array:
    """The `row_numbers` of the logs of shares, which may be zero."""
    logs = np.log(shares, out=np.full_like(shares, _LOG_OF_ZERO), where=shares > 0)
    return row_numbers(logs)


def distinct_rows(numbers: Array) -> tuple[Array | slice, Array]:
    """The first row that has each of these `row_numbers`, and how many rows have it."""
    if numbers[-1] == len(numbers) - 1:
        return slice(None), np.ones(len(numbers))
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    return firsts, np.bincount(numbers).astype(float)


def is_rounded(values: Array, rows: Array | slice, counts: Array) -> bool:
    """Whether coarse rounding explains how the distinct `rows` lie and repeat."""
    n, some = len(values), values[rows][:20_000]

    def tie_chance(counts: Array) -> float:
        return float(counts @ (counts - 1.0)) / (n * (n - 1))

    # Ratios still show the rounding of rows that were closed afterwards.
    largest = some[:, np.argsort(some.mean(axis=0))[-2:]]
    ratios = np.arctan2(*largest[largest.all(axis=1)].T)
    if 3 * len(np.unique(ratios.round(11))) < len(ratios):
        return True
    if len(counts) == n:
        return False
    chances = [tie_chance(np.unique(part, return_counts=True)[1]) for part in values.T]
    # A fixed total settles one part.
    return bool(tie_chance(counts) < 4 * np.prod(sorted(chances)[1:]))


def _share_on_lattice(sd_in_steps: float, dimension: int) -> float:
    """The tie share of a kernel this wide on a line, or a plane, of rounded values."""
    return (np.sqrt(2 * np.pi) * sd_in_steps) ** -min(dimension, 2)


def resist_ties(
    select: Callable[[Array], Choice],
    tie_share: Callable[[Any], float],
    counts: Array,
    dimension: int,
    normal_scale: Array | float,
    *,
    cross_validated: bool,
) -> Choice:
    """Return `select(counts)`, unless repeated rows have collapsed it.

    `tie_share(bw)` is the part of the leave-one-out density at the data that the rows
    owe to their own copies. Where that is large, the rival bandwidth is the distinct
    rows', scaled to the full sample's size and widened until copies matter little.
    """
    choice, n, n_distinct = select(counts), counts.sum(), len(counts)
    harmless = _share_on_lattice(1, dimension)
    # A pilot kernel hides the ties from a plug-in until its estimate shows ripples.
    tolerated = harmless if cross_validated else _share_on_lattice(0.6, dimension)
    if n == n_distinct or tie_share(choice.bw) <= tolerated:
        return choice
    untied = select(np.ones(n_distinct))
    # The distinct values of rounded data lie evenly, and ask for far too wide a kernel.
    widest = 2 / least_ratio(untied.bw, normal_scale)
    scale = min((n_distinct / n) ** (2 / (dimension + 4)), widest)
    while scale < 1 and tie_share(scale * untied.bw) > harmless:
        scale = min(1, 1.5 * scale)
    if least_ratio(choice.bw, scale * untied.bw) > 0.5:
        return choice
    warning = (
        f"Only {n_distinct:,} of the {count(n, 'row')} are distinct, and the ties "
        "collapse the bandwidth, so it was chosen from the distinct rows instead. "
        "The estimate still uses every row. Drop rows that were repeated by mistake; "
        "if the data are rounded, use unrounded values or jitter them."
    )
    return Choice(scale * untied.bw, f"{warning} {untied.warning}".strip())


def collapse_warning(selector: str, remedy: str) -> str:
    """Say that a cross-validated bandwidth has collapsed."""
    return (
        f"bw={selector!r} gave a collapsed bandwidth, and the estimate is likely to be "
        "a set of spikes or ridges. Rounded, tied or nearly tied rows do this, as do "
        f"many zeros, far outliers, very tight clusters and too few rows. Use {remedy}."
    )
