"""What can be predicted with an error: values, and their slopes in the predictors."""

from collections.abc import Callable

import numpy as np

from compreg._families.base import Family
from compreg._families.terms import Predictors, slopes_in
from compreg._numerics import Array
from compreg._numerics.blocks import consecutive

_STEP = 1e-5

# Predictors in; m quantities × rows out, and by equation their derivatives in its
# predictors, as m × predictors × rows.
Quantity = Callable[[Family, Predictors], tuple[Array, dict[int, Array]]]


def mean_shares(family: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
    """The mean, as a `Quantity`."""
    mean, jacobian = family.mean_jacobian(eta)
    slots = family.mean_slots
    places = zip(slots, consecutive(len(eta[e]) for e in slots), strict=True)
    return mean, {e: jacobian[:, at] for e, at in places}


def chance_of(one: bool) -> Quantity:
    """Each share's chance of being exactly 1, or else exactly 0, as a `Quantity`."""

    def quantity(family: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
        def chance(moved: Predictors) -> Array:
            return family.zero_one_chances(moved)[one]

        used = (e for e, values in enumerate(eta) if not np.isnan(values).all())
        return chance(eta), {e: slopes_in(chance, eta, e, _STEP) for e in used}

    return quantity


def predictors_of(equation: int) -> Quantity:
    """An equation's own predictors, as a `Quantity`."""

    def quantity(_: Family, eta: Predictors) -> tuple[Array, dict[int, Array]]:
        width, n = eta[equation].shape
        unit = np.broadcast_to(np.eye(width)[:, :, None], (width, width, n))
        return eta[equation], {equation: unit}

    return quantity
