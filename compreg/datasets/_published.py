"""Loaders for the published data sets."""

from pathlib import Path

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv")


def arctic_lake() -> pd.DataFrame:
    """Sediment of an Arctic lake at 39 water depths.

    Returns
    -------
    DataFrame
        ``sand``, ``silt`` and ``clay`` as proportions; ``depth`` in metres.

    References
    ----------
    Aitchison (1986), The Statistical Analysis of Compositional Data.

    Examples
    --------
    >>> arctic_lake().shape
    (39, 4)
    """
    return _read("arctic_lake")


def skye_lavas() -> pd.DataFrame:
    """AFM compositions of 23 lavas from the Isle of Skye.

    Returns
    -------
    DataFrame
        ``A`` (alkalis), ``F`` (iron oxides) and ``M`` (magnesia), in percent.

    References
    ----------
    Thompson, Esson and Duncan (1972), as adapted in Aitchison (1986),
    The Statistical Analysis of Compositional Data.

    Examples
    --------
    >>> skye_lavas().shape
    (23, 3)
    """
    return _read("skye_lavas")


def gasoline_yield() -> pd.DataFrame:
    """The share of crude oil turned into gasoline in 32 runs.

    Returns
    -------
    DataFrame
        ``gasoline``, the share; the crude's ``gravity``, vapour ``pressure``,
        ``temp10`` (at which 10% has vaporised) and ``batch``; and ``temp``, at which
        all the gasoline has vaporised.

    References
    ----------
    Prater (1956).

    Examples
    --------
    >>> gasoline_yield().shape
    (32, 6)
    """
    return _read("gasoline_yield")


def food_expenditure() -> pd.DataFrame:
    """Spending on food in 38 households.

    Returns
    -------
    DataFrame
        ``food`` and ``income`` as amounts; the number of ``persons``.

    References
    ----------
    Griffiths, Hill and Judge (1993), Table 15.4.

    Examples
    --------
    >>> food_expenditure().shape
    (38, 3)
    """
    return _read("food_expenditure")


def household_expenditure() -> pd.DataFrame:
    """The budgets of 40 single people in Hong Kong.

    Returns
    -------
    DataFrame
        ``housing``, ``food``, ``other`` and ``services`` in HK$; ``sex``, which is 1
        for men and -1 for women.

    References
    ----------
    Aitchison (1986), The Statistical Analysis of Compositional Data.

    Examples
    --------
    >>> household_expenditure().shape
    (40, 5)
    """
    return _read("household_expenditure")


def glacial_tills() -> pd.DataFrame:
    """Pebble types in 92 samples of glacial till, with exact zeros.

    Returns
    -------
    DataFrame
        ``red_sandstone``, ``gray_sandstone``, ``crystalline`` and ``miscellaneous``
        in percent; the number of ``pebbles`` counted.

    References
    ----------
    Aitchison (1986), The Statistical Analysis of Compositional Data.

    Examples
    --------
    >>> glacial_tills().shape
    (92, 5)
    """
    return _read("glacial_tills")


def loss_aversion() -> pd.DataFrame:
    """The share of an endowment that 570 pupils or teams put into a lottery.

    Returns
    -------
    DataFrame
        ``invest``, a share with exact zeros and ones; ``gender``, ``male``, ``age``,
        ``treatment``, ``grade`` and ``arrangement`` (single or team).

    References
    ----------
    Glätzle-Rützler, Sutter and Zeileis (2020), doi:10.7910/DVN/IHFZAK.

    Examples
    --------
    >>> loss_aversion().shape
    (570, 7)
    """
    return _read("loss_aversion")


def seed_loss() -> pd.DataFrame:
    """The share of seeds lost, for plant species that are crossed with sites.

    Returns
    -------
    DataFrame
        ``site`` and ``species``; ``loss``, a share with exact zeros and ones; and
        ``log10_seed_mg``, the log of the seed's mass in milligrams.

    References
    ----------
    The Palmer seed-loss data of P. Hahn's course, github.com/hahnp13/ALS6502C-LMANR
    (MIT licence, © 2025 Phil Hahn): the complete rows of the species that it analyses.

    Examples
    --------
    >>> seed_loss().shape
    (1662, 4)
    """
    return _read("seed_loss")


def rocky_shore() -> pd.DataFrame:
    """The cover of algae on experimental pads on rocky shores, over time.

    Returns
    -------
    DataFrame
        ``site``, ``region``, the pad's ``colour`` and its number ``pad``; ``days``
        from the first survey; and ``cover``, a share.

    References
    ----------
    R. Wilson's rocky-shore experiment, doi:10.5281/zenodo.18121767 (CC BY 4.0). The
    columns are renamed, and the dates are given as days.

    Examples
    --------
    >>> rocky_shore().shape
    (168, 6)
    """
    return _read("rocky_shore")


def rat_litters() -> pd.DataFrame:
    """Dead and living fetuses in 58 litters of rats on a diet that lacks iron.

    Returns
    -------
    DataFrame
        The counts ``dead`` and ``alive``; the mother's ``hemoglobin``; and her
        ``group``, of which 1 had no iron injections.

    References
    ----------
    Moore and Tsiatis (1991), Biometrics 47, 383–401.

    Examples
    --------
    >>> len(rat_litters())
    58
    """
    return _read("rat_litters")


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
