"""Regression for counts out of a total."""

from typing import Any

from compreg._checks.messages import listing
from compreg._checks.numbers import Table
from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.counts import DirichletMultinomial
from compreg.models.base import ShareModel
from compreg.models.dirichlet import DirichletModel
from compreg.models.options import HasLinks, dirichlet_family


class _CountModel(ShareModel):
    _family = DirichletMultinomial

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        if spec.sum_range[1] == 1:
            raise ValueError(
                "Every total is 1, which says nothing of the precision. Add up the "
                "rows that share their covariates, or use FractionalModel, which is "
                "then the logit."
            )
        return DirichletMultinomial(dirichlet_family(spec, options))


class BetaBinomialModel(HasLinks, _CountModel):
    """Regression for hits out of a total, whose chance varies as a Beta share does.

    The mean and the precision φ are those of `BetaModel`. Rows with a total of 0 are
    left out. With no overdispersion φ is infinite, and the fit is the binomial one.

    Parameters
    ----------
    endog : array_like
        Two columns, of hits and of misses; or the hits, with `totals`.
    totals : str, int or array_like, optional
        Each row's hits and misses together.

    Examples
    --------
    >>> from compreg import datasets
    >>> litters = datasets.rat_litters()
    >>> fit = BetaBinomialModel.from_formula("dead + alive ~ C(group)", litters).fit()
    >>> fit.predict({"group": [1, 2]}).round(2).tolist()
    [0.79, 0.15]
    """

    _model_for_parts = "DirichletMultinomialModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        link: Any = "logit",
        link_precision: Any = "log",
        *,
        totals: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        absorb: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())

    def _check_response(self, table: Table) -> None:
        if len(table.columns) != 2:
            raise ValueError(
                "BetaBinomialModel takes 'hits + misses ~ x', or 'hits ~ x' with "
                f"totals=, and got {listing(table.columns)}. For more parts, use "
                "DirichletMultinomialModel."
            )
        self._family.check_response(table)


class DirichletMultinomialModel(_CountModel):
    """Regression for counts of several parts, whose shares vary as a Dirichlet's do.

    The mean and the precision φ are those of `DirichletModel`. Rows with a total of 0
    are left out. With no overdispersion φ is infinite, and the fit is the multinomial
    one.

    Parameters
    ----------
    endog : array_like
        A column of counts for each part.

    Examples
    --------
    >>> from compreg import datasets
    >>> litters = datasets.rat_litters()
    >>> DirichletMultinomialModel.from_formula("dead + alive ~ 1", litters).exog_names
    ['dead:Intercept', 'precision:Intercept']
    """

    _model_for_share = "BetaBinomialModel"

    __init__ = DirichletModel.__init__
