"""Predictions with standard errors and intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_probability
from compreg._inference.fitted import Fitted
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
    """Predictions with standard errors by the delta method.

    Attributes
    ----------
    predicted, se : Series or DataFrame
        The predictions and their errors; also as ``predicted_mean`` and ``se_mean``.
    """

    def __init__(
        self, rows: Rows, values: Array, se: Array, columns: list[Any]
    ) -> None:
        self._rows, self._values, self._se, self._columns = rows, values, se, columns
        self._single = rows.spec.one_share or columns == ["precision"]
        self.predicted = self.predicted_mean = rows.labelled(
            values[: len(columns)], columns, self._single
        )
        self.se = self.se_mean = rows.labelled(
            se[: len(columns)], columns, self._single
        )

    def _limits(self, alpha: float) -> Array:
        raise NotImplementedError

    def _observation_limits(self, alpha: float) -> list[Array]:
        return [np.full((1, 1), np.nan)] * 2

    def conf_int(self, alpha: float = 0.05, obs: bool = False) -> Array:
        """The limits for the mean, or with `obs` for a new observation, as two columns.

        The rows are those of `summary_frame`.
        """
        check_probability("alpha", alpha)
        limits = self._observation_limits(alpha) if obs else self._limits(alpha)
        return self._long(list(limits)).T

    def _long(self, columns: list[Array]) -> Array:
        count = len(self._columns)
        out = np.empty((len(columns), len(self._rows.index), count))
        for target, values in zip(out, columns, strict=True):
            target[:] = values[:count].T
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
        columns = [self._values, self._se, *self._limits(alpha)]
        if obs:
            names += ["obs_ci_lower", "obs_ci_upper"]
            columns += self._observation_limits(alpha)
        index = self._rows.index
        index = index if self._single else with_parts(index, self._columns)
        return pd.DataFrame(self._long(columns).T, index, names, copy=False)


class MeanPrediction(Prediction):
    """The mean shares. `critical` and `observed` each take a level."""

    def __init__(
        self,
        rows: Rows,
        critical: Callable[[float], float],
        observed: Callable[[float], list[Array]],
    ) -> None:
        mean, se = np.split(rows.values(Fitted.mean_and_se, 2 * rows.spec.n_parts), 2)
        super().__init__(rows, mean, se, rows.spec.parts)
        self._critical, self._observed = critical, observed

    def _limits(self, alpha: float) -> Array:
        return mean_limits(
            self._values, self._se, self._critical(alpha), len(self._columns)
        )

    def _observation_limits(self, alpha: float) -> list[Array]:
        return self._observed(alpha)


class PredictorPrediction(Prediction):
    """The mean's linear predictors; or, from `equation` 1, the precision."""

    def __init__(
        self,
        rows: Rows,
        critical: Callable[[float], float],
        equation: int,
        columns: list[Any],
    ) -> None:
        both = rows.values(lambda fit: fit.predictor_and_se(equation), 2 * len(columns))
        self._eta, self._eta_se = values, se = np.split(both, 2)
        self._critical, self._link = critical, None
        if equation == 1 and rows.pieces:
            self._link = link = rows.pieces[0][1].family.link_precision
            values = np.exp(link.log(self._eta))
            se = values * link.slopes(self._eta)[0] * se
        super().__init__(rows, values, se, columns)

    def _limits(self, alpha: float) -> Array:
        limits = self._eta + self._critical(alpha) * np.array(
            [-self._eta_se, self._eta_se]
        )
        if self._link is None:
            return limits
        return (
            np.maximum(limits, 0) ** self._link.power
            if self._link.power
            else np.exp(limits)
        )
