"""Fractional logit and its relatives."""

from typing import Any

from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.fractional import Fractional
from compreg.models.base import ShareModel
from compreg.models.options import HasLinks, mean_link


class FractionalModel(HasLinks, ShareModel):
    """A model of the mean alone, for shares that may be exactly 0 or 1.

    It maximises Σ y ln μ (Papke and Wooldridge 1996; Mullahy 2015), which is right
    whatever the distribution. The errors are always a sandwich, and there is no AIC,
    likelihood ratio, pseudo-residual or interval for a new observation.

    Parameters
    ----------
    endog : array_like
        One share in [0, 1], or a column for each non-negative part.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit", "log"}
        For one share; parts take the logit.
    offset : array_like, optional
        For one share, a known term of the linear predictor.

    Examples
    --------
    >>> from compreg import datasets
    >>> data = datasets.loss_aversion()
    >>> fit = FractionalModel.from_formula("invest ~ age", data).fit()
    >>> fit.cov_type
    'HC0'
    """

    _family = Fractional

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        link: Any = "logit",
        reference: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        absorb: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        return Fractional(spec.parts, mean_link(spec, options))
