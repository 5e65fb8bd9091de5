"""Least squares on log-ratios."""

from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_option
from compreg._data.formulas.terms.ilr import contrasts_of
from compreg._data.sample import Specification
from compreg._families.base import Family
from compreg._families.logistic_normal import LogisticNormal, LogRatioLink
from compreg._families.normal_errors import NormalErrors
from compreg._numerics.logratios import alr_contrasts, ilr_contrasts
from compreg.models.base import ShareModel
from compreg.results.results import LogRatioResults


class LogRatioModel(ShareModel):
    """Linear regression of log-ratios: the logistic-normal model.

    Its log-likelihood is of the shares, so its AIC compares with a Beta or Dirichlet
    model's. It predicts the centre by default, and the mean with ``which="mean"``.
    `loglike` and its derivatives hold the covariance at its estimate. With random
    terms or smooths, that covariance is among the parameters, as ``resid:...``.

    Parameters
    ----------
    endog : array_like
        One share, whose logit is taken, or a column for each positive part.
    exog : array_like
        The design, with a constant column if one is wanted.
    transform : {"alr", "ilr"}
        The coordinates. They change the coefficients, but not the fit.
    basis : array_like, optional
        The contrasts for "ilr", which is then the default, as from
        `compreg.simplex.balance_basis`.

    Examples
    --------
    >>> from compreg import datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = LogRatioModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> list(fit.params.index)
    ['sand:Intercept', 'sand:depth', 'silt:Intercept', 'silt:depth']
    """

    _family = LogisticNormal
    _results_class = LogRatioResults

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        transform: str | None = None,
        basis: Any = None,
        reference: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        absorb: Any = None,
        collinear: str = "raise",
        missing: str = "raise",
    ) -> None:
        ShareModel.__init__(**locals())

    def _options(self, **keywords: Any) -> dict[str, Any]:
        basis = keywords.pop("basis")
        known = ("alr", "ilr") if basis is None else ("ilr",)
        options = keywords | {"transform": keywords["transform"] or known[0]}
        check_option("transform", options["transform"], known)
        if isinstance(basis, pd.DataFrame):
            return options | {"basis": basis.to_dict("split")}
        return options if basis is None else options | {"basis": np.array(basis)}

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        reference = spec.reference(options["reference"])
        name, n = options["transform"], spec.n_parts
        contrasts = ilr_contrasts(n) if name == "ilr" else alr_contrasts(n, reference)
        link = LogRatioLink(name, contrasts)
        if (basis := options.get("basis")) is not None:
            if spec.one_share:
                raise ValueError("basis= is for parts; one share has only its logit.")
            basis = pd.DataFrame(**basis) if isinstance(basis, dict) else basis
            table = contrasts_of(spec.parts, basis, spec.labelled)
            link = LogRatioLink(name, table.to_numpy(), list(table.columns))
        family = LogisticNormal(spec.parts, link)
        return NormalErrors(family) if spec.random or spec.has_smooths else family
