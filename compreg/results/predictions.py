"""Fitted values, predictions and simulation."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_probability
from compreg._families.base import Family
from compreg._families.terms import Predictors
from compreg._fit.record import Fit
from compreg._numerics import Array, Seed
from compreg._numerics.logratios import sum_of_others
from compreg.results.distribution import Distribution
from compreg.results.intervals import Prediction
from compreg.results.rows import Rows, checked_which

if TYPE_CHECKING:
    from compreg.results.results import ShareResults

_ALIASES = {
    "linpred": "linear",
    "variance": "var",
    "linear_precision": "linear-precision",
}
_QUANTITIES: dict[str, Callable[[Family, Predictors], Array]] = {
    "mean": lambda family, eta: family.mean(eta),
    "precision": lambda family, eta: family.precision(eta)[None],
    "var": lambda family, eta: family.variance(eta),
    "linear": lambda family, eta: eta[0],
    "linear-precision": lambda family, eta: eta[1],
    "zero": lambda family, eta: family.zero_one_chances(eta)[0],
    "one": lambda family, eta: family.zero_one_chances(eta)[1],
}


def _columns_for(fit: Fit, which: str) -> list[Any] | None:
    """The labels of a prediction's columns, or None if they are the parts."""
    if "precision" in which:
        return ["precision"]
    if which == "linear" and not fit.family.one_share:
        return [predictor.label for predictor in fit.layout.of_equation(0)]
    return None


def _need_precision_equation(fit: Fit) -> None:
    if not fit.family.has_precision_equation:
        raise fit.family.lacks("linear predictor for the precision")


def predict(
    self: "ShareResults",
    new: Any = None,
    which: str | None = None,
    *,
    q: Any = None,
    **rows: Any,
) -> pd.Series | pd.DataFrame:
    """Predict for the fitted rows, or for new ones.

    Parameters
    ----------
    new : DataFrame, mapping or array_like, optional
        Values of the formula's variables; for a model from arrays, the mean's
        design. A row with a missing value gives NaN.
    which : str, optional
        "mean" (the default), "precision", "var", "linear", "linear-precision",
        "quantile", or the chance of an exact "zero" or "one". A log-ratio model
        adds "center", its default.
    q : float or sequence of float, optional
        The probability, for "quantile". Each part has its own quantile.
    **rows
        ``exog_precision`` and ``exog_inflation``, for designs given as arrays;
        ``offset`` and ``groups``, unless `new` has their columns; ``exog`` for
        `new`; and ``transform=False`` if `new` is already a design matrix. With random
        effects, ``random="given"`` uses those of the fitted groups and averages over
        the rest; ``"averaged"`` averages over all, and ``"zero"`` sets them to 0. For
        counts, variances, quantiles and the chance of a zero need ``totals``, unless
        `new` has the columns that made the fitted ones.

    Returns
    -------
    Series or DataFrame
        With the rows' index; for parts, a column for each.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.predict({"depth": [20, 80]}).round(3)
        sand   silt   clay
    0  0.442  0.418  0.140
    1  0.049  0.493  0.457
    """
    fit = self._fit
    which = _ALIASES.get(which or "", which)
    which = checked_which(fit, which, "quantile", *_QUANTITIES)
    if (which == "quantile") == (q is None):
        raise ValueError(
            "q= goes with which='quantile', and that needs it, as in q=0.9."
        )
    if which == "linear-precision":
        _need_precision_equation(fit)
    found = Rows.read(fit, which, new, **rows)
    if which != "quantile":
        # Rows that are read for the centre have a family whose mean is that centre.
        values = found.evaluate(_QUANTITIES.get(which, _QUANTITIES["mean"]))
        return found.labelled(values, _columns_for(fit, which))
    check_probability("q", q)
    law = Distribution(found)
    return pd.concat({p: law.ppf(p) for p in q}, axis=1) if np.ndim(q) else law.ppf(q)


def fittedvalues(self: "ShareResults") -> pd.Series | pd.DataFrame:
    """The fitted mean shares; for a log-ratio model, the centre."""
    return self.predict()


def fitted_precision(self: "ShareResults") -> pd.Series:
    """Each row's precision φ."""
    return self.predict(which="precision")


def get_prediction(
    self: "ShareResults", new: Any = None, which: str | None = None, **rows: Any
) -> Prediction:
    """Predict the mean with its standard error, and with intervals.

    Parameters
    ----------
    new, **rows
        As for `predict`.
    which : {"mean", "center", "linear", "precision", "zero", "one"}, optional
        "center" is for a log-ratio model, and is its default. The last four have no
        interval for a new observation.

    Returns
    -------
    Prediction
        See its ``summary_frame``.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.get_prediction({"depth": 50}).summary_frame().round(2).iloc[:, :4]
              mean  mean_se  mean_ci_lower  mean_ci_upper
    row part
    0   sand  0.17     0.02           0.14           0.22
        silt  0.53     0.02           0.48           0.58
        clay  0.30     0.02           0.26           0.34
    """
    fit = self._fit
    which = checked_which(fit, which, "linear", "precision", "zero", "one")
    if which == "precision":
        _need_precision_equation(fit)
    found = Rows.read(fit, which, new, **rows)
    for_observation: Rows | ValueError | None = None
    if which in ("mean", "center"):
        # A new observation needs every section. If the rows lack one, the error waits
        # until that interval is asked for.
        try:
            for_observation = Rows.read(fit, None, new, **rows)
        except ValueError as error:
            for_observation = error
    return Prediction(found, _columns_for(fit, which), for_observation)


def get_distribution(self: "ShareResults", new: Any = None, **rows: Any) -> Any:
    """The fitted law of the response in each row.

    Parameters
    ----------
    new, **rows
        As for `predict`.

    Returns
    -------
    scipy.stats.beta or Distribution
        SciPy's frozen distribution for a Beta model, and for the hits of a
        beta-binomial one, which with no overdispersion is binomial. Any other is of the
        shares.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.get_distribution({"depth": 50}).alpha.round(1)
       sand  silt  clay
    0   2.4   7.3   4.1
    """
    fit = self._fit
    if not fit.family.has_likelihood:
        raise fit.family.lacks("distribution")
    found = Rows.read(fit, None, new, **rows)
    # SciPy's law is of counts and ours of shares, so a mixed count model keeps to ours.
    is_mixture = any(fitted.squares for _, fitted in found.pieces)
    is_mixture |= fit.family.takes_counts and bool(fit.regression.random)
    if fit.family.one_share and not is_mixture:
        return fit.family.to_scipy(found.evaluate) or Distribution(found)
    return Distribution(found)


def get_distribution_params(
    self: "ShareResults", new: Any = None, **rows: Any
) -> tuple[Any, Any]:
    """The two shapes of each share's Beta law, leaving exact values aside."""
    found = Rows.read(self._fit, None, new, **rows)
    alpha = found.evaluate(lambda family, eta: family.alpha(eta))
    return found.labelled(alpha), found.labelled(sum_of_others(alpha).copy())


def simulate(
    self: "ShareResults",
    new: Any = None,
    rng: Seed = None,
    *,
    new_groups: bool = False,
    **rows: Any,
) -> pd.Series | pd.DataFrame:
    """Draw a response for each row from the fitted model.

    Parameters
    ----------
    new, **rows
        As for `predict`.
    rng : int or Generator, optional
        The source of randomness.
    new_groups : bool
        With random effects, a fitted group keeps its own unless this is set. Any other
        group gets one draw for all its rows, and a row with no group gets its own.

    Returns
    -------
    Series or DataFrame
        Shares, or for a count model counts, with the rows' index.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.simulate(rng=0).shape
    (39, 3)
    """
    found = Rows.read(self._fit, None, new, **rows)
    random = "averaged" if new_groups else found.random
    return found.labelled(found.draw(np.random.default_rng(rng), random))
