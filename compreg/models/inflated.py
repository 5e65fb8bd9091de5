"""Beta and Dirichlet regression with exact zeros from a process of their own."""

from typing import Any

from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.inflated import Inflated
from compreg.models.base import ShareModel
from compreg.models.options import HasLinks, dirichlet_family


class _InflatedModel(ShareModel):
    _family = Inflated

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        present, zeros = dirichlet_family(spec, options), spec.parts_with_zeros
        return Inflated(present, zeros) if zeros else present


class InflatedBetaModel(HasLinks, _InflatedModel):
    """Beta regression with a multinomial logit for exact zeros and ones.

    A formula's third section gives the terms for the log-odds of 0, and of 1, against
    a value between them. Only a boundary that occurs gets an equation.

    Parameters
    ----------
    endog : array_like
        A share in [0, 1].

    Examples
    --------
    >>> from compreg import datasets
    >>> data = datasets.loss_aversion()
    >>> InflatedBetaModel.from_formula("invest ~ 1 | 1 | age", data).exog_names[2:]
    ['zero:Intercept', 'zero:age', 'one:Intercept', 'one:age']
    """

    _model_for_parts = "InflatedDirichletModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        link: Any = "logit",
        link_precision: Any = "log",
        *,
        exog_inflation: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        absorb: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())


class InflatedDirichletModel(_InflatedModel):
    """Dirichlet regression in which parts may be absent.

    Each part that has zeros is absent with its own log-odds, from a formula's third
    section. The parts present are Dirichlet, each with its usual α.

    Parameters
    ----------
    endog : array_like
        A column for each non-negative part; each row is divided by its sum.
    parametrization : {"mean", "alpha"}
        As for `DirichletModel`. With "alpha", a formula's precision section must be 1.

    Examples
    --------
    >>> from compreg import datasets
    >>> parts = "red_sandstone + gray_sandstone + crystalline + miscellaneous"
    >>> tills = datasets.glacial_tills()
    >>> model = InflatedDirichletModel.from_formula(f"{parts} ~ 1", tills)
    >>> model.exog_names[-2:]
    ['zero[crystalline]:Intercept', 'zero[miscellaneous]:Intercept']
    """

    _model_for_share = "InflatedBetaModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        *,
        reference: Any = None,
        parametrization: str = "mean",
        exog_inflation: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        absorb: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())
