"""The bootstrap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    NotAvailableError,
    check_count,
    check_probability,
    warn,
)
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._inference.resampling import (
    coefficients,
    refitted,
    replicate,
    resampler_of,
    simulator,
)
from compreg._numerics import Array, Seed
from compreg._report import Grid, Summary, in_one_notation
from compreg.results.functions import labelled
from compreg.results.reported import Reported
from compreg.results.tables import limit_names

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


class Bootstrap(Reported):
    """Estimates from resampled data. It unpacks as statsmodels' (mean, std, draws).

    Attributes
    ----------
    params : Series
        The original estimates.
    draws : DataFrame
        A row for each refit that succeeded.
    bse, bias : Series
        The draws' standard deviation, and their mean less `params`.
    pvalues : Series
        The least level at which the percentile interval leaves out 0.
    nrep, n_failed : int
        How many refits were tried, and how many failed.
    """

    def __init__(
        self,
        results: "ShareResults",
        params: pd.Series,
        draws: pd.DataFrame,
        nrep: int,
        scheme: str,
    ) -> None:
        super().__init__(results, params, draws.std())
        self.draws, self._scheme = draws, scheme
        self.nrep, self.n_failed = nrep, nrep - len(draws)
        self.bias, self.tvalues = draws.mean() - params, params / self.bse
        beyond = np.minimum((draws <= 0).sum(), (draws >= 0).sum())
        self.pvalues = np.minimum(2 * (beyond + 1) / (len(draws) + 1), 1)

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
        texts = in_one_notation(
            self.summary_frame(alpha).to_numpy(), self.bse.to_numpy()
        )
        rows = [
            [name, *row] for name, row in zip(self.params.index, texts, strict=True)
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


def bootstrap(
    self: "ShareResults",
    nrep: int = 1000,
    groups: Any = None,
    n_jobs: int = 1,
    rng: Seed = None,
    *,
    statistic: Callable[["ShareResults"], Any] | None = None,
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
    statistic : callable, optional
        A function of the results, to report in place of the parameters: a number, an
        array, or values with names. It gets each refit, on that resample's own rows.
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
    if parametric and not fit.family.has_likelihood:
        raise NotAvailableError(
            "A fractional model describes only the mean, so it has no distribution to "
            "draw from. Leave parametric out, to resample the rows."
        )
    if parametric:
        resampler, scheme = simulator(fit), "drawn from the fitted model"
    else:
        resampler, unit = resampler_of(fit, groups)
        scheme = f"resampled by {unit}"
    generator = np.random.default_rng(rng)
    estimates = self.params if statistic is None else labelled(statistic(self))
    of_refit = (
        coefficients
        if statistic is None
        else _OfRefit(self, statistic, estimates.index)
    )
    found = [
        v
        for v in replicate(resampler, of_refit, nrep, generator, n_jobs, progress)
        if v is not None
    ]
    draws = found if statistic else list(map(fit.layout.to_params, found))
    if len(draws) < nrep:
        can_draw = fit.family.has_likelihood and not parametric
        message = (
            (
                f"{nrep - len(draws)} of {nrep} refits failed and are left out, as "
                "happens when a resample lacks a rare level or is fitted exactly. "
            )
            + (
                "parametric=True keeps every level."
                if can_draw
                else "Merge rare levels, or use fewer terms."
            )
            + " For an effect of each resampled cluster, use absorb=."
            * ("cluster" in scheme)
        )
        if len(draws) < 2:
            raise ValueError(message)
        warn(message)
    return Bootstrap(
        self, estimates, pd.DataFrame(draws, columns=estimates.index), nrep, scheme
    )


@dataclass(frozen=True)
class _OfRefit:
    """A user's statistic, of results that are made for each refit."""

    results: "ShareResults"
    statistic: Callable[["ShareResults"], Any]
    names: pd.Index

    def __call__(self, likelihood: Likelihood, estimate: Estimate, _: Any) -> Array:
        model = self.results.model
        fit = refitted(self.results._fit, likelihood, estimate)
        refit = model.results_class(model._of(fit.regression), fit)
        return labelled(self.statistic(refit)).reindex(self.names).to_numpy()
