"""Dirichlet regression."""

from typing import Any

from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.dirichlet import Dirichlet
from compreg.models.base import ShareModel
from compreg.models.options import dirichlet_family, dirichlet_options


class DirichletModel(ShareModel):
    """Dirichlet regression for two or more positive parts.

    Parameters
    ----------
    endog : array_like
        A column for each part, in any unit; each row is divided by its sum.
    exog : array_like
        The mean's design, with a constant column if one is wanted.
    exog_precision : array_like, optional
        The precision's design; a constant by default.
    reference : label or int, optional
        The part that the others are set against; the last by default.
    parametrization : {"mean", "alpha"}
        "mean" makes ln(μ_j / μ_reference) and ln φ linear. "alpha" makes ln α_j
        linear for every part, and has no precision equation.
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
        options = dirichlet_options(reference, parametrization)
        exogs = {"mean": exog, "precision": exog_precision}
        ShareModel.__init__(
            self,
            endog,
            exogs,
            options,
            missing,
            collinear,
            absorb=absorb,
            freq_weights=freq_weights,
            prob_weights=prob_weights,
        )

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        return dirichlet_family(spec, options)
