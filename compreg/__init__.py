"""Regression and density estimation for shares of a whole."""

from compreg import datasets, kde, simplex
from compreg._checks.messages import NotAvailableError
from compreg.comparison import compare
from compreg.many import fit_many, plot_pvalue_qq, plot_volcano
from compreg.models.beta import BetaModel
from compreg.models.counts import BetaBinomialModel, DirichletMultinomialModel
from compreg.models.dirichlet import DirichletModel
from compreg.models.extended import ExtendedBetaModel
from compreg.models.fractional import FractionalModel
from compreg.models.inflated import InflatedBetaModel, InflatedDirichletModel
from compreg.models.logratio import LogRatioModel
from compreg.models.mixed import MixedBetaModel, MixedDirichletModel
from compreg.models.ordered import OrderedBetaModel
from compreg.results.export import for_latex
from compreg.results.results import LogRatioResults, MixedResults, ShareResults

__version__ = "0.2.0"

__all__ = [
    "BetaBinomialModel",
    "BetaModel",
    "DirichletModel",
    "DirichletMultinomialModel",
    "ExtendedBetaModel",
    "FractionalModel",
    "InflatedBetaModel",
    "InflatedDirichletModel",
    "LogRatioModel",
    "LogRatioResults",
    "MixedBetaModel",
    "MixedDirichletModel",
    "MixedResults",
    "NotAvailableError",
    "OrderedBetaModel",
    "ShareResults",
    "compare",
    "datasets",
    "fit_many",
    "for_latex",
    "kde",
    "plot_pvalue_qq",
    "plot_volcano",
    "simplex",
]
