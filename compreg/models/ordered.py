"""Ordered Beta regression."""

from typing import Any

from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.ordered import OrderedBeta
from compreg.models.base import ShareModel
from compreg.models.beta import BetaModel
from compreg.models.options import HasLinks, dirichlet_family


class OrderedBetaModel(HasLinks, ShareModel):
    """Beta regression in which the mean's predictor also gives exact zeros and ones.

    A share is 0 with the log-odds ``cut:lower`` - η, and 1 with the log-odds
    η - ``cut:upper`` (Kubinec 2023). A boundary that never occurs has no cutpoint.

    Parameters
    ----------
    endog : array_like
        A share in [0, 1].
    exog : array_like
        The mean's design, with a constant column if one is wanted.
    exog_precision : array_like, optional
        The precision's design; a constant by default.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit", "log"}
        The mean's link, by name or as a statsmodels link.
    link_precision : {"log", "identity", "sqrt"}
        The precision's link.
    offset : array_like, optional
        A known term of the mean's linear predictor.
    freq_weights : array_like, optional
        How many times each row was observed.
    prob_weights : array_like, optional
        Sampling weights, which make the errors a sandwich.
    absorb : str, array_like or list of them, optional
        Factors, such as ``["firm", "state:year"]``, whose fixed effects in the mean are
        estimated but kept out of ``params``. They replace the intercept.
    collinear : {"raise", "drop"}
        Whether a redundant column is an error, or is left out and listed.
    missing : {"raise", "drop"}
        What to do with rows that hold NaN.

    Examples
    --------
    >>> from compreg import datasets
    >>> data = datasets.loss_aversion()
    >>> OrderedBetaModel.from_formula("invest ~ age", data).exog_names
    ['Intercept', 'age', 'precision:Intercept', 'cut:lower', 'cut:upper']
    """

    _family = OrderedBeta
    _model_for_parts = "InflatedDirichletModel"

    __init__ = BetaModel.__init__

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        between, ends = dirichlet_family(spec, options), spec.parts_with_zeros
        return OrderedBeta(between, ends) if ends else between
