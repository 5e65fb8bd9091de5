"""Fitted values, residuals, predictions and simulation."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from compreg._checks.messages import check_option, check_probability, first_at
from compreg._data.new_rows import NewRows, read_new
from compreg._families.base import Family
from compreg._families.dirichlet import Dirichlet
from compreg._inference.fitted import Fitted
from compreg._numerics import Array, Seed
from compreg._numerics.logratios import sum_of_others
from compreg.results.distribution import Distribution
from compreg.results.estimates import Estimates
from compreg.results.intervals import MeanPrediction, Prediction, PredictorPrediction
from compreg.results.rows import Rows

_ALIASES = {
    "linpred": "linear",
    "variance": "var",
    "linear_precision": "linear-precision",
}


class Predictions(Estimates):
    """Whatever is computed row by row."""

    _default_which = "mean"

    def _fitted(
        self, rows: NewRows | None, which: str | None = None
    ) -> list[tuple[Any, Fitted]]:
        """The fit on its own or new rows, in pieces, each with its positions."""
        system = self._problem.system
        if rows is not None:
            system = self._problem.system_for(
                rows.matrices, len(rows.source.used), rows.offset
            )
        return [
            (slice(None), Fitted(self._family, system, self._estimate.theta, self._cov))
        ]

    def _rows(
        self,
        which: str | None,
        new: Any = None,
        *,
        exog: Any = None,
        exog_precision: Any = None,
        exog_inflation: Any = None,
        offset: Any = None,
        groups: Any = None,
        transform: bool = True,
    ) -> Rows:
        """Read the rows to predict, with just the sections that `which` needs."""
        problem, spec = self._problem, self._problem.spec
        if exog is not None and new is not None:
            raise TypeError("new and exog are two names for one argument; give one.")
        new, exogs = (
            new if exog is None else exog,
            {"precision": exog_precision, "inflation": exog_inflation},
        )
        for key, value in (exogs | {"groups": groups}).items():
            if value is not None and key not in spec.designs and key not in spec.extras:
                raise TypeError(f"{problem.model_name} has no {key} to predict with.")
        if new is None and exog_precision is None and exog_inflation is None:
            if offset is not None or groups is not None:
                raise ValueError(
                    "offset= and groups= go with new rows; pass those too."
                )
            return Rows(spec, problem.rows.index, self._fitted(None, which))
        slots = self._slots_for(which)
        sections = [
            problem.slots[e].section
            for e in slots
            if problem.slots[e].section != "constant"
        ]
        rows = read_new(spec, sections, new, exogs, offset, groups, transform)
        pieces = self._fitted(rows, which) if len(rows.source.used) else []
        found = Rows(spec, rows.source.index, pieces, rows)
        if not self._family.always_in_range and which not in (
            "linear",
            "linear-precision",
        ):
            self._check_range(found, slots)
        return found

    def _checked_which(self, which: str | None, *others: str) -> str:
        """The mean, this model's default, or one of the `others`."""
        which = which or self._default_which
        check_option("which", which, sorted({"mean", self._default_which, *others}))
        return which

    def _slots_for(self, which: str | None) -> tuple[int, ...]:
        family = self._family
        if which in ("mean", "center"):
            return family.mean_slots
        if (
            which in ("precision", "linear-precision")
            and family.precision_slot is not None
        ):
            return (family.precision_slot,)
        if which in ("zero", "one") and family.slots[-1].section == "inflation":
            return (len(family.slots) - 1,)
        return (0,) if which == "linear" else tuple(range(len(family.slots)))

    def _check_range(self, rows: Rows, slots: tuple[int, ...]) -> None:
        options = self._problem.options
        limits = [
            (0, "mean of 1 or more", options.get("link") == "log", 1),
            (
                1,
                "precision of 0 or less",
                options.get("link_precision", "log") != "log",
                -1,
            ),
        ]
        for slot, what, is_bounded, sign in limits:
            if is_bounded and slot in slots:
                bad = (
                    sign * rows.values(partial(Fitted.predictor, equation=slot))[0] >= 0
                )
                if bad.any():
                    raise ValueError(
                        f"Under this link, some new rows get a {what} "
                        f"({first_at(bad, rows.index)}). Stay within the fitted range, "
                        "or refit with the default link."
                    )

    def _calculators(self, q: Any) -> dict[str, Callable[[Fitted], Array]]:
        count = len(self._problem.spec.parts)

        def precision_predictor(family: Family, eta: Any) -> Array:
            if family.precision_slot != 1:
                raise family.lacks("linear predictor for the precision")
            return eta[1]

        def each(
            function: Callable[..., Array], width: int = 1
        ) -> Callable[[Fitted], Array]:
            return lambda fit: fit.each(lambda eta: function(fit.family, eta), width)

        return {
            "mean": each(lambda family, eta: family.mean(eta)[:count]),
            "precision": each(lambda family, eta: family.precision(eta)[None]),
            "var": each(lambda family, eta: family.variance(eta)[:count]),
            "linear": lambda fit: fit.predictor(0),
            "linear-precision": each(precision_predictor),
            "quantile": lambda fit: fit.quantile(q, count),
            "zero": each(lambda family, eta: family.boundary(eta)[0][:count]),
            "one": each(lambda family, eta: family.boundary(eta)[1][:count]),
        }

    def predict(
        self, new: Any = None, which: str | None = None, *, q: Any = None, **rows: Any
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
            `new`; and ``transform=False`` if `new` is already a design matrix.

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
        which = _ALIASES.get(which or "", which) or self._default_which
        check_option("which", which, self._calculators(q))
        if (which == "quantile") == (q is None):
            raise ValueError(
                "q= goes with which='quantile', and that needs it, as in q=0.9."
            )
        found = self._rows(which, new, **rows)
        if which == "quantile":
            check_probability("q", q)
        if np.ndim(q):
            each = {
                p: found.labelled(found.values(self._calculators(p)[which])) for p in q
            }
            return pd.concat(each, axis=1)
        columns = self._columns_for(which)
        values = found.values(self._calculators(q)[which], len(columns))
        return found.labelled(values, columns, as_series="precision" in which)

    def _columns_for(self, which: str) -> list[Any]:
        if "precision" in which:
            return ["precision"]
        if which == "linear" and not self._problem.spec.one_share:
            return [p.label for p in self._problem.predictors if p.equation == 0]
        return self._problem.spec.parts

    @cached_property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The fitted mean shares; for a log-ratio model, the centre."""
        return self.predict()

    @cached_property
    def fitted_precision(self) -> pd.Series:
        """Each row's precision φ."""
        return self.predict(which="precision")

    def get_prediction(
        self, new: Any = None, which: str | None = None, **rows: Any
    ) -> Prediction:
        """Predict the mean with its standard error, and with intervals.

        Parameters
        ----------
        new, **rows
            As for `predict`.
        which : {"mean", "center", "linear", "precision"}, optional
            "center" is for a log-ratio model, and is its default. The last two have no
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
        0   sand  0.17     0.02           0.14           0.21
            silt  0.53     0.02           0.49           0.58
            clay  0.30     0.02           0.26           0.34
        """
        which = self._checked_which(which, "linear", "precision")
        found = self._rows(which, new, **rows)
        if which == "precision" and self._family.precision_slot != 1:
            raise self._family.lacks("linear predictor for the precision")
        if which in ("linear", "precision"):
            return PredictorPrediction(
                found,
                self._critical,
                int(which == "precision"),
                self._columns_for(which),
            )
        return MeanPrediction(
            found,
            self._critical,
            lambda alpha: self._observation_limits(alpha, new, rows),
        )

    def _observation_limits(
        self, alpha: float, new: Any, rows: dict[str, Any]
    ) -> list[Array]:
        if not self._family.has_likelihood:
            return [np.full((1, 1), np.nan)] * 2
        found = self._rows(None, new, **rows)
        return [
            found.values(self._calculators(q)["quantile"])
            for q in (alpha / 2, 1 - alpha / 2)
        ]

    def get_distribution(self, new: Any = None, **rows: Any) -> Any:
        """The fitted law of the response in each row.

        Parameters
        ----------
        new, **rows
            As for `predict`.

        Returns
        -------
        scipy.stats.beta or Distribution
            SciPy's frozen distribution for a Beta model.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.get_distribution({"depth": 50}).alpha.round(1)
           sand  silt  clay
        0   2.4   7.3   4.1
        """
        if not self._family.has_likelihood:
            raise self._family.lacks("distribution")
        found = self._rows(None, new, **rows)
        if found.spec.one_share and all(
            type(fit.family) is Dirichlet for _, fit in found.pieces
        ):
            return stats.beta(*found.values(lambda fit: fit.each(fit.family.alpha), 2))
        return Distribution(found, self._rows("mean", new, **rows))

    def get_distribution_params(self, new: Any = None, **rows: Any) -> tuple[Any, Any]:
        """The two shapes of each share's Beta law, leaving exact values aside."""
        found, count = self._rows(None, new, **rows), len(self._problem.spec.parts)
        alpha = found.values(lambda fit: fit.each(fit.family.alpha), found.spec.n_parts)
        return found.labelled(alpha[:count]), found.labelled(
            sum_of_others(alpha)[:count]
        )

    def simulate(
        self, new: Any = None, rng: Seed = None, **rows: Any
    ) -> pd.Series | pd.DataFrame:
        """Draw a response for each row from the fitted model.

        Parameters
        ----------
        new, **rows
            As for `predict`.
        rng : int or Generator, optional
            The source of randomness.

        Returns
        -------
        Series or DataFrame
            Shares, with the rows' index.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.simulate(rng=0).shape
        (39, 3)
        """
        found, generator = self._rows(None, new, **rows), np.random.default_rng(rng)
        return found.labelled(
            found.values(lambda fit: fit.draw(generator)[: len(found.spec.parts)])
        )
