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
