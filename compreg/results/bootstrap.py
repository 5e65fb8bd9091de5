"""The outcome of a bootstrap."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from compreg._checks.messages import check_probability
from compreg._numerics import Array
from compreg._report import Grid, Summary, number
from compreg.results.tables import limit_names


class Bootstrap:
    """Estimates from resampled data. It unpacks as statsmodels' (mean, std, draws).

    Attributes
    ----------
    params : Series
        The original estimates.
    draws : DataFrame
        A row for each refit that succeeded.
    bse, bias : Series
        The draws' standard deviation, and their mean less `params`.
    nrep, n_failed : int
        How many refits were tried, and how many failed.
    """

    def __init__(
        self, params: pd.Series, draws: pd.DataFrame, nrep: int, scheme: str
    ) -> None:
        self.params, self.draws, self._scheme = params, draws, scheme
        self.nrep, self.n_failed = nrep, nrep - len(draws)
        self.bse, self.bias = draws.std(), draws.mean() - params

    def cov_params(self) -> pd.DataFrame:
        """The draws' covariance, which `t_test` and `wald_test` take as ``cov_p``."""
        return self.draws.cov()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals of level 1 - `alpha`, in the columns 0 and 1."""
        check_probability("alpha", alpha)
        limits = np.quantile(self.draws, [alpha / 2, 1 - alpha / 2], axis=0)
        return pd.DataFrame(limits.T, self.draws.columns)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``coef``, ``bias``, ``se``, ``ci_lower`` and ``ci_upper``, by parameter."""
        table = pd.concat(
            [self.params, self.bias, self.bse, self.conf_int(alpha)], axis=1
        )
        return table.set_axis(["coef", "bias", "se", "ci_lower", "ci_upper"], axis=1)

    def summary(self, alpha: float = 0.05) -> Summary:
        """`summary_frame` as a printed table."""
        rows = [
            [name, *map(number, row)]
            for name, *row in self.summary_frame(alpha).itertuples()
        ]
        grid = Grid(
            [["", "coef", "bias", "std err", *limit_names(alpha)], *rows],
            "Bootstrap Results",
        )
        note = (
            f"{self.nrep} data sets {self._scheme}; {self.n_failed} refits failed. "
            "Intervals are percentiles."
        )
        return Summary([grid], [note])

    def __iter__(self) -> Iterator[Array]:
        return (np.asarray(v) for v in (self.draws.mean(), self.bse, self.draws))

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
