"""The fitted law of the response, for the models that SciPy has no class for."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from compreg._checks.messages import check_count, check_probability
from compreg._checks.numbers import as_pandas
from compreg._families.base import Family, Predictors
from compreg._families.dirichlet import Dirichlet
from compreg._inference.fitted import Fitted
from compreg._numerics import Array, Seed
from compreg.results.rows import Rows


class Distribution:
    """A law for each row, with the methods of SciPy's frozen distributions.

    `cdf`, `ppf` and `interval` are for each part on its own. For a Dirichlet model,
    ``law[i]`` is SciPy's distribution for the row at position i.
    """

    def __init__(self, rows: Rows, rows_for_mean: Rows) -> None:
        self._rows, self._rows_for_mean, self._count = (
            rows,
            rows_for_mean,
            len(rows.spec.parts),
        )

    def _each(self, rows: Rows, function: Callable[[Any, Predictors], Array]) -> Any:
        values = rows.values(
            lambda fit: fit.each(lambda eta: function(fit.family, eta))
        )
        return rows.labelled(values[: self._count])

    def _given(
        self, y: Any, function: Callable[[Family, Predictors, Array], Array]
    ) -> Array:
        """Apply a function to the predictors, and to shares as parts × rows."""
        y, rows = as_pandas(y), self._rows
        if isinstance(y, pd.DataFrame) and set(rows.spec.parts) <= set(y.columns):
            y = y[rows.spec.parts]
        y = np.asarray(y, dtype=float)
        y = np.broadcast_to(
            y.reshape(-1, 1) if self._count == 1 else y, (len(rows.index), self._count)
        ).T

        def piece(fit: Fitted, own: Array) -> Array:
            return fit.rows(lambda eta, at: function(fit.family, eta, own[:, at]))

        return rows.gather(
            [piece(fit, y[:, rows.positions(at)]) for at, fit in rows.pieces]
        )

    @property
    def alpha(self) -> Any:
        """The Dirichlet parameters; with absent parts, those of the parts present."""
        return self._each(self._rows, lambda family, eta: family.alpha(eta))

    def mean(self) -> Any:
        """The expected shares."""
        return self._each(self._rows_for_mean, lambda family, eta: family.mean(eta))

    def var(self) -> Any:
        """The variance of each share."""
        return self._each(self._rows, lambda family, eta: family.variance(eta))

    def std(self) -> Any:
        """The standard deviation of each share."""
        return np.sqrt(self.var())

    def ppf(self, q: float) -> Any:
        """The `q`-quantile of each share."""
        check_probability("q", q)
        return self._rows.labelled(
            self._rows.values(lambda fit: fit.quantile(q, self._count))
        )

    def median(self) -> Any:
        """The median of each share."""
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[Any, Any]:
        """The central interval of each share that has this probability."""
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def cdf(self, y: Any) -> Any:
        """The chance that each share is at most its value in `y`."""

        def chances(family: Family, eta: Predictors, y: Array) -> Array:
            return np.array(
                [family.marginal(eta, j).cdf(row) for j, row in enumerate(y)]
            )

        return self._rows.labelled(self._given(y, chances))

    def logpdf(self, y: Any) -> pd.Series:
        """The log-density of each row's shares, with the chance of exact values."""

        def density(family: Family, eta: Predictors, y: Array) -> Array:
            shares = np.concatenate([y, 1 - y]) if len(y) == 1 else y / y.sum(axis=0)
            possible = (shares >= 0 if family.has_point_masses else shares > 0).all(
                axis=0
            )
            data = family.encode(np.where(possible, shares, 1 / len(shares)))
            return np.where(
                possible | np.isnan(y).any(axis=0),
                family.log_density(data, eta) + 0 * y[0],
                -np.inf,
            )[None]

        return self._rows.labelled(self._given(y, density), ["logpdf"], as_series=True)

    def pdf(self, y: Any) -> pd.Series:
        """The exponential of `logpdf`."""
        return np.exp(self.logpdf(y)).rename("pdf")

    def rvs(
        self, size: int | None = None, rng: Seed = None, random_state: Seed = None
    ) -> Array:
        """Draw shares for every row, as an array; with `size`, so many times over."""
        generator = np.random.default_rng(random_state if rng is None else rng)
        check_count("size", times := 1 if size is None else size)
        draws = np.array(
            [self._rows.values(lambda fit: fit.draw(generator)).T for _ in range(times)]
        )
        draws = draws[..., 0] if self._count == 1 else draws
        return draws[0] if size is None else draws

    def __len__(self) -> int:
        return len(self._rows.index)

    def __getitem__(self, position: int) -> Any:
        families = [fit.family for _, fit in self._rows.pieces]
        if not all(
            isinstance(f, Dirichlet) and not f.has_point_masses for f in families
        ):
            raise TypeError("Only a Dirichlet model's rows have a SciPy distribution.")
        return stats.dirichlet(self.alpha.iloc[position].to_numpy())
