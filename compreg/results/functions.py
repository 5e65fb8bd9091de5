"""The delta method, for any function of the parameters."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._inference.coefficients import hypothesis_test
from compreg._inference.functions import delta_method
from compreg._inference.nested import Test
from compreg._numerics import Array
from compreg._report import Summary
from compreg.results.labels import by_param
from compreg.results.reported import Derived
from compreg.results.tables import in_blocks, wald_texts

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


class NonlinearFunction(Derived):
    """A function of the parameters, with the methods that statsmodels gives one."""

    def predicted(self) -> Array:
        """The function's values."""
        return self._values.copy()

    def se_vectorized(self) -> Array:
        """The standard errors of the values."""
        return self.bse.to_numpy().copy()

    def var(self) -> Array:
        """The variances of the values."""
        return self.se_vectorized() ** 2

    def cov(self) -> Array:
        """The covariance of the values."""
        return self.cov_params().to_numpy()

    def wald_test(self, value: Any = 0) -> Test:
        """Test that all the values are `value`."""
        test = hypothesis_test(self.results._fit, self._values - value, self._gradients)
        return Test(test.statistic, test.pvalue, test.df)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``estimate``, ``se``, ``pvalue``, ``ci_lower`` and ``ci_upper``."""
        names = ["estimate", "se", "pvalue", "ci_lower", "ci_upper"]
        table = np.delete(self._table(alpha), 2, axis=1)
        return pd.DataFrame(table, self.params.index, names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The values as a printed table."""
        texts = wald_texts(self._table(alpha), alpha, self.results.use_t, "estimate")
        title = "Function of the Parameters"
        return self._summary(in_blocks(texts, [("", self.params.index)], title))


def named_values(value: Any) -> pd.Series:
    """Turn what a user's function returned into a flat Series with text labels."""
    if isinstance(value, pd.DataFrame):
        value = value.stack()
    if not isinstance(value, pd.Series | dict):
        return pd.Series(np.ravel(value), dtype=float).add_prefix("c")
    values = pd.Series(value, dtype=float)
    keys = (key if isinstance(key, tuple) else [key] for key in values.index)
    return values.set_axis([":".join(map(str, key)) for key in keys])


def get_nlfun(
    self: "ShareResults", fun: Callable[[pd.Series], Any]
) -> NonlinearFunction:
    """Estimate a smooth function of the parameters, with errors by the delta method.

    Parameters
    ----------
    fun : callable
        Takes the parameters, by name or by position. It returns a number, an array, or
        values with names.

    Returns
    -------
    NonlinearFunction
        See its ``summary`` and ``summary_frame``.

    Examples
    --------
    >>> from compreg import BetaModel, datasets
    >>> fit = BetaModel.from_formula("sand ~ depth", datasets.arctic_lake()).fit()
    >>> half_sand = fit.get_nlfun(lambda b: -b["Intercept"] / b["depth"])
    >>> half_sand.summary_frame()[["estimate", "se"]].round(1).to_numpy()
    array([[13.7,  4.2]])
    """
    fit = self._fit

    def at(theta: Array) -> pd.Series:
        params = by_param(fit, fit.layout.to_params(theta), by_position=True)
        return named_values(fun(params))

    named = at(fit.theta)
    gradients, law = delta_method(fit, lambda theta: at(theta).to_numpy())
    estimates = named.to_numpy(), gradients @ fit.root, gradients
    return NonlinearFunction(self, list(named.index), *estimates, law=law)
