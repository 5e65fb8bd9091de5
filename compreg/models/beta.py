"""Beta regression."""

from typing import Any

from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.dirichlet import Dirichlet
from compreg.models.base import ShareModel
from compreg.models.options import HasLinks, dirichlet_family


class BetaModel(HasLinks, ShareModel):
    """Beta regression for one share strictly between 0 and 1.

    The share has mean μ and variance μ (1 - μ) / (1 + φ), with a linear predictor for
    each of μ and the precision φ.

    Parameters
    ----------
    endog : array_like
        The share.

    Examples
    --------
    >>> from compreg import datasets
    >>> food = datasets.food_expenditure()
    >>> model = BetaModel.from_formula("I(food / income) ~ income | persons", food)
    >>> model.fit().converged
    True
    """

    _family = Dirichlet
    _model_for_parts = "DirichletModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        link: Any = "logit",
        link_precision: Any = "log",
        *,
        offset: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        absorb: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        return dirichlet_family(spec, options)
