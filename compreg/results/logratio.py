"""The results of a log-ratio model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import block_diag

from compreg._data.new_rows import NewRows
from compreg._families.logistic_normal import LogisticNormal, TrueMean
from compreg._inference.fitted import Fitted
from compreg._inference.hypotheses import wilks_lr
from compreg._likelihood.equations import CONSTANT, Equation, System
from compreg._likelihood.likelihood import Estimate
from compreg._numerics import Array
from compreg._problem.errors import StandardErrors
from compreg._report import Grid, number
from compreg.results.results import ShareResults


class LogRatioResults(ShareResults):
    """`ShareResults` for a log-ratio model, whose fitted values are the centre.

    The centre is the plain back-transform of the fitted log-ratios.
    ``predict(which="mean")`` averages over the normal errors instead.
    """

    _default_which = "center"

    @classmethod
    def _of_fit(
        cls,
        model: Any,
        estimate: Estimate,
        errors: StandardErrors,
        bias: str | None,
        use_t: bool | None,
    ) -> Self:
        use_t = not errors.is_sandwich if use_t is None else use_t
        results = super()._of_fit(model, estimate, errors, bias, use_t)
        if not errors.is_sandwich:
            results._cov *= results.nobs / results.df_resid
        return results

    @cached_property
    def _family(self) -> LogisticNormal:
        fitted: Any = self._estimate.family
        return LogisticNormal(
            fitted.link, fitted.root * np.sqrt(self.nobs / self.df_resid)
        )

    @property
    def cov_resid(self) -> pd.DataFrame:
        """The covariance of the log-ratios' errors, with divisor n - k."""
        labels = [
            p.label or self._problem.spec.parts[0] for p in self._problem.predictors
        ]
        return pd.DataFrame(self._family.root @ self._family.root.T, labels, labels)

    def _fitted(
        self, rows: NewRows | None, which: str | None = None
    ) -> list[tuple[Any, Fitted]]:
        ((at, fitted),) = super()._fitted(rows)
        if which == "mean":
            family = TrueMean(self._family)
            variance = family.perturbation_variance(self.df_resid)
            extra = Equation(CONSTANT, CONSTANT, len(variance), np.inf)
            fitted = Fitted(
                family,
                System([*fitted.system.equations, extra], fitted.system.n_rows),
                np.concatenate([fitted.theta, 0 * variance]),
                block_diag(fitted.cov, np.diag(variance)),
            )
        return [(at, fitted)]

    def _calculators(self, q: Any) -> dict[str, Callable[[Fitted], Array]]:
        found = super()._calculators(q)
        return {"center": found["mean"]} | found

    def _observation_limits(
        self, alpha: float, new: Any, rows: dict[str, Any]
    ) -> list[Array]:
        if self._problem.spec.n_parts > 2:
            return super()._observation_limits(alpha, new, rows)
        # With one log-ratio, least squares has an exact interval.
        to_logit = np.subtract(*self._family.link.embedding[:, 0]) * np.array(
            [[1], [-1]]
        )

        def limits(fit: Fitted) -> Array:
            def block(eta: Any, at: slice) -> Array:
                sd = np.sqrt(fit.mean_predictor_cov(at)[0] + self._family.root**2)
                reach = self._critical(alpha) * abs(to_logit) * sd
                return special.expit(
                    np.concatenate([to_logit * eta[0] + r for r in (-reach, reach)])
                )

            return fit.rows(block)

        return np.split(self._rows(None, new, **rows).values(limits, 4), 2)

    def _small_sample(self, ratio: float, df: int) -> tuple[float, float]:
        d = self._problem.spec.n_parts - 1
        return wilks_lr(ratio, self.nobs, d, df // d, self.df_resid)

    def _influence_residuals(self) -> Array:
        return self.resid_pseudo.to_numpy()

    def _method(self) -> str:
        return "Least Squares"

    def _heading(self, predictor: Any) -> str:
        return (
            super()
            ._heading(predictor)
            .replace("mean (", "center (", self._problem.spec.one_share)
        )

    def _more_tables(self, alpha: float) -> list[Grid]:
        cov = self.cov_resid
        sd = np.sqrt(np.diag(cov))
        rows = [
            [str(label), number(value)]
            for label, value in zip(cov.index, sd, strict=True)
        ]
        return [Grid([["errors of the log-ratios", "std dev"], *rows])]

    def _notes_on_coefficients(self) -> list[str]:
        return [
            "Fitted values are the center, the plain back-transform, which is not the "
            "mean share. For that, use predict(which='mean')."
        ]

    def _fit_state(self) -> dict[str, Any]:
        fitted: Any = self._estimate.family
        return super()._fit_state() | {"root": fitted.root}

    @classmethod
    def _restored(cls, model: Any, fit: dict[str, Any]) -> Self:
        results = super()._restored(model, fit)
        family = LogisticNormal(model._problem.family.link, fit["root"])
        results._estimate = replace(results._estimate, family=family)
        return results
