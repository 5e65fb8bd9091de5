"""Ground cover under simulated tree crowns, after Douma and Weedon (2019)."""

import numpy as np
import pandas as pd

from compreg._numerics import Array, Seed

_SIDE, _CELL, _PIXEL = 100.0, 10.0, 0.1  # metres
_TREES_PER_MM = 0.4
_CELLS_SAMPLED = 15


def forest_stand(precipitation: float, rng: Seed = None) -> pd.DataFrame:
    """Simulate the trees of one forest of 100 × 100 m.

    Parameters
    ----------
    precipitation : float
        Rain in mm a year. The forest has 0.4 trees for each mm, placed uniformly.
    rng : int or Generator, optional
        The source of randomness.

    Returns
    -------
    DataFrame
        A row a tree: ``x``, ``y`` and the crown's ``radius``, in metres.
        The log of the radius is normal, with mean 1 and standard deviation 0.2.

    Examples
    --------
    >>> forest_stand(375, rng=0).shape
    (150, 3)
    """
    rng = np.random.default_rng(rng)
    n_trees = round(_TREES_PER_MM * precipitation)
    x, y = rng.uniform(0, _SIDE, (2, n_trees))
    return pd.DataFrame({"x": x, "y": y, "radius": rng.lognormal(1, 0.2, n_trees)})


def forest_cover(rng: Seed = None) -> pd.DataFrame:
    """Simulate crown cover in 15 quadrats of each of 20 forests.

    The forests, drawn by `forest_stand`, have 125, 250, ..., 2500 mm of rain. The
    quadrats are cells of 10 × 10 m, drawn without replacement, and their cover is
    measured on a grid of 10 cm. A few are exactly 0 or 1.

    Parameters
    ----------
    rng : int or Generator, optional
        The source of randomness.

    Returns
    -------
    DataFrame
        ``forest`` (1 to 20), ``precipitation`` in mm, and ``cover`` in [0, 1].

    References
    ----------
    The simulation is that of Douma and Weedon (2019), as used by G. Franchi,
    "Regression Problems for Compositional Data" (ENSAI, 2022).

    Examples
    --------
    >>> forest_cover(rng=0).shape
    (300, 3)
    """
    rng = np.random.default_rng(rng)
    rainfall = 125 * np.arange(1, 21)
    cells_a_side = round(_SIDE / _CELL)
    cover = []
    for rain in rainfall.tolist():
        trees = forest_stand(rain, rng).to_numpy()
        for cell in rng.choice(cells_a_side**2, _CELLS_SAMPLED, replace=False):
            corner = _CELL * np.array([*divmod(cell, cells_a_side), 0])
            cover.append(_cover(trees - corner))
    return pd.DataFrame(
        {
            "forest": np.repeat(np.arange(1, 21), _CELLS_SAMPLED),
            "precipitation": np.repeat(rainfall, _CELLS_SAMPLED),
            "cover": cover,
        }
    )


def _cover(trees: Array) -> float:
    """The covered share of the cell whose corner is the origin."""
    reach = _CELL / 2 + trees[:, 2:]
    is_near = (abs(trees[:, :2] - _CELL / 2) < reach).all(axis=1)
    x, y, radius = trees[is_near].T[..., None]
    pixels = np.arange(_PIXEL / 2, _CELL, _PIXEL)
    squared_half_chords = radius**2 - (pixels - x) ** 2
    is_under = squared_half_chords[:, :, None] > ((pixels - y) ** 2)[:, None, :]
    return float(is_under.any(axis=0).mean())
