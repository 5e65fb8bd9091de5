"""Predictions with standard errors and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_probability
from compreg._inference.intervals import chance_limits, limits, mean_limits
from compreg._inference.observations import observation_limits
from compreg._inference.quantities import (
    Quantity,
    chance_of,
    mean_shares,
    predictors_of,
)
from compreg._numerics import Array
from compreg._numerics.progress import progress
from compreg.results.labels import with_parts
from compreg.results.rows import Rows


class Prediction:
    """Predictions with standard errors by the delta method.

    Attributes
    ----------
    predicted, se : Series or DataFrame
        The predictions and their errors; also as ``predicted_mean`` and ``se_mean``.
    """

    def __init__(
        self,
        rows: Rows,
        columns: list[Any] | None,
        for_observation: Rows | ValueError | None,
    ) -> None:
        self._rows, self._for_observation = rows, for_observation
        self._columns = columns or rows.fit.family.parts
        self._is_precision = rows.which == "precision"
        if rows.which in ("mean", "center"):
            self._quantity: Quantity = mean_shares
        elif rows.which in ("zero", "one"):
            self._quantity = chance_of(rows.which == "one")
        else:
            self._quantity = predictors_of(1 if self._is_precision else 0)
        # For each piece of the rows, its values and their errors.
        self._pieces = [np.split(f.with_se(self._quantity), 2) for _, f in rows.pieces]
        values, se = (rows.gather([pair[i] for pair in self._pieces]) for i in (0, 1))
        if self._is_precision:
            link = rows.fit.family.link_precision
            values, slopes = link.inverse(values), link.slopes(values)[0]
            se = values * slopes * se
        self._values, self._se = values, se
        self.predicted = self.predicted_mean = rows.labelled(values.copy(), columns)
        self.se = self.se_mean = rows.labelled(se.copy(), columns)

    def _limits(self, alpha: float) -> Array:
        """The confidence limits, as 2 × columns × rows."""
        rows, found = self._rows, []
        for (_, fitted), (values, se) in zip(rows.pieces, self._pieces, strict=True):
            if rows.which in ("mean", "center"):
                found.append(mean_limits(fitted, values, se, alpha))
            elif rows.which in ("zero", "one"):
                found.append(chance_limits(fitted, self._quantity, values, se, alpha))
            else:
                found.append(limits(fitted, self._quantity, values, se, alpha))
        ends = rows.gather(found, 2, len(self._columns))
        if self._is_precision:
            return rows.fit.family.link_precision.inverse(ends)
        return ends

    @progress("Intervals")
    def _observation_limits(self, alpha: float) -> Array:
        """The limits for a new observation, as 2 × columns × rows."""
        rows, shape = self._for_observation, (2, len(self._columns))
        if isinstance(rows, ValueError):
            raise ValueError(f"{rows} For the mean alone, pass obs=False.")
        if rows is None:
            return np.full((2, 1, 1), np.nan)
        return rows.values(lambda fitted: observation_limits(fitted, alpha), *shape)

    def conf_int(self, alpha: float = 0.05, obs: bool = False) -> Array:
        """The limits for the mean, or with `obs` for a new observation, as two columns.

        The rows are those of `summary_frame`.
        """
        check_probability("alpha", alpha)
        ends = self._observation_limits(alpha) if obs else self._limits(alpha)
        return self._long(list(ends)).T

    def _long(self, columns: list[Array]) -> Array:
        """Flatten each array of parts × rows in the order of (row, part)."""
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
            ``obs_ci_upper``, for a new observation (NaN for a fractional model, and for
            counts without totals).
            For parts, the index is (row, part).
        """
        check_probability("alpha", alpha)
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        columns = [self._values, self._se, *self._limits(alpha)]
        if obs:
            names += ["obs_ci_lower", "obs_ci_upper"]
            columns += list(self._observation_limits(alpha))
        index = self._rows.index
        if isinstance(self.se, pd.DataFrame):
            index = with_parts(index, self._columns)
        return pd.DataFrame(self._long(columns).T, index, names, copy=False)
