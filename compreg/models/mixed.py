"""Beta and Dirichlet regression with a random intercept for each group."""

from typing import Any

from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.dirichlet import Dirichlet
from compreg.models.base import ShareModel
from compreg.models.options import HasLinks, dirichlet_family


class _MixedModel(ShareModel):
    _family = Dirichlet

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        if not spec.random:
            raise ValueError("A mixed model needs groups=, a label for each row.")
        return dirichlet_family(spec, options)


class MixedBetaModel(HasLinks, _MixedModel):
    """Beta regression with a normal random intercept for each group.

    It is `BetaModel` with ``(1 | groups)`` in the formula, and also takes arrays.

    Parameters
    ----------
    endog : array_like
        A share strictly between 0 and 1.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The mean's link, by name or as a statsmodels link.
    groups : array_like
        Each row's group, by any labels and in any order.
    freq_weights : array_like, optional
        How many times each row was observed, within its group.
    prob_weights : None
        Not available: a mixed model would need weights at both levels.

    Examples
    --------
    >>> from compreg import datasets
    >>> data = datasets.gasoline_yield()
    >>> fit = MixedBetaModel.from_formula("gasoline ~ temp", data, groups="batch").fit()
    >>> fit.random_effects.shape
    (10, 1)
    """

    _model_for_parts = "MixedDirichletModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        link: Any = "logit",
        link_precision: Any = "log",
        *,
        groups: Any,
        offset: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())


class MixedDirichletModel(_MixedModel):
    """Dirichlet regression with correlated random intercepts for each group.

    It is `DirichletModel` with ``(1 | groups)`` in the formula, and also takes arrays.
    The choice of reference part does not matter.

    Parameters
    ----------
    endog : array_like
        A column for each positive part; each row is divided by its sum.
    groups : array_like
        Each row's group, by any labels and in any order.
    correlated : bool
        False gives ``(1 || groups)``: one variance, which few groups can support.
    freq_weights : array_like, optional
        How many times each row was observed, within its group.
    prob_weights : None
        Not available: a mixed model would need weights at both levels.

    Examples
    --------
    >>> from compreg import datasets
    >>> lake = datasets.arctic_lake()
    >>> model = MixedDirichletModel.from_formula(
    ...     "sand + silt + clay ~ depth", lake, groups=lake.index // 3
    ... )
    >>> model.exog_names[-3:]
    ['log_sd[sand]', 'log_sd[silt]', 'atanh_corr[sand,silt]']
    """

    _model_for_share = "MixedBetaModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        *,
        groups: Any,
        correlated: bool = True,
        reference: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())
