"""Kernel density estimates on the simplex, and a study that compares them."""

from compreg.kde._adaptive import AdaptiveKDE
from compreg.kde._benchmarks import benchmark_densities
from compreg.kde._dirichlet import DirichletKDE
from compreg.kde._drawing import plot_densities
from compreg.kde._logratio import LogRatioKDE
from compreg.kde._mixture import NormalMixture
from compreg.kde._study import ise_study, plot_ise

__all__ = [
    "AdaptiveKDE",
    "DirichletKDE",
    "LogRatioKDE",
    "NormalMixture",
    "benchmark_densities",
    "ise_study",
    "plot_densities",
    "plot_ise",
]

# Pickles name this module, so that the private ones stay free to change.
AdaptiveKDE.__module__ = DirichletKDE.__module__ = __name__
LogRatioKDE.__module__ = NormalMixture.__module__ = __name__
