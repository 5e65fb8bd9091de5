"""Beta regression with extended support."""

from typing import Any

from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.extended import ExtendedBeta
from compreg.models.base import ShareModel
from compreg.models.beta import BetaModel
from compreg.models.options import HasLinks, dirichlet_family


class ExtendedBetaModel(HasLinks, ShareModel):
    """Beta regression in which exact zeros and ones are censored values.

    A Beta variable is stretched to (-u, 1 + u) and censored to [0, 1], where u is
    exponential with mean ν (Kosmidis and Zeileis 2024). The coefficients describe the
    latent Beta; predictions and margins describe the share itself.

    Parameters
    ----------
    endog : array_like
        A share in [0, 1], with at least one exact 0 or 1.

    Examples
    --------
    >>> from compreg import datasets
    >>> model = ExtendedBetaModel.from_formula("invest ~ age", datasets.loss_aversion())
    >>> list(model.fit().params.index)
    ['Intercept', 'age', 'precision:Intercept', 'log_nu']
    """

    _family = ExtendedBeta
    _model_for_parts = "InflatedDirichletModel"

    __init__ = BetaModel.__init__

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        if not spec.parts_with_zeros:
            raise ValueError(
                f"{spec.parts[0]} has no value of exactly 0 or 1, so nothing shows how "
                "far its support extends. Use BetaModel."
            )
        points = options.get("family_points" if spec.random else "quadrature")
        return ExtendedBeta(dirichlet_family(spec, options), points)
