"""The fitted law of the response, for the models that SciPy has no class for."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from compreg._checks.messages import check_count, check_probability
from compreg._checks.numbers import as_pandas, in_order
from compreg._families.base import Family
from compreg._families.terms import Predictors
from compreg._inference.predictors import Fitted
from compreg._numerics import Array, Seed
from compreg._numerics.logratios import close
from compreg.results.rows import Rows


class Distribution:
    """A law for each row, with the methods of SciPy's frozen distributions.

    `cdf`, `ppf` and `interval` are for each part on its own. For a Dirichlet model,
    ``law[i]`` is SciPy's distribution for the row at position i.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows, self._parts = rows, rows.fit.family.parts

    def _at_shares(
        self, y: Any, function: Callable[[Family, Predictors, Array], Array]
    ) -> Array:
        """Apply a function to the family, the predictors and `y` as parts × rows."""
        y, rows, count = as_pandas(y), self._rows, len(self._parts)
        if isinstance(y, pd.DataFrame) and set(self._parts) <= set(y.columns):
            y = y[self._parts]
        if count > 1:
            y = in_order(y, self._parts, "y", "the parts")
        if np.ndim(y) == min(count, 2) and len(y) == len(rows.index) > 1:
            y = in_order(y, rows.index, "y", "the rows", axis=0)
        y = np.asarray(y, dtype=float)
        y = np.broadcast_to(y.reshape(-1, 1) if count == 1 else y, (len(self), count)).T

        def on_piece(fitted: Fitted, shares: Array) -> Array:
            return fitted.rows(
                lambda eta, at: function(fitted.family_on(at), eta, shares[:, at])
            )

        each = (on_piece(fit, y[:, rows.positions(at)]) for at, fit in rows.pieces)
        return rows.gather(list(each))

    @property
    def alpha(self) -> Any:
        """The Dirichlet parameters; with absent parts, those of the parts present."""
        rows = self._rows
        return rows.labelled(rows.evaluate(lambda family, eta: family.alpha(eta)))

    def mean(self) -> Any:
        """The expected shares."""
        rows = replace(self._rows, which="mean")
        return rows.labelled(rows.evaluate(lambda family, eta: family.mean(eta)))

    def var(self) -> Any:
        """The variance of each share."""
        rows = self._rows
        return rows.labelled(rows.evaluate(lambda family, eta: family.variance(eta)))

    def std(self) -> Any:
        """The standard deviation of each share."""
        return np.sqrt(self.var())

    def ppf(self, q: float) -> Any:
        """The `q`-quantile of each share."""
        check_probability("q", q)
        quantiles = self._rows.values(lambda fit: fit.quantile(q, len(self._parts)))
        return self._rows.labelled(quantiles)

    def median(self) -> Any:
        """The median of each share."""
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[Any, Any]:
        """The central interval of each share that has this probability."""
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def cdf(self, y: Any) -> Any:
        """The chance that each share is at most its value in `y`."""

        def chances(family: Family, eta: Predictors, y: Array) -> Array:
            each = [family.marginal(eta, j).cdf(row) for j, row in enumerate(y)]
            return np.array(each)

        return self._rows.labelled(self._at_shares(y, chances))

    def logpdf(self, y: Any) -> pd.Series:
        """The log-density of each row's shares, with the chance of exact values."""

        def density(family: Family, eta: Predictors, y: Array) -> Array:
            logs = family.logpdf(close(y), eta)
            return np.where(np.isnan(y).any(axis=0), np.nan, logs)[None]

        return self._rows.labelled(self._at_shares(y, density), ["logpdf"])

    def pdf(self, y: Any) -> pd.Series:
        """The exponential of `logpdf`."""
        return np.exp(self.logpdf(y)).rename("pdf")

    def rvs(
        self, size: int | None = None, rng: Seed = None, random_state: Seed = None
    ) -> Array:
        """Draw shares for every row, as an array; with `size`, so many times over."""
        generator = np.random.default_rng(random_state if rng is None else rng)
        check_count("size", times := 1 if size is None else size)
        rows = self._rows
        draws = np.empty((times, len(self), rows.fit.family.n_parts))
        for one in draws:
            shares = rows.draw(generator, rows.random)
            shares = close(shares) if rows.fit.family.takes_counts else shares
            one[:] = shares.T
        draws = draws[..., 0] if len(self._parts) == 1 else draws
        return draws[0] if size is None else draws

    def __len__(self) -> int:
        return len(self._rows.index)

    def __getitem__(self, position: int) -> Any:
        if not all(fitted.family.has_beta_margins for _, fitted in self._rows.pieces):
            raise TypeError("Only a Dirichlet model's rows have a SciPy distribution.")
        return stats.dirichlet(self.alpha.iloc[position].to_numpy())
