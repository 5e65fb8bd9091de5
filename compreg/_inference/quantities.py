"""What can be predicted with an error: values, and their slopes in the predictors."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from compreg._families.base import Family, Predictors, shifted
from compreg._numerics import Array

_STEP = 1e-5

# Predictors in; m quantities × rows out, and by equation their derivatives in its
# predictors, as m × predictors × rows.
Quantity = Callable[[Family, Predictors], tuple[Array, dict[int, Array]]]


def mean_shares(family: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
    """The mean, as a `Quantity`."""
    mean, jacobian = family.mean_jacobian(eta)
    edges = [0, *accumulate(len(eta[e]) for e in family.mean_slots)]
    slots = enumerate(family.mean_slots)
    return mean, {e: jacobian[:, edges[i] : edges[i + 1]] for i, e in slots}


def chance_of(one: bool) -> Quantity:
    """Each share's chance of being exactly 1, or else exactly 0, as a `Quantity`."""

    def quantity(family: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
        def slope(e: int, k: int) -> Array:
            up, down = (
                family.boundary(shifted(eta, e, k, h))[one] for h in (_STEP, -_STEP)
            )
            return (up - down) / (2 * _STEP)

        used = (e for e, own in enumerate(eta) if not np.isnan(own).all())
        slopes = {
            e: np.stack([slope(e, k) for k in range(len(eta[e]))], axis=1) for e in used
        }
        return family.boundary(eta)[one], slopes

    return quantity


def predictors_of(equation: int) -> Quantity:
    """An equation's own predictors, as a `Quantity`."""

    def quantity(_: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
        width, n = eta[equation].shape
        unit = np.broadcast_to(np.eye(width)[:, :, None], (width, width, n))
        return eta[equation], {equation: unit}

    return quantity
