"""Twelve test densities for three parts."""

import numpy as np

from compreg._numerics import Array
from compreg.kde._mixture import NormalMixture

Component = tuple[float, tuple[float, float], Array]


def _cov(first: float, second: float, correlation: float = 0) -> Array:
    """A covariance matrix from two standard deviations and their correlation."""
    covariance = correlation * first * second
    return np.array([[first**2, covariance], [covariance, second**2]])


def _even(sd: float, correlation: float = 0) -> Array:
    return _cov(sd, sd, correlation)


def _components() -> dict[str, list[Component]]:
    corners = [(-1, -1), (1, -1), (-1, 1), (1, 1)]
    jets = [(-2.5, -1), (-1.5, 0), (-0.5, 1), (0.5, -1), (1.5, 0), (2.5, 1)]
    return {
        "uncorrelated normal": [(1, (0, 0), _cov(0.5, 1))],
        "correlated normal": [(1, (0, 0), _even(1, 0.9))],
        "strongly skewed": [
            (1 / 8, (3 * (1 - 0.8**k), -3 * (1 - 0.8**k)), _even(0.8**k, -0.9))
            for k in range(8)
        ],
        "dumbbell": [
            (4 / 11, (-1.5, 1.5), _even(0.75)),
            (4 / 11, (1.5, -1.5), _even(0.75)),
            (3 / 11, (0, 0), 0.8 * _even(0.75, -0.9)),
        ],
        "kurtotic": [
            (2 / 3, (0, 0), _cov(1, 2, 0.5)),
            (1 / 3, (0, 0), _even(2 / 3, -0.75)),
        ],
        "bimodal": [(1 / 2, (x, 0), _even(2 / 3, 0.5)) for x in (-1, 1)],
        "separate bimodal": [
            (1 / 2, (-1, 1), _even(2 / 3, 0.75)),
            (1 / 2, (0, 0), _even(2 / 3)),
        ],
        "asymmetric bimodal": [
            (1 / 2, (1, -1), _even(2 / 3, 0.7)),
            (1 / 2, (-1, 1), _even(2 / 3)),
        ],
        "trimodal": [
            (3 / 7, (-1, 0), _cov(0.6, 0.7, 0.6)),
            (3 / 7, (1, 2 / 3**0.5), _cov(0.6, 0.7)),
            (1 / 7, (1, -2 / 3**0.5), _cov(0.6, 0.7)),
        ],
        "fountain": [
            (1 / 2, (0, 0), _even(1)),
            *[(1 / 10, mean, _even(1 / 4)) for mean in [(0, 0), *corners]],
        ],
        "double fountain": [
            *[(12 / 25, (x, 0), _even(2 / 3, 0.6)) for x in (-1.5, 1.5)],
            *[(1 / 350, mean, _even(1 / 15, 0.6)) for mean in jets[:3]],
            (8 / 350, (0, 0), _even(1 / 3, 0.6)),
            *[(1 / 350, mean, _even(1 / 15, 0.6)) for mean in jets[3:]],
        ],
        "asymmetric fountain": [
            (1 / 2, (0, 0), _even(1)),
            (3 / 40, (0, 0), _even(1 / 4, -0.9)),
            (1 / 5, corners[0], _even(1 / 2, -0.9)),
            (3 / 40, corners[1], _even(8**-0.5)),
            (3 / 40, corners[2], _even(8**-0.5, -0.9)),
            (3 / 40, corners[3], _even(1 / 4)),
        ],
    }


def benchmark_densities() -> list[NormalMixture]:
    """Twelve normal mixtures of three parts, for comparing bandwidth selectors.

    They are stand-ins: Chacón, Martín-Fernández and Mateu-Figueras do not print the
    parameters of their twelve. These are from the benchmark in the software of Varet,
    Lacour, Massart and Rivoirard (2019, arXiv:1902.01075), read as densities of the
    ilr coordinates.

    Returns
    -------
    list of NormalMixture
        Each with its ``name``.

    Examples
    --------
    >>> benchmark_densities()[3]
    <NormalMixture 'dumbbell': 3 components, 3 parts>
    """
    mixtures = []
    for name, components in _components().items():
        weights, means, covariances = zip(*components, strict=True)
        mixtures.append(NormalMixture(weights, means, covariances, name))
    return mixtures
