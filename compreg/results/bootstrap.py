"""The bootstrap."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_count, check_probability, warn
from compreg._inference.resampling import (
    coefficients,
    replicate,
    resampler_of,
    simulator,
)
from compreg._numerics import Array, Seed
from compreg._report import Grid, Summary, number
from compreg.results.tables import limit_names

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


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


def bootstrap(
    self: "ShareResults",
    nrep: int = 1000,
    groups: Any = None,
    n_jobs: int = 1,
    rng: Seed = None,
    *,
    parametric: bool = False,
    progress: bool = True,
) -> Bootstrap:
    """Refit the model to resampled data.

    Parameters
    ----------
    nrep : int
        The number of refits.
    groups : str or array_like, optional
        Clusters to resample whole. By default, the fit's own clusters or a mixed
        model's outermost groups, and otherwise single rows.
    n_jobs : int
        Workers on joblib's active backend. The result does not depend on them.
    rng : int or Generator, optional
        The source of randomness.
    parametric : bool
        Whether to draw responses from the fitted law instead. Crossed groups leave no
        independent units to resample, so for them that is the default.
    progress : bool
        Whether to show a progress bar on slow work.

    Returns
    -------
    Bootstrap
        Refits that fail are counted, reported and left out.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.bootstrap(50, rng=0).draws.shape
    (50, 5)
    """
    check_count("nrep", nrep, least=2)
    fit = self._fit
    if parametric and groups is not None:
        raise ValueError(
            "A parametric bootstrap draws rows apart, so it takes no groups. Pass one "
            "or the other."
        )
    if fit.regression.random and groups is None and not fit.errors.clusters:
        parametric = parametric or not fit.regression.outer_grouping
    if parametric:
        resampler, scheme = simulator(fit), "drawn from the fitted model"
    else:
        resampler, unit = resampler_of(fit, groups)
        scheme = f"resampled by {unit}"
    generator = np.random.default_rng(rng)
    found = replicate(resampler, coefficients, nrep, generator, n_jobs, progress)
    draws = [fit.layout.to_params(theta) for theta in found if theta is not None]
    if len(draws) < nrep:
        can_draw = fit.family.has_likelihood and not parametric
        message = (
            f"{nrep - len(draws)} of {nrep} refits failed and are left out, as happens "
            "when a resample lacks a rare level or is fitted exactly. "
        ) + (
            "parametric=True keeps every level."
            if can_draw
            else "Merge rare levels, or use fewer terms."
        )
        if len(draws) < 2:
            raise ValueError(message)
        warn(message)
    return Bootstrap(
        self.params, pd.DataFrame(draws, columns=fit.layout.names), nrep, scheme
    )
