"""A loader for the chemistry of river water."""

import pandas as pd

from compreg.datasets._published import _read


def river_water() -> pd.DataFrame:
    """Twelve solutes in 485 samples of water from the Llobregat basin, Spain.

    Returns
    -------
    DataFrame
        ``River``, one of four stretches; then the concentrations of ``Na``, ``Ca``,
        ``Mg``, ``Cl``, ``SO4``, ``HCO3``, ``K``, ``NO3``, ``Sr``, ``Ba``, ``NH4`` and
        ``PO4``.

    References
    ----------
    Otero and others (2005), Water Research 39, 1404-1414, as in R's compositions.

    Examples
    --------
    >>> river_water().shape
    (485, 13)
    """
    return _read("river_water")
