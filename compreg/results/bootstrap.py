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
from compreg._report import Summary, in_one_notation
from compreg.results.functions import named_values
from compreg.results.reported import Reported
from compreg.results.tables import in_blocks, limit_names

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
        columns = [self.params, self.bias, self.bse, self.conf_int(alpha)]
        names = ["coef", "bias", "se", "ci_lower", "ci_upper"]
        return pd.concat(columns, axis=1).set_axis(names, axis=1)

    def summary(self, alpha: float = 0.05) -> Summary:
        """`summary_frame` as a printed table."""
        table, blocks = self.summary_frame(alpha).to_numpy(), [("", self.params.index)]
        headings = ["coef", "bias", "std err", *limit_names(alpha)]
        texts = [headings, *in_one_notation(table, self.bse.to_numpy())]
        note = (
            f"{self.nrep} data sets {self._scheme}; {self.n_failed} refits failed. "
            "Intervals are percentiles."
        )
        return Summary(in_blocks(texts, blocks, "Bootstrap Results"), [note])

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
    estimates = named_values(statistic(self)) if statistic else self.params
    of_refit = (
        _Statistic(self, statistic, estimates.index) if statistic else coefficients
    )
    refits = replicate(resampler, of_refit, nrep, generator, n_jobs, progress)
    draws = [values for values in refits if values is not None]
    if not statistic:
        draws = list(map(fit.layout.to_params, draws))
    if len(draws) < nrep:
        can_draw = fit.family.has_likelihood and not parametric
        way_out = "Merge rare levels, or use fewer terms."
        message = (
            f"{nrep - len(draws)} of {nrep} refits failed and are left out, as "
            "happens when a resample lacks a rare level or is fitted exactly. "
            f"{'parametric=True keeps every level.' if can_draw else way_out}"
        )
        if "cluster" in scheme:
            message += " For an effect of each resampled cluster, use absorb=."
        if len(draws) < 2:
            raise ValueError(message)
        warn(message)
    frame = pd.DataFrame(draws, columns=estimates.index)
    return Bootstrap(self, estimates, frame, nrep, scheme)


@dataclass(frozen=True)
class _Statistic:
    """Makes results of each refit, and applies a user's statistic to them."""

    results: "ShareResults"
    statistic: Callable[["ShareResults"], Any]
    names: pd.Index

    def __call__(self, likelihood: Likelihood, estimate: Estimate, _: Any) -> Array:
        model = self.results.model
        fit = refitted(self.results._fit, likelihood, estimate)
        refit = model.results_class(model._of(fit.regression), fit)
        return named_values(self.statistic(refit)).reindex(self.names).to_numpy()
