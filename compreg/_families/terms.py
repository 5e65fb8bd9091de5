"""What a family's equations take, and what its likelihood returns for each row."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from compreg._families.links import LOG_SCALE_STEP, Coordinate, PrecisionLink
from compreg._numerics import Array
from compreg._numerics.blocks import consecutive
from compreg._numerics.lowrank import Block, dense

# By equation, its linear predictors, as predictors × rows.
Predictors = Sequence[Array]


# The section of an equation that takes no terms.
CONSTANT = "constant"


class Want(IntEnum):
    """How much `Family.terms` computes; the last two add an information matrix."""

    VALUE = 0
    SCORE = 1
    OBSERVED = 2
    EXPECTED = 3


class Slot(NamedTuple):
    """An equation that a family needs: some predictors on one section's terms.

    A search changes a predictor by at most `max_step` at a time. If the equation has no
    terms, it is also reported on its own `scale`: a name, and the link from that scale.
    `runaway` tells the user what it means if its estimate runs off to infinity.
    """

    section: str
    coordinates: tuple[Coordinate, ...]
    max_step: float = LOG_SCALE_STEP
    scale: tuple[str, PrecisionLink] | None = None
    runaway: str | None = None

    @classmethod
    def for_precision(cls, link: PrecisionLink) -> "Slot":
        name = Coordinate("precision", f"precision ({link.name})")
        return cls("precision", (name,), link.max_step, ("Precision φ", link))

    @property
    def width(self) -> int:
        """The number of its predictors."""
        return len(self.coordinates)


class Terms(NamedTuple):
    """Each row's log-likelihood and its derivatives in the predictors.

    `scores` has an array for each equation, as predictors × rows. `information` has a
    block for each pair of equations e ≤ f, as e's predictors × f's × rows; a pair that
    is left out is 0.
    """

    loglike: Array
    scores: Sequence[Array] = ()
    information: dict[tuple[int, int], Block] | None = None

    def times(self, weights: Array) -> "Terms":
        """The terms of rows that have these weights."""
        loglike, scores, blocks = self
        blocks = blocks and {pair: block * weights for pair, block in blocks.items()}
        return Terms(loglike * weights, [score * weights for score in scores], blocks)

    def matrix(self, slots: Sequence[int] | None = None) -> Array:
        """The information as the predictors of `slots` × all predictors × rows."""
        places, rows = consecutive(map(len, self.scores)), []
        for e in range(len(places)) if slots is None else slots:
            row = np.zeros((len(self.scores[e]), places[-1].stop, *self.loglike.shape))
            for (a, b), block in (self.information or {}).items():
                if e == a:
                    row[:, places[b]] = dense(block)
                elif e == b:
                    row[:, places[a]] = dense(block).swapaxes(0, 1)
            rows.append(row)
        return rows[0] if len(rows) == 1 else np.concatenate(rows)


def shifted(eta: Predictors, slot: int, k: int, step: Array | float) -> Predictors:
    """The predictors, with the k-th of one equation moved by `step`."""
    moved = eta[slot].copy()
    moved[k] += step
    return [*eta[:slot], moved, *eta[slot + 1 :]]


def slopes_in(
    function: Callable[[Predictors], Array],
    eta: Predictors,
    slot: int,
    steps: Array | float,
) -> Array:
    """Central differences in one equation's predictors: values × predictors × rows."""
    slopes = []
    for k, step in enumerate(np.broadcast_to(steps, eta[slot].shape)):
        up, down = (function(shifted(eta, slot, k, h)) for h in (step, -step))
        slopes.append((up - down) / (2 * step))
    return np.stack(slopes, axis=1)
