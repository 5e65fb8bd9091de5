"""Predictions with standard errors and intervals."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from compreg._checks.messages import check_probability
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.logratios import sum_of_others
from compreg.results.labels import with_parts
from compreg.results.rows import Rows


def mean_limits(mean: Array, se: Array, reach: float, count: int) -> Array:
    """Limits for the first `count` shares, `reach` errors out on the logit scale."""

    def block(rows: slice) -> Array:
        own, rest = mean[:count, rows], sum_of_others(mean[:, rows])[:count]
        with np.errstate(all="ignore"):
            factor = np.exp(reach * se[:count, rows] / (own * rest))
            limits = own / (own + rest * np.array([factor, 1 / factor]))
        return np.where(own * rest > 0, limits, own)

    return fill_rows(block, mean.shape[1], len(mean), axis=-1)


class Prediction:
    """Predicted mean shares, with standard errors by the delta method.

    Attributes
    ----------
    predicted, se : Series or DataFrame
        The means and their errors; also as ``predicted_mean`` and ``se_mean``.
    """

    def __init__(
        self,
        rows: Rows,
        critical: Callable[[float], float],
        observation_limits: Callable[[float], list[Array]],
    ) -> None:
        self._rows, self._critical, self._observation_limits = (
            rows,
            critical,
            observation_limits,
        )
        both = rows.values(lambda fit: fit.mean_and_se(), 2 * rows.spec.n_parts)
        self._mean, self._se = np.split(both, 2)
        self._count = count = len(rows.spec.parts)
        self.predicted = self.predicted_mean = rows.labelled(self._mean[:count])
        self.se = self.se_mean = rows.labelled(self._se[:count])

    def _mean_limits(self, alpha: float) -> Array:
        return mean_limits(self._mean, self._se, self._critical(alpha), self._count)

    def conf_int(self, alpha: float = 0.05, obs: bool = False) -> Array:
        """The limits for the mean, or with `obs` for a new observation, as two columns.

        The rows are those of `summary_frame`.
        """
        check_probability("alpha", alpha)
        limits = self._observation_limits(alpha) if obs else self._mean_limits(alpha)
        return self._long(list(limits)).T

    def _long(self, columns: list[Array]) -> Array:
        out = np.empty((len(columns), len(self._rows.index), self._count))
        for target, values in zip(out, columns, strict=True):
            target[:] = values[: self._count].T
        return out.reshape(len(columns), -1)

    def summary_frame(self, alpha: float = 0.05, obs: bool = True) -> pd.DataFrame:
        """The predictions as a table.

        Parameters
        ----------
        alpha : float
            The intervals have level 1 - `alpha`.
        obs : bool
            Whether to include the limits for a new observation, which cost the most.

        Returns
        -------
        DataFrame
            ``mean`` and ``mean_se``; ``mean_ci_lower`` and ``mean_ci_upper``, formed on
            the logit scale so that they stay inside (0, 1); and ``obs_ci_lower`` and
            ``obs_ci_upper``, the fitted law's quantiles (NaN for a fractional model).
            For parts, the index is (row, part).
        """
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        columns = [self._mean, self._se, *self._mean_limits(alpha)]
        if obs:
            names += ["obs_ci_lower", "obs_ci_upper"]
            columns += self._observation_limits(alpha)
        index, spec = self._rows.index, self._rows.spec
        index = index if spec.one_share else with_parts(index, spec.parts)
        return pd.DataFrame(self._long(columns).T, index, names, copy=False)
