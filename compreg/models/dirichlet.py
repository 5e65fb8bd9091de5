"""Dirichlet regression."""

from typing import Any

from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.dirichlet import Dirichlet
from compreg.models.base import ShareModel
from compreg.models.options import dirichlet_family


class DirichletModel(ShareModel):
    """Dirichlet regression for two or more positive parts.

    Parameters
    ----------
    endog : array_like
        A column for each part, in any unit; each row is divided by its sum.

    Examples
    --------
    >>> from compreg import datasets
    >>> lake = datasets.arctic_lake()
    >>> model = DirichletModel.from_formula("sand + silt + clay ~ depth", lake)
    >>> model.fit().predict({"depth": 50}).round(3)
        sand   silt   clay
    0  0.173  0.531  0.296
    """

    _family = Dirichlet
    _model_for_share = "BetaModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        *,
        reference: Any = None,
        parametrization: str = "mean",
        freq_weights: Any = None,
        prob_weights: Any = None,
        absorb: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        return dirichlet_family(spec, options)
