"""The estimates, their tests and their covariance."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults

from compreg._checks.numbers import in_order
from compreg._fit.cov_types import CovarianceType
from compreg._fit.record import Fit
from compreg._inference.coefficients import coefficient_table
from compreg._inference.fitting import score_variance
from compreg._numerics import Array
from compreg._numerics.roots import cov_of
from compreg.results.labels import by_param, param_table

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def ordered_cov(fit: Fit, cov_p: Any) -> Array:
    """A user's covariance of the parameters, matched by name if it is labelled."""
    for axis in (0, 1):
        cov_p = in_order(cov_p, fit.layout.names, "cov_p", "the parameters", axis)
    return np.asarray(cov_p, dtype=float)


def params(self: "ShareResults") -> pd.Series:
    """The estimates: the mean's terms by part, the precision's, then the rest."""
    return by_param(self._fit, self._fit.params)


def bse(self: "ShareResults") -> pd.Series:
    """The standard errors, of the kind chosen in `fit`."""
    return by_param(self._fit, self._fit.se)


def tvalues(self: "ShareResults") -> pd.Series:
    """The estimates over their standard errors."""
    with np.errstate(all="ignore"):
        return by_param(self._fit, self._fit.params / self._fit.se)


def pvalues(self: "ShareResults") -> pd.Series:
    """Two-sided p-values for each parameter's being 0."""
    table, _ = coefficient_table(self._fit, 0.05)
    return by_param(self._fit, table[:, 3])


def conf_int(self: "ShareResults", alpha: float = 0.05) -> pd.DataFrame:
    """Wald intervals of level 1 - `alpha`, in the columns 0 and 1."""
    table, _ = coefficient_table(self._fit, alpha)
    return param_table(self._fit, table[:, 4:], square=False)


def cov_params(
    self: "ShareResults",
    r_matrix: Any = None,
    column: Any = None,
    scale: float | None = None,
    cov_p: Any = None,
    other: Any = None,
) -> Any:
    """The parameters' covariance; or, as in statsmodels, that of some contrasts."""
    fit = self._fit
    if cov_p is None:
        full = cov_of(fit.slopes @ fit.root) * (scale or 1)
    else:
        full = ordered_cov(fit, cov_p)
    if r_matrix is None and column is None and other is None:
        return param_table(fit, full)
    r_matrix, other = (
        in_order(v, fit.layout.names, "r_matrix", "the parameters")
        for v in (r_matrix, other)
    )
    return LikelihoodModelResults.cov_params(self, r_matrix, column, None, full, other)


def _in_params(fit: Fit, cov: Array) -> pd.DataFrame:
    """Turn a covariance of θ into a table of the named parameters."""
    return param_table(fit, fit.slopes @ cov @ fit.slopes.T)


def normalized_cov_params(self: "ShareResults") -> pd.DataFrame:
    """The inverse of the observed information."""
    return _in_params(self._fit, np.linalg.inv(self._fit.estimate.information))


def covjac(self: "ShareResults") -> pd.DataFrame:
    """The inverse of the outer product of the scores."""
    outer = score_variance(self._fit, CovarianceType("HC0"))
    return _in_params(self._fit, np.linalg.pinv(outer))


def covjhj(self: "ShareResults") -> pd.DataFrame:
    """The HC0 sandwich."""
    fit = self._fit
    bread = np.linalg.inv(fit.estimate.information)
    return _in_params(fit, bread @ score_variance(fit, CovarianceType("HC0")) @ bread)


def cov_resid(self: "ShareResults") -> pd.DataFrame:
    """The covariance of the log-ratios' errors; by least squares, over n - k."""
    fit = self._fit
    labels = [p.label or fit.family.parts[0] for p in fit.layout.of_equation(0)]
    first_row = fit.regression.system.row_predictors(fit.theta, slice(1))
    return pd.DataFrame(fit.family.error_cov(first_row), labels, labels)
