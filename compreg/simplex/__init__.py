"""Closure, log-ratio transforms and zero replacement.

A composition is a row; one-dimensional input is a single composition. Frames and
Series keep their labels, and a row with a missing part comes out missing.
"""

from compreg.simplex._balances import balance_basis
from compreg.simplex._transforms import (
    aitchison_distance,
    alr,
    alr_inv,
    closure,
    clr,
    clr_inv,
    ilr,
    ilr_basis,
    ilr_inv,
)
from compreg.simplex._zeros import replace_zeros, squeeze

__all__ = [
    "aitchison_distance",
    "alr",
    "alr_inv",
    "balance_basis",
    "closure",
    "clr",
    "clr_inv",
    "ilr",
    "ilr_basis",
    "ilr_inv",
    "replace_zeros",
    "squeeze",
]
